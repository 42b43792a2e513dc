"""The pixels under a painter, for the compiled loops to draw on. Lengths here are in screen pixels."""

from typing import Self

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

from detviz.ops import raster
from detviz.ui.widgets.pictures import words_of

SOLID = (1 << 30, 1 << 30)


class Surface:
    def __init__(self, image: QImage) -> None:
        self.pixels, self.ratio = words_of(image), image.devicePixelRatio()
        self._image = image

    @classmethod
    def under(cls, painter: QPainter) -> Self | None:
        """None in an export to SVG, and until the loops have been compiled: Qt draws instead."""
        device = painter.device()
        return cls(device) if isinstance(device, QImage) and raster.paint_cells.is_ready else None

    def outlines(
        self, boxes: np.ndarray, view: np.ndarray, width: float, word: np.uint32, dashes: tuple[int, int] = SOLID
    ) -> None:
        """`view` takes the boxes to the screen: the scale along x and y, then the shift."""
        pattern = (self._whole(length) for length in dashes)
        raster.paint_outlines(self.pixels, _single(boxes), view * self.ratio, self._whole(width), word, *pattern)

    def density(self, boxes: np.ndarray, view: np.ndarray, shades: np.ndarray) -> None:
        raster.paint_density(self.pixels, _single(boxes), view * self.ratio, self._whole(1), shades)

    def sprites(self, corners: np.ndarray, sprite: QImage) -> None:
        raster.paint_sprites(self.pixels, np.ascontiguousarray(corners * self.ratio, np.float64), words_of(sprite))

    def stretched(self, image: QImage, place: QRectF, clip: QRectF) -> None:
        """A 32-bit image, a flat square to each of its pixels."""
        seen, (height, width) = place.intersected(clip), self.pixels.shape
        left, columns = self._nearest(seen.left(), seen.right(), width, place.left(), place.width(), image.width())
        top, rows = self._nearest(seen.top(), seen.bottom(), height, place.top(), place.height(), image.height())
        raster.paint_cells(self.pixels, left, top, words_of(image), columns, rows)

    def _nearest(
        self, start: float, end: float, limit: int, origin: float, length: float, cells: int
    ) -> tuple[int, np.ndarray]:
        """Along one axis: the first pixel that is covered, and the cell at the centre of each."""
        first, last = (min(max(int(edge * self.ratio + 0.5), 0), limit) for edge in (start, end))
        places = ((np.arange(first, last) + 0.5) / self.ratio - origin) * (cells / (length or 1))
        return first, np.minimum(np.maximum(places.astype(np.int64), 0), cells - 1)

    def _whole(self, length: float) -> int:
        return max(1, int(length * self.ratio + 0.5))


def _single(boxes: np.ndarray) -> np.ndarray:
    """One type and layout, so that nothing is compiled in the middle of a frame."""
    return np.require(boxes, np.float32, ["C", "W", "A"])
