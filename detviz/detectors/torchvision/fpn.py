"""What Faster R-CNN, RetinaNet and FCOS share: a feature pyramid, and anchors made from sizes and ratios."""

from itertools import count
from typing import Any

import numpy as np
from torch import Tensor, nn
from torchvision.models import ResNet, get_model
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detviz.detectors.assumptions import Assumptions, Contradiction
from detviz.detectors.checkpoints import Checkpoint
from detviz.detectors.torchvision import dissection
from detviz.detectors.torchvision.stock import StockDetector
from detviz.explain.anchor_fit import AnchorSet
from detviz.pipeline.head import Progress
from detviz.pipeline.pyramid import Copy, Dissection
from detviz.pipeline.trace import Trace


class FpnDetector(StockDetector):
    offsets_layer = "head.regression_head.bbox_reg.weight"
    """The tensor that gives four offsets for each of a cell's anchors."""

    @classmethod
    def anchor_owner(cls, network: Any) -> Any:
        """The module with the anchor generator, and the head that answers at its anchors."""
        return network

    @classmethod
    def anchors_per_cell(cls, checkpoint: Checkpoint) -> int:
        return max(1, checkpoint.outputs(cls.offsets_layer) // 4)

    @classmethod
    def checkpoint_labels(cls, checkpoint: Checkpoint) -> int:
        return checkpoint.outputs("head.classification_head.cls_logits.weight") // cls.anchors_per_cell(checkpoint)

    @classmethod
    def build(cls, checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
        network = get_model(
            assumed.builder,
            weights=None,
            weights_backbone=None,
            num_classes=cls.checkpoint_labels(checkpoint),
            min_size=assumed.min_size,
            max_size=assumed.max_size,
            image_mean=list(assumed.image_mean),
            image_std=list(assumed.image_std),
        )
        _fit_resnet(network, checkpoint.tensors)
        _fit_anchors(cls.anchor_owner(network), cls.anchors_per_cell(checkpoint), assumed)
        return network

    @classmethod
    def check(cls, checkpoint: Checkpoint, assumed: Assumptions) -> None:
        levels, per_cell = len(Assumptions.usual(assumed.builder).anchor_sizes), cls.anchors_per_cell(checkpoint)
        if len(assumed.anchor_sizes) != levels:
            reason = f"it has {levels} levels, but {len(assumed.anchor_sizes)} have anchor sizes"
            raise Contradiction(checkpoint.path, assumed, "anchor_sizes", reason)
        for sizes in assumed.anchor_sizes:
            if len(sizes) * len(assumed.aspect_ratios) != per_cell:
                product = f"{len(sizes)} × {len(assumed.aspect_ratios)}"
                reason = f"it predicts {per_cell} anchors a cell, but anchor sizes times aspect ratios are {product}"
                raise Contradiction(checkpoint.path, assumed, "anchor_sizes", reason)

    def dissect(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Dissection:
        return dissection.dissect(self, trace, pixels, progress)

    def image_pyramid(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> tuple[Copy, ...]:
        return dissection.image_pyramid(self, trace, pixels, progress)

    def size_keywords(self, input_size: int) -> dict[str, float]:
        max_size = round(self.network.transform.max_size * input_size / self.info.input_size)
        return {"min_size": input_size, "max_size": max_size}


def anchor_sizes_of(generator: Any) -> AnchorSet | None:
    """None for a generator of the user's own that does not state sizes and ratios as torchvision's does."""
    if not hasattr(generator, "sizes"):
        return None
    sizes = tuple(tuple(map(float, level)) for level in generator.sizes)
    return AnchorSet(sizes, tuple(map(float, generator.aspect_ratios[0])))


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


def _fit_anchors(owner: Any, wanted: int, assumed: Assumptions) -> None:
    usual = owner.anchor_generator.num_anchors_per_location()[0]
    for name, layer in owner.head.named_modules():
        if name.endswith(("cls_logits", "bbox_pred", "bbox_reg")) and wanted != usual:
            outputs = layer.out_channels // usual * wanted
            resized = nn.Conv2d(layer.in_channels, outputs, layer.kernel_size, padding=layer.padding)
            owner.head.set_submodule(name, resized)
    sizes = tuple(map(tuple, assumed.anchor_sizes))
    owner.anchor_generator = AnchorGenerator(sizes, (tuple(assumed.aspect_ratios),) * len(sizes))
