"""Whether a score means what it says: of the detections that score 0.8, are 80% hits?"""

from typing import NamedTuple

import numpy as np

from detviz.evaluation.matching import HIT, IGNORED, Matches

_BINS = 10
_PRIOR_WEIGHT = 3.0  # with few detections, the scores are taken at their word


class Reliability(NamedTuple):
    """For each range of scores that has any detections."""

    scores: np.ndarray  # their mean
    hits: np.ndarray
    detections: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.detections

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between score and precision, over the detections."""
        return float(np.abs(self.scores * self.detections - self.hits).sum() / max(self.detections.sum(), 1))

    @property
    def verdict(self) -> str:
        is_high = self.scores >= 0.5
        if (count := int(self.detections[is_high].sum())) < 20 or not 0 <= self.scores[0] <= self.scores[-1] <= 1:
            return "There are too few confident detections to judge." if count < 20 else "The scores are margins."
        promised, kept = (self.scores * self.detections)[is_high].sum() / count, self.hits[is_high].sum() / count
        word = "about right" if abs(promised - kept) < 0.05 else "too high" if promised > kept else "too low"
        return f"The scores are {word}: those from 0.5 up average {promised:.2f}, and {kept:.0%} of them are hits."


def reliability(matches: Matches) -> Reliability:
    judged = matches.outcome != IGNORED
    scores, hits = matches.results.scores[judged], matches.outcome[judged] == HIT
    low, high = scores.min(initial=0), scores.max(initial=1)
    bins = np.minimum(((scores - low) / (high - low) * _BINS).astype(np.intp), _BINS - 1)
    total, found, count = (np.bincount(bins, weights, _BINS) for weights in (scores, hits, None))
    return Reliability(total[count > 0] / count[count > 0], found[count > 0].astype(np.int64), count[count > 0])


def hit_log_odds(matches: Matches) -> np.ndarray:
    """Per detection: the log odds that one of its score is a hit, by Platt scaling on this very run.

    That puts any two detectors' scores, margins included, on one scale.
    """
    scores, judged = matches.results.scores, np.flatnonzero(matches.outcome != IGNORED)
    if scores.min(initial=0) >= 0 and scores.max(initial=1) <= 1:
        scores = np.clip(scores, 1e-3, 1 - 1e-3)
        scores = np.log(scores / (1 - scores))
    judged = judged[:: len(judged) // 50_000 + 1]
    inputs, hits = np.column_stack([scores[judged], np.ones(len(judged))]), matches.outcome[judged] == HIT
    weights, usual = np.zeros(2), np.array([1.0, 0.0])
    for _ in range(12):  # Newton's method
        chance = sigmoid(inputs @ weights)
        slope = inputs.T @ (chance - hits) + _PRIOR_WEIGHT * (weights - usual)
        weights -= np.linalg.solve((inputs.T * (chance * (1 - chance))) @ inputs + _PRIOR_WEIGHT * np.eye(2), slope)
    return scores * max(weights[0], 0.0) + weights[1]


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
