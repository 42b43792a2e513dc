"""Which boxes cover an object. The overlap is the matcher's own routine, so the two cannot disagree."""

import numpy as np

from detviz.evaluation.kernel import HIGHEST_THRESHOLD, objects_by_image, overlap
from detviz.evaluation.matching import Matches
from detviz.ops.compiled import compiled
from detviz.pipeline.postprocess import State

# The columns of `best_covering`: three states of any box of the object's class; the same three of the boxes that fit
# no neighbour better; and a box of another class.
ANY, OWN, RIVAL = 0, 3, 6
_UNDER_FLOOR = int(State.UNDER_FLOOR)


def rule_of(matches: Matches) -> tuple[int, float]:
    """The pixel that the protocol adds to each side, and the least IoU of a hit, as the matcher applies them."""
    return int(matches.protocol.is_voc), min(matches.threshold, HIGHEST_THRESHOLD)


def touching(box: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the boxes that meet a box, and two IoUs for each: without and with VOC's inclusive pixels."""
    return _touching(np.array(box, np.float64).reshape(1, 4), np.require(boxes, np.float64, ["C", "W"]))


def best_covering(
    matches: Matches,
    image_index: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """N×7: for each labelled object, the row of the best-scoring box of each kind that covers it, or -1."""
    labels, (pad, least) = matches.labels, rule_of(matches)
    order, starts = objects_by_image(labels)
    columns = zip(
        (image_index, boxes, scores, classes, states), (np.int32, float, float, np.int32, np.int8), strict=True
    )
    candidates = tuple(np.require(column, kind, ["C", "W"]) for column, kind in columns)
    rows = np.empty((len(labels), RIVAL + 1), np.int64)
    rows[order] = _best_covering(candidates, starts, labels.boxes[order], labels.classes[order], float(pad), least)
    return rows


@compiled(error_model="numpy")
def _touching(box: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, overlaps, count = np.empty(len(boxes), np.int64), np.empty((len(boxes), 2)), 0
    for row in range(len(boxes)):
        inclusive = overlap(boxes, row, box, 0, 1.0, False)
        if inclusive > 0:
            exclusive = overlap(boxes, row, box, 0, 0.0, False)
            rows[count], overlaps[count, 0], overlaps[count, 1] = row, exclusive, inclusive
            count += 1
    return rows[:count].copy(), overlaps[:count].copy()


@compiled(error_model="numpy")
def _best_covering(
    candidates: tuple, starts: np.ndarray, objects: np.ndarray, object_classes: np.ndarray, pad: float, least: float
) -> np.ndarray:
    image_index, boxes, scores, classes, states = candidates
    best = np.full((len(objects), RIVAL + 1), -1, np.int64)
    overlaps = np.empty(len(objects))
    for row, image in enumerate(image_index):
        if states[row] == _UNDER_FLOOR or image + 1 >= len(starts):
            continue
        closest = 0.0
        for other in range(starts[image], starts[image + 1]):
            overlaps[other] = overlap(boxes, row, objects, other, pad, False)
            if object_classes[other] == classes[row]:
                closest = max(closest, overlaps[other])
        for other in range(starts[image], starts[image + 1]):
            if overlaps[other] < least:
                continue
            first = last = RIVAL
            if object_classes[other] == classes[row]:
                first = ANY + states[row]
                last = OWN + states[row] if overlaps[other] == closest else first
            for column in (first, last):
                if best[other, column] < 0 or scores[row] > scores[best[other, column]]:
                    best[other, column] = row
    return best
