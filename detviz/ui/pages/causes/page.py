"""The causes page: why objects were missed over all open photos, and how well the anchors suit them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from detviz.datasets.notes import counted
from detviz.detectors.capabilities import HasAnchorSizes
from detviz.explain.breakdown import CauseBreakdown
from detviz.ui.pages.base import Page
from detviz.ui.pages.causes.anchors import AnchorsTab
from detviz.ui.pages.causes.misses import MissesTab
from detviz.ui.widgets.controls import Menu
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row, rule
from detviz.workspace.dataset.analysis import rest_for
from detviz.workspace.dataset.class_map import no_common_class
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace


class CausesPage(Page):
    manual = "explaining"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.breakdown: Derived[CauseBreakdown] = Derived(
            workspace.compute, lambda metrics, made, _: CauseBreakdown.of(metrics, made), self.touched.emit
        )
        self.misses, self.anchors = MissesTab(workspace), AnchorsTab(workspace)
        self.empty = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignCenter, margin=60)
        self._middle, self._side, self._no_side = QStackedWidget(), QStackedWidget(), QWidget()
        self._middle.addWidget(self.empty)
        self._side.addWidget(self._no_side)
        self.bar = QTabBar(drawBase=False, expanding=False)
        for name, tab in (("Causes of misses", self.misses), ("Anchors against the data", self.anchors)):
            self.bar.setTabToolTip(self.bar.addTab(name), f"<p>{tab.about}</p>Ctrl+Tab goes to the other")
            self._middle.addWidget(tab)
            self._side.addWidget(tab.side)
            tab.touched.connect(self.touched)
            tab.objects.opened.connect(self.open_photo)
        self.bar.currentChanged.connect(lambda: self.touched.emit())
        self.tab_bar = self.bar
        self.progress = plain_label(role="muted")
        top = row(self.bar, None, self.progress)
        top.setContentsMargins(4, 0, 12, 0)
        fill(self, configured(column(top, rule(), (self._middle, 1), spacing=0), role="panel"))

        self.title, self.about = plain_label(role="title"), plain_label(role="muted", wrap=True)
        self.classes = Menu("Class", "Only the objects of one class", ["All classes"])
        self.classes.chosen.connect(self.touched)
        self._class_names: tuple[str, ...] = ()
        self.sidebar = column(self.title, self.about, self.classes, rule(), (self._side, 1))

    def follow(self, change: Change) -> None:
        dataset_run = self.workspace.dataset_run
        if Change.MODEL in change:
            detector = self.workspace.runner and self.workspace.runner.detector
            self.anchors.use_detector(detector.anchor_sizes() if isinstance(detector, HasAnchorSizes) else None)
        if change & (Change.MODEL | Change.DATASET) or dataset_run.metrics is None:
            self.breakdown.forget()
            self.anchors.trial.forget()
        metrics = dataset_run.metrics
        breakdown = (
            self.breakdown.ask(metrics, dataset_run.postprocessed, rest=rest_for(metrics.matches)) if metrics else None
        )
        tab = self.anchors if self.bar.currentIndex() else self.misses
        self.title.setText(self.bar.tabText(self.bar.currentIndex()))
        self.about.setText(tab.about)
        self.empty.setText(obstacle := self._obstacle(breakdown))
        self._middle.setCurrentWidget(self.empty if obstacle else tab)
        self._side.setCurrentWidget(self._no_side if obstacle else tab.side)
        self.hint = "" if obstacle else tab.hint
        self.progress.setText(self._progress(breakdown) if breakdown else "")
        if breakdown is None or obstacle:
            return
        if (names := breakdown.metrics.matches.labels.class_names) != self._class_names:
            self._class_names = names
            self.classes.combo.clear()
            self.classes.combo.addItems(["All classes", *names])
        tab.refresh(breakdown, self.classes.index - 1 if self.classes.index else None)

    def _progress(self, breakdown: CauseBreakdown) -> str:
        dataset_run, photos = self.workspace.dataset_run, len(breakdown.metrics.image_of)
        if dataset_run.stale:
            return f"Stale: {counted(dataset_run.remaining, 'photo')} to run again"
        return (
            f"{photos:,} of {dataset_run.total:,} photos so far"
            if photos < dataset_run.total
            else counted(photos, "photo")
        )

    def _obstacle(self, breakdown: CauseBreakdown | None) -> str:
        workspace, of_anchors = self.workspace, bool(self.bar.currentIndex())
        if workspace.dataset.labels is None:
            return (
                "Causes over a dataset need labels. Drop a dataset's folder here, or press L to label your photos.\n"
                "Without labels, drag a box round anything on a photo to see why it was not found."
            )
        if of_anchors and self.anchors.own is None:
            what = workspace.model.title if workspace.model else "A file of detections"
            return f"{what} has no anchors of stated sizes and ratios to set against these objects."
        if breakdown is not None and not breakdown.counted.any() and (obstacle := no_common_class(workspace)):
            return obstacle
        if breakdown is not None and not (of_anchors and breakdown.coverage is None):
            return ""
        if breakdown is None and workspace.metrics:
            return self.breakdown.problem or "Following each object through the stages…"
        if workspace.model and not workspace.dataset_run.total:
            return "None of the labelled photos was found. Drop their folder here, or a file of detections."
        return (
            "Stopped. Press F5 to run the detector."
            if workspace.dataset_run.paused
            else "Waiting for the first detections."
        )
