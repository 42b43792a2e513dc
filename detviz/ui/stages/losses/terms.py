"""Every term of the loss at a glance: a row for each head, with where on the photo each term arises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage

from detviz.ui import theme
from detviz.ui.widgets.diagram import LEFT, Pad
from detviz.ui.widgets.pictures import fitted

_WORDS = 150


class TermCard(NamedTuple):
    title: str
    kind: str
    total: float
    over: str
    """What it is summed over."""
    heat: QImage
    extent: tuple[float, ...]
    """The heat's box, in widths and heights of the photo."""


@dataclass(frozen=True)
class TermGrid:
    rows: tuple[tuple[TermCard, ...], ...]
    photo: QImage
    pick: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        room, cards = pad.room.adjusted(8, 4, -8, -4), [card for row in self.rows for card in row]
        width, height = room.width() / max(map(len, self.rows)), room.height() / len(self.rows)
        places = [(row, column) for row, members in enumerate(self.rows) for column in range(len(members))]
        for index, (card, (row, column)) in enumerate(zip(cards, places, strict=True)):
            frame = QRectF(room.left() + column * width, room.top() + row * height, width, height).adjusted(
                4, 4, -4, -4
            )
            pad.fill(frame, "raised", radius=8)
            pad.spot(frame, lambda _, index=index: self.pick(index))  # type: ignore[misc]
            inner = frame.adjusted(8, 8, -8, -8)
            if len(self.rows) > 1:
                picture, words = (
                    inner.adjusted(_WORDS + 10, 0, 0, 0),
                    QRectF(inner.left() + 4, inner.center().y() - 50, _WORDS, 100),
                )
            else:
                picture, words = (
                    inner.adjusted(0, 108, 0, 0),
                    QRectF(inner.left() + 4, inner.top(), inner.width() - 8, 100),
                )
            self._draw_place(pad, picture, card)
            pad.text(words.adjusted(0, 0, 0, -80), card.title, size=15, bold=True, align=LEFT)
            pad.text(words.adjusted(0, 20, 0, -48), f"{card.kind}\n{card.over}", "muted", align=LEFT)
            pad.text(words.adjusted(0, 56, 0, -14), f"{card.total:.3f}", size=24, bold=True, align=LEFT)
            track = words.adjusted(0, 92, 0, -2)
            pad.fill(track, "border", radius=3)
            track.setWidth(track.width() * card.total / (sum(each.total for each in cards) or 1))
            pad.fill(track, theme.CANDIDATE, radius=3)

    def _draw_place(self, pad: Pad, room: QRectF, card: TermCard) -> None:
        if min(room.width(), room.height()) < 20:
            return
        frame, (x1, y1, x2, y2) = fitted(self.photo.width(), self.photo.height(), room), card.extent
        pad.picture(frame, self.photo, smooth=True)
        pad.painter.save()
        pad.painter.setClipRect(frame)
        width, height = frame.width(), frame.height()
        pad.picture(
            QRectF(frame.left() + x1 * width, frame.top() + y1 * height, (x2 - x1) * width, (y2 - y1) * height),
            card.heat,
        )
        pad.painter.restore()
