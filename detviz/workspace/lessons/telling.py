"""A step's words, as they hold for the photo on show. What has no numbers there is left out, never guessed."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from detviz.workspace.lessons.filling import Lack, Lacking, Lookup, filled
from detviz.workspace.lessons.lesson import Question, Step
from detviz.workspace.lessons.words import Text, said

_BLANK_LINE = re.compile(r"\n\s*\n")


@dataclass(frozen=True)
class Posed:
    text: str
    options: tuple[str, ...]
    right: int
    why: str

    def is_right(self, choice: int) -> bool:
        """Two options can come out as the same number."""
        return self.options[choice] == self.options[self.right]


@dataclass(frozen=True)
class Told:
    paragraphs: tuple[str, ...]
    do: str
    question: Posed | None
    lacks: tuple[Lack, ...]
    """Why anything was left out."""


def tell(step: Step, language: str, lookup: Lookup) -> Told:
    lacks: list[Lack] = []

    def attempt(template: str) -> str:
        try:
            return filled(" ".join(template.split()), lookup)
        except Lacking as lacking:
            lacks.append(lacking.what)
            return ""

    paragraphs = tuple(filter(None, map(attempt, _BLANK_LINE.split(said(step.text, language)))))
    do, question = attempt(said(step.do, language)), None
    try:
        question = pose(step.ask, language, lookup) if step.ask else None
    except Lacking as lacking:
        lacks.append(lacking.what)
    return Told(paragraphs, do, question, tuple(dict.fromkeys(lacks)))


def pose(question: Question, language: str, lookup: Lookup) -> Posed:
    def say(text: Text) -> str:
        return filled(" ".join(said(text, language).split()), lookup)

    if isinstance(question.answer, int):
        right = question.answer - 1
    elif isinstance(value := lookup(question.answer), int | float):
        right = bisect_right(question.limits, value)
    else:
        raise Lacking("example")
    why = question.why[right] if isinstance(question.why, tuple) else question.why
    return Posed(say(question.text), tuple(map(say, question.options)), right, say(why))
