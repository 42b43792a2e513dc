"""Precision-recall curves, and the points on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.evaluation.confidence import ClassConfidences
from detviz.evaluation.matching import HIT, IGNORED, Matches
from detviz.evaluation.precision import average_precision, mean_of_known
from detviz.evaluation.protocols import Protocol
from detviz.evaluation.ranking import Ranking, count_reaching
from detviz.ops.compiled import compiled


@dataclass(frozen=True)
class OperatingPoint:
    """The state after the detections that score at least `confidence`."""

    confidence: float
    hits: int
    detections: int
    objects: int

    @property
    def false_alarms(self) -> int:
        return self.detections - self.hits

    @property
    def misses(self) -> int:
        return self.objects - self.hits

    @property
    def precision(self) -> float:
        """0 with no detections."""
        return self.hits / max(self.detections, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.objects, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(self.detections + self.objects, 1)


@dataclass(frozen=True)
class CurveStep:
    """One detection's turn in the building of a curve."""

    row: int  # in the results; Matches has its object and IoU
    is_hit: bool
    point: OperatingPoint  # precision is hits / detections, recall is hits / objects
    area: float  # the AP if the curve ended here


@dataclass(frozen=True, eq=False)
class Curve:
    """Ranked detections, without the ignored ones. Each adds a point."""

    rows: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    objects: int
    recall_points: np.ndarray
    matches: Matches | None = None
    """Whose rows these are. They tell the classes, where each has its own confidence."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _hit_steps(self) -> np.ndarray:
        return np.flatnonzero(self.hits)

    @cached_property
    def _hit_precisions(self) -> np.ndarray:
        return np.arange(1, len(self._hit_steps) + 1) / (self._hit_steps + 1)

    @cached_property
    def precision(self) -> np.ndarray:
        """After each of the N ranked detections."""
        return np.cumsum(self.hits) / np.arange(1, len(self) + 1)

    @cached_property
    def recall(self) -> np.ndarray:
        """After each of the N ranked detections."""
        return np.cumsum(self.hits) / max(self.objects, 1)

    @cached_property
    def ap(self) -> float:
        """NaN without objects."""
        return average_precision(self._hit_precisions, self.objects, self.recall_points)

    def outline(self, most: int = 2000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Steps, recall and precision of at most about `most` points that draw as the whole curve does."""
        steps = np.arange(len(self)) if len(self) <= most else self._corners(most)
        hits = np.searchsorted(self._hit_steps, steps, side="right")
        return steps, hits / max(self.objects, 1), hits / (steps + 1)

    def _corners(self, most: int) -> np.ndarray:
        """Between two hits the curve drops straight down, so it turns only at a hit and just before one."""
        peaks = self._hit_steps[:: 2 * len(self._hit_steps) // most + 1]
        return np.unique(np.concatenate([[0, len(self) - 1], peaks, np.maximum(peaks - 1, 0), self._hit_steps[-1:]]))

    def _after(self, detections: int, confidence: float) -> OperatingPoint:
        return OperatingPoint(confidence, int(np.searchsorted(self._hit_steps, detections)), detections, self.objects)

    def at(self, confidence: float) -> OperatingPoint:
        if not (self.matches and isinstance(confidence, ClassConfidences)):
            return self._after(int(count_reaching(self.scores, confidence)), confidence)
        reaching = self.matches.shown(confidence, self.rows)
        # With a confidence for each class, the point may lie above the curve of all classes.
        return OperatingPoint(confidence, int(self.hits[reaching].sum()), int(reaching.sum()), self.objects)

    def step(self, index: int) -> CurveStep:
        index = range(len(self))[index]
        point = self._after(index + 1, float(self.scores[index]))
        area = average_precision(self._hit_precisions[: point.hits], self.objects, self.recall_points)
        return CurveStep(int(self.rows[index]), bool(self.hits[index]), point, area)

    @cached_property
    def _choices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Confidence, hits and detections at each hit's score. A threshold cannot part equal scores."""
        confidences = self.scores[self._hit_steps]
        # Rising keys are found faster.
        hits, detections = (count_reaching(scores, confidences[::-1])[::-1] for scores in (confidences, self.scores))
        return confidences, hits, detections

    def best_f1(self) -> OperatingPoint | None:
        """None if nothing is hit."""
        confidences, hits, detections = self._choices
        return self.at(float(confidences[np.argmax(hits / (detections + self.objects))])) if len(hits) else None

    def for_precision(self, wanted: float) -> OperatingPoint | None:
        """The point of most recall with at least this precision, if there is one."""
        confidences, hits, detections = self._choices
        enough = confidences[hits / detections >= wanted]
        return self.at(float(enough[-1])) if len(enough) else None

    def for_recall(self, wanted: float) -> OperatingPoint | None:
        """The highest confidence that gives at least this recall, if there is one."""
        confidences, hits, _ = self._choices
        enough = confidences[hits / max(self.objects, 1) >= wanted]
        return self.at(float(enough[0])) if len(enough) else None


class Curves:
    """The curves of one matching, each built when first asked for."""

    def __init__(self, matches: Matches) -> None:
        self.matches = matches
        self._ranking = matches.ranking
        self._of_class: dict[int, Curve] = {}

    @cached_property
    def overall(self) -> Curve:
        """All classes ranked together. Its area is not the mAP, which gives every class the same weight."""
        ranking, matches = self._ranking, self.matches
        return self._curve(ranking.by_score, ranking.ranked_scores, matches.ranked_outcomes, int(matches.counted.sum()))

    def of_class(self, number: int) -> Curve:
        if number not in self._of_class:
            rows, matches = self._ranking.of_class(number), self.matches
            scores, outcomes = matches.results.scores.take(rows), matches.outcome.take(rows)
            self._of_class[number] = self._curve(rows, scores, outcomes, int(matches.objects_per_class[number]))
        return self._of_class[number]

    @cached_property
    def class_aps(self) -> np.ndarray:
        """Per class; NaN for one with no objects that count."""
        return class_aps(self.matches.outcome, self._ranking, self.matches.objects_per_class, self.matches.protocol)

    @property
    def mean_ap(self) -> float:
        """At this one IoU. NaN without objects."""
        return mean_of_known(self.class_aps)

    def _curve(self, rows: np.ndarray, scores: np.ndarray, outcomes: np.ndarray, objects: int) -> Curve:
        judged = outcomes != IGNORED
        if not judged.all():
            rows, scores, outcomes = rows[judged], scores[judged], outcomes[judged]
        return Curve(rows, scores, outcomes == HIT, objects, self.matches.protocol.recall_points, self.matches)


def class_aps(outcome: np.ndarray, ranking: Ranking, objects: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Each class's AP, given each detection's outcome and each class's count of objects."""
    return _class_aps(outcome, ranking.by_class, ranking.class_starts, objects, protocol.recall_points)


@compiled()
def _class_aps(
    outcome: np.ndarray, by_class: np.ndarray, starts: np.ndarray, objects: np.ndarray, recall_points: np.ndarray
) -> np.ndarray:
    aps, precisions = np.empty(len(objects)), np.empty(len(by_class))
    for number in range(len(objects)):
        hits = judged = 0
        for row in by_class[starts[number] : starts[number + 1]] if number + 1 < len(starts) else by_class[:0]:
            judged += outcome[row] != IGNORED
            if outcome[row] == HIT:
                precisions[hits] = (hits + 1) / judged
                hits += 1
        aps[number] = average_precision(precisions[:hits], objects[number], recall_points)
    return aps
