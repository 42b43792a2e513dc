"""What the detectors that run on torch share: a private, fused network, its input transform and its fingerprint."""

import copy
import hashlib
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import nn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detviz.detectors.base import Detector, Stopwatch
from detviz.detectors.cpu import fusing, resizing
from detviz.detectors.torchvision.counting import count_weights
from detviz.detectors.torchvision.devices import as_tensor, has_fast_bfloat16
from detviz.detectors.torchvision.layers import record_backbone
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Backbone
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform


class TorchDetector(Detector):
    """A network in evaluation mode that detviz owns."""

    network: Any
    device: torch.device
    is_from_file = False
    predictors: tuple[str, ...] = ("cls_logits", "bbox_pred", "bbox_reg", "bbox_ctrness")
    """How the names of the layers that give scores and offsets end. Those stay in float32."""
    block_of_module: Mapping[str, str] = MappingProxyType({})
    """The block that each of the network's modules belongs to."""

    def __init__(self, network: nn.Module, info: ModelInfo, device: torch.device) -> None:
        network = network.eval().requires_grad_(False).to(device, torch.float32)
        self.fused = fusing.is_stock(network)
        self.network = fusing.fuse(network) if self.fused else network
        self.info = info
        self.device = device

    def use_bfloat16(self) -> None:
        """Trade the third digit of the results for speed. There is no way back."""
        if not self.fused:
            raise InputError(f"{self.info.title} has modules or hooks of its own, so it runs in float32 only")
        if not has_fast_bfloat16(self.device):  # emulated, it takes ten times as long as float32
            return
        fusing.lower_precision(self.network, torch.bfloat16, self.predictors)
        self.precision = "bfloat16"
        vars(self).pop("fingerprint", None)

    def count_weights(self) -> dict[str, int]:
        return count_weights(self.network, self.block_of_module)

    def stopwatch(self) -> Stopwatch:
        return (
            Stopwatch() if self.device.type == "cpu" else Stopwatch(partial(torch.accelerator.synchronize, self.device))
        )

    @cached_property
    def fingerprint(self) -> Hashable:
        if not self.is_from_file:  # a live module's results also depend on its Python code, which no digest covers
            return super().fingerprint
        digest = hashlib.sha256(repr((self.info, self.network, self.device.type, torch.__version__)).encode())
        for module in self.network.modules():
            digest.update(repr({k: v for k, v in vars(module).items() if _is_plain(v) and k[0] != "_"}).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def prepare(
        self, transform: GeneralizedRCNNTransform, pixels: np.ndarray, input_size: int
    ) -> tuple[ImageList, ImageTransform, np.ndarray]:
        """The model's own normalising, resizing and padding: the batch of one, its geometry, and pixels to look at."""
        height, width = pixels.shape[:2]
        transform = copy.copy(transform)
        transform.max_size = round(transform.max_size * input_size / transform.min_size[-1])
        transform.min_size = (input_size,)
        if transform.fixed_size is None and _is_too_thin(width, height, transform.max_size):
            raise InputError(f"at {width}×{height} it is too thin: resized for the model, no row or column is left")
        if type(transform) is GeneralizedRCNNTransform:
            images = resizing.transformed(transform, pixels)
        else:
            images, _ = transform([as_tensor(pixels, self.device)])
        shown = resizing.as_seen(transform, images.tensors)
        layout = torch.channels_last if self.fused else torch.contiguous_format
        images.tensors = images.tensors.to(self.device).contiguous(memory_format=layout)
        (resized_height, resized_width), (*_, padded_height, padded_width) = images.image_sizes[0], images.tensors.shape
        sizes = (width, height), (resized_width, resized_height), (padded_width, padded_height)
        return images, ImageTransform(*sizes), shown

    @torch.inference_mode()
    def prepare_at(self, pixels: np.ndarray, size: tuple[int, int]) -> torch.Tensor:
        """The batch of one, with the photo resized to (width, height)."""
        transform = copy.copy(self.network.transform)
        transform.fixed_size = size
        return self.prepare(transform, pixels, min(size))[0].tensors


def backbone_of(detector: TorchDetector, trace: Trace, pixels: np.ndarray, progress: Progress | None) -> Backbone:
    """For a network with torchvision's `transform` and `backbone`, whose `body` is what lies before any neck."""
    body = getattr(detector.network.backbone, "body", detector.network.backbone)
    return record_backbone([body], lambda: body(detector.prepare_at(pixels, trace.transform.resized)), progress)


def _is_too_thin(width: int, height: int, max_size: int) -> bool:
    return min(width, height) * (max_size / max(width, height)) < 1


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number)
