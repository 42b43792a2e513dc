"""A plot of objects' and anchors' sizes and shapes."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from detviz.explain.anchor_fit import AnchorSet
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.stamps import stamp

WELL, POORLY = theme.CANDIDATE.named("well matched"), theme.MISS.named("poorly matched")
OWN, TRIED = theme.POSITIVE.named("the detector's anchors"), theme.SELECTED.named("your anchors")
_MOST_ROUND_DOTS = 1000


class _Cloud(pg.GraphicsObject):
    """Any number of equal dots in one draw call: a scatter plot takes too long over 15,000."""

    def __init__(self, ink: Ink) -> None:
        super().__init__()
        self.ink = ink
        self.points = np.zeros((0, 2))

    def show_points(self, points: np.ndarray) -> None:
        self.points = points
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(-32, -32, 64, 64)

    def paint(self, painter: QPainter, *_: object) -> None:
        view = painter.transform()
        spots = self.points * [view.m11(), view.m22()] + [view.dx(), view.dy()]
        painter.resetTransform()
        if len(spots) <= _MOST_ROUND_DOTS:
            _round_dot.repeat(painter, [QPointF(x, y) for x, y in (spots - 3).tolist()], 6, 6, self.ink)
        else:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QPen(_faded(self.ink, 0.4), 2))
            painter.drawPointsNp(*np.ascontiguousarray(spots.T))


@stamp(most_kept=8)
def _round_dot(painter: QPainter, room: QRectF, ink: Ink) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(_faded(ink, 0.75), 4, c=Qt.PenCapStyle.RoundCap))
    painter.drawPoint(room.center())


def _faded(ink: Ink, opacity: float) -> QColor:
    colour = ink.on_panel()
    colour.setAlphaF(opacity)
    return colour


class ShapePlot(Plot):
    """Both axes are in octaves, where equal distances cost about equal IoU."""

    def __init__(self) -> None:
        super().__init__("size: √area in input pixels", "height ÷ width")
        self.x_axis.setTicks([[(octave, f"{2**octave:,}") for octave in range(15)]])
        ratios = [(octave, f"{2**octave}" if octave >= 0 else f"1/{2**-octave}") for octave in range(-8, 9)]
        self.y_axis.setTicks([ratios])
        self.well, self.poorly = _Cloud(WELL), _Cloud(POORLY)
        for cloud in (self.well, self.poorly):
            self.view_box.addItem(cloud, ignoreBounds=True)
        self.own, self.tried = self.marker(OWN.on_panel(), 10), self.marker(TRIED.on_panel(), 11)
        self.own.setSymbol("s")
        self.tried.setSymbol("d")

    def show_shapes(
        self, side: np.ndarray, ratio: np.ndarray, is_poor: np.ndarray, own: AnchorSet, tried: AnchorSet | None
    ) -> None:
        points = np.log2(np.column_stack([side, ratio]).astype(np.float64))
        self.well.show_points(points[~is_poor])
        self.poorly.show_points(points[is_poor])
        everything = [points]
        for marks, anchors in ((self.own, own), (self.tried, tried)):
            spots = np.zeros((0, 2))
            if anchors:
                spots = np.log2(np.stack(np.meshgrid(np.concatenate(anchors.sizes), anchors.ratios), -1).reshape(-1, 2))
            self.show_data(marks, *spots.T)
            everything.append(spots)
        spread = np.concatenate(everything)
        low, high = spread.min(axis=0) - 0.25, spread.max(axis=0) + 0.25
        if (extent := np.column_stack([low, high]).tolist()) != self.view_box.targetRange():
            self.view_box.setRange(xRange=extent[0], yRange=extent[1], padding=0)
