"""What every adapter shares: the device, the input transform, feature maps and the stopwatch."""

import copy
import hashlib
import math
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detviz.datasets.images import read_image
from detviz.detectors import fusing, resizing
from detviz.detectors.assumptions import Assumptions
from detviz.errors import InputError
from detviz.pipeline.geometry import Frame, Level
from detviz.pipeline.head import Progress
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.trace import Trace


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.laps: dict[str, float] = {}
        self._device = device
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        now = time.perf_counter()
        self.laps[name], self._last = now - self._last, now


class Detector(ABC):
    """A network in eval mode that detviz owns, and the way to record its runs."""

    network: Any
    assumptions: Assumptions | None = None
    """What was taken for granted about a checkpoint that does not record it."""
    precision = "float32"
    is_from_file = False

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
        fusing.lower_precision(self.network, torch.bfloat16)
        self.precision = "bfloat16"
        vars(self).pop("fingerprint", None)

    def trace(
        self, image: str | PathLike[str] | np.ndarray, input_size: int | None = None, progress: Progress | None = None
    ) -> Trace:
        """Run on a photo, a path or an H×W×3 uint8 RGB array, with its shorter side resized to `input_size`."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise InputError(f"expected an H×W×3 uint8 RGB array, got {pixels.dtype} of shape {pixels.shape}")
        try:
            with torch.inference_mode():
                return self._trace(pixels, input_size or self.info.input_size, progress)
        except InputError as error:
            if pixels is image:
                raise
            raise InputError(f"{image}: {error}") from error

    @cached_property
    def fingerprint(self) -> Hashable:
        """Equal for two detectors only if they give the same results. Only a string means that in other processes."""
        if not self.is_from_file:  # a live module's results also depend on its Python code, which no digest covers
            return uuid.uuid4()
        digest = hashlib.sha256(repr((self.info, self.network, self.device.type, torch.__version__)).encode())
        for module in self.network.modules():
            digest.update(repr({k: v for k, v in vars(module).items() if _is_plain(v) and k[0] != "_"}).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    @abstractmethod
    def _trace(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace: ...

    def _prepare(
        self, transform: GeneralizedRCNNTransform, pixels: np.ndarray, input_size: int
    ) -> tuple[ImageList, Frame, np.ndarray]:
        """The model's own normalising, resizing and padding; also as pixels to look at."""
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
        frame = Frame((width, height), (resized_width, resized_height), (padded_width, padded_height))
        return images, frame, shown


def _is_too_thin(width: int, height: int, max_size: int) -> bool:
    return min(width, height) * (max_size / max(width, height)) < 1


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number)


def as_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """3×H×W in 0 to 1."""
    return torch.tensor(np.ascontiguousarray(pixels), device=device).permute(2, 0, 1).float().div_(255)


def frozen(tensor: Tensor) -> np.ndarray:
    """A read-only array, sharing the tensor's memory on a CPU."""
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()
    array.flags.writeable = False
    return array


def pyramid_levels(maps: Iterable[Tensor], frame: Frame) -> tuple[Level, ...]:
    """Name each 1×C×H×W map by its stride, which is rounded down as the anchor generator does."""
    levels: list[Level] = []
    for features in maps:
        stride = (frame.padded[0] // features.shape[-1], frame.padded[1] // features.shape[-2])
        name = f"P{round(math.log2(max(stride)))}"
        while any(level.name == name for level in levels):
            name += "′"
        levels.append(Level(name, frozen(features[0]), stride))
    return tuple(levels)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else CUDA or MPS where present."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # a device such as "meta" holds no values
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name} cannot be used: {str(error).splitlines()[0]}") from error
