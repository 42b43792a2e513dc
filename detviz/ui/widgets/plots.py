"""Plots in the window's style."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QFontMetrics, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QGraphicsItem, QSizePolicy, QWidget
from shiboken6 import isValid

from detviz.evaluation.curves import Curve
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.pictures import fitted
from detviz.ui.widgets.stamps import stamp

_MOST_POINTS = 240
_LEFT = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _LEFT | Qt.AlignmentFlag.AlignRight


class Plot(pg.GraphicsView):
    """Axes that stay put. Make its items once and give them new data: adding and removing them is slow.

    Not a PlotWidget, which takes three times as long to build for menus and axes that are never shown.
    """

    def __init__(self, x_name: str, y_name: str) -> None:
        super().__init__()
        self.view_box = pg.ViewBox(enableMouse=False, enableMenu=False)
        self.x_axis, self.y_axis = (pg.AxisItem(side, linkView=self.view_box) for side in ("bottom", "left"))
        for axis, name in ((self.x_axis, x_name), (self.y_axis, y_name)):
            axis.setStyle(tickFont=theme.font(10), maxTickLevel=0, tickLength=3)
            axis.enableAutoSIPrefix(False)
            axis.setLabel(name, **{"font-size": "11px", "font-family": "Inter"})
            axis.setZValue(1)
            keep_drawn(axis, axis.label)
        self.restyle()
        self.x_axis.setHeight(30)
        self.y_axis.setWidth(46)
        grid = pg.GraphicsLayout()
        grid.setContentsMargins(1, 4, 10, 1)
        grid.setSpacing(0)
        for item, place in ((self.y_axis, (0, 0)), (self.view_box, (0, 1)), (self.x_axis, (1, 1))):
            grid.addItem(item, *place)
        self.setCentralItem(grid)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def restyle(self) -> None:
        """Take the current scheme's colours."""
        self.setBackground(theme.colours().panel)
        for axis in (self.x_axis, self.y_axis):
            axis.setPen(theme.colours().border)
            axis.setTextPen(theme.colours().muted)
        for item in self.view_box.addedItems:
            for part, assign in (("pen", "setPen"), ("brush", "setBrush")):
                if isinstance(tool := getattr(item, "opts", {}).get(part), QPen | QBrush) and hasattr(item, assign):
                    tool.setColor(theme.counterpart(tool.color()))
                    getattr(item, assign)(type(tool)(tool))

    def show_data(self, item: pg.PlotCurveItem | pg.ScatterPlotItem, x: ArrayLike, y: ArrayLike) -> None:
        """The same data again leave the plot unpainted."""
        if not all(map(np.array_equal, item.getData(), (x, y))):
            item.setData(np.asarray(x, float), np.asarray(y, float))

    def show_outline(self, line: pg.PlotCurveItem, curve: Curve | None) -> None:
        """A precision-recall curve, begun at recall 0."""
        _, recall, precision = np.zeros((3, 0)) if curve is None else curve.outline(_MOST_POINTS)
        self.show_data(line, np.append(recall[:1] * 0, recall), np.append(precision[:1], precision))

    def line(self, colour: QColor | str, dashed: bool = False, fill: bool = False) -> pg.PlotCurveItem:
        width = 2 * self.devicePixelRatioF()  # these pens count device pixels
        pen = pg.mkPen(colour, width=width, style=Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        curve = pg.PlotCurveItem(pen=pen, antialias=True)
        if fill:
            shade = QColor(colour)
            shade.setAlpha(36)
            curve.setBrush(shade)
            curve.setFillLevel(0)
        self.view_box.addItem(curve)
        return curve

    def marker(self, colour: QColor | str, size: int = 10) -> pg.ScatterPlotItem:
        dots = pg.ScatterPlotItem(
            size=size, brush=pg.mkBrush(colour), pen=pg.mkPen(theme.colours().panel), antialias=True
        )
        self.view_box.addItem(dots)
        return dots


def keep_drawn(*items: QGraphicsItem) -> None:
    """For the parts of a plot that stay as they are during a drag."""
    for item in items:
        item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)


@contextmanager
def drawn_afresh(widget: QWidget) -> Iterator[None]:
    """For an SVG or an enlarged slide, which would otherwise get the plots' cached parts as coarse pixels."""
    modes = {item: item.cacheMode() for plot in widget.findChildren(Plot) for item in plot.scene().items()}
    for item in modes:
        item.setCacheMode(QGraphicsItem.CacheMode.NoCache)
    try:
        yield
    finally:
        for item, mode in modes.items():
            if isValid(item):
                item.setCacheMode(mode)


@contextmanager
def thicker_lines(widget: QWidget, factor: float) -> Iterator[None]:
    """For an enlarged picture: the plots' pens count device pixels."""
    items = [item for plot in widget.findChildren(Plot) for item in plot.view_box.addedItems]
    pens = {item: item.opts["pen"] for item in items if isinstance(item, pg.PlotCurveItem) and item.opts["pen"]}
    for item, pen in pens.items():
        thicker = QPen(pen)
        thicker.setWidthF(pen.widthF() * factor / widget.devicePixelRatioF())
        item.setPen(thicker)
    try:
        yield
    finally:
        for item, pen in pens.items():
            item.setPen(pen)


