"""Drawing over a photo: positions in photo pixels, line widths and text in screen pixels."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QRegion

from detviz.ui.theme import Ink
from detviz.ui.widgets.captions import MOST_TAGS, Captions
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.pictures import blank_image, heat_image, premultiplied
from detviz.ui.widgets.stamps import stamp
from detviz.ui.widgets.surface import SOLID, Surface

_CROWD = 250
_FEW_BOXES, _MOST_COVER = 30, 0.2
_DASHES = (7, 12)  # a dash, and a dash with its gap
_HALO, _HALO_OPACITY = Ink("", "#000000"), 0.47


class Sketch:
    """Whatever is drawn with a named ink appears in the legend."""

    def __init__(self, painter: QPainter, screen: QRectF, scale: float, shift: np.ndarray) -> None:
        self.painter = painter
        self.screen = screen
        self.scale = scale
        self.shift = shift
        self._shifts = {2: shift, 4: np.concatenate([shift, shift])}
        self._view = np.array([scale, scale, *shift])
        self._unclipped = Surface.under(painter)
        self.captions = Captions(screen)

    @property
    def _surface(self) -> Surface | None:
        return None if self.painter.hasClipping() else self._unclipped

    def to_screen(self, coordinates: np.ndarray) -> np.ndarray:
        """Convert …×2 points or …×4 boxes."""
        return coordinates * self.scale + self._shifts[coordinates.shape[-1]]

    def rectangle(self, box: np.ndarray) -> QRectF:
        (x1, y1, x2, y2), (left, top), scale = np.asarray(box).tolist(), self.shift.tolist(), self.scale
        return QRectF(left + x1 * scale, top + y1 * scale, (x2 - x1) * scale, (y2 - y1) * scale)

    def picture(self, image: QImage, box: np.ndarray, smooth: bool = False) -> None:
        clip = self.painter.clipBoundingRect() if self.painter.hasClipping() else self.screen
        if self._unclipped and not smooth and image.depth() == 32:
            self._unclipped.stretched(image, self.rectangle(box), clip)
            return
        self.painter.save()
        self.painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        draw_picture(self.painter, self.rectangle(box), image, clip.intersected(self.screen))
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
        self.captions.colour_bar = (name, low, high)
        cell = (box[2:] - box[:2]) / values.shape[::-1]
        in_view = (np.array([[0, 0], [self.screen.width(), self.screen.height()]]) - self.shift) / self.scale
        cells = np.clip((in_view - box[:2]) // cell + [[0], [1]], 0, values.shape[::-1]).astype(int)
        (x1, y1), (x2, y2) = cells
        if x1 < x2 and y1 < y2:
            self.picture(heat_image(values[y1:y2, x1:x2], low, high, opacity), (box[:2] + cells * cell).ravel())

    def boxes(self, boxes: np.ndarray, ink: Ink, width: float = 2, opacity: float = 1.0, fill: float = 0.0) -> None:
        """One box or N. Wide lines get a dark halo; crowds become thin lines that add up where they coincide."""
        boxes = np.asarray(boxes).reshape(-1, 4)
        if not len(boxes):
            return
        self.captions.mention(ink)
        if width == 1 and len(boxes) > _FEW_BOXES:
            opacity = min(opacity, self._opacity_that_spares_the_photo(boxes))
        if len(boxes) > _CROWD:
            width, fill = 1, 0
            if self._surface and self._length(boxes) > self.screen.width() * self.screen.height() / 2:
                self.crowd(boxes, ink, opacity)
                return
        if fill:
            self._draw_rectangles(boxes, QPen(Qt.PenStyle.NoPen), ink.tint(fill))
        if width >= 2:
            self._outline(boxes, _HALO, width + 2, _HALO_OPACITY)
        if width:
            self._outline(boxes, ink, width, opacity)

    def _outline(self, boxes: np.ndarray, ink: Ink, width: float, opacity: float) -> None:
        if self._surface:
            self._surface.outlines(boxes, self._view, width, _word(ink, opacity), _DASHES if ink.dashed else SOLID)
        else:
            self._draw_rectangles(boxes, _pen(ink, width, opacity), Qt.BrushStyle.NoBrush)

    def _draw_rectangles(self, boxes: np.ndarray, pen: QPen, brush: QColor | Qt.BrushStyle) -> None:
        # Dashes are laid along the whole outline, so far corners are pulled in to just off screen.
        limits = np.array([self.screen.width() + 8, self.screen.height() + 8] * 2)
        corners = np.minimum(np.maximum(self.to_screen(boxes), -8), limits).round().tolist()
        self.painter.setPen(pen)
        self.painter.setBrush(brush)
        self.painter.drawRects([QRectF(x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in corners])
        self.painter.setBrush(Qt.BrushStyle.NoBrush)

    def _length(self, boxes: np.ndarray) -> float:
        """Of all their outlines, on screen."""
        x1, y1, x2, y2 = boxes.T
        return 2 * self.scale * float((x2 - x1 + y2 - y1).sum())

    def _opacity_that_spares_the_photo(self, boxes: np.ndarray) -> float:
        x1, y1, x2, y2 = np.ascontiguousarray(boxes.T)
        lines_per_pixel = self._length(boxes) / max(1, self.scale**2 * (x2.max() - x1.min()) * (y2.max() - y1.min()))
        return max(0.01, round(float(_MOST_COVER / max(lines_per_pixel, _MOST_COVER)), 2))

    def ring(self, box: np.ndarray, ink: Ink) -> None:
        """An outline just outside a box, which leaves the box's own line and colour to be seen."""
        self.boxes(box + np.array([-4, -4, 4, 4]) / self.scale, ink)

    def spotlight(self, place: np.ndarray, ink: Ink, within: np.ndarray) -> None:
        """Darkens all of the box `within` but a box or a point, or N of either."""
        place = np.asarray(place, np.float64)
        if is_points := place.shape[-1] == 2:
            place = np.tile(place, 2) + np.array([-9, -9, 9, 9]) / self.scale
        boxes, dark = place.reshape(-1, 4), QRegion(self.rectangle(within).intersected(self.screen).toRect())
        for box in boxes:
            dark -= self.rectangle(box).intersected(self.screen).toAlignedRect()
        for part in dark:  # type: ignore[attr-defined]
            self.painter.fillRect(part, QColor(0, 0, 0, 140))
        self.boxes(boxes, ink.named("", dashed=False), 2.5, fill=0 if is_points else 0.12)

    def crowd(self, boxes: np.ndarray, ink: Ink, opacity: float, units: ArrayLike = 1, origin: ArrayLike = 0) -> None:
        """Any number of outlines, each of `opacity`. A point p of `boxes` lies at origin + p × units on the photo."""
        self.captions.mention(ink)
        view = np.concatenate(
            [np.multiply(self._view[:2], units), self._view[2:] + np.multiply(self._view[:2], origin)]
        )
        if self._surface:
            self._surface.density(boxes, view, _shades(ink, opacity))
        else:
            layer = blank_image(self.screen.width(), self.screen.height(), 1)
            Surface(layer).density(boxes, view, _shades(ink, opacity))
            draw_picture(self.painter, QRectF(layer.rect()), layer)

    def lines(self, segments: np.ndarray, ink: Ink, width: float = 1, opacity: float = 1.0) -> None:
        """N×4 of (x1, y1, x2, y2)."""
        self.captions.mention(ink)
        self.painter.setPen(_pen(ink, width, opacity))
        ends = self.to_screen(segments.reshape(-1, 4)).reshape(-1, 2, 2)
        seen = (ends.max(axis=1) >= 0) & (ends.min(axis=1) <= [self.screen.width(), self.screen.height()])
        self.painter.drawLines([QLineF(*line) for line in ends[seen.all(axis=1)].reshape(-1, 4).tolist()])

    def grid(self, xs: np.ndarray, ys: np.ndarray, ink: Ink, width: float = 1, opacity: float = 1.0) -> None:
        self.captions.mention(ink)
        lines = np.tile([xs[0], ys[0], xs[-1], ys[-1]], (len(xs) + len(ys), 1))
        lines[: len(xs), 0::2], lines[len(xs) :, 1::2] = xs[:, None], ys[:, None]
        if self._surface:
            self._outline(lines, ink, width, opacity)
        else:
            self.lines(lines, ink, width, opacity)

    def dots(self, points: np.ndarray, ink: Ink, size: float = 6, opacity: float = 1.0) -> None:
        """One point or N."""
        spots = self.to_screen(np.asarray(points).reshape(-1, 2))
        if not len(spots):
            return
        self.captions.mention(ink, dot=True)
        if len(spots) > _CROWD:
            (x, y), seen = spots.T, self.screen.adjusted(-size, -size, size, size)
            spots = spots[(x > seen.left()) & (y > seen.top()) & (x < seen.right()) & (y < seen.bottom())]
        if is_crowd := len(spots) > _CROWD:
            size = min(size, 3)
        side = size if is_crowd else 2 * math.ceil(size / 2) + 4
        what = ink, round(4 * size) / 4, opacity, is_crowd
        if self._surface:
            self._surface.sprites(spots - side / 2, _dot.picture(side, side, self._surface.ratio, *what))
        elif is_crowd:
            self.painter.setPen(QPen(ink.tint(opacity), size))
            self.painter.drawPointsNp(*np.ascontiguousarray(spots.T))
        else:
            _dot.repeat(self.painter, [QPointF(x, y) for x, y in (spots - side / 2).tolist()], side, side, *what)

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
        for colour, width in ((_HALO.tint(_HALO_OPACITY), 4.0), (ink.tint(), 1.8)):
            self.painter.setPen(QPen(colour, width))  # Qt takes a far slower way for round ends
            self.painter.drawLines([shaft, *(QLineF(shaft.p2(), barb) for barb in barbs)])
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
def _dot(painter: QPainter, room: QRectF, ink: Ink, size: float, opacity: float, plain: bool) -> None:
    if plain:
        painter.fillRect(room, ink.tint(opacity))
        return
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for colour, width in ((_HALO.tint(_HALO_OPACITY), size + 2), (ink.tint(opacity), size)):
        painter.setPen(QPen(colour, width, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoint(room.center())


def _pen(ink: Ink, width: float, opacity: float) -> QPen:
    pen = QPen(ink.tint(opacity), width, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.MiterJoin)
    if ink.dashed:
        pen.setDashPattern([_DASHES[0] / width, (_DASHES[1] - _DASHES[0]) / width])
    return pen


@lru_cache(maxsize=256)
def _word(ink: Ink, opacity: float) -> np.uint32:
    return np.uint32(premultiplied(_rgb(ink), opacity))


@lru_cache(maxsize=32)
def _shades(ink: Ink, opacity: float) -> np.ndarray:
    """Premultiplied ARGB for 0 to 1,023 lines laid over one another."""
    return premultiplied(_rgb(ink), 1 - (1 - opacity) ** np.arange(1024))


def _rgb(ink: Ink) -> np.ndarray:
    return np.array(QColor(ink.colour).getRgb())[:3]
