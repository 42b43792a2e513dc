"""Photos that are nearly the same on both sides of a split, so that a model is scored on what it learnt."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from detviz.datasets.miniatures import SIDE, Miniatures, read_miniatures
from detviz.datasets.split_names import role_of
from detviz.datasets.tables import Labels
from detviz.pipeline.head import Progress

_LEAST_CORRELATION = 0.98
# Of the contrast. A fixed camera's photos are alike but for one moved object, which a mean difference would hide.
_MOST_DIFFERENCE = 0.25
_CANDIDATES, _AT_ONCE = 4, 256


class Leak(NamedTuple):
    photo: int
    split: str
    twin: int
    twin_split: str
    difference: float  # the largest, from 0 to 1 at the limit
    is_mirrored: bool
    shared: int = 0  # how many of the very same files both splits list


def opposed_splits(labels: Labels) -> list[tuple[str, str]]:
    """The pairs that should share nothing, with the one that is learnt from first. `trainval` holds `val` by design."""
    order = {"train": 0, "trainval": 1, "val": 2, "test": 3}
    names = sorted(labels.splits, key=lambda name: order.get(role_of(name) or "", 4))
    return [
        (first, second)
        for first, second in combinations(names, 2)
        if len(roles := {role_of(first), role_of(second)}) == 2 and ("trainval" not in roles or "test" in roles)
    ]


def find_leaks(labels: Labels, progress: Progress | None = None, known: Miniatures | None = None) -> list[Leak]:
    """At most one for each held-out photo. Resizing, compression, brightness and mirroring do not hide a twin."""
    if not (pairs := opposed_splits(labels)):
        return []
    miniatures = read_miniatures([image.path for image in labels.images], progress, known)
    miniatures, leaks = miniatures - miniatures.mean(axis=(1, 2), keepdims=True), dict[int, Leak]()
    contrast = miniatures.std(axis=(1, 2))
    has_content = contrast > 0.01  # blank photos are all alike, and absent ones are NaN
    miniatures /= np.where(has_content, contrast, 1)[:, None, None]
    for first, second in pairs:
        learnt, held_out = labels.splits[first], labels.splits[second]
        if len(shared := np.intersect1d(learnt, held_out)):  # one fault of the lists, however many photos it takes in
            photo = int(shared[0])
            leaks.setdefault(photo, Leak(photo, second, photo, first, 0, False, len(shared)))
        learnt, held_out = learnt[has_content[learnt]], np.setdiff1d(held_out[has_content[held_out]], shared)
        for is_mirrored in (False, True) if len(learnt) else ():
            own = miniatures[held_out, :, :: -1 if is_mirrored else 1]
            for row, twin, difference in _twins(own, miniatures[learnt]):
                photo = int(held_out[row])
                leaks.setdefault(photo, Leak(photo, second, int(learnt[twin]), first, difference, is_mirrored))
    return list(leaks.values())


def _twins(own: np.ndarray, others: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """All pairs are compared at 8×8, and the likeliest few in full."""

    def coarse(miniatures: np.ndarray) -> np.ndarray:
        cells = miniatures.reshape(-1, 8, SIDE // 8, 8, SIDE // 8).mean(axis=(2, 4)).reshape(-1, 64)
        return cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1e-9)

    rows, columns = coarse(own), coarse(others)
    for start in range(0, len(own), _AT_ONCE):
        correlations = rows[start : start + _AT_ONCE] @ columns.T
        for row in np.flatnonzero(correlations.max(axis=1) >= _LEAST_CORRELATION).tolist():
            likeliest = np.argsort(-correlations[row])[:_CANDIDATES]
            differences = np.abs(others[likeliest] - own[start + row]).max(axis=(1, 2)) / _MOST_DIFFERENCE
            if differences.min() < 1:
                yield start + row, int(likeliest[differences.argmin()]), float(differences.min())
