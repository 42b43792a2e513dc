"""COCO's mAP as the mean of ten curves, one for each match IoU."""

from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from detviz.evaluation.iou_curves import RECALLS
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.protocols import COCO_THRESHOLDS
from detviz.ui import theme
from detviz.ui.pages.dataset.tab import Tab, points
from detviz.ui.widgets.diagram import LEFT, RIGHT, Diagram, Pad, around
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.layout import column, fill
from detviz.ui.widgets.player import Player
from detviz.workspace.dataset.analysis import Analysis

_LAST = len(COCO_THRESHOLDS) - 1
_TABLE = 250


@dataclass(frozen=True)
class TenCurves:
    heights: tuple[tuple[float, ...], ...]
    chosen: int
    measure: str

    def __call__(self, pad: Pad) -> None:
        plot = pad.room.adjusted(46, 28, -_TABLE - 36, -40)

        def at(recall: float, precision: float) -> QPointF:
            return QPointF(plot.left() + recall * plot.width(), plot.bottom() - precision * plot.height())

        for tick in (0, 0.25, 0.5, 0.75, 1):
            pad.line(at(0, tick), at(1, tick), paint="border", width=1)
            for centre in (at(0, tick) - QPointF(20, 0), at(tick, 0) + QPointF(0, 11)):
                pad.text(around(centre, 36, 16), f"{tick:g}", "muted")
        pad.text(around(at(0.5, 0) + QPointF(0, 28), 80, 16), "recall", "muted", 13)
        pad.text(QRectF(10, 2, plot.width(), 18), "precision", "muted", 13, align=LEFT)
        outlines = [list(map(at, RECALLS, heights)) for heights in self.heights]
        pad.shape(at(0, 0), *outlines[self.chosen], at(1, 0), paint=theme.SELECTED, opacity=0.14)
        for outline in outlines:
            pad.line(*outline, paint=theme.CANDIDATE, width=1.4)
        pad.line(*outlines[self.chosen], paint=theme.SELECTED, width=3)
        self._draw_areas(pad, QRectF(pad.room.right() - _TABLE - 12, 2, _TABLE, plot.bottom() + 34))

    def _draw_areas(self, pad: Pad, room: QRectF) -> None:
        areas, height = np.mean(self.heights, axis=1), room.height() / (len(self.heights) + 2.4)
        pad.text(QRectF(room.left(), room.top(), _TABLE, height), "match IoU", "muted", 13, align=LEFT)
        pad.text(QRectF(room.left(), room.top(), _TABLE, height), f"area: {self.measure}", "muted", 13, align=RIGHT)
        rows = [*zip((f"{each:.2f}" for each in COCO_THRESHOLDS), areas, strict=True), ("mean", areas.mean())]
        for number, (name, area) in enumerate(rows):
            is_mean = number > _LAST
            line = QRectF(room.left(), room.top() + (number + 1 + 0.4 * is_mean) * height, _TABLE, height)
            track = around(line.center(), _TABLE - 110, min(16, height - 6))
            pad.fill(track, "raised", radius=3)
            track.setWidth(track.width() * area)
            pad.fill(
                track, "text" if is_mean else theme.SELECTED if number == self.chosen else theme.CANDIDATE, radius=3
            )
            for text, align in ((name, LEFT), (points(area), RIGHT)):
                pad.text(line, text, size=15 if is_mean else 13, bold=is_mean or number == self.chosen, align=align)
            if is_mean:
                pad.line(line.topLeft() - QPointF(0, 3), line.topRight() - QPointF(0, 3))


class TenCurvesTab(Tab):
    about = (
        "COCO matches at ten IoUs, from 0.50 to 0.95: the stricter, the lower the curve. "
        "Its mAP is the mean of their ten areas. Over all classes, a curve is the mean of each class's own."
    )
    hint = "Space plays the ten IoUs · Comma and full stop step"
    shows_one_curve = True

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.diagram, self.player = Diagram(800, 400), Player(700)
        self.player.show_step(0, _LAST)
        self.player.stepped.connect(self.touched)
        fill(self, column((self.diagram, 1), self.player, margin=10))

    def refresh(self, metrics: Metrics) -> None:
        heights, chosen = self.analysis.iou_curves(metrics), self.analysis.chosen_class
        if heights is None:
            self.diagram.display(lambda pad: pad.text(pad.room, "Matching at ten IoUs…", "muted"))
            return
        heights = heights if chosen is None else heights[:, [chosen]]
        if not (counted := heights[:, ~np.isnan(heights[0, :, 0])]).size:
            self.diagram.display(lambda pad: pad.text(pad.room, "No object counts.", "muted"))
            return
        measure = "COCO mAP" if chosen is None else "COCO AP"
        self.diagram.display(TenCurves(tuple(map(tuple, counted.mean(axis=1).tolist())), self.player.step, measure))

    def exhibit(self, whole: Exhibit) -> Exhibit:
        return replace(whole, title="COCO's mAP", figure=self.diagram, controls=[self.player, *whole.controls[:1]])
