"""Records Fast R-CNN."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

from detviz.detectors.fast_rcnn.network import FastRCNN
from detviz.detectors.searching import SEARCH, search_defaults, search_trace
from detviz.detectors.torchvision.base import TorchDetector, backbone_of
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.layers import hidden_layers
from detviz.detectors.torchvision.region_losses import drawn_batch, head_terms, with_labelled_boxes
from detviz.detectors.weights import ModelSpec
from detviz.ops.assignment import IouRule
from detviz.pipeline.architecture import BACKBONE, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Activation, Backbone
from detviz.pipeline.level import Level
from detviz.pipeline.losses import Examples, Losses
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.region_head import Pooling
from detviz.pipeline.steps import search_steps
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_RULE = IouRule(0.5, 0.5, None)
_BATCH, _POSITIVE_SHARE = 128, 0.25
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        SEARCH,
        Block("RoIPool", (BACKBONE.name, SEARCH.name), "C×bins×bins features", "roi", "head", per_region=True),
        Block("Box head", ("RoIPool",), "K scores and K×4 offsets", "scores", "head", True, ("Head class", "Head box")),
        *final_blocks("Box head"),
    )
)


@dataclass(frozen=True)
class _PoolingHead:
    network: FastRCNN
    features: Tensor

    @torch.inference_mode()
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        logits, offsets = self.network.head(self.network.pool(self.features, [self.features.new_tensor(input_boxes)]))
        return frozen(logits), frozen(offsets)

    @torch.inference_mode()
    def activations(self, input_box: np.ndarray) -> tuple[Activation, Activation]:
        pooled, layers = (
            self.network.pool(self.features, [self.features.new_tensor(input_box[None])]),
            self.network.head.layers,
        )
        hidden = frozen(layers(pooled)[0].float())
        return Activation("RoIPool", frozen(pooled[0].float())), Activation(hidden_layers(layers), hidden)


class FastRcnnDetector(TorchDetector):
    block_of_module = MappingProxyType({"backbone": "Backbone", "head": "Box head"})
    about_losses = (
        "Training lowers the sum of two terms, class and box, over a random batch of regions. "
        "Selective search has no weights, and so no loss."
    )
    draws_batches = True

    def __init__(self, network: FastRCNN, spec: ModelSpec, title: str, device: torch.device) -> None:
        info = ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.REGION,
            head_steps=search_steps(),
            class_names=("background", *spec.class_names),
            first_label=1,
            defaults=search_defaults(spec),
            input_size=spec.min_size,
        )
        super().__init__(network, info, device)

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        network, watch = self.network, self.stopwatch()
        images, transform, seen = self.prepare(network.transform, pixels, input_size)
        watch.lap("resize")
        features, stride = network.backbone(images.tensors), network.stride
        watch.lap("backbone")
        levels, head = (Level("Map", frozen(features[0]), (stride, stride)),), _PoolingHead(network, features)
        pooling = Pooling("pool", network.pool_size, 0, (0,), (1 / stride,), receptive_field=network.receptive_field)
        return search_trace(self, pixels, transform, seen, levels, head, pooling, watch, progress)

    def backbone(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Backbone:
        return backbone_of(self, trace, pixels, progress)

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        head = trace.region_head
        assert head is not None
        sources, boxes = with_labelled_boxes(head, np.arange(len(head.priors)), targets)
        regions = Examples("region", sources, boxes, _RULE.assign(boxes, targets.input_boxes))
        origin = ", from selective search's and the labelled boxes"
        batch, drawn = drawn_batch(regions, _BATCH, _POSITIVE_SHARE, np.random.default_rng(seed), seed, origin)
        return Losses(targets, head_terms(head, batch, targets, drawn, progress))
