"""Metrics class by class, and the boxes behind each."""

from dataclasses import dataclass

import numpy as np

from detviz.evaluation.errors import ErrorRows
from detviz.evaluation.matching import FALSE_ALARM, HIT, Matches
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.report import Report

COCO_AP = "AP 50:95"
_HITS, _FALSE_ALARMS, _MISSES = _ALL = ("hits", "false alarms", "misses")
_COUNTED_IN = {
    "objects": (_HITS, _MISSES),
    "precision": (_HITS, _FALSE_ALARMS),
    "recall": (_HITS, _MISSES),
    **{outcome: (outcome,) for outcome in _ALL},
}


@dataclass(frozen=True, eq=False)
class ClassTable:
    numbers: np.ndarray
    """The classes that have objects or detections."""
    left_out: np.ndarray
    """By class number, like each column: whether the model lacks it."""
    columns: dict[str, np.ndarray]
    """NaN where there is nothing to measure."""

    @classmethod
    def of(cls, metrics: Metrics, confidence: float, report: Report | None = None) -> "ClassTable":
        matches = metrics.matches
        names, objects = matches.labels.class_names, matches.objects_per_class
        hits, false_alarms, misses = matches.class_counts(confidence)
        left_out = np.isin(np.arange(len(names)), matches.results.lacking_classes)
        averaged = {}
        if not matches.protocol.is_voc:
            known = report.per_class if report else {}
            averaged[COCO_AP] = np.array([known.get(name, np.nan) for name in names])
        with np.errstate(invalid="ignore"):
            columns = {
                "AP": metrics.curves.class_aps,
                **averaged,
                "objects": np.where(left_out, np.bincount(matches.labels.classes, minlength=len(names)), objects),
                _HITS: hits,
                _FALSE_ALARMS: false_alarms,
                _MISSES: misses,
                "precision": hits / (hits + false_alarms),
                "recall": hits / objects,
                "F1": 2 * hits / (hits + false_alarms + objects),
            }
        return cls(classes_in_use(matches), left_out, columns)


def classes_in_use(matches: Matches) -> np.ndarray:
    """The numbers of the classes that have an object or a detection."""
    counts = np.bincount(matches.labels.classes), np.diff(matches.ranking.class_starts)
    return np.union1d(*map(np.flatnonzero, counts))


def outcomes_in(column: str) -> tuple[str, ...]:
    """Which of hits, false alarms and misses a column is made from."""
    return _COUNTED_IN.get(column, _ALL)


def class_boxes(matches: Matches, number: int, outcomes: tuple[str, ...], confidence: float) -> ErrorRows:
    """Detections best first, then missed objects. For a class that the model lacks, all its objects."""
    detections = matches.ranking.of_class(number)
    detections = detections[matches.results.scores[detections] >= confidence]
    wanted = [code for name, code in ((_HITS, HIT), (_FALSE_ALARMS, FALSE_ALARM)) if name in outcomes]
    detections = detections[np.isin(matches.outcome[detections], wanted, kind="sort")]
    objects = np.flatnonzero(matches.labels.classes == number)
    if number not in matches.results.lacking_classes:
        objects = objects[matches.missed(confidence)[objects]]
    if _MISSES not in outcomes:
        objects = objects[:0]
    return ErrorRows(
        np.concatenate([detections, np.full(len(objects), -1)]), np.concatenate([matches.object[detections], objects])
    )


def confused_first(counts: np.ndarray) -> np.ndarray:
    """The classes of a confusion matrix, with the pairs that are most often mixed up first and side by side."""
    true, predicted = np.nonzero(counts[:-1, :-1])
    pairs = np.stack([true, predicted], axis=1)[true != predicted]
    pairs = pairs[np.argsort(-counts[pairs[:, 0], pairs[:, 1]], kind="stable")]
    mentions = np.concatenate([pairs.ravel(), np.argsort(-counts[:-1].sum(axis=1), kind="stable")])
    return np.argsort(np.unique(mentions, return_index=True)[1])


def cap_for_all(matches: Matches) -> int:
    """The most detections that one photo has of one class."""
    results = matches.results
    groups = results.image_index.astype(np.int64) * len(matches.labels.class_names) + results.classes
    return int(np.unique(groups, return_counts=True)[1].max(initial=1))
