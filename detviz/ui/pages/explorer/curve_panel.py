"""The precision-recall curve of the open photos, with the operating point on it."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from detviz.evaluation.curves import Curve, OperatingPoint
from detviz.ui import theme
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.layout import live_label
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.prose import measure_name, number_text
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace


def point_text(point: OperatingPoint) -> str:
    precision = f"{point.precision:.2f}" if point.detections else "–"
    return f"precision {precision} · recall {point.recall:.2f} · F1 {point.f1:.2f}"


class CurvePlot(Plot):
    """Hovering tells a point's confidence, and a click or a drag chooses it."""

    hovered = Signal(object)
    """An OperatingPoint, or None."""
    chosen = Signal(float)

    def __init__(self, shaded: bool = True) -> None:
        super().__init__("recall", "precision")
        self.view_box.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.055)
        for axis in (self.x_axis, self.y_axis):
            axis.setTicks([[(tick, f"{tick:g}") for tick in (0, 0.25, 0.5, 0.75, 1)]])
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.curve: Curve | None = None
        self.probed: OperatingPoint | None = None
        """The point under the mouse."""
        self._line = self.line(theme.colours().accent, fill=shaded)
        self._probe, self._point = self.marker(theme.colours().muted, 8), self.marker(theme.SELECTED.on_panel(), 11)

    def show_curve(self, curve: Curve | None) -> None:
        if curve is not self.curve:
            self.curve = curve
            self.show_outline(self._line, curve)

    def show_point(self, point: OperatingPoint | None) -> None:
        self._place(self._point, point)

    def _place(self, marker: pg.ScatterPlotItem, point: OperatingPoint | None) -> None:
        self.show_data(marker, *(([point.recall], [point.precision]) if point and point.detections else ([], [])))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self.probed = self._nearest(event)
        self._place(self._probe, point)
        self.hovered.emit(point)
        if point and event.buttons() & Qt.MouseButton.LeftButton:
            self.chosen.emit(point.confidence)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self.probed = None
        self._place(self._probe, None)
        self.hovered.emit(None)

    def _nearest(self, event: QMouseEvent) -> OperatingPoint | None:
        if not self.curve:
            return None
        spot = self.view_box.mapSceneToView(event.position())
        steps, recall, precision = self.curve.outline()
        nearest = np.hypot((recall - spot.x()) * self.width(), (precision - spot.y()) * self.height()).argmin()
        return self.curve.at(float(self.curve.scores[steps[nearest]]))


class CurvePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.title, self.reading, self.plot = live_label("heading"), live_label(), CurvePlot()
        self.plot.setToolTip("All classes ranked together. The dot is the confidence: click or drag to move it")
        self.title.setToolTip(
            "The area under this curve, which ranks all classes together.\n"
            "The Dataset page (D) has mAP, the mean of each class's own AP, and sets the protocol"
        )
        self.plot.x_axis.setLabel("recall, all classes pooled", **self.plot.x_axis.labelStyle)
        self.changed = ChangedSettings(workspace)
        self.plot.chosen.connect(workspace.set_confidence)
        self.plot.hovered.connect(self._read)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(1)
        for widget in (self.title, self.reading, self.changed, self.plot):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
            layout.addWidget(widget, widget is self.plot)

    def refresh(self, change: Change) -> None:
        if not change & (Change.METRICS | Change.THRESHOLDS | Change.DATASET):
            return
        self.changed.refresh()
        workspace, dataset_run = self.workspace, self.workspace.dataset_run
        metrics = dataset_run.metrics
        self.plot.show_curve(metrics.curves.overall if metrics else None)
        self.plot.show_point(metrics.curves.overall.at(workspace.confidence) if metrics else None)
        if metrics:
            matches, area = metrics.matches, metrics.curves.overall.ap
            count, score = len(matches.labels.images), "No object counts"
            if not np.isnan(area):
                name = measure_name(matches.protocol.name, "AP")
                score = f"Pooled {name} {100 * area:.1f} at IoU {number_text(matches.threshold)}"
            state = " · stale" if dataset_run.stale else " so far" if dataset_run.remaining else ""
            self.title.setText(f"{score} on {count:,} photo{'s' * (count != 1)}{state}")
        else:
            self.title.setText("Precision and recall")
        self._read(None)

    def _read(self, hovered: OperatingPoint | None) -> None:
        if hovered:
            self.reading.setText(f"At {hovered.confidence:.2f}: {point_text(hovered)}")
        elif self.plot.curve is not None and not self.plot.curve.objects:
            self.reading.setText("See Dataset › Mapping for the classes")
        elif self.plot.curve is not None:
            self.reading.setText(point_text(self.plot.curve.at(self.workspace.confidence)))
        elif self.workspace.dataset.labelled_photos:
            self.reading.setText("Waiting for detections")
        else:
            self.reading.setText("Needs photos with labels")
