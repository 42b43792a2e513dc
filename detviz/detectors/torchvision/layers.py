"""Reads a backbone's layers, stages and receptive fields off one pass through it, whatever its design."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from detviz.detectors.cpu.layers import FusedConv
from detviz.detectors.torchvision.devices import frozen
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Backbone, Field, Layer
from detviz.pipeline.level import Level

_WINDOWS = (nn.Conv2d, FusedConv, nn.MaxPool2d, nn.AvgPool2d)
_GLOBAL = ("AdaptiveAvgPool", "Attention", "Attn")


def kernel_sizes(module: nn.Module) -> tuple[int, ...]:
    return tuple(each.weight.shape[-1] for each in module.modules() if isinstance(each, nn.Conv2d | FusedConv))


def hidden_layers(module: nn.Module) -> str:
    """What a box head is made of, in a few words."""
    convolutions = len(kernel_sizes(module))
    linear = sum(getattr(getattr(each, "weight", None), "ndim", 0) == 2 for each in module.modules())
    counts = ((convolutions, "convolution"), (linear, "linear layer"))
    return ", ".join(f"{count} {noun}{'s' * (count > 1)}" for count, noun in counts if count)


@torch.inference_mode()
def record_backbone(parts: Iterable[nn.Module], run: Callable[[], object], progress: Progress | None) -> Backbone:
    """`run` passes a batch of one through `parts`, which are the backbone without any neck."""
    recorder = _Recorder(progress)
    with ExitStack() as hooks:
        for part in parts:
            for name, module in part.named_modules():
                depth = name.count(".") + bool(name)
                hooks.enter_context(module.register_forward_hook(partial(recorder.note, depth)))
        run()
    return recorder.backbone()


def _geometry(module: Any) -> tuple[int, ...]:
    """Kernel, stride, padding and dilation, along the rows."""
    source = getattr(module, "geometry", module)
    kernel = module.weight.shape[-1] if hasattr(module, "weight") else module.kernel_size
    dilation = int(np.ravel(getattr(source, "dilation", 1))[-1])
    padding = {"same": (kernel - 1) * dilation // 2, "valid": 0} if isinstance(source.padding, str) else None
    values = kernel, source.stride, padding[source.padding] if padding else source.padding, dilation
    return tuple(int(np.ravel(value)[-1]) for value in values)


class _Recorder:
    """A map that no window made, such as a sum or a ReLU's result, has the widest field so far at its size."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress
        self._fields = WeakTensorKeyDictionary()
        self._widest: dict[torch.Size, Field] = {}
        self._last: dict[torch.Size, tuple[int, Tensor, Field]] = {}
        self._layers: list[Layer] = []
        self._mixes_globally = False

    def note(self, depth: int, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        self._mixes_globally |= any(word in type(module).__name__ for word in _GLOBAL)
        if not (isinstance(output, Tensor) and output.ndim == 4):
            return
        if isinstance(module, _WINDOWS):
            self._note_window(module, inputs[0], output)
        size = output.shape[2:]
        # Of the maps of one size, a stage's is the last that an outermost module gives.
        if size in self._widest and depth <= self._last.get(size, (depth,))[0]:
            self._last[size] = depth, output, self._widest[size]

    def _note_window(self, module: nn.Module, source: Tensor, output: Tensor) -> None:
        if self._progress:
            self._progress(0)
        kernel, stride, padding, dilation = _geometry(module)
        if kernel == 1 and source.shape[2:] == (1, 1):  # squeeze-and-excitation's, on a mean of the whole map
            return
        if not self._widest:
            self._widest[source.shape[2:]] = Field()
        if source not in self._fields:
            self._fields[source] = self._widest.get(source.shape[2:]) or self._padded(source)
        reads: Field = self._fields[source]
        gives = self._fields[output] = reads.after((kernel - 1) * dilation + 1, stride, padding)
        size, (channels, rows, columns) = output.shape[2:], output.shape[1:]
        self._widest[size] = max(self._widest.get(size, gives), gives)
        if gives.size > (self._layers[-1].gives.size if self._layers else 1):
            kind = {nn.MaxPool2d: "max pool", nn.AvgPool2d: "mean pool"}
            name = next((name for each, name in kind.items() if isinstance(module, each)), "convolution")
            self._layers.append(Layer(name, kernel, dilation, reads, gives, (channels, rows, columns)))

    def _padded(self, maps: Tensor) -> Field:
        """Of a map that was padded by hand, and so has a size of its own: that of the nearest size."""
        return self._widest[min(self._widest, key=lambda size: abs(size[1] - maps.shape[3]))]

    def backbone(self) -> Backbone:
        by_stride = {field.stride: (maps, field) for _, maps, field in self._last.values() if field.stride > 1}
        stages = tuple(
            Level(f"C{round(math.log2(stride))}", frozen(maps[0].float()), (stride, stride))
            for stride, (maps, _) in sorted(by_stride.items())
        )
        fields = tuple(field for _, (_, field) in sorted(by_stride.items()))
        return Backbone(tuple(self._layers), stages, fields, self._mixes_globally)
