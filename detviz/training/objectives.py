"""Each family's loss on a batch. All read the same pass of the ResNet, so that they can train it together."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import FCOS, FasterRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import sigmoid_focal_loss

from detviz.detectors.fast_rcnn.network import FastRCNN
from detviz.detectors.rcnn.network import RCNN
from detviz.detectors.torchvision.resnet import BOX_WEIGHTS
from detviz.detectors.weights import Family
from detviz.training.targets import (
    BatchTargets,
    area,
    encode,
    match_anchors,
    match_points,
    overlaps,
    sample,
    sample_regions,
    take,
)

RPN_SAMPLES, RPN_CANDIDATES, ROI_SAMPLES, CROP_SAMPLES = 256, 800, 128, 8  # for each canvas
_UNIT_WEIGHTS = (1.0, 1.0, 1.0, 1.0)

Terms = dict[str, Tensor]


class Batch(NamedTuple):
    images: Tensor  # B×3×H×W in 0 to 1
    stages: dict[str, Tensor]  # the ResNet's maps of them
    boxes: Tensor
    classes: Tensor
    regions: Tensor


@lru_cache(maxsize=8)
def _anchor_grid(generator: AnchorGenerator, size: torch.Size, grids: tuple[torch.Size, ...], device: Any) -> Tensor:
    # Stand-in maps, because the generator would round its anchors to the real ones' bfloat16.
    maps = [torch.empty(grid, device=device) for grid in grids]
    return generator(ImageList(torch.empty(size, device=device), [tuple(size)]), maps)[0]


def _anchors(generator: AnchorGenerator, batch: Batch, levels: list[Tensor]) -> Tensor:
    grids = tuple(level.shape[-2:] for level in levels)
    return _anchor_grid(generator, batch.images.shape[-2:], grids, batch.images.device)


def _mean(losses: Tensor, counted: Tensor, among: Tensor) -> Tensor:
    """The sum of the `counted` losses, divided by how many `among` marks."""
    return losses.where(counted, 0).sum() / among.sum().clamp(min=1)


def _focal_loss(logits: Tensor, targets: BatchTargets) -> Tensor:
    is_class = targets.classes[..., None] == torch.arange(logits.shape[-1], device=logits.device)
    losses = sigmoid_focal_loss(logits.float(), (is_class & targets.positive[..., None]).float()).sum(-1)
    return _mean(losses, targets.positive | targets.negative, targets.positive)


def _box_loss(deltas: Tensor, wanted: Tensor) -> Tensor:
    return functional.smooth_l1_loss(deltas.float(), wanted, beta=1 / 9, reduction="none").sum(-1)


def region_terms(logits: Tensor, deltas: Tensor, regions: Tensor, targets: BatchTargets) -> Terms:
    """Fast R-CNN's two terms, which Faster R-CNN's head and R-CNN's fine-tuning share."""
    positive, drawn = targets.positive.flatten(), (targets.positive | targets.negative).flatten()
    labels = (targets.classes.flatten() + 1) * positive
    own_deltas = take(deltas.reshape(len(labels), -1, 4), labels[:, None])[:, 0]
    wanted = encode(targets.boxes, regions, BOX_WEIGHTS).flatten(0, 1)
    return {
        "loss_classifier": _mean(functional.cross_entropy(logits.float(), labels, reduction="none"), drawn, drawn),
        "loss_box_reg": _mean(_box_loss(own_deltas, wanted), positive, drawn),
    }


def retinanet_terms(network: RetinaNet, batch: Batch) -> Terms:
    levels = list(network.backbone.fpn(batch.stages).values())
    outputs, anchors = network.head(levels), _anchors(network.anchor_generator, batch, levels)
    matcher = network.proposal_matcher
    targets = match_anchors(batch.boxes, batch.classes, anchors, matcher.high_threshold, matcher.low_threshold)
    errors = (outputs["bbox_regression"].float() - encode(targets.boxes, anchors, _UNIT_WEIGHTS)).abs().sum(-1)
    return {
        "classification": _focal_loss(outputs["cls_logits"], targets),
        "bbox_regression": _mean(errors, targets.positive, targets.positive),
    }


