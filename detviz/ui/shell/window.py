"""The window: it lays out the parts, and redraws them once for each batch of changes."""

import sys
from collections.abc import Callable
from dataclasses import replace
from types import TracebackType
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QIcon
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QToolButton

from detviz.paths import RESOURCES
from detviz.ui import theme
from detviz.ui.lessons.panel import LessonPanel
from detviz.ui.pages.base import Page
from detviz.ui.pages.explorer.page import Explorer
from detviz.ui.pages.index import PLACES, page_class
from detviz.ui.shell.export import Exporter
from detviz.ui.shell.filmstrip import Filmstrip
from detviz.ui.shell.help import show_page
from detviz.ui.shell.intake import SAMPLES, Intake, paths_in
from detviz.ui.shell.keeper import Keeper
from detviz.ui.shell.model_menu import ModelButton
from detviz.ui.shell.navigator import Navigator
from detviz.ui.shell.pacing import Pacer
from detviz.ui.shell.panels import Panels
from detviz.ui.shell.presenter import Presenter
from detviz.ui.shell.prompt_field import PromptField
from detviz.ui.shell.status import Notices, StatusBar
from detviz.ui.shell.strip import Strip
from detviz.ui.shell.teacher import Teacher
from detviz.ui.shell.welcome import offer_doors
from detviz.ui.shell.what_if_bar import WhatIfBar
from detviz.ui.stages.index import count_of
from detviz.ui.widgets.banner import Banner
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.layout import column, configured, row, rule, tool_button
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.thresholds import Thresholds
from detviz.workspace.events import Change
from detviz.workspace.memory import Memory
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.opening import Opened, Request
from detviz.workspace.prompting import Prompting
from detviz.workspace.refreshing import refresh
from detviz.workspace.revising import close_photos
from detviz.workspace.views.workspace_file import SUFFIX
from detviz.workspace.what_if import WhatIf
from detviz.workspace.workspace import Workspace

_TITLE_BAR = QSize(0, 32)
_COUNTERPARTS = {"anchors": "points", "points": "anchors", "roi": "warp", "warp": "roi"}
_COUNTERPARTS |= {"queries": "prompt", "prompt": "queries"}


