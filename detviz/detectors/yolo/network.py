"""Runs a YOLO's layers, with those whose behaviour is known rewritten for speed."""

from typing import Any

import torch
from torch import Tensor, nn

from detviz.detectors.cpu.layers import FusedConv
from detviz.detectors.yolo.model import Model

# Ultralytics' blocks that only call their parts, and take maps in any memory layout.
_KNOWN = {
    *("Conv", "DWConv", "GhostConv", "RepConv", "RepVGGDW", "AConv", "ADown", "SCDown", "Concat", "CBFuse", "CBLinear"),
    *("Bottleneck", "GhostBottleneck", "RepBottleneck", "CIB", "C2", "C2f", "C2fCIB", "C3", "C3Ghost", "C3k", "C3k2"),
    *("ELAN1", "RepCSP", "RepNCSPELAN4", "SPP", "SPPELAN", "SPPF"),
    *("Attention", "PSA", "PSABlock", "C2PSA", "AAttn", "ABlock", "A2C2f"),
}


class Network(nn.Module):
    def __init__(self, model: Model) -> None:
        """It takes over the model's layers."""
        super().__init__()
        self._sources: list[Any] = [vars(layer)["f"] for layer in model.layers]
        self._split, self._head_inputs = model.backbone_length, model.head_inputs
        read = [(place, each) for place, f in enumerate([*self._sources, self._head_inputs]) for each in _listed(f)]
        self._last_use = {each % (place + 1) if each >= 0 else place + each: place for place, each in read}
        first_boxes: Any = next(iter(model.heads.values()))[0]
        self.bins: int = first_boxes[0][-1].out_channels // 4
        self.layers = nn.ModuleList(map(_prepared, model.layers))
        self.heads = nn.ModuleDict(
            {
                name: nn.ModuleList(nn.ModuleList(map(_prepared, branch.children())) for branch in branches)
                for name, branches in model.heads.items()
            }
        )
        self.eval().requires_grad_(False)

    def backbone(self, image: Tensor) -> list[Any]:
        """The input, and then each layer's output while a later layer needs it."""
        return self._run([image], self._split)

    def neck(self, outputs: list[Any]) -> list[Tensor]:
        """A 1×C×H×W map for each level."""
        return _read(self._run(outputs, len(self.layers)), self._head_inputs)

    def head(self, name: str, maps: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """A×K logits, A×4 distances in cells, and the A×4×B logits of those distances."""
        sides, logits = (
            torch.cat([stack(level)[0].flatten(1).T for stack, level in zip(branch.children(), maps, strict=True)])
            for branch in self.heads[name].children()
        )
        sides = sides.unflatten(1, (4, self.bins))
        if self.bins == 1:
            return logits, sides[..., 0], sides
        return logits, sides.softmax(2) @ torch.arange(self.bins).to(sides), sides

    def _run(self, outputs: list[Any], stop: int) -> list[Any]:
        for place in range(len(outputs) - 1, stop):
            outputs.append(self.layers[place](_read(outputs, self._sources[place])))
            for earlier in range(place):
                if self._last_use.get(earlier, 0) <= place:
                    outputs[earlier + 1] = None
        return outputs


def _listed(sources: int | list[int]) -> list[int]:
    return [sources] if isinstance(sources, int) else sources


def _read(outputs: list[Any], sources: int | list[int]) -> Any:
    """Layers count from 0, or back from the last that has run. `outputs` starts with the input."""
    found = [outputs[each + 1 if each >= 0 else each] for each in _listed(sources)]
    return found[0] if isinstance(sources, int) else found


def _prepared(layer: nn.Module) -> nn.Module:
    layer = layer.float().eval().requires_grad_(False)
    return _fused(layer) if all(map(_is_known, layer.modules())) else _AsItIs(layer)


def _is_known(module: nn.Module) -> bool:
    kind = type(module)
    is_ultralytics = kind.__module__.startswith("ultralytics.") and kind.__name__ in _KNOWN
    return (
        (is_ultralytics or kind.__module__.startswith("torch.nn.modules."))
        and not (module._forward_hooks or module._forward_pre_hooks)
        and getattr(module.forward, "__func__", None) in (kind.forward, getattr(kind, "forward_fuse", kind.forward))
    )


def _fused(module: Any) -> nn.Module:
    name = type(module).__name__
    if name == "RepConv":
        module.fuse_convs()
    if name in ("Conv", "DWConv", "RepConv"):
        is_silu = type(module.act) is nn.SiLU
        conv = FusedConv(module.conv, getattr(module, "bn", None), silu=is_silu)
        return conv if is_silu or type(module.act) is nn.Identity else nn.Sequential(conv, module.act)
    if type(module) is nn.Conv2d:
        return FusedConv(module)
    module._modules.update({key: _fused(part) for key, part in module._modules.items() if part is not None})
    return module


class _AsItIs(nn.Module):
    """A layer that may rely on anything, such as torch's usual memory layout."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer.to(memory_format=torch.contiguous_format)

    def forward(self, maps: Any) -> Any:
        return self.layer(_contiguous(maps))


def _contiguous(maps: Any) -> Any:
    return maps.contiguous() if isinstance(maps, Tensor) else type(maps)(map(_contiguous, maps))
