"""What detviz needs of an Ultralytics model, whether that comes from a file or is live."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import nn

from detviz.detectors.yolo.heads import ONE_TO_MANY, ONE_TO_ONE, Gains, refusal
from detviz.errors import InputError

PASS_LIVE = "If you trust it, load it with ultralytics.YOLO in Python and pass that to detviz.load_detector"
_USUAL_SIZE = 640
_BRANCHES = {ONE_TO_MANY: ("cv2", "cv3"), ONE_TO_ONE: ("one2one_cv2", "one2one_cv3")}
_DETECTING = ("Detect", "v10Detect")
_WITH_BOXES = (*_DETECTING, "Segment", "Segment26", "Pose", "Pose26")


@dataclass(frozen=True, eq=False)
class Model:
    layers: list[nn.Module]
    """The backbone and the neck. Each layer's `f` lists the earlier ones that it reads."""
    backbone_length: int
    head_inputs: list[int]
    heads: dict[str, tuple[nn.Module, nn.Module]]
    """By name, its branches for boxes and for classes: each a list with one stack of layers for each level."""
    strides: tuple[int, ...]
    class_names: tuple[str, ...]
    channels: int
    input_size: int
    gains: Gains | None
    """None where training also reads masks or key points, or has a loss of its own."""

    @classmethod
    def of(
        cls, whole: object, head: object, layers: list[nn.Module], branches: dict[str, nn.Module], arguments: Any
    ) -> Self:
        """Of `whole` and `head` it reads only plain values, so records of them do as well."""
        fields, head_fields = vars(whole), vars(head)
        arguments = arguments or fields.get("args") or {}
        arguments = arguments if isinstance(arguments, Mapping) else vars(arguments)
        config, names = fields.get("yaml", {}), fields.get("names") or {}
        names = {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))
        gains = None
        if type(head).__name__ in _DETECTING and type(whole).__module__.startswith("ultralytics."):
            weights = fields.get("class_weights")
            gains = Gains(
                **{name: float(arguments[name]) for name in ("box", "cls", "dfl") if name in arguments},
                class_weights=None if weights is None else tuple(weights.flatten().tolist()),
            )
        return cls(
            layers,
            min(len(config.get("backbone", layers)), len(layers)),
            list(head_fields["f"]),
            {name: (branches[box], branches[kind]) for name, (box, kind) in _BRANCHES.items() if box in branches},
            tuple(round(stride) for stride in head_fields["stride"].tolist()),
            tuple(str(names.get(label, f"class {label}")) for label in range(head_fields["nc"])),
            int(config.get("channels", 3)),
            int(np.max(arguments.get("imgsz") or _USUAL_SIZE)),
            gains,
        )


def require_boxes(head: str, file_name: str) -> None:
    """`head` is the name of the class of a model's last layer."""
    if head not in _WITH_BOXES:
        raise InputError(refusal(head, file_name))


def copy_of(live: Any) -> Model:
    """The live model is left as it is."""
    whole, overrides = live, vars(live).get("overrides", {})
    while isinstance(whole, nn.Module) and not isinstance(inner := getattr(whole, "model", None), nn.Sequential):
        whole = inner
    if isinstance(whole, str):
        raise InputError(f"it only wraps an export. Give detviz that file itself: {whole}")
    if whole is None:
        raise InputError("it is no whole Ultralytics YOLO")
    *layers, head = whole.model
    require_boxes(type(head).__name__ if type(head).__module__.startswith("ultralytics.") else "", "best.pt")
    parts = {name: getattr(head, name, None) for names in _BRANCHES.values() for name in names}
    layers, branches = copy.deepcopy((layers, {name: part for name, part in parts.items() if part is not None}))
    arguments = getattr(whole, "args", None) or {}
    arguments = dict(arguments if isinstance(arguments, Mapping) else vars(arguments)) | overrides
    return Model.of(whole, head, layers, branches, arguments)
