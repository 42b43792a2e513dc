"""Records a torchvision FasterRCNN."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import MultiScaleRoIAlign

from detviz.detectors.assumptions import Assumptions
from detviz.detectors.checkpoints import Checkpoint
from detviz.detectors.cpu import roi_align
from detviz.detectors.faster_rcnn.losses import four_losses
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.fpn import FpnDetector, anchor_sizes_of
from detviz.detectors.torchvision.layers import hidden_layers, kernel_sizes
from detviz.detectors.torchvision.stock import BackbonePass, delta_coder, keywords_text
from detviz.detectors.torchvision.training import iou_rule, refuse_own_loss
from detviz.explain.anchor_fit import AnchorSet
from detviz.pipeline.architecture import BACKBONE, PYRAMID, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Activation, ConvHead
from detviz.pipeline.losses import Losses
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.proposals import NetworkProposer
from detviz.pipeline.region_head import HeadCache, Pooling, RegionHead
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import rpn_steps
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_REGIONS_AT_ONCE = 1000
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        PYRAMID,
        Block(
            "RPN", (PYRAMID.name,), "A scores and A×4 offsets", "anchors", "proposals", losses=("RPN class", "RPN box")
        ),
        Block("Proposals", ("RPN",), "R regions", "proposals", "proposals"),
        Block("RoIAlign", (PYRAMID.name, "Proposals"), "C×bins×bins features", "roi", "head", per_region=True),
        Block(
            "Box head", ("RoIAlign",), "K scores and K×4 offsets", "scores", "head", True, ("Head class", "Head box")
        ),
        *final_blocks("Box head"),
    )
)


@dataclass(frozen=True)
class _BoxHead:
    heads: RoIHeads
    pooler: MultiScaleRoIAlign
    features: dict[str, Tensor]
    image_sizes: list[tuple[int, int]]
    aligns_itself: bool

    @torch.inference_mode()
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        boxes = next(iter(self.features.values())).new_tensor(input_boxes)
        batches = []
        for start in range(0, max(len(boxes), 1), _REGIONS_AT_ONCE):
            if progress and start:
                progress(start / len(boxes))
            pooled = self._pool(boxes[start : start + _REGIONS_AT_ONCE])
            batches.append(self.heads.box_predictor(self.heads.box_head(pooled)))
        logits, offsets = (torch.cat(parts) for parts in zip(*batches, strict=True))
        return frozen(logits), frozen(offsets.unflatten(1, (-1, 4)))

    @torch.inference_mode()
    def activations(self, input_box: np.ndarray) -> tuple[Activation, Activation]:
        pooled, layers = self._pool(next(iter(self.features.values())).new_tensor(input_box[None])), self.heads.box_head
        hidden = layers(pooled)[0].float().flatten()
        return Activation("RoIAlign", frozen(pooled[0].float())), Activation(hidden_layers(layers), frozen(hidden))

    def _pool(self, boxes: Tensor) -> Tensor:
        if self.aligns_itself:
            return roi_align.align(self.pooler, self.features, boxes)
        return self.pooler(self.features, [boxes], self.image_sizes)


class FasterRcnnDetector(FpnDetector):
    network_class = FasterRCNN
    replayed = ((RegionProposalNetwork, "filter_proposals"), (RoIHeads, "postprocess_detections"))
    offsets_layer = "rpn.head.bbox_pred.weight"
    rival = "fast-rcnn"
    about_losses = (
        "Training lowers the sum of four terms: class and box, for the RPN and for the head. "
        "Each is taken over a random batch of anchors or regions."
    )
    draws_batches = True

    @classmethod
    def describe(cls, network: FasterRCNN, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        rpn, heads = network.rpn.eval(), network.roi_heads
        defaults = Settings(
            top_k=rpn.pre_nms_top_n(),
            proposal_floor=rpn.score_thresh,
            proposal_nms_iou=rpn.nms_thresh,
            max_proposals=rpn.post_nms_top_n(),
            score_floor=heads.score_thresh,
            nms_iou=heads.nms_thresh,
            max_detections=heads.detections_per_img,
        )
        return ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.ANCHOR,
            head_steps=rpn_steps(),
            class_names=class_names,
            first_label=1,
            defaults=defaults,
            input_size=network.transform.min_size[-1],
            anchor_rule=iou_rule(rpn),
        )

    @classmethod
    def builder_of(cls, tensors: dict[str, Tensor]) -> str:
        if "backbone.body.0.0.weight" in tensors:
            return "fasterrcnn_mobilenet_v3_large_fpn"
        kind = "maskrcnn" if any(name.startswith("roi_heads.mask_") for name in tensors) else "fasterrcnn"
        return f"{kind}_resnet50_fpn" + "_v2" * ("roi_heads.box_head.0.0.weight" in tensors)

    @classmethod
    def checkpoint_labels(cls, checkpoint: Checkpoint) -> int:
        return checkpoint.outputs("roi_heads.box_predictor.cls_score.weight")

    @classmethod
    def anchor_owner(cls, network: Any) -> Any:
        return network.rpn

    @classmethod
    def build(cls, checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
        return super().build(checkpoint, replace(assumed, builder=assumed.builder.replace("maskrcnn", "fasterrcnn")))

    @classmethod
    @torch.no_grad()
    def adopt(cls, network: FasterRCNN) -> int:
        heads = network.roi_heads
        for name in [name for name in heads._modules if name.startswith(("mask_", "keypoint_"))]:
            setattr(heads, name, None)
        pooled = next(network.parameters()).new_zeros(1, network.backbone.out_channels, *heads.box_roi_pool.output_size)
        return heads.box_predictor(heads.box_head(pooled))[0].shape[-1]

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        rpn, info = self.network.rpn, self.info
        run = self.run_backbone(pixels, input_size, rpn.anchor_generator)
        logits, offsets = rpn.head(list(run.features.values()))
        coder = delta_coder(rpn.box_coder)
        output = DenseOutput(run.transform, run.grid, _by_anchor(logits, 1), _by_anchor(offsets, 4), coder)
        box_head, pooling = self._second_stage(run)
        head = RegionHead(
            run.transform,
            NetworkProposer(output, rpn.min_size),
            HeadCache(box_head, len(run.grid), len(info.class_names)),
            delta_coder(self.network.roi_heads.box_coder),
            pooling,
            info.defaults.score_floor,
        )
        trace = Trace(info, run.transform, run.input_pixels, run.grid.levels, run.watch.laps, head)
        trace.replay(wait=False)
        run.watch.lap("proposals")
        trace.replay(progress=progress)
        run.watch.lap("head")
        return trace

    def _second_stage(self, run: BackbonePass) -> tuple[_BoxHead, Pooling]:
        # The pooler keeps the scales that it infers from its first photo, so each photo gets its own.
        heads, sizes = self.network.roi_heads, run.images.image_sizes
        pooler = copy.copy(heads.box_roi_pool)
        one_channel = {name: level[:, :1] for name, level in run.features.items()}
        pooler(one_channel, [torch.empty(0, 4, device=self.device)], sizes)
        pooling = Pooling(
            "align",
            pooler.output_size[0],
            pooler.sampling_ratio,
            tuple(index for index, name in enumerate(run.features) if name in pooler.featmap_names),
            tuple(pooler.scales),
            pooler.canonical_scale,
            pooler.canonical_level,
        )
        return _BoxHead(heads, pooler, run.features, sizes, self.fused and self.device.type == "cpu"), pooling

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        refuse_own_loss(self)
        return four_losses(self.network, trace, targets, seed, progress)

    def conv_head(self, level: int) -> ConvHead | None:
        parts = [getattr(self.network.rpn.head, name, None) for name in ("conv", "cls_logits", "bbox_pred")]
        return ConvHead(*(kernel_sizes(part) for part in parts if part is not None)) if None not in parts else None

    def anchor_sizes(self) -> AnchorSet | None:
        return anchor_sizes_of(self.network.rpn.anchor_generator)

    def settings_code(self, settings: Settings, input_size: int) -> str:
        thresholds = {
            "rpn_pre_nms_top_n_test": settings.top_k,
            "rpn_score_thresh": settings.proposal_floor,
            "rpn_nms_thresh": settings.proposal_nms_iou,
            "rpn_post_nms_top_n_test": settings.max_proposals,
            "box_score_thresh": settings.score_floor,
            "box_nms_thresh": settings.nms_iou,
            "box_detections_per_img": settings.max_detections,
        }
        return keywords_text(self.size_keywords(input_size) | thresholds)


def _by_anchor(maps: list[Tensor], width: int) -> np.ndarray:
    """Levels of 1×(k·width)×H×W as A×width."""
    return frozen(torch.cat([level[0].permute(1, 2, 0).reshape(-1, width) for level in maps]))
