"""From a feature map, through the head's convolutions, to a map of scores and a map of offsets."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage

from detviz.pipeline.layers import ConvHead
from detviz.ui import theme
from detviz.ui.widgets.diagram import TOP, Pad, around, left_of, right_of, under
from detviz.ui.widgets.pictures import fitted

_SHEETS = 4


class MapPicture(NamedTuple):
    image: QImage
    title: str
    shape: str


def convolutions_text(kernels: tuple[int, ...]) -> str:
    runs = [(kernel, len(list(run))) for kernel, run in groupby(kernels)]
    return "\n".join(f"{kernel}×{kernel} conv" + f"\n{count} times" * (count > 1) for kernel, count in runs)


@dataclass(frozen=True)
class HeadDiagram:
    features: MapPicture
    scores: MapPicture
    offsets: MapPicture
    head: ConvHead | None
    cell: tuple[int, int]
    """(column, row)"""

    def __call__(self, pad: Pad) -> None:
        room, head = pad.room.adjusted(14, 8, -18, -4), self.head
        width, half, middle = room.width(), room.height() / 2, room.center().y() - 10
        source = self._map(pad, self.features, QRectF(room.left(), room.top() + half / 3, 0.27 * width, 4 * half / 3))
        first = (head.shared or head.scores)[0] if head and (head.shared or head.scores) else 1
        self._mark(pad, source, first)
        outputs = []
        for place, each in enumerate((self.scores, self.offsets)):
            frame = self._map(
                pad, each, QRectF(room.right() - 0.27 * width, room.top() + place * half, 0.27 * width, half)
            )
            self._mark(pad, frame, 1)
            outputs.append(frame)
        start = QPointF(source.right() + 3 * _SHEETS + 3, middle)
        span = outputs[0].left() - start.x()
        if head is None or head.shared:
            shared = around(QPointF(start.x() + (0.27 if head else 0.45) * span, middle), 72, 50)
            pad.arrow(start, left_of(shared))
            pad.block(shared, convolutions_text(head.shared) if head else "Head")
            start = right_of(shared, 0)
        for frame, kernels in zip(outputs, (head.scores, head.offsets) if head else ((), ()), strict=True):
            if not kernels:
                pad.elbow(start, left_of(frame))
                continue
            x = frame.left() - (56 if head and head.shared else 0.42 * span)
            own = around(QPointF(x, frame.center().y()), 72, 50)
            pad.elbow(start, left_of(own))
            pad.block(own, convolutions_text(kernels))
            pad.arrow(right_of(own, 0), left_of(frame))

    def _map(self, pad: Pad, each: MapPicture, room: QRectF) -> QRectF:
        frame = fitted(each.image.width(), each.image.height(), room.adjusted(0, 3 * _SHEETS + 2, 0, -38))
        pad.stack(frame, each.image, _SHEETS)
        pad.text(under(frame, room.width() + 34, 16), each.title, bold=True, align=TOP)
        pad.text(under(frame, room.width() + 34, 16, gap=19), each.shape, "muted", align=TOP)
        return frame

    def _mark(self, pad: Pad, frame: QRectF, cells: int) -> None:
        side = frame.width() / self.features.image.width()
        centre = frame.topLeft() + QPointF(self.cell[0] + 0.5, self.cell[1] + 0.5) * side
        window = around(centre, max(5, cells * side), max(5, cells * side))
        pad.outline(window, theme.Ink("", "#000000"), 4)
        pad.outline(window, theme.SELECTED.tint(), 2)
