"""A detector's metrics on a dataset."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from detviz.datasets.notes import counted, listed
from detviz.datasets.splits import one_split
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError
from detviz.evaluation.kernel import AFTER_FIRST, AFTER_TENTH, MATCHED, OVER_CAP, assign, find_pairs
from detviz.evaluation.matching import Matches, cap_note, match, ranking_of
from detviz.evaluation.precision import average_precision, mean_of_known
from detviz.evaluation.protocols import AREA_RANGES, COCO_MAX_DETECTIONS, Rules
from detviz.evaluation.rows import Columns, detection_columns, object_columns
from detviz.ops.compiled import compiled


@dataclass(frozen=True)
class Report:
    protocol: str
    thresholds: tuple[float, ...]  # the match IoUs that the metrics are averaged over
    mean_ap: float
    per_class: dict[str, float]  # AP of each class that has objects and is not left out
    stats: tuple[float, ...] | None  # COCO's twelve, in order; -1 where there is nothing to measure
    stat_names: tuple[str, ...]
    left_out: tuple[str, ...]  # labelled classes that the model lacks
    notes: tuple[str, ...]
    rules: Rules = field(repr=False, compare=False)
    _scored: tuple[Labels, Results] = field(repr=False, compare=False)

    @cached_property
    def matches(self) -> Matches:
        """At the lowest of the IoUs."""
        labels, results = self._scored
        return match(labels, results, *self.rules.matching)

    @cached_property
    def objects(self) -> Columns:
        """A row for each labelled object, as columns that `pandas.DataFrame` accepts."""
        return object_columns(self.matches)

    @cached_property
    def detections(self) -> Columns:
        """A row for each detection, likewise."""
        return detection_columns(self.matches)


def evaluate(
    labels: Labels,
    results: Results,
    protocol: str = "coco",
    iou: float | None = None,
    max_detections: int | None = None,
    *,
    after: Matches | None = None,
) -> Report:
    """Score detections by the `coco`, `voc` or `voc07` protocol.

    `iou` replaces the protocol's thresholds by one. `max_detections` caps each image and class: COCO's is 100,
    and VOC has none. Classes that the results' model lacks do not count, and nor do the other splits where all the
    detections lie in one. Earlier matches of the same results, as `after`, save sorting them again.
    """
    rules, thresholds, _ = whole_rules = Rules.of(protocol, iou, max_detections)
    known_notes = len(labels.notes)
    labels, results = one_split(labels, results)
    ranges = AREA_RANGES[:1] if rules.is_voc else AREA_RANGES
    ranking = ranking_of(results, after)
    lanes = assign(find_pairs(labels, results, ranking, rules, thresholds[0], ranges, max_detections), thresholds)
    objects = np.stack(
        [np.bincount(labels.classes[row], minlength=len(labels.class_names)) for row in lanes.counted], 1
    )
    lacking = [number for number in results.lacking_classes if objects[number, 0]]
    objects[lacking] = 0
    if not objects.any():
        cause = "the model has none of the labelled classes" if lacking else "there are no objects to find"
        raise InputError(f"{labels.source or 'The labels'}: {cause}, so there is no mAP.")

    ap, recall = _accumulate(
        ranking.by_class, ranking.class_starts, lanes[:3], objects, len(thresholds), rules.recall_points
    )
    left_out = tuple(labels.class_names[number] for number in lacking)
    notes = [*labels.notes[known_notes:], *filter(None, [cap_note(results, lanes.flags, max_detections)])]
    if left_out:
        notes.append(f"Left out {counted(len(left_out), 'class')} that the model lacks: {listed(left_out, 20)}.")
    if not rules.is_voc and (difficult := int(labels.difficult.sum())):
        notes.append(f"The coco protocol counts the {counted(difficult, 'object')} marked difficult; voc ignores them.")
    if labels.unscaled.any() and not rules.is_voc:
        ap[:, 1:] = recall[:, :, 1:] = np.nan
        notes.append("Without the photos' sizes there are no figures for small, medium and large objects.")

    stats = {} if rules.is_voc else _coco_stats(ap, recall, thresholds, max_detections or COCO_MAX_DETECTIONS)
    class_aps = zip(labels.class_names, ap[:, 0].mean(axis=1).tolist(), objects[:, 0], strict=True)
    return Report(
        protocol=protocol,
        thresholds=tuple(thresholds.tolist()),
        mean_ap=mean_of_known(ap[:, 0]),
        per_class={name: value for name, value, count in class_aps if count},
        stats=tuple(stats.values()) or None,
        stat_names=tuple(stats),
        left_out=left_out,
        notes=tuple(notes),
        rules=whole_rules,
        _scored=(labels, results),
    )


def _coco_stats(ap: np.ndarray, recall: np.ndarray, thresholds: np.ndarray, cap: int) -> dict[str, float]:
    sizes = list(enumerate(("small", "medium", "large"), 1))
    parts = {
        "AP": ap[:, 0],
        "AP50": ap[:, 0, np.isclose(thresholds, 0.5)],
        "AP75": ap[:, 0, np.isclose(thresholds, 0.75)],
        **{f"AP {name}": ap[:, size] for size, name in sizes},
        "AR at 1": recall[0, :, 0],
        "AR at 10": recall[1, :, 0],
        f"AR at {cap}" if cap > 10 else "AR at the cap": recall[2, :, 0],
        **{f"AR {name}": recall[2, :, size] for size, name in sizes},
    }
    return {name: mean_of_known(values, default=-1.0) for name, values in parts.items()}


@compiled()
def _accumulate(
    by_class: np.ndarray,
    starts: np.ndarray,
    lanes: tuple,
    objects: np.ndarray,
    thresholds: int,
    recall_points: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """AP as classes × ranges × thresholds, and recall likewise for 1, 10 and all detections. NaN without objects."""
    flags, hits, absorbed = lanes
    classes, ranges = objects.shape
    ap, recall = np.full((classes, ranges, thresholds), np.nan), np.full((3, classes, ranges, thresholds), np.nan)
    precisions = np.empty((ranges, thresholds, objects.max()))
    for number in range(classes):
        found = np.zeros((3, ranges, thresholds), np.int64)
        # A lane has seen the detections inside its range, corrected for the few that matched something.
        inside, correction = np.zeros(ranges, np.int64), np.zeros((ranges, thresholds), np.int64)
        has_rows = number + 1 < len(starts) and objects[number].any()
        for row in by_class[starts[number] : starts[number + 1]] if has_rows else by_class[:0]:
            flag = np.int64(flags[row])
            if flag & OVER_CAP:
                continue
            for size in range(ranges):
                inside[size] += ~flag >> size & 1
            if not flag & MATCHED:
                continue
            for size in range(ranges):
                outside = flag >> size & 1
                hit, ignored = hits[row] >> size * thresholds, absorbed[row] >> size * thresholds
                for step in range(thresholds if (hit | ignored) & (1 << thresholds) - 1 else 0):
                    if hit >> step & 1:
                        correction[size, step] += outside
                        count = found[2, size, step]
                        precisions[size, step, count] = (count + 1) / (inside[size] + correction[size, step])
                        found[0, size, step] += not flag & AFTER_FIRST
                        found[1, size, step] += not flag & AFTER_TENTH
                        found[2, size, step] += 1
                    elif ignored >> step & 1:
                        correction[size, step] -= 1 - outside
        for size in range(ranges):
            for step in range(thresholds if objects[number, size] else 0):
                at_hits = precisions[size, step, : found[2, size, step]]
                ap[number, size, step] = average_precision(at_hits, objects[number, size], recall_points)
                for depth in range(3):
                    recall[depth, number, size, step] = found[depth, size, step] / objects[number, size]
    return ap, recall
