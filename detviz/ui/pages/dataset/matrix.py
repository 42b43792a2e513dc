"""A confusion matrix of any size: cells never shrink past reading, and the names and the background stay in view."""

from collections import defaultdict

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from detviz.ui import theme
from detviz.ui.widgets.pictures import rgb_image
from detviz.ui.widgets.stamps import stamp

Cell = tuple[int, int]
"""The true and the predicted class. Background comes after the last class."""
_NAMES = 84
_SMALLEST, _LARGEST = 19, 76
_CENTRED = Qt.AlignmentFlag.AlignCenter.value
_LEFT = Qt.AlignmentFlag.AlignVCenter.value
_RIGHT = (Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight).value
_RIGHT_BOTTOM = (Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignRight).value
_ARROWS = {Qt.Key.Key_Up: (-1, 0), Qt.Key.Key_Down: (1, 0), Qt.Key.Key_Left: (0, -1), Qt.Key.Key_Right: (0, 1)}


class Matrix(QAbstractScrollArea):
    touched = Signal()
    """Another cell was picked."""
    hovered = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.counts, self.order = np.zeros((1, 1), np.int64), np.zeros(0, np.intp)
        self.names: tuple[str, ...] = ()
        self.picked: Cell | None = None
        self.under_mouse: Cell | None = None
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMouseTracking(True)
        self.setAccessibleName("Confusion matrix")

    def show_counts(self, counts: np.ndarray, names: tuple[str, ...], order: np.ndarray) -> None:
        """`order` lists the classes to show."""
        if counts is not self.counts or not np.array_equal(order, self.order):
            self.under_mouse = self.under_mouse if names == self.names else None
            self.counts, self.names, self.order = counts, names, order
            self._fit()
        self.viewport().update()

    @property
    def side(self) -> int:
        room = min(self.width(), self.height()) - _NAMES - 10
        return min(max(room // (len(self.order) + 1), _SMALLEST), _LARGEST)

    def in_view(self) -> tuple[np.ndarray, np.ndarray]:
        """The classes of the rows and of the columns that are drawn, each with the background last."""
        rows, columns = (
            np.append(self.order[bar.value() : bar.value() + bar.pageStep()], len(self.names))
            for bar in (self.verticalScrollBar(), self.horizontalScrollBar())
        )
        return rows, columns

    def frame_of(self, cell: Cell) -> QRectF | None:
        rows, columns = (np.flatnonzero(shown == number) for shown, number in zip(self.in_view(), cell, strict=True))
        if not (len(rows) and len(columns)):
            return None
        return QRectF(_NAMES + columns[0] * self.side, _NAMES + rows[0] * self.side, self.side, self.side)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def paintEvent(self, event: QPaintEvent) -> None:
        (rows, columns), side, colours = self.in_view(), self.side, theme.colours()
        counts = self.counts[np.ix_(rows, columns)]
        strengths = np.where(counts, 0.2 + 0.8 * counts / self.counts[rows].sum(axis=1, keepdims=True).clip(1), 0)
        grid = QRectF(_NAMES, _NAMES, len(columns) * side, len(rows) * side)
        pixels = self._shades(rows, columns, strengths)
        with QPainter(self.viewport()) as painter:
            painter.drawImage(grid, rgb_image(pixels))
            panel = QColor(colours.panel)
            for place in range(1, max(counts.shape)):
                wide_column, wide_row = place == len(columns) - 1, place == len(rows) - 1
                painter.fillRect(_NAMES + place * side - 1, _NAMES, 1 + wide_column, len(rows) * side, panel)
                painter.fillRect(_NAMES, _NAMES + place * side - 1, len(columns) * side, 1 + wide_row, panel)
            is_light, corners = pixels @ [0.3, 0.59, 0.11] > 140, defaultdict(list)
            for y, x in np.argwhere(counts > 0).tolist():
                corners[counts.item(y, x), is_light.item(y, x)].append(QPointF(_NAMES + x * side, _NAMES + y * side))
            for what, places in corners.items():
                _count.repeat(painter, places, side - 1, side - 1, *what)
            self._paint_names(painter, rows.tolist(), columns.tolist())
            for cell, ink in ((self.under_mouse, QColor(colours.text)), (self.picked, theme.SELECTED.on_panel())):
                if cell and (frame := self.frame_of(cell)):
                    painter.setPen(QPen(ink, 2))
                    painter.drawRect(frame.adjusted(0, 0, -1, -1))

    def _shades(self, rows: np.ndarray, columns: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        inks = (
            theme.FALSE_ALARM.on_panel(),
            theme.HIT.on_panel(),
            theme.MISS.on_panel(),
            QColor(theme.colours().raised),
        )
        *full, empty = np.array([(ink.red(), ink.green(), ink.blue()) for ink in inks])
        kinds = np.where(columns == len(self.names), 2, rows[:, None] == columns)
        return (empty + (np.array(full)[kinds] - empty) * strengths[..., None]).astype(np.uint8)

    def _paint_names(self, painter: QPainter, rows: list[int], columns: list[int]) -> None:
        colours, side, lit = theme.colours(), self.side, self.under_mouse or self.picked or (-1, -1)
        painter.setFont(theme.font(11))
        painter.setPen(QColor(colours.muted))
        painter.drawText(0, 0, _NAMES - 6, _NAMES - 4, _RIGHT_BOTTOM, "detected →\nlabelled ↓")
        for turned, numbers in enumerate((rows, columns)):
            names = tuple(self.names[number] if number < len(self.names) else "background" for number in numbers)
            room = (
                QRectF(_NAMES, 0, len(names) * side, _NAMES) if turned else QRectF(0, _NAMES, _NAMES, len(names) * side)
            )
            _names(painter, room, names, side, turned, numbers.index(lit[turned]) if lit[turned] in numbers else -1)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hover(self._cell_at(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if cell := self._cell_at(event.position()):
            self.picked = cell
            self.touched.emit()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and event.key() in _ARROWS:
            event.accept()  # or the window takes left and right to change the stage
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in _ARROWS or self.picked is None:
            super().keyPressEvent(event)
            return
        order, moved = [*self.order.tolist(), len(self.names)], []
        bars = self.verticalScrollBar(), self.horizontalScrollBar()
        for number, offset, bar in zip(self.picked, _ARROWS[Qt.Key(event.key())], bars, strict=True):
            place = min(max((order.index(number) if number in order else 0) + offset, 0), len(order) - 1)
            moved.append(order[place])
            if place < len(self.order):
                bar.setValue(min(max(bar.value(), place + 1 - bar.pageStep()), place))
        self.picked = moved[0], moved[1]
        self.touched.emit()

    def _hover(self, cell: Cell | None) -> None:
        if cell != self.under_mouse:
            self.under_mouse = cell
            self.hovered.emit(cell)
            self.viewport().update()

    def _cell_at(self, position: QPointF) -> Cell | None:
        rows, columns = self.in_view()
        y, x = (int((along - _NAMES) // self.side) for along in (position.y(), position.x()))
        return (int(rows[y]), int(columns[x])) if 0 <= y < len(rows) and 0 <= x < len(columns) else None

    def _fit(self) -> None:
        """The scroll bars count classes."""
        for bar, length in ((self.verticalScrollBar(), self.height()), (self.horizontalScrollBar(), self.width())):
            fitting = max(1, (length - _NAMES - 10) // self.side - 1)
            bar.setPageStep(fitting)
            bar.setMaximum(max(0, len(self.order) - fitting))


@stamp(most_kept=512)
def _count(painter: QPainter, room: QRectF, count: int, on_light: bool) -> None:
    side = room.width() + 1
    painter.setFont(theme.font(13 if side > 40 else 9 if side < 26 else 11))
    painter.setPen(QColor(theme.LIGHT.text if on_light else "#ffffff"))
    painter.drawText(room, _CENTRED, _short(count) if side <= 40 else f"{count:,}")


@stamp(most_kept=4)
def _names(painter: QPainter, room: QRectF, names: tuple[str, ...], side: int, turned: int, lit: int) -> None:
    painter.setFont(theme.font(11))
    if turned:
        painter.translate(0, _NAMES)
        painter.rotate(-90)
    for place, name in enumerate(names):
        painter.setPen(QColor(theme.colours().text if place == lit else theme.colours().muted))
        name = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _NAMES - 6)
        painter.drawText(6 * turned, place * side, _NAMES - 6, side, _LEFT if turned else _RIGHT, name)


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1000:.0f}k" if count < 999_500 else f"{count / 1e6:.0f}M"
