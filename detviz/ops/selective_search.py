"""Selective search: region proposals that need no learning, with the record of every merge behind them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from detviz.ops import grouping
from detviz.ops.grouping import COLOUR_BINS, MEASURES, Merges
from detviz.ops.nms import SURVIVED, suppress
from detviz.ops.segmentation import segment

WORKING_SIZE = 500  # longest side at which a photo is searched; the cost grows with its area
SMALLEST_SIDE = 12  # of a region, at the working size
SAME_BOX_IOU = 0.9  # a box that overlaps an earlier one by more adds nothing
COLOUR_SPACES = ("HSV", "Lab", "RGB")
SCALES = (150, 300, 450)
STRATEGIES = (MEASURES, MEASURES[1:])  # without colour, merges cross the parts of a many-coloured object
_SIGMA, _SMALLEST_SEGMENT = 0.8, 100


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """One way from S segments to a single region, at the working size."""

    colour_space: str
    scale: int
    measures: tuple[str, ...]
    """Those whose sum decides which pair merges next."""
    numbers: np.ndarray
    """H×W: each pixel's segment."""
    colours: np.ndarray
    """S×75: each segment's colour histogram."""
    merges: Merges


@dataclass(frozen=True, eq=False)
class Search:
    """The R regions of a photo, and the M boxes of all hierarchies, end to end, from which they were picked."""

    photo: tuple[int, int]
    hierarchies: tuple[Hierarchy, ...]
    picked: np.ndarray
    """R: which of the M boxes each region is."""
    region_of: np.ndarray
    """M: the region that is this box, or stands for it; -1 for a box that is too thin."""

    @cached_property
    def boxes(self) -> NDArray[np.float32]:
        """R×4, in photo pixels. Those of the last merges come first."""
        return self.to_photo(np.concatenate([each.merges.boxes for each in self.hierarchies])[self.picked])

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each hierarchy's boxes begin among the M, and last M."""
        return np.cumsum([0, *(len(each.merges.boxes) for each in self.hierarchies)])

    def origin(self, region: int) -> tuple[int, int]:
        """The hierarchy that gave a region, and its number there."""
        hierarchy = int(np.searchsorted(self.starts, self.picked[region], side="right")) - 1
        return hierarchy, int(self.picked[region] - self.starts[hierarchy])

    def to_photo(self, working_boxes: np.ndarray) -> NDArray[np.float32]:
        scale = np.divide(self.photo, self.hierarchies[0].numbers.shape[::-1])
        return (working_boxes * np.tile(scale, 2)).astype(np.float32)


def working_copy(rgb: NDArray[np.uint8]) -> np.ndarray:
    """The H×W×3 photo at the size at which it is searched."""
    import cv2

    height, width = rgb.shape[:2]
    scale = min(1.0, WORKING_SIZE / max(height, width))
    return cv2.resize(rgb, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=cv2.INTER_AREA)


def _hierarchies(rgb: np.ndarray, colour_space: str) -> list[Hierarchy]:
    import cv2

    image = rgb if colour_space == "RGB" else cv2.cvtColor(rgb, getattr(cv2, f"COLOR_RGB2{colour_space}"))
    # OpenCV blurs integers to the same bits on every processor, and floats not.
    smooth = cv2.GaussianBlur(image.astype(np.uint16) << 8, (7, 7), _SIGMA).astype(np.float32) / 256
    bins, found = grouping.bin_pixels(image), []
    for scale, numbers in zip(SCALES, segment(smooth, SCALES, _SMALLEST_SEGMENT), strict=True):
        segments = grouping.measure(numbers, bins)
        start = numbers.astype(np.uint16), segments.histograms[:, : 3 * COLOUR_BINS].copy()
        found += [Hierarchy(colour_space, scale, each, *start, grouping.merge(segments, each)) for each in STRATEGIES]
    return found


def search(rgb: NDArray[np.uint8]) -> Search:
    """Search an H×W×3 photo. The result is the same on every call."""
    small = working_copy(rgb)
    hierarchies = tuple(each for space in COLOUR_SPACES for each in _hierarchies(small, space))
    boxes = np.concatenate([each.merges.boxes for each in hierarchies])
    merges_left = np.concatenate([np.arange(len(each.merges.boxes))[::-1] for each in hierarchies])
    is_wide = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= SMALLEST_SIDE
    ranked = np.argsort(merges_left, kind="stable")
    ranked = ranked[(is_wide | (merges_left == 0))[ranked]]  # the whole photo is a region, however thin
    stand_in, _ = suppress(boxes[ranked], np.zeros(len(ranked), np.int64), SAME_BOX_IOU)
    is_new = stand_in == SURVIVED
    region_of = np.full(len(boxes), -1)
    region_of[ranked] = (np.cumsum(is_new) - 1)[np.where(is_new, np.arange(len(ranked)), stand_in)]
    return Search((rgb.shape[1], rgb.shape[0]), hierarchies, ranked[is_new], region_of)


def propose(rgb: NDArray[np.uint8], limit: int = 2000) -> NDArray[np.float32]:
    """The first R×4 regions of an H×W×3 photo."""
    return search(rgb).boxes[:limit]
