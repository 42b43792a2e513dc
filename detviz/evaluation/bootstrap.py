"""How much a figure would change with other photos of the same kind: the bootstrap over photos.

A resample draws as many photos as there are, with replacement. Matching goes photo by photo, so it is done once, and a
resample only gives each photo a weight: how often it was drawn. Two runs get the same weights, which pairs them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detviz.evaluation.kernel import MATCHED, OVER_CAP, assign, find_pairs
from detviz.evaluation.matching import Matches
from detviz.evaluation.protocols import AREA_RANGES, Rules
from detviz.evaluation.ranking import group_rows
from detviz.ops.compiled import compiled
from detviz.pipeline.head import Progress

RESAMPLES = 1000
FEWEST_PHOTOS = 10
"""With fewer, the resamples are too much alike to show the noise."""
FEWEST_OBJECTS = 10
"""A class or a slice with fewer is too small to judge."""
_AT_ONCE = 128  # resamples whose counts fit the processor's cache together


class Interval(NamedTuple):
    """The middle 95% of the resamples."""

    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Interval":
        known = values[~np.isnan(values)]
        return cls(*np.percentile(known, [2.5, 97.5]).tolist()) if len(known) else cls(np.nan, np.nan)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def draw_weights(photos: int, resamples: int = RESAMPLES, seed: int = 0) -> Iterator[np.ndarray]:
    """How often each resample draws each photo, in blocks of photos × some resamples."""
    random = np.random.default_rng(seed)
    for start in range(0, resamples, _AT_ONCE):
        draws = (random.integers(photos, size=photos) for _ in range(min(_AT_ONCE, resamples - start)))
        yield np.stack([np.bincount(draw, minlength=photos).astype(np.uint8) for draw in draws], axis=1)


class ResampledAps:
    """One run's matches, ready to be weighted."""

    def __init__(self, matches: Matches, rules: Rules) -> None:
        labels, results, ranking = matches.labels, matches.results, matches.ranking
        self._points, self._thresholds = rules.protocol.recall_points, len(rules.thresholds)
        pairs = find_pairs(labels, results, ranking, rules.protocol, rules.thresholds[0], AREA_RANGES[:1], rules.cap)
        lanes, rows = assign(pairs, rules.thresholds), ranking.by_class
        flags = lanes.flags[rows]
        rows = rows[(flags & OVER_CAP == 0) & ((flags & MATCHED != 0) | (flags & 1 == 0))]
        ignored = np.where(lanes.flags[rows] & 1, ~lanes.hits[rows], lanes.absorbed[rows])
        every_class = np.arange(len(labels.class_names) + 1)
        starts = np.searchsorted(results.classes[rows], every_class)
        self._detections = starts, results.image_index[rows], lanes.hits[rows], ignored
        objects, _ = group_rows(np.arange(len(labels), dtype=np.int32), labels.classes)
        objects = objects[lanes.counted[0, objects] & ~np.isin(labels.classes[objects], results.lacking_classes)]
        self._objects = np.searchsorted(labels.classes[objects], every_class), labels.image_index[objects]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """Classes × resamples; NaN where a resample has no object of the class."""
        return _weighted_aps(self._detections, self._objects, weights, self._thresholds, self._points)


def resampled_changes(
    first: Matches, second: Matches, rules: Rules, progress: Progress | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The second less the first, on the same photos: the mAP in each resample, and classes × resamples of AP."""
    runs = ResampledAps(first, rules), ResampledAps(second, rules)
    blocks: list[list[np.ndarray]] = []
    for weights in draw_weights(len(first.labels.images)):
        if progress:
            progress(len(blocks) * _AT_ONCE / RESAMPLES)
        blocks.append([run(weights) for run in runs])
    before, after = (np.hstack(side) for side in zip(*blocks, strict=True))
    return class_means(after) - class_means(before), after - before


def class_means(aps: np.ndarray) -> np.ndarray:
    """Each resample's mAP, or NaN if it has no objects."""
    with np.errstate(invalid="ignore"):
        return np.nansum(aps, axis=0) / np.count_nonzero(~np.isnan(aps), axis=0)


@compiled(inline="always")
def _add(total: np.ndarray, weights: np.ndarray, sign: int) -> None:
    for resample in range(len(total)):
        total[resample] += np.int32(sign) * np.int32(weights[resample])


@compiled()
def _hits_needed(recall: float, objects: int) -> int:
    """The fewest that reach a recall, by the same comparison as in `average_precision`."""
    hits = max(int(recall * objects) - 1, 1)
    while hits / objects < recall:
        hits += 1
    return hits


@compiled(error_model="numpy")
def _weighted_aps(
    detections: tuple, labelled: tuple, weights: np.ndarray, thresholds: int, points: np.ndarray
) -> np.ndarray:
    """Adds up a class's ranking, and then takes it back from the end, carrying the best precision so far."""
    starts, images, hits, ignored = detections
    object_starts, object_images = labelled
    resamples = weights.shape[1]
    aps, shape = np.full((len(starts) - 1, resamples), np.nan), (thresholds, resamples)
    for number in range(len(aps)):
        if object_starts[number] == object_starts[number + 1]:
            continue
        objects = np.zeros(resamples, np.int32)
        for image in object_images[object_starts[number] : object_starts[number + 1]]:
            _add(objects, weights[image], 1)
        first, end = starts[number], starts[number + 1]
        while end > first and not hits[end - 1]:
            end -= 1
        # Most detections are false at every threshold, and are counted once for all of them.
        always_false, true, false = np.zeros(resamples, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        best, area = np.zeros(shape), np.zeros(shape)
        point, needed = np.full(shape, len(points)), np.full(shape, 1 << 30)
        for sign in (1, -1):
            for turn in range(end - first):
                row = first + turn if sign > 0 else end - 1 - turn
                own = weights[images[row]]
                if not hits[row] | ignored[row]:
                    _add(always_false, own, sign)
                    continue
                for step in range(thresholds):
                    if not hits[row] >> step & 1:
                        if not ignored[row] >> step & 1:
                            _add(false[step], own, sign)
                        continue
                    if sign > 0:
                        _add(true[step], own, 1)
                        continue
                    found, wrong, top, total = true[step], false[step], best[step], area[step]
                    if len(points):
                        _pass_points(found, objects, top, points, point[step], needed[step], total)
                    for each in range(resamples):
                        judged = max(found[each] + wrong[each] + always_false[each], 1)
                        top[each] = max(top[each], found[each] / judged)
                    for each in range(0 if len(points) else resamples):
                        total[each] += top[each] * own[each]
                    _add(found, own, -1)
        for step in range(thresholds if len(points) else 0):
            _pass_points(true[step], objects, best[step], points, point[step], needed[step], area[step])
        for each in range(resamples):
            if objects[each]:
                aps[number, each] = area[:, each].sum() / thresholds / (len(points) or objects[each])
    return aps


@compiled()
def _pass_points(
    found: np.ndarray,
    objects: np.ndarray,
    best: np.ndarray,
    points: np.ndarray,
    point: np.ndarray,
    needed: np.ndarray,
    area: np.ndarray,
) -> None:
    """The recall points that the hits still in the count no longer reach get the best precision beyond them."""
    for each in range(len(found)):
        while found[each] < needed[each]:
            area[each] += best[each]  # 0 on the first pass, which only finds the last point
            point[each] -= 1
            is_left = point[each] >= 0 and objects[each] > 0
            needed[each] = _hits_needed(points[point[each]], objects[each]) if is_left else 0
