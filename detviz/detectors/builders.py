"""From a checkpoint's tensors to the torchvision network that they came from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torchvision.models import ResNet, get_model
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops import Conv2dNormActivation
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detviz.detectors.assumptions import Assumptions, Contradiction, split_background
from detviz.detectors.catalogue import TORCHVISION
from detviz.detectors.checkpoints import CLASS_LAYERS, Checkpoint, require_finite
from detviz.errors import InputError

_OTHER_HEADS = ("roi_heads.mask_", "roi_heads.keypoint_")
_OWN_PARTS = ("backbone.", "rpn.", "roi_heads.", "head.")
_USE_LIVE = "For a network of your own design, build it in Python and pass it to detviz.load_detector"


class Uninitialised(TorchFunctionMode):
    """Builds modules on this thread without drawing the random weights that a file is about to replace."""

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def usual_class_names(labels: int) -> tuple[str, ...]:
    """COCO's, where there are its 91 labels. Its unused ids are "N/A"."""
    coco = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    return split_background(coco)[1] if labels == len(coco) else ()


def label_count(checkpoint: Checkpoint) -> int:
    if CLASS_LAYERS[0] in checkpoint.tensors:
        return _outputs(checkpoint, CLASS_LAYERS[0])
    return _outputs(checkpoint, CLASS_LAYERS[1]) // _anchors_per_cell(checkpoint)


def assume(checkpoint: Checkpoint) -> Assumptions:
    """The defaults of the builder that the tensors point to, unless the file's name or command line says more."""
    usual = Assumptions.usual(_builder(checkpoint.tensors))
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
    with Uninitialised():
        network = get_model(
            _builder_without_masks(checkpoint, assumed),
            weights=None,
            weights_backbone=None,
            num_classes=label_count(checkpoint),
            min_size=assumed.min_size,
            max_size=assumed.max_size,
            image_mean=list(assumed.image_mean),
            image_std=list(assumed.image_std),
        )
        _fit_resnet(network, checkpoint.tensors)
        _fit_anchors(network, checkpoint, assumed)
        if not assumed.two_stage:
            _fit_towers(network.head, checkpoint.tensors)
    _load(network, checkpoint)
    _check(checkpoint, assumed)  # last, so that nobody is asked about a file that could never load
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = assumed.norm_eps
        elif isinstance(module, nn.GroupNorm):
            if module.num_channels % assumed.norm_groups:
                reason = f"its {module.num_channels} channels do not make {assumed.norm_groups} equal groups"
                raise Contradiction(checkpoint.path, assumed, "norm_groups", reason)
            module.num_groups = assumed.norm_groups
    return network.eval()


def _builder(tensors: dict[str, Tensor]) -> str:
    if CLASS_LAYERS[0] not in tensors:
        if "head.regression_head.bbox_ctrness.weight" in tensors:
            return "fcos_resnet50_fpn"
        # Fine-tuning replaces the heads, so the pyramid tells: v2 makes P6 from the backbone's wider last stage.
        p6 = tensors.get("backbone.fpn.extra_blocks.p6.weight")
        return "retinanet_resnet50_fpn" + "_v2" * (p6 is not None and p6.shape[1:2] != p6.shape[:1])
    if "backbone.body.0.0.weight" in tensors:
        return "fasterrcnn_mobilenet_v3_large_fpn"
    family = "maskrcnn" if any(name.startswith(_OTHER_HEADS[0]) for name in tensors) else "fasterrcnn"
    return f"{family}_resnet50_fpn" + "_v2" * ("roi_heads.box_head.0.0.weight" in tensors)


def _builder_without_masks(checkpoint: Checkpoint, assumed: Assumptions) -> str:
    inferred = Assumptions(_builder(checkpoint.tensors))
    if assumed.builder not in inferred.builder_choices:
        reason = f"its tensors are those of {inferred.builder}, not {assumed.builder}"
        raise Contradiction(checkpoint.path, replace(assumed, builder=inferred.builder), "builder", reason)
    return assumed.builder.replace("maskrcnn", "fasterrcnn")


def _outputs(checkpoint: Checkpoint, name: str) -> int:
    tensor = checkpoint.tensors.get(name)
    if tensor is None or not tensor.ndim or not len(tensor):
        raise InputError(f"{checkpoint.path}: it lacks {name}. {_USE_LIVE}")
    return len(tensor)


