"""The precision-recall curves, the choice of an operating point, and mAP against NMS IoU."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QGraphicsItem, QPushButton, QSizePolicy

from detviz.datasets.notes import counted
from detviz.evaluation.curves import Curve, OperatingPoint
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.memo import remember_last
from detviz.ui import theme
from detviz.ui.pages.dataset.tab import Tab, points, precision_and_recall
from detviz.ui.pages.explorer.curve_panel import CurvePlot, point_text
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.layout import column, configured, fill, live_label, plain_label, row, rule
from detviz.ui.widgets.plots import Bar, Bars, Plot
from detviz.ui.widgets.prose import measure_name, number_text
from detviz.workspace.dataset.analysis import MOST_CLASS_CURVES, NMS_IOUS, Analysis, Sweep


class Offer(QPushButton):
    """A confidence worth choosing, with what it would give."""

    def __init__(self, choose: Callable[[float], object]) -> None:
        super().__init__()
        self.point: OperatingPoint | None = None
        self.setToolTip("Set the confidence to this")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.clicked.connect(lambda: self.point and choose(self.point.confidence))

    def offer(self, point: OperatingPoint | None) -> None:
        self.point = point
        self.setEnabled(point is not None)
        self.setText(
            f"Use {point.confidence:.3f}: precision {point.precision:.2f}, recall {point.recall:.2f}"
            if point
            else "No confidence gives that"
        )


class SweepPlot(Plot):
    chosen = Signal(float)

    def __init__(self) -> None:
        super().__init__("NMS IoU", "mAP")
        self.view_box.setXRange(0, 1, padding=0.02)
        self.x_axis.setTicks([[(tick / 10, f"{tick / 10:g}") for tick in range(11)]])
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip("NMS is run again on every photo's candidates at each IoU. Click or drag to set it")
        self.sweep: Sweep | None = None
        self._line, self._dots = self.line(theme.colours().accent), self.marker(theme.colours().accent, 6)
        self._point = self.marker(theme.SELECTED.on_panel(), 11)

    def show_sweep(self, sweep: Sweep | None, nms_iou: float) -> None:
        if sweep is not self.sweep:
            self.sweep = sweep
            x, y = (NMS_IOUS, 100 * sweep.mean_aps) if sweep else (np.zeros(0), np.zeros(0))
            self._line.setData(x, y)
            self._dots.setData(x, y)
            if sweep:
                self.view_box.setYRange(max(0, y.min() - 1), y.max() + 1, padding=0.08)
        marked = [nms_iou] if sweep else []
        self.show_data(self._point, marked, 100 * np.interp(marked, NMS_IOUS, sweep.mean_aps) if sweep else [])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            x = self.view_box.mapSceneToView(event.position()).x()
            self.chosen.emit(float(NMS_IOUS[np.abs(NMS_IOUS - x).argmin()]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)


class CurvesTab(Tab):
    about = (
        "Lowering the confidence finds more objects (recall) and lets in more false alarms (precision). "
        "The area under a class's curve is its AP, and mAP is their mean."
    )
    hint = "Hover a curve for its confidence · Click or drag on either plot to set its threshold"
    shows_one_curve = True

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        workspace = self.workspace
        self.title, self.reading, self.plot = live_label("heading"), live_label("muted"), CurvePlot()
        self.plot.setToolTip("The dot is the confidence: click or drag to move it")
        self.plot.chosen.connect(workspace.set_confidence)
        self.plot.hovered.connect(self._read)
        faint = QColor(theme.colours().muted)
        faint.setAlpha(56)
        self.class_lines = pg.PlotCurveItem(pen=pg.mkPen(faint, width=1), antialias=True)
        self.class_lines.setZValue(-1)
        self.class_lines.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self.plot.view_box.addItem(self.class_lines)
        self._outlines: np.ndarray | None = None
        self._legend = ""

        self.point_title, self.shares, self.counts = live_label("heading"), Bars(76), Bars(76)
        self.best_title = live_label()
        self.best, self.by_precision, self.by_recall = (Offer(workspace.set_confidence) for _ in range(3))
        self.precision = Slider("Precision ≥", "Find the confidence of most recall at this precision", 0, 1, 0.9)
        self.recall = Slider("Recall ≥", "Find the highest confidence that gives this recall", 0, 1, 0.5)
        for slider in (self.precision, self.recall):
            slider.moved.connect(self.touched)
            slider.label.setFixedWidth(70)
        for bars in (self.shares, self.counts):
            bars.setFixedHeight(60)
        choosing = column(
            *(self.point_title, self.shares, self.counts, rule(), plain_label("Choose a confidence", "heading")),
            *(self.best_title, self.best, self.precision, self.by_precision, self.recall, self.by_recall, None),
        )
        choosing.setFixedWidth(264)

        self.sweep_title, self.sweep_plot = live_label("heading"), SweepPlot()
        self.sweep_plot.chosen.connect(lambda limit: workspace.change(nms_iou=limit))
        configured(self.sweep_plot, minimumHeight=70, maximumHeight=140)
        self._figure = column(self.title, self.reading, (self.plot, 1), spacing=2)
        upper = row((self._figure, 1), choosing, spacing=14)
        fill(self, column((upper, 2), self.sweep_title, (self.sweep_plot, 1), margin=12))

    def exhibit(self, whole: Exhibit) -> Exhibit:
        formula = None
        if self.plot.curve is not None:
            point = self.plot.curve.at(self.workspace.confidence)
            formula = precision_and_recall(point, f"At confidence {self.workspace.confidence:.2f}")
        return replace(whole, title="Precision and recall", figure=self._figure, formula=formula, is_wide=False)

    def refresh(self, metrics: Metrics) -> None:
        curve, chosen = self.analysis.curve(metrics), self.analysis.chosen_class
        point = curve.at(self.workspace.confidence)
        self.plot.show_curve(curve)
        self.plot.show_point(point)
        if chosen is None:
            self.title.setText("All classes ranked together")
        else:
            measure = measure_name(metrics.matches.protocol.name, "AP")
            score = f"{measure} {points(curve.ap)}" if curve.objects else "no objects that count"
            self.title.setText(f"{metrics.matches.labels.class_names[chosen]}: {score}")
        self._show_classes(metrics)
        self._show_point(point)
        self._show_offers(curve, self.precision.value, self.recall.value)
        self._show_sweep()

    def _show_classes(self, metrics: Metrics) -> None:
        classes = np.count_nonzero(metrics.matches.objects_per_class)
        outlines = self.analysis.class_outlines(metrics) if classes > 1 else None
        if outlines is not self._outlines:
            self._outlines = outlines
            self.class_lines.setData(*(np.zeros((2, 0)) if outlines is None else outlines), connect="finite")
        which = "each class" if classes <= MOST_CLASS_CURVES else f"the {MOST_CLASS_CURVES} commonest classes"
        self._legend = "The dot is the confidence" + f"; thin lines: {which}, dips filled in" * int(classes > 1)
        self._read(self.plot.probed)

    def _read(self, hovered: OperatingPoint | None) -> None:
        self.reading.setText(f"At {hovered.confidence:.3f}: {point_text(hovered)}" if hovered else self._legend)

    def _show_point(self, point: OperatingPoint) -> None:
        self.point_title.setText(f"At confidence {point.confidence:.3f}")
        shares = (
            ("precision", point.precision, point.detections),
            ("recall", point.recall, point.objects),
            ("F1", point.f1, point.detections + point.objects),
        )
        self.shares.show_bars(
            [Bar(name, share, f"{share:.3f}" if whole else "–", theme.CANDIDATE) for name, share, whole in shares], 0, 1
        )
        counts = (
            ("hits", point.hits, theme.HIT),
            ("false alarms", point.false_alarms, theme.FALSE_ALARM),
            ("misses", point.misses, theme.MISS),
        )
        self.counts.show_bars([Bar(name, count, f"{count:,}", ink) for name, count, ink in counts])

    @remember_last
    def _show_offers(self, curve: Curve, precision: float, recall: float) -> None:
        best = curve.best_f1()
        self.best_title.setText(f"Best F1, {best.f1:.3f}" if best else "Best F1")
        self.best.offer(best)
        self.by_precision.offer(curve.for_precision(precision))
        self.by_recall.offer(curve.for_recall(recall))

    def _show_sweep(self) -> None:
        sweep, has_candidates = self.analysis.sweep(), self.workspace.dataset_run.pool is not None
        known = sweep if sweep and not np.isnan(sweep.mean_aps).any() else None
        self.sweep_plot.setVisible(has_candidates)
        self.sweep_plot.show_sweep(known, self.workspace.settings.nms_iou)
        if not has_candidates:
            state = "needs a detector. A file holds only the boxes that its own NMS kept"
        elif known:
            best = known.mean_aps.argmax()
            state = (
                f"best {points(known.mean_aps[best])} at {NMS_IOUS[best]:.2f} · "
                f"match IoU {number_text(known.match_iou)} · "
                f"{counted(known.photos, 'photo')}{' · updating…' * self.analysis.sweeps.busy}"
            )
        else:
            state = "no objects that count" if sweep else "working…"
        self.sweep_title.setText(f"{measure_name(known.protocol) if known else 'mAP'} against NMS IoU: {state}")
