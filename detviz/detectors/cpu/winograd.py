"""A 3×3 convolution with a quarter of the multiplications: Winograd's F(4×4, 3×3), in float32 on a CPU.

Each 4×4 tile of the output is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, for a kernel g and the 6×6 input d around the tile. Summed
over channels, the product ⊙ is 36 matrix products, which oneDNN runs as one grouped 1×1 convolution.
"""

import math

import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from detviz.detectors.cpu.onednn import Geometry, PackedConv
from detviz.detectors.cpu.threads import cells, in_parallel, new_map
from detviz.ops.compiled import compiled

# The polynomials are evaluated at 0, ±A, ±B and ∞. These round several times less than the usual 1 and 2.
_A, _B = np.float32(0.625), np.float32(1.5)
_A2, _B2 = _A * _A, _B * _B
_BLOCK_BYTES = 8 << 20  # tiles are worked in blocks that stay in the last-level cache
_LEAST_BLOCK = 128
_BLOCK_STEP = 8  # few sizes of block, since oneDNN compiles a kernel for each
_LEAST_TILES = 20
_LEAST_CHANNELS = 32


def _tile_count(maps: Tensor) -> int:
    return len(maps) * -(-maps.shape[2] // 4) * -(-maps.shape[3] // 4)


def pays(maps: Tensor, weight: Tensor) -> bool:
    """Whether the saving outweighs the transforms, and reading four times the weights."""
    return min(weight.shape[:2]) >= _LEAST_CHANNELS and _tile_count(maps) >= _LEAST_TILES


def _transform_weight(weight: Tensor) -> Tensor:
    """O×C×3×3 kernels as the 36·O×C×1×1 weight of the grouped convolution."""
    points = np.array([0, _A, -_A, _B, -_B], dtype=np.float64)
    scale = (points[:, None] - points + np.eye(5)).prod(axis=1, keepdims=True)
    g = np.vstack([np.vander(points, 3, increasing=True) / scale, [0, 0, 1]])
    grouped = new_map(weight, weight.shape[1], 1, 1, count=36 * len(weight))
    torch.mm(weight.new_tensor(np.kron(g, g)), weight.permute(2, 3, 0, 1).reshape(9, -1), out=grouped.view(36, -1))
    return grouped


class Winograd:
    """Keeps one convolution's transformed weights."""

    def __init__(self) -> None:
        self._multiply = PackedConv(Geometry(groups=36), _transform_weight)

    def __call__(self, maps: Tensor, weight: Tensor, bias: Tensor, relu: bool, output: Tensor, add: bool) -> Tensor:
        """Write the convolution, padded by 1, to a channels-last `output`, or add it to what is there."""
        source, target = cells(maps), cells(output)
        (outputs, channels), tiles = weight.shape[:2], _tile_count(maps)
        blocks = math.ceil(tiles / max(_LEAST_BLOCK, _BLOCK_BYTES // (36 * 4 * max(channels, outputs))))
        size = math.ceil(tiles / blocks / _BLOCK_STEP) * _BLOCK_STEP
        block = new_map(maps, 36 * channels, size, 1, count=1)
        spread = cells(block).reshape(size, 36, channels)
        spread[tiles:] = 0
        floor = np.float32(0 if relu else -np.inf)
        for first in range(0, tiles, size):
            count = min(size, tiles - first)
            in_parallel(_spread, count, spread.size, first, source, spread)
            products = cells(self._multiply(block, weight, None))
            in_parallel(_gather, count, products.size, first, products, bias.numpy(), floor, add, target)
        return output


@compiled(inline="always")
def _locate(tile: int, maps: np.ndarray) -> tuple[int, int, int]:
    """A tile's photo, top row and left column."""
    rows, columns = (maps.shape[1] + 3) // 4, (maps.shape[2] + 3) // 4
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@compiled(fastmath={"contract"})
def _expand(source: np.ndarray, start: int, step: int, target: np.ndarray, at: int, pitch: int, length: int) -> None:
    """Bᵀ, from six runs of numbers that lie `step` apart to six that lie `pitch` apart."""
    s, t = uint64(step), uint64(pitch)
    for offset in range(uint64(length)):
        i, o = uint64(start) + offset, uint64(at) + offset
        d0, d1, d2 = source[i], source[i + s], source[i + s + s]
        i += s + s + s
        d3, d4, d5 = source[i], source[i + s], source[i + s + s]
        even_a, odd_a, even_b, odd_b = d4 - _B2 * d2, _A * (d3 - _B2 * d1), d4 - _A2 * d2, _B * (d3 - _A2 * d1)
        target[o] = _A2 * _B2 * d0 - (_A2 + _B2) * d2 + d4
        target[o + t] = even_a + odd_a
        target[o + t + t] = even_a - odd_a
        o += t + t + t
        target[o] = even_b + odd_b
        target[o + t] = even_b - odd_b
        target[o + t + t] = _A2 * _B2 * d1 - (_A2 + _B2) * d3 + d5


@compiled(fastmath={"contract"})
def _reduce(source: np.ndarray, start: int, step: int, target: np.ndarray, at: int, pitch: int, length: int) -> None:
    """Aᵀ, from six runs to four."""
    s, t = uint64(step), uint64(pitch)
    for offset in range(uint64(length)):
        i, o = uint64(start) + offset, uint64(at) + offset
        m0, m1, m2 = source[i], source[i + s], source[i + s + s]
        i += s + s + s
        m3, m4, m5 = source[i], source[i + s], source[i + s + s]
        even_a, odd_a, even_b, odd_b = m1 + m2, _A * (m1 - m2), m3 + m4, _B * (m3 - m4)
        target[o] = m0 + even_a + even_b
        target[o + t] = odd_a + odd_b
        target[o + t + t] = _A2 * even_a + _B2 * even_b
        target[o + t + t + t] = _A2 * odd_a + _B2 * odd_b + m5


@compiled(error_model="numpy")
def _spread(start: int, stop: int, first: int, maps: np.ndarray, block: np.ndarray) -> None:
    _, height, width, channels = maps.shape
    source, target, row = maps.reshape(-1), block.reshape(-1), 6 * channels
    border, half = np.empty(6 * row, dtype=np.float32), np.empty(6 * row, dtype=np.float32)
    for tile in range(start, stop):
        photo, top, left = _locate(first + tile, maps)
        corner = ((photo * height + top - 1) * width + left - 1) * channels
        if top > 0 and left > 0 and top + 5 <= height and left + 5 <= width:
            _expand(source, corner, width * channels, half, 0, row, row)
        else:
            border[:] = 0
            for y in range(max(0, 1 - top), min(6, height + 1 - top)):
                for i in range(uint64(max(0, 1 - left) * channels), uint64(min(6, width + 1 - left) * channels)):
                    border[uint64(y * row) + i] = source[uint64(corner + y * width * channels) + i]
            _expand(border, 0, row, half, 0, row, row)
        for y in range(6):
            _expand(half, y * row, channels, target, (tile * 6 + y) * row, channels, channels)


@compiled(error_model="numpy")
def _gather(
    start: int, stop: int, first: int, block: np.ndarray, bias: np.ndarray, floor: float, add: bool, maps: np.ndarray
) -> None:
    _, height, width, channels = maps.shape
    source, row = block.reshape(-1), 6 * channels
    half, done = np.empty(4 * row, dtype=np.float32), np.empty(4 * channels, dtype=np.float32)
    for tile in range(start, stop):
        photo, top, left = _locate(first + tile, maps)
        _reduce(source, tile * 6 * row, row, half, 0, row, row)
        for y in range(min(4, height - top)):
            _reduce(half, y * row, channels, done, 0, channels, channels)
            for x in range(min(4, width - left)):
                cell = maps[photo, top + y, left + x]
                for channel in range(uint64(channels)):
                    value = done[uint64(x * channels) + channel] + bias[channel]
                    if add:
                        value += cell[channel]
                    cell[channel] = floor if value < floor else value
