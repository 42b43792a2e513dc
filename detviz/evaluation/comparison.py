"""What changed between two runs on the same photos."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detviz.datasets.notes import counted, listed
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError
from detviz.evaluation.bootstrap import FEWEST_OBJECTS, FEWEST_PHOTOS, Interval, resampled_changes
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.pairs import overlapping
from detviz.evaluation.protocols import Rules
from detviz.evaluation.report import Report, evaluate
from detviz.evaluation.rows import Columns, box_columns
from detviz.pipeline.head import Progress

DEFAULT_CONFIDENCE = 0.5
_SAME_BOX_IOU = 0.5


def points_between(before: float, after: float) -> str:
    """A change out of 100, such as −0.3. It is that of the rounded figures, so that it checks by hand."""
    return f"{round(100 * after, 1) - round(100 * before, 1):+z.1f}".replace("-", "−")


class ClassChange(NamedTuple):
    ap: tuple[float, float]
    objects: int
    interval: Interval

    @property
    def change(self) -> float:
        return self.ap[1] - self.ap[0]

    @property
    def is_clear(self) -> bool:
        """Whether the change is more than noise."""
        return self.objects >= FEWEST_OBJECTS and self.interval.excludes_zero

    @property
    def verdict(self) -> str:
        if self.objects < FEWEST_OBJECTS:
            return "too few to judge"
        return ("better" if self.change > 0 else "worse") if self.is_clear else "within noise" * bool(self.change)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Run B against run A. Each part is worked out when first asked for; only the intervals take a while."""

    labels: Labels
    runs: tuple[Results, Results]
    rules: Rules
    confidences: tuple[float, float]
    notes: tuple[str, ...] = ()

    @cached_property
    def reports(self) -> tuple[Report, ...]:
        whole = replace(self.labels, splits={})
        return tuple(evaluate(whole, each.results, *self.rules.arguments, after=each) for each in self.matches)

    @cached_property
    def matches(self) -> tuple[Matches, ...]:
        return tuple(match(self.labels, run, *self.rules.matching) for run in self.runs)

    @property
    def mean_ap(self) -> tuple[float, float]:
        return self.reports[0].mean_ap, self.reports[1].mean_ap

    @property
    def change(self) -> float:
        return self.mean_ap[1] - self.mean_ap[0]

    def at(self, confidences: tuple[float, float]) -> "Comparison":
        """At other operating points, with all that does not depend on them kept."""
        other = replace(self, confidences=confidences)
        vars(other).update(
            {name: vars(self)[name] for name in ("reports", "matches", "_changes", "per_class") if name in vars(self)}
        )
        return other

    # The boxes that differ, as rows of the labels or of a run, the most clear-cut first

    @cached_property
    def lost_rows(self) -> np.ndarray:
        return self._found_only_by(0)

    @cached_property
    def gained_rows(self) -> np.ndarray:
        return self._found_only_by(1)

    @cached_property
    def new_false_rows(self) -> np.ndarray:
        """B's false positives where A has none of that class."""
        return self._false_only_in(1)

    @cached_property
    def gone_false_rows(self) -> np.ndarray:
        return self._false_only_in(0)

    def _found_only_by(self, side: int) -> np.ndarray:
        own, other = self.matches[side], self.matches[1 - side]
        rows = np.flatnonzero(own.found(self.confidences[side]) & other.missed(self.confidences[1 - side]))
        return rows[np.argsort(np.nan_to_num(other.hit_scores[rows]) - own.hit_scores[rows], kind="stable")]

    def _false_only_in(self, side: int) -> np.ndarray:
        rows = [np.flatnonzero(each.false_alarms(c)) for each, c in zip(self.matches, self.confidences, strict=True)]
        return rows[side][only_in(self.runs[side].take(rows[side]), self.runs[1 - side].take(rows[1 - side]))]

    @property
    def lost(self) -> Columns:
        """The objects that A finds and B misses."""
        return box_columns(self.labels, self.labels, self.lost_rows)

    @property
    def gained(self) -> Columns:
        return box_columns(self.labels, self.labels, self.gained_rows)

    @property
    def new_false_positives(self) -> Columns:
        rows = self.new_false_rows
        return box_columns(self.labels, self.runs[1], rows) | {"score": self.runs[1].scores[rows]}

    # Whether it is more than noise

    @cached_property
    def _changes(self) -> tuple[np.ndarray, np.ndarray]:
        return resampled_changes(self.matches[0], self.matches[1], self.rules)

    @property
    def interval(self) -> Interval:
        """Of B's mAP less A's: 95%, from 1,000 paired resamples of the photos."""
        return Interval.of(self._changes[0])

    def resampled(self, progress: Progress) -> "Comparison":
        """A copy with its intervals worked out now."""
        other = self.at(self.confidences)
        vars(other)["_changes"] = resampled_changes(self.matches[0], self.matches[1], self.rules, progress)
        _ = other.per_class
        return other

    @property
    def is_resampled(self) -> bool:
        return "_changes" in vars(self)

    @cached_property
    def per_class(self) -> dict[str, ClassChange]:
        """The largest drop first, and last the classes that are too small to judge."""
        return self._by_class(list(map(Interval.of, self._changes[1])))

    def class_changes(self, with_intervals: bool) -> dict[str, ClassChange]:
        return (
            self.per_class
            if with_intervals
            else self._by_class([Interval(np.nan, np.nan)] * len(self.labels.class_names))
        )

    def _by_class(self, intervals: list[Interval]) -> dict[str, ClassChange]:
        (first, second), objects = self.reports, self.matches[0].objects_per_class.tolist()
        changes = {
            name: ClassChange((first.per_class[name], second.per_class[name]), count, interval)
            for name, count, interval in zip(self.labels.class_names, objects, intervals, strict=True)
            if name in first.per_class
        }
        return dict(sorted(changes.items(), key=lambda item: (item[1].objects < FEWEST_OBJECTS, item[1].change)))

    @property
    def verdict(self) -> str:
        photos, interval, points = len(self.labels.images), self.interval, points_between(*self.mean_ap)[1:]
        if self.change == 0 and interval == (0, 0):
            return "A and B have the same mAP."
        which = (
            f"B is {points if float(points) else 'under 0.1'} points {'better' if self.change > 0 else 'worse'} than A"
        )
        if photos < FEWEST_PHOTOS:
            return f"{which}, but {counted(photos, 'photo')} cannot tell that from noise."
        if interval.excludes_zero:
            return f"{which}. That is more than noise."
        return f"{which}. That is within noise: other photos could reverse it."


