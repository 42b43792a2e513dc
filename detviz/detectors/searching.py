"""Records R-CNN and Fast R-CNN, the two families that start from selective search."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from detviz.detectors import selective_search
from detviz.detectors.base import Detector, Stopwatch, as_tensor, frozen
from detviz.detectors.region_networks import RCNN, FastRCNN
from detviz.detectors.weights import ModelSpec
from detviz.ops.coding import DeltaCoder
from detviz.pipeline.geometry import Frame, Level
from detviz.pipeline.head import BoxHead, HeadCache, Pooling, Progress, Warping
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.proposals import SearchProposer
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import TwoStageTrace

_REGIONS = 2000
_BAND = 512
_ALL_REGIONS = 100_000
_CROPS_AT_ONCE = 32


class _SearchingDetector(Detector):
    def _search_and_score(
        self, pixels: np.ndarray, frame: Frame, head: BoxHead, watch: Stopwatch, progress: Progress | None
    ) -> tuple[SearchProposer, HeadCache]:
        regions = selective_search.propose(pixels, _ALL_REGIONS)
        proposer = SearchProposer(frame, regions, partial(selective_search.segments, pixels))
        watch.lap("proposals")
        cache = HeadCache(head, len(regions), len(self.info.class_names))
        cache.compute(proposer.propose(self.info.defaults).kept.sources, proposer.input_boxes, progress)
        watch.lap("head")
        return proposer, cache


def _defaults(spec: ModelSpec) -> Settings:
    return Settings(max_proposals=_REGIONS, score_floor=spec.score_floor, nms_iou=spec.nms_iou)


@dataclass(frozen=True)
class _PoolingHead:
    network: FastRCNN
    features: Tensor

    @torch.inference_mode()
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        logits, offsets = self.network.head(self.network.pool(self.features, [self.features.new_tensor(input_boxes)]))
        return frozen(logits), frozen(offsets)


class FastRcnnDetector(_SearchingDetector):
    def __init__(self, network: FastRCNN, spec: ModelSpec, title: str, device: torch.device) -> None:
        stages = ("input", "features", "proposals", "roi", "scores", "nms", "detections")
        names = ("background", *spec.class_names)
        super().__init__(
            network, ModelInfo(title, "fast-rcnn", stages, names, 1, _defaults(spec), spec.min_size), device
        )

    def _trace(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> TwoStageTrace:
        network, watch = self.network, Stopwatch(self.device)
        images, frame, input_pixels = self._prepare(network.transform, pixels, input_size)
        watch.lap("resize")
        features = network.backbone(images.tensors)
        watch.lap("backbone")
        proposer, cache = self._search_and_score(pixels, frame, _PoolingHead(network, features), watch, progress)
        levels = (Level("Map", frozen(features[0]), (network.stride, network.stride)),)
        pooling = Pooling(
            "pool", network.pool_size, 0, (0,), (1 / network.stride,), receptive_field=network.receptive_field
        )
        coder = DeltaCoder(network.box_weights)
        return TwoStageTrace(self.info, frame, input_pixels, levels, watch.laps, proposer, cache, coder, pooling)


@dataclass(frozen=True)
class _WarpingHead:
    network: RCNN
    image: Tensor

    def _warp(self, input_boxes: np.ndarray) -> Tensor:
        return self.network.warp_batch(self.image[None], self.image.new_tensor(input_boxes)[None])

    @torch.inference_mode()
    def crops(self, input_boxes: np.ndarray) -> np.ndarray:
        return _as_pixels(self._warp(input_boxes))

    @torch.inference_mode()
    def features(self, input_boxes: np.ndarray, progress: Progress | None) -> np.ndarray:
        batches = []
        for start in range(0, len(input_boxes), _CROPS_AT_ONCE):
            if progress:
                progress(start / len(input_boxes))
            batches.append(self.network.embed(self._warp(input_boxes[start : start + _CROPS_AT_ONCE])))
        return frozen(torch.cat(batches))

    @torch.inference_mode()
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        features = self.image.new_tensor(self.features(input_boxes, progress))
        return frozen(self.network.svm(features)), frozen(self.network.regressor(features).unflatten(1, (-1, 4)))


def _as_pixels(images: Tensor) -> np.ndarray:
    return frozen(images.movedim(-3, -1).mul(255).round().clamp(0, 255).byte().contiguous())


class RcnnDetector(_SearchingDetector):
    def __init__(self, network: RCNN, spec: ModelSpec, title: str, device: torch.device) -> None:
        stages = ("input", "proposals", "warp", "scores", "nms", "detections")
        info = ModelInfo(
            title, "rcnn", stages, spec.class_names, 0, _defaults(spec), spec.max_size, spec.confidence, True
        )
        super().__init__(network, info, device)

    @torch.inference_mode()
    def warping(self, pixels: np.ndarray) -> tuple[Frame, Warping]:
        """The way to crops and features of any boxes on a photo, without the cost of a trace."""
        frame, _, warping = self._resize(pixels, self.info.input_size)
        return frame, warping

    def _resize(self, pixels: np.ndarray, input_size: int) -> tuple[Frame, _WarpingHead, Warping]:
        """Here `input_size` caps the longer side: crops are cut from the photo itself, which is never enlarged."""
        network, (height, width) = self.network, pixels.shape[:2]
        scale = min(1, input_size / max(height, width))
        resized = (max(1, round(width * scale)), max(1, round(height * scale)))
        # The filter runs along the rows first, so a large photo can become floats a band at a time.
        bands = (as_tensor(pixels[top : top + _BAND], self.device)[None] for top in range(0, height, _BAND))
        shrink = partial(functional.interpolate, mode="bilinear", antialias=True)
        image = shrink(torch.cat([shrink(band, (band.shape[2], resized[0])) for band in bands], 2), resized[::-1])[0]
        head = _WarpingHead(network, image)
        warping = Warping(network.crop_size, network.context, network.ridge_lambda, head.crops, head.features)
        return Frame((width, height), resized, resized), head, warping

    def _trace(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> TwoStageTrace:
        watch = Stopwatch(self.device)
        frame, head, warping = self._resize(pixels, input_size)
        watch.lap("resize")
        proposer, cache = self._search_and_score(pixels, frame, head, watch, progress)
        coder, seen = DeltaCoder(self.network.box_weights), _as_pixels(head.image)
        return TwoStageTrace(self.info, frame, seen, (), watch.laps, proposer, cache, coder, warping)
