"""Trying a change fairly: it is chosen on one half of the photos, and measured on the other."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.bootstrap import FEWEST_PHOTOS, Interval, draw_weights, resampled_changes
from detviz.evaluation.comparison import points_between
from detviz.evaluation.matching import FALSE_ALARM, HIT, Matches, match
from detviz.evaluation.protocols import Rules
from detviz.evaluation.report import evaluate


class Recommendation(NamedTuple):
    """Something to do, and what it gives on `photos`."""

    kind: Literal["labels", "input", "nms", "thresholds", "examples"]
    title: str
    metric: Literal["mAP", "F1"]
    before: float
    after: float
    interval: Interval | None  # of the gain; None for an estimate, which cannot be measured without training
    cost: str
    photos: np.ndarray
    changes: Mapping[str, Any] = {}  # settings by name, and `confidence`

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def is_clear(self) -> bool:
        """Whether the gain is more than noise."""
        return self.interval is not None and self.interval.low > 0 and len(self.photos) >= FEWEST_PHOTOS

    @property
    def evidence(self) -> str:
        figures = f"{self.metric} {100 * self.before:.1f} → {100 * self.after:.1f}"
        if self.interval is None:
            return f"{figures} is an estimate: only training can measure it."
        low, high = (points_between(0, end) for end in self.interval)
        verdict = "" if self.is_clear else " That may be noise."
        photos = f"{len(self.photos):,}{' held-out' * bool(self.changes)} photos"
        return f"{figures} on {photos} (95%: {low} to {high}).{verdict}"


def photo_counts(matches: Matches, confidence: float) -> np.ndarray:
    """Hits, false alarms and objects: 3 × photos."""
    results, photos = matches.results, len(matches.labels.images)
    is_shown = matches.shown(confidence)
    shown = (results.image_index[is_shown & (matches.outcome == outcome)] for outcome in (HIT, FALSE_ALARM))
    return np.stack([*(np.bincount(images, minlength=photos) for images in shown), matches.objects_per_image])


def f1(counts: np.ndarray) -> np.ndarray:
    return 2 * counts[0] / np.maximum(counts.sum(axis=0), 1)


@dataclass(frozen=True, eq=False)
class PhotoSet:
    """Some of the photos, with the present run's matches on them."""

    photos: np.ndarray
    matches: Matches
    rules: Rules

    @property
    def labels(self) -> Labels:
        return self.matches.labels

    def matching(self, results: Results) -> Matches:
        """Of another run on just these photos."""
        return match(self.labels, results, *self.rules.matching)

    def mean_ap(self, matches: Matches) -> float:
        return evaluate(matches.labels, matches.results, *self.rules.arguments, after=matches).mean_ap

    def map_figures(self, other: Matches) -> tuple[Literal["mAP"], float, float, Interval]:
        changes, _ = resampled_changes(self.matches, other, self.rules)
        return "mAP", self.mean_ap(self.matches), self.mean_ap(other), Interval.of(changes)

    def f1_figures(self, before: np.ndarray, after: np.ndarray) -> tuple[Literal["F1"], float, float, Interval]:
        """From two sets of `photo_counts`."""
        both = np.vstack([before, after]).astype(np.float32)
        drawn = np.hstack([both @ weights for weights in draw_weights(len(self.photos))])
        return (
            "F1",
            float(f1(before.sum(axis=1))),
            float(f1(after.sum(axis=1))),
            Interval.of(f1(drawn[3:]) - f1(drawn[:3])),
        )


@dataclass(frozen=True, eq=False)
class Trial:
    labels: Labels
    results: Results
    rules: Rules
    confidence: float
    """The present operating point."""

    def part(self, photos: np.ndarray) -> PhotoSet:
        labels = replace(self.labels.subset(photos), splits={})
        return PhotoSet(photos, match(labels, self.results.subset(photos), *self.rules.matching), self.rules)

    @cached_property
    def whole(self) -> PhotoSet:
        matches = match(replace(self.labels, splits={}), self.results, *self.rules.matching)
        return PhotoSet(np.arange(len(self.labels.images)), matches, self.rules)

    @cached_property
    def halves(self) -> tuple[PhotoSet, PhotoSet] | None:
        """To choose on, and to measure on. None if there are too few photos or objects for that."""
        return self.halves_of_at_most(len(self.labels.images))

    def halves_of_at_most(self, photos: int) -> tuple[PhotoSet, PhotoSet] | None:
        """By a hash of the names, so that neither the order of the photos nor a second try changes the halves."""
        hashes = [zlib.crc32(image.name.encode(errors="replace")) for image in self.labels.images]
        order = np.argsort(hashes, kind="stable")[:photos]
        if len(order) < 2 * FEWEST_PHOTOS:
            return None
        choosing, measuring = (self.part(np.sort(order[start::2])) for start in (0, 1))
        return (choosing, measuring) if choosing.matches.counted.any() and measuring.matches.counted.any() else None

    def side_effects(self, before: np.ndarray, after: np.ndarray) -> str:
        """What else changes, from two sets of `photo_counts`."""
        hits, false_alarms, _ = (after - before).sum(axis=1).tolist()
        return f"{hits:+,} hits and {false_alarms:+,} false alarms on those photos.".replace("-", "−")
