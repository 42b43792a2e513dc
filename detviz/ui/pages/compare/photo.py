"""Two runs on one photo: their boxes, and under them their curves and times, or one object's two trails."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.datasets.notes import counted
from detviz.explain.lines import Line
from detviz.explain.two_trails import TwoTrails
from detviz.ui import theme
from detviz.ui.pages.compare.time_chart import TimeChart
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.curve_pair import CurvePair
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layer_switches import LayerSwitches
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row, rule
from detviz.ui.widgets.match_drawing import detection_ink, draw_matches, drawn_boxes, rows_in_layers
from detviz.ui.widgets.prose import Markup, inked, join, measure_name, muted, number_text, strong
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.experiments.differences import Differences, differences
from detviz.workspace.experiments.second_run import SecondRun, Side
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace

_DOCK_HEIGHT = 230


class _SideScene(Scene):
    def __init__(self, workspace: Workspace, letter: str, canvas: Canvas, layers: LayerSwitches) -> None:
        self.workspace, self.letter, self._canvas, self._layers = workspace, letter, canvas, layers
        self._pointer: np.ndarray | None = None
        layers.changed.connect(canvas.update)
        self.side: Side | None = None
        self.only: Differences | None = None

    def hover(self, point: np.ndarray | None) -> None:
        self._pointer = point
        self._canvas.update()

    def draw(self, sketch: Sketch) -> None:
        if not (side := self.side):
            return
        sketch.captions.title = f"{self.letter} · {side.title}" if side.title else ""
        if side.matched and self.only is None:
            shown, layers = (side.matched, side.objects, side.confidence), self._layers.layers
            rows = np.flatnonzero(rows_in_layers(*shown, layers))
            place = self.box_at(drawn_boxes(*shown)[0][rows], self._pointer)
            draw_matches(sketch, *shown, [] if place is None else [int(rows[place])], layers=layers)
        elif side.matched and self.only:
            for number in self.only.detections.tolist():
                ink = detection_ink(side.matched, side.objects, number)
                sketch.tagged(side.matched.found.boxes[number], side.matched.name(number), ink)
            for number in self.only.missed.tolist() if side.objects else ():
                assert side.objects
                sketch.tagged(side.objects.boxes[number], f"missed {side.objects.names[number]}", theme.MISS)
        if side.objects and (truth := self.workspace.selection.truth) is not None and truth < len(side.objects):
            sketch.ring(side.objects.boxes[truth], theme.SELECTED)

    def click(self, point: np.ndarray, shift: bool) -> None:
        objects = self.workspace.objects
        self.workspace.select(Selection(truth=self.box_at(objects.boxes, point) if objects else None))


class PhotoTab(QWidget):
    touched = Signal()

    def __init__(self, workspace: Workspace, second: SecondRun) -> None:
        super().__init__()
        self.workspace, self.second, self.camera = workspace, second, Camera(self)
        self.canvases = Canvas(self.camera), Canvas(self.camera)
        self.layers = LayerSwitches()
        self.scenes = [_SideScene(workspace, *each, self.layers) for each in zip("AB", self.canvases, strict=True)]
        for canvas, scene in zip(self.canvases, self.scenes, strict=True):
            canvas.scene = scene
        self.curves, self.times, self.trails = CurvePair(), TimeChart(), Inspector()
        self.curves.setToolTip("Each dot is that run's confidence")
        self.times.setToolTip("The detectors run one after the other. The final NMS is replayed, and is not counted")
        self._times = column(plain_label("Measured on this photo, in milliseconds", "heading"), (self.times, 1))
        self.changed = ChangedSettings(workspace)
        self._dock = configured(QStackedWidget(), role="panel")
        self._dock.addWidget(
            row((column((self.curves, 1), self.changed, spacing=2), 1), (self._times, 1), margin=8, spacing=14)
        )
        self._dock.addWidget(row(self.trails, margin=8))
        self._dock.setFixedHeight(_DOCK_HEIGHT)
        self.photos = row((self.canvases[0], 1), (self.canvases[1], 1), spacing=1)
        fill(self, column((self.photos, 1), rule(), self._dock, spacing=0))

    def refresh(self, only_differences: bool, number: int | None, trails: TwoTrails | None) -> None:
        """`number` is the class whose curves are shown."""
        sides, photo = self.second.sides, self.workspace.photo
        are_both_there = all(side.matched for side in sides)
        for canvas, scene, side, other in zip(self.canvases, self.scenes, sides, sides[::-1], strict=True):
            scene.side, scene.only = side, differences(side, other) if only_differences and are_both_there else None
            scene.dim = 0.3 * (scene.only is not None)
            canvas.message = side.obstacle if self.workspace.current else "Open a photo to compare two runs on it."
            canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))
        self._dock.setCurrentIndex(trails is not None)
        if trails:
            self.trails.present(_trail_table(trails, sides))
            return
        self.times.show_runs(runs := self.second.timing.runs)
        self._times.setVisible(bool(runs or self.workspace.runner or self.second.runner))
        self._show_curves(sides, number)
        self.changed.refresh()

    def _show_curves(self, sides: tuple[Side, Side], number: int | None) -> None:
        labels, both = self.workspace.dataset.labels, self.second.metrics
        if labels is None or both is None:
            are_coming = bool(self.workspace.dataset.labelled_photos)
            self.curves.show_curves("Waiting for detections" if are_coming else "Curves need photos with labels")
            self.curves.show_confidences()
            return
        named = []
        for side, metrics in zip(sides, both, strict=True):
            curve = metrics.curves.overall if number is None else metrics.curves.of_class(number)
            score = curve.ap
            named.append((f"{side.title} {'–' if np.isnan(score) else f'{100 * score:.1f}'}", curve))
        count, total = len(both[0].matches.labels.images), len(labels.images)
        photos = counted(count, "photo") if count == total else f"{count:,} of {counted(total, 'photo')}"
        measure = measure_name(both[0].matches.protocol.name, "pooled AP" if number is None else "AP")
        title = f"{measure} at IoU {number_text(both[0].matches.threshold)} on the same {photos}"
        self.curves.show_curves(title + " · stale" * self.workspace.dataset_run.stale, *named)
        self.curves.show_confidences(*(side.confidence for side in sides))


def _trail_table(trails: TwoTrails, sides: tuple[Side, Side]) -> Markup:
    def cell(line: Line | None) -> Markup:
        return (
            muted("–") if line is None else inked(theme.MISS, strong("✕ ", line.text)) if line.lost else join(line.text)
        )

    rows = [("", *(strong(f"{letter} · {side.title}") for letter, side in zip("AB", sides, strict=True)))]
    rows += [(muted(title), cell(first), cell(second)) for title, first, second in trails.steps]
    cells = "".join(
        f"<tr><td width='14%'>{title}</td><td width='43%'>{first}</td><td width='43%'>{second}</td></tr>"
        for title, first, second in rows
    )
    return Markup(f"<table width='100%' cellspacing='0' cellpadding='2'>{cells}</table>")
