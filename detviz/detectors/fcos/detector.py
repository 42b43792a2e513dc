"""Records a torchvision FCOS."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torchvision.models.detection import FCOS

from detviz.detectors.torchvision.fpn import FpnDetector
from detviz.detectors.torchvision.one_stage import count_labels, one_stage_defaults, one_stage_keywords, one_stage_trace
from detviz.detectors.torchvision.stock import BackbonePass, keywords_text
from detviz.detectors.torchvision.training import refuse_own_loss
from detviz.errors import InputError
from detviz.ops.assignment import level_ranges
from detviz.ops.coding import DistanceCoder
from detviz.ops.losses import logistic
from detviz.pipeline.architecture import BACKBONE, PYRAMID, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import ABOUT_FOCAL, Losses, LossTerm, focal_terms
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.points import PointLabels, cell_sides
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import dense_steps
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_OUTPUT, _LOSSES = "A×K scores, A×4 sides, A×1 centerness", ("Class", "Box", "Centerness")
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        PYRAMID,
        Block("Points", (PYRAMID.name,), "A×2 points", "points", "head"),
        Block("Head", (PYRAMID.name, "Points"), _OUTPUT, "scores", "head", losses=_LOSSES),
        *final_blocks("Head"),
    )
)


class FcosDetector(FpnDetector):
    network_class = FCOS
    replayed = ((FCOS, "postprocess_detections"),)
    rival = "retinanet"
    about_losses, draws_batches = ABOUT_FOCAL, False

    @classmethod
    def describe(cls, network: FCOS, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        # torchvision ranks label 0 like any other, whether or not it was trained as the background.
        return ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.POINT,
            head_steps=dense_steps(PriorKind.POINT, centerness=True),
            class_names=class_names,
            defaults=one_stage_defaults(network),
            input_size=network.transform.min_size[-1],
        )

    @classmethod
    def builder_of(cls, tensors: dict[str, Tensor]) -> str | None:
        return "fcos_resnet50_fpn" if "head.regression_head.bbox_ctrness.weight" in tensors else None

    @classmethod
    def adopt(cls, network: FCOS) -> int:
        return count_labels(network)

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        return one_stage_trace(self, pixels, input_size, self._output)

    def _output(self, run: BackbonePass, raw: dict[str, np.ndarray]) -> DenseOutput:
        grid = replace(run.grid, ranges=level_ranges(cell_sides(run.grid)))
        coder, centerness = DistanceCoder(self.network.box_coder.normalize_by_size), raw["bbox_ctrness"][:, 0]
        return DenseOutput(run.transform, grid, raw["cls_logits"], raw["bbox_regression"], coder, centerness)

    def label_points(self, trace: Trace, targets: Targets, textbook: bool = False) -> PointLabels:
        refuse_own_loss(self)
        assert trace.grid is not None
        return PointLabels.assign(trace.grid, targets, np.inf if textbook else self.network.center_sampling_radius)

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        dense, labels = trace.dense, self.label_points(trace, targets)
        assert dense is not None and dense.centerness_logits is not None
        classes, boxes = focal_terms(dense, labels.assignment, "giou", targets)
        logits, wanted = dense.centerness_logits[labels.positives], labels.true_centerness
        values = logistic(logits, wanted)
        centerness = LossTerm(
            "bbox_ctrness", "Centerness", "logistic", boxes.examples, logits, wanted, values, boxes.divisor
        )
        return Losses(targets, (replace(classes, textbook="logistic"), replace(boxes, textbook="l2"), centerness))

    def settings_code(self, settings: Settings, input_size: int) -> str:
        if not settings.use_centerness:
            raise InputError("torchvision's FCOS always ranks with centerness. Switch it back on first.")
        return keywords_text(self.size_keywords(input_size) | one_stage_keywords(settings))
