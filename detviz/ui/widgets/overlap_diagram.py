"""IoU as two areas: what two boxes share, over what they cover together."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from detviz.ops.boxes import area, intersection, iou, sizes
from detviz.ops.losses import enclosing
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.diagram import TOP, Pad, around, colour_of, under
from detviz.ui.widgets.pictures import fitted

_SIGN, _RESULT = 24, 74


@dataclass(frozen=True)
class OverlapDiagram:
    first: tuple[float, ...]
    second: tuple[float, ...]
    inks: tuple[Ink, Ink]

    def __call__(self, pad: Pad) -> None:
        first, second = np.array([self.first, self.second])
        hull, shared = enclosing(first, second), intersection(first, second)
        width, middle = (pad.room.width() - _SIGN - _RESULT) / 2, pad.room.center().y() - 17
        parts = (
            ("intersection", area(shared), [shared]),
            ("union", area(first) + area(second) - area(shared), [first, second]),
        )
        shade, panel = colour_of(theme.SELECTED), colour_of("panel")
        shade.setRgb(
            *((np.array(shade.getRgb()) + np.array(panel.getRgb())) // 2).tolist()
        )  # opaque, so that the union is even
        for place, (name, covered, filled) in enumerate(parts):
            room = QRectF(place * (width + _SIGN) + 3, 4, width - 6, pad.room.height() - 42)
            across, down = np.maximum(sizes(hull), 1e-3)
            frame = fitted(across, down, room)
            scale = frame.width() / across
            for number, box in enumerate((*filled, first, second), -len(filled)):
                part = QRectF(
                    frame.topLeft() + QPointF(*(box[:2] - hull[:2]) * scale),
                    frame.topLeft() + QPointF(*(box[2:] - hull[:2]) * scale),
                )
                if number < 0:
                    pad.fill(part, shade)
                else:
                    pad.outline(part, self.inks[number], 2)
            pad.text(under(frame, width + _SIGN, 16), name, bold=True, align=TOP)
            pad.text(under(frame, width + _SIGN, 16, gap=19), f"{covered:,.0f} px²", "muted", align=TOP)
        pad.text(around(QPointF(width + _SIGN / 2, middle), _SIGN, 30), "÷", size=20)
        pad.text(
            around(QPointF(pad.room.right() - _RESULT / 2, middle), _RESULT, 30),
            f"= {iou(first, second):.2f}",
            size=20,
            bold=True,
        )
