"""On which objects and photos a detector does worst."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detviz.datasets.photo_names import shared_length
from detviz.datasets.tables import Labels
from detviz.evaluation.bootstrap import FEWEST_OBJECTS, Interval
from detviz.evaluation.matching import Matches
from detviz.evaluation.pairs import overlapping
from detviz.evaluation.protocols import AREA_RANGES
from detviz.ops.boxes import sizes

_MOST_FOLDERS = 50


class Slice(NamedTuple):
    kind: str  # size, shape, crowding, brightness, folder or split
    name: str
    objects: int
    missed: np.ndarray  # rows of the labels
    false_alarms: int | None  # only where whole photos make the slice

    @property
    def recall(self) -> float:
        return 1 - len(self.missed) / self.objects

    @property
    def precision(self) -> float | None:
        hits = self.objects - len(self.missed)
        return None if self.false_alarms is None else hits / max(hits + self.false_alarms, 1)

    @property
    def interval(self) -> Interval:
        """Of the recall."""
        return share_interval(self.objects - len(self.missed), self.objects)

    @property
    def is_too_small(self) -> bool:
        return self.objects < FEWEST_OBJECTS


def share_interval(part: int, whole: int) -> Interval:
    """Wilson's 95% interval, which holds for small counts too."""
    z = 1.96
    middle, spread = part + z * z / 2, z * np.sqrt(part * (whole - part) / whole + z * z / 4)
    return Interval(float(middle - spread) / (whole + z * z), float(middle + spread) / (whole + z * z))


def slices(matches: Matches, confidence: float, brightness: np.ndarray | None = None) -> list[Slice]:
    """The lowest recall first, and last those too small to judge. `brightness` is each photo's, from 0 to 1."""
    labels, missed, found = matches.labels, matches.missed(confidence), list[Slice]()
    false_alarms = matches.image_counts(confidence).false_alarms
    for kind, is_of_photos, groups in _groupings(labels, brightness):
        own = []
        for name, members in groups.items():
            rows = matches.counted & (members[labels.image_index] if is_of_photos else members)
            if count := int(rows.sum()):
                wrong = int(false_alarms[members].sum()) if is_of_photos else None
                own.append(Slice(kind, name, count, np.flatnonzero(rows & missed), wrong))
        found += own if len(own) > 1 else []
    return sorted(found, key=lambda each: (each.is_too_small, each.recall))


def _ranges(values: np.ndarray, limits: Sequence[float], names: Sequence[str]) -> dict[str, np.ndarray]:
    place = np.where(np.isnan(values), -1, np.searchsorted(limits, values))
    return {name: place == number for number, name in enumerate(names)}


def _groupings(labels: Labels, brightness: np.ndarray | None) -> Iterator[tuple[str, bool, dict[str, np.ndarray]]]:
    """Each kind, whether its masks are over photos or over objects, and the masks."""
    unknown = np.where(labels.unscaled[labels.image_index], np.nan, 0)
    names = "small (under 32×32)", "medium-sized", "large (over 96×96)"
    yield "size", False, _ranges(labels.areas + unknown, AREA_RANGES[1:3, 1].tolist(), names)
    width, height = sizes(labels.boxes).T
    names = "tall (over 2:1)", "neither tall nor wide", "wide (over 2:1)"
    yield "shape", False, _ranges(width / np.maximum(height, 1e-9) + unknown, (0.5, 2), names)
    rows, others, ious = overlapping(labels, labels, 0)
    nearest = np.zeros(len(labels))
    np.maximum.at(nearest, rows, np.where((rows != others) & ~labels.crowd[others], ious, 0))
    yield (
        "crowding",
        False,
        _ranges(nearest, (0, 0.3), ("touching no other", "touching another", "overlapping another (IoU over 0.3)")),
    )
    if brightness is not None:
        yield (
            "brightness",
            True,
            _ranges(brightness, (0.3, 0.6), ("dark photos", "photos of usual brightness", "bright photos")),
        )
    folders = [(image.path or Path(image.name)).parent.parts for image in labels.images]
    if 1 < len(distinct := sorted(set(folders))) <= _MOST_FOLDERS:
        shared, number_of = shared_length(distinct), {parts: number for number, parts in enumerate(distinct)}
        numbers = np.array([number_of[parts] for parts in folders])
        yield "folder", True, {"/".join(parts[shared:]) + "/": numbers == n for parts, n in number_of.items()}
    every = np.arange(len(labels.images))
    yield "split", True, {f"split {name}": np.isin(every, members) for name, members in labels.splits.items()}
