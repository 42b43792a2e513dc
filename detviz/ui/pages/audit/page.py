"""The audit page: each suspect label on its photo, and one key to accept its fix, edit it or dismiss it."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut

from detviz.datasets.notes import counted
from detviz.explain.audit import FLATTERS, TITLES, Suspect
from detviz.ops.boxes import iou, sizes
from detviz.ui import theme
from detviz.ui.labelling.saving import save
from detviz.ui.pages.base import Page
from detviz.ui.pages.waiting import why_no_metrics
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.controls import switch
from detviz.ui.widgets.gallery import Crop, Gallery
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, live_label, plain_label, push_button, row, rule
from detviz.ui.widgets.prose import Markup, heading, join, measure_name, note, paragraph, strong, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.auditing.queue import AuditQueue
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.open_dataset import Photo
from detviz.workspace.workspace import Workspace

_ABOUT = "Where a good detector is sure and the label disagrees, the label is often the one that is wrong."
_FIX, _SUSPECT = theme.SELECTED.named("the fix"), theme.MISS.named("suspect label")
_VERBS = {"missing": "Add it", "class": "Rename", "box": "Move it", "duplicate": "Delete it"}
_QUEUE_HEIGHT = 134


class _SuspectScene(Scene):
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.suspect: Suspect | None = None

    def draw(self, sketch: Sketch) -> None:
        suspect, objects = self.suspect, self.workspace.objects
        if suspect is None or suspect.kind == "leak":
            return
        box = np.array(suspect.box)
        if objects:
            others = np.flatnonzero((iou(objects.boxes, box) < 0.9999) | (suspect.kind == "missing"))
            sketch.boxes(objects.boxes[others], theme.TRUTH.named("other labels"), 1.5, 0.7)
        if suspect.kind != "missing":
            sketch.tagged(box, f"labelled {suspect.name}", _SUSPECT, 2.5)
        if suspect.fix:
            gap = np.array([-5, -5, 5, 5]) / sketch.scale * (suspect.kind == "class")  # or it would hide the label
            sketch.tagged(np.array(suspect.fix[1]) + gap, f"{suspect.fix[0]}?", _FIX, 2.5)
        for number in others.tolist() if objects else ():
            assert objects
            if iou(objects.boxes[number], box) > 0:
                sketch.label(objects.boxes[number], objects.names[number], theme.TRUTH)


def _crop(suspect: Suspect) -> Crop:
    box, tip = np.array(suspect.box), f"{TITLES[suspect.kind]}. {suspect.text}"
    is_long = suspect.kind == "class" and len(suspect.caption) > 16  # two names cut short could be any
    caption = f"→ {suspect.fix[0]}" if suspect.fix and is_long else suspect.caption
    return Crop(suspect.entry, box, caption, _FIX if suspect.kind == "missing" else _SUSPECT, tip=tip)


class AuditPage(Page):
    manual = "auditing"
    hint = "Y accepts the fix · E edits the label · X dismisses · Backspace takes back · ↑ and ↓ skip"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.queue = queue = AuditQueue(workspace, self.touched.emit)
        self.canvas, self.twin, self.scene, self.gallery = (
            Canvas(),
            Canvas(),
            _SuspectScene(workspace),
            Gallery(workspace),
        )
        self.canvas.scene = self.scene
        self._twin: Derived[Photo] = Derived(workspace.files, lambda entry, _: Photo.read(entry), self.touched.emit)
        self._framed: object = None
        self.gallery.setWrapping(False)
        self.gallery.setFixedHeight(_QUEUE_HEIGHT)
        self.gallery.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.gallery.clicked.connect(lambda index: queue.go(index.row()))
        self.count = live_label("heading")
        self.more = switch("", "Also list those that are less likely to be wrong", False, self._show_unlikely)
        self._dock = configured(
            column(row((self.count, 1), self.more), self.gallery, margin=8, spacing=2), role="panel"
        )
        fill(self, column((row((self.canvas, 1), (self.twin, 1), spacing=1), 1), rule(), self._dock, spacing=0))

        self.accept = configured(push_button("", "Make the fix (Y)", queue.accept), default=True)
        self.edit = push_button("Edit (E)", "Change the label yourself, in the Label view", self._edit)
        self.dismiss = push_button("Dismiss (X)", "The label is right. This is remembered", queue.dismiss)
        self.back = push_button("Take back", "Undo the last answer (Backspace)", queue.take_back)
        self.save = push_button("Save", "Write the fixes into the label files (Ctrl+S)", lambda: save(workspace, self))
        keys = {"Y": queue.accept, "E": self._edit, "X": queue.dismiss, "Backspace": queue.take_back}
        keys |= {"Down": lambda: queue.go(queue.place + 1), "Up": lambda: queue.go(queue.place - 1)}
        for key, run in keys.items():
            QShortcut(QKeySequence(key), self, autoRepeat=key in ("Up", "Down")).activated.connect(run)
        self.kind, self.text, self.inspector = plain_label(role="title"), plain_label(wrap=True), Inspector()
        self.text.setMinimumHeight(50)
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._case = column(rule(), self.kind, self.text, row(self.accept, self.edit, self.dismiss, spacing=4))
        title, about = plain_label("Audit", "title"), plain_label(_ABOUT, "muted", wrap=True)
        self.sidebar = column(title, about, self._case, rule(), (self.inspector, 1), row(self.back, None, self.save))

    def zoom(self, factor: float) -> None:
        self.canvas.camera.zoom(self.canvas.whole(), factor)

    def fit(self) -> None:
        self.canvas.camera.look_at(None)

    def _show_unlikely(self, on: bool) -> None:
        self.queue.shows_unlikely = on
        self.touched.emit()

    def _edit(self) -> None:
        if self.queue.can_accept:
            self.queue.select_label()
            self.place_wanted.emit("label")

    def follow(self, change: Change) -> None:
        queue, workspace = self.queue, self.workspace
        queue.update(change)
        suspect, suspects, photo = queue.current, list(queue.suspects), workspace.photo if queue.is_on_show else None
        self.scene.suspect, self.canvas.message = suspect, "" if suspect else self._why_empty()
        self.canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))
        if suspect and photo and self._framed != (framed := (photo, suspect.box)):
            self._framed = framed
            self.canvas.camera.look_at(_frame(suspect, photo.size))
        twin = self._twin.ask(suspect.twin, subject=suspect.twin) if suspect and suspect.twin else None
        self.twin.setVisible(bool(suspect and suspect.twin))
        self.twin.set_photo(*((twin.previews, twin.size) if twin else ((),)))

        self._dock.setVisible(bool(suspects or queue.unlikely))
        self.count.setText(
            f"{queue.place + 1:,} of {counted(len(suspects), 'suspect')}, the likeliest first" * bool(suspects)
        )
        self.more.setText(f"Also {queue.unlikely:,} less likely")
        self.more.setVisible(bool(queue.unlikely))
        self.gallery.show_crops(len(suspects), lambda place: _crop(suspects[place]), marked=queue.place)
        self._case.setVisible(suspect is not None)
        if suspect:
            self.kind.setText(TITLES[suspect.kind] + "?" * (suspect.kind != "leak"))
            self.text.setText(f"{suspect.text} Suspicion {suspect.score:.2f}.")
            self.accept.setText(f"{_VERBS.get(suspect.kind, 'Accept')} (Y)")
        for button in self.accept, self.edit:
            button.setEnabled(bool(suspect and suspect.kind != "leak" and suspect.entry.path))
        self.back.setEnabled(bool(queue.answers))
        self.save.setEnabled(bool(workspace.dataset.unsaved))
        self.inspector.present(self._describe())

    def _why_empty(self) -> str:
        if self.workspace.metrics is None:
            return why_no_metrics(self.workspace, "An audit needs labels.")
        if not self.queue.findings.is_fresh or self.workspace.dataset_run.remaining:
            return "Looking for suspect labels…"
        return "That was the last suspect." if self.queue.answers else "No label stands out as wrong."

    def _describe(self) -> Markup:
        queue, workspace, metrics = self.queue, self.workspace, self.workspace.metrics
        if metrics is None:
            return Markup()
        accepted, run = sum(each.is_accepted for each in queue.answers), workspace.dataset_run
        figures = [
            ("Before your fixes", queue.map_before if accepted else None),
            (f"With {counted(accepted, 'fix')}" if accepted else "Now", metrics.curves.mean_ap),
            ("If the other likely fixes hold" if accepted else "If the likely fixes hold", queue.map_if_mended),
        ]
        rows = [(name, strong(f"{100 * value:.1f}")) for name, value in figures if value is not None and value >= 0]
        unsaved = len(workspace.dataset.unsaved)
        return join(
            heading(f"{measure_name(metrics.matches.protocol.name)} at IoU {metrics.matches.threshold:.2f}"),
            table(rows),
            note(FLATTERS),
            note(f"The detector has {counted(run.remaining, 'photo')} to go.") if run.remaining else "",
            paragraph(f"Unsaved fixes on {counted(unsaved, 'photo')}.") if unsaved else "",
        )


def _frame(suspect: Suspect, size: tuple[int, int]) -> np.ndarray | None:
    """Its boxes, with enough of the photo around them to judge by."""
    boxes = np.array([suspect.box, *([suspect.fix[1]] if suspect.fix else [])])
    box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    margin = max(0.6 * sizes(box).max(), 0.1 * max(size))
    return (box + np.array([-1, -1, 1, 1]) * margin).clip(
        np.minimum(box[[0, 1, 0, 1]], 0), np.maximum(box[[2, 3, 2, 3]], size * 2)
    )
