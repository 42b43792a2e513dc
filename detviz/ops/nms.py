"""Greedy non-maximum suppression that records who removed whom."""

import math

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
    # NumPy sorts 16-bit keys by radix.
    order = np.argsort(groups.astype(np.uint16) if groups.max(initial=0) < 1 << 16 else groups, kind="stable")
    limit = _at_most(iou_limit)
    return _suppress(np.array(boxes, dtype=np.float32, order="C"), groups[order].astype(np.int64), order, limit)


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
