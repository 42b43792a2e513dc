"""The dataset page: how good the detector is over all open photos, and where it fails."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QStackedWidget, QTabBar, QWidget

from detviz.pipeline.memo import remember_last
from detviz.ui.pages.base import Page
from detviz.ui.pages.dataset.classes import ClassesTab
from detviz.ui.pages.dataset.confusion import ConfusionTab
from detviz.ui.pages.dataset.curves import CurvesTab
from detviz.ui.pages.dataset.errors import ErrorsTab
from detviz.ui.pages.dataset.mapping import MappingTab
from detviz.ui.pages.dataset.steps import StepsTab
from detviz.ui.pages.dataset.summary import SummaryPanel
from detviz.ui.pages.dataset.tab import Tab
from detviz.ui.pages.dataset.ten_curves import TenCurvesTab
from detviz.ui.pages.dataset.unlabelled import UnlabelledView
from detviz.ui.pages.waiting import why_no_metrics
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row, rule
from detviz.workspace.dataset.analysis import Analysis
from detviz.workspace.dataset.class_map import no_common_class
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace

TABS: dict[str, type[Tab]] = {
    "Curves": CurvesTab,
    "Step by step": StepsTab,
    "Ten IoUs": TenCurvesTab,
    "Classes": ClassesTab,
    "Confusion": ConfusionTab,
    "Errors": ErrorsTab,
    "Mapping": MappingTab,
}
_STALE = "Stale: some photos were run at earlier settings. The figures catch up as those are run again."


class DatasetPage(Page):
    manual = "datasets"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.analysis = Analysis(workspace, self.touched.emit)
        self.sidebar = self.summary = SummaryPanel(self.analysis)
        self.summary.mapping_wanted.connect(lambda: self.show_tab("Mapping"))
        self.tabs: dict[str, Tab] = {}
        self._class_names: tuple[str, ...] = ()
        self._drawn: object = None
        self.touched.connect(self._outdate)

        self.bar = QTabBar(drawBase=False, expanding=False)
        for index, (name, kind) in enumerate(TABS.items()):
            self.bar.addTab(name)
            self.bar.setTabToolTip(index, f"<p>{kind.about}</p>Ctrl+Tab goes to the next")
        self.bar.currentChanged.connect(lambda: self.touched.emit())
        self.tab_bar = self.bar
        self.classes = configured(QComboBox(maxVisibleItems=20), toolTip="Whose curve to show. Open it and type a name")
        self.classes.setAccessibleName("Class")
        self.classes.setFixedWidth(180)
        self.classes.activated.connect(self._choose_class)
        self.stale = configured(plain_label(_STALE, "banner", wrap=True), margin=6, indent=6, visible=False)
        self.empty = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignCenter, margin=60)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty)
        self.unlabelled = UnlabelledView(workspace)
        self.unlabelled.touched.connect(self.touched)
        for gallery in self.unlabelled.gallery, self.unlabelled.doubtful:
            gallery.opened.connect(lambda crop: self.open_photo(crop.entry.key, crop.box))
        self._stack.addWidget(self.unlabelled)
        top = row(self.bar, None, self.classes)
        top.setContentsMargins(4, 0, 10, 0)
        fill(self, configured(column(top, rule(), self.stale, (self._stack, 1), spacing=0), role="panel"))

    @property
    def tab(self) -> Tab:
        return self._tab_named(list(TABS)[self.bar.currentIndex()])

    def prepare(self) -> Iterator[None]:
        yield from super().prepare()
        for name in TABS:
            yield
            tab = self._tab_named(name)
            yield
            tab.resize(self._stack.size())
            tab.grab()

    def _tab_named(self, name: str) -> Tab:
        if name not in self.tabs:
            tab = self.tabs[name] = TABS[name](self.analysis)
            tab.touched.connect(self.touched)
            tab.opened.connect(self.open_photo)
            self._stack.addWidget(tab)
        return self.tabs[name]

    def exhibit(self, title: str) -> Exhibit:
        tab, chosen = self.tab, self.classes.currentText() if self.tab.shows_one_curve else ""
        source = " · ".join(filter(None, [self.source(), chosen, "stale" * (not self.stale.isHidden())]))
        controls: list[QWidget | str] = [self.classes, "confidence"] if chosen else ["confidence"]
        whole = Exhibit(
            self.bar.tabText(self.bar.currentIndex()),
            self._stack,
            tab.about,
            controls=controls,
            is_wide=True,
            source=source,
        )
        return tab.exhibit(whole) if self._stack.currentWidget() is tab else whole

    def show_tab(self, name: str) -> None:
        self.bar.setCurrentIndex(list(TABS).index(name))

    def follow(self, change: Change) -> None:
        dataset_run, analysis, tab = self.workspace.dataset_run, self.analysis, self.tab
        metrics, dataset = dataset_run.metrics, self.workspace.dataset
        is_unlabelled = dataset.labels is None and bool(dataset.photos and self.workspace.runner)
        self.bar.setVisible(not is_unlabelled)
        if is_unlabelled:
            self._follow_unlabelled(change)
            return
        names = metrics.matches.labels.class_names if metrics else self._class_names
        if names != self._class_names:
            self._class_names, analysis.chosen_class = names, None
            change |= Change.MODEL
        if metrics:
            self._list_classes(names, (metrics.matches.objects_per_class > 0).tolist(), analysis.chosen_class)
        if Change.MODEL in change:
            for each in self.tabs.values():
                each.forget()

        counts_nothing = metrics is not None and not metrics.curves.overall.objects
        if counts_nothing and not isinstance(tab, MappingTab) and no_common_class(self.workspace):
            metrics = None
        self.stale.setVisible(metrics is not None and dataset_run.stale)
        self.classes.setVisible(metrics is not None and tab.shows_one_curve)
        self.classes.setCurrentIndex(
            0 if analysis.chosen_class is None else self.classes.findData(analysis.chosen_class)
        )
        self._stack.setCurrentWidget(tab if metrics else self.empty)
        self.hint = tab.hint if metrics else ""
        # A new match IoU changes nothing here until its metrics arrive, and drawing would only delay them.
        reads = (metrics, self.workspace.confidence, self.workspace.settings)
        if metrics is None:
            self.empty.setText(self._why_empty())
        elif reads != self._drawn or change & (Change.METRICS | Change.DATASET | Change.MODEL):
            self._drawn = reads
            tab.refresh(metrics)
        self.summary.refresh(tab.about)

    def _follow_unlabelled(self, change: Change) -> None:
        view = self.unlabelled
        self._stack.setCurrentWidget(view if view.refresh(change) else self.empty)
        self.empty.setText(
            "Stopped. Press F5." if self.workspace.dataset_run.paused else "Waiting for the first detections."
        )
        self.stale.setVisible(view.source.run.stale)
        self.classes.hide()
        self.hint = view.hint
        self.summary.refresh(view.about)

    @remember_last
    def _list_classes(self, names: tuple[str, ...], has_objects: list[bool], chosen: int | None) -> None:
        """A class without objects has no curve."""
        self.classes.clear()
        self.classes.addItem("All classes")
        for number in sorted(range(len(names)), key=lambda number: names[number].casefold()):
            if has_objects[number] or number == chosen:
                self.classes.addItem(names[number], number)

    def zoom(self, factor: float) -> None:
        if isinstance(tab := self.tab, StepsTab):
            tab.zoom(factor)

    def fit(self) -> None:
        if isinstance(tab := self.tab, StepsTab):
            tab.fit()

    def showEvent(self, event: QShowEvent) -> None:
        self.analysis.await_first_frame()

    def hideEvent(self, event: QHideEvent) -> None:
        self.analysis.sweeps.stop()
        self._outdate()

    def _outdate(self) -> None:
        self._drawn = None

    def _choose_class(self, index: int) -> None:
        self.analysis.chosen_class = self.classes.itemData(index)
        self.touched.emit()

    def _why_empty(self) -> str:
        obstacle = self.workspace.dataset.labels is not None and no_common_class(self.workspace)
        return obstacle or why_no_metrics(self.workspace, "Figures need labels.")
