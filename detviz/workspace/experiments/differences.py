"""What only one of two runs has on a photo."""

from typing import NamedTuple

import numpy as np

from detviz.datasets.classes import class_key
from detviz.datasets.tables import Results
from detviz.evaluation.comparison import only_in
from detviz.evaluation.matching import FALSE_ALARM
from detviz.workspace.experiments.second_run import Side


class Differences(NamedTuple):
    """Of one side."""

    detections: np.ndarray  # hits on objects that the other side misses, and false alarms that it lacks
    missed: np.ndarray  # objects that only this side misses


def differences(own: Side, other: Side) -> Differences:
    """Without labels: the detections that the other side lacks."""
    assert own.matched and other.matched
    numbers: dict[str, int] = {}

    def unexplained(side: Side) -> tuple[np.ndarray, Results]:
        matched = side.matched
        assert matched
        rows = np.arange(matched.shown(side.confidence))
        rows = rows if side.objects is None else rows[matched.outcome[rows] == FALSE_ALARM]
        found = matched.found[rows]
        classes = [numbers.setdefault(class_key(matched.names[label]), len(numbers)) for label in found.labels]
        return rows, Results(image_index=0 * rows, boxes=found.boxes, scores=found.scores, classes=np.array(classes))

    (rows, first), (_, second) = unexplained(own), unexplained(other)
    missed, missed_there = own.matched.missed(own.confidence), other.matched.missed(other.confidence)
    hits = own.matched.taken_by[own.matched.counted & ~missed & missed_there]
    lost = np.flatnonzero(missed & other.matched.counted & ~missed_there)
    return Differences(np.concatenate([hits, rows[only_in(first, second)]]), lost)
