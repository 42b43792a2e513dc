"""R-CNN's two rules for what a region is an example of, in plain NumPy for the window to show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from detviz.datasets.tables import Labels
from detviz.ops.assignment import IGNORED, NEGATIVE, Overlaps, draw_batch
from detviz.ops.boxes import sizes
from detviz.training.svm import NEGATIVE_IOU

FINE_TUNING_IOU = 0.5
BATCH_POSITIVES, BATCH_NEGATIVES = 32, 96


def learnable(labels: Labels) -> np.ndarray:
    """Per object: whether training uses it. Crowd regions and boxes without area are left out."""
    return ~labels.crowd & (sizes(labels.boxes) > 0).all(axis=1)


@dataclass(frozen=True, eq=False)
class RegionExamples:
    """R regions followed by the M objects' own boxes, which training adds to them."""

    boxes: np.ndarray
    iou: np.ndarray
    """With the object that each overlaps most."""
    targets: np.ndarray
    """That object's index for a positive, else NEGATIVE or IGNORED."""

    @classmethod
    def for_fine_tuning(cls, regions: np.ndarray, objects: np.ndarray) -> Self:
        """Positive from IoU 0.5 with an object of any class; all the rest is background."""
        boxes = np.concatenate([regions, objects], dtype=np.float32)
        overlaps = Overlaps.between(boxes, objects)
        return cls(boxes, overlaps.best_iou, overlaps.assign(FINE_TUNING_IOU, FINE_TUNING_IOU, best=None))

    @classmethod
    def for_svm(cls, regions: np.ndarray, objects: np.ndarray, is_own_class: np.ndarray) -> Self:
        """Only the class's own boxes are positive, and whatever overlaps each of them under 0.3 is negative."""
        boxes, own = np.concatenate([regions, objects], dtype=np.float32), np.flatnonzero(is_own_class)
        overlap = Overlaps.between(boxes, objects[own]).best_iou
        targets = np.where(overlap < NEGATIVE_IOU, NEGATIVE, IGNORED)
        targets[len(regions) + own] = own
        return cls(boxes, overlap, targets)

    @property
    def positive(self) -> np.ndarray:
        return self.targets >= 0

    @property
    def negative(self) -> np.ndarray:
        return self.targets == NEGATIVE

    @property
    def ignored(self) -> np.ndarray:
        return self.targets == IGNORED

    def batch(self, seed: int) -> np.ndarray:
        """The rows of 32 positives and then 96 negatives. Negatives stand in for positives that are lacking."""
        size = BATCH_POSITIVES + BATCH_NEGATIVES
        rows = draw_batch(self.targets, size, BATCH_POSITIVES / size, np.random.default_rng(seed))
        return rows[np.argsort(self.negative[rows], kind="stable")]
