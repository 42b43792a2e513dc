"""One RoIAlign sample between its four cells, enlarged."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.ui import theme
from detviz.ui.stages.roi.scenes import Cut
from detviz.ui.widgets.pictures import fitted, heat_image

_CAPTION = 32


class Loupe(QWidget):
    def __init__(self) -> None:
        super().__init__(toolTip="The nearer a cell's centre is to the sample, the more it weighs")
        self.cut: Cut | None = None
        self.sample = (0, 0)

    def show_sample(self, cut: Cut | None, sample: tuple[int, int]) -> None:
        self.cut, self.sample = cut, sample
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if (cut := self.cut) is None:
            return
        neighbours = cut.neighbours(*self.sample)
        image = heat_image(np.reshape([cut.values[y, x] for x, y, _, _ in neighbours], (2, 2)), *cut.span)
        frame = fitted(1, 1, QRectF(4, 2, self.width() - 8, self.height() - _CAPTION - 4))
        side = frame.width() / 2
        first = frame.topLeft() + QPointF(side, side) / 2
        point = first + QPointF(*neighbours[-1][2:]) * side
        with QPainter(self) as painter:
            painter.drawImage(frame, image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(11, bold=True))
            for place, (_, _, along_x, along_y) in enumerate(neighbours):
                row, column = divmod(place, 2)
                centre = first + QPointF(column, row) * side
                cell = QRectF(centre - QPointF(side, side) / 2, centre + QPointF(side, side) / 2)
                ink = QColor("black" if image.pixelColor(column, row).valueF() > 0.85 else "white")
                painter.setPen(QColor(0, 0, 0, 90))
                painter.drawRect(cell)
                painter.setPen(QPen(ink, 1 + 3 * along_x * along_y, c=Qt.PenCapStyle.RoundCap))
                painter.drawLine(centre, point)
                edge = Qt.AlignmentFlag.AlignBottom if row else Qt.AlignmentFlag.AlignTop
                painter.drawText(
                    cell.adjusted(0, 2, 0, -2), edge | Qt.AlignmentFlag.AlignHCenter, f"{along_x * along_y:.2f}"
                )
            painter.setPen(QPen(QColor("black"), 1.5))
            painter.setBrush(theme.SELECTED.tint())
            painter.drawEllipse(point, 5, 5)
            painter.setFont(theme.font(11))
            painter.setPen(QColor(theme.colours().text))
            caption = f"Four weights\nsample: {cut.aligned.samples[self.sample]:.3f}"
            painter.drawText(
                QRectF(0, frame.bottom() + 4, self.width(), _CAPTION), Qt.AlignmentFlag.AlignHCenter, caption
            )
