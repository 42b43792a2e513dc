"""One feature map, and where its cells lie on the input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Level:
    name: str
    features: np.ndarray
    """C×H×W. Levels need not have equally many channels."""
    stride: tuple[float, float]
    """In input pixels, as (x, y)."""
    centre: float = 0.0
    """Cell i stands for input position (i + centre) × stride: 0 puts it on the cell's corner, and 0.5 in its middle."""

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)"""
        return self.features.shape[1], self.features.shape[2]

    @property
    def input_extent(self) -> np.ndarray:
        """The box that the cells tile."""
        return np.array([0, 0, self.shape[1] * self.stride[0], self.shape[0] * self.stride[1]], dtype=np.float32)

    @property
    def centred_extent(self) -> np.ndarray:
        """The same, with each cell moved until the position that it stands for is in its middle."""
        return self.input_extent + (self.centre - 0.5) * np.tile(self.stride, 2)

    def to_input(self, cells: np.ndarray) -> np.ndarray:
        """The input positions of …×2 or …×4 cell coordinates, as (column, row)."""
        return (cells + self.centre) * np.tile(self.stride, cells.shape[-1] // 2)

    def to_cells(self, input_coordinates: np.ndarray) -> np.ndarray:
        """…×2 points or …×4 boxes in this map's cells, where a cell's own point is a whole number."""
        return input_coordinates / np.tile(self.stride, input_coordinates.shape[-1] // 2) - self.centre

    @cached_property
    def strength(self) -> np.ndarray:
        """H×W root mean square over the channels."""
        return np.sqrt(np.einsum("chw,chw->hw", self.features, self.features) / len(self.features))
