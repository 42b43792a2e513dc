"""Training labels of points that take the objects round them, and what ranking by centerness changes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detviz.ops.assignment import PointTests, assign_points, centerness, side_distances
from detviz.ops.boxes import centres, iou_matrix, sizes
from detviz.pipeline.detections import Detections
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.targets import Targets


def cell_sides(grid: PriorGrid) -> np.ndarray:
    """Per level, the side of its cells: the unit of its distances, its range and its sampling radius."""
    return sizes(grid.input_boxes[grid.starts[:-1]])[:, 0]


def ranges_of(grid: PriorGrid) -> np.ndarray:
    """L×2. Where the levels have no ranges, each takes objects of any size."""
    return np.tile([0, np.inf], (len(grid.levels), 1)) if grid.ranges is None else grid.ranges


@dataclass(frozen=True, eq=False)
class PointLabels:
    grid: PriorGrid
    targets: Targets
    radius: float
    """How near to an object's centre a point must be, in cells of its level."""
    assignment: np.ndarray
    """Per point, its place among the targets, or NEGATIVE."""

    @classmethod
    def assign(cls, grid: PriorGrid, targets: Targets, radius: float) -> Self:
        ranges = np.repeat(ranges_of(grid), np.diff(grid.starts), axis=0)
        return cls(grid, targets, radius, assign_points(grid.input_boxes, ranges, targets.input_boxes, radius))

    @cached_property
    def positives(self) -> np.ndarray:
        return np.flatnonzero(self.assignment >= 0)

    @cached_property
    def true_boxes(self) -> np.ndarray:
        """Of the positives, in input pixels."""
        return self.targets.input_boxes[self.assignment[self.positives]]

    @cached_property
    def true_centerness(self) -> np.ndarray:
        """Of the positives."""
        return centerness(side_distances(centres(self.grid.input_boxes[self.positives]), self.true_boxes))

    def tests(self, point: int) -> PointTests:
        """One point against every target."""
        level = self.grid.cell(point).level
        radius, span = self.radius * cell_sides(self.grid)[level], ranges_of(self.grid)[level]
        return PointTests.of(centres(self.grid.input_boxes[point]), radius, span, self.targets.input_boxes)


def best_fits(found: Detections, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Per detection, its highest IoU with a labelled object of its class."""
    return (iou_matrix(found.boxes, boxes) * (found.labels[:, None] == labels)).max(axis=1, initial=0)
