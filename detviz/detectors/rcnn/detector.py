"""Records R-CNN."""

from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from detviz.detectors.rcnn.network import RCNN
from detviz.detectors.searching import SEARCH, search_defaults, search_trace
from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.torchvision.devices import as_tensor, frozen
from detviz.detectors.weights import ModelSpec
from detviz.ops import selective_search
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Activation
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.region_head import Warping
from detviz.pipeline.settings import INPUT_SIZE, MARGIN_RANGE
from detviz.pipeline.steps import search_steps
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

_BAND = 512
_CROPS_AT_ONCE = 32
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        SEARCH,
        Block("Warp", (RESIZE.name, SEARCH.name), "a 3×S×S crop", "warp", "head", per_region=True),
        Block("CNN", ("Warp",), "D features", "scores", "head", per_region=True),
        Block("SVMs and regressors", ("CNN",), "K margins and K×4 offsets", "scores", "head", per_region=True),
        *final_blocks("SVMs and regressors"),
    )
)
_LONGER_SIDE = "The most that the photo's longer side may measure before regions are cut. The network runs again"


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

    def activations(self, input_box: np.ndarray) -> tuple[Activation, Activation]:
        boxes = input_box[None]
        return Activation("Warp", self.crops(boxes)[0]), Activation("the whole CNN", self.features(boxes, None)[0])

    @torch.inference_mode()
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        features = self.image.new_tensor(self.features(input_boxes, progress))
        return frozen(self.network.svm(features)), frozen(self.network.regressor(features).unflatten(1, (-1, 4)))


def _as_pixels(images: Tensor) -> np.ndarray:
    return frozen(images.movedim(-3, -1).mul(255).round().clamp(0, 255).byte().contiguous())


class RcnnDetector(TorchDetector):
    rival = "fast-rcnn"
    block_of_module = MappingProxyType(
        {"backbone": "CNN", "svm": "SVMs and regressors", "regressor": "SVMs and regressors"}
    )

    def __init__(self, network: RCNN, spec: ModelSpec, title: str, device: torch.device) -> None:
        info = ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.REGION,
            head_steps=search_steps(margins=True),
            class_names=spec.class_names,
            defaults=replace(search_defaults(spec), soft_origin=MARGIN_RANGE[0]),
            input_size=spec.max_size,
            input_parameter=replace(INPUT_SIZE, tip=_LONGER_SIDE),
            confidence=spec.confidence,
            scores_are_margins=True,
        )
        super().__init__(network, info, device)

    def propose(self, pixels: np.ndarray) -> np.ndarray:
        return selective_search.propose(pixels)

    @torch.inference_mode()
    def warping(self, pixels: np.ndarray) -> tuple[ImageTransform, Warping]:
        transform, _, warping = self._resize(pixels, self.info.input_size)
        return transform, warping

    def _resize(self, pixels: np.ndarray, input_size: int) -> tuple[ImageTransform, _WarpingHead, Warping]:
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
        return ImageTransform((width, height), resized, resized), head, warping

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        watch = self.stopwatch()
        transform, head, warping = self._resize(pixels, input_size)
        seen = _as_pixels(head.image)
        watch.lap("resize")
        return search_trace(self, pixels, transform, seen, (), head, warping, watch, progress)
