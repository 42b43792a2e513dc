"""Rewrites detviz's private copy of a network for speed. It computes the same, but can no longer be trained or saved.

Submodules keep their names and stay callable one by one.
"""

from collections import OrderedDict
from collections.abc import Iterable
from typing import TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.fcos import FCOSClassificationHead
from torchvision.models.detection.retinanet import RetinaNetClassificationHead
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d

from detviz.detectors.cpu.layers import FusedConv, FusedLinear, StemPool
from detviz.detectors.cpu.threads import new_map


def is_stock(network: nn.Module) -> bool:
    """Whether every part is one whose behaviour is known: a user's own module or hook may rely on anything."""
    return all(
        type(module).__module__.partition(".")[0] in ("torch", "torchvision", "detviz")
        and not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
        and not hasattr(module, "parametrizations")
        for part in network.children()
        for module in part.modules()
    )


def fuse(module: nn.Module) -> nn.Module:
    """Rewrite a stock module in evaluation mode, in place where possible."""
    if isinstance(module, BasicBlock | Bottleneck):
        return _Residual(module) if _Residual.fits(module) else module
    if _is_conv(module):
        return FusedConv(module)
    if type(module) is nn.MaxPool2d and module.extra_repr() == StemPool().extra_repr():
        return StemPool()
    if isinstance(module, TwoMLPHead):
        return nn.Sequential(FusedLinear(module.fc6), FusedLinear(module.fc7))
    if isinstance(module, nn.Sequential | IntermediateLayerGetter):
        _fuse_runs(module)
    for name, child in list(module._modules.items()):
        if child is not None:
            module._modules[name] = fuse(child)
    if type(module) is nn.Sequential and all(isinstance(child, _Residual) for child in module):
        for block in module[1:]:
            vars(block)["owns_input"] = True  # nothing but the block before it has seen that map
    if isinstance(module, FeaturePyramidNetwork) and all(map(_is_one_conv, module.inner_blocks)):
        return _Pyramid(module)
    if isinstance(module, RetinaNetClassificationHead | FCOSClassificationHead):
        return _ClassHead(module)
    return module


def lower_precision(network: nn.Module, dtype: torch.dtype, predictors: tuple[str, ...]) -> None:
    """Run a fused network's heavy layers in `dtype`. The maps that views read, and `predictors`, stay float32."""
    for name, module in network.named_modules():
        if isinstance(module, FusedConv | FusedLinear):
            if not name.endswith(predictors):
                module.to(dtype)
        elif module._parameters or module._buffers:
            module.register_forward_pre_hook(lambda _module, inputs: (inputs[0].float(), *inputs[1:]))
    network.get_submodule("backbone").register_forward_hook(_as_float32)


