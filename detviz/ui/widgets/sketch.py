"""Drawing over a photo: positions in photo pixels, line widths and text in screen pixels."""

import math
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPen, QPolygonF, QTransform

from detviz.ops.raster import outline_density
from detviz.ui.theme import Ink
from detviz.ui.widgets.captions import MOST_TAGS, Captions
from detviz.ui.widgets.pictures import argb_view, heat_image, premultiplied
from detviz.ui.widgets.stamps import paints_pixels, stamp

_MOST_BOXES_DRAWN_SINGLY = 250
_FEW_BOXES, _MOST_COVER = 30, 0.2
_DASH, _DASH_AND_GAP = 7, 12
_HALO = QColor(0, 0, 0, 120)


class Sketch:
    """Whatever is drawn with a named ink appears in the legend."""

    def __init__(self, painter: QPainter, screen: QRectF, scale: float, shift: np.ndarray) -> None:
        self.painter = painter
        self.screen = screen
        self.scale = scale
        self.shift = shift
        self._shifts = {2: shift, 4: np.tile(shift, 2)}
        self.captions = Captions(screen)

    def to_screen(self, coordinates: np.ndarray) -> np.ndarray:
        """Convert …×2 points or …×4 boxes."""
        return coordinates * self.scale + self._shifts[coordinates.shape[-1]]

    def rectangle(self, box: np.ndarray) -> QRectF:
        (x1, y1, x2, y2), (left, top), scale = np.asarray(box).tolist(), self.shift.tolist(), self.scale
        return QRectF(left + x1 * scale, top + y1 * scale, (x2 - x1) * scale, (y2 - y1) * scale)

    def picture(self, image: QImage, box: np.ndarray, smooth: bool = False) -> None:
        self.painter.save()
        self.painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        self.painter.drawImage(self.rectangle(box), image)
        self.painter.restore()

    def heat(
        self,
        values: np.ndarray,
        box: np.ndarray,
        name: str,
        span: tuple[float, float] | None = None,
        opacity: float = 0.7,
    ) -> None:
        """An H×W map stretched over a box, a flat square to each cell, with its colour bar."""
        low, high = span or (float(values.min()), float(values.max()))
        self.picture(heat_image(values, low, high, opacity), box)
        self.captions.colour_bar = (name, low, high)

    def boxes(self, boxes: np.ndarray, ink: Ink, width: float = 2, opacity: float = 1.0, fill: float = 0.0) -> None:
        """One box or N. Wide lines get a dark halo; crowds become thin lines that add up where they coincide."""
        boxes = np.asarray(boxes).reshape(-1, 4)
        if not len(boxes):
            return
        self.captions.mention(ink)
        if width == 1 and len(boxes) > _FEW_BOXES:
            opacity = min(opacity, self._opacity_that_spares_the_photo(boxes))
        if len(boxes) > _MOST_BOXES_DRAWN_SINGLY and paints_pixels(self.painter) and outline_density.is_ready:
            self.crowd(boxes, ink, opacity)
            return
        # Dashes are laid along the whole outline, so far corners are pulled in to just off screen.
        limits = np.array([self.screen.width() + 8, self.screen.height() + 8] * 2)
        corners = np.minimum(np.maximum(self.to_screen(boxes), -8), limits).round().tolist()
        rectangles = [QRectF(x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in corners]
        self.painter.setBrush(ink.tint(fill) if fill else Qt.BrushStyle.NoBrush)
        if width >= 2:
            self.painter.setPen(QPen(_HALO, width + 2, j=Qt.PenJoinStyle.MiterJoin))
            self.painter.drawRects(rectangles)
            self.painter.setBrush(Qt.BrushStyle.NoBrush)
        if ink.dashed and width and len(boxes) > _FEW_BOXES and paints_pixels(self.painter):
            self.painter.setPen(QPen(self._stripes(ink, opacity), width, j=Qt.PenJoinStyle.MiterJoin))
        else:
            self.painter.setPen(_pen(ink, width, opacity) if width else Qt.PenStyle.NoPen)
        self.painter.drawRects(rectangles)

    def _stripes(self, ink: Ink, opacity: float) -> QBrush:
        """An upright or level line through diagonal stripes looks dashed, and costs a third as much."""
        along = np.add.outer(*[np.arange(_DASH_AND_GAP)] * 2) % _DASH_AND_GAP
        words = np.where(along < _DASH, _shades(ink, opacity)[1], np.uint32(0))
        brush = QBrush(argb_view(words).copy())
        brush.setTransform(QTransform.fromTranslate(*self.shift.round()))
        return brush

    def _opacity_that_spares_the_photo(self, boxes: np.ndarray) -> float:
        x1, y1, x2, y2 = np.ascontiguousarray(boxes.T)
        lines_per_pixel = (
            2 * (x2 - x1 + y2 - y1).sum() / max(1, self.scale * (x2.max() - x1.min()) * (y2.max() - y1.min()))
        )
        return max(0.01, round(float(_MOST_COVER / max(lines_per_pixel, _MOST_COVER)), 2))

    def ring(self, box: np.ndarray, ink: Ink) -> None:
        """An outline just outside a box, which leaves the box's own line and colour to be seen."""
        self.boxes(box + np.array([-4, -4, 4, 4]) / self.scale, ink)

    def crowd(self, boxes: np.ndarray, ink: Ink, opacity: float, units: np.ndarray | None = None) -> None:
        """Any number of outlines, each of `opacity`. `units` is the photo size of one unit of `boxes`."""
        self.captions.mention(ink)
        scale = self.scale * (np.ones(2) if units is None else units.astype(np.float64))
        size = int(self.screen.width()), int(self.screen.height())
        words = outline_density(np.array(boxes, np.float32, order="C"), scale, self.shift, *size, _shades(ink, opacity))
        self.painter.drawImage(QPointF(0, 0), argb_view(words))

    def lines(self, segments: np.ndarray, ink: Ink, width: float = 1, opacity: float = 1.0) -> None:
        """N×4 of (x1, y1, x2, y2)."""
        self.captions.mention(ink)
        self.painter.setPen(_pen(ink, width, opacity))
        ends = self.to_screen(segments.reshape(-1, 4)).reshape(-1, 2, 2)
        seen = (ends.max(axis=1) >= 0) & (ends.min(axis=1) <= [self.screen.width(), self.screen.height()])
        self.painter.drawLines([QLineF(*line) for line in ends[seen.all(axis=1)].reshape(-1, 4).tolist()])

    def grid(self, xs: np.ndarray, ys: np.ndarray, ink: Ink, width: float = 1, opacity: float = 1.0) -> None:
        self.captions.mention(ink)
        self.painter.setPen(_pen(ink, width, opacity))
        xs, ys = xs * self.scale + self.shift[0], ys * self.scale + self.shift[1]
        left, right, top, bottom = float(xs[0]), float(xs[-1]), float(ys[0]), float(ys[-1])
        upright = [QLineF(x, top, x, bottom) for x in xs[(xs >= 0) & (xs <= self.screen.width())].tolist()]
        level = [QLineF(left, y, right, y) for y in ys[(ys >= 0) & (ys <= self.screen.height())].tolist()]
        self.painter.drawLines(upright + level)

    def dots(self, points: np.ndarray, ink: Ink, size: float = 6, opacity: float = 1.0) -> None:
        """One point or N."""
        spots = self.to_screen(np.asarray(points).reshape(-1, 2))
        if not len(spots):
            return
        self.captions.mention(ink, dot=True)
        spots = spots[
            ((spots > -size) & (spots < [self.screen.width() + size, self.screen.height() + size])).all(axis=1)
        ]
        if len(spots) > _MOST_BOXES_DRAWN_SINGLY:
            self.painter.setPen(QPen(ink.tint(opacity), min(size, 3)))
            self.painter.drawPointsNp(*np.ascontiguousarray(spots.T))
        else:
            side = 2 * math.ceil(size / 2) + 4
            corners = [QPointF(x, y) for x, y in (spots - side / 2).tolist()]
            _dot.repeat(self.painter, corners, side, side, ink, round(4 * size) / 4, opacity)

    def arrow(self, start: np.ndarray, end: np.ndarray, ink: Ink) -> None:
        self.captions.mention(ink)
        shaft = QLineF(*self.to_screen(np.concatenate([start, end])).tolist())
        if shaft.length() < 2:
            return
        barbs = [
            QLineF.fromPolar(min(8, shaft.length()), shaft.angle() + turn).p2() + shaft.p2() for turn in (155, 205)
        ]
        self.painter.save()
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in ((_HALO, 4.0), (ink.tint(), 1.8)):
            self.painter.setPen(QPen(colour, width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
            self.painter.drawLine(shaft)
            self.painter.drawPolyline(QPolygonF([barbs[0], shaft.p2(), barbs[1]]))
        self.painter.restore()

    def label(self, where: np.ndarray, text: str, ink: Ink, first: bool = False) -> None:
        """Tag a box or a point. Where tags compete for room, earlier ones win, and `first` ones before all."""
        box = np.tile(where, 2) if len(where) == 2 else where
        self.captions.tag(self.rectangle(box), text, ink, first)

    def rows_to_tag(self, boxes: np.ndarray) -> list[int]:
        """The first boxes in view, as many as can get a tag."""
        x1, y1, x2, y2 = self.to_screen(boxes).T
        in_view = (x2 >= 0) & (y2 >= 0) & (x1 <= self.screen.width()) & (y1 <= self.screen.height())
        return np.flatnonzero(in_view)[:MOST_TAGS].tolist()

    def tagged(self, box: np.ndarray, text: str, ink: Ink, width: float = 2, fill: float = 0.0) -> None:
        """A box with a tag that takes precedence."""
        self.boxes(box, ink, width, fill=fill)
        self.label(box, text, ink, first=True)


@stamp(most_kept=128)
def _dot(painter: QPainter, room: QRectF, ink: Ink, size: float, opacity: float) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for colour, width in ((_HALO, size + 2), (ink.tint(opacity), size)):
        painter.setPen(QPen(colour, width, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoint(room.center())


def _pen(ink: Ink, width: float, opacity: float) -> QPen:
    pen = QPen(ink.tint(opacity), width, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.MiterJoin)
    if ink.dashed:
        pen.setDashPattern([_DASH / width, (_DASH_AND_GAP - _DASH) / width])
    return pen


@lru_cache(maxsize=32)
def _shades(ink: Ink, opacity: float) -> np.ndarray:
    """Premultiplied ARGB for 0 to 1,023 lines laid over one another."""
    colour = QColor(ink.colour)
    return premultiplied(np.array([colour.red(), colour.green(), colour.blue()]), 1 - (1 - opacity) ** np.arange(1024))
