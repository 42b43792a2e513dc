"""Records a torchvision SSD or SSDlite."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import get_model, mobilenet_v3_large
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.ssd import SSD
from torchvision.models.detection.ssdlite import SSDLiteFeatureExtractorMobileNet, SSDLiteHead

from detviz.detectors.assumptions import Assumptions, Contradiction
from detviz.detectors.checkpoints import Checkpoint
from detviz.detectors.ssd.losses import multibox_losses
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.one_stage import one_stage_defaults, one_stage_keywords, one_stage_trace
from detviz.detectors.torchvision.stock import BackbonePass, StockDetector, delta_coder, keywords_text
from detviz.detectors.torchvision.training import refuse_own_loss
from detviz.ops.assignment import IouRule
from detviz.pipeline.architecture import BACKBONE, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Progress
from detviz.pipeline.level import Level
from detviz.pipeline.losses import Losses
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import dense_steps
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

_LITE = "ssdlite320_mobilenet_v3_large"
_LITE_C4_BLOCK = 13  # of MobileNetV3, whose expansion gives SSDlite its first map
_OUTPUT = "A×K scores and A×4 offsets"
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        Block("Default boxes", (BACKBONE.name,), "A×4 boxes", "anchors", "head"),
        Block("Head", (BACKBONE.name, "Default boxes"), _OUTPUT, "scores", "head", losses=("Class", "Box")),
        *final_blocks("Head"),
    )
)


class SsdDetector(StockDetector):
    network_class = SSD
    replayed = ((SSD, "postprocess_detections"),)
    predictors = tuple(f"module_list.{level}{layer}" for level in range(8) for layer in ("", ".1"))
    rival = "retinanet"
    about_losses = (
        "Training lowers the sum of these two terms, shown where on the photo they arise. "
        "Only the hardest negatives count, which keeps the mass of easy background from drowning the objects."
    )
    draws_batches = False

    @classmethod
    def describe(cls, network: SSD, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        matcher = network.proposal_matcher
        return ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.ANCHOR,
            head_steps=dense_steps(PriorKind.ANCHOR, "class"),
            class_names=class_names,
            first_label=1,
            defaults=one_stage_defaults(network),
            input_size=network.transform.min_size[-1],
            input_parameter=None,
            anchor_rule=IouRule(matcher.low_threshold, matcher.high_threshold, "first"),
        )

    @classmethod
    def builder_of(cls, tensors: dict[str, Tensor]) -> str:
        return "ssd300_vgg16" if "backbone.scale_weight" in tensors else _LITE

    @classmethod
    def checkpoint_labels(cls, checkpoint: Checkpoint) -> int:
        layer = "module_list.0.1.weight" if cls.builder_of(checkpoint.tensors) == _LITE else "module_list.0.weight"
        per_cell = max(1, checkpoint.outputs(f"head.regression_head.{layer}") // 4)
        return checkpoint.outputs(f"head.classification_head.{layer}") // per_cell

    @classmethod
    def build(cls, checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
        labels = cls.checkpoint_labels(checkpoint)
        network: Any = get_model(assumed.builder, weights=None, weights_backbone=None, num_classes=labels)
        network.transform.image_mean, network.transform.image_std = list(assumed.image_mean), list(assumed.image_std)
        if assumed.builder == _LITE:
            _fit_tail(network, checkpoint, labels)
        return network

    @classmethod
    def check(cls, checkpoint: Checkpoint, assumed: Assumptions) -> None:
        usual = Assumptions.usual(assumed.builder)
        fixed = {name: getattr(usual, name) for name in ("min_size", "max_size", "anchor_sizes", "aspect_ratios")}
        for name, value in fixed.items():
            if getattr(assumed, name) != value:
                reason = f"{assumed.builder} has a fixed input size and fixed default boxes, which {name} cannot change"
                raise Contradiction(checkpoint.path, replace(assumed, **fixed), name, reason)

    @classmethod
    @torch.no_grad()
    def adopt(cls, network: SSD) -> int:
        width, height = network.transform.fixed_size
        maps = network.backbone(next(network.parameters()).new_zeros(1, 3, height, width))
        return network.head([maps] if isinstance(maps, Tensor) else list(maps.values()))["cls_logits"].shape[-1]

    def levels(self, maps: list[Tensor], transform: ImageTransform) -> tuple[Level, ...]:
        """Default boxes sit in the middle of their cells, which are a stated step apart or else divide the input."""
        generator, levels = self.network.anchor_generator, []
        if not isinstance(generator, DefaultBoxGenerator):
            return super().levels(maps, transform)
        for index, features in enumerate(maps):
            width, height = np.divide(transform.padded, features.shape[:1:-1]).tolist()
            stride = (generator.steps[index],) * 2 if generator.steps else (width, height)
            levels.append(Level(f"F{index + 1}", frozen(features[0]), stride, centre=0.5))
        return tuple(levels)

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        return one_stage_trace(self, pixels, input_size, self._output)

    def _output(self, run: BackbonePass, raw: dict[str, np.ndarray]) -> DenseOutput:
        logits, offsets, coder = raw["cls_logits"], raw["bbox_regression"], delta_coder(self.network.box_coder)
        return DenseOutput(run.transform, run.grid, logits, offsets, coder, uses_softmax=True, top_k_scope="class")

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        refuse_own_loss(self)
        assert trace.dense is not None and self.info.anchor_rule is not None
        return multibox_losses(trace.dense, targets, self.info.anchor_rule, self.network.neg_to_pos_ratio)

    def settings_code(self, settings: Settings, input_size: int) -> str:
        return keywords_text(one_stage_keywords(settings))


def _fit_tail(network: Any, checkpoint: Checkpoint, labels: int) -> None:
    """The builder halves MobileNet's last channels, unless it starts from ImageNet's weights."""
    weights = (f"head.regression_head.module_list.{level}.0.0.weight" for level in range(6))
    channels = [checkpoint.outputs(name) for name in weights]
    if channels[1] != network.head.regression_head.module_list[1][0].out_channels:
        norm = partial(nn.BatchNorm2d, eps=1e-3)
        features = mobilenet_v3_large(norm_layer=norm).features
        network.backbone = SSDLiteFeatureExtractorMobileNet(features, _LITE_C4_BLOCK, norm)
        network.head = SSDLiteHead(channels, network.anchor_generator.num_anchors_per_location(), labels, norm)
