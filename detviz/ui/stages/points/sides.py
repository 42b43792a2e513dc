"""Each side of a point's box as a distribution over distances (DFL)."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import iou
from detviz.ops.coding import softmax
from detviz.pipeline.points import cell_sides
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.points.drawing import draw_distances, place_of, predicted_box
from detviz.ui.stages.points.mode import PointMode
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.prose import Markup, heading, join, note, strong, table
from detviz.ui.widgets.sketch import Sketch

_SIDES = ("Left", "Top", "Right", "Bottom")
_LIKELY = theme.CANDIDATE.named("where a side may lie")
_LEAST_DRAWN = 0.02
_LEAST_OVERLAP = 0.3  # with the labelled object that the box is taken to be after
_LEAST_CELL = 14  # screen pixels: any closer, the points would only veil the photo
_TERMS = 2


class SideCharts(QWidget):
    """Four histograms, each with its mean and any true distance."""

    def __init__(self) -> None:
        super().__init__(toolTip="The probability of each distance. Yellow is their mean, and dashed the label's side")
        self.chances = np.zeros((0, 0))
        self.true: np.ndarray | None = None

    def show_sides(self, chances: np.ndarray, true: np.ndarray | None) -> None:
        """4×B probabilities, and four distances in cells."""
        self.chances, self.true = chances, true
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, width, bins = theme.colours(), self.width() / 4, self.chances.shape[1]
        with QPainter(self) as painter:
            painter.setFont(theme.font(11))
            for side, chances in enumerate(self.chances):
                room = QRectF(side * width, 20, width - 12, self.height() - 38)
                step, mean = room.width() / bins, float(chances @ np.arange(bins))
                painter.fillRect(room, QColor(colours.raised))
                for place, chance in enumerate(chances.tolist()):
                    bar = QRectF(room.left() + place * step + 0.5, room.bottom(), step - 1, -chance * room.height())
                    painter.fillRect(bar.normalized(), _LIKELY.on_panel())
                marks = [(mean, QPen(theme.SELECTED.on_panel(), 2))]
                if self.true is not None:
                    marks.append((self.true[side], QPen(QColor(colours.text), 1, Qt.PenStyle.DashLine)))
                for distance, pen in marks:
                    x = room.left() + min(max(distance + 0.5, 0), bins) * step
                    painter.setPen(pen)
                    painter.drawLine(QPointF(x, room.top()), QPointF(x, room.bottom()))
                painter.setPen(QColor(colours.text))
                painter.drawText(
                    QRectF(room.left(), 0, width, 18), Qt.AlignmentFlag.AlignVCenter, f"{_SIDES[side]} {mean:.2f}"
                )
                painter.setPen(QColor(colours.muted))
                for tick in range(0, bins, max(1, (bins - 1) // 3)):
                    under = QRectF(room.left() + (tick + 0.5) * step - 12, room.bottom() + 2, 24, 16)
                    painter.drawText(under, Qt.AlignmentFlag.AlignCenter, f"{tick}")


class SidesMode(PointMode):
    name, tip = "Sides", "how sure a point is of each side of its box"

    def __init__(self, view: StageView) -> None:
        super().__init__(view)
        self.charts, self._title = SideCharts(), live_label("heading")
        self.panel = column(self._title, (self.charts, 1), spacing=2)

    @property
    def bold(self) -> np.ndarray:
        found = self.view.replay.detections
        return found.sources[: found.reaching(self.view.workspace.confidence)]

    def _chances(self, point: int) -> np.ndarray:
        assert self.view.dense.side_logits is not None
        return softmax(self.view.dense.side_logits[point])

    def _stride(self, point: int) -> float:
        return cell_sides(self.view.grid)[self.view.grid.cell(point).level]

    def _true_box(self, point: int) -> np.ndarray | None:
        """In input pixels."""
        if not (objects := self.view.workspace.objects):
            return None
        boxes = self.view.trace.transform.to_input(objects.boxes)
        overlaps = iou(predicted_box(self.view.dense, point), boxes)
        return boxes[overlaps.argmax()] if overlaps.max() >= _LEAST_OVERLAP else None

    def refresh(self, point: int, level: int) -> None:
        dense, true = self.view.dense, self._true_box(point)
        self._title.setText(f"How far each side may be, in cells of {self._stride(point):.0f} input px")
        wanted = None if true is None else dense.coder.encode(true, dense.grid.input_boxes[point])
        self.charts.show_sides(self._chances(point), wanted)

    def draw(self, sketch: Sketch, point: int, level: int) -> None:
        dense, chances, input_box = self.view.dense, self._chances(point), predicted_box(self.view.dense, point)
        to_photo, cell = dense.transform.to_photo, dense.grid.input_boxes[point]
        cell_on_screen = float(np.ptp(to_photo(cell)[::2])) * sketch.scale
        if cell_on_screen >= _LEAST_CELL:
            sketch.dots(place_of(dense, dense.grid.span(level)), theme.SUPPRESSED.named("points"), 3, 0.6)
        sketch.dots(place_of(dense, self.bold), theme.POSITIVE.named("gave a detection"), 6)
        if (true := self._true_box(point)) is not None:
            sketch.boxes(to_photo(true), theme.TRUTH, 1.5)
        thickest = min(6, round(0.3 * cell_on_screen))  # the lines lie a cell apart
        for side, distance in zip(*np.nonzero(chances >= _LEAST_DRAWN), strict=True):
            # The box's side, moved to where this bin would put it.
            line = input_box.copy()
            line[[side % 2, side % 2 + 2]] = dense.coder.decode(np.full(4, distance, np.float32), cell)[side]
            share = round(float(chances[side, distance]), 1)
            sketch.lines(to_photo(line)[None], _LIKELY, 1 + thickest * share, 0.35 + 0.65 * share)
        draw_distances(sketch, dense, point, input_box, theme.SELECTED.named("their means"))

    def describe(self, point: int, prediction: Markup) -> Markup:
        chances, stride, rows = self._chances(point), self._stride(point), []
        distances = np.arange(chances.shape[1])
        means = chances @ distances
        for name, each, mean in zip(_SIDES, chances, means, strict=True):
            terms = " + ".join(f"{place} × {each[place]:.2f}" for place in sorted(np.argsort(-each)[:_TERMS]))
            rows.append((name, join(f"{terms} + … = ", strong(f"{mean:.2f}"))))
        spreads = np.sqrt((chances * (distances - means[:, None]) ** 2).sum(axis=1)) * stride
        remark = (
            f"It is least sure of the {_SIDES[spreads.argmax()].lower()} side: ±{spreads.max():.0f} input px. "
            f"On this level no side can lie more than {distances[-1] * stride:.0f} px away."
        )
        return join(prediction, heading("Each side is Σ distance × probability"), table(rows), note(remark))
