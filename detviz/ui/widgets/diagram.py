"""A figure that is drawn afresh for the room that it gets: text, blocks, arrows and pictures on the panel's colours."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.embedding import draw_picture

LEFT = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignLeft
RIGHT = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight
CENTRE = Qt.AlignmentFlag.AlignCenter
TOP = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignHCenter
Paint = Ink | QColor | str
"""An ink, a colour, or the name of one of the theme's: "text", "muted", "border", "raised"…"""
_MOST_ZOOM = 1.8


def colour_of(paint: Paint, opacity: float = 1.0) -> QColor:
    if isinstance(paint, Ink):
        colour = paint.on_panel()
    else:
        colour = QColor(getattr(theme.colours(), paint) if isinstance(paint, str) else paint)
    colour.setAlphaF(colour.alphaF() * opacity)
    return colour


@lru_cache(maxsize=2048)
def text_width(text: str, size: int = 12, bold: bool = False) -> float:
    return QFontMetricsF(theme.font(size, bold)).horizontalAdvance(text)


def around(centre: QPointF, width: float, height: float) -> QRectF:
    return QRectF(centre.x() - width / 2, centre.y() - height / 2, width, height)


def under(frame: QRectF, width: float = 170, height: float = 34, gap: float = 4) -> QRectF:
    """The room for a caption."""
    return QRectF(frame.center().x() - width / 2, frame.bottom() + gap, width, height)


def left_of(frame: QRectF, gap: float = 4) -> QPointF:
    return QPointF(frame.left() - gap, frame.center().y())


def right_of(frame: QRectF, gap: float = 4) -> QPointF:
    return QPointF(frame.right() + gap, frame.center().y())


class Pad:
    """What a drawing draws with. `room` is all of the figure."""

    def __init__(self, painter: QPainter, room: QRectF) -> None:
        self.painter, self.room = painter, room
        self.spots: list[tuple[QRectF, Callable[[QPointF], object]]] = []
        self.texts: list[str] = []
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def text(
        self,
        room: QRectF,
        text: str,
        paint: Paint = "text",
        size: int = 12,
        bold: bool = False,
        align: Qt.AlignmentFlag = CENTRE,
    ) -> None:
        """Always plain text. A line that is too long for its room is cut short."""
        self.texts.append(text)
        self.painter.setFont(theme.font(size, bold))
        self.painter.setPen(colour_of(paint))
        lines = [
            line
            if text_width(line, size, bold) <= room.width()
            else self.painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, int(room.width()))
            for line in text.split("\n")
        ]
        self.painter.drawText(room, align | Qt.TextFlag.TextDontClip, "\n".join(lines))

    def fill(self, frame: QRectF, paint: Paint, opacity: float = 1.0, radius: float = 0) -> None:
        if not radius:
            self.painter.fillRect(frame, colour_of(paint, opacity))
            return
        self.painter.setPen(Qt.PenStyle.NoPen)
        self.painter.setBrush(colour_of(paint, opacity))
        self.painter.drawRoundedRect(frame, radius, radius)

    def outline(self, frame: QRectF, paint: Paint, width: float = 1.5, radius: float = 0) -> None:
        self.painter.setPen(self._pen(paint, width))
        self.painter.setBrush(Qt.BrushStyle.NoBrush)
        self.painter.drawRoundedRect(frame, radius, radius)

    def line(self, *points: QPointF, paint: Paint = "muted", width: float = 1.3, dashed: bool = False) -> None:
        self.painter.setPen(self._pen(paint, width, dashed))
        if dashed:
            self.painter.drawPolyline(QPolygonF(points))
        else:  # Qt strokes a long path many times slower than its pieces
            self.painter.drawLines([QLineF(start, end) for start, end in pairwise(points)])

    def shape(self, *points: QPointF, paint: Paint, opacity: float = 1.0) -> None:
        self.painter.setPen(Qt.PenStyle.NoPen)
        self.painter.setBrush(colour_of(paint, opacity))
        self.painter.drawPolygon(QPolygonF(points))

    def arrow(self, *points: QPointF, paint: Paint = "muted") -> None:
        angle, tip = QLineF(*points[-2:]).angle(), points[-1]
        self.line(*points, paint=paint)
        self.shape(tip, *(tip + QLineF.fromPolar(7, angle + turn).p2() for turn in (153, 207)), paint=paint)

    def elbow(self, start: QPointF, end: QPointF) -> None:
        """An arrow to the right, by way of two corners."""
        x = (start.x() + end.x()) / 2 - 3
        self.arrow(start, QPointF(x, start.y()), QPointF(x, end.y()), end)

    def dot(self, centre: QPointF, paint: Paint, size: float = 8) -> None:
        self.fill(around(centre, size, size), paint, radius=size / 2)

    def dots(self, spots: np.ndarray, paint: Paint, size: float, opacity: float = 1.0) -> None:
        """N×2"""
        if len(spots):
            self.painter.setPen(QPen(colour_of(paint, opacity), size, c=Qt.PenCapStyle.RoundCap))
            self.painter.drawPointsNp(*np.ascontiguousarray(spots.T, np.float64))

    def block(self, frame: QRectF, text: str) -> None:
        """A part of the network."""
        self.fill(frame, "raised", radius=7)
        self.outline(frame, "border", 1, radius=7)
        self.text(frame, text)

    def picture(self, frame: QRectF, image: QImage, smooth: bool = False) -> None:
        self.painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        draw_picture(self.painter, frame, image)

    def stack(self, frame: QRectF, image: QImage, sheets: int) -> None:
        """A map in front of the edges of its other channels, which reach up and to the right."""
        for depth in range(sheets, 0, -1):
            behind = frame.translated(3 * depth, -3 * depth)
            self.fill(behind, "raised")
            self.outline(behind, "muted", 0.6)
        self.picture(frame, image)

    def spot(self, frame: QRectF, clicked: Callable[[QPointF], object]) -> None:
        """Make a place clickable. `clicked` is told where in it, from (0, 0) to (1, 1)."""
        self.spots.append((frame, clicked))

    @staticmethod
    def _pen(paint: Paint, width: float, dashed: bool = False) -> QPen:
        dashed = dashed or (isinstance(paint, Ink) and paint.dashed)
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        return QPen(colour_of(paint), width, style, Qt.PenCapStyle.FlatCap, Qt.PenJoinStyle.MiterJoin)


