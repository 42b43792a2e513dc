"""Text in several languages, the glossary, and the player's own words."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Literal, get_args

import msgspec

from detviz.paths import RESOURCES

Language = Literal["en", "ko"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
Text = str | dict[str, str]
"""One text for every language, or a text by language."""
FOLDER = RESOURCES / "lessons"


def said(text: Text, language: str) -> str:
    """In that language, or else in English, or else in whichever there is."""
    return text if isinstance(text, str) else text.get(language) or text.get("en") or next(iter(text.values()), "")


def _read(name: str, shape: Any) -> Any:
    return msgspec.toml.decode((FOLDER / "words" / f"{name}.toml").read_bytes(), type=shape)


@cache
def _phrases() -> dict[str, Text]:
    return _read("player", dict[str, Text])


def phrase(name: str, language: str) -> str:
    return said(_phrases()[name], language)


class Term(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    en: tuple[str, ...]
    ko: tuple[str, ...]
    """Its spellings, the usual one first. There is no Korean one where courses use the English."""
    means: Text

    def title(self, language: str) -> str:
        return f"{self.ko[0]} ({self.en[0]})" if language == "ko" and self.ko else self.en[0]


class Glossary:
    @cached_property
    def terms(self) -> list[Term]:
        return _read("glossary", dict[str, list[Term]])["terms"]

    @cached_property
    def _by_spelling(self) -> dict[str, Term]:
        return {spelling.lower(): term for term in self.terms for spelling in (*term.en, *term.ko)}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """An English word may be a plural or begin a sentence, and a Korean one takes particles."""
        spellings = sorted((each for term in self.terms for each in (*term.en, *term.ko)), key=len, reverse=True)
        choices = (f"(?i:{re.escape(each)})" if each.islower() else re.escape(each) for each in spellings)
        return re.compile(rf"(?<![A-Za-z가-힣-])({'|'.join(choices)})(?:e?s)?(?![A-Za-z])")

    def found_in(self, text: str) -> Iterator[tuple[re.Match[str], Term]]:
        return ((match, self._by_spelling[match[1].lower()]) for match in self._pattern.finditer(text))

    def at(self, text: str, place: int) -> Term | None:
        return next((term for match, term in self.found_in(text) if match.start() <= place < match.end()), None)

    def english_beside(self, match: re.Match[str], term: Term) -> str:
        """What to put after a Korean term, unless its writer has."""
        return f"({term.en[0]})" if match[1] in term.ko and not match.string.startswith("(", match.end()) else ""

    def with_english(self, text: str) -> str:
        firsts = {term.en: (match, term) for match, term in reversed(list(self.found_in(text)))}
        for match, term in sorted(firsts.values(), key=lambda found: -found[0].end()):
            text = text[: match.end()] + self.english_beside(match, term) + text[match.end() :]
        return text


GLOSSARY = Glossary()


@cache
def stage_summaries(language: str) -> dict[str, str]:
    """By stage, and true of any detector. In English each view has its own, which is fitted to the detector."""
    texts: dict[str, dict[str, str]] = {} if language == "en" else _read("stages", dict[str, dict[str, str]])
    return {stage: GLOSSARY.with_english(text[language]) for stage, text in texts.items()}
