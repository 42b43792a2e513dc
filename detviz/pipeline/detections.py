"""Scored boxes, as parallel arrays."""

from collections.abc import Sequence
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
    unclipped: np.ndarray | None = None
    """N×4, from a detector that runs NMS before it cuts its boxes to the photo."""

    @classmethod
    def unscored(cls, boxes: np.ndarray, sources: np.ndarray, labels: np.ndarray | int = -1) -> Self:
        """Boxes of a step that does not score them: their scores are NaN."""
        return cls(boxes, np.broadcast_to(np.float32("nan"), len(boxes)), np.broadcast_to(labels, len(boxes)), sources)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Those of one detector, one part after another."""
        return cls(**{name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def nms_boxes(self) -> np.ndarray:
        """The boxes whose overlaps NMS measures."""
        return self.boxes if self.unclipped is None else self.unclipped

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        unclipped = None if self.unclipped is None else _some(self.unclipped, rows)
        return type(self)(_some(self.boxes, rows), self.scores[rows], self.labels[rows], self.sources[rows], unclipped)

    def reaching(self, confidence: float) -> int:
        """How many, from the first, score at least this."""
        return int(np.count_nonzero(self.scores.astype(np.float64) >= confidence))

    def row_of(self, source: int, label: int | None = None) -> int | None:
        """The row of a source's box of one label, or of its best box."""
        rows = np.flatnonzero(self.sources == source)
        if label is not None:
            rows = rows[self.labels[rows] == label]
        return int(rows[0]) if len(rows) else None


def _some(boxes: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    # `take` is several times as fast as indexing, for rows of four.
    return boxes[rows] if isinstance(rows, slice) or rows.dtype == bool else boxes.take(rows, axis=0)
