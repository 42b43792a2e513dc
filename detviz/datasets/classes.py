"""Matching one list of class names to another."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from detviz.errors import InputError

# VOC's names for COCO's classes. "dining table" and "potted plant" differ only in spacing.
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_PLACEHOLDERS = {"__background__", "background", "N/A", ""}


def tidy_name(name: str) -> str:
    """With plain single spaces, where a file may have no-break spaces or line ends."""
    return " ".join(name.split())


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def class_key(name: str) -> str:
    """Equal for two names of one class: case, spacing and the VOC and COCO synonyms are ignored."""
    spelling = _spelling(name)
    return _SYNONYMS.get(spelling, spelling)


def is_placeholder(name: str) -> bool:
    """Whether a model's class list holds this name only to keep its numbering."""
    return name in _PLACEHOLDERS


@dataclass(frozen=True, eq=False)
class ClassMapping:
    """Which labelled class each class of a model (or of a detections file) stands for."""

    source_names: tuple[str, ...]
    label_names: tuple[str, ...]
    targets: np.ndarray  # per source class: the labels' class number, or -1

    def apply(self, classes: ArrayLike) -> np.ndarray:
        """Source class numbers as the labels number them; -1 where there is no counterpart."""
        return self.targets[np.asarray(classes, np.intp)]

    @cached_property
    def lacking(self) -> tuple[int, ...]:
        """The labelled classes that no source class stands for."""
        return tuple(np.setdiff1d(np.arange(len(self.label_names)), self.targets).tolist())

    def by_name(self) -> dict[str, str | None]:
        """The mapping in the form that `match_classes` takes as `overrides`."""
        return {
            name: self.label_names[target] if target >= 0 else None
            for name, target in zip(self.source_names, self.targets.tolist(), strict=True)
            if not is_placeholder(name)
        }


@lru_cache(maxsize=8)
def _numbers_by_name(names: tuple[str, ...]) -> tuple[dict[str, int], ...]:
    """Kept, since each edit to a label matches against the same list several times."""
    numbered = list(enumerate(names))[::-1]
    return tuple({key(name): number for number, name in numbered} for key in (str, _spelling, class_key))


def match_classes(
    source_names: Sequence[str], label_names: Sequence[str], overrides: Mapping[str, str | None] | None = None
) -> ClassMapping:
    """Match by name: the exact name first, then the same spelling, then a synonym. `overrides` win."""
    exact, spelled, meant = _numbers_by_name(tuple(label_names))

    def target(name: str) -> int:
        if overrides and name in overrides:
            chosen = overrides[name]
            if chosen is not None and chosen not in exact:
                raise InputError(f"Cannot map {name!r} to {chosen!r}: the labels have no such class.")
            return -1 if chosen is None else exact[chosen]
        if is_placeholder(name):
            return exact.get(name, -1)
        return exact.get(name, spelled.get(_spelling(name), meant.get(class_key(name), -1)))

    return ClassMapping(tuple(source_names), tuple(label_names), np.array([target(n) for n in source_names], np.int32))
