"""The operating point: one confidence, or one for each class."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Self

import numpy as np


class ClassConfidences(float):
    """A confidence for each class, by name. As a number it is that of the other classes, so it can stand for one."""

    by_class: tuple[tuple[str, float], ...]

    def __new__(cls, usual: float, by_class: Mapping[str, float] | None = None) -> Self:
        self = super().__new__(cls, usual)
        self.by_class = tuple((by_class or {}).items())
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassConfidences) and float(self) == float(other) and self.by_class == other.by_class

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((float(self), self.by_class))


def limits_of(confidence: float, names: Sequence[str | None], classes: np.ndarray) -> np.ndarray | float:
    """The score that each of N boxes must reach. `classes` are their numbers among `names`."""
    if not isinstance(confidence, ClassConfidences):
        return confidence
    return _table(confidence, tuple(names))[classes]


@lru_cache(maxsize=8)
def _table(confidence: ClassConfidences, names: tuple[str | None, ...]) -> np.ndarray:
    own: dict[str | None, float] = dict(confidence.by_class)
    return np.array([own.get(name, float(confidence)) for name in names])
