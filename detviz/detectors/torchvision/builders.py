"""From a checkpoint's tensors to the torchvision network that they came from."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from detviz.detectors.assumptions import Assumptions, Contradiction, split_background
from detviz.detectors.catalogue import FAMILIES, TORCHVISION, StockFamily
from detviz.detectors.checkpoints import USE_LIVE, Checkpoint, require_finite
from detviz.detectors.torchvision.stock import StockDetector
from detviz.errors import InputError

_OTHER_HEADS = ("roi_heads.mask_", "roi_heads.keypoint_")
_OWN_PARTS = ("backbone.", "rpn.", "roi_heads.", "head.")


class Uninitialised(TorchFunctionMode):
    """Builds modules on this thread without drawing the random weights that a file is about to replace."""

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def adapter_of(family: StockFamily) -> type[StockDetector]:
    return resolve_name(f"detviz.detectors.{family.adapter}")


def usual_class_names(labels: int) -> tuple[str, ...]:
    """COCO's, where there are its 91 labels. Its unused ids are "N/A"."""
    coco = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    return split_background(coco)[1] if labels == len(coco) else ()


def label_count(checkpoint: Checkpoint) -> int:
    return adapter_of(TORCHVISION[_builder(checkpoint)].family).checkpoint_labels(checkpoint)


def assume(checkpoint: Checkpoint) -> Assumptions:
    """The defaults of the builder that the tensors point to, unless the file's name or command line says more."""
    usual = Assumptions.usual(_builder(checkpoint))
    for entry in (TORCHVISION[name] for name in usual.builder_choices):
        named = checkpoint.arguments.get("model") == entry.name
        if checkpoint.path.name == entry.file_name or (named and checkpoint.arguments.get("weights")):
            usual = replace(usual.with_builder(entry.name), norm_eps=entry.norm_eps)
        elif named:
            usual = usual.with_builder(entry.name)
    labels = label_count(checkpoint)
    return replace(usual, class_names=usual_class_names(labels), background=labels > 1)


def build(checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
    """The checkpoint's network, less any mask or keypoint head."""

    def contradiction(field: str, reason: str) -> Contradiction:
        return Contradiction(checkpoint.path, assumed, field, reason)

    if assumed.builder not in Assumptions(inferred := _builder(checkpoint)).builder_choices:
        reason = f"its tensors are those of {inferred}, not {assumed.builder}"
        raise Contradiction(checkpoint.path, replace(assumed, builder=inferred), "builder", reason)
    adapter = adapter_of(assumed.family)
    with Uninitialised():
        network = adapter.build(checkpoint, assumed)
    _load(network, checkpoint)
    adapter.check(checkpoint, assumed)  # only now, so that nobody is asked about a file that could never load
    if assumed.family.has_background and not assumed.background:
        raise contradiction("background", f"label 0 of {assumed.family.title} is always the background")
    classes = label_count(checkpoint) - assumed.background
    if assumed.class_names and len(assumed.class_names) != classes:
        besides = " besides the background" * assumed.background
        raise contradiction("class_names", f"it has {classes} classes{besides}, but {len(assumed.class_names)} names")
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = assumed.norm_eps
        elif isinstance(module, nn.GroupNorm):
            if module.num_channels % assumed.norm_groups:
                reason = f"its {module.num_channels} channels do not make {assumed.norm_groups} equal groups"
                raise contradiction("norm_groups", reason)
            module.num_groups = assumed.norm_groups
    return network.eval()


def _builder(checkpoint: Checkpoint) -> str:
    for family in FAMILIES:
        if checkpoint.tensors.keys() & family.class_layers and (
            name := adapter_of(family).builder_of(checkpoint.tensors)
        ):
            return name
    raise InputError(f"{checkpoint.path}: its tensors are those of none of torchvision's builders. {USE_LIVE}")


def _load(network: nn.Module, checkpoint: Checkpoint) -> None:
    # A plain dict carries no version numbers, so torchvision's modules rename their older keys themselves.
    tensors = {
        name: tensor
        for name, tensor in checkpoint.tensors.items()
        if name.startswith(_OWN_PARTS) and not name.startswith(_OTHER_HEADS)
    }
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        first_fault = str(error).partition("\n")[2].strip().partition("\n")[0].partition('", ')[0].rstrip(". ")
        raise InputError(
            f"{checkpoint.path}: it does not fit {_builder(checkpoint)}: {first_fault}. {USE_LIVE}"
        ) from error
    require_finite(network.state_dict().items(), checkpoint.path)
