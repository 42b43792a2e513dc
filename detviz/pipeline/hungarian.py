"""Training's one-to-one matching of queries with objects: the assignment of the least total cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from detviz.ops.assignment import NEGATIVE
from detviz.ops.losses import overlap_loss
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.targets import Targets

_LEAST_PROBABILITY = 1e-8


class MatchingCost(NamedTuple):
    """A pair costs `class_weight` × its class cost + `l1_weight` × its L1 distance − `giou_weight` × its GIoU."""

    class_weight: float
    l1_weight: float
    giou_weight: float
    focal: tuple[float, float] | None = None
    """α and γ. With them the class cost is the focal loss for yes less that for no. Otherwise it is −score."""

    def of_class(self, scores: np.ndarray) -> np.ndarray:
        if self.focal is None:
            return -scores
        alpha, gamma = self.focal
        yes = -alpha * (1 - scores) ** gamma * np.log(scores + _LEAST_PROBABILITY)
        no = -(1 - alpha) * scores**gamma * np.log(1 - scores + _LEAST_PROBABILITY)
        return yes - no


@dataclass(frozen=True, eq=False)
class QueryMatching:
    """A queries against N targets. The three tables are A×N."""

    cost: MatchingCost
    targets: Targets
    scores: np.ndarray
    """Each query's score for each target's class."""
    distances: np.ndarray
    """The L1 distance between centres and sizes, as fractions of the photo's width and height."""
    gious: np.ndarray
    costs: np.ndarray
    assignment: np.ndarray
    """Per query, its place among the targets, or NEGATIVE."""

    @classmethod
    def of(cls, output: DenseOutput, targets: Targets, cost: MatchingCost) -> Self:
        from scipy.optimize import linear_sum_assignment  # slow to import

        sources = np.arange(len(output.priors))
        scores = output.class_scores(output.keys[:, targets.labels]).astype(np.float64)
        wanted = output.coder.encode(targets.input_boxes[None], output.priors.input_boxes[:, None])
        distances = np.abs(output.offsets[:, None] - wanted).sum(axis=-1)
        gious = 1 - overlap_loss("giou", output.input_boxes(sources)[:, None], targets.input_boxes[None])
        costs = cost.class_weight * cost.of_class(scores) + cost.l1_weight * distances - cost.giou_weight * gious
        queries, places = linear_sum_assignment(costs)
        assignment = np.full(len(sources), NEGATIVE)
        assignment[queries] = places
        return cls(cost, targets, scores, distances, gious, costs, assignment)

    @cached_property
    def queries(self) -> np.ndarray:
        """Per target, its query, or -1 where there are too few."""
        queries, matched = np.full(len(self.targets), -1), np.flatnonzero(self.assignment >= 0)
        queries[self.assignment[matched]] = matched
        return queries

    @property
    def total(self) -> float:
        matched = np.flatnonzero(self.assignment >= 0)
        return float(self.costs[matched, self.assignment[matched]].sum())
