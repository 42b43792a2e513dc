"""torchvision's multi-scale RoIAlign for a CPU, reading each cell's channels as one vector."""

import numpy as np
import torch
from numpy import float32, uint64
from torch import Tensor
from torchvision.ops import MultiScaleRoIAlign

from detviz.detectors.cpu.threads import cells, in_parallel, new_map
from detviz.ops.compiled import compiled


def align(pooler: MultiScaleRoIAlign, features: dict[str, Tensor], input_boxes: Tensor) -> Tensor:
    """What a pooler that has seen these 1×C×H×W maps gives for R×4 boxes, as a channels-last R×C×bins×bins map."""
    maps = [level for name, level in features.items() if name in pooler.featmap_names]
    height, width = pooler.output_size
    pooled = new_map(maps[0], maps[0].shape[1], height, width, count=len(input_boxes))
    levels = pooler.map_levels([input_boxes]) if len(maps) > 1 else torch.zeros(len(input_boxes))
    for index, (level, scale) in enumerate(zip(maps, pooler.scales, strict=True)):
        rows = np.flatnonzero(levels.numpy() == index)
        arguments = (rows, (input_boxes * scale).numpy(), cells(level)[0], pooler.sampling_ratio, cells(pooled))
        in_parallel(_align, len(rows), len(rows) * pooled[:1].numel(), *arguments)
    return pooled


@compiled(error_model="numpy")
def _samples(start: float32, stop: float32, length: int, bins: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: bins×samples×2 neighbouring cells, and weights that sum to 1 over a bin inside the map."""
    size = max(stop - start, float32(1)) / float32(bins)
    per_bin = samples if samples > 0 else int(np.ceil(size))
    neighbours, weights = np.zeros((bins, per_bin, 2), np.int64), np.zeros((bins, per_bin, 2), np.float32)
    for place in range(bins):
        for sample in range(per_bin):
            point = start + float32(place) * size + float32(sample + 0.5) * size / float32(per_bin)
            if -1 <= point <= length:
                point = min(max(point, float32(0)), float32(length - 1))
                low = int(point)
                neighbours[place, sample, 0], neighbours[place, sample, 1] = low, min(low + 1, length - 1)
                weights[place, sample, 0] = (1 - (point - low)) / per_bin
                weights[place, sample, 1] = (point - low) / per_bin
    return neighbours, weights


@compiled(fastmath={"contract"})
def _align(
    start: int, stop: int, rows: np.ndarray, cell_boxes: np.ndarray, level: np.ndarray, samples: int, pooled: np.ndarray
) -> None:
    height, width, channels = level.shape
    for row in rows[start:stop]:
        ys, y_weights = _samples(cell_boxes[row, 1], cell_boxes[row, 3], height, pooled.shape[1], samples)
        xs, x_weights = _samples(cell_boxes[row, 0], cell_boxes[row, 2], width, pooled.shape[2], samples)
        for y in range(len(ys)):
            for x in range(len(xs)):
                total = pooled[row, y, x]
                for channel in range(uint64(channels)):
                    total[channel] = 0
                for i in range(ys.shape[1]):
                    for j in range(xs.shape[1]):
                        top, bottom, left, right = ys[y, i, 0], ys[y, i, 1], xs[x, j, 0], xs[x, j, 1]
                        up, down = y_weights[y, i, 0], y_weights[y, i, 1]
                        near, far = x_weights[x, j, 0], x_weights[x, j, 1]
                        a, b, c, d = level[top, left], level[top, right], level[bottom, left], level[bottom, right]
                        for channel in range(uint64(channels)):
                            upper, lower = near * a[channel] + far * b[channel], near * c[channel] + far * d[channel]
                            total[channel] += up * upper + down * lower
