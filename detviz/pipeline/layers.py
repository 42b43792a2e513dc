"""The inside of a convolutional network: its backbone layer by layer, and the layers of its head."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detviz.pipeline.level import Level


class Field(NamedTuple):
    """What the cells of one map see of the input, in input pixels."""

    size: int = 1
    """The side of a cell's receptive field."""
    stride: int = 1
    """From one cell to the next."""
    start: float = 0.5
    """The centre of the first cell's field."""

    def after(self, kernel: int, stride: int, padding: int) -> "Field":
        """Of a layer that reads this map. `kernel` is the span of its window, gaps included."""
        start = self.start + ((kernel - 1) / 2 - padding) * self.stride
        return Field(self.size + (kernel - 1) * self.stride, self.stride * stride, start)

    def box(self, cell: np.ndarray) -> np.ndarray:
        """The …×4 fields of …×2 cells, as (column, row)."""
        centre = self.start + cell * self.stride
        return np.concatenate([centre - self.size / 2, centre + self.size / 2], axis=-1)


class Layer(NamedTuple):
    """A convolution or a pooling that widens the field."""

    kind: str
    kernel: int
    dilation: int
    reads: Field
    gives: Field
    shape: tuple[int, int, int]
    """Of its output: channels, rows and columns."""

    @property
    def title(self) -> str:
        stride = self.gives.stride // self.reads.stride
        extras = f", dilated by {self.dilation}" * (self.dilation > 1) + f", stride {stride}" * (stride > 1)
        return f"{self.kernel}×{self.kernel} {self.kind}{extras}"


@dataclass(frozen=True, eq=False)
class Backbone:
    layers: tuple[Layer, ...]
    stages: tuple[Level, ...]
    """The last map at each stride."""
    fields: tuple[Field, ...]
    """Of the stages."""
    mixes_globally: bool
    """Whether some part, such as squeeze-and-excitation or attention, lets the whole input bear on every cell."""


class ConvHead(NamedTuple):
    """The kernel sizes of a head's convolutions: those that both outputs share, and each one's own."""

    shared: tuple[int, ...]
    scores: tuple[int, ...]
    offsets: tuple[int, ...]


class Activation(NamedTuple):
    """One region's values at one place in a head."""

    made_by: str
    values: np.ndarray
    """C×H×W, a vector, or H×W×3 uint8 for a crop of the photo."""
