"""Building the curve step by step, down the ranked detections."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor

from detviz.evaluation.curves import Curve, CurveStep
from detviz.evaluation.matching import Matches
from detviz.evaluation.metrics import Metrics
from detviz.ops.boxes import intersection
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.ui import theme
from detviz.ui.pages.dataset.ranked_list import RankedList
from detviz.ui.pages.dataset.tab import Tab, points, precision_and_recall
from detviz.ui.pages.explorer.curve_panel import CurvePlot
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, fill, row
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import (
    Markup,
    heading,
    inked,
    join,
    link,
    measure_name,
    muted,
    note,
    paragraph,
    strong,
    table,
)
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.dataset.analysis import Analysis, staircase
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Photo

_FREE, _TAKEN = theme.TRUTH.named("free object"), theme.SUPPRESSED.named("taken earlier", dashed=True)
_MOST_POINTS = 240


@dataclass(eq=False)
class StepScene(Scene):
    """One detection on its photo, among the objects of its class as they stood when its turn came."""

    photo: Photo
    matches: Matches
    step: CurveStep

    @property
    def size(self) -> tuple[int, int]:
        """An absent photo of unknown size is as large as its boxes need."""
        if self.photo.entry.path or self.photo.entry.width:
            return self.photo.size
        image = self.matches.results.image_index[self.step.row]
        boxes = [table.boxes[table.rows_of(image)] for table in (self.matches.labels, self.matches.results)]
        width, height = 1.1 * np.vstack(boxes)[:, 2:].max(axis=0, initial=1)
        return round(width), round(height)

    def draw(self, sketch: Sketch) -> None:
        matches, row = self.matches, self.step.row
        labels, results = matches.labels, matches.results
        objects = labels.rows_of(results.image_index[row])
        objects = objects[labels.classes[objects] == results.classes[row]]
        takers, score = matches.taken_by[objects], results.scores[row]
        # On one photo, equal scores take their turns by row.
        taken = (matches.hit_scores[objects] > score) | ((matches.hit_scores[objects] == score) & (takers < row))
        counted = matches.counted[objects]
        sketch.boxes(labels.boxes[objects[counted & ~taken]], _FREE, 2)
        sketch.boxes(labels.boxes[objects[counted & taken]], _TAKEN, 2)
        sketch.boxes(labels.boxes[objects[~counted]], theme.IGNORED.named("ignored object", dashed=True), 1.5)
        box, ink = results.boxes[row], theme.HIT if self.step.is_hit else theme.FALSE_ALARM
        text = f"{labels.class_names[results.classes[row]]} {score:.2f}"
        if (nearest := matches.object[row]) >= 0:
            sketch.boxes(intersection(box, labels.boxes[nearest]), ink.named(""), 0, fill=0.2)
            text += f" · IoU {matches.iou[row]:.2f}"
        sketch.tagged(box, text, ink, 3)


class GrowingPlot(CurvePlot):
    """The curve up to one step, over a faint line of where it is going. The shade is the area that counts."""

    def __init__(self) -> None:
        super().__init__(shaded=False)
        self.setToolTip("The shade fills each dip up to the best precision on its right. Click to go to a step")
        shade, faint = QColor(theme.colours().accent), QColor(theme.colours().muted)
        shade.setAlpha(48)
        faint.setAlpha(90)
        self.area = pg.PlotCurveItem(pen=pg.mkPen(None), brush=pg.mkBrush(shade), fillLevel=0)
        self._whole = pg.PlotCurveItem(pen=pg.mkPen(faint, width=1), antialias=True)
        for item in (self.area, self._whole):
            item.setZValue(-1)
            self.view_box.addItem(item)

    @remember_last
    def show_until(self, curve: Curve, steps: int) -> None:
        so_far = replace(curve, rows=curve.rows[:steps], scores=curve.scores[:steps], hits=curve.hits[:steps])
        self.show_curve(so_far)
        self.curve = curve  # the mouse reaches all of it
        self.show_point(curve.step(steps - 1).point if steps else None)
        self._whole.setData(*curve.outline(_MOST_POINTS)[1:])
        self.area.setData(*staircase(so_far, _MOST_POINTS))


class StepsTab(Tab):
    about = (
        "All photos' detections take their turn, best score first. "
        "A hit moves the curve to the right, and a false alarm drops it straight down."
    )
    hint = "Space plays · Comma and full stop step · Click the curve to jump"
    shows_one_curve = True

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.canvas, self.plot, self.inspector, self.player = Canvas(), GrowingPlot(), Inspector(), Player(900)
        self.player.stepped.connect(self.touched)
        self.plot.chosen.connect(self._jump)
        self.inspector.followed.connect(self._open)
        self._read_photo = lru_cache(maxsize=2)(Photo.read)
        self._scenes = Derived(self.workspace.files, self._scene, self.touched.emit, Priority.NOW)
        self._shown: tuple[Matches, CurveStep] | None = None
        self._class: int | None = -1
        self.ranked = Diagram(290, 400)
        self._growth = row((self.ranked, 6), (self.plot, 7), margin=8, spacing=10)
        upper = row((self.canvas, 3), (column(self.inspector, margin=8), 2), spacing=0)
        fill(self, column((upper, 1), (column(self._growth), 1), column(self.player, margin=8), spacing=0))

    def forget(self) -> None:
        self._class = -1

    def zoom(self, factor: float) -> None:
        self.canvas.camera.zoom(self.canvas.whole(), factor)

    def fit(self) -> None:
        self.canvas.camera.look_at(None)

    def refresh(self, metrics: Metrics) -> None:
        matches, curve = metrics.matches, self.analysis.curve(metrics)
        is_new, self._class = self._class != self.analysis.chosen_class, self.analysis.chosen_class
        self.player.show_step(1 if is_new else self.player.step, len(curve))
        steps = self.player.step
        self.plot.show_until(curve, steps)
        self.ranked.display(RankedList(curve, steps, self.player.go))
        step = curve.step(steps - 1) if steps else None
        self._shown = (matches, step) if step else None
        self.inspector.present(self._describe(matches, curve, step) if step else _before_the_start(curve))

        scene = self._scenes.ask(matches, step, subject=self.analysis.subject) if step else None
        waiting = "Press play to take the detections one by one." if len(curve) else "There are no detections to rank."
        message = self._scenes.problem if step else waiting
        if scene is not self.canvas.scene or message != self.canvas.message:
            before = self.canvas.scene
            if scene and not (isinstance(before, StepScene) and before.photo is scene.photo):
                self.canvas.camera.look_at(None)
            self.canvas.scene, self.canvas.message = scene, message
            self.canvas.set_photo(*((scene.photo.previews, scene.size) if scene else ((),)))

    def exhibit(self, whole: Exhibit) -> Exhibit:
        caption, formula, source = self.about, None, whole.source
        if self._shown:
            matches, step = self._shown
            point, name = step.point, matches.labels.class_names[matches.results.classes[step.row]]
            outcome = "a hit" if step.is_hit else "a false alarm"
            caption = (
                f"Detection {point.detections:,}, {name} {point.confidence:.2f}, is {outcome}: {_reason(matches, step)}"
            )
            source += f" · {matches.labels.images[matches.results.image_index[step.row]].name}"
            formula = precision_and_recall(point, note=f"The area so far is {points(step.area)}.")
        controls = [self.player, *whole.controls[:1]]
        return Exhibit(
            "Average precision, step by step", self._growth, caption, self.canvas, formula, controls, source=source
        )

    def _scene(self, matches: Matches, step: CurveStep, _: Progress) -> StepScene:
        return StepScene(self._read_photo(matches.labels.images[matches.results.image_index[step.row]]), matches, step)

    def _jump(self, confidence: float) -> None:
        if self.plot.curve is not None:
            self.player.go(self.plot.curve.at(confidence).detections)

    def _open(self) -> None:
        if self._shown:
            matches, row = self._shown[0], self._shown[1].row
            entry = matches.labels.images[matches.results.image_index[row]]
            self.opened.emit(entry.key, matches.results.boxes[row], None)

    def _describe(self, matches: Matches, curve: Curve, step: CurveStep) -> Markup:
        results, point = matches.results, step.point
        name = matches.labels.class_names[results.classes[step.row]]
        ink = theme.HIT if step.is_hit else theme.FALSE_ALARM
        photo = link("photo", matches.labels.images[results.image_index[step.row]].name)
        recalls = len(curve.recall_points)
        method = (
            f"The mean of the shade's height at {recalls} recalls." if recalls else "The area is that of the shade."
        )
        if self.analysis.chosen_class is None and np.count_nonzero(matches.objects_per_class) > 1:
            method += " This is not mAP, which ranks each class by itself: choose one above."
        measure = measure_name(matches.protocol.name, "AP")
        recall = strong(f"{point.recall:.3f}") if point.objects else "–"
        precision = strong(f"{point.precision:.3f}")
        metrics = (
            (
                "precision",
                join(muted("hits / detections so far = "), f"{point.hits:,} / {point.detections:,} = ", precision),
            ),
            ("recall", join(muted("hits / objects = "), f"{point.hits:,} / {point.objects:,} = ", recall)),
            ("new point", f"({point.recall:.3f}, {point.precision:.3f})"),
            ("area so far", join(strong(points(step.area)), muted(f" of {points(curve.ap)} in the end ({measure})"))),
        )
        return join(
            heading(f"{name} {point.confidence:.3f}", muted(" on "), photo),
            paragraph(inked(ink, ink.name.capitalize()), ": ", _reason(matches, step)),
            table(metrics),
            note(method),
        )


def _reason(matches: Matches, step: CurveStep) -> str:
    iou, name = matches.iou[step.row], matches.labels.class_names[matches.results.classes[step.row]]
    if step.is_hit:
        reason = f"IoU {iou:.2f} with a free {name} reaches {matches.threshold:.2f}."
    elif matches.object[step.row] < 0:
        reason = f"it touches no labelled {name}."
    elif iou >= matches.threshold:
        reason = f"IoU {iou:.2f}, but a better-scoring box took that {name}."
    else:
        reason = f"its best IoU, {iou:.2f}, is under {matches.threshold:.2f}."
    return reason


def _before_the_start(curve: Curve) -> Markup:
    return join(
        heading("Before the first step"),
        table((("objects to find", f"{curve.objects:,}"), ("detections to rank", f"{len(curve):,}"))),
        note("Detections on a crowd or a difficult object, or past the cap, take no turn."),
    )
