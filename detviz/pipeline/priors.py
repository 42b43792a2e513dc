"""What a detector's boxes grow from: anchors, points, regions, queries or patches."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detviz.ops.boxes import area
from detviz.pipeline.level import Level


class PriorKind(Enum):
    ANCHOR = "anchor", "anchors", "anchors"
    POINT = "point", "points", "points"
    REGION = "region", "regions", "proposals"
    BOX = "box", "boxes", None
    """Of a model that gives its boxes, and hides what they grew from."""
    QUERY = "query", "queries", None
    PATCH = "patch", "patches", None
    CANDIDATE = "candidate", "candidates", None
    """Where detviz sees finished boxes only, each is its own prior."""

    def __init__(self, noun: str, plural: str, stage: str | None) -> None:
        self.noun, self.plural = noun, plural
        self.stage = stage
        """The stage that shows where they lie. None for priors whose boxes may lie anywhere on the photo."""


@dataclass(frozen=True, eq=False)
class Priors:
    """A detector's A priors on one photo. A prior's number is the `source` of every box that grows from it."""

    kind: PriorKind
    input_boxes: np.ndarray
    """A×4, to which the offsets refer. A point's is its cell, centred on it, and a query's is the whole input."""

    def __len__(self) -> int:
        return len(self.input_boxes)

    @cached_property
    def smallest_area(self) -> float:
        """In input pixels."""
        return float(area(self.input_boxes).min(initial=np.inf))


class Cell(NamedTuple):
    level: int
    row: int
    column: int
    slot: int
    """Which of the cell's k priors."""


@dataclass(frozen=True, eq=False)
class PriorGrid(Priors):
    """Anchors or points on the cells of L feature maps, numbered by level, row, column and slot."""

    levels: tuple[Level, ...]
    per_cell: tuple[int, ...]
    ranges: np.ndarray | None = None
    """L×2 input pixels, where a level takes only the objects whose largest distance from a point is in its range."""

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each level's first prior, and last A."""
        counts = [level.shape[0] * level.shape[1] * k for level, k in zip(self.levels, self.per_cell, strict=True)]
        return np.cumsum([0, *counts])

    def span(self, level: int) -> slice:
        return slice(int(self.starts[level]), int(self.starts[level + 1]))

    def level_of(self, sources: np.ndarray) -> np.ndarray:
        """The level that each source lies on."""
        return np.searchsorted(self.starts, sources, side="right") - 1

    def as_map(self, values: np.ndarray, level: int) -> np.ndarray:
        """One level of A×… values as H×W×k×…"""
        return values[self.span(level)].reshape(*self.levels[level].shape, self.per_cell[level], *values.shape[1:])

    def cell(self, source: int) -> Cell:
        level = int(self.level_of(np.array(source)))
        shape = (*self.levels[level].shape, self.per_cell[level])
        return Cell(level, *map(int, np.unravel_index(source - self.starts[level], shape)))

    def cell_box(self, source: int) -> np.ndarray:
        """The square of the input that is drawn for a prior's cell: round the position that the cell stands for."""
        cell = self.cell(source)
        return self.levels[cell.level].to_input(np.tile([cell.column, cell.row], 2) + np.array([-0.5, -0.5, 0.5, 0.5]))

    def nearest(self, level: int, input_points: np.ndarray) -> np.ndarray:
        """For …×2 points, the …×k priors of the cell whose priors are centred nearest."""
        (rows, columns), k = self.levels[level].shape, self.per_cell[level]
        cells = np.clip(np.round(self.levels[level].to_cells(input_points)), 0, [columns - 1, rows - 1]).astype(int)
        return self.starts[level] + ((cells[..., 1] * columns + cells[..., 0]) * k)[..., None] + np.arange(k)
