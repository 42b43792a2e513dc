"""Scored boxes, as parallel arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """N scored boxes, best first. `sources` numbers the prior that each grew from.

    A source and a label identify a box at any settings. For proposals, `labels` holds the pyramid level.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    sources: np.ndarray

    @classmethod
    def unscored(cls, boxes: np.ndarray, sources: np.ndarray, labels: np.ndarray | int = -1) -> Self:
        """Boxes of a step that does not score them: their scores are NaN."""
        return cls(boxes, np.broadcast_to(np.float32("nan"), len(boxes)), np.broadcast_to(labels, len(boxes)), sources)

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
