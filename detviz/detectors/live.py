"""A private copy of a user's live torchvision detector."""

import copy

import torch
from torch import nn
from torchvision.models.detection import FCOS, FasterRCNN, RetinaNet
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork

from detviz.detectors.checkpoints import require_finite
from detviz.errors import InputError

# Replay stands in for these methods, so it would misreport a model that has its own.
_REPLAYED = (
    (RegionProposalNetwork, "filter_proposals"),
    (RoIHeads, "postprocess_detections"),
    (RetinaNet, "postprocess_detections"),
    (FCOS, "postprocess_detections"),
)


def private_copy(model: nn.Module) -> nn.Module:
    """In float32 and evaluation mode, out of any parallel or compiled wrapper, and with its box head alone."""
    while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in model._modules:
        model = next(model.children())
    title = type(model).__name__
    if not isinstance(model, FasterRCNN | RetinaNet | FCOS):
        raise InputError(f"{title}: detviz traces torchvision's FasterRCNN, RetinaNet and FCOS")
    for part in model.modules():
        for kind, method in _REPLAYED:
            if isinstance(part, kind) and getattr(getattr(part, method), "__func__", None) is not getattr(kind, method):
                raise InputError(f"{title}: it has its own {method}, and detviz replays only torchvision's")
    network = copy.deepcopy(model).float().eval()
    require_finite(network.named_parameters(), title)
    network.zero_grad()
    if isinstance(network, FasterRCNN):
        for name in [name for name in network.roi_heads._modules if name.startswith(("mask_", "keypoint_"))]:
            setattr(network.roi_heads, name, None)
    return network


@torch.no_grad()
def label_count(network: FasterRCNN | RetinaNet | FCOS) -> int:
    """Found by running the head, which may be of the user's own design."""
    like, channels = next(network.parameters()), network.backbone.out_channels
    if isinstance(network, FasterRCNN):
        heads = network.roi_heads
        pooled = like.new_zeros(1, channels, *heads.box_roi_pool.output_size)
        return heads.box_predictor(heads.box_head(pooled))[0].shape[-1]
    levels = [like.new_zeros(1, channels, 2, 2) for _ in network.anchor_generator.sizes]
    return network.head(levels)["cls_logits"].shape[-1]
