"""What torchvision's one-stage detectors share: their thresholds, and a head that answers at every prior."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.stock import BackbonePass, StockDetector
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Trace

_KEYWORDS = {
    "top_k": "topk_candidates",
    "score_floor": "score_thresh",
    "nms_iou": "nms_thresh",
    "max_detections": "detections_per_img",
}


def one_stage_defaults(network: Any) -> Settings:
    return Settings(**{name: getattr(network, keyword) for name, keyword in _KEYWORDS.items()})


def one_stage_keywords(settings: Settings) -> dict[str, float]:
    return {keyword: getattr(settings, name) for name, keyword in _KEYWORDS.items()}


@torch.inference_mode()
def one_stage_trace(
    detector: StockDetector,
    pixels: np.ndarray,
    input_size: int,
    output_of: Callable[[BackbonePass, dict[str, np.ndarray]], DenseOutput],
) -> Trace:
    """`output_of` is given the head's A×… arrays, under torchvision's names."""
    run = detector.run_backbone(pixels, input_size, detector.network.anchor_generator)
    raw = {name: frozen(values[0]) for name, values in detector.network.head(list(run.features.values())).items()}
    trace = Trace(detector.info, run.transform, run.input_pixels, run.grid.levels, run.watch.laps, output_of(run, raw))
    trace.replay()
    run.watch.lap("head")
    return trace


@torch.no_grad()
def count_labels(network: Any) -> int:
    like, channels = next(network.parameters()), network.backbone.out_channels
    levels = [like.new_zeros(1, channels, 2, 2) for _ in network.anchor_generator.sizes]
    return network.head(levels)["cls_logits"].shape[-1]
