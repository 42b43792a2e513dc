"""The words over a photo: tags that keep clear of one another, and the legend."""

from functools import cache, lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPen

from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.stamps import stamp

MOST_TAGS = 40
_MOST_COVER = 0.07  # of the canvas, so that a crowd stays visible under its tags
_TAG_HEIGHT = 17
_ROW_HEIGHT = 22
_SWATCH = 16
_BAR = 70
_TAG_TEXT = QColor("#101216")
_LEFT = Qt.AlignmentFlag.AlignVCenter
_Entries = tuple[tuple[Ink, bool], ...]
"""Inks, each with whether it is drawn as a dot."""
_Span = tuple[float, float, float]
"""A tag's left, top and right."""


class Captions:
    def __init__(self, screen: QRectF) -> None:
        self.screen = screen
        self.title = ""
        self.colour_bar: tuple[str, float, float] | None = None
        self.legend: dict[str, tuple[Ink, bool]] = {}
        self.placed: list[tuple[QRectF, str]] = []
        self._tags: list[tuple[bool, QRectF, str, Ink]] = []

    def mention(self, ink: Ink, dot: bool = False) -> None:
        if ink.name:
            self.legend.setdefault(ink.name, (ink, dot))

    def tag(self, box: QRectF, text: str, ink: Ink, first: bool) -> None:
        if box.adjusted(-1, -1, 1, 1).intersects(self.screen):
            self._tags.append((not first, box, text, ink))

    def paint(self, painter: QPainter) -> None:
        room = QRectF(0, 0, self.screen.width(), self._paint_legend(painter))
        if self.title:
            self._tags.insert(0, (False, QRectF(9, 26, 0, 0), self.title, Ink("", theme.DARK.text)))
        taken: list[_Span] = []
        spare_width = _MOST_COVER * room.width() * room.height() / _TAG_HEIGHT
        for can_wait, box, text, ink in sorted(self._tags, key=lambda tag: tag[0])[:MOST_TAGS]:
            if can_wait and spare_width < 0:
                break
            line, width = _typeset(text)
            if place := _free_place(box, width, room, taken):
                spare_width -= width
                self.placed.append((place, text))
                _tag(painter, place, line, ink)

    def _paint_legend(self, painter: QPainter) -> float:
        """Along the bottom edge. Returns its top."""
        bar = None
        if self.colour_bar:
            name, low, high = self.colour_bar
            bar = f"{name}  {low:.3g}", f"{high:.3g}"
        if not (self.legend or bar):
            return self.screen.bottom()
        what = tuple(self.legend.values()), bar, self.screen.width() - 26
        slots = _legend_slots(*what)
        width, height = max(slot.right() for slot in slots) + 8, slots[-1].bottom()
        top = self.screen.bottom() - 7 - height
        _legend(painter, QRectF(round((self.screen.width() - width) / 2), top, width, height), *what)
        return top


def _free_place(box: QRectF, width: float, room: QRectF, taken: list[_Span]) -> QRectF | None:
    """Finds one, and adds it to those taken."""
    above, below = box.top() - _TAG_HEIGHT - 1, box.bottom() + 1
    # A tag inside a small box would hide its object, so it stacks outside instead.
    if box.height() < 4 * _TAG_HEIGHT:
        heights = (above, below, above - _TAG_HEIGHT - 1, below + _TAG_HEIGHT + 1)
    else:
        heights = (above, box.top() + 1, below, below - _TAG_HEIGHT - 2)
    last_left, last_top = room.right() - width, room.bottom() - _TAG_HEIGHT
    tops = [round(0 if y < 0 else min(y, last_top)) for y in heights]
    for x in (box.left() - 1, box.right() + 1 - width):
        left = round(max(0, min(x, last_left)))
        right = left + width
        in_the_way = [top for start, top, end in taken if start < right and end > left]
        for top in tops:
            for other in in_the_way:
                if -_TAG_HEIGHT < other - top < _TAG_HEIGHT:
                    break
            else:
                taken.append((left, top, right))
                return QRectF(left, top, width, _TAG_HEIGHT)
    return None


@lru_cache(maxsize=1024)
def _typeset(text: str) -> tuple[str, float]:
    """As much of a text as its tag holds, and the tag's width."""
    metrics = QFontMetricsF(theme.font(11, bold=True))
    line = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, 260)
    return line, metrics.horizontalAdvance(line) + 10


@stamp(most_kept=512)
def _tag(painter: QPainter, room: QRectF, line: str, ink: Ink) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(ink.tint())
    painter.drawRoundedRect(room, 3, 3)
    painter.setPen(_TAG_TEXT)
    painter.setFont(theme.font(11, bold=True))
    painter.drawText(room.translated(5, 0), _LEFT | Qt.TextFlag.TextSingleLine, line)


@lru_cache(maxsize=16)
def _legend_slots(entries: _Entries, bar: tuple[str, str] | None, line_width: float) -> list[QRectF]:
    """Flowed into lines. The colour bar comes last."""
    advance = QFontMetricsF(theme.font(11)).horizontalAdvance
    widths = [_SWATCH + advance(ink.name) + 18 for ink, _ in entries]
    if bar:
        widths.append(sum(map(advance, bar)) + _BAR + 24)
    slots, x, y = [], 0.0, 0.0
    for width in widths:
        if x and x + width > line_width:
            x, y = 0.0, y + _ROW_HEIGHT
        slots.append(QRectF(x, y, width, _ROW_HEIGHT))
        x += width
    return slots


@stamp(most_kept=16)
def _legend(
    painter: QPainter, plate: QRectF, entries: _Entries, bar: tuple[str, str] | None, line_width: float
) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setFont(theme.font(11))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(34, 38, 46, 240))
    painter.drawRoundedRect(plate, 6, 6)
    slots = [slot.translated(10, 0) for slot in _legend_slots(entries, bar, line_width)]
    for slot, (ink, dot) in zip(slots, entries, strict=False):
        _paint_entry(painter, slot, ink, dot)
    if bar:
        slot, indent = slots[-1], QFontMetricsF(painter.font()).horizontalAdvance(bar[0]) + 5
        colours = QRectF(slot.left() + indent, slot.center().y() - 4, _BAR, 8)
        painter.drawImage(colours, _colour_scale())
        painter.setPen(QColor(theme.DARK.text))
        painter.drawText(slot, _LEFT, bar[0])
        painter.drawText(slot.translated(indent + _BAR + 5, 0), _LEFT, bar[1])


@cache
def _colour_scale() -> QImage:
    return heat_image(np.arange(64)[None], 0, 63)


def _paint_entry(painter: QPainter, slot: QRectF, ink: Ink, dot: bool) -> None:
    middle = QPointF(slot.left() + _SWATCH / 2, slot.center().y())
    if dot:
        painter.setPen(QPen(ink.tint(), 7, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoint(middle)
    else:
        painter.setPen(QPen(ink.tint(), 2, Qt.PenStyle.DotLine if ink.dashed else Qt.PenStyle.SolidLine))
        painter.drawLine(middle - QPointF(7, 0), middle + QPointF(7, 0))
    painter.setPen(QColor(theme.DARK.text))
    painter.drawText(slot.translated(_SWATCH + 5, 0), _LEFT, ink.name)
