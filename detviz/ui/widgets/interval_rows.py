"""A list of measured values, each a dot with its interval, on one scale."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from detviz.evaluation.bootstrap import Interval
from detviz.ui import theme
from detviz.ui.theme import Ink

_HEIGHT, _VALUE_WIDTH = 22, 48
_LEFT = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _LEFT | Qt.AlignmentFlag.AlignRight


class IntervalRow(NamedTuple):
    name: str
    value: float
    text: str
    interval: Interval | None
    remark: str = ""
    ink: Ink | None = None
    """None for a value that says little."""


class IntervalRows(QAbstractScrollArea):
    picked = Signal(int)

    def __init__(self, name_share: float = 0.28) -> None:
        super().__init__()
        self.rows: Sequence[IntervalRow] = ()
        self.chosen: int | None = None
        self._scale, self._name_share, self._remark_width = (0.0, 1.0, 0.0), name_share, 0
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.verticalScrollBar().setSingleStep(_HEIGHT)

    def show_rows(self, rows: Sequence[IntervalRow], low: float, high: float, mark: float, chosen: int | None) -> None:
        """A line is drawn at `mark`."""
        self.rows, self._scale, self.chosen = rows, (low, high, mark), chosen
        longest = max((row.remark for row in rows), key=len, default="")
        self._remark_width = QFontMetrics(theme.font(12)).horizontalAdvance(longest) + 8
        self.viewport().update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (row := int(event.position().y() + self.verticalScrollBar().value()) // _HEIGHT) < len(self.rows):
            self.picked.emit(row)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, room, bar = theme.colours(), self.viewport().rect(), self.verticalScrollBar()
        bar.setRange(0, max(len(self.rows) * _HEIGHT - room.height(), 0))
        bar.setPageStep(room.height())
        low, high, mark = self._scale
        names, remarks = self._name_share * room.width(), self._remark_width
        left, right = names + _VALUE_WIDTH + 16, room.width() - remarks - 12

        def x(value: float) -> float:
            return left + (right - left) * min(max((value - low) / (high - low), 0), 1)

        with QPainter(self.viewport()) as painter:
            painter.fillRect(room, QColor(colours.panel))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(12))
            first = bar.value() // _HEIGHT
            for number, row in enumerate(self.rows[first : first + room.height() // _HEIGHT + 2], first):
                top, middle = number * _HEIGHT - bar.value(), (number + 0.5) * _HEIGHT - bar.value()
                if number == self.chosen:
                    painter.fillRect(QRectF(0, top, room.width(), _HEIGHT), QColor(colours.raised))
                texts = (
                    (row.name, 6, names - 6, _LEFT, colours.text),
                    (row.text, names, _VALUE_WIDTH, _RIGHT, colours.text),
                    (row.remark, right + 12, remarks, _LEFT, colours.muted),
                )
                for text, start, width, alignment, colour in texts:
                    painter.setPen(QColor(colour))
                    fitting = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(width))
                    painter.drawText(QRectF(start, top, width, _HEIGHT), alignment, fitting)
                painter.setPen(QColor(colours.muted))
                painter.drawLine(QLineF(x(mark), top, x(mark), top + _HEIGHT))
                ink = row.ink.on_panel() if row.ink else QColor(colours.muted)
                if row.interval and row.interval.low <= row.interval.high:
                    painter.setPen(QPen(ink, 2))
                    painter.drawLine(QLineF(x(row.interval.low), middle, x(row.interval.high), middle))
                painter.setPen(QPen(ink, 8, c=Qt.PenCapStyle.RoundCap))
                painter.drawPoint(QPointF(x(row.value), middle))
