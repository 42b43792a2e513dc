"""Two detectors side by side: their boxes on one photo, their curves, and their times."""

from pathlib import Path

import numpy as np

from detviz.datasets.notes import counted
from detviz.detectors import catalogue
from detviz.ui.pages.base import Page
from detviz.ui.pages.compare.time_chart import TimeChart
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.checkpoint_dialog import pick_checkpoint
from detviz.ui.widgets.controls import Menu, Slider
from detviz.ui.widgets.curve_pair import CurvePair
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layer_switches import LayerSwitches
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.match_drawing import describe_counts, draw_matches, drawn_boxes, rows_in_layers
from detviz.ui.widgets.prose import Markup, heading, join, measure_name, note, number_text, paragraph, strong
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.thresholds import confidence_range
from detviz.workspace.events import Change
from detviz.workspace.experiments.comparison import Comparison, Side, usual_rival
from detviz.workspace.experiments.timing import Run
from detviz.workspace.workspace import Workspace

_ABOUT = (
    "The detector in use is on the left, and a second one on the right. "
    "Both curves are measured on the same photos, and both times on this one."
)
_DOCK_HEIGHT = 230


class _SideScene(Scene):
    def __init__(self, canvas: Canvas, layers: LayerSwitches) -> None:
        self.side: Side | None = None
        self._canvas, self._layers = canvas, layers
        self._pointer: np.ndarray | None = None
        layers.changed.connect(canvas.update)

    def hover(self, point: np.ndarray | None) -> None:
        self._pointer = point
        self._canvas.update()

    def draw(self, sketch: Sketch) -> None:
        if side := self.side:
            sketch.captions.title = side.title
            if side.matched:
                shown, layers = (side.matched, side.objects, side.confidence), self._layers.layers
                rows = np.flatnonzero(rows_in_layers(*shown, layers))
                place = self.box_at(drawn_boxes(*shown)[0][rows], self._pointer)
                draw_matches(sketch, *shown, [] if place is None else [int(rows[place])], layers=layers)


