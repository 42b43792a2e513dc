"""A corner of the matching's table of costs: some objects, their own queries, and the cheapest of the others."""

from collections.abc import Iterator, Sequence

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.pipeline.hungarian import QueryMatching
from detviz.ui import theme

_NAMES, _HEADER, _COLUMN = 84, 18, 44
_LEAST_ROW, _MOST_ROW = 19, 28
_FADE = 2.0  # a pair that costs this much more than its object's cheapest is shaded a third as strongly
_CENTRE, _LEFT = Qt.AlignmentFlag.AlignCenter, Qt.AlignmentFlag.AlignVCenter


class CostTable(QWidget):
    picked = Signal(int, int)
    """A query, and a place among the targets."""

    def __init__(self) -> None:
        super().__init__()
        self.matching: QueryMatching | None = None
        self._names: Sequence[str] = ()
        self._pair = (-1, 0)
        self.setToolTip("The cost of each pair: the stronger the colour, the cheaper. Click one for its arithmetic")

    def show_matching(self, matching: QueryMatching | None, names: Sequence[str], query: int, target: int) -> None:
        if (matching, (query, target)) != (self.matching, self._pair):
            self.matching, self._names, self._pair = matching, names, (query, target)
            self.update()

    def cells(self) -> Iterator[tuple[int, int, QRectF]]:
        """Query, target and place. Targets come a page at a time, with their own queries on the diagonal."""
        if (matching := self.matching) is None or not len(matching.targets):
            return
        query, target = self._pair
        most_columns = max(2, (self.width() - _NAMES) // _COLUMN)
        most_rows = max(1, min((self.height() - _HEADER) // _LEAST_ROW, most_columns - 1))
        targets = np.arange(len(matching.targets))[target - target % most_rows :][:most_rows]
        own = [each for each in matching.queries[targets].tolist() if each >= 0]
        cheapest = np.argsort(matching.costs[:, targets], axis=0)[:most_columns].ravel().tolist()
        queries = list(dict.fromkeys([*own, *cheapest]))[:most_columns]
        if query not in queries:
            queries[-1] = query
        width = (self.width() - _NAMES) / most_columns
        height = min(_MOST_ROW, (self.height() - _HEADER) / len(targets))
        for y, each_target in enumerate(targets.tolist()):
            for x, each_query in enumerate(queries):
                yield each_query, each_target, QRectF(_NAMES + x * width, _HEADER + y * height, width - 2, height - 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (matching := self.matching) is None:
            return
        colours, least = theme.colours(), matching.costs.min(axis=0)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for query, target, cell in self.cells():
                cost, is_matched = matching.costs[query, target], matching.assignment[query] == target
                shade = (theme.POSITIVE if is_matched else theme.CANDIDATE).on_panel()
                shade.setAlphaF(1 if is_matched else 0.04 + 0.5 * float(np.exp((least[target] - cost) / _FADE)))
                is_selected = (query, target) == self._pair
                painter.setPen(QPen(theme.SELECTED.on_panel(), 2.5) if is_selected else Qt.PenStyle.NoPen)
                painter.setBrush(shade)
                painter.drawRoundedRect(cell, 3, 3)
                painter.setFont(theme.font(11, is_matched))
                painter.setPen(QColor(colours.on_accent if is_matched else colours.text))
                painter.drawText(cell, _CENTRE, f"{cost:.2f}".replace("-", "−"))
                self._paint_headings(painter, query, target, cell)

    def _paint_headings(self, painter: QPainter, query: int, target: int, cell: QRectF) -> None:
        is_top, is_left = cell.top() == _HEADER, cell.left() == _NAMES
        painter.setFont(theme.font(11))
        painter.setPen(QColor(theme.colours().muted))
        if is_top:
            painter.drawText(QRectF(cell.left(), 0, cell.width(), _HEADER), _CENTRE, str(query))
        if is_top and is_left:
            painter.drawText(QRectF(0, 0, _NAMES, _HEADER), _LEFT, "Cost, by query")
        if is_left:
            painter.setPen(QColor(theme.colours().text))
            name = painter.fontMetrics().elidedText(self._names[target], Qt.TextElideMode.ElideMiddle, _NAMES - 6)
            painter.drawText(QRectF(0, cell.top(), _NAMES, cell.height()), _LEFT, name)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for query, target, cell in list(self.cells()):
            if cell.contains(event.position()):
                self.picked.emit(query, target)