class Bar(NamedTuple):
    name: str
    value: float
    text: str
    ink: Ink


@stamp(most_kept=256)
def _bar(
    painter: QPainter, room: QRectF, name: str, text: str, ink: Ink, start: float, end: float, left: int, right: int
) -> None:
    track = room.adjusted(left, 5, -right, -5)
    painter.fillRect(track, QColor(theme.colours().raised))
    painter.fillRect(track.adjusted(start * track.width(), 0, (end - 1) * track.width(), 0), ink.on_panel())
    painter.setFont(theme.font(11))
    painter.setPen(QColor(theme.colours().text))
    painter.drawText(room, _LEFT, painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, left - 6))
    painter.drawText(room, _RIGHT, text)


class Bars(QWidget):
    """Named horizontal bars that flow into as many columns as fit. `picked` gives the index of a clicked one."""

    picked = Signal(int)
    _ROW = 19

    def __init__(self, name_width: int = 84, column_width: int = 215) -> None:
        super().__init__()
        self.bars: Sequence[Bar] = ()
        self._span = (0.0, 1.0)
        self._scrolled = 0
        self._name_width, self._column_width = name_width, column_width
        self.setMinimumHeight(2 * self._ROW)

    def show_bars(self, bars: Sequence[Bar], low: float = 0, high: float | None = None) -> None:
        span = (low, (max((bar.value for bar in bars), default=1) or 1) if high is None else high)
        if (bars, span) != (self.bars, self._span):
            self.bars, self._span = bars, span
            self.update()

    def slots(self) -> list[QRectF]:
        """Where each bar lies. Those that do not fit lie beyond the edge, until the wheel brings them in."""
        fitting = max(1, self.height() // self._ROW)
        columns = max(1, min(-(-len(self.bars) // fitting), self.width() // self._column_width))
        rows, width = max(1, min(fitting, -(-len(self.bars) // columns))), self.width() / columns
        self._scrolled = max(0, min(self._scrolled, -(-len(self.bars) // rows) - columns))
        places = (divmod(index, rows) for index in range(min(len(self.bars), rows * (columns + self._scrolled))))
        gap = 10 if columns == 1 else 26  # or a value would read as the next column's
        return [QRectF((x - self._scrolled) * width, y * self._ROW, width - gap, self._ROW) for x, y in places]

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._scrolled += -1 if event.angleDelta().y() > 0 else 1
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        low, high = self._span
        with QPainter(self) as painter:
            metrics = QFontMetrics(theme.font(11))
            text_width = max(map(metrics.horizontalAdvance, {bar.text for bar in self.bars[:60]}), default=0) + 8
            for bar, slot in zip(self.bars, self.slots(), strict=False):
                ends = sorted(min(max((value - low) / (high - low), 0), 1) for value in (0, float(bar.value)))
                _bar(painter, slot, bar.name, bar.text, bar.ink, *ends, self._name_width, text_width)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index, slot in enumerate(self.slots()):
            if slot.contains(event.position()):
                self.picked.emit(index)


@dataclass(frozen=True)
class Tile:
    image: QImage
    caption: str
    ink: Ink | None = None
    smooth: bool = False
    outline: QRectF | None = None
    """A part of the image, in its pixels, to frame in place of the whole."""


class Tiles(QWidget):
    """A row of captioned pictures. `picked` gives a clicked tile's index, and the spot in its own pixels."""

    picked = Signal(int, float, float)
    _CAPTION = 32

    def __init__(self) -> None:
        super().__init__()
        self.tiles: Sequence[Tile] = ()

    def show_tiles(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self.update()

    def frames(self) -> list[QRectF]:
        width = self.width() / max(1, len(self.tiles))
        rooms = [
            QRectF(index * width + 4, 2, width - 8, self.height() - self._CAPTION - 4)
            for index in range(len(self.tiles))
        ]
        return [
            fitted(tile.image.width(), tile.image.height(), room) for tile, room in zip(self.tiles, rooms, strict=True)
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        width = self.width() / max(1, len(self.tiles))
        with QPainter(self) as painter:
            painter.setFont(theme.font(11))
            for index, (tile, frame) in enumerate(zip(self.tiles, self.frames(), strict=True)):
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, tile.smooth)
                draw_picture(painter, frame, tile.image)
                if tile.ink:
                    scale, part = frame.width() / tile.image.width(), tile.outline or QRectF(tile.image.rect())
                    for pen in (QPen(QColor(0, 0, 0, 150), 4), QPen(tile.ink.tint(), 2)):
                        painter.setPen(pen)
                        painter.drawRect(QRectF(frame.topLeft() + part.topLeft() * scale, part.size() * scale))
                painter.setPen(QColor(theme.colours().text))
                caption = QRectF(index * width, frame.bottom() + 4, width, self._CAPTION)
                painter.drawText(caption, Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap, tile.caption)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index, (tile, frame) in enumerate(zip(self.tiles, self.frames(), strict=True)):
            if frame.contains(event.position()):
                spot = (event.position() - frame.topLeft()) * (tile.image.width() / frame.width())
                self.picked.emit(index, spot.x(), spot.y())
