"""The CNN's features of a sample of each photo's regions, kept from one fit to the next."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detviz.datasets.images import read_image
from detviz.detectors.base import Detector
from detviz.detectors.capabilities import HasRegionFeatures
from detviz.pipeline.head import Progress
from detviz.workspace.open_dataset import version_of

_MOST_BYTES = 300 << 20


@dataclass(frozen=True, eq=False)
class Described:
    """One photo's R regions, shuffled so that the first n are a fair sample, and its M objects."""

    regions: np.ndarray
    features: np.ndarray
    """n×D, of the first n regions."""
    objects: np.ndarray
    object_features: np.ndarray
    version: Hashable = None
    """Of the photo's file."""

    def covers(self, count: int, objects: np.ndarray) -> bool:
        return len(self.features) >= min(count, len(self.regions)) and np.array_equal(objects, self.objects)


def describe(
    detector: Detector, path: Path, objects: np.ndarray, count: int, before: Described | None, progress: Progress
) -> Described:
    """Run the CNN on the objects and on `count` regions, less those that it had seen `before`."""
    assert isinstance(detector, HasRegionFeatures)
    progress(0)
    version, pixels = version_of(path), read_image(path)
    before = before if before and before.version == version else None
    regions = before.regions if before else np.random.default_rng(0).permutation(detector.propose(pixels))
    boxes = np.concatenate([objects, regions[len(before.features) if before else 0 : count]])
    if before and not len(boxes):
        return Described(regions, before.features, objects, before.object_features[:0], version)
    transform, warping = detector.warping(pixels)
    of_objects, of_regions = np.split(warping.features(transform.to_input(boxes), progress), [len(objects)])
    features = np.concatenate([before.features, of_regions]) if before else of_regions
    return Described(regions, features, objects, of_objects, version)


def make_room(kept: dict[Path, Described], needed: Collection[Path]) -> None:
    """Drop the oldest photos that are not needed now, until the rest fit in memory."""
    excess = sum(each.features.nbytes for each in kept.values()) - _MOST_BYTES
    for path in [path for path in kept if path not in needed]:
        if excess > 0:
            excess -= kept.pop(path).features.nbytes
