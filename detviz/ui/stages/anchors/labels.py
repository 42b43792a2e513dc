"""What training makes of each anchor: on the photo cell by cell, and along the scale of IoU."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage

from detviz.ops.assignment import IGNORED, NEGATIVE, IouRule, Overlaps
from detviz.ops.boxes import area, intersection
from detviz.pipeline.priors import PriorGrid
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.diagram import LEFT, TOP, Pad, around
from detviz.ui.widgets.pictures import argb_image, premultiplied

INKS = theme.NEGATIVE, theme.IGNORED, theme.POSITIVE
"""By kind: 0, 1 and 2."""
_WASHES = 0.0, 0.3, 0.92
_BINS = 40


def kinds_of(assignment: np.ndarray) -> np.ndarray:
    return np.uint8(assignment != NEGATIVE) + (assignment >= 0)


@dataclass(frozen=True, eq=False)
class AnchorLabels:
    grid: PriorGrid
    overlaps: Overlaps
    rule: IouRule

    @cached_property
    def assignment(self) -> np.ndarray:
        return self.overlaps.assign(*self.rule)

    @cached_property
    def counts(self) -> tuple[int, int, int]:
        negative, ignored = (int(np.count_nonzero(self.assignment == kind)) for kind in (NEGATIVE, IGNORED))
        return negative, ignored, len(self.assignment) - negative - ignored

    def ink(self, anchor: int) -> Ink:
        return INKS[kinds_of(self.assignment[anchor])]

    def cells(self, level: int) -> QImage:
        """Each cell in the ink of its best anchor. Negatives stay clear, so that the few others stand out."""
        kinds = kinds_of(self.grid.as_map(self.assignment, level)).max(axis=-1)
        words = [
            premultiplied(np.array(ink.tint().getRgb())[:3], wash) for ink, wash in zip(INKS, _WASHES, strict=True)
        ]
        return argb_image(np.array(words)[kinds])

    def counter_examples(self, anchor: int, input_photo: np.ndarray) -> list[int]:
        """A typical anchor of each other kind on the same object, on this level or the next finer, and in view."""
        level, overlaps = self.grid.cell(anchor).level, self.overlaps
        span = slice(self.grid.span(max(0, level - 1)).start, self.grid.span(level).stop)
        kinds, iou = kinds_of(self.assignment[span]), overlaps.best_iou[span]
        is_near = (overlaps.best_object[span] == overlaps.best_object[anchor]) & (iou > 0)
        typical = (self.rule.low / 3, (self.rule.low + self.rule.high) / 2, 1)
        found = []
        for kind in {0, 1, 2} - {int(kinds_of(self.assignment[anchor]))}:
            if len(rows := np.flatnonzero(is_near & (kinds == kind))):
                boxes = self.grid.input_boxes[span.start + rows]
                outside = 1 - area(intersection(boxes, input_photo)) / area(boxes)
                found.append(span.start + int(rows[(np.abs(iou[rows] - typical[kind]) + outside).argmin()]))
        return found


def iou_counts(overlaps: Overlaps) -> tuple[int, ...]:
    return tuple(np.bincount(np.minimum(overlaps.best_iou * _BINS, _BINS - 1).astype(int), minlength=_BINS).tolist())


@dataclass(frozen=True)
class IouScale:
    """How many anchors have each IoU, on a log scale, cut by the two limits."""

    bins: tuple[int, ...]
    counts: tuple[int, int, int]
    rule: IouRule
    marked: float

    def __call__(self, pad: Pad) -> None:
        plot = pad.room.adjusted(8, 42, -8, -34)
        third, tallest = plot.width() / 3, np.log1p(max(self.bins))

        def x_of(iou: float) -> float:
            return plot.left() + iou * plot.width()

        edges = (0, self.rule.low, self.rule.high, 1)
        for kind, (ink, count) in enumerate(zip(INKS, self.counts, strict=True)):
            pad.fill(
                QRectF(QPointF(x_of(edges[kind]), plot.top()), QPointF(x_of(edges[kind + 1]), plot.bottom())), ink, 0.12
            )
            left = plot.left() + kind * third
            pad.fill(QRectF(left, 6, 4, 30), ink, radius=2)
            pad.text(QRectF(left + 10, 2, third - 10, 22), f"{count:,}", size=16, bold=True, align=LEFT)
            pad.text(QRectF(left + 10, 22, third - 10, 16), ink.name, "muted", align=LEFT)
        for number, count in enumerate(self.bins):
            height, middle = plot.height() * np.log1p(count) / tallest, (number + 0.5) / len(self.bins)
            bar = QRectF(
                x_of(number / len(self.bins)), plot.bottom() - height, plot.width() / len(self.bins) - 1, height
            )
            pad.fill(bar, INKS[(middle >= self.rule.low) + (middle >= self.rule.high)])
        for tick in dict.fromkeys(edges):
            pad.text(around(QPointF(x_of(tick), plot.bottom() + 10), 34, 14), f"{tick:g}", "muted", 11)
        pad.line(*(QPointF(x_of(self.marked), y) for y in (plot.top(), plot.bottom())), paint=theme.SELECTED, width=2)
        axis = QRectF(0, plot.bottom() + 18, pad.room.width(), 15)
        pad.text(axis, "anchors (log scale) by their best IoU with an object", "muted", 11, align=TOP)
