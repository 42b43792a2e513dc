"""One region's or position's way through the head: its features, its logits, its scores and its offsets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage

from detviz.pipeline.layers import Activation
from detviz.pipeline.level import Level
from detviz.ui import theme
from detviz.ui.widgets.diagram import LEFT, RIGHT, TOP, Pad, around, left_of, right_of, under
from detviz.ui.widgets.pictures import fitted, heat_image, rgb_image

MOST_CLASSES = 5
_ROW, _NAMES = 25, 82


class Start(NamedTuple):
    """What the head reads, and the vector that it comes to."""

    image: QImage
    title: str
    shape: str
    sheets: int
    step: str
    vector: QImage
    length: int
    last_step: str
    cell: tuple[int, int] | None = None

    @classmethod
    def of_region(cls, cut: Activation, vector: Activation, last_step: str) -> "Start":
        if cut.values.dtype == np.uint8:
            image, shape, sheets = rgb_image(cut.values), np.roll(cut.values.shape, 1), 0
        else:
            image, shape, sheets = _heat(np.sqrt((cut.values**2).mean(axis=0))), np.array(cut.values.shape), 4
        step = vector.made_by.replace(", ", ",\n").replace(" layer", "\nlayer").replace(" CNN", "\nCNN")
        return cls(
            image,
            cut.made_by,
            "×".join(map(str, shape)),
            sheets,
            step,
            _folded(vector.values),
            len(vector.values),
            last_step,
        )

    @classmethod
    def of_cell(cls, level: Level, column: int, row: int) -> "Start":
        vector, shape = level.features[:, row, column], "×".join(map(str, level.features.shape))
        return cls(
            _heat(level.strength), level.name, shape, 4, "its cell", _folded(vector), len(vector), "head", (column, row)
        )


def _heat(values: np.ndarray) -> QImage:
    return heat_image(values, values.min(), values.max())


def _folded(vector: np.ndarray) -> QImage:
    """Row by row, in a tall block with a square for each number."""
    columns = min(
        (each for each in range(1, len(vector) + 1) if len(vector) % each == 0),
        key=lambda each: abs(4 * each**2 - len(vector)),
    )
    return _heat(vector.reshape(-1, columns).astype(np.float32))


class ClassRow(NamedTuple):
    label: int
    name: str
    raw: float
    score: float


@dataclass(frozen=True)
class Way:
    start: Start | None
    raw_name: str
    squashing: str
    """What makes scores of the raw outputs. Empty where they are the scores."""
    rows: tuple[ClassRow, ...]
    count: int
    """Of all the classes."""
    chosen: int
    offsets: tuple[tuple[str, float], ...]
    pick: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        room, height = pad.room.adjusted(10, 0, -8, 0), 24 + _ROW * len(self.rows)
        top = room.center().y() - (height + 86) / 2
        left = room.left() + (0.47 if self.start else 0.12) * room.width()
        right = room.right() - (0 if self.start else 0.12) * room.width()
        classes = QRectF(left, top, right - left, height)
        offsets = QRectF(left, classes.bottom() + 22, right - left, 62)
        self._draw_classes(pad, classes)
        self._draw_offsets(pad, offsets)
        if start := self.start:
            span, y = left - room.left(), (classes.center().y() + offsets.center().y()) / 2 - 20
            frame = fitted(
                start.image.width(),
                start.image.height(),
                around(QPointF(room.left() + 0.17 * span, y), 0.34 * span, 110),
            )
            pad.stack(frame, start.image, start.sheets)
            if start.cell:
                side = frame.width() / start.image.width()
                centre = frame.topLeft() + (QPointF(*start.cell) + QPointF(0.5, 0.5)) * side
                pad.outline(around(centre, max(side, 5), max(side, 5)), theme.CANDIDATE.tint(), 2)
            vector = around(QPointF(room.left() + 0.70 * span, y), 32, 130)
            pad.picture(vector, start.vector)
            for part, title, shape in (
                (frame, start.title, start.shape),
                (vector, "Features", f"{start.length:,} numbers"),
            ):
                pad.text(under(part, 92, 16), title, bold=True, align=TOP)
                pad.text(under(part, 92, 16, gap=19), shape, "muted", 11, align=TOP)
            begin, end = right_of(frame, 3 * start.sheets + 3), left_of(vector)
            pad.arrow(begin, end)
            pad.text(QRectF(begin.x() - 14, y + 5, end.x() - begin.x() + 24, 48), start.step, "muted", 11, align=TOP)
            for part in (classes, offsets):
                pad.elbow(right_of(vector), left_of(part, 2))
            pad.text(
                around(QPointF(left - 0.14 * span, classes.center().y() - 11), 70, 14), start.last_step, "muted", 11
            )

    def _draw_classes(self, pad: Pad, frame: QRectF) -> None:
        names, gap = _NAMES, 22
        width = (frame.width() - names - gap) / 2 if self.squashing else frame.width() - names
        raws = QRectF(frame.left() + names, frame.top(), width, 20)
        scores, most = raws.translated(width + gap, 0), max(1, *(abs(row.raw) for row in self.rows))
        pad.text(raws, self.raw_name, bold=True)
        if self.squashing:
            pad.text(scores, self.squashing, bold=True)
            pad.arrow(
                QPointF(raws.right() + 3, frame.center().y() + 12), QPointF(scores.left() - 3, frame.center().y() + 12)
            )
        for place, row in enumerate(self.rows):
            ink, down = theme.SELECTED if row.label == self.chosen else theme.CANDIDATE, 24 + place * _ROW
            line = QRectF(frame.left(), frame.top() + down, frame.width(), _ROW - 5)
            pad.text(
                line.adjusted(4, 0, names - 5 - line.width(), 0), row.name, bold=row.label == self.chosen, align=RIGHT
            )
            _bar(pad, raws.translated(0, down), (0.5, 0.5 + row.raw / most / 2), f"{row.raw:+z.2f}", ink)
            if self.squashing:
                _bar(pad, scores.translated(0, down), (0, row.score), f"{row.score:.3f}", ink)
            pad.spot(line, lambda _, label=row.label: self.pick(label))  # type: ignore[misc]
        if self.count > len(self.rows):
            more = QRectF(raws.left(), frame.bottom() - 4, frame.width() - names, 14)
            pad.text(more, f"and {self.count - len(self.rows):,} more classes", "muted", 11, align=LEFT)

    def _draw_offsets(self, pad: Pad, frame: QRectF) -> None:
        pad.text(QRectF(frame.left() + 4, frame.top() + 20, _NAMES - 9, 22), "Box", bold=True, align=RIGHT)
        width = (frame.width() - _NAMES) / len(self.offsets)
        for place, (name, value) in enumerate(self.offsets):
            cell = QRectF(frame.left() + _NAMES + place * width, frame.top() + 20, width - 3, 22)
            pad.fill(cell, "raised", radius=4)
            pad.text(cell, f"{value:z.{2 if abs(value) < 100 else 0}f}")
            pad.text(cell.translated(0, 20), name, "muted", 11)


def _bar(pad: Pad, track: QRectF, ends: tuple[float, float], text: str, ink: theme.Ink) -> None:
    pad.fill(track, "raised", radius=3)
    pad.fill(track.adjusted(min(ends) * track.width(), 0, (max(ends) - 1) * track.width(), 0), ink, 0.5, 3)
    pad.text(track.adjusted(4, 0, -4, 0), text, align=LEFT if ends[0] and ends[1] >= ends[0] else RIGHT)
