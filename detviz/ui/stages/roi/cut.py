"""One box cut from one channel of a feature map, both ways."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QImage

from detviz.ops.roi import Aligned, Pooled, roi_align, roi_pool
from detviz.pipeline.transform import ImageTransform
from detviz.ui.widgets.pictures import argb_image, premultiplied

_DARKEST, _BRIGHTEST = np.array([22, 26, 36]), np.array([104, 116, 146])  # white numbers and every ink show on both


class CutStep(IntEnum):
    PROJECT, SNAP, SPLIT, VALUES, WEIGHTS, OUTPUTS = range(6)


class Neighbour(NamedTuple):
    x: int
    y: int
    along_x: float
    along_y: float
    value: float

    @property
    def weight(self) -> float:
        return self.along_x * self.along_y


@cache
def _shades(opacity: float) -> np.ndarray:
    return premultiplied(np.linspace(_DARKEST, _BRIGHTEST, 256), opacity)


def shaded(values: np.ndarray, span: tuple[float, float], opacity: float = 1.0) -> QImage:
    steps = np.fmin(np.fmax((values - span[0]) * (255 / (span[1] - span[0] or 1)), 0), 255)  # NaN becomes 0
    return argb_image(_shades(opacity)[steps.astype(np.intp)])


def decimals_for(span: tuple[float, float]) -> int:
    """So that a value takes about three digits."""
    return int(np.clip(2 - np.floor(np.log10(max(abs(span[0]), abs(span[1]), 1e-9))), 0, 2))


@dataclass(frozen=True, eq=False)
class Cut:
    """A cell is drawn as a square round the point where its value lies."""

    transform: ImageTransform
    scale: float
    """Cells per input pixel."""
    box: np.ndarray
    values: np.ndarray
    bins: int
    samples: int
    is_shifted: bool
    textbook: bool

    @cached_property
    def cell_box(self) -> np.ndarray:
        return self.transform.to_input(self.box) * self.scale

    @cached_property
    def aligned(self) -> Aligned:
        return roi_align(self.values, self.cell_box, self.bins, self.samples, self.is_shifted, self.textbook)

    @cached_property
    def aligned_maxima(self) -> np.ndarray:
        """RoIAlign's output by RoIPool's own rule, so that the two differ only in where they look."""
        return roi_align(self.values, self.cell_box, self.bins, self.samples, self.is_shifted, True).output

    @cached_property
    def pooled(self) -> Pooled:
        return roi_pool(self.values, self.cell_box, self.bins, self.textbook)

    @cached_property
    def window(self) -> tuple[int, ...]:
        """The cells that either cut reads: the first column and row, and those past the last."""
        ends = []
        for samples, spans, length in zip(
            (self.aligned.x, self.aligned.y), (self.pooled.x, self.pooled.y), self.values.shape[::-1], strict=True
        ):
            ends.append((min(samples.cells.min(), spans.min()), min(max(samples.cells.max() + 1, spans.max()), length)))
        return tuple(np.transpose(ends).ravel().tolist())

    def to_photo(self, cell_coordinates: np.ndarray) -> np.ndarray:
        return self.transform.to_photo(np.asarray(cell_coordinates) / self.scale)

    def sample_points(self) -> np.ndarray:
        """Rows × columns × 2, in photo pixels."""
        return self.to_photo(np.stack(np.meshgrid(self.aligned.x.points, self.aligned.y.points), axis=-1))

    def neighbours(self, row: int, column: int) -> list[Neighbour]:
        """The four cells round a sample, row by row."""
        x, y = self.aligned.x, self.aligned.y
        return [
            Neighbour(int(across), int(down), float(along_x), float(along_y), float(self.values[down, across]))
            for down, along_y in zip(y.cells[row], y.weights[row], strict=True)
            for across, along_x in zip(x.cells[column], x.weights[column], strict=True)
        ]

    def bin_of(self, sample: tuple[int, int]) -> tuple[int, int]:
        """(row, column)"""
        return sample[0] // self.aligned.y.per_bin, sample[1] // self.aligned.x.per_bin

    def in_bin(self, row: int, column: int) -> tuple[slice, slice]:
        """A bin's part of the samples."""
        down, across = self.aligned.y.per_bin, self.aligned.x.per_bin
        return slice(row * down, (row + 1) * down), slice(column * across, (column + 1) * across)

    def aligned_bin(self, row: int, column: int) -> np.ndarray:
        """On the photo."""
        return self.to_photo(np.stack([self.aligned.x.edges[column:][:2], self.aligned.y.edges[row:][:2]], 1).ravel())

    def pooled_bin(self, row: int, column: int) -> np.ndarray:
        """On the photo."""
        return self.to_photo(np.stack([self.pooled.x[column], self.pooled.y[row]], 1).ravel() - 0.5)

    def telling_sample(self) -> tuple[int, int]:
        """One that lies between cells of unlike values, well inside and off the middle."""
        x, y = self.aligned.x, self.aligned.y
        corners = self.values[y.cells[:, None, :, None], x.cells[None, :, None, :]]
        contrast = np.ptp(corners, axis=(2, 3))
        placing = np.add.outer(*(np.abs(axis.weights.min(axis=1) - 0.33) for axis in (y, x)))
        return divmod(int((contrast / (contrast.max() or 1) - 4 * placing).argmax()), len(x.points))
