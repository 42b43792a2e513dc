"""How torchvision labels examples for training, read from a loaded network."""

from typing import Any

from detviz.detectors.torchvision.base import TorchDetector
from detviz.errors import InputError
from detviz.ops.assignment import IouRule

_TRAINING_METHODS = (
    "compute_loss",
    "assign_targets_to_anchors",
    "assign_targets_to_proposals",
    "select_training_samples",
    "subsample",
)


def iou_rule(owner: Any) -> IouRule:
    matcher = owner.proposal_matcher
    return IouRule(matcher.low_threshold, matcher.high_threshold, "ties" if matcher.allow_low_quality_matches else None)


def refuse_own_loss(detector: TorchDetector) -> None:
    for part in detector.network.modules():
        for name in _TRAINING_METHODS:
            method = getattr(part, name, None)
            if method and not getattr(method, "__module__", "").startswith("torchvision."):
                raise InputError(
                    f"{detector.info.title}: its {type(part).__name__} has its own {name}, "
                    "and detviz works out only torchvision's labels and losses"
                )
