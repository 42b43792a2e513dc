"""A plot of objects' and anchors' sizes and shapes."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from detviz.explain.anchor_fit import AnchorSet
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.plots import Plot

WELL, POORLY = theme.CANDIDATE.named("well matched"), theme.MISS.named("poorly matched")
OWN, TRIED = theme.POSITIVE.named("the detector's anchors"), theme.SELECTED.named("your anchors")
_MOST_ROUND_DOTS = 1500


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
        is_sparse, colour, view = len(self.points) <= _MOST_ROUND_DOTS, self.ink.on_panel(), painter.transform()
        colour.setAlphaF(0.75 if is_sparse else 0.4)
        painter.resetTransform()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_sparse)
        painter.setPen(QPen(colour, 4, c=Qt.PenCapStyle.RoundCap) if is_sparse else QPen(colour, 2))
        if len(spots := self.points * [view.m11(), view.m22()] + [view.dx(), view.dy()]):
            painter.drawPointsNp(*np.ascontiguousarray(spots.T))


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
            marks.setData(*spots.T)
            everything.append(spots)
        spread = np.concatenate(everything)
        low, high = spread.min(axis=0) - 0.25, spread.max(axis=0) + 0.25
        self.view_box.setRange(xRange=(low[0], high[0]), yRange=(low[1], high[1]), padding=0)
