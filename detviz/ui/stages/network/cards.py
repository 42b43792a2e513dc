"""The parts of the diagram, and how each is drawn."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF

from detviz.ui import theme
from detviz.ui.stages.network.layout import PADDING, TEXT_HEIGHT, TITLE_HEIGHT, picture_room
from detviz.ui.stages.network.thumbnail import Thumbnail, paint_thumbnail
from detviz.ui.widgets.stamps import stamp

_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _MIDDLE | Qt.AlignmentFlag.AlignRight
_LOOP_TEXT, _TOTAL_WIDTH = 21, 104
_CUT = Qt.TextElideMode.ElideRight


class Card(NamedTuple):
    title: str
    thumbnail: Thumbnail
    shape: str
    weights: str
    time: str
    """Empty unless it was measured for this block alone."""
    is_on_path: bool
    """Whether the selected box gets this far."""


class Lap(NamedTuple):
    name: str
    title: str
    seconds: float
    per_region: bool


def milliseconds(seconds: float) -> str:
    if seconds >= 10:
        return f"{seconds:,.1f} s"
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f} ms"


def paint_card(painter: QPainter, room: QRectF, card: Card, is_hovered: bool = False) -> None:
    colours = theme.colours()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(colours.accent if is_hovered else colours.border), 1.5 if is_hovered else 1))
    painter.setBrush(QColor(colours.panel))
    painter.drawRoundedRect(room.adjusted(0.75, 0.75, -0.75, -0.75), 9, 9)
    paint_thumbnail(painter, picture_room(room), card.thumbnail)
    inner = room.adjusted(PADDING, 0, -PADDING, 0)
    size = next((size for size in (13, 12) if _width(card.title, size, True) <= inner.width()), 11)
    title = QRectF(inner.left(), inner.top() + 1, inner.width(), TITLE_HEIGHT)
    lines = [QRectF(inner.left(), inner.bottom() - TEXT_HEIGHT + top, inner.width(), 13) for top in (6, 19)]
    texts = [*_two_lines(card.shape, inner.width()), ""]
    painter.setPen(QColor(colours.text))
    _write(painter, title, card.title, size, True)
    for line, text in zip(lines, texts, strict=False):
        _write(painter, line, text, 11)
    # The costs go wherever a line has room left, in as many words as fit.
    spare = [
        line.adjusted(taken + 5, 0, 0, 0)
        for line, taken in ((title, _width(card.title, size, True)), (lines[1], _width(texts[1], 11)))
    ]
    painter.setPen(QColor(colours.muted))
    painter.setFont(theme.font(10))
    for wordings in ((f"{card.weights} weights", card.weights) if card.weights else (), (card.time,)):
        fitting = ((text, line) for text in wordings for line in spare if text and _width(text, 10) <= line.width())
        if found := next(fitting, None):
            spare.remove(found[1])
            painter.drawText(found[1], _RIGHT, found[0])


stamp_card = stamp(most_kept=40)(paint_card)


def losses_plate(card: QRectF, losses: tuple[str, ...]) -> tuple[QRectF, str]:
    """It hangs on the card's lower edge."""
    texts = (f"loss: {' + '.join(losses)}", " + ".join(losses), f"{len(losses)} losses")
    text = next((each for each in texts if _width(each, 10, True) + 12 <= card.width()), texts[-1])
    width = _width(text, 10, True) + 12
    return QRectF(card.center().x() - width / 2, card.bottom() - 7, width, 16), text


def paint_losses(painter: QPainter, card: QRectF, losses: tuple[str, ...], is_hovered: bool) -> None:
    plate, text = losses_plate(card, losses)
    painter.setPen(QPen(QColor(theme.colours().text), 1.5) if is_hovered else Qt.PenStyle.NoPen)
    painter.setBrush(theme.POSITIVE.tint())
    painter.drawRoundedRect(plate, 8, 8)
    painter.setPen(QColor(theme.DARK.backdrop))
    painter.setFont(theme.font(10, bold=True))
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)