def fcos_terms(network: FCOS, batch: Batch) -> Terms:
    levels = list(network.backbone.fpn(batch.stages).values())
    outputs, cells = network.head(levels), _anchors(network.anchor_generator, batch, levels)
    targets = match_points(batch.boxes, batch.classes, cells, network.center_sampling_radius)
    points, strides = (cells[:, :2] + cells[:, 2:]) / 2, cells[:, 2:3] - cells[:, :1]
    true = torch.cat([points - targets.boxes[..., :2], targets.boxes[..., 2:] - points], dim=-1) / strides
    true, predicted = true.where(targets.positive[..., None], 1), outputs["bbox_regression"].float()

    def span(distances: Tensor) -> Tensor:
        return (distances[..., 0] + distances[..., 2]) * (distances[..., 1] + distances[..., 3])

    # Both boxes hold the point, so their overlap and their hull follow from the distances alone.
    shared, hull = span(true.minimum(predicted)), span(true.maximum(predicted))
    union = span(true) + span(predicted) - shared
    giou = shared / union - (hull - union) / hull
    balance = true[..., :2].minimum(true[..., 2:]) / true[..., :2].maximum(true[..., 2:])
    centerness = functional.binary_cross_entropy_with_logits(
        outputs["bbox_ctrness"][..., 0].float(), (balance[..., 0] * balance[..., 1]).sqrt(), reduction="none"
    )
    return {
        "classification": _focal_loss(outputs["cls_logits"], targets),
        "bbox_regression": _mean(1 - giou, targets.positive, targets.positive),
        "bbox_ctrness": _mean(centerness, targets.positive, targets.positive),
    }


@torch.no_grad()
def _proposals(network: FasterRCNN, objectness: Tensor, deltas: Tensor, anchors: Tensor, size: torch.Size) -> Tensor:
    """The RPN's best boxes. In place of NMS's loop, any box that a better one overlaps becomes padding."""
    best = objectness.topk(min(RPN_CANDIDATES, len(anchors)), dim=1).indices
    boxes = network.rpn.box_coder.decode_single(take(deltas, best).flatten(0, 1), anchors[best.flatten()])
    boxes = boxes.view(*best.shape, 4)
    boxes[..., 0::2].clamp_(0, size[1])
    boxes[..., 1::2].clamp_(0, size[0])
    # Suppressed boxes still suppress here, which a looser limit than the RPN's own makes up for.
    kept = overlaps(boxes, boxes).triu_(1).amax(dim=1) <= network.rpn.nms_thresh + 0.1
    return boxes * (kept & (area(boxes) >= 1))[..., None]


def faster_rcnn_terms(network: FasterRCNN, batch: Batch) -> Terms:
    pyramid = network.backbone.fpn(batch.stages)
    levels, size = list(pyramid.values()), batch.images.shape[-2:]
    anchors = _anchors(network.rpn.anchor_generator, batch, levels)
    logits, deltas = concat_box_prediction_layers(*network.rpn.head(levels))
    logits, deltas = logits.float().view(-1, len(anchors)), deltas.float().view(-1, len(anchors), 4)
    matcher = network.rpn.proposal_matcher
    targets = match_anchors(batch.boxes, batch.classes, anchors, matcher.high_threshold, matcher.low_threshold)
    index, drawn = sample(targets.positive, targets.negative.float(), RPN_SAMPLES, 0.5)
    positive = take(targets.positive, index) & drawn
    objectness = functional.binary_cross_entropy_with_logits(take(logits, index), positive.float(), reduction="none")
    errors = _box_loss(take(deltas, index), encode(take(targets.boxes, index), anchors[index], _UNIT_WEIGHTS))

    proposals = _proposals(network, logits, deltas, anchors, size)
    regions, region_targets = sample_regions(batch.boxes, batch.classes, proposals, ROI_SAMPLES)
    heads = network.roi_heads
    maps = {name: level.float().contiguous() for name, level in pyramid.items()}
    pooled = heads.box_roi_pool(maps, list(regions), [tuple(size)] * len(regions))
    class_logits, box_deltas = heads.box_predictor(heads.box_head(pooled))
    return {
        "loss_objectness": _mean(objectness, drawn, drawn),
        "loss_rpn_box_reg": _mean(errors, positive, drawn),
        **region_terms(class_logits, box_deltas, regions, region_targets),
    }


def fast_rcnn_terms(network: FastRCNN, batch: Batch) -> Terms:
    regions, targets = sample_regions(batch.boxes, batch.classes, batch.regions, ROI_SAMPLES)
    feature_map = network.backbone.fuse(batch.stages).float().contiguous()
    logits, deltas = network.head(network.pool(feature_map, list(regions)))
    return region_terms(logits, deltas, regions, targets)


def rcnn_terms(network: RCNN, batch: Batch) -> Terms:
    """Fine-tuning. The box term, which the paper lacks, makes the features fit for the ridge regressors."""
    regions, targets = sample_regions(batch.boxes, batch.classes, batch.regions, CROP_SAMPLES)
    logits, deltas = network.softmax_head(network.embed(network.warp_batch(batch.images, regions)))
    # Few crops make a noisy gradient, which should not drown the others' in a shared ResNet.
    return {name: term / 2 for name, term in region_terms(logits, deltas, regions, targets).items()}


OBJECTIVES: dict[Family, Callable[[Any, Batch], Terms]] = {
    "faster-rcnn": faster_rcnn_terms,  # first: RoIAlign waits for the device, which has least queued now
    "retinanet": retinanet_terms,
    "fcos": fcos_terms,
    "fast-rcnn": fast_rcnn_terms,
    "rcnn": rcnn_terms,
}
