"""What kind of mistake each false alarm and miss is, and what each kind costs.

The kinds are those of TIDE (Bolya, Foley, Hays and Hoffman, 2020).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detviz.evaluation.confidence import limits_of
from detviz.evaluation.curves import Curves, class_aps
from detviz.evaluation.kernel import HIGHEST_THRESHOLD, objects_by_image, overlap
from detviz.evaluation.matching import FALSE_ALARM, HIT, IGNORED, Matches
from detviz.evaluation.precision import mean_of_known
from detviz.evaluation.ranking import group_rows, rank
from detviz.ops.compiled import compiled

KINDS = {
    "class": "On an object, but of another class.",
    "location": "The right class, but too little overlap.",
    "both": "Near an object of another class, with too little overlap.",
    "duplicate": "On an object that a better-scoring detection took.",
    "background": "Near no object.",
    "missed": "An object that was not found, even with the wrong class or place.",
}
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
BACKGROUND_IOU = 0.1


class ErrorRows(NamedTuple):
    """The boxes behind a cell or a bar, as pairs: best detection first, and -1 where a pair has only one side."""

    detections: np.ndarray
    objects: np.ndarray


class Errors:
    """The mistakes of one matching. Counts and rows follow a confidence; AP costs, like AP, do not."""

    def __init__(self, matches: Matches) -> None:
        self.matches = matches
        labels, results = matches.labels, matches.results
        self._ranking = ranking = matches.ranking
        rows, starts = objects_by_image(labels)
        self.kind = np.full(len(results), -1, np.int8)  # per detection: its place in KINDS, or -1 if no mistake
        self.object = np.full(len(results), -1, np.int32)  # per mistaken detection: the object it is about, or -1
        _classify(
            (ranking.by_image, ranking.image_starts, ranking.image_boxes, ranking.image_classes, matches.outcome),
            (rows, starts, labels.boxes[rows], labels.classes[rows], labels.crowd[rows]),
            min(matches.threshold, HIGHEST_THRESHOLD),
            1.0 if matches.protocol.is_voc else 0.0,
            (self.kind, self.object),
        )
        ranked, starts = group_rows(ranking.by_score, self.kind.astype(np.int32) + 1)
        starts = np.pad(starts, (0, MISSED + 2 - len(starts)), mode="edge")
        self._ranked = [ranked[start:stop] for start, stop in pairwise(starts[1:])]  # by kind, like the next two
        self._objects = [self.object.take(detections) for detections in self._ranked]
        self._scores = [results.scores.take(detections) for detections in self._ranked]
        self._best_mistake = {kind: self._best_on_each_object(kind) for kind in (CLASS, LOCATION)}
        self._confused_scores, misplaced_scores = map(matches.scores_of, self._best_mistake.values())
        self._own_scores = np.fmax(matches.hit_scores, misplaced_scores)
        self._confused_classes = np.append(results.classes, 0)[self._best_mistake[CLASS]]

    def _is_confused(self, confidence: float) -> np.ndarray:
        return self._confused_scores >= limits_of(confidence, self.matches.labels.class_names, self._confused_classes)

    def _is_noticed(self, confidence: float) -> np.ndarray:
        return (self._own_scores >= self.matches.object_limits(confidence)) | self._is_confused(confidence)

    def _best_on_each_object(self, kind: int) -> np.ndarray:
        objects, first = np.unique(self._objects[kind], return_index=True)
        best = np.full(len(self.matches.labels), -1, np.int32)
        best[objects] = self._ranked[kind][first]
        return best

    def _missed(self, confidence: float) -> np.ndarray:
        return np.flatnonzero(self.matches.counted & ~self._is_noticed(confidence))

    def counts(self, confidence: float = -np.inf) -> dict[str, int]:
        return {kind: len(self.rows(kind, confidence).objects) for kind in KINDS}

    def rows(self, kind: str, confidence: float = -np.inf) -> ErrorRows:
        if (number := list(KINDS).index(kind)) == MISSED:
            objects = self._missed(confidence)
            return ErrorRows(np.full(len(objects), -1), objects)
        reaching = self.matches.reaching(confidence, self._ranked[number], self._scores[number])
        return ErrorRows(self._ranked[number][reaching], self._objects[number][reaching])

    @cached_property
    def costs(self) -> dict[str, float]:
        """The mAP gained by mending each kind alone. They do not add up to 1 − mAP."""
        before = Curves(self.matches).class_aps
        # A class whose every object was missed has none left once they are taken away: it stays in, at 0.
        return {
            name: mean_of_known(np.nan_to_num(self._mended(kind)) - before, default=0.0)
            for kind, name in enumerate(KINDS)
        }

    def _mended(self, kind: int) -> np.ndarray:
        matches, ranking = self.matches, self._ranking
        labels, results = matches.labels, matches.results
        outcome, objects = np.where(self.kind == kind, np.int8(IGNORED), matches.outcome), matches.objects_per_class
        if kind == MISSED:
            objects = objects - np.bincount(labels.classes[self._missed(-np.inf)], minlength=len(objects))
        elif kind in self._best_mistake:  # the best mistake on each missed object becomes its hit
            mended = np.flatnonzero(matches.missed() & (self._best_mistake[kind] >= 0))
            outcome[self._best_mistake[kind][mended]] = HIT
            if kind == CLASS:
                classes = results.classes.copy()
                classes[self._best_mistake[kind][mended]] = labels.classes[mended]
                ranking = rank(replace(results, classes=classes))
        return class_aps(outcome, ranking, objects, matches.protocol)

    def confusion(self, confidence: float = -np.inf) -> "Confusion":
        matches, background = self.matches, len(self.matches.labels.class_names)
        hits, false_alarms, misses = matches.class_counts(confidence)
        objects = np.flatnonzero(matches.missed(confidence) & self._is_confused(confidence))
        confused = ErrorRows(self._best_mistake[CLASS][objects], objects)
        true, predicted = matches.labels.classes[objects], matches.results.classes[confused.detections]
        counts = np.diag(np.append(hits, 0).astype(np.int32))
        np.add.at(counts, (true, predicted), np.int32(1))
        counts[:-1, -1] = misses - np.bincount(true, minlength=background)
        counts[-1, :-1] = false_alarms - np.bincount(predicted, minlength=background)
        return Confusion(counts, matches, confidence, confused)


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[true, predicted]`, with background last. Every object and false alarm is in exactly one cell."""

    counts: np.ndarray
    _matches: Matches
    _confidence: float
    _confused: ErrorRows

    def rows(self, true: int, predicted: int) -> ErrorRows:
        matches, confidence, confused = self._matches, self._confidence, self._confused
        size, results = len(self.counts), matches.results
        true, predicted = true % size, predicted % size  # -1 is background too
        if true == size - 1:
            detections = matches.ranking.of_class(predicted)
            detections = detections[
                (matches.outcome[detections] == FALSE_ALARM) & matches.shown(confidence, detections)
            ]
            detections = detections[~np.isin(detections, confused.detections)]
            return ErrorRows(detections, np.full(len(detections), -1))
        is_true = matches.labels.classes == true
        if predicted == size - 1:
            is_true[confused.objects] = False
            objects = np.flatnonzero(is_true & matches.missed(confidence))
            return ErrorRows(np.full(len(objects), -1), objects)
        if predicted == true:
            objects = np.flatnonzero(is_true & matches.found(confidence))
            detections = matches.taken_by[objects]
        else:
            in_cell = is_true[confused.objects] & (results.classes[confused.detections] == predicted)
            detections, objects = (side[in_cell] for side in confused)
        order = np.argsort(-results.scores[detections], kind="stable")
        return ErrorRows(detections[order], objects[order])


