"""The one routine that matches detections to objects.

COCO matches forty times over: ten IoU thresholds in each of four area ranges. Here each such *lane* is a bit
(range × thresholds + threshold), so that one pass serves them all. The live window runs the same code on one lane.
The overlaps are found first and the turns are taken afterwards, so another threshold repeats only the turns.
"""

from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.protocols import COCO_MAX_DETECTIONS, Protocol
from detviz.evaluation.ranking import Ranking, group_rows
from detviz.evaluation.unjudged import unjudged
from detviz.ops.compiled import compiled

# A detection's flags. Bits 0 to 3 say which area ranges it lies outside.
OUTSIDE_ALL = 15  # so it counts only where it hits an object
MATCHED = 16  # in some lane
OVER_CAP = 32
AFTER_FIRST, AFTER_TENTH = 64, 128  # of its image and class
HIGHEST_THRESHOLD = 1 - 1e-10  # as in COCO's code, so that equal boxes match at IoU 1 despite rounding


class Lanes(NamedTuple):
    flags: np.ndarray  # per detection
    hits: np.ndarray  # per detection: the lanes in which it took an object that counts
    absorbed: np.ndarray  # per detection: the lanes in which it fell on an ignored object
    objects: np.ndarray  # per detection, if asked for: its object in lane 0, else the best-overlapping of its class
    ious: np.ndarray
    counted: np.ndarray  # ranges × objects: whether the object counts there


class CandidatePairs(NamedTuple):
    """Which objects each detection could take, whatever the threshold. It does not refer to the detections' table."""

    flags: np.ndarray  # with the next two, as in Lanes while nothing is matched
    objects: np.ndarray
    ious: np.ndarray
    counted: np.ndarray
    reusable: np.ndarray  # per object
    turns: np.ndarray  # the detections that have an object within reach, in the order of their turns
    ends: np.ndarray  # per turn, and first a 0: where its pairs end
    near: np.ndarray  # per pair, best first within a turn: the object
    near_ious: np.ndarray