def _as_float32(_module: nn.Module, _inputs: object, maps: Tensor | dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
    if isinstance(maps, Tensor):
        return maps.float()
    return {name: new_map(level[:, :0].float(), *level.shape[1:]).copy_(level) for name, level in maps.items()}


def _is_conv(module: nn.Module | None) -> TypeGuard[nn.Conv2d]:
    return type(module) is nn.Conv2d and module.padding_mode == "zeros" and not isinstance(module.padding, str)


def _is_foldable(module: nn.Module | None) -> bool:
    if isinstance(module, nn.BatchNorm2d):
        return module.affine and module.running_var is not None
    return isinstance(module, FrozenBatchNorm2d)


def _is_one_conv(block: Iterable[nn.Module]) -> bool:
    first, *rest = block
    return isinstance(first, FusedConv) and not first.relu and all(isinstance(layer, nn.Identity) for layer in rest)


def _fuse_runs(chain: nn.Module) -> None:
    """Merge each convolution with the norm and ReLU after it, and each flatten with its linear layer and ReLU."""
    layers, names = chain._modules, list(chain._modules)
    returned = getattr(chain, "return_layers", ())

    def following(place: int) -> nn.Module | None:
        return layers[names[place + 1]] if place + 1 < len(names) and names[place] not in returned else None

    for first, name in enumerate(names):
        layer, last = layers[name], first
        if _is_conv(layer):
            norm = following(last) if _is_foldable(following(last)) else None
            last += norm is not None
            relu = isinstance(following(last), nn.ReLU)
            layers[name], last = FusedConv(layer, norm, relu), last + relu
        elif isinstance(layer, nn.Flatten) and (layer.start_dim, layer.end_dim) == (1, -1):
            linear = following(first)
            if isinstance(linear, nn.Linear) and linear.bias is not None and isinstance(following(first + 1), nn.ReLU):
                layers[name], last = FusedLinear(linear), first + 2
        layers.update({absorbed: nn.Identity() for absorbed in names[first + 1 : last + 1]})


class _Residual(nn.Module):
    """A ResNet block whose last convolution adds itself to the shortcut in place."""

    def __init__(self, block: BasicBlock | Bottleneck) -> None:
        super().__init__()
        *inner, self.last = (FusedConv(conv, norm, relu=True) for conv, norm in self._pairs(block))
        self.inner = nn.Sequential(*inner)
        self.downsample = block.downsample and fuse(block.downsample)
        self.owns_input = False

    @staticmethod
    def _pairs(block: nn.Module) -> list[tuple[nn.Conv2d, nn.Module]]:
        numbers = (1, 2, 3) if isinstance(block, Bottleneck) else (1, 2)
        return [(getattr(block, f"conv{number}"), getattr(block, f"bn{number}")) for number in numbers]

    @classmethod
    def fits(cls, block: nn.Module) -> bool:
        return isinstance(block.relu, nn.ReLU) and all(_is_conv(c) and _is_foldable(n) for c, n in cls._pairs(block))

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = maps if self.downsample is None else self.downsample(maps)
        shared = shortcut is maps and not self.owns_input
        shortcut = shortcut.to(self.last.weight.dtype, memory_format=torch.channels_last, copy=shared)
        return self.last(self.inner(maps), shortcut, add=True)


class _Pyramid(nn.Module):
    """An FPN whose lateral convolutions add themselves to the upsampled map in place."""

    def __init__(self, pyramid: FeaturePyramidNetwork) -> None:
        super().__init__()
        self.inner_blocks = pyramid.inner_blocks
        self.layer_blocks = pyramid.layer_blocks
        self.extra_blocks = pyramid.extra_blocks

    def forward(self, stages: dict[str, Tensor]) -> dict[str, Tensor]:
        names, maps = list(stages), list(stages.values())
        merged = self.inner_blocks[-1](maps[-1])
        levels = [self.layer_blocks[-1](merged)]
        for index in reversed(range(len(maps) - 1)):
            merged = self.inner_blocks[index][0](maps[index], _upsampled(merged, *maps[index].shape[2:]), add=True)
            levels.insert(0, self.layer_blocks[index](merged))
        if self.extra_blocks is not None:
            levels, names = self.extra_blocks(levels, maps, names)
        return OrderedDict(zip(names, levels, strict=True))


def _upsampled(maps: Tensor, height: int, width: int) -> Tensor:
    larger = new_map(maps, maps.shape[1], height, width)
    if (height, width) != (2 * maps.shape[2], 2 * maps.shape[3]):
        return larger.copy_(functional.interpolate(maps, (height, width), mode="nearest"))
    larger.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).copy_(maps[:, :, :, None, :, None])
    return larger


class _ClassHead(nn.Module):
    """A one-stage class head for one photo, which writes each level's logits straight to their rows of 1×A×K."""

    def __init__(self, head: RetinaNetClassificationHead | FCOSClassificationHead) -> None:
        super().__init__()
        self.conv, self.cls_logits = head.conv, head.cls_logits
        self.num_classes = head.num_classes

    def forward(self, levels: list[Tensor]) -> Tensor:
        counts, bias = [level.shape[2] * level.shape[3] for level in levels], self.cls_logits.bias
        by_cell = new_map(bias, len(bias), sum(counts), 1, count=1).permute(0, 2, 3, 1).view(-1, len(bias))
        for level, rows in zip(levels, by_cell.split(counts), strict=True):
            self.cls_logits(self.conv(level), rows.view(1, *level.shape[2:], -1).permute(0, 3, 1, 2))
        return by_cell.view(1, -1, self.num_classes)