@compiled(error_model="numpy")
def _classify(detections: tuple, objects: tuple, threshold: float, pad: float, out: tuple) -> None:
    rows, starts, boxes, classes, outcome = detections
    object_rows, object_starts, object_boxes, object_classes, crowd = objects
    kinds, about = out
    for image in range(len(starts) - 1):
        first, last = (object_starts[image], object_starts[image + 1]) if image + 1 < len(object_starts) else (0, 0)
        for detection in range(starts[image], starts[image + 1]):
            row = rows[detection]
            if outcome[row] != FALSE_ALARM:
                continue
            own, own_iou, foreign, foreign_iou = -1, 0.0, -1, 0.0
            for other in range(first, last):
                iou = 0.0 if crowd[other] else overlap(boxes, detection, object_boxes, other, pad, False)
                if object_classes[other] == classes[detection]:
                    if iou > own_iou:
                        own, own_iou = object_rows[other], iou
                elif iou > foreign_iou:
                    foreign, foreign_iou = object_rows[other], iou
            if BACKGROUND_IOU <= own_iou < threshold:
                kinds[row], about[row] = LOCATION, own
            elif foreign_iou >= threshold:
                kinds[row], about[row] = CLASS, foreign
            elif own_iou >= threshold:
                kinds[row], about[row] = DUPLICATE, own
            elif foreign_iou >= BACKGROUND_IOU:
                kinds[row], about[row] = BOTH, foreign
            else:
                kinds[row] = BACKGROUND