class ComparePage(Page):
    hint = "Wheel zooms and drag pans both photos together"
    manual = "compare"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.comparison = Comparison(workspace, self.touched.emit)
        self._chosen_by_user = False
        self._class_names: tuple[str, ...] = ()
        self.camera = Camera(self)
        self.canvases, self.layers = (Canvas(self.camera), Canvas(self.camera)), LayerSwitches()
        self.scenes = [_SideScene(canvas, self.layers) for canvas in self.canvases]
        for canvas, scene in zip(self.canvases, self.scenes, strict=True):
            canvas.scene = scene
        self.curves, self.times = CurvePair(), TimeChart()
        self.curves.setToolTip("Each dot is that detector's confidence")
        self.times.setToolTip("The detectors run one after the other. The final NMS is replayed, and is not counted")
        times = column(plain_label("Measured on this photo, in milliseconds", "heading"), (self.times, 1))
        self.changed = ChangedSettings(workspace)
        curves = column((self.curves, 1), self.changed, spacing=2)
        dock = configured(row((curves, 1), (times, 1), margin=8, spacing=14), role="panel")
        dock.setFixedHeight(_DOCK_HEIGHT)
        photos = row((self.canvases[0], 1), (self.canvases[1], 1), spacing=1)
        fill(self, column((photos, 1), rule(), dock, spacing=0))
        self._build_sidebar()

    def _build_sidebar(self) -> None:
        hosted: list[catalogue.Pretrained | catalogue.Hosted] = [
            *catalogue.TORCHVISION.values(),
            *catalogue.HUGGING_FACE.values(),
        ]
        entries = [*catalogue.BUNDLED.values(), *(entry for entry in hosted if entry.downloaded)]
        self._models: list[str | Path] = [entry.name for entry in entries]
        titles = [*(entry.title for entry in entries), "Your checkpoint…"]
        self.second = Menu("On the right", "The second detector. It keeps its own default thresholds", titles)
        self.second.chosen.connect(self._choose)
        self.confidence = Slider("Its confidence", "The operating point of the detector on the right", 0, 1, 0.5)
        self.confidence.moved.connect(self._set_confidence)
        self.classes = Menu("Curves of", "All classes ranked together, or one class", ["All classes"])
        self.classes.chosen.connect(self.touched)
        timing = self.comparison.timing
        self.again = push_button("Time again", "Run both detectors on this photo once more", timing.again)
        self.all_five = push_button("Time all five", "Run every bundled detector on this photo", timing.all_bundled)
        self.inspector = Inspector()
        controls = column(
            self.second, self.confidence, self.classes, self.layers, row(self.again, self.all_five), spacing=3
        )
        title, about = plain_label("Compare", "title"), plain_label(_ABOUT, "muted", wrap=True)
        self.sidebar = column(title, about, controls, rule(), (self.inspector, 1))

    def zoom(self, factor: float) -> None:
        self.camera.zoom(self.canvases[0].whole(), factor)

    def fit(self) -> None:
        self.camera.look_at(None)

    def _choose(self, index: int) -> None:
        if index == len(self._models):
            if not (checkpoint := pick_checkpoint(self, "Compare with")):
                self.touched.emit()
                return
            self._models.append(checkpoint)
            self.second.combo.insertItem(index, checkpoint.name)
        self._chosen_by_user = True
        self.comparison.choose(self._models[index])

    def _set_confidence(self, confidence: float) -> None:
        self.comparison.confidence = confidence
        self.touched.emit()

    def follow(self, change: Change) -> None:
        workspace, comparison = self.workspace, self.comparison
        has_first = workspace.runner is not None or workspace.dataset.results is not None
        if has_first and not self._chosen_by_user and comparison.model != usual_rival(workspace.runner):
            comparison.choose(usual_rival(workspace.runner))
        comparison.update()
        if Change.PHOTO in change:
            self.fit()
        if comparison.model in self._models:
            self.second.show_index(self._models.index(comparison.model))
        self.confidence.setEnabled(comparison.runner is not None)
        if comparison.runner:
            info = comparison.runner.detector.info
            self.confidence.set_range(*confidence_range(info), info.confidence)
            self.confidence.show_value(comparison.confidence)
        sides, photo = comparison.sides, workspace.photo
        for button in (self.again, self.all_five):
            button.setEnabled(photo is not None and photo.pixels is not None)
        for canvas, scene, side in zip(self.canvases, self.scenes, sides, strict=True):
            scene.side = side
            canvas.message = side.obstacle if workspace.current else "Open a photo to compare two detectors on it."
            canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))
        self.times.show_runs(comparison.timing.runs)
        self._show_curves(sides)
        self.changed.refresh()
        self.inspector.present(self._describe(sides))

    def _show_curves(self, sides: tuple[Side, Side]) -> None:
        labels, both = self.workspace.dataset.labels, self.comparison.metrics
        if (names := () if labels is None else labels.class_names) != self._class_names:
            self._class_names = names
            self.classes.combo.clear()
            self.classes.combo.addItems(["All classes", *names])
        if labels is None or both is None:
            are_coming = bool(self.workspace.dataset.labelled_photos)
            self.curves.show_curves("Waiting for detections" if are_coming else "Curves need photos with labels")
            self.curves.show_confidences()
            return
        number, named = self.classes.index - 1, []
        for side, metrics in zip(sides, both, strict=True):
            curve = metrics.curves.overall if number < 0 else metrics.curves.of_class(number)
            score = metrics.curves.mean_ap if number < 0 else curve.ap
            named.append((f"{side.title} {'–' if np.isnan(score) else f'{100 * score:.1f}'}", curve))
        count, total = len(both[0].matches.labels.images), len(labels.images)
        photos = counted(count, "photo") if count == total else f"{count:,} of {counted(total, 'photo')}"
        measure = measure_name(both[0].matches.protocol.name, "mAP" if number < 0 else "AP")
        title = f"{measure} at IoU {number_text(both[0].matches.threshold)} on the same {photos}"
        self.curves.show_curves(title + " · stale" * self.workspace.dataset_run.stale, *named)
        self.curves.show_confidences(*(side.confidence for side in sides))

    def _describe(self, sides: tuple[Side, Side]) -> Markup:
        parts = []
        for side in sides:
            if side.matched:
                parts += [heading(side.title), describe_counts(side.matched, side.objects, side.confidence)]
            elif side.title and self.workspace.photo and not side.obstacle:
                parts += [heading(side.title), note("Running…")]
        if len(runs := self.comparison.timing.compared) == 2:
            parts += [heading("Time"), _describe_times(*runs)]
        if (both := self.comparison.metrics) and len({each.matches.results.lacking_classes for each in both}) > 1:
            parts.append(note("The two know different classes, and each mAP covers its own: compare class by class."))
        return join(*parts)


def _describe_times(slow: Run, fast: Run) -> Markup:
    step, seconds = max(slow.laps.items(), key=lambda lap: lap[1])
    return paragraph(
        f"{slow.name} takes ",
        strong(f"{slow.seconds / fast.seconds:,.1f}×"),
        f" as long as {fast.name}, and spends {seconds / slow.seconds:.0%} of that on the {step}.",
    )
