"""Which boxes of two tables overlap, whatever their classes."""

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.kernel import overlap
from detviz.evaluation.ranking import group_rows
from detviz.ops.compiled import compiled


def overlapping(
    first: Labels | Results, second: Labels | Results, least_iou: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair of one image that reaches an IoU above 0: its row in each table, and the IoU. By the first's rows."""
    rows, starts = group_rows(np.arange(len(second), dtype=np.int32), second.image_index)
    return _pairs(first.image_index, first.boxes, starts, rows, second.boxes[rows], max(least_iou, 1e-9))


def best_of_each(groups: np.ndarray, merit: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the place of its member of most merit, or -1 if it has none."""
    order, best = np.argsort(merit, kind="stable"), np.full(count, -1)
    np.maximum.at(best, groups[order], np.arange(len(order)))
    best[best >= 0] = order[best[best >= 0]]
    return best


@compiled(error_model="numpy")
def _pairs(
    images: np.ndarray, boxes: np.ndarray, starts: np.ndarray, rows: np.ndarray, others: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs, ious, count = np.empty((len(images), 2), np.int64), np.empty(len(images)), 0
    for row, image in enumerate(images):
        first, end = (starts[image], starts[image + 1]) if image + 1 < len(starts) else (0, 0)
        while count + end - first > len(ious):
            pairs, ious = np.concatenate((pairs, pairs)), np.concatenate((ious, ious))
        for other in range(first, end):
            iou = overlap(boxes, row, others, other, 0.0, False)
            pairs[count, 0], pairs[count, 1], ious[count] = row, rows[other], iou
            count += iou >= least
    return pairs[:count, 0], pairs[:count, 1], ious[:count]