class Window(QMainWindow):
    _delivered = Signal(object)

    def __init__(self, device: str | None = None, remember: bool = True) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(RESOURCES / "icons" / "detviz.svg")))
        self._delivered.connect(self._call, Qt.ConnectionType.QueuedConnection)
        self.workspace = workspace = Workspace(self._delivered.emit)
        self._memory = Memory(workspace, uses_file=remember)
        self.preferences = self._memory.preferences
        self.set_theme(self.preferences.theme)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._restyle)
        self.failures: list[str] = []
        """What went wrong with the files and the detector that the window was asked to open."""
        self.wanted_stage = "detections"
        self._detector_was_named = False
        self.place: str | None = None
        self._changes = ~Change.NOTHING
        self.pacer = Pacer(self, self._catch_up)
        workspace.subscribe(self._changed)

        self.intake = Intake(workspace, self)
        self.intake.opened.connect(self._opened)
        self.model_button = ModelButton(workspace, device)
        self.model_button.failed.connect(self.fail)
        self.intake.checkpoint_dropped.connect(self.model_button.choose)
        self.model_button.loaded.connect(lambda: self._memory.take_model(self.model_button.model))
        self.strip, self.filmstrip, self.explorer = Strip(), Filmstrip(workspace), Explorer(workspace)
        self.strip.chosen.connect(self.show_stage)
        self.explorer.help_wanted.connect(self.show_help)
        self.explorer.model_wanted.connect(self.model_button.choose)
        self.pages: dict[str, Page] = {}
        self._unseen: dict[Page, Change] = {}
        self._middle, self._side = QStackedWidget(), QStackedWidget()
        self.page = self.add_page("explorer", self.explorer)
        self.places = {name: self._place_button(name) for name in PLACES}
        self.thresholds, self.notices, self.status = Thresholds(workspace), Notices(workspace), StatusBar(workspace)
        self.prompt = PromptField(Prompting(workspace))
        sidebar = column(self.prompt, (self._side, 1), rule(), self.thresholds, margin=12, spacing=8)
        places = row(*self.places.values(), margin=2, spacing=2)
        top = row(self.model_button, self.strip, None, places, margin=6, spacing=8)
        if not self.menuBar().isNativeMenuBar():  # beside the menus, which leaves the stages the whole width
            self.menuBar().setCornerWidget(places)
        body = row(lesson := LessonPanel(), photos := row(self.filmstrip), (self._middle, 1), sidebar, spacing=0)
        self.presenter = Presenter(workspace, self.thresholds, self._exhibit, self.preferences.left_off_slides)
        self.presenter.left.connect(lambda: self.present(False))
        self.presenter.hide()
        self.banner, self.navigator = Banner(), Navigator(self, self)
        self._top, self._body = column(top, rule(), self.banner, spacing=0), body
        self._state_to_return_to = self.windowState()
        self.what_if = WhatIfBar(WhatIf(workspace))
        self.what_if.toggled.connect(self._follow_what_if)
        self.explorer.what_if_wanted.connect(self.what_if.toggle)
        self.setCentralWidget(column(self._top, self.notices, self.what_if, (body, 1), (self.presenter, 1), spacing=0))
        self.exporter = Exporter(self, workspace, self.model_button, self.presenter, self.show_slide, self.drawn)
        self.panels = Panels(self.preferences, self.status, photos, self.explorer, sidebar)
        self.teacher = Teacher(self, lesson)
        self.keeper = Keeper(self, workspace, self.navigator, self.teacher, self.banner, self.preferences, self.fail)
        self.intake.openers[SUFFIX] = self.keeper.open
        self.intake.openers[".toml"] = self.teacher.open
        self.strip.chosen.connect(lambda: self.teacher.explore())
        self.status.add_button("present", "Present (F11)", lambda: self.present(True))
        self.setStatusBar(self.status)
        self.commands: dict[str, QAction] = {}
        """The menus' entries by their text, once `build_window` has added them."""
        room, usual = self.screen().availableSize(), QSize(1280, 720)
        self.resize(usual.expandedTo(room * 0.8).boundedTo(room - _TITLE_BAR) if remember else usual)
        self.restoreGeometry(self.preferences.geometry)
        self.explorer.splitter.restoreState(self.preferences.splitter)
        self.show_stage(self.preferences.stage)
        self.flush()

    def start(
        self, request: Request, detector: Any = None, stage: str | None = None, prompt: str | None = None
    ) -> None:
        """Open the first files. Without a detector, the default one loads unless they bring detections."""
        self.wanted_stage = stage or self.wanted_stage
        if not (request.paths or request.labels or request.detections):
            self.intake.open_samples()
            if not self.preferences.tour_seen and stage is None:
                offer_doors(self, self.teacher)
            else:
                self.keeper.offer_the_last()
        else:
            self.intake.open(request)
        if detector is not None:
            self.model_button.choose(detector, prompt=prompt)
        self._detector_was_named = detector is not None

    @property
    def stages(self) -> tuple[str, ...]:
        model = self.workspace.model
        return model.stages_at(self.workspace.settings) if model else ("detections",)

    def settled(self) -> bool:
        """Whether all background work is done and drawn."""
        return self.workspace.idle and self.drawn() and not (self.exporter.recording.isActive() or self.navigator.busy)

    def drawn(self) -> bool:
        """Whether the view is up to date, though the network may be at work on other photos."""
        workspace = self.workspace
        return workspace.files.idle and workspace.compute.idle and workspace.clock.idle and not self.pacer.is_behind

    def set_theme(self, name: theme.Name) -> None:
        self.preferences.theme = name
        self._restyle()

    def present(self, on: bool, full_screen: bool = True) -> None:
        """Show the view as a slide, on the whole screen, or go back to the usual window."""
        if on == self.presenter.is_on:
            return
        if not on:
            self.exporter.stop_recording()
            self.setWindowState(self._state_to_return_to)
        elif full_screen:
            self._state_to_return_to = self.windowState()
            self.setWindowState(self.windowState() | Qt.WindowState.WindowFullScreen)
        self.show_slide(on)

    def show_slide(self, on: bool) -> None:
        """In the window as large as it is."""
        if on and not self.isFullScreen():
            self._state_to_return_to = self.windowState()
        for part in (self.menuBar(), self._top, self._body, self.status):
            part.setHidden(on)
        self.presenter.setVisible(on)
        self.presenter.turn(on)
        self.pacer.ask()

    def stop(self) -> None:
        """Leave Present, or else stop the detector."""
        if self.presenter.is_on:
            self.present(False)
        else:
            self.workspace.cancel()

    def show_stage(self, stage: str) -> None:
        """A stage that this detector lacks is remembered, for when one that has it is loaded."""
        self.wanted_stage, self.place = stage, None
        self.pacer.ask()

    def toggle_place(self, name: str) -> None:
        """Go to a place beside the stages, or from it back to them."""
        self.place = None if self.place == name else name
        self.pacer.ask()

    def page_of(self, place: str) -> Page | None:
        """Built when first asked for. None for a place that the explorer shows."""
        if place not in self.pages and (kind := page_class(place)):
            self.add_page(place, kind(self.workspace))
        return self.pages.get(place)

    def show_stage_at(self, place: int) -> None:
        if 0 <= place < len(self.stages):
            self.show_stage(self.stages[place])

    def step_stage(self, offset: int) -> None:
        self.show_stage_at(self.stages.index(self._stage()) + offset)

    def show_help(self) -> None:
        show_page(self, self.page.manual)

    def run_again(self) -> None:
        """Resume what was stopped, with photos, weights and detections as their files are now."""
        self.ensure_detector()
        refresh(self.workspace)
        self.workspace.resume()

    def close_photo(self) -> None:
        if (index := self.workspace.index) is not None:
            close_photos(self.workspace, [index])

    def close_all(self) -> None:
        self.workspace.set_dataset(Dataset())
        self.notices.dismiss()

    def report_exception(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        sys.__excepthook__(kind, error, traceback)
        if issubclass(kind, KeyboardInterrupt):
            self.close()
        else:
            self.workspace.notify(f"{kind.__name__}: {error}")

    def flush(self) -> None:
        """Bring every part up to date now."""
        self.pacer.flush()

    def _catch_up(self) -> None:
        if self.place and self.what_if.active_tool:
            self.what_if.toggle()  # labels are drawn on the photo as it is, and the pages are of the files
        workspace, change, self._changes = self.workspace, self._changes, Change.NOTHING
        if change & (Change.MODEL | Change.DATASET):
            self.model_button.refresh()
            self.thresholds.follow_model()
        self.strip.set_stages(self.stages)
        if Change.PHOTO in change:
            self.setWindowTitle(f"{workspace.current.name} – detviz" if workspace.current else "detviz")
        if Change.NOTICES in change:
            self.notices.refresh()
        if change & (Change.MODEL | Change.NOTICES):
            self.prompt.refresh(change)
        self.what_if.refresh()
        if self.what_if.active_tool:
            self.explorer.touch()
        self.teacher.prepare()
        self._turn_page()
        self.pacer.stop()  # the page is about to follow, whatever turning to it has asked for
        self.strip.show_state(
            None if self.place or self.teacher.figure else self._stage(),
            {stage: count_of(stage, workspace) for stage in self.stages},
        )
        self.thresholds.refresh()
        self.filmstrip.refresh(change)
        self._unseen = {page: unseen | change for page, unseen in self._unseen.items()}
        unseen, self._unseen[self.page] = self._unseen[self.page], Change.NOTHING
        self.page.follow(unseen)
        self.status.hint.setText(self.page.hint)
        self.status.changed.setVisible(self.page is self.explorer and not self.explorer.curve.isVisibleTo(self.page))
        self.status.changed.refresh()
        self.teacher.refresh()
        self.presenter.refresh()

    def _follow_what_if(self) -> None:
        self.explorer.tool = self.what_if.active_tool
        self.place = None if self.explorer.tool else self.place
        self.explorer.touch()

    def _exhibit(self) -> Exhibit:
        exhibit = self.page.exhibit(PLACES[self.place].title if self.place else "")
        if self.workspace.photo and self.workspace.photo.alterations:
            exhibit = replace(exhibit, source=f"{exhibit.source}, altered · {self.what_if.reading.text()}")
        return exhibit if self.prompt.isHidden() else replace(exhibit, controls=[self.prompt, *exhibit.controls[:1]])

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.UpdateRequest or not self.centralWidget():
            return super().event(event)
        if not self.pacer.prepare_paint():
            return True
        is_handled = super().event(event)
        self.workspace.dataset_run.frame_is_drawn()
        return is_handled

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if paths_in(event.mimeData()) or event.mimeData().hasImage():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        # As a copy, or a file manager might take the drop for a move and delete the original.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.intake.take(event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.exporter.holds_up_quitting():
            event.ignore()
            return
        if self.isVisible():
            self.present(False)
            self.teacher.put_away()
            self.preferences.geometry = bytes(self.saveGeometry().data())
            self.preferences.splitter = bytes(self.explorer.splitter.saveState().data())
            self.preferences.stage = self.wanted_stage
            self._memory.store()
        self.hide()
        self.exporter.recording.stop()
        self.navigator.stop()
        self.pacer.stop()
        self.workspace.close()

    def add_page(self, name: str, page: Page) -> Page:
        self.pages[name], self._unseen[page] = page, ~Change.NOTHING
        self._middle.addWidget(page)
        self._side.addWidget(page.sidebar)
        page.touched.connect(self.pacer.ask)
        page.stage_wanted.connect(self.show_stage)
        page.place_wanted.connect(self.toggle_place)
        return page

    def _place_button(self, name: str) -> QToolButton:
        place = PLACES[name]
        button = tool_button(place.icon, f"{place.tip} ({place.key})", lambda: self.toggle_place(name))
        style = Qt.ToolButtonStyle.ToolButtonTextBesideIcon
        return configured(
            button,
            text=place.title,
            checkable=True,
            toolButtonStyle=style,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            role="place",
        )

    def _turn_page(self) -> None:
        if self.place and PLACES[self.place].needs_stage not in self.stages:
            self.place = None
        for name, button in self.places.items():
            button.setVisible(PLACES[name].needs_stage in self.stages)
            button.setChecked(name == self.place)
        if (corner := self.menuBar().cornerWidget()) and corner.width() != corner.sizeHint().width():
            self.menuBar().setCornerWidget(corner)  # which lays it out again
        if page := self.teacher.figure or (self.place and self.page_of(self.place)):
            self.page = page
        else:
            self.page = self.explorer
            if self.explorer.stage != (stage := self.place or self._stage()):
                self.explorer.show_stage(stage)
        self._middle.setCurrentWidget(self.page)
        self._side.setCurrentWidget(self.page.sidebar)

    def _stage(self) -> str:
        choices = (self.wanted_stage, _COUNTERPARTS.get(self.wanted_stage, ""), "detections")
        return next(stage for stage in choices if stage in self.stages)

    def _restyle(self) -> None:
        theme.choose(self.preferences.theme)
        theme.apply(self)
        for plot in self.findChildren(Plot):
            plot.restyle()
        if self.centralWidget():
            self.presenter.restyle()
            self._changed(Change.THRESHOLDS | Change.METRICS)

    def _call(self, call: Callable[[], None]) -> None:
        if self.workspace.until_rest:
            self.pacer.deliver_in_drag(call)
        else:
            call()

    def _changed(self, change: Change) -> None:
        self._changes |= change
        self.pacer.ask()

    def _opened(self, request: Request, opened: Opened) -> None:
        if not opened.dataset.photos or request.labels or request.detections:
            self.failures += [*opened.problems, *([str(opened.question)] if opened.question else [])]
        if opened.first is not None and len(request.paths) == 1 and request.paths[0] != SAMPLES:
            self.preferences.add_recent(request.paths[0])
        named, self._detector_was_named = self._detector_was_named, False
        if opened.brought_detections and not named:
            self.model_button.show_file()
        elif not named and opened.dataset.photos:
            self.ensure_detector()

    def ensure_detector(self) -> None:
        workspace = self.workspace
        coming = workspace.network.has("model") or workspace.downloads.has("model")
        if workspace.runner is None and workspace.dataset.results is None and not coming:
            self.model_button.choose(self._memory.last_model())

    def fail(self, message: str) -> None:
        self.failures.append(message)
        self.workspace.notify(message)
