"""RoIAlign and RoIPool of one box, with every intermediate value kept.

Coordinates here are in cells, and cell (x, y) holds the value at exactly that whole-numbered point.
"""

from dataclasses import dataclass

import numpy as np

from detviz.ops.boxes import area


@dataclass(frozen=True)
class AxisSamples:
    """RoIAlign along one axis: bins, their sample points, and each point's two neighbouring cells."""

    edges: np.ndarray
    points: np.ndarray
    cells: np.ndarray
    weights: np.ndarray

    @property
    def per_bin(self) -> int:
        return len(self.points) // (len(self.edges) - 1)


def align_axis(start: float, stop: float, length: int, bins: int, samples: int, aligned: bool) -> AxisSamples:
    """Place `samples` points in each bin; 0 or fewer means one per cell that a bin spans."""
    extent = stop - start if aligned else max(stop - start, 1)
    start -= 0.5 * aligned
    per_bin = samples if samples > 0 else max(1, int(np.ceil(extent / bins)))
    points = start + (np.arange(bins * per_bin) + 0.5) * extent / (bins * per_bin)
    # Points up to one cell beyond the map take the border's value; farther ones count as zero.
    inside = np.clip(points, 0, length - 1)
    low = inside.astype(np.int64)
    weights = np.stack([1 - (inside - low), inside - low], axis=1) * ((points >= -1) & (points <= length))[:, None]
    cells = np.stack([low, np.minimum(low + 1, length - 1)], axis=1)
    return AxisSamples(start + np.arange(bins + 1) * extent / bins, points, cells, weights)


@dataclass(frozen=True)
class Aligned:
    x: AxisSamples
    y: AxisSamples
    samples: np.ndarray
    output: np.ndarray


def roi_align(
    features: np.ndarray, cell_box: np.ndarray, bins: int, samples: int, aligned: bool = False, maximum: bool = False
) -> Aligned:
    """Cut a box from …×H×W features to …×bins×bins, as the mean (torchvision) or maximum (textbook) of samples."""
    x1, y1, x2, y2 = cell_box.tolist()
    x = align_axis(x1, x2, features.shape[-1], bins, samples, aligned)
    y = align_axis(y1, y2, features.shape[-2], bins, samples, aligned)
    rows = (features[..., y.cells, :] * y.weights[..., None]).sum(axis=-2)
    values = (rows[..., x.cells] * x.weights).sum(axis=-1)
    by_bin = values.reshape(*values.shape[:-2], bins, y.per_bin, bins, x.per_bin)
    return Aligned(x, y, values, by_bin.max(axis=(-3, -1)) if maximum else by_bin.mean(axis=(-3, -1)))


@dataclass(frozen=True)
class Pooled:
    """`rounded` is the box's first and last cells; `x` and `y` hold each bin's first cell and the one past its last."""

    rounded: np.ndarray
    x: np.ndarray
    y: np.ndarray
    output: np.ndarray
    winners: np.ndarray
    """…×bins×bins×2: the cell (x, y) that holds each bin's maximum. It means nothing for an empty bin."""


def _pool_axis(first: int, last: int, length: int, bins: int, textbook: bool) -> np.ndarray:
    count = max(last - first + 1, 1)
    if textbook:
        even = np.arange(bins + 1) * count // bins
        starts, stops = even[:-1], np.maximum(even[1:], even[:-1] + 1)
    else:
        edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(count) / np.float32(bins))
        starts, stops = np.floor(edges[:-1]), np.ceil(edges[1:])
    return np.clip(np.stack([starts, stops], axis=1).astype(np.int64) + first, 0, length)


def roi_pool(features: np.ndarray, cell_box: np.ndarray, bins: int, textbook: bool = False) -> Pooled:
    """Round a box to whole cells and take each bin's maximum. torchvision's bins overlap; the textbook's do not."""
    rounded = np.trunc(cell_box + np.copysign(0.5, cell_box)).astype(np.int64)
    x = _pool_axis(rounded[0], rounded[2], features.shape[-1], bins, textbook)
    y = _pool_axis(rounded[1], rounded[3], features.shape[-2], bins, textbook)
    rows, columns = _bin_cells(y, features.shape[-2]), _bin_cells(x, features.shape[-1])
    windows = features[..., rows[:, None, :, None], columns[None, :, None, :]]
    windows = windows.reshape(*windows.shape[:-2], -1)
    down, across = np.divmod(windows.argmax(axis=-1), columns.shape[1])
    winners = np.stack([columns[:, 0] + across, rows[:, :1] + down], axis=-1)
    has_cells = (y[:, 1:] > y[:, :1]) & (x[:, 1] > x[:, 0])
    return Pooled(rounded, x, y, np.where(has_cells, windows.max(axis=-1), 0), winners)


def _bin_cells(spans: np.ndarray, length: int) -> np.ndarray:
    """Each bin's cells. The narrower bins repeat their last, which leaves the maximum as it is."""
    starts, stops = spans[:, :1], spans[:, 1:]
    return np.minimum(starts + np.arange(max(1, (stops - starts).max())), stops - 1) % length


def pyramid_level(input_boxes: np.ndarray, canonical_size: float = 224, canonical_level: int = 4) -> np.ndarray:
    """The FPN's 4 + log2(√(wh)/224), before it is rounded down and clamped."""
    with np.errstate(divide="ignore"):
        return canonical_level + np.log2(np.sqrt(area(input_boxes)) / canonical_size) + 1e-6
