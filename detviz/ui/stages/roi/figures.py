"""A sample's four weights as areas, and the outputs of both cuts."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from detviz.ui import theme
from detviz.ui.stages.roi.cut import Cut, Neighbour, decimals_for, shaded
from detviz.ui.stages.roi.scenes import NEIGHBOURS
from detviz.ui.widgets.diagram import LEFT, RIGHT, TOP, Pad, around, text_width, under
from detviz.ui.widgets.formula import worked

_WHITE = QColor("white")


@dataclass(frozen=True)
class Weights:
    """The sample cuts the square between four cells in four. A cell weighs as much as the part across from it."""

    neighbours: tuple[Neighbour, ...]
    point: tuple[float, float]

    def __call__(self, pad: Pad) -> None:
        side = min(pad.room.height() - 58, pad.room.width() - 280)
        square, last = around(pad.room.center(), side, side), self.neighbours[-1]
        sample = square.topLeft() + QPointF(last.along_x, last.along_y) * side
        corners = square.topLeft(), square.topRight(), square.bottomLeft(), square.bottomRight()
        for each, ink, opposite in zip(self.neighbours, NEIGHBOURS, corners[::-1], strict=True):
            part = QRectF(sample, opposite).normalized()
            pad.fill(part, ink, 0.5)
            pad.outline(part, "panel", 2)
            across, down, weight = worked(operator.mul, each.along_x, each.along_y, places=2)
            texts = (f"{across} × {down}\n= {weight}", weight)
            for text, width, height in zip(
                texts, (text_width(texts[0].split("\n")[0], 14, True), 34), (40, 16), strict=True
            ):
                if part.width() > width + 4 and part.height() > height:
                    pad.text(part, text, size=14, bold=True)
                    break
        for each, ink, corner in zip(self.neighbours, NEIGHBOURS, corners, strict=True):
            is_left = corner.x() < square.center().x()
            pad.dot(corner, "panel", 20)
            pad.dot(corner, ink, 15)
            room, align = (
                QRectF(corner.x() + (-136 if is_left else 16), corner.y() - 20, 120, 20),
                RIGHT if is_left else LEFT,
            )
            pad.text(room, f"cell ({each.x}, {each.y})", "muted", 13, align=align)
            pad.text(room.translated(0, 19), f"value {each.value:z.2f}", ink, 15, True, align)
        pad.dot(sample, "panel", 16)
        pad.dot(sample, theme.SELECTED, 12)
        pad.line(sample, QPointF(sample.x(), square.top() - 7), paint=theme.SELECTED, dashed=True)
        name = "sample at ({:.2f}, {:.2f})".format(*self.point)
        pad.text(around(QPointF(square.center().x(), square.top() - 18), 190, 18), name, theme.SELECTED, 13, True)


@dataclass(frozen=True)
class Outputs:
    """Without `values` the bins are empty: they show what is to be filled."""

    cut: Cut
    span: tuple[float, float]
    chosen: tuple[int, int]
    values: bool
    compared: bool
    pick: Callable[[int, int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        cut, (low, high) = self.cut, self.span
        tiles = [("RoIPool", "max of cells", cut.pooled.output, self.span)]
        own = ("RoIAlign", f"{'max' if cut.textbook else 'mean'} of samples", cut.aligned.output, self.span)
        if self.compared:
            tiles.append(("RoIAlign", "max of samples", cut.aligned_maxima, self.span))
            gap = np.abs(cut.pooled.output - cut.aligned_maxima)
            tiles.append(("Difference", "of the two maxima", gap, (0, high - low)))
        tiles += [own] * (not (self.compared and cut.textbook))
        width = pad.room.width() / len(tiles)
        side = min(width - 26, pad.room.height() - 42)
        for place, (title, rule, output, span) in enumerate(tiles):
            frame = around(QPointF((place + 0.5) * width, pad.room.center().y() - 18), side, side)
            self._grid(pad, frame, output, span)
            pad.text(under(frame, width, 16), title, bold=True, align=TOP)
            pad.text(
                under(frame, width, 16, gap=19),
                rule if self.values else f"{cut.bins}×{cut.bins} bins",
                "muted",
                align=TOP,
            )
            if self.compared and place in (1, 2):
                pad.text(around(QPointF(place * width, frame.center().y()), 20, 24), "−="[place - 1], size=18)
            elif place == 3:
                pad.line(QPointF(place * width, frame.top()), QPointF(place * width, frame.bottom()), paint="border")
            pad.spot(frame, self._pick)

    def _pick(self, spot: QPointF) -> None:
        self.pick(int(spot.y() * self.cut.bins), int(spot.x() * self.cut.bins))

    def _grid(self, pad: Pad, frame: QRectF, output: np.ndarray, span: tuple[float, float]) -> None:
        bins, side = self.cut.bins, frame.width() / self.cut.bins
        place_of = partial(_bin_frame, frame, side)
        if self.values:
            pad.picture(frame, shaded(output, span))
        else:
            pad.fill(frame, "raised")
        for number in range(1, bins):
            pad.fill(QRectF(frame.left() + number * side - 0.5, frame.top(), 1, frame.height()), "panel")
            pad.fill(QRectF(frame.left(), frame.top() + number * side - 0.5, frame.width(), 1), "panel")
        for (row, column), value in np.ndenumerate(output) if self.values and side >= 24 else ():
            text = f"{value:z.{decimals_for(self.span)}f}"
            pad.text(place_of(row, column).adjusted(-9, 0, 9, 0), text, _WHITE, int(min(side / 2.7, 20)))
        pad.outline(place_of(*self.chosen), theme.SELECTED, 2)


def _bin_frame(frame: QRectF, side: float, row: int, column: int) -> QRectF:
    return QRectF(frame.left() + column * side, frame.top() + row * side, side, side)
