"""Short texts in a row, each of which resets something when it is clicked."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPoint, QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolTip, QWidget

from detviz.ui import theme
from detviz.ui.widgets.icons import icon
from detviz.ui.widgets.layout import literal

_HEIGHT, _GAP, _PADDING, _ICON = 18, 3, 6, 12
_FONT_SIZE = 11


class Pill(NamedTuple):
    text: str
    tip: str
    reset: Callable[[], object]


class Pills(QWidget):
    """Draws them itself and keeps a line even when empty, so that a drag moves no neighbour until a line is full.

    Those that do not fit in `most_lines` are in the menu of a last pill.
    """

    def __init__(self, empty: str, most_lines: int) -> None:
        super().__init__(mouseTracking=True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(_HEIGHT)
        self.pills: Sequence[Pill] = ()
        self.placed: list[tuple[QRect, Pill]] = []
        self._empty, self._most_lines = empty, most_lines
        self._more: Pill | None = None
        self._hovered: int | None = None

    def show_pills(self, pills: Sequence[Pill]) -> None:
        if [pill[:2] for pill in pills] != [pill[:2] for pill in self.pills]:
            self.pills = pills
            self.setAccessibleName(", ".join(pill.text for pill in pills))
            self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.colours()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(_FONT_SIZE))
            if not self.pills:
                painter.setPen(QColor(colours.muted))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self._empty)
            for index, (frame, pill) in enumerate(self.placed):
                tint = QColor(colours.accent)
                tint.setAlphaF(0.3 if index == self._hovered else 0.14)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(tint)
                painter.drawRoundedRect(frame, 5, 5)
                painter.setPen(QColor(colours.accent))
                painter.drawText(frame.adjusted(_PADDING, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, pill.text)
                corner = frame.topRight() + QPoint(-_ICON - _GAP, (_HEIGHT - _ICON) // 2)
                symbol = icon("chevron-down" if pill is self._more else "restore")
                symbol.paint(painter, QRect(corner.x(), corner.y(), _ICON, _ICON))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hover(self._index_at(event.position().toPoint()))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self._index_at(event.position().toPoint())
        if index is not None and event.button() == Qt.MouseButton.LeftButton:
            self._hover(None)
            self.placed[index][1].reset()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """The first click has moved another pill under the mouse."""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (index := self._index_at(event.pos())) is not None:
            QToolTip.showText(event.globalPos(), self.placed[index][1].tip, self, self.placed[index][0])
            return True
        return super().event(event)

    def _index_at(self, point: QPoint) -> int | None:
        return next((index for index, (frame, _) in enumerate(self.placed) if frame.contains(point)), None)

    def _hover(self, index: int | None) -> None:
        if index != self._hovered:
            self._hovered = index
            self.setCursor(Qt.CursorShape.ArrowCursor if index is None else Qt.CursorShape.PointingHandCursor)
            self.update()

    def _arrange(self) -> None:
        for count in range(len(self.pills), -1, -1):
            rest = self.pills[count:]
            tip = "\n".join(pill.text for pill in rest)
            self._more = Pill(f"{len(rest)} more", tip, partial(self._offer, rest)) if rest else None
            self.placed = self._flow([*self.pills[:count], *filter(None, [self._more])])
            height = self.placed[-1][0].top() + _HEIGHT if self.placed else _HEIGHT
            if height < self._most_lines * (_HEIGHT + _GAP):
                break
        if height != self.height():
            self.setFixedHeight(height)
        self.update()

    def _flow(self, pills: Sequence[Pill]) -> list[tuple[QRect, Pill]]:
        metrics, x, y, placed = QFontMetrics(theme.font(_FONT_SIZE)), 0, 0, []
        for pill in pills:
            # Every digit counts as a wide one, so that a pill holds still while its number runs.
            width = metrics.horizontalAdvance(re.sub(r"\d", "0", pill.text)) + _PADDING + _ICON + 2 * _GAP + 2
            if x and x + width > self.width():
                x, y = 0, y + _HEIGHT + _GAP
            placed.append((QRect(x, y, width, _HEIGHT), pill))
            x += width + _GAP
        return placed

    def _offer(self, pills: Sequence[Pill]) -> None:
        menu = QMenu(self, toolTipsVisible=True)
        for pill in pills:
            action = menu.addAction(icon("restore"), literal(pill.text))
            action.setToolTip(pill.tip)
            action.triggered.connect(lambda _=False, pill=pill: pill.reset())
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(self.mapToGlobal(self.placed[-1][0].bottomLeft()))
