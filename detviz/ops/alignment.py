"""Task-aligned assignment: each object picks the points that already predict it best."""

from typing import NamedTuple

import numpy as np

from detviz.ops.assignment import NEGATIVE
from detviz.ops.boxes import centres, sizes
from detviz.ops.losses import overlap_loss

_EPSILON = 1e-9


class AlignmentRule(NamedTuple):
    picks: int
    """How many points an object picks."""
    keeps: int
    """How many of those it keeps, once each point that several picked has gone to one."""
    least_side: float
    """A box is widened to this many input pixels, so that points lie in it."""
    score_power: float = 0.5
    overlap_power: float = 6.0


class Contest(NamedTuple):
    """The N points inside one object, best first."""

    points: np.ndarray
    scores: np.ndarray
    """For the object's class."""
    overlaps: np.ndarray
    """The CIoU of each one's box with the object, from 0."""
    metrics: np.ndarray

    def place_of(self, point: int) -> int | None:
        return int(places[0]) if len(places := np.flatnonzero(self.points == point)) else None


def points_inside(points: np.ndarray, box: np.ndarray, rule: AlignmentRule) -> np.ndarray:
    """The rows, among A×2 points, that may be picked for a box."""
    (x, y), (across, down) = centres(box), np.maximum(sizes(box), rule.least_side) / 2
    xs, ys = points.T
    return np.flatnonzero((xs > x - across) & (xs < x + across) & (ys > y - down) & (ys < y + down))


def contest(
    points: np.ndarray, scores: np.ndarray, boxes: np.ndarray, true: np.ndarray, rule: AlignmentRule
) -> Contest:
    """Rank N points, by their numbers, class scores and N×4 boxes, for one true box."""
    overlaps = np.maximum(1 - overlap_loss("ciou", boxes, true), 0)
    metrics = scores**rule.score_power * overlaps**rule.overlap_power
    order = np.argsort(-metrics, kind="stable")
    return Contest(points[order], scores[order], overlaps[order], metrics[order])


def settle(contests: list[Contest], count: int, rule: AlignmentRule) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` points, its object or NEGATIVE, and the score that it is trained to give."""
    assignment, claims = np.full(count, NEGATIVE), np.zeros(count, int)
    best_object, best_overlap = np.full(count, NEGATIVE), np.zeros(count)
    for index, (points, _, overlaps, metrics) in enumerate(contests):
        picked = points[: rule.picks][metrics[: rule.picks] > 0]
        assignment[picked] = index
        claims[picked] += 1
        better = overlaps > best_overlap[points]
        best_object[points[better]], best_overlap[points[better]] = index, overlaps[better]
    # A disputed point goes to whichever object its box overlaps most, even one that did not pick it.
    assignment[claims > 1] = best_object[claims > 1]
    target_scores = np.zeros(count, np.float32)
    for index, (points, _, overlaps, metrics) in enumerate(contests):
        own = np.flatnonzero(assignment[points] == index)
        if rule.keeps < rule.picks:
            assignment[points[own[rule.keeps :]]] = NEGATIVE
            own = own[: rule.keeps]
        if len(own):
            target_scores[points[own]] = metrics[own] * overlaps[own].max() / (metrics[own[0]] + _EPSILON)
    return assignment, target_scores
