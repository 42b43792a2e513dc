"""Layers for inference only, each doing the work of several of torch's in one pass over memory."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from detviz.detectors.cpu import onednn, winograd
from detviz.detectors.cpu.threads import cells, in_parallel, new_map
from detviz.ops.compiled import compiled
from detviz.ops.scalars import larger

_LARGE_MAP_BYTES = 16 << 20  # from here on the allocator hands out fresh pages every time


class FusedConv(nn.Module):
    """A convolution with the batch norm after it folded in, then an optional sum and an optional ReLU or SiLU."""

    weight: Tensor
    bias: Tensor

    def __init__(self, conv: nn.Conv2d, norm: Any = None, relu: bool = False, silu: bool = False) -> None:
        super().__init__()
        weight = conv.weight.detach()
        bias = weight.new_zeros(len(weight)) if conv.bias is None else conv.bias.detach()
        if norm is not None:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight, bias = weight * scale[:, None, None, None], (bias - norm.running_mean) * scale + norm.bias
        if not onednn.serves(weight):
            weight = weight.contiguous(memory_format=torch.channels_last)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.geometry = onednn.Geometry(tuple(map(int, conv.padding)), conv.stride, conv.dilation, conv.groups)
        self.relu, self.silu = relu, silu
        self._direct = onednn.PackedConv(self.geometry)
        fits_winograd = conv.kernel_size == (3, 3) and self.geometry == onednn.Geometry(padding=(1, 1))
        self._winograd = winograd.Winograd() if fits_winograd else None

    def forward(self, maps: Tensor, into: Tensor | None = None, add: bool = False) -> Tensor:
        """The result may be written `into` a channels-last map, or, with `add`, summed with it ahead of the ReLU."""
        weight, bias = self.weight, self.bias  # torch is slow to look up a buffer, and a small network has a hundred
        maps = maps.to(weight.dtype).contiguous(memory_format=torch.channels_last)
        if not onednn.serves(weight):
            return self._finished(self._plainly(maps, into, add))
        shape = _output_shape(maps.shape, weight.shape, self.geometry)
        if self._winograd and maps.dtype == torch.float32 and winograd.pays(maps, weight):
            into = new_map(maps, *shape) if into is None else into
            return self._finished(self._winograd(maps, weight, bias, self.relu, into, add))
        if into is None and maps.shape[0] * math.prod(shape) * maps.itemsize < _LARGE_MAP_BYTES:
            return self._direct(maps, weight, bias, "swish" if self.silu else "relu" if self.relu else "none")
        into = new_map(maps, *shape) if into is None else into
        # oneDNN writes to memory of the caller's choosing only when it adds to it.
        return self._finished(self._direct.add_to(into if add else into.zero_(), maps, weight, bias, self.relu))

    def _finished(self, result: Tensor) -> Tensor:
        return functional.silu(result, inplace=True) if self.silu else result

    def _plainly(self, maps: Tensor, into: Tensor | None, add: bool) -> Tensor:
        padding, stride, dilation, groups = self.geometry
        operands = (maps, self.weight, self.bias, stride, padding, dilation)
        if maps.is_cuda:  # where conv2d would let cuDNN round to TensorFloat-32, which keeps three decimal digits
            result = torch._convolution(
                *operands,
                False,
                (0, 0),
                groups,
                benchmark=False,
                deterministic=False,
                cudnn_enabled=True,
                allow_tf32=False,
            )
        else:
            result = functional.conv2d(*operands, groups)
        if into is not None:
            result = into.add_(result) if add else into.copy_(result)
        return result.relu_() if self.relu else result


@lru_cache(maxsize=1024)
def _output_shape(maps: torch.Size, weight: torch.Size, geometry: onednn.Geometry) -> tuple[int, int, int]:
    axes = zip(maps[2:], weight[2:], *geometry[:3], strict=True)
    height, width = ((size + 2 * pad - gap * (taps - 1) - 1) // step + 1 for size, taps, pad, step, gap in axes)
    return weight[0], height, width


class FusedLinear(nn.Module):
    """A linear layer and its ReLU. It takes R×D rows, or R×C×H×W maps, which it reads in channels-last order."""

    weight: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.register_buffer("weight", linear.weight.detach())
        self.register_buffer("bias", linear.bias.detach())
        self._packed: Tensor | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if self._packed is None:
            weight = self.weight.unflatten(1, inputs.shape[1:]).movedim(1, -1).flatten(1)
            self._packed = onednn.pack_linear(weight) if onednn.serves(weight) else weight
        rows = inputs.movedim(1, -1).flatten(1).to(self.weight.dtype)
        if self._packed.is_mkldnn:
            return onednn.linear_relu(rows, self._packed, self.bias)
        return functional.linear(rows, self._packed, self.bias).relu_()


class StemPool(nn.MaxPool2d):
    """ResNet's 3×3 max pooling at stride 2, without the int64 positions that torch records for training."""

    def __init__(self) -> None:
        super().__init__(3, stride=2, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or input.dtype != torch.float32:
            return super().forward(input)
        pooled = new_map(input, input.shape[1], (input.shape[2] + 1) // 2, (input.shape[3] + 1) // 2)
        in_parallel(_max_pool, len(pooled) * pooled.shape[2], input.numel(), cells(input), cells(pooled))
        return pooled


@compiled()
def _max_pool(start: int, stop: int, maps: np.ndarray, pooled: np.ndarray) -> None:
    _, height, width, channels = maps.shape
    tallest = np.empty((width, channels), dtype=np.float32)
    for row in range(start, stop):
        photo, y = divmod(row, pooled.shape[1])
        above, below = maps[photo, max(2 * y - 1, 0)], maps[photo, min(2 * y + 1, height - 1)]
        _largest(above.ravel(), maps[photo, 2 * y].ravel(), below.ravel(), tallest.ravel())
        for x in range(pooled.shape[2]):
            left, right = tallest[max(2 * x - 1, 0)], tallest[min(2 * x + 1, width - 1)]
            _largest(left, tallest[2 * x], right, pooled[photo, y, x])


@compiled(inline="always")
def _largest(a: np.ndarray, b: np.ndarray, c: np.ndarray, result: np.ndarray) -> None:
    for i in range(np.uint64(len(result))):
        result[i] = larger(larger(a[i], b[i]), c[i])
