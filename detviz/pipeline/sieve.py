"""Scored boxes, and the record of one NMS pass over them."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Self

import numpy as np

from detviz.ops.nms import SURVIVED, suppress


@dataclass(frozen=True, eq=False)
class Detections:
    """N scored boxes, best first. `sources` numbers the anchor, point or region that each grew from.

    A source and a label identify a box at any settings. For proposals, `labels` holds the pyramid level.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    sources: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        # `take` is several times as fast as indexing, for rows of four.
        boxes = self.boxes[rows] if isinstance(rows, slice) or rows.dtype == bool else self.boxes.take(rows, axis=0)
        return type(self)(boxes, self.scores[rows], self.labels[rows], self.sources[rows])

    def reaching(self, confidence: float) -> int:
        """How many, from the first, score at least this."""
        return int(np.count_nonzero(self.scores.astype(np.float64) >= confidence))

    def row_of(self, source: int, label: int | None = None) -> int | None:
        """The row of a source's box of one label, or of its best box."""
        rows = np.flatnonzero(self.sources == source)
        if label is not None:
            rows = rows[self.labels[rows] == label]
        return int(rows[0]) if len(rows) else None


class Outcome(Enum):
    BELOW_FLOOR = "below the floor"
    OUTSIDE_TOP_K = "outside the top-k"
    TOO_SMALL = "too small"
    SUPPRESSED = "suppressed"
    OVER_LIMIT = "over the limit"
    KEPT = "kept"


@dataclass(frozen=True)
class Fate:
    """What became of a box: the `value` that was held against a `limit`, and the row of the box that suppressed it."""

    outcome: Outcome
    value: float
    limit: float
    by: int | None = None
    or_worse: bool = False
    """Whether `value` is only the best rank that the box could have."""

    @property
    def rank_text(self) -> str:
        return f"{self.value:,.0f}" + " or worse" * self.or_worse

    def __str__(self) -> str:
        match self.outcome:
            case Outcome.BELOW_FLOOR:
                return f"dropped: its score {self.value:.3f} is under the floor of {self.limit:.3g}"
            case Outcome.OUTSIDE_TOP_K:
                return f"dropped: it ranks {self.rank_text} on its level, and the best {self.limit:,.0f} go on"
            case Outcome.TOO_SMALL:
                return f"dropped: clipped to the photo, it is {self.value:.3g} px across (least {self.limit:.3g})"
            case Outcome.SUPPRESSED:
                return f"suppressed by box {(self.by or 0) + 1} at IoU {self.value:.2f} (limit {self.limit:.2f})"
            case Outcome.OVER_LIMIT:
                return f"cut: it ranks {self.value:,.0f}, and the best {self.limit:,.0f} are kept"
            case Outcome.KEPT:
                return f"kept, at rank {self.value:,.0f}"


@dataclass(frozen=True, eq=False)
class Sieve:
    """NMS within each label, then a cut to the best `limit`, with every candidate's suppressor and their IoU."""

    candidates: Detections
    iou_limit: float
    limit: int
    suppressor: np.ndarray
    overlap: np.ndarray

    @classmethod
    def run(cls, candidates: Detections, iou_limit: float, limit: int) -> Self:
        return cls(candidates, iou_limit, limit, *suppress(candidates.boxes, candidates.labels, iou_limit))

    @cached_property
    def survivors(self) -> np.ndarray:
        """Rows in the order in which NMS keeps them: one for each of its steps."""
        return np.flatnonzero(self.suppressor == SURVIVED)

    @cached_property
    def kept(self) -> Detections:
        return self.candidates[self.survivors[: self.limit]]

    def victims(self, row: int) -> np.ndarray:
        return np.flatnonzero(self.suppressor == row)

    def step_of(self, row: int) -> int:
        """The step, from 0, at which a row was kept or removed."""
        decisive = row if self.suppressor[row] == SURVIVED else self.suppressor[row]
        return int(np.searchsorted(self.survivors, decisive))

    def fate(self, row: int) -> Fate:
        if self.suppressor[row] != SURVIVED:
            return Fate(Outcome.SUPPRESSED, float(self.overlap[row]), self.iou_limit, int(self.suppressor[row]))
        rank = self.step_of(row) + 1
        return Fate(Outcome.KEPT if rank <= self.limit else Outcome.OVER_LIMIT, rank, self.limit)
