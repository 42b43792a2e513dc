"""The inside of a feature pyramid on one photo, its two older rivals, and the level that a box belongs to."""

from dataclasses import dataclass

import numpy as np

from detviz.ops.boxes import centres, iou, sizes
from detviz.pipeline.level import Level
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.trace import Trace


@dataclass(frozen=True, eq=False)
class Stage:
    """A map of the backbone, kept as its H×W root mean square over the channels."""

    name: str
    channels: int
    strength: np.ndarray


@dataclass(frozen=True, eq=False)
class Merge:
    """How one level is made. A 3×3 convolution of `merged` is the trace's level."""

    stage: Stage
    lateral: Level
    merged: Level
    """The lateral map plus the coarser level's `merged`, upsampled."""
    coarser: Level | None

    def upsample(self, coarse: np.ndarray) -> np.ndarray:
        """…×h×w values of the coarser level at this level's size, each cell taking its nearest neighbour's."""
        rows, columns = (
            np.minimum((np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))).astype(int), old - 1)
            for old, new in zip(coarse.shape[-2:], self.merged.shape, strict=True)
        )
        return coarse.take(rows, axis=-2).take(columns, axis=-1)


@dataclass(frozen=True, eq=False)
class Dissection:
    merges: tuple[Merge, ...]
    """Finest first, like the trace's levels, of which any further ones are extra."""
    extra_step: str
    """How each extra level is made of the one before."""
    extras_from_stage: bool
    """Whether the first of them is made of the backbone's last stage instead."""
    backbone_seconds: float
    pyramid_seconds: float


@dataclass(frozen=True, eq=False)
class Copy:
    """The photo enlarged until the backbone's last stage has as many cells on it as one level of the pyramid."""

    scale: float
    size: tuple[int, int]
    stage: Stage | None = None
    """None for a copy too large to run."""
    seconds: float = 0.0
    extent: tuple[float, float] = (1.0, 1.0)
    """The width and height that the stage's cells tile, in pixels of the usual input."""


def best_anchors(grid: PriorGrid, input_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's best-overlapping anchor, and their IoU. Of one shape, the anchor nearest to a box overlaps it most."""
    anchors = np.concatenate([grid.nearest(level, centres(input_boxes)) for level in range(len(grid.levels))], axis=1)
    overlaps = iou(input_boxes[:, None], grid.input_boxes[anchors])
    return anchors[np.arange(len(anchors)), overlaps.argmax(axis=1)], overlaps.max(axis=1)


def home_levels(trace: Trace, input_boxes: np.ndarray) -> np.ndarray:
    """The level that each of N boxes belongs to, by the detector's own rule.

    That is the level it would be pooled from; else the one whose range holds the largest distance from its centre; else
    that of its best anchor.
    """
    grid = trace.grid
    assert grid is not None
    if pooling := trace.pooling:
        return np.array(pooling.levels)[pooling.choose(input_boxes)]
    if grid.ranges is not None:
        return np.searchsorted(grid.ranges[:, 1], sizes(input_boxes).max(axis=1) / 2, side="right")
    return grid.level_of(best_anchors(grid, input_boxes)[0])
