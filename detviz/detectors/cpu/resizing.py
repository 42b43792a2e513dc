"""torchvision's input transform, straight from bytes: bilinear resizing reads four pixels for each that it makes."""

import math

import numpy as np
import torch
from numpy import float32
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detviz.detectors.cpu.threads import cells, in_parallel, new_map
from detviz.ops.compiled import compiled
from detviz.ops.scalars import larger, smaller


def transformed(transform: GeneralizedRCNNTransform, pixels: np.ndarray) -> ImageList:
    """What `transform` makes of H×W×3 uint8 pixels in evaluation mode, channels-last and on the CPU."""
    height, width = pixels.shape[:2]
    if transform.fixed_size is None:
        scale = min(transform.min_size[-1] / min(height, width), transform.max_size / max(height, width))
        size = (int(height * scale), int(width * scale))
    else:
        size = (transform.fixed_size[1], transform.fixed_size[0])
    padded = (math.ceil(side / transform.size_divisible) * transform.size_divisible for side in size)
    batch = new_map(torch.empty(1, dtype=torch.float32, device="cpu"), 3, *padded).zero_()
    mean, std = _statistics(transform)
    normalised = (np.arange(256, dtype=np.float32) / 255 - mean[:, None]) / std[:, None]
    source = np.ascontiguousarray(pixels).view()
    source.flags.writeable = False  # or Numba would compile once for each kind of array
    axes = (*_neighbours(height, size[0]), *_neighbours(width, size[1]))
    in_parallel(_resize, size[0], batch.numel(), source, normalised, *axes, cells(batch)[0])
    return ImageList(batch, [size])


def as_seen(transform: GeneralizedRCNNTransform, batch: Tensor) -> np.ndarray:
    """A transformed photo with its normalisation undone: H×W×3 uint8."""
    values = cells(batch.cpu())[0]
    mean, std = (np.tile(numbers * 255, values.shape[1]) for numbers in _statistics(transform))
    shown = np.empty(values.shape, dtype=np.uint8)
    _to_bytes(values.reshape(len(values), -1), std, mean, shown.reshape(len(values), -1))
    shown.flags.writeable = False
    return shown


def _statistics(transform: GeneralizedRCNNTransform) -> list[np.ndarray]:
    return [np.full(3, values, dtype=np.float32) for values in (transform.image_mean, transform.image_std)]


def _neighbours(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the two old ones around it and the second's weight, rounded as torch rounds them."""
    scale = float(np.float32(old) / np.float32(new))
    points = np.maximum(scale * (np.arange(new) + 0.5) - 0.5, 0).astype(np.float32)
    low = np.minimum(np.floor(points), old - 1)
    return np.stack([low, np.minimum(low + 1, old - 1)], axis=1).astype(np.uint32), np.minimum(points - low, 1)


@compiled()
def _resize(
    start: int,
    stop: int,
    pixels: np.ndarray,
    normalised: np.ndarray,
    rows: np.ndarray,
    downs: np.ndarray,
    columns: np.ndarray,
    rights: np.ndarray,
    resized: np.ndarray,
) -> None:
    for y in range(start, stop):
        top, bottom, down = pixels[rows[y, 0]], pixels[rows[y, 1]], downs[y]
        for x in range(len(columns)):
            a, b, right, left = columns[x, 0], columns[x, 1], rights[x], float32(1) - rights[x]
            for c in range(3):
                upper = left * normalised[c, top[a, c]] + right * normalised[c, top[b, c]]
                lower = left * normalised[c, bottom[a, c]] + right * normalised[c, bottom[b, c]]
                resized[y, x, c] = (float32(1) - down) * upper + down * lower


@compiled()
def _to_bytes(values: np.ndarray, scale: np.ndarray, shift: np.ndarray, shown: np.ndarray) -> None:
    for y in range(len(values)):
        for x in range(len(scale)):
            value = values[y, x] * scale[x] + shift[x] + float32(0.5)
            shown[y, x] = np.int32(smaller(larger(value, float32(0)), float32(255)))