def _anchors_per_cell(checkpoint: Checkpoint) -> int:
    layer = "rpn.head.bbox_pred" if CLASS_LAYERS[0] in checkpoint.tensors else "head.regression_head.bbox_reg"
    return max(1, _outputs(checkpoint, f"{layer}.weight") // 4)


def _fit_resnet(network: Any, tensors: dict[str, Tensor]) -> None:
    """Swap ResNet-50 for the ResNet of another depth, where that is what the file holds."""
    depths = [
        next(block for block in count() if f"backbone.body.layer{stage}.{block}.conv1.weight" not in tensors)
        for stage in (1, 2, 3, 4)
    ]
    block = Bottleneck if "backbone.body.layer1.0.conv3.weight" in tensors else BasicBlock
    if not all(depths) or (block, depths) == (Bottleneck, [3, 4, 6, 3]):
        return
    old = network.backbone
    stages, extra = old.body.return_layers, old.fpn.extra_blocks
    channels = [32 * 2 ** int(stage[-1]) * block.expansion for stage in stages]
    if isinstance(extra, LastLevelP6P7) and not extra.use_P5:
        extra = LastLevelP6P7(channels[-1], old.out_channels)
    norm = nn.BatchNorm2d if len(old.fpn.inner_blocks[0]) > 1 else None
    network.backbone = BackboneWithFPN(ResNet(block, depths), stages, channels, old.out_channels, extra, norm)


def _fit_anchors(network: Any, checkpoint: Checkpoint, assumed: Assumptions) -> None:
    owner = network.rpn if assumed.two_stage else network
    usual, wanted = owner.anchor_generator.num_anchors_per_location()[0], _anchors_per_cell(checkpoint)
    for name, layer in owner.head.named_modules():
        if name.endswith(("cls_logits", "bbox_pred", "bbox_reg")) and wanted != usual:
            outputs = layer.out_channels // usual * wanted
            resized = nn.Conv2d(layer.in_channels, outputs, layer.kernel_size, padding=layer.padding)
            owner.head.set_submodule(name, resized)
    sizes = tuple(map(tuple, assumed.anchor_sizes))
    owner.anchor_generator = AnchorGenerator(sizes, (tuple(assumed.aspect_ratios),) * len(sizes))


def _fit_towers(head: Any, tensors: dict[str, Tensor]) -> None:
    """Give each of RetinaNet's two towers group norm or none, as the file has it. FCOS's always have it."""
    for name in ("classification_head", "regression_head"):
        tower = getattr(head, name).conv
        norm = partial(nn.GroupNorm, 1) if f"head.{name}.conv.0.1.weight" in tensors else None
        for place, layer in enumerate(tower):
            if isinstance(layer, Conv2dNormActivation):
                tower[place] = Conv2dNormActivation(layer.out_channels, layer.out_channels, norm_layer=norm)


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
        builder = _builder(checkpoint.tensors)
        raise InputError(f"{checkpoint.path}: it does not fit {builder}: {first_fault}. {_USE_LIVE}") from error
    require_finite(network.state_dict().items(), checkpoint.path)


def _check(checkpoint: Checkpoint, assumed: Assumptions) -> None:
    def contradiction(field: str, reason: str) -> Contradiction:
        return Contradiction(checkpoint.path, assumed, field, reason)

    levels, per_cell = len(Assumptions.usual(assumed.builder).anchor_sizes), _anchors_per_cell(checkpoint)
    if len(assumed.anchor_sizes) != levels:
        raise contradiction(
            "anchor_sizes", f"it has {levels} levels, but {len(assumed.anchor_sizes)} have anchor sizes"
        )
    for sizes in assumed.anchor_sizes:
        if len(sizes) * len(assumed.aspect_ratios) != per_cell:
            product = f"{len(sizes)} × {len(assumed.aspect_ratios)}"
            reason = f"it predicts {per_cell} anchors a cell, but anchor sizes times aspect ratios are {product}"
            raise contradiction("anchor_sizes", reason)
    if assumed.two_stage and not assumed.background:
        raise contradiction("background", "label 0 of a two-stage detector is always the background")
    classes = label_count(checkpoint) - assumed.background
    if assumed.class_names and len(assumed.class_names) != classes:
        besides = " besides the background" * assumed.background
        raise contradiction("class_names", f"it has {classes} classes{besides}, but {len(assumed.class_names)} names")
