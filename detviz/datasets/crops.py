"""Square pictures of boxes, with a little of the photo around them."""

from pathlib import Path

import numpy as np
from PIL import Image

from detviz.datasets.images import image_size, read_thumbnail

Box = tuple[float, ...]


def window_around(*boxes: Box) -> Box:
    """The square that is shown."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    left, top, right, bottom = min(lefts), min(tops), max(rights), max(bottoms)
    x, y, half = (left + right) / 2, (top + bottom) / 2, max(4, 0.6 * (right - left), 0.6 * (bottom - top))
    return x - half, y - half, x + half, y + half


def read_window(path: Path, part: tuple[Box, int]) -> np.ndarray:
    """A window of the photo, at some pixels a side. No more of it is decoded than that needs."""
    longest, (window, side) = max(image_size(path)), part
    pixels = read_thumbnail(path, int(np.ceil(longest * min(1, side / (window[2] - window[0])))))
    extent = (np.array(window) * max(pixels.shape[:2]) / longest).tolist()
    return np.asarray(
        Image.fromarray(pixels).transform((side, side), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
    )
