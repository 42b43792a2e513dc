"""A trail or a lineage as stops along one line, each of which opens its stage."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.explain.lines import Line
from detviz.ui import theme
from detviz.ui.stages.index import title_of
from detviz.ui.widgets.prose import tooltip

_TALLEST_ROW = 22
_TRACK, _TITLE, _COUNT, _GAP = 18, 72, 40, 10
_LEFT = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _LEFT | Qt.AlignmentFlag.AlignRight


class TrailList(QWidget):
    picked = Signal(object)
    """The Line that was clicked."""
    hovered = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.lines: Sequence[Line] = ()
        self._row: int | None = None
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    @property
    def under_pointer(self) -> Line | None:
        return self.lines[self._row] if self._row is not None and self._row < len(self.lines) else None

    def show_lines(self, lines: Sequence[Line]) -> None:
        if lines is not self.lines:
            self.lines = lines
            self.update()

    def slots(self) -> list[QRectF]:
        height = min(_TALLEST_ROW, self.height() / max(1, len(self.lines)))
        return [QRectF(0, index * height, self.width(), height) for index in range(len(self.lines))]

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, slots = theme.colours(), self.slots()
        has_counts = any(line.count is not None for line in self.lines)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, (line, slot) in enumerate(zip(self.lines, slots, strict=True)):
                if line.lost or index == self._row:
                    shade = theme.MISS.tint(0.14) if line.lost and index != self._row else QColor(colours.raised)
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(shade)
                    painter.drawRoundedRect(slot, 4, 4)
            if slots:
                painter.setPen(QPen(QColor(colours.border), 2))
                painter.drawLine(
                    QPointF(_TRACK / 2, slots[0].center().y()), QPointF(_TRACK / 2, slots[-1].center().y())
                )
            for line, slot in zip(self.lines, slots, strict=True):
                _paint_stop(painter, line, QPointF(_TRACK / 2, slot.center().y()))
                ink = theme.MISS.on_panel() if line.lost else QColor(colours.muted if line.count == 0 else colours.text)
                painter.setFont(theme.font(11, bold=line.lost))
                painter.setPen(ink if line.lost else QColor(colours.accent))
                painter.drawText(slot.adjusted(_TRACK + 2, 0, 0, 0), _LEFT, line.title)
                painter.setPen(ink)
                start = _TRACK + _TITLE + _COUNT * has_counts
                if line.count is not None:
                    painter.drawText(QRectF(0, slot.top(), start, slot.height()), _RIGHT, f"{line.count:,}")
                painter.setFont(theme.font(11))
                room = slot.adjusted(start + _GAP, 0, -2, 0)
                painter.drawText(
                    room,
                    _LEFT,
                    painter.fontMetrics().elidedText(line.text, Qt.TextElideMode.ElideRight, int(room.width())),
                )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hover(next((row for row, slot in enumerate(self.slots()) if slot.contains(event.position())), None))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if line := self.under_pointer:
            self._hover(None)
            self.picked.emit(line)

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def _hover(self, row: int | None) -> None:
        if row != self._row:
            self._row = row
            line = self.under_pointer
            self.setToolTip(tooltip(f"{line.text}\nClick to open {title_of(line.stage)}") if line else "")
            self.update()
            self.hovered.emit()


def _paint_stop(painter: QPainter, line: Line, centre: QPointF) -> None:
    """A cross where the object is lost, a ring where nothing covers it, and otherwise a dot."""
    if line.lost:
        painter.setPen(QPen(theme.MISS.on_panel(), 2, c=Qt.PenCapStyle.RoundCap))
        for corner in (QPointF(3.5, 3.5), QPointF(3.5, -3.5)):
            painter.drawLine(centre - corner, centre + corner)
        return
    colours = theme.colours()
    ink = QColor(colours.muted) if line.count == 0 else theme.CANDIDATE.on_panel()
    painter.setPen(QPen(ink, 1.2))
    painter.setBrush(QColor(colours.panel) if line.count == 0 else ink)
    painter.drawEllipse(centre, 3, 3)
