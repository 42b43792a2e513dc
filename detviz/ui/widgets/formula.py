r"""A formula with the selection's own numbers, whose terms stand for parts of the picture.

shared = Term("intersection", theme.SELECTED, place=intersection(first, second))
top, bottom, result = worked(operator.truediv, 171.2, 187.9)
Formula([rf"\mathrm{{IoU}} = {frac(shared('I'), 'U')} = {frac(shared(top), bottom)} = {result}"], [shared])
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from detviz.ui.theme import Ink

OPEN, NAMED, CLOSE = "\x02", "\x03", "\x04"
"""Round a term in a line: OPEN, its name, NAMED, its LaTeX, CLOSE."""
_MOST_PLACES = 15


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    """What it is, in a few words. Shown while it is hovered, when it is also the view's `lit`."""
    ink: Ink | None = None
    """The ink in which the picture draws it."""
    place: np.ndarray | None = None
    """A box or a point on the photo, or N of either, to light up while it is hovered."""

    def __call__(self, latex: object) -> str:
        """Mark a symbol or a number as this term, as often as it occurs."""
        return f"{OPEN}{self.name}{NAMED}{latex}{CLOSE}"


@dataclass(frozen=True, eq=False)
class Formula:
    lines: Sequence[str]
    """LaTeX, a few short lines: some 30 characters each, as printed. Users' text belongs in `title` or `note`.

    A line is typeset once and then only has its digits changed, so numbers that move should keep their decimals.
    """
    terms: Sequence[Term] = ()
    title: str = ""
    note: str = ""
    """One plain sentence under it."""

    def term(self, name: str) -> Term | None:
        return next((term for term in self.terms if term.name == name), None)


def frac(top: object, bottom: object) -> str:
    return rf"\frac{{{top}}}{{{bottom}}}"


def sqrt(inside: object) -> str:
    return rf"\sqrt{{{inside}}}"


def words(text: str) -> str:
    """Upright, for the names of quantities."""
    return rf"\text{{{text}}}"


def bracketed(number: str) -> str:
    """For a number that follows an operator, and may be negative."""
    return f"({number})" if number.startswith("-") else number


def worked(work: Callable[..., float], *operands: SupportsFloat, places: int = 3, least: int = 2) -> tuple[str, ...]:
    """The operands and then the result, printed so that the sum checks by hand.

    The result has `places` decimals. The operands have `least`, or as many more as `work` needs to give that result.
    """
    exact = [float(operand) for operand in operands]
    result = _printed(work(*exact), places)
    for decimals in range(least, _MOST_PLACES + 1):
        shown = [_printed(operand, decimals) for operand in exact]
        try:
            with np.errstate(all="ignore"):
                if _printed(work(*map(float, shown)), places) == result:
                    break
        except (ArithmeticError, ValueError):  # rounded to zero, and then divided by or put in a logarithm
            continue
    return *(_trimmed(text, least) for text in shown), result


def _printed(value: float, places: int) -> str:
    return f"{value:z.{places}f}" if math.isfinite(value) else str(value)


def _trimmed(number: str, least: int) -> str:
    whole, _, decimals = number.partition(".")
    decimals = decimals.rstrip("0").ljust(least, "0")
    return f"{whole}.{decimals}" if decimals else whole
