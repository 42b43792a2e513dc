"""The base of every family that is one of torchvision's own detection classes."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList

from detviz.detectors.assumptions import Assumptions
from detviz.detectors.base import Stopwatch
from detviz.detectors.checkpoints import Checkpoint
from detviz.detectors.torchvision.base import TorchDetector, backbone_of
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.layers import kernel_sizes
from detviz.ops.coding import DeltaCoder
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Backbone, ConvHead
from detviz.pipeline.level import Level
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform


@dataclass(frozen=True)
class BackbonePass:
    images: ImageList
    transform: ImageTransform
    input_pixels: np.ndarray
    features: dict[str, Tensor]
    grid: PriorGrid
    watch: Stopwatch


class StockDetector(TorchDetector):
    """The class methods are how loading gets from a checkpoint or a live module to this family's network."""

    block_of_module = MappingProxyType(
        {
            "backbone": "Backbone",
            "backbone.fpn": "Feature pyramid",
            "rpn": "RPN",
            "roi_heads": "Box head",
            "head": "Head",
        }
    )
    network_class: ClassVar[type[nn.Module]]
    replayed: ClassVar[tuple[tuple[type[nn.Module], str], ...]]
    """The methods that replay stands in for. It would misreport a model that has its own."""

    @classmethod
    @abstractmethod
    def describe(cls, network: Any, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        """Of a network that is about to be fused."""

    @classmethod
    @abstractmethod
    def builder_of(cls, tensors: dict[str, Tensor]) -> str | None:
        """The catalogue's name for the builder that made these tensors, or None if they are another family's."""

    @classmethod
    @abstractmethod
    def checkpoint_labels(cls, checkpoint: Checkpoint) -> int:
        """How many labels its head has, with any background."""

    @classmethod
    @abstractmethod
    def build(cls, checkpoint: Checkpoint, assumed: Assumptions) -> nn.Module:
        """A network of the checkpoint's shapes. Its weights are loaded afterwards."""

    @classmethod
    def check(cls, checkpoint: Checkpoint, assumed: Assumptions) -> None:
        """Raise `Contradiction` where the shapes rule out an assumption that is particular to the family."""

    @classmethod
    @abstractmethod
    def adopt(cls, network: Any) -> int:
        """Ready a private copy of a live module, and count its labels by running its head, which may be the user's."""

    def run_backbone(self, pixels: np.ndarray, input_size: int, generator: Any) -> BackbonePass:
        """`generator` is the network's maker of anchors."""
        watch = self.stopwatch()
        images, transform, input_pixels = self.prepare(self.network.transform, pixels, input_size)
        watch.lap("resize")
        features = self.network.backbone(images.tensors)
        if isinstance(features, Tensor):
            features = {"0": features}
        watch.lap("backbone")
        maps = list(features.values())
        levels, per_cell = self.levels(maps, transform), tuple(generator.num_anchors_per_location())
        grid = PriorGrid(self.info.prior, frozen(generator(images, maps)[0]), levels, per_cell)
        return BackbonePass(images, transform, input_pixels, features, grid, watch)

    def backbone(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Backbone:
        return backbone_of(self, trace, pixels, progress)

    def conv_head(self, level: int) -> ConvHead | None:
        head = self.network.head
        towers = [getattr(head, name, None) for name in ("classification_head", "regression_head")]
        if None in towers:
            return None
        # Where each level has convolutions of its own, they are in a list.
        return ConvHead((), *(kernel_sizes(getattr(each, "module_list", {level: each})[level]) for each in towers))

    def levels(self, maps: list[Tensor], transform: ImageTransform) -> tuple[Level, ...]:
        """Name each 1×C×H×W map by its stride, which is rounded down as the anchor generator does."""
        levels: list[Level] = []
        for features in maps:
            stride = (transform.padded[0] // features.shape[-1], transform.padded[1] // features.shape[-2])
            name = f"P{round(math.log2(max(stride)))}"
            while any(level.name == name for level in levels):
                name += "′"
            levels.append(Level(name, frozen(features[0]), stride))
        return tuple(levels)


def delta_coder(box_coder: Any) -> DeltaCoder:
    return DeltaCoder(tuple(box_coder.weights), box_coder.bbox_xform_clip)


def keywords_text(keywords: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in keywords.items())
