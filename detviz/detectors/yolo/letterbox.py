"""Fits a photo to a network's input, pixel for pixel as Ultralytics does. Imports no torch."""

from dataclasses import replace

import numpy as np

from detviz.pipeline.transform import ImageTransform

GREY = 114


def letterbox(
    pixels: np.ndarray, room: tuple[int, int], stride: int | None = None, centred: bool = True
) -> tuple[ImageTransform, np.ndarray]:
    """Scale a photo to fit a (width, height), and pad it: to all of that room, or only to a multiple of `stride`."""
    import cv2

    photo = pixels.shape[1], pixels.shape[0]
    scale = min(room[0] / photo[0], room[1] / photo[1])
    width, height = (max(1, round(side * scale)) for side in photo)
    across, down = (spare % stride if stride else spare for spare in (room[0] - width, room[1] - height))
    left, top = (across // 2, down // 2) if centred else (0, 0)
    canvas = cv2.copyMakeBorder(
        stretch(pixels, (width, height))[1],
        top,
        down - top,
        left,
        across - left,
        cv2.BORDER_CONSTANT,
        value=(GREY,) * 3,
    )
    padded = width + across, height + down
    return ImageTransform(photo, (width, height), padded, (left, top), f"grey {GREY}: a letterbox"), canvas


def as_undone(transform: ImageTransform) -> ImageTransform:
    """The letterbox that `predict` takes its boxes back through, which it works out afresh from the input's size.

    Where the shorter side was rounded down and needs no padding, that makes the longer side a pixel or two short.
    """
    scale = min(full / side for full, side in zip(transform.padded, transform.photo, strict=True))
    width, height = (max(1, round(side * scale)) for side in transform.photo)
    offset = (transform.padded[0] - width) // 2, (transform.padded[1] - height) // 2
    return replace(transform, resized=(width, height), offset=offset)


def stretch(pixels: np.ndarray, size: tuple[int, int]) -> tuple[ImageTransform, np.ndarray]:
    import cv2

    resized = cv2.resize(np.ascontiguousarray(pixels), size, interpolation=cv2.INTER_LINEAR)
    return ImageTransform((pixels.shape[1], pixels.shape[0]), size, size), resized


def as_grey(pixels: np.ndarray) -> np.ndarray:
    """For a network with one input channel. The result still has three, all alike."""
    import cv2

    return cv2.cvtColor(cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
