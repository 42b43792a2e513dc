"""Non-maximum suppression, greedy and soft, that records who removed whom."""

import math
from typing import NamedTuple

import numpy as np

from detviz.ops.boxes import area
from detviz.ops.compiled import compiled
from detviz.ops.scalars import larger, smaller

SURVIVED = -1
_BLOCK = 64


def suppress(boxes: np.ndarray, groups: np.ndarray, iou_limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Suppress within each group, where the N boxes are already sorted best first inside their group.

    Returns, per box, the row of the kept box that removed it (or SURVIVED) and their IoU.
    As in torchvision, a box goes when its IoU is strictly above the limit.
    """
    order, limit = _grouped(groups), _at_most(iou_limit)
    return _suppress(np.array(boxes, dtype=np.float32, order="C"), groups[order].astype(np.int64), order, limit)


class Decay(NamedTuple):
    """Soft-NMS's rule: a kept box multiplies the score of each that overlaps it by exp(−IoU²/σ)."""

    sigma: float
    origin: float = 0
    """What scores sink towards, and are measured from. One that is lower already stays as it is."""

    def lower(self, scores: np.ndarray, squared_overlaps: np.ndarray) -> np.ndarray:
        """N scores after kept boxes whose IoUs with them have these N sums of squares."""
        return scores + np.maximum(scores - self.origin, 0) * np.expm1(-squared_overlaps / self.sigma)


def soften(
    boxes: np.ndarray, scores: np.ndarray, groups: np.ndarray, decay: Decay, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Soft-NMS within each group: keep the best box, lower the others' scores, drop those at the floor, and repeat.

    Returns, per box, the row of the kept box that took it down to the floor (or SURVIVED), their IoU, and its last
    score as float32. A box that starts at or under the floor is left alone.
    """
    order = _grouped(groups)
    order = order[scores[order] > floor]
    rule = float(decay.sigma), float(decay.origin), np.float32(floor)
    boxes = np.array(boxes, np.float32, order="C")
    return _soften(boxes, np.array(scores, np.float32), groups[order].astype(np.int64), order, *rule)


def _grouped(groups: np.ndarray) -> np.ndarray:
    # NumPy sorts 16-bit keys by radix.
    return np.argsort(groups.astype(np.uint16) if groups.max(initial=0) < 1 << 16 else groups, kind="stable")


def first_covering(objects: np.ndarray, boxes: np.ndarray, iou: float) -> np.ndarray:
    """Per object, the first of the boxes that overlaps it by at least `iou`, or -1."""
    boxes = boxes.astype(np.float32, copy=False)
    columns = np.array([*boxes.T, area(boxes)])
    just_under = _at_most(math.nextafter(iou, -1))
    return _first_covering(np.array(objects, np.float32, order="C"), columns, just_under)


def _at_most(limit: float) -> np.float32:
    """For float32 overlaps, "above this float32" is the same test as "above the double"."""
    rounded = np.float32(limit)
    return np.nextafter(rounded, np.float32(-1)) if float(rounded) > limit else rounded


@compiled(inline="always", error_model="numpy")
def _overlap(box: tuple, kept: np.ndarray, slot: int) -> float:
    """`box` and each column of `kept` hold four corners and an area."""
    (x1, y1, x2, y2, size), zero = box, np.float32(0)
    width = larger(zero, smaller(x2, kept[2, slot]) - larger(x1, kept[0, slot]))
    height = larger(zero, smaller(y2, kept[3, slot]) - larger(y1, kept[1, slot]))
    shared = width * height
    return shared / (kept[4, slot] + size - shared)


@compiled(inline="always", error_model="numpy")
def _first_above(box: tuple, kept: np.ndarray, count: int, limit: np.float32) -> int:
    for start in range(0, count, _BLOCK):
        # Unsigned indices and no early exit: this loop compiles to vector instructions.
        slots = range(np.uint64(start), np.uint64(smaller(start + _BLOCK, count)))
        too_close = False
        for slot in slots:
            too_close |= _overlap(box, kept, slot) > limit
        if too_close:
            for slot in slots:
                if _overlap(box, kept, slot) > limit:
                    return int(np.int64(slot))
    return -1


@compiled(inline="always")
def _with_area(boxes: np.ndarray, row: int) -> tuple:
    x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)


@compiled(error_model="numpy")
def _first_covering(objects: np.ndarray, columns: np.ndarray, limit: np.float32) -> np.ndarray:
    first = np.empty(len(objects), np.int64)
    for row in range(len(objects)):
        first[row] = _first_above(_with_area(objects, row), columns, columns.shape[1], limit)
    return first


@compiled(error_model="numpy")
def _suppress(
    boxes: np.ndarray, groups: np.ndarray, order: np.ndarray, limit: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    suppressor = np.full(len(order), SURVIVED, dtype=np.int64)
    overlap = np.zeros(len(order), dtype=np.float32)
    kept = np.empty((5, len(order)), dtype=np.float32)
    kept_rows = np.empty(len(order), dtype=np.int64)
    count = 0
    for position in range(len(order)):
        if position and groups[position] != groups[position - 1]:
            count = 0
        row = order[position]
        box = _with_area(boxes, row)
        slot = _first_above(box, kept, count, limit)
        if slot >= 0:
            suppressor[row], overlap[row] = kept_rows[slot], _overlap(box, kept, slot)
        else:
            kept[0, count], kept[1, count], kept[2, count], kept[3, count], kept[4, count] = box
            kept_rows[count] = row
            count += 1
    return suppressor, overlap


@compiled(error_model="numpy")
def _soften(
    boxes: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    queue: np.ndarray,
    sigma: float,
    origin: float,
    floor: np.float32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lowers `scores` in place, and uses `queue` up."""
    suppressor = np.full(len(boxes), SURVIVED, dtype=np.int64)
    overlap = np.zeros(len(boxes), dtype=np.float32)
    kept = np.empty((5, 1), dtype=np.float32)
    start = 0
    while start < len(queue):
        following, best = start, queue[start]
        while following < len(queue) and groups[following] == groups[start]:
            best = queue[following] if scores[queue[following]] > scores[best] else best
            following += 1
        end = following
        while end > start:
            kept[0, 0], kept[1, 0], kept[2, 0], kept[3, 0], kept[4, 0] = _with_area(boxes, best)
            waiting, next_best = start, -1
            for row in queue[start:end]:
                if row == best:
                    continue
                shared = _overlap(_with_area(boxes, row), kept, 0)
                if shared > 0 and scores[row] > origin:
                    scores[row] = origin + (scores[row] - origin) * np.exp(-shared * shared / sigma)
                if scores[row] <= floor:
                    suppressor[row], overlap[row] = best, shared
                    continue
                queue[waiting] = row
                waiting += 1
                if next_best < 0 or scores[row] > scores[next_best]:
                    next_best = row
            end, best = waiting, next_best
        start = following
    return suppressor, overlap, scores