def objects_by_image(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Object rows by image and then class, and where each image's start."""
    by_class, _ = group_rows(np.arange(len(labels), dtype=np.int32), labels.classes)
    return group_rows(by_class, labels.image_index)


def find_pairs(
    labels: Labels,
    results: Results,
    ranking: Ranking,
    protocol: Protocol,
    least_iou: float,
    ranges: np.ndarray,
    max_detections: int | None,
    with_objects: bool = False,
) -> CandidatePairs:
    """For any thresholds from `least_iou` up."""
    for table, what in (labels, "labels"), (results, "detections"):
        for column, count in (table.image_index, len(labels.images)), (table.classes, len(labels.class_names)):
            if len(column) and not 0 <= column.min() <= column.max() < count:  # compiled code checks no bounds
                raise ValueError(f"the {what} refer to images or classes that the labels do not have")

    reusable = labels.crowd | labels.difficult if protocol.is_voc else labels.crowd
    counted = ~reusable & (ranges[:, :1] <= labels.areas) & (labels.areas <= ranges[:, 1:])
    cap = max_detections or (len(results) if protocol.is_voc else COCO_MAX_DETECTIONS)
    rows, starts = objects_by_image(labels)
    count, detailed = len(results), len(results) * with_objects
    columns = np.empty(count, np.uint8), np.full(detailed, -1, np.int32), np.zeros(detailed)
    pairs = _pair(
        (ranking.by_image, ranking.image_starts, ranking.image_boxes, ranking.image_classes),
        (rows, starts, labels.boxes.take(rows, axis=0), labels.classes[rows], reusable[rows]),
        min(float(least_iou), HIGHEST_THRESHOLD),
        ranges,
        protocol.is_voc,
        min(cap, count),
        columns,
    )
    columns[0][unjudged(labels, results)] |= OUTSIDE_ALL
    return CandidatePairs(*columns, counted, reusable, *pairs)


def assign(pairs: CandidatePairs, thresholds: np.ndarray) -> Lanes:
    """Let the detections take objects in turn, at T IoU thresholds in each area range."""
    ranges, count = np.arange(len(pairs.counted)), len(pairs.flags)
    first_lanes = 1 << ranges * len(thresholds)
    flags, objects, ious = (column.copy() for column in pairs[:3])
    lanes = Lanes(flags, np.zeros(count, np.int64), np.zeros(count, np.int64), objects, ious, pairs.counted)
    counted_lanes = (((1 << len(thresholds)) - 1) * first_lanes) @ pairs.counted
    thresholds = np.minimum(thresholds, HIGHEST_THRESHOLD)
    _assign(pairs[4:], counted_lanes, int(first_lanes.sum()), thresholds, lanes[:5])
    return lanes


@compiled(inline="always", error_model="numpy")
def _side(low: float, high: float) -> float:
    """A side's length as a file wrote it: (10.1 + 32) − 10.1 must give 32, to fall on the same side of a limit."""
    length = high - low
    written = np.rint(length * 1e6) / 1e6
    return written if abs(written - length) < 1e-11 else length


@compiled(inline="always", error_model="numpy")
def box_area(boxes: np.ndarray, row: int, pad: float) -> float:
    return (_side(boxes[row, 0], boxes[row, 2]) + pad) * (_side(boxes[row, 1], boxes[row, 3]) + pad)


@compiled(inline="always", error_model="numpy")
def overlap(boxes: np.ndarray, row: int, others: np.ndarray, other: int, pad: float, crowd: bool) -> float:
    """IoU; for a crowd region, the share of the detection inside it. `pad` is 1 for VOC's inclusive pixels."""
    width = min(boxes[row, 2], others[other, 2]) - max(boxes[row, 0], others[other, 0]) + pad
    height = min(boxes[row, 3], others[other, 3]) - max(boxes[row, 1], others[other, 1]) + pad
    if min(width, height) <= 0:
        return 0.0
    shared, area = width * height, box_area(boxes, row, pad)
    return shared / max(area if crowd else area + box_area(others, other, pad) - shared, 1e-300)


@compiled(error_model="numpy")
def _pair(
    detections: tuple, objects: tuple, least_iou: float, ranges: np.ndarray, voc: bool, cap: int, out: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    rows, starts, boxes, classes = detections
    object_rows, object_starts, object_boxes, object_classes, reusable = objects
    flags, nearest, nearest_ious = out
    pad = 1.0 if voc else 0.0
    turns, ends = np.empty(len(rows), np.int32), np.zeros(len(rows) + 1, np.int64)
    near, near_ious, turn, pairs = np.empty(len(rows), np.int32), np.empty(len(rows)), 0, 0

    for image in range(len(starts) - 1):
        first = last = end = 0  # the objects of this image and class are first:last
        if image + 1 < len(object_starts):
            last, end = object_starts[image], object_starts[image + 1]
        most = pairs + (starts[image + 1] - starts[image]) * (end - last)
        if most > len(near):
            known, known_ious = near[:pairs], near_ious[:pairs]
            near, near_ious = np.empty(most + pairs, np.int32), np.empty(most + pairs)
            for pair in range(pairs):
                near[pair], near_ious[pair] = known[pair], known_ious[pair]
        current_class, place = -1, 0
        for detection in range(starts[image], starts[image + 1]):
            place += 1
            if classes[detection] != current_class:
                current_class, place, first = classes[detection], 0, last
                while first < end and object_classes[first] < current_class:
                    first += 1
                last = first
                while last < end and object_classes[last] == current_class:
                    last += 1

            row, area = rows[detection], box_area(boxes, detection, 0.0)
            flag = AFTER_FIRST * (place >= 1) | AFTER_TENTH * (place >= 10) | OVER_CAP * (place >= cap)
            for area_range in range(len(ranges)):
                flag |= ((area < ranges[area_range, 0]) | (area > ranges[area_range, 1])) << area_range
            flags[row] = flag
            if first == last or place >= cap:
                continue

            # The objects within reach, best first. Of equal ones COCO takes the later and VOC the earlier.
            start, best, best_iou = pairs, -1, 0.0
            for other in range(first, last):
                iou = overlap(boxes, detection, object_boxes, other, pad, reusable[other] and not voc)
                if iou > best_iou:
                    best, best_iou = object_rows[other], iou
                if iou >= least_iou and not voc:
                    slot = pairs
                    while slot > start and near_ious[slot - 1] <= iou:
                        near[slot], near_ious[slot] = near[slot - 1], near_ious[slot - 1]
                        slot -= 1
                    near[slot], near_ious[slot] = object_rows[other], iou
                    pairs += 1
            if voc and best_iou >= least_iou:
                near[pairs], near_ious[pairs] = best, best_iou
                pairs += 1
            if pairs > start:
                turns[turn], ends[turn + 1] = row, pairs
                turn += 1
            if best >= 0 and len(nearest):
                nearest[row], nearest_ious[row] = best, best_iou
    return turns[:turn], ends[: turn + 1], near[:pairs], near_ious[:pairs]


@compiled()
def _assign(find_pairs: tuple, counted_lanes: np.ndarray, every_range: int, thresholds: np.ndarray, out: tuple) -> None:
    reusable, turns, ends, near, near_ious = find_pairs
    flags, hits, absorbed, matched_objects, matched_ious = out
    taken = np.zeros(len(reusable), np.int64)
    for turn, row in enumerate(turns):
        if near_ious[ends[turn]] < thresholds[0]:
            continue
        hit = settled = 0
        for only_counted in (True, False):  # objects that count first, ignored ones after
            for pair in range(ends[turn], ends[turn + 1]):
                other, reached = near[pair], 0
                for step in range(len(thresholds)):
                    reached += near_ious[pair] >= thresholds[step]
                lanes = ((1 << reached) - 1) * every_range & ~taken[other] & ~settled
                if only_counted:
                    lanes &= counted_lanes[other]
                    hit |= lanes
                settled |= lanes
                taken[other] |= lanes * (not reusable[other])
                if lanes & 1 and len(matched_objects):
                    matched_objects[row], matched_ious[row] = other, near_ious[pair]
        if settled:
            flags[row] |= MATCHED
            hits[row], absorbed[row] = hit, settled & ~hit