Drawing = Callable[[Pad], None]
"""It holds all that it shows, so that it can be painted whatever has become of the workspace."""


class Diagram(QWidget):
    def __init__(self, width: int = 480, height: int = 200) -> None:
        """In a room that is larger both ways than this one, the type grows too."""
        super().__init__()
        self.setMouseTracking(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.drawing: Drawing | None = None
        self.texts: list[str] = []
        """All that was last painted."""
        self._usual = width, height
        self._spots: list[tuple[QRectF, Callable[[QPointF], object]]] = []

    def display(self, drawing: Drawing | None) -> None:
        """An equal drawing is not painted again."""
        if drawing != self.drawing:
            self.drawing, self._spots = drawing, []
            self.update()

    @property
    def zoom(self) -> float:
        return max(1, min(self.width() / self._usual[0], self.height() / self._usual[1], _MOST_ZOOM))

    def spots(self) -> list[QRectF]:
        """Where it can be clicked, in the widget's pixels."""
        return [QRectF(frame.topLeft() * self.zoom, frame.size() * self.zoom) for frame, _ in self._spots]

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.drawing and min(self.width(), self.height()) >= 60:
            with QPainter(self) as painter:
                painter.scale(self.zoom, self.zoom)
                pad = Pad(painter, QRectF(0, 0, self.width() / self.zoom, self.height() / self.zoom))
                self.drawing(pad)
            self._spots, self.texts = pad.spots, pad.texts
            self.setAccessibleDescription(". ".join(pad.texts))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        is_over = any(frame.contains(event.position()) for frame in self.spots())
        self.setCursor(Qt.CursorShape.PointingHandCursor if is_over else Qt.CursorShape.ArrowCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for frame, (_, clicked) in zip(self.spots(), self._spots, strict=True):
            if frame.contains(event.position()):
                inside = event.position() - frame.topLeft()
                clicked(QPointF(min(inside.x() / frame.width(), 0.9999), min(inside.y() / frame.height(), 0.9999)))
                return
