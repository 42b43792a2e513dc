"""One photo's labelled objects, as training would use them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from detviz.ops.boxes import sizes
from detviz.pipeline.transform import ImageTransform


@dataclass(frozen=True, eq=False)
class Targets:
    """The N labelled objects that training could use. `rows` are their places among all of the photo's."""

    input_boxes: np.ndarray
    labels: np.ndarray
    rows: np.ndarray

    @classmethod
    def among(cls, transform: ImageTransform, boxes: np.ndarray, labels: np.ndarray, crowd: np.ndarray) -> Self:
        """Leave out crowd regions, empty boxes, and objects whose label is -1, as the model has no such class."""
        input_boxes = transform.to_input(boxes)
        rows = np.flatnonzero((labels >= 0) & ~crowd & (sizes(input_boxes) > 0).all(axis=1))
        return cls(input_boxes[rows], labels[rows], rows)

    def __len__(self) -> int:
        return len(self.rows)

    def labels_of(self, assignment: np.ndarray, background: int) -> np.ndarray:
        """The label of each example's target, or `background` for one that has none."""
        return np.append(self.labels, background)[np.where(assignment >= 0, assignment, -1)]
