"""oneDNN, torch's x86 library, through operators that torch keeps private. Every use of those is in this file."""

import ctypes
from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_layout_for: dict[Hashable, bytes] = {}


@cache
def _supports(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    try:
        return (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()) and _agrees_with_torch(dtype)
    except Exception:  # a later torch may drop or change any of these operators, and that must cost speed alone
        return False


@torch.inference_mode()
def _agrees_with_torch(dtype: torch.dtype) -> bool:
    """Runs each private operator once, beside the public ones that it stands for."""
    generator = torch.Generator().manual_seed(0)

    def numbers(*shape: int) -> Tensor:  # small integers, whose sums even bfloat16 holds exactly
        return torch.randint(-1, 2, shape, generator=generator, dtype=dtype, device="cpu")

    weight, bias, matrix, rows = numbers(4, 4, 3, 3), numbers(4), numbers(4, 8), numbers(3, 8)
    conv, results = PackedConv(Geometry(padding=(1, 1))), []
    for side in (5, 6):  # a second size makes it compare its packed copies
        maps, total = (numbers(1, 4, side, side).contiguous(memory_format=torch.channels_last) for _ in range(2))
        plain = functional.conv2d(maps.float(), weight.float(), bias.float(), padding=1)
        results += [(plain, conv(maps, weight, bias)), ((plain + total).relu(), total)]
        if dtype == torch.float32:
            results.append((functional.silu(plain), conv(maps, weight, bias, "swish")))
        conv.add_to(total, maps, weight, bias, relu=True)
    plain = functional.linear(rows.float(), matrix.float(), bias.float()).relu()
    results.append((plain, linear_relu(rows, pack_linear(matrix), bias)))
    return all(torch.allclose(expected, found.float(), atol=1e-3) for expected, found in results)


def serves(weight: Tensor) -> bool:
    """Every other processor and device, and a torch that fails the check, takes torch's ordinary operators."""
    return weight.is_cpu and _supports(weight.dtype)


def pack_linear(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 256)


def linear_relu(rows: Tensor, packed: Tensor, bias: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "relu", [], "")


def _description(packed: Tensor) -> bytes:
    return torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()


def _memory(packed: Tensor) -> np.ndarray:
    """Not copied: the tensor must outlive it."""
    words = ctypes.c_uint16 * (torch.ops.mkldnn._nbytes(packed) // 2)
    return np.frombuffer(words.from_address(torch.ops.mkldnn.data_ptr(packed)), np.uint16)


class Geometry(NamedTuple):
    padding: tuple[int, ...] = (0, 0)
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1


class PackedConv:
    """The best layout depends on the input's size, and oneDNN would convert a wrong one at every call.

    So one copy is kept for each layout met, which is seldom more than two, and `derive` makes it from the weight.
    """

    def __init__(self, geometry: Geometry, derive: Callable[[Tensor], Tensor] = Tensor.detach) -> None:
        self._geometry = geometry
        self._derive = derive
        self._copies: dict[bytes, Tensor] = {}

    def __call__(self, maps: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Tensor:
        """`activation` may also be "relu" or "swish", which is SiLU."""
        operands = (maps, self._packed(maps, weight), bias, *self._geometry)
        return torch.ops.mkldnn._convolution_pointwise(*operands, activation, [], "")

    def add_to(self, total: Tensor, maps: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        operands = (total, maps, self._packed(maps, weight), bias, *self._geometry)
        return torch.ops.mkldnn._convolution_pointwise_.binary(*operands, "add", 1.0, "relu" if relu else None, [], "")

    def _packed(self, maps: Tensor, weight: Tensor) -> Tensor:
        problem = (maps.shape, weight.shape, weight.dtype, self._geometry, torch.get_num_threads())
        if _layout_for.get(problem, b"") not in self._copies:
            packed = torch.ops.mkldnn._reorder_convolution_weight(self._derive(weight), *self._geometry, maps.shape)
            # Descriptions of one layout differ in their padding bytes, so the copies themselves are compared.
            same = (layout for layout, copy in self._copies.items() if np.array_equal(_memory(copy), _memory(packed)))
            _layout_for[problem] = next(same, None) or _description(packed)
            self._copies.setdefault(_layout_for[problem], packed)
        return self._copies[_layout_for[problem]]
