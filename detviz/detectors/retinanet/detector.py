"""Records a torchvision RetinaNet."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn
from torchvision.models.detection import RetinaNet
from torchvision.ops import Conv2dNormActivation

from detviz.detectors.assumptions import Assumptions
from detviz.detectors.checkpoints import Checkpoint
from detviz.detectors.torchvision.fpn import FpnDetector, anchor_sizes_of
from detviz.detectors.torchvision.one_stage import count_labels, one_stage_defaults, one_stage_keywords, one_stage_trace
from detviz.detectors.torchvision.stock import BackbonePass, delta_coder, keywords_text
from detviz.detectors.torchvision.training import iou_rule, refuse_own_loss
from detviz.explain.anchor_fit import AnchorSet
from detviz.pipeline.architecture import BACKBONE, PYRAMID, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import ABOUT_FOCAL, Losses, focal_terms
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import dense_steps
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        PYRAMID,
        Block("Anchors", (PYRAMID.name,), "A×4 boxes", "anchors", "head"),
        Block(
            "Head", (PYRAMID.name, "Anchors"), "A×K scores and A×4 offsets", "scores", "head", losses=("Class", "Box")
        ),
        *final_blocks("Head"),
    )
)


class RetinaNetDetector(FpnDetector):
    network_class = RetinaNet
    replayed = ((RetinaNet, "postprocess_detections"),)
    rival = "fcos"
    about_losses, draws_batches = ABOUT_FOCAL, False

    @classmethod
    def describe(cls, network: RetinaNet, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        # torchvision ranks label 0 like any other, whether or not it was trained as the background.
        return ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.ANCHOR,
            head_steps=dense_steps(PriorKind.ANCHOR),
            class_names=class_names,
            defaults=one_stage_defaults(network),
            input_size=network.transform.min_size[-1],
            anchor_rule=iou_rule(network),
        )

    @classmethod
    def builder_of(cls, tensors: dict[str, Tensor]) -> str | None:
        if "head.regression_head.bbox_ctrness.weight" in tensors:
            return None
        # Fine-tuning replaces the heads, so the pyramid tells: v2 makes P6 from the backbone's wider last stage.
        p6 = tensors.get("backbone.fpn.extra_blocks.p6.weight")
        return "retinanet_resnet50_fpn" + "_v2" * (p6 is not None and p6.shape[1:2] != p6.shape[:1])

    @classmethod
    def build(cls, checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
        """Each of the two towers gets group norm or none, as the file has it."""
        network = super().build(checkpoint, assumed)
        for name in ("head.classification_head.conv", "head.regression_head.conv"):
            tower: Any = network.get_submodule(name)
            norm = partial(nn.GroupNorm, 1) if f"{name}.0.1.weight" in checkpoint.tensors else None
            for place, layer in enumerate(tower):
                tower[place] = Conv2dNormActivation(layer.out_channels, layer.out_channels, norm_layer=norm)
        return network

    @classmethod
    def adopt(cls, network: RetinaNet) -> int:
        return count_labels(network)

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        return one_stage_trace(self, pixels, input_size, self._output)

    def _output(self, run: BackbonePass, raw: dict[str, np.ndarray]) -> DenseOutput:
        coder = delta_coder(self.network.box_coder)
        return DenseOutput(run.transform, run.grid, raw["cls_logits"], raw["bbox_regression"], coder)

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        refuse_own_loss(self)
        assert trace.dense is not None
        assignment = iou_rule(self.network).assign(trace.priors.input_boxes, targets.input_boxes)
        return Losses(
            targets, focal_terms(trace.dense, assignment, self.network.head.regression_head._loss_type, targets)
        )

    def anchor_sizes(self) -> AnchorSet | None:
        return anchor_sizes_of(self.network.anchor_generator)

    def settings_code(self, settings: Settings, input_size: int) -> str:
        return keywords_text(self.size_keywords(input_size) | one_stage_keywords(settings))
