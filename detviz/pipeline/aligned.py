"""Training labels of points that are picked by what they already predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detviz.ops.alignment import AlignmentRule, Contest, contest, points_inside, settle
from detviz.ops.boxes import centres
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.targets import Targets


@dataclass(frozen=True, eq=False)
class AlignedLabels:
    targets: Targets
    rule: AlignmentRule
    contests: list[Contest]
    """One for each target."""
    assignment: np.ndarray
    """Per point, its place among the targets, or NEGATIVE."""
    target_scores: np.ndarray
    """Per point, the score that it is trained to give its object's class."""

    @classmethod
    def assign(cls, dense: DenseOutput, targets: Targets, rule: AlignmentRule) -> Self:
        cells = dense.priors.input_boxes
        places, boxes = np.asfortranarray(centres(cells)), dense.coder.decode(dense.offsets, cells)
        contests = []
        for true, label in zip(targets.input_boxes, targets.labels, strict=True):
            points = points_inside(places, true, rule)
            contests.append(contest(points, dense.class_scores(dense.keys[points, label]), boxes[points], true, rule))
        return cls(targets, rule, contests, *settle(contests, len(cells), rule))

    @cached_property
    def positives(self) -> np.ndarray:
        return np.flatnonzero(self.assignment >= 0)
