"""Records Fast R-CNN."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

from detviz.detectors.fast_rcnn.network import FastRCNN
from detviz.detectors.searching import SEARCH, search_defaults, search_trace
from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.weights import ModelSpec
from detviz.pipeline.architecture import BACKBONE, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.head import Progress
from detviz.pipeline.level import Level
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.region_head import Pooling
from detviz.pipeline.steps import search_steps
from detviz.pipeline.trace import Trace

_ARCHITECTURE = Architecture(
    (
        RESIZE,
        BACKBONE,
        SEARCH,
        Block("RoIPool", (BACKBONE.name, SEARCH.name), "C×bins×bins features", "roi", "head", per_region=True),
        Block("Box head", ("RoIPool",), "K scores and K×4 offsets", "scores", "head", per_region=True),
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


class FastRcnnDetector(TorchDetector):
    block_of_module = MappingProxyType({"backbone": "Backbone", "head": "Box head"})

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