def only_in(own: Results, other: Results) -> np.ndarray:
    """The rows of one table that the other has no box for, of their class and in their place. Best score first."""
    rows, others, _ = overlapping(own, other, _SAME_BOX_IOU)
    alone = np.setdiff1d(np.arange(len(own)), rows[own.classes[rows] == other.classes[others]])
    return alone[np.argsort(-own.scores[alone], kind="stable")]


def compare(
    labels: Labels,
    old: Results,
    new: Results,
    protocol: str | None = None,
    iou: float | None = None,
    max_detections: int | None = None,
    confidence: float | tuple[float, float] = DEFAULT_CONFIDENCE,
) -> Comparison:
    """Compare two runs, by `evaluate`'s rules. The protocol is `voc` for VOC labels and otherwise `coco`.

    Objects are lost or gained at `confidence`, which may be one for each run, and at the protocol's lowest IoU.
    """
    rules, notes = Rules.of(protocol or labels.usual_protocol, iou, max_detections), []
    own_splits = [labels.split_holding(run.image_index) for run in (old, new)]
    if len(old) and len(new) and None not in own_splits:
        first, second = (labels.splits[name or ""] for name in own_splits)
        if not np.isin(first, second).any():
            raise InputError(f"A's detections are of the split {own_splits[0]}, and B's of {own_splits[1]}.")
    if split := labels.split_holding(np.concatenate([old.image_index, new.image_index])):
        if len(images := labels.split_images(split)) < len(labels.images):
            notes.append(
                f"Compared on the split {split}, where all the detections lie: {counted(len(images), 'image')}."
            )
            labels, old, new = labels.split(split), old.subset(images), new.subset(images)
    elif any(own_splits) and len(labels.splits) > 1:
        side, name = next((side, name) for side, name in zip("AB", own_splits, strict=True) if name)
        notes.append(f"{side} has detections only in the split {name}. If it was run on no other, compare on that one.")
    # Two means over different classes would differ for that reason alone.
    lacking = tuple(sorted({*old.lacking_classes, *new.lacking_classes}))
    if odd := [n for n in set(old.lacking_classes) ^ set(new.lacking_classes) if n in labels.classes]:
        notes.append(f"Left out the classes that only one run can name: {listed(labels.class_names[n] for n in odd)}.")
    old, new = (
        run if run.lacking_classes == lacking else run.take(~np.isin(run.classes, lacking), lacking_classes=lacking)
        for run in (old, new)
    )
    pair = confidence if isinstance(confidence, tuple) else (confidence, confidence)
    return Comparison(labels, (old, new), rules, pair, tuple(notes))
