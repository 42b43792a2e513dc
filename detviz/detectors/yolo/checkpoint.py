"""Reads an Ultralytics checkpoint, which is a whole pickled model, without running anything that it names.

torch's `weights_only` reader first builds an inert record for each object. Layers are then made of the records' numbers
and tensors alone: no constructor runs, and no function or hook comes from the file.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from detviz.detectors import checkpoints
from detviz.detectors.yolo.blocks import layer_class
from detviz.detectors.yolo.model import PASS_LIVE, Model, require_boxes
from detviz.errors import InputError

_RECORDED = ("ultralytics.", "torch.nn.modules.", "builtins.getattr")  # getattr is how a fused layer's method is saved
_TORCHS_OWN = frozenset(vars(nn.Module()))


def read_model(path: Path) -> Model:
    with checkpoints.reading(path):
        content = checkpoints.unpickle(path, _stand_in, PASS_LIVE)
        fields = content if isinstance(content, Mapping) else {"model": content}
        saved = fields.get("ema") or fields.get("model")  # training saves the averaged weights, and later renames them
        try:
            if not isinstance(saved, _Record | nn.Module) or "model" not in vars(saved).get("_modules", ()):
                raise InputError(f"it holds parts of an Ultralytics model, but no whole one. {PASS_LIVE}")
            if fields.get("modelopt"):
                raise InputError(f"it was trained with quantisation. Export it: yolo export model={path} format=onnx")
            *layers, head = vars(vars(saved)["_modules"]["model"])["_modules"].values()
            require_boxes(type(head).__name__, path.name)
            wanted = {name: part for name, part in vars(head)["_modules"].items() if name.endswith(("cv2", "cv3"))}
            branches = {name: _layer(part) for name, part in wanted.items() if part is not None}
            return Model.of(saved, head, [*map(_layer, layers)], branches, fields.get("train_args"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


class _Record:
    def __init__(self, *_arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


@cache
def _stand_in(name: str) -> type | None:
    if not name.startswith(_RECORDED):
        return checkpoints.bookkeeping(name)
    module, _, kind = name.rpartition(".")
    return type(kind, (_Record,), {"__module__": module})


def _layer(record: object) -> nn.Module:
    home, name, state = type(record).__module__, type(record).__name__, vars(record)
    kind = getattr(nn, name, None) if home.startswith("torch.") else layer_class(name)
    kind = nn.Identity if name == "Silence" else kind  # in the first YOLOv9 files
    if not (isinstance(kind, type) and issubclass(kind, nn.Module) and "_modules" in state):
        raise InputError(
            f"it has a layer, {name}, that is not among the installed Ultralytics' own. If the file is newer, "
            f"pip install -U ultralytics. {PASS_LIVE}"
        )
    if state.get("_forward_hooks") or state.get("_forward_pre_hooks"):
        raise InputError(f"its {name} has a hook, and detviz runs no code from a file. {PASS_LIVE}")
    layer = kind.__new__(kind)
    nn.Module.__init__(layer)
    plain = {
        key: value
        for key, value in state.items()
        if key not in _TORCHS_OWN and not callable(getattr(kind, key, None)) and _is_plain(value)
    }
    layer.__setstate__(vars(layer) | plain)  # with which a class fills in what its older releases did not save
    for key, tensor in state["_parameters"].items():
        layer.register_parameter(key, None if tensor is None else nn.Parameter(tensor.float(), requires_grad=False))
    for key, tensor in state["_buffers"].items():
        layer.register_buffer(key, tensor)
    layer._modules.update({key: None if part is None else _layer(part) for key, part in state["_modules"].items()})
    if "forward" in state and hasattr(kind, "forward_fuse"):
        vars(layer)["forward"] = layer.forward_fuse
    if kind is nn.Upsample:
        vars(layer).setdefault("recompute_scale_factor", None)
    return layer


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | Tensor)
