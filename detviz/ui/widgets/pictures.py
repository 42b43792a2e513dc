"""Arrays as Qt images."""

from functools import cache, lru_cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage


def rgb_image(pixels: np.ndarray) -> QImage:
    """A copy of H×W×3 uint8, in the format that Qt draws fastest."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    view = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


def argb_view(words: np.ndarray) -> QImage:
    """H×W premultiplied uint32, not copied: the array must outlive the image."""
    return QImage(words.data, words.shape[1], words.shape[0], QImage.Format.Format_ARGB32_Premultiplied)


@cache
def heat_colours() -> np.ndarray:
    """256×3, dark to bright."""
    return np.asarray(pg.colormap.get("inferno").getLookupTable(nPts=256, alpha=False))


def premultiplied(colours: np.ndarray, alpha: np.ndarray | float) -> np.ndarray:
    """…×3 RGB at an opacity from 0 to 1, as the words of `argb_view`."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    channels = (np.uint32(alpha * channel) << shift for channel, shift in ((blue, 0), (green, 8), (red, 16), (255, 24)))
    return np.asarray(sum(channels), np.uint32)


@lru_cache(maxsize=8)
def _heat_words(opacity: float) -> np.ndarray:
    return premultiplied(heat_colours(), opacity)


def heat_image(values: np.ndarray, low: float, high: float, opacity: float = 1.0) -> QImage:
    """Qt blends an opacity that is in the pixels three times as fast as the painter's."""
    steps = np.fmin(np.fmax((values - low) * (255 / (high - low or 1)), 0), 255)  # these two turn NaN to 0
    words = _heat_words(opacity).take(steps.astype(np.uint8, order="C"))
    return argb_view(words).copy()


def fitted(width: float, height: float, room: QRectF) -> QRectF:
    """The largest rectangle of this shape that is centred in `room`."""
    scale = min(room.width() / width, room.height() / height)
    rectangle = QRectF(0, 0, width * scale, height * scale)
    rectangle.moveCenter(room.center())
    return rectangle
