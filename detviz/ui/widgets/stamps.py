"""Small things that recur from frame to frame, drawn once and then copied."""

from collections.abc import Callable, Hashable
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QImage, QPaintEngine, QPainter

from detviz.ui import theme
from detviz.ui.widgets.pictures import blank_image

_RASTER = QPaintEngine.Type.Raster


def paints_pixels(painter: QPainter) -> bool:
    """False in an export to SVG, where text and shapes must stay what they are."""
    return painter.paintEngine().type() == _RASTER


def pixel_ratio(painter: QPainter) -> float:
    """Device pixels to one of the painter's own: more than the screen's ratio on an enlarged slide."""
    return painter.deviceTransform().m11()


class Stamp:
    """`draw(painter, room, *what)` fills a room at the origin, and depends on `what` and the theme alone."""

    def __init__(self, draw: Callable[..., None], most_kept: int) -> None:
        self._draw = draw
        self._picture = lru_cache(most_kept)(self._make_picture)

    def __call__(self, painter: QPainter, place: QRectF, *what: Hashable) -> None:
        self.repeat(painter, [place.topLeft()], place.width(), place.height(), *what)

    def repeat(self, painter: QPainter, corners: list[QPointF], width: float, height: float, *what: Hashable) -> None:
        if paints_pixels(painter):
            picture = self.picture(width, height, pixel_ratio(painter), *what)
            for corner in corners:
                painter.drawImage(corner, picture)
            return
        for corner in corners:
            painter.save()
            painter.translate(corner)
            self._draw(painter, QRectF(0, 0, width, height), *what)
            painter.restore()

    def stretched(self, painter: QPainter, place: QRectF, size: QSizeF, *what: Hashable) -> None:
        """Drawn at `size`, and stretched over `place`: for what changes its size at every frame."""
        if paints_pixels(painter):
            painter.drawImage(place, self.picture(size.width(), size.height(), pixel_ratio(painter), *what))
        else:
            self(painter, place, *what)

    def picture(self, width: float, height: float, ratio: float, *what: Hashable) -> QImage:
        return self._picture(width, height, ratio, theme.colours(), *what)

    def _make_picture(self, width: float, height: float, ratio: float, _: theme.Colours, *what: Hashable) -> QImage:
        picture = blank_image(width, height, ratio)
        with QPainter(picture) as painter:
            self._draw(painter, QRectF(0, 0, width, height), *what)
        return picture


def stamp(most_kept: int) -> Callable[[Callable[..., None]], Stamp]:
    return lambda draw: Stamp(draw, most_kept)
