"""Which object, if any, an anchor, a point or a region is trained towards."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from detviz.ops.boxes import area, centres, iou

NEGATIVE = -1
IGNORED = -2


BestRule = Literal["ties", "first"] | None
"""Which of an object's best-overlapping references are positive at any IoU: all that tie, the first, or none."""


@dataclass(frozen=True, eq=False)
class Overlaps:
    """What the IoU rule needs to know of A references, so that its thresholds can move without new overlaps."""

    best_object: np.ndarray
    best_iou: np.ndarray
    is_objects_best: np.ndarray
    first_best: np.ndarray
    """For each object, the first of the references that overlap it most."""

    @classmethod
    def between(cls, references: np.ndarray, objects: np.ndarray) -> Self:
        """Of A×4 references and M×4 objects."""
        best_object = np.zeros(len(references), dtype=np.int32)
        best_iou = np.full(len(references), -1 if len(objects) else 0, dtype=np.float32)
        is_objects_best = np.zeros(len(references), dtype=bool)
        columns, first_best = np.asfortranarray(references), []
        # One object at a time: 500 objects by 200,000 anchors would not fit a matrix kindly.
        for index, box in enumerate(objects.astype(references.dtype) if len(references) else ()):
            overlaps = iou(box, columns)
            best_object[overlaps > best_iou] = index
            np.maximum(best_iou, overlaps, out=best_iou)
            first_best.append(overlaps.argmax())
            is_objects_best |= overlaps == overlaps[first_best[-1]]
        return cls(best_object, best_iou, is_objects_best, np.array(first_best, np.int64))

    def assign(self, low: float, high: float, best: BestRule = "ties") -> np.ndarray:
        """Per reference, its object's index at IoU ≥ high, NEGATIVE below low, and IGNORED between."""
        positive = self.best_iou >= high
        if best == "ties":
            positive = positive | self.is_objects_best
        assignment, rows = (self.best_iou < low) + np.int32(IGNORED), np.flatnonzero(positive)  # 1 more is NEGATIVE
        assignment[rows] = self.best_object[rows]
        if best == "first":
            assignment[self.first_best] = np.arange(len(self.first_best))
        return assignment


class IouRule(NamedTuple):
    """The arguments of `Overlaps.assign`."""

    low: float
    high: float
    best: BestRule = "ties"

    def assign(self, references: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """For each of A×4 references, its object among N×4, or a negative code as `Overlaps.assign` gives."""
        return Overlaps.between(references, objects).assign(*self)


def draw_batch(assignment: np.ndarray, size: int, positive_share: float, generator: np.random.Generator) -> np.ndarray:
    """The rows of a random batch, in order: positives up to their share, and negatives for the rest."""
    positives = generator.permutation(np.flatnonzero(assignment >= 0))[: int(size * positive_share)]
    negatives = generator.permutation(np.flatnonzero(assignment == NEGATIVE))[: size - len(positives)]
    return np.sort(np.concatenate([positives, negatives]))


def side_distances(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """L, T, R and B from …×2 points to the sides of …×4 boxes. All are positive for a point inside."""
    return np.concatenate([points - boxes[..., :2], boxes[..., 2:] - points], axis=-1)


def centerness(distances: np.ndarray) -> np.ndarray:
    """√(min(L,R)/max(L,R) · min(T,B)/max(T,B)): 1 at a box's centre and 0 on its sides."""
    before, after = distances[..., :2], distances[..., 2:]
    return np.sqrt((np.minimum(before, after) / np.maximum(before, after)).prod(axis=-1))


def level_ranges(cell_sides: np.ndarray) -> np.ndarray:
    """The largest distances that each of L levels takes, as L×2: 4 to 8 cells, and open at both ends."""
    ranges = np.outer(cell_sides, [4, 8]).astype(np.float32)
    ranges[0, 0], ranges[-1, 1] = 0, np.inf
    return ranges


class PointTests(NamedTuple):
    """The three conditions on which a point may take a box."""

    inside: np.ndarray
    near_centre: np.ndarray
    in_range: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, radii: np.ndarray, ranges: np.ndarray, boxes: np.ndarray) -> Self:
        """Many points against one box, or one point against many. Radii and …×2 ranges are the points', in pixels."""
        distances = side_distances(points, boxes)
        largest, off_centre = distances.max(axis=-1), np.abs(points - (boxes[..., :2] + boxes[..., 2:]) / 2)
        in_range = (largest > ranges[..., 0]) & (largest < ranges[..., 1])
        return cls(distances.min(axis=-1) > 0, off_centre.max(axis=-1) < radii, in_range)

    @property
    def passed(self) -> np.ndarray:
        return self.inside & self.near_centre & self.in_range


def assign_points(cells: np.ndarray, ranges: np.ndarray, objects: np.ndarray, radius: float) -> np.ndarray:
    """For each of A cells, the smallest object whose tests its centre passes, or NEGATIVE.

    `ranges` is A×2. `radius` is in cells; the textbook's is infinite.
    """
    points, radii = centres(cells), radius * (cells[:, 2] - cells[:, 0])
    xs, ys = np.ascontiguousarray(points.T)
    assignment = np.full(len(cells), NEGATIVE)
    # torchvision compares 10⁸ − area in float32, so areas within about 8 px² tie, and the earlier object wins.
    claims = np.float32(1e8) - area(objects.astype(np.float32))
    for index in np.argsort(-claims, kind="stable")[::-1]:
        x1, y1, x2, y2 = box = objects[index].astype(np.float32)
        rows = np.flatnonzero((xs > x1) & (xs < x2) & (ys > y1) & (ys < y2))
        assignment[rows[PointTests.of(points[rows], radii[rows], ranges[rows], box).passed]] = index
    return assignment
