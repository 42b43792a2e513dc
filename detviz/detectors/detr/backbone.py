"""Puts a ResNet backbone, timm's or Transformers' own, on detviz's fused layers. It is most of DETR's time."""

from typing import Any

from torch import nn
from torchvision.models import resnet
from torchvision.ops import FrozenBatchNorm2d

from detviz.detectors.cpu.fusing import fuse

_LIBRARIES = ("torch", "torchvision", "timm", "transformers")
_TIMM_BLOCKS = {"BasicBlock": resnet.BasicBlock, "Bottleneck": resnet.Bottleneck}
_TIMM_EXTRAS = ("aa", "se", "drop_block", "drop_path")


def fuse_backbone(backbone: nn.Module) -> None:
    """In place. Any other kind, and one with a user's own modules or hooks, is left as it is."""
    modules = list(backbone.modules())
    if not all(map(_is_stock, modules)):
        return
    for module in modules:
        kind = type(module).__name__
        if kind == "FeatureListNet" and list(module._modules)[:4] == ["conv1", "bn1", "act1", "maxpool"]:
            _fuse_timm(module)
        elif kind in ("ResNetConvLayer", "ResNetShortCut"):
            _fuse_run(
                module, *(name for name in ("convolution", "normalization", "activation") if hasattr(module, name))
            )


def _is_stock(module: nn.Module) -> bool:
    is_changed = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    is_known = type(module).__module__.partition(".")[0] in _LIBRARIES
    return is_known and not is_changed and not hasattr(module, "parametrizations")


def _fuse_timm(trunk: Any) -> None:
    _fuse_run(trunk, "conv1", "bn1", "act1")
    trunk.maxpool = fuse(trunk.maxpool)
    for name, stage in list(trunk.named_children()):
        if name.startswith("layer") and all(map(_is_plain_block, stage)):
            setattr(trunk, name, fuse(nn.Sequential(*map(_as_torchvisions, stage))))


def _fuse_run(owner: nn.Module, first: str, *following: str) -> None:
    """Layers that run one after another become one, under the first's name."""
    run = nn.Sequential(*(_foldable(getattr(owner, name)) for name in (first, *following)))
    setattr(owner, first, fuse(run))
    for name in following:
        setattr(owner, name, nn.Identity())


def _is_plain_block(block: nn.Module) -> bool:
    if type(block).__module__ != "timm.models.resnet" or type(block).__name__ not in _TIMM_BLOCKS:
        return False
    activations = [layer for name, layer in block.named_children() if name.startswith("act")]
    has_extras = any(not isinstance(getattr(block, name, None), nn.Identity | None) for name in _TIMM_EXTRAS)
    return not has_extras and all(type(layer) is nn.ReLU for layer in activations)


def _as_torchvisions(block: Any) -> nn.Module:
    """The same layers in the block that `fuse` knows."""
    shell = _TIMM_BLOCKS[type(block).__name__].__new__(_TIMM_BLOCKS[type(block).__name__])
    nn.Module.__init__(shell)  # its own would draw random weights, and so move the caller's generator
    for name, layer in block.named_children():
        if name.startswith(("conv", "bn")):
            setattr(shell, name, _foldable(layer))
    shell.relu = nn.ReLU()
    shell.downsample = block.downsample and nn.Sequential(*map(_foldable, block.downsample))
    return shell


def _foldable(layer: Any) -> nn.Module:
    """Each family has a frozen batch norm of its own, which is torchvision's with its default epsilon."""
    if not type(layer).__name__.endswith("FrozenBatchNorm2d"):
        return layer
    norm = FrozenBatchNorm2d(len(layer.weight))
    norm.load_state_dict(layer.state_dict(), assign=True)
    return norm
