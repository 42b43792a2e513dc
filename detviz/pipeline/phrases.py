"""Classes that are words: a patch scores by how well its embedding matches a phrase's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detviz.errors import InputError
from detviz.pipeline.queries import UnclippedOutput

MOST_PHRASES = 2000


def phrases_of(prompt: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or from one text with commas between them. Blank and repeated ones are left out."""
    given = prompt.split(",") if isinstance(prompt, str) else list(prompt)
    if not all(isinstance(phrase, str) for phrase in given):
        raise InputError('a prompt is a list of phrases, such as ["helmet", "red ladder"]')
    tidied = [" ".join(phrase.split()) for phrase in given]
    if not (phrases := tuple(dict.fromkeys(filter(None, tidied)))):
        raise InputError('the prompt is empty: name what to look for, such as "helmet, red ladder"')
    if len(phrases) > MOST_PHRASES:
        raise InputError(f"the prompt has {len(phrases):,} phrases, and detviz takes {MOST_PHRASES:,} at most")
    return phrases


@dataclass(frozen=True, eq=False, kw_only=True)
class PhraseOutput(UnclippedOutput):
    """A logit is (similarity + shift) × scale."""

    similarities: np.ndarray
    """A×K cosines between the embeddings of the patches and those of the phrases."""
    shifts: np.ndarray
    scales: np.ndarray
    """A each. A patch predicts its own, whatever the phrase."""
