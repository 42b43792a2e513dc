"""The orders in which detections are matched and counted. They depend on no threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.datasets.tables import Results
from detviz.ops.compiled import compiled

_DIGITS, _DIGIT_BITS = 6, 11


@dataclass(frozen=True, eq=False)
class Ranking:
    """Orders of detection rows. Equal scores go by image, then by row, as in COCO's own code."""

    by_score: np.ndarray
    by_class: np.ndarray  # class, then score
    class_starts: np.ndarray
    by_image: np.ndarray  # image, then class, then score
    image_starts: np.ndarray
    image_boxes: np.ndarray  # boxes and classes in `by_image` order, so that matching reads memory in sequence
    image_classes: np.ndarray
    scores: np.ndarray  # these three in the order of the rows
    image_index: np.ndarray
    classes: np.ndarray

    @cached_property
    def ranked_scores(self) -> np.ndarray:
        return self.scores.take(self.by_score)

    @cached_property
    def ranked_images(self) -> np.ndarray:
        return self.image_index.take(self.by_score)

    @cached_property
    def ranked_classes(self) -> np.ndarray:
        return self.classes.take(self.by_score)

    def of_class(self, number: int) -> np.ndarray:
        """The rows of one class's detections, best first."""
        starts = self.class_starts
        return self.by_class[starts[number] : starts[number + 1]] if number + 1 < len(starts) else self.by_class[:0]


def count_reaching(ranked_scores: np.ndarray, confidences: np.ndarray | float) -> np.ndarray:
    """How many of some scores, best first, are at least each confidence."""
    return len(ranked_scores) - np.searchsorted(ranked_scores[::-1], confidences)


def rank(results: Results) -> Ranking:
    """Sort N detections in every order that matching and the curves need."""
    tie_order, _ = group_rows(np.arange(len(results), dtype=np.int32), results.image_index)
    by_score = _by_score(results.scores, tie_order)
    by_class, class_starts = group_rows(by_score, results.classes)
    by_image, image_starts = group_rows(by_class, results.image_index)
    boxes, classes = results.boxes.take(by_image, axis=0), results.classes.take(by_image)
    columns = results.scores, results.image_index, results.classes
    return Ranking(by_score, by_class, class_starts, by_image, image_starts, boxes, classes, *columns)


@compiled()
def group_rows(rows: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of all rows by their keys, and where each key's rows start."""
    starts = np.zeros(keys.max() + 2 if len(keys) else 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    starts = np.cumsum(starts)
    row_keys = np.empty(len(rows), np.int32)
    for position, row in enumerate(rows):  # a loop of its own lets the processor fetch many keys at once
        row_keys[position] = keys[row]
    ends, grouped = starts.copy(), np.empty(len(rows), np.int32)
    for position, key in enumerate(row_keys):
        grouped[ends[key]] = rows[position]
        ends[key] += 1
    return grouped, starts


@compiled()
def _by_score(scores: np.ndarray, tie_order: np.ndarray) -> np.ndarray:
    """A stable radix sort, best first. Unlike NumPy's stable sort, it takes time in proportion to the rows."""
    bits, sign, mask = scores.view(np.uint64), np.uint64(1 << 63), np.uint64((1 << _DIGIT_BITS) - 1)
    keys, rows = np.empty(len(scores), np.uint64), tie_order.copy()
    for position, row in enumerate(rows):
        keys[position] = bits[row]
    counts = np.zeros((_DIGITS, 1 << _DIGIT_BITS), np.uint32)
    for position, key in enumerate(keys):
        key = key if key != sign else np.uint64(0)  # -0.0 equals 0.0
        keys[position] = key = key if key & sign else ~key ^ sign
        for digit in range(_DIGITS):
            counts[digit, key >> np.uint64(digit * _DIGIT_BITS) & mask] += 1
    spare_keys, spare_rows = np.empty_like(keys), np.empty_like(rows)
    for digit in range(_DIGITS):
        ends, shift, total = counts[digit], np.uint64(digit * _DIGIT_BITS), 0
        if not len(keys) or ends[keys[0] >> shift & mask] == len(keys):  # as for the low digits of float32 scores
            continue
        for value in range(len(ends)):
            ends[value], total = total, total + ends[value]
        for position, key in enumerate(keys):
            slot = ends[key >> shift & mask]
            ends[key >> shift & mask] = slot + 1
            spare_keys[slot], spare_rows[slot] = key, rows[position]
        keys, rows, spare_keys, spare_rows = spare_keys, spare_rows, keys, rows
    return rows
