"""The backbone at a glance: its maps side by side, and its receptive field layer by layer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage

from detviz.ui import theme
from detviz.ui.widgets.diagram import LEFT, TOP, Pad, around, under
from detviz.ui.widgets.pictures import fitted

_CAPTION, _NARROWEST = 32, 76


class MapCard(NamedTuple):
    name: str
    shape: tuple[int, ...]
    image: QImage


@dataclass(frozen=True)
class MapSheet:
    """A deeper stack has more channels."""

    cards: tuple[MapCard, ...]
    chosen: int
    pick: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        rows = math.ceil(len(self.cards) / max(1, pad.room.width() // _NARROWEST))
        columns = math.ceil(len(self.cards) / rows)
        width, height = pad.room.width() / columns, pad.room.height() / rows
        for index, card in enumerate(self.cards):
            room = QRectF(index % columns * width, index // columns * height, width, height)
            sheets = min(5, max(0, round(math.log2(card.shape[0])) - 5))
            frame = fitted(card.shape[2], card.shape[1], room.adjusted(2, min(15, height / 6), -17, -_CAPTION))
            pad.stack(frame, card.image, sheets)
            if index == self.chosen:
                pad.outline(frame, theme.SELECTED, 2)
            pad.text(under(frame, width, 15, 2), card.name, bold=True, align=TOP)
            pad.text(under(frame, width, 15, 16), "×".join(map(str, card.shape)), "muted", 11, align=TOP)
            pad.spot(room, lambda _, index=index: self.pick(index))  # type: ignore[misc]


@dataclass(frozen=True)
class FieldGrowth:
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    chosen: int
    pick: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        plot = pad.room.adjusted(4, 18, -4, -34)
        width = plot.width() / len(self.sizes)
        pad.text(QRectF(4, 0, plot.width(), 16), "The field's side after each layer", "muted", 11, True, LEFT)
        for index, size in enumerate(self.sizes):
            height, left = max(1, (plot.height() - 14) * size / self.sizes[-1]), plot.left() + index * width
            bar = QRectF(left, plot.bottom() - height, max(1, width - 2), height)
            pad.fill(
                bar, theme.SELECTED if index == self.chosen else theme.CANDIDATE, 1 if index <= self.chosen else 0.3
            )
            if index == self.chosen:
                x = min(max(bar.center().x(), 20), plot.right() - 16)
                pad.text(around(QPointF(x, bar.top() - 9), 50, 14), f"{size:,}", bold=True)
            pad.spot(QRectF(left, plot.top(), width, plot.height()), lambda _, index=index: self.pick(index))  # type: ignore[misc]
        for stride in dict.fromkeys(self.strides):
            left, span = plot.left() + self.strides.index(stride) * width, self.strides.count(stride) * width - 2
            pad.line(QPointF(left, plot.bottom() + 3), QPointF(left + span, plot.bottom() + 3))
            if span > 7 * len(str(stride)):
                pad.text(QRectF(left - 4, plot.bottom() + 4, span + 8, 14), str(stride), "muted", 11)
        pad.text(QRectF(0, plot.bottom() + 18, pad.room.width(), 15), "the stride so far", "muted", 11, align=TOP)
