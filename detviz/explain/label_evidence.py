"""What a run's detections say against each label, and for labels that are not there.

Each kind of mistake has candidates, with a few measurements each. `audit.py` weighs them.
"""

from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.calibration import hit_log_odds, sigmoid
from detviz.evaluation.matching import FALSE_ALARM, IGNORED, Matches
from detviz.evaluation.pairs import best_of_each, overlapping
from detviz.ops.boxes import area, centres, intersection, sizes

_LEAST_LOG_ODDS = -5.0  # a weaker detection is no evidence of anything
_SAME_OBJECT = 0.5


class Candidates(NamedTuple):
    objects: np.ndarray  # N rows of the labels, or -1 for a label that is missing
    detections: np.ndarray  # N rows of the results: the box that speaks against the label
    measures: dict[str, np.ndarray]  # N numbers each


class Evidence:
    def __init__(self, matches: Matches) -> None:
        self.matches, self.labels, self.results = matches, matches.labels, matches.results
        self.log_odds = hit_log_odds(matches).clip(_LEAST_LOG_ODDS, 4)
        strong = np.flatnonzero(self.log_odds > _LEAST_LOG_ODDS)
        rows, self.objects, self.ious = overlapping(self.results.take(strong), self.labels, 0)
        self.detections = strong[rows]
        self.is_own = self.labels.classes[self.objects] == self.results.classes[self.detections]
        self.strength = self.log_odds[self.detections] - _LEAST_LOG_ODDS
        # How well each detection is accounted for by a label of its class, and each label by a detection.
        self.detection_fit = _most(self.detections, self.ious * self.is_own, len(self.results))
        self.support = _most(self.objects, self.strength * self.is_own * (self.ious >= _SAME_OBJECT), len(self.labels))
        self.is_judged = ~self.labels.crowd & ~np.isin(self.labels.classes, self.results.lacking_classes)
        self._keys = self._key(self.labels.image_index, self.labels.classes)
        self._on_photo = np.bincount(self.labels.image_index, minlength=len(self.labels.images))

    def _key(self, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return images.astype(np.int64) * len(self.labels.class_names) + classes

    def _labels_like(self, table: Labels | Results, rows: np.ndarray) -> np.ndarray:
        """For each of some boxes: how many labels of its class its photo has."""
        keys, wanted = np.sort(self._keys), self._key(table.image_index[rows], table.classes[rows])
        return np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)

    def _size(self, boxes: np.ndarray) -> np.ndarray:
        """Against the median object, as a logarithm. Detectors and labellers both differ most on small things."""
        usual = np.median(area(self.labels.boxes)) if len(self.labels) else 1
        return np.log(np.maximum(area(boxes), 1e-9) / max(usual, 1e-9)).clip(-4, 2)

    def missing(self) -> Candidates:
        """False positives that no label accounts for."""
        count, boxes = len(self.results), self.results.boxes[self.detections]
        shared = area(intersection(boxes, self.labels.boxes[self.objects]))
        inside = shared / np.maximum(area(boxes), 1e-9)
        around = shared / np.maximum(area(self.labels.boxes[self.objects]), 1e-9)
        foreign = _most(self.detections, self.ious * ~self.is_own, count)
        is_free = (self.matches.outcome == FALSE_ALARM) & (self.log_odds > _LEAST_LOG_ODDS)
        rows = np.flatnonzero(is_free & (self.detection_fit < _SAME_OBJECT))
        # A box that a better one overlaps is a second guess at the same thing.
        free = self.results.take(rows)
        own, other, ious = overlapping(free, free, 0.2)
        rivalry = _most(own, ious * (free.scores[other] > free.scores[own]), len(rows))
        measures = {
            "log odds": self.log_odds[rows],
            "IoU with its class": self.detection_fit[rows],
            "inside its class": _most(self.detections, inside * self.is_own, count)[rows],
            "around its class": _most(self.detections, around * self.is_own, count)[rows],
            "IoU with another class": np.maximum(foreign[rows] - 0.3, 0),
            "IoU with a better false positive": rivalry,
            "size": self._size(free.boxes),
            "labels of its class": np.log1p(self._labels_like(self.results, rows)),
            "photo is oddly empty": (self._on_photo[free.image_index] == 0)
            * max(1 - 10 * (self._on_photo == 0).mean(), 0),
            "class precision": self._class_precision()[free.classes],
        }
        return Candidates(np.full(len(rows), -1), rows, measures)

    def _class_precision(self) -> np.ndarray:
        """Per class: the log of how its confident detections' false positives compare with the scores' promise."""
        count, is_strong = len(self.labels.class_names), (self.log_odds > 0) & (self.matches.outcome != IGNORED)
        classes, is_false = self.results.classes[is_strong], self.matches.outcome[is_strong] == FALSE_ALARM
        expected = np.bincount(classes, sigmoid(-self.log_odds[is_strong]), count)
        return np.log((expected + 3) / (np.bincount(classes, is_false, count) + 3))

    def wrong_class(self) -> Candidates:
        """Labels under a detection of another class."""
        is_rival = ~self.is_own & (self.ious >= 0.3) & (self.detection_fit[self.detections] < self.ious)
        objects, pairs = self._best_pairs(is_rival, self.strength * self.ious)
        detections, classes = self.detections[pairs], len(self.labels.class_names)
        confusion = self.labels.classes[objects].astype(np.int64) * classes + self.results.classes[detections]
        _, place, repeats = np.unique(confusion, return_inverse=True, return_counts=True)
        of_class = np.bincount(self.labels.classes, minlength=classes)[self.labels.classes[objects]]
        seen = self._key(self.results.image_index, self.results.classes)
        measures = {
            "log odds": self.log_odds[detections],
            "IoU": self.ious[pairs],
            "support": self.support[objects],
            "has support": self.support[objects] > 0,
            # A detector that often sees one class in another is the likelier to be wrong.
            "usual confusion": np.sqrt((repeats[place] - 1) / (of_class + 20)),
            "IoU elsewhere": self.detection_fit[detections],
            "is alone in its class": self._labels_like(self.labels, objects) == 1,
            "rival is on the photo": self._labels_like(self.results, detections) > 0,
            "class is seen on the photo": np.isin(self._keys[objects], seen),
            "size": self._size(self.labels.boxes[objects]),
        }
        return Candidates(objects, detections, measures)

    def badly_placed(self) -> Candidates:
        """Labels whose best detection lies beside them."""
        is_near = self.is_own & (self.ious >= 0.15) & (self.ious >= self.detection_fit[self.detections])
        objects, pairs = self._best_pairs(is_near, self.strength + 3 * self.ious)
        objects, pairs = (each[self.ious[pairs] < 0.8] for each in (objects, pairs))
        detections = self.detections[pairs]
        label, found = self.labels.boxes[objects], self.results.boxes[detections]
        sides = np.maximum(sizes(label), 1e-9)
        offsets = np.abs(centres(found) - centres(label)) / sides
        scales = np.abs(np.log(np.maximum(sizes(found), 1e-9) / sides))
        # A detector's own errors mostly leave one side right. A box that was moved has both wrong, the same way.
        moves = (found - label) / np.tile(sides, 2)
        shifts = np.minimum(np.abs(moves[:, :2]), np.abs(moves[:, 2:])) * (moves[:, :2] * moves[:, 2:] > 0)
        photo = self.labels.sizes[self.labels.image_index[objects]]
        leaves = (photo[:, 0] > 0) & (np.maximum(-label[:, :2], label[:, 2:] - photo) > 0.05 * sides + 1).any(axis=1)
        measures = {
            "log odds": self.log_odds[detections],
            "IoU": self.ious[pairs],
            "offset": np.minimum(offsets.max(axis=1), 0.3),
            "lesser offset": np.minimum(offsets.min(axis=1), 0.2),
            "shift": np.minimum(shifts.max(axis=1), 0.2),
            "scale": np.minimum(scales.sum(axis=1), 1.5),
            "size": self._size(label),
            "labels of its class": np.log(self._labels_like(self.labels, objects)),
            "leaves the photo": leaves,
            "best IoU": _most(self.objects, self.ious * self.is_own, len(self.labels))[objects] - self.ious[pairs],
        }
        return Candidates(objects, detections, measures)

    def _best_pairs(self, among: np.ndarray, merit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The objects that have one of these pairs, and each one's best."""
        pairs = np.flatnonzero(among & self.is_judged[self.objects])
        best = best_of_each(self.objects[pairs], merit[pairs], len(self.labels))
        return np.flatnonzero(best >= 0), pairs[best[best >= 0]]


def _most(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    most = np.zeros(count)
    np.maximum.at(most, groups, values)
    return most
