"""Two runs side by side: on one photo, and what changed over all of them."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QStackedWidget, QTabBar, QWidget

from detviz.detectors import catalogue
from detviz.explain.two_trails import TwoTrails
from detviz.ops.boxes import clip, sizes
from detviz.ui.pages.base import Page
from detviz.ui.pages.compare.changes import ChangesTab
from detviz.ui.pages.compare.photo import PhotoTab
from detviz.ui.pages.compare.speed import SpeedTab
from detviz.ui.widgets.checkpoint_dialog import pick_checkpoint
from detviz.ui.widgets.controls import Menu, Slider, switch
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.gallery import Crop
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.match_drawing import describe_counts
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, strong
from detviz.ui.widgets.thresholds import confidence_range
from detviz.workspace.events import Change
from detviz.workspace.experiments.changes import Changes
from detviz.workspace.experiments.second_run import SecondRun, Source, usual_rival
from detviz.workspace.experiments.timing import TimedRun
from detviz.workspace.experiments.tradeoff import Tradeoff
from detviz.workspace.request import DetectionsFile
from detviz.workspace.workspace import Workspace

_ABOUT = "A is the run in use, and B a second one: another model, a file of detections, or A at its default settings."
_ASKING = ("A model's file…", "A file of detections…", "A folder of detections…")


def _hosted() -> list[catalogue.Pretrained | catalogue.Hosted]:
    return [*catalogue.TORCHVISION.values(), *catalogue.HUGGING_FACE.values()]


class ComparePage(Page):
    manual = "compare"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.second = SecondRun(workspace, self.touched.emit)
        self.changes = Changes(workspace, self.second, self.touched.emit)
        self.photo, self.overview = PhotoTab(workspace, self.second), ChangesTab(workspace)
        self.empty = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignCenter, margin=60)
        self.speed = SpeedTab(Tradeoff(workspace, self.touched.emit), self.second)
        self._chosen_by_user = False
        self._class_names: tuple[str, ...] = ()
        self._offers: dict[Source, str] = {}
        self._picked: list[Source] = []
        self._catalogue = [*catalogue.BUNDLED.values(), *(each for each in _hosted() if each.downloaded)]
        self._wanted_view: np.ndarray | None = None
        self.bar, self._stack = QTabBar(drawBase=False, expanding=False), QStackedWidget()
        for name in "This photo", "What changed", "Speed and accuracy":
            self.bar.setTabToolTip(self.bar.addTab(name), "Ctrl+Tab goes to the next")
        for part in self.photo, self.overview, self.speed, self.empty:
            self._stack.addWidget(part)
        self.bar.currentChanged.connect(lambda: self.touched.emit())
        self.tab_bar = self.bar
        self.overview.touched.connect(self.touched)
        self.overview.class_picked.connect(self._pick_class)
        self.overview.gallery.opened.connect(self._open)
        tip = "Hide the boxes on which the two runs agree"
        self.only_differences = switch("Differences only", tip, False, lambda _: self.touched.emit())
        top = row(self.bar, None, self.only_differences)
        top.setContentsMargins(4, 0, 12, 0)
        fill(self, configured(column(top, rule(), (self._stack, 1), spacing=0), role="panel"))
        self._build_sidebar()

    def _build_sidebar(self) -> None:
        self.choice = Menu("Run B", "A second detector keeps its own default thresholds", [])
        self.choice.chosen.connect(self._choose)
        self.confidence = Slider("Its confidence", "The operating point of run B", 0, 1, 0.5)
        self.confidence.moved.connect(self._set_confidence)
        self.classes = Menu("Class", "The curves and the changed boxes of one class", ["All classes"])
        self.classes.chosen.connect(self.touched)
        timing = self.second.timing
        self.again = push_button("Time again", "Run both detectors on this photo once more", timing.again)
        self.all_five = push_button("Time all five", "Run every bundled detector on this photo", timing.all_bundled)
        self._timing, self.inspector = row(self.again, self.all_five), Inspector()
        controls = column(self.choice, self.confidence, self.classes, self.photo.layers, self._timing, spacing=3)
        title, about = plain_label("Compare", "title"), plain_label(_ABOUT, "muted", wrap=True)
        self.sidebar = column(title, about, controls, rule(), (self.inspector, 1))

    def zoom(self, factor: float) -> None:
        self.photo.camera.zoom(self.photo.canvases[0].whole(), factor)

    def fit(self) -> None:
        self.photo.camera.look_at(None)

    def exhibit(self, title: str) -> Exhibit:
        source, place = " against ".join(side.title for side in self.second.sides), self.bar.currentIndex()
        if place:
            return Exhibit(self.bar.tabText(place), self._stack, is_wide=True, source=source)
        controls: list[QWidget | str] = [self.only_differences, "confidence"]
        return Exhibit(title, self.photo.photos, controls=controls, is_wide=True, source=source)

    def compare_with(self, source: Source) -> None:
        self._chosen_by_user = True
        self._picked += [source] * (source not in self._offers)
        self.second.choose(source)

    def _choose(self, index: int) -> None:
        source: Source | None
        if (asked := index - len(self._offers)) < 0:
            source = list(self._offers)[index]
        elif asked == 0:
            source = pick_checkpoint(self, "Compare with")
        else:
            title = "Compare with"
            name = (
                QFileDialog.getOpenFileName(self, title)[0]
                if asked == 1
                else QFileDialog.getExistingDirectory(self, title)
            )
            source = DetectionsFile(Path(name)) if name else None
        if source:
            self.compare_with(source)
        self.touched.emit()

    def _offer(self) -> None:
        workspace = self.workspace
        offers: dict[Source, str] = {workspace.runner: "A at its default settings"} if workspace.runner else {}
        offers |= {source: self.second.name_of(source) for source in (*workspace.dataset.detection_sets, *self._picked)}
        offers |= {entry.name: entry.title for entry in self._catalogue}
        if list(offers.items()) != list(self._offers.items()):
            self._offers = offers
            self.choice.combo.clear()
            self.choice.combo.addItems([*offers.values(), *_ASKING])
        self.choice.show_index(list(offers).index(self.second.source) if self.second.source in offers else -1)

    def _set_confidence(self, confidence: float) -> None:
        self.second.confidence = confidence
        self.touched.emit()

    def _pick_class(self, number: int | None) -> None:
        self.classes.show_index(0 if number is None else number + 1)
        self.touched.emit()

    def _open(self, crop: Crop) -> None:
        if (index := self.workspace.dataset.index_of.get(crop.entry.key)) is not None:
            self._wanted_view = crop.box + np.array([-1, -1, 1, 1]) * max(0.5 * sizes(crop.box).max(), 40)
            self.only_differences.setChecked(True)
            self.bar.setCurrentIndex(0)
            self.workspace.go_to(index, crop.box, crop.truth)

    def follow(self, change: Change) -> None:
        workspace, second = self.workspace, self.second
        if change & (Change.MODEL | Change.DATASET):
            is_gone = second.is_a_former_first
            if (is_gone or not self._chosen_by_user) and second.source != (rival := usual_rival(workspace)):
                second.choose(rival)
        if Change.DATASET in change:
            self.speed.tradeoff.forget()
        second.update()
        self._offer()
        if Change.PHOTO in change or (self._wanted_view is not None and workspace.photo):
            view, photo = self._wanted_view, workspace.photo
            self.photo.camera.look_at(clip(view, photo.size) if photo and view is not None else None)
            self._wanted_view = None if workspace.photo else self._wanted_view
        self._follow_controls()
        number, trails = self.classes.index - 1 if self.classes.index > 0 else None, None
        if is_of_photo := self.bar.currentIndex() == 0:
            trails = self.changes.of_selected_object()
            self._stack.setCurrentWidget(self.photo)
            self.photo.refresh(self.only_differences.isChecked(), number, trails)
            self.hint = "Click a labelled object for both its trails · Wheel zooms and drag pans both photos together"
        elif self.bar.currentIndex() == 2:
            self._stack.setCurrentWidget(self.speed)
            self.speed.refresh(bool(workspace.dataset.labelled_photos))
            self.hint = ""
        else:
            changed, is_resampled = self.changes.over_the_dataset()
            self._stack.setCurrentWidget(self.overview if changed else self.empty)
            self.hint = "Click a class for its boxes · Click a crop to open its photo" if changed else ""
            if changed:
                self.overview.refresh(changed, is_resampled, number)
            else:
                self.empty.setText(self._why_empty())
        self.only_differences.setVisible(is_of_photo)
        self.photo.layers.setVisible(is_of_photo and not self.only_differences.isChecked())
        self._timing.setVisible(is_of_photo and bool(workspace.runner or second.runner))
        self.inspector.present(self._describe(trails) if is_of_photo else self._describe_runs())

    def _follow_controls(self) -> None:
        second, photo, labels = self.second, self.workspace.photo, self.workspace.dataset.labels
        info = second.runner.detector.info if second.runner else None
        self.confidence.setEnabled(second.is_ready)
        self.confidence.set_range(*confidence_range(info), info.confidence if info else 0.5)
        self.confidence.show_value(second.confidence)
        self._timing.setEnabled(photo is not None and photo.pixels is not None)
        if (names := () if labels is None else labels.class_names) != self._class_names:
            self._class_names = names
            self.classes.combo.clear()
            self.classes.combo.addItems(["All classes", *names])

    def _why_empty(self) -> str:
        if self.workspace.dataset.labels is None:
            return (
                "Without labels nothing is lost or gained. This photo › Differences only shows where the runs disagree."
            )
        if self.second.metrics:
            return "The two runs share no class that has labelled objects." if self.workspace.idle else "Comparing…"
        return self.second.sides[1].obstacle or "Waiting for both runs' first detections."

    def _describe_runs(self) -> Markup:
        both, labels = self.second.metrics, self.workspace.dataset.labels
        parts = [
            paragraph(strong(f"{letter} "), side.title) for letter, side in zip("AB", self.second.sides, strict=True)
        ]
        if both and labels is not None and (count := len(both[0].image_of)) < len(labels.images):
            parts.append(note(f"Both have been through {count:,} of the {len(labels.images):,} labelled photos."))
        if both and len({each.matches.results.lacking_classes for each in both}) > 1:
            parts.append(note("Only the classes that both can name are compared."))
        return join(*parts)

    def _describe(self, trails: TwoTrails | None) -> Markup:
        parts = []
        if trails:
            outcomes = [f"{side}: {each.title.lower()}." for side, each in zip("AB", trails.explanations, strict=True)]
            return join(heading(f"Labelled {trails.explanations[0].name}"), note(" ".join(outcomes)), paragraph(trails))
        for letter, side in zip("AB", self.second.sides, strict=True):
            if side.matched:
                parts += [
                    heading(f"{letter} · {side.title}"),
                    describe_counts(side.matched, side.objects, side.confidence),
                ]
            elif side.title and self.workspace.photo and not side.obstacle:
                parts += [heading(f"{letter} · {side.title}"), note("Running…")]
        if (parting := self.changes.on_the_photo()) is not None:
            parts += [heading("Where they part"), paragraph(parting)]
        if len(runs := self.second.timing.compared) == 2:
            parts += [heading("Time"), _describe_times(*runs)]
        if (both := self.second.metrics) and len({each.matches.results.lacking_classes for each in both}) > 1:
            parts.append(note("The two know different classes, and each mAP covers its own: compare class by class."))
        return join(*parts)


def _describe_times(slow: TimedRun, fast: TimedRun) -> Markup:
    step, seconds = max(slow.laps.items(), key=lambda lap: lap[1])
    return paragraph(
        f"{slow.name} takes ",
        strong(f"{slow.seconds / fast.seconds:,.1f}×"),
        f" as long as {fast.name}, and spends {seconds / slow.seconds:.0%} of that on the {step}.",
    )