def paint_wire(painter: QPainter, path: QPainterPath, is_lit: bool) -> None:
    colour = theme.SELECTED.on_panel() if is_lit else QColor(theme.colours().muted)
    tip, shaft = path.currentPosition(), QPainterPath(path)
    shaft.setElementPositionAt(shaft.elementCount() - 1, tip.x() - 6, tip.y())
    painter.strokePath(shaft, QPen(colour, 1.8 if is_lit else 1.2))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawPolygon(QPolygonF([tip, tip + QPointF(-8, -4.5), tip + QPointF(-8, 4.5)]))


def paint_loop(painter: QPainter, plate: QRectF, text: str) -> None:
    """A pile of sheets, since all on it is done again for each region."""
    colours = theme.colours()
    for depth, strength in ((2, 0.07), (1, 0.12), (0, 0.2)):
        painter.setPen(QPen(mixed(colours.backdrop, colours.accent, 2.6 * strength), 1))
        painter.setBrush(mixed(colours.backdrop, colours.accent, strength))
        painter.drawRoundedRect(plate.adjusted(6 * depth, 4 * depth, -6 * depth, 4 * depth), 12, 12)
    painter.setPen(QColor(colours.accent))
    _write(painter, QRectF(plate.left() + 10, plate.top() + 1, plate.width() - 20, _LOOP_TEXT), text, 12, True)


def paint_heading(painter: QPainter, corner: QPointF, text: str) -> None:
    painter.setPen(QColor(theme.colours().muted))
    _write(painter, QRectF(corner.x() + 2, corner.y(), 400, 20), text, 12, True)


def lap_bars(room: QRectF, laps: tuple[Lap, ...]) -> list[QRectF]:
    total, left, bars = sum(lap.seconds for lap in laps) or 1, room.left() + _TOTAL_WIDTH, []
    for lap in laps:
        bars.append(QRectF(left, room.top(), (room.width() - _TOTAL_WIDTH) * lap.seconds / total, room.height()))
        left = bars[-1].right()
    return bars


def paint_laps(painter: QPainter, room: QRectF, laps: tuple[Lap, ...], hovered: str | None) -> None:
    colours, total = theme.colours(), sum(lap.seconds for lap in laps)
    painter.setPen(QColor(colours.muted))
    _write(painter, room, f"Time: {milliseconds(total)}", 11, True)
    for lap, bar in zip(laps, lap_bars(room, laps), strict=True):
        strength = (0.38 if lap.per_region else 0.22) + 0.2 * (lap.name == hovered)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(mixed(colours.backdrop, colours.accent if lap.per_region else colours.muted, strength))
        painter.drawRoundedRect(bar.adjusted(0, 0, -min(2, bar.width() / 2), 0), 4, 4)
        time = milliseconds(lap.seconds)
        texts = (f"{lap.title}  {time}", f"{lap.name}  {time}", time)
        if text := next((each for each in texts if _width(each, 11) + 14 <= bar.width()), ""):
            painter.setPen(QColor(colours.text))
            _write(painter, bar.adjusted(7, 0, 0, 0), text, 11)


def mixed(first: str, second: str, share: float) -> QColor:
    one, other = QColor(first), QColor(second)
    parts = ((one.red(), other.red()), (one.green(), other.green()), (one.blue(), other.blue()))
    red, green, blue = (round(start + share * (end - start)) for start, end in parts)
    return QColor(red, green, blue)


def _width(text: str, size: int, bold: bool = False) -> float:
    return QFontMetricsF(theme.font(size, bold)).horizontalAdvance(text)


def _write(painter: QPainter, line: QRectF, text: str, size: int, bold: bool = False) -> None:
    painter.setFont(theme.font(size, bold))
    shown = QFontMetricsF(painter.font()).elidedText(text, _CUT, line.width() + 1)
    painter.drawText(line, _MIDDLE | Qt.TextFlag.TextSingleLine | Qt.TextFlag.TextDontClip, shown)


def _two_lines(text: str, width: float) -> list[str]:
    """Broken where a clause ends, if both halves then fit."""
    if _width(text, 11) <= width:
        return [text]
    words = text.split(" ")
    breaks = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words) - 1, 0, -1)]
    fitting = [each for each in breaks if _width(each[0], 11) <= width] or [(text, "")]
    whole = [each for each in fitting if _width(each[1], 11) <= width]
    at_clause = [each for each in whole if each[0].endswith((",", " and")) or each[1].startswith(("and ", "to "))]
    return list((at_clause or whole or fitting)[0])
