"""Arrays as Qt images."""

import math
from functools import cache, lru_cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QRectF
from PySide6.QtGui import QImage

_GLOW_OPACITIES = 0.9 * np.minimum(1, np.arange(256) / 110) ** 1.5
_MOST_GLOW = 0.4  # the mean opacity, so that the photo still shows under an even map


def rgb_image(pixels: np.ndarray) -> QImage:
    """A copy of H×W×3 uint8, in the format that Qt draws fastest."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    view = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


def argb_view(words: np.ndarray) -> QImage:
    """H×W premultiplied uint32, not copied: the array must outlive the image."""
    return QImage(words.data, words.shape[1], words.shape[0], QImage.Format.Format_ARGB32_Premultiplied)


def argb_image(words: np.ndarray) -> QImage:
    """A copy of H×W premultiplied uint32."""
    words = np.ascontiguousarray(words)
    return argb_view(words).copy()


def words_of(image: QImage) -> np.ndarray:
    """A 32-bit image's own pixels, H×W: the image must outlive the array."""
    return np.frombuffer(image.bits(), np.uint32).reshape(image.height(), image.width())


def blank_image(width: float, height: float, ratio: float, opaque: bool = False) -> QImage:
    """Of a size in screen pixels. Transparent, or black."""
    kind = QImage.Format.Format_RGB32 if opaque else QImage.Format.Format_ARGB32_Premultiplied
    image = QImage(max(1, math.ceil(width * ratio)), max(1, math.ceil(height * ratio)), kind)
    image.setDevicePixelRatio(ratio)
    image.fill(0)
    return image


def png_bytes(image: QImage) -> bytes:
    return _encoded(image, "png")


def marked_picture(image: QImage, marker: str, suffix: str = "png") -> bytes:
    """A file's content with `marker` among its metadata. Empty where Qt cannot write that format."""
    marked = QImage(image)
    marked.setText("Software", marker)
    return _encoded(marked, suffix)


def _encoded(image: QImage, suffix: str) -> bytes:
    buffer = QBuffer()
    image.save(buffer, suffix)  # type: ignore[call-overload]
    return bytes(buffer.data().data())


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
    steps = (values - low) * (255 / (high - low or 1))
    np.fmin(np.fmax(steps, 0, out=steps), 255, out=steps)  # these two turn NaN to 0
    image = QImage(values.shape[1], values.shape[0], QImage.Format.Format_ARGB32_Premultiplied)
    _heat_words(opacity).take(steps.astype(np.intp, order="C"), out=words_of(image), mode="clip")
    return image


def glow_image(shares: np.ndarray) -> QImage:
    """Heat from 0 to 1 that fades out towards 0, for a map that is bright in few places."""
    steps = np.fmin(np.fmax(255 * shares, 0), 255).astype(np.intp, order="C")
    opacities = _GLOW_OPACITIES * _MOST_GLOW / max(_MOST_GLOW, _GLOW_OPACITIES[steps].mean())
    image = QImage(shares.shape[1], shares.shape[0], QImage.Format.Format_ARGB32_Premultiplied)
    premultiplied(heat_colours(), opacities).take(steps, out=words_of(image), mode="clip")
    return image


def fitted(width: float, height: float, room: QRectF) -> QRectF:
    """The largest rectangle of this shape that is centred in `room`."""
    scale = min(room.width() / width, room.height() / height)
    rectangle = QRectF(0, 0, width * scale, height * scale)
    rectangle.moveCenter(room.center())
    return rectangle
