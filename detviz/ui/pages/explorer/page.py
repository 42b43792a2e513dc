"""The main page: the photo under one stage's view, with that stage's words, controls and plot."""

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QVBoxLayout, QWidget

from detviz.ops.boxes import sizes
from detviz.ui import theme
from detviz.ui.pages.base import Page
from detviz.ui.pages.explorer.curve_panel import CurvePanel
from detviz.ui.stages.base import StageView
from detviz.ui.stages.index import title_of, view_class
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import Canvas
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, fill, plain_label, row, rule, tool_button
from detviz.ui.widgets.prose import Markup, note
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace

_ALWAYS_SHOWN = Change.PHOTO | Change.MODEL | Change.SELECTION | Change.DATASET
_EMPTY = (
    "Drop photos or a folder here, or press Ctrl+O.\nLabels beside them are found, and give a precision-recall curve."
)


class Explorer(Page):
    help_wanted = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.stage = ""
        self.view: StageView | None = None
        self._views: dict[str, tuple[StageView, QWidget]] = {}
        self._stale = True
        self._shown: tuple[object, ...] = ()
        self.camera = Camera(self)
        self.canvases = (Canvas(self.camera), Canvas(self.camera))
        self.curve = CurvePanel(workspace)
        self._no_panel = QWidget()
        self.panels = QStackedWidget()
        self.panels.addWidget(self._no_panel)
        dock = row((self.curve, 2), (self.panels, 3), margin=8, spacing=14)
        dock.setProperty("role", "panel")
        dock.setMinimumHeight(170)
        self.splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self.splitter.addWidget(row((self.canvases[0], 1), (self.canvases[1], 1), spacing=1))
        self.splitter.addWidget(dock)
        self.splitter.setStretchFactor(0, 1)
        self.splitter.setSizes([380, 220])
        fill(self, self.splitter)
        workspace.subscribe(self._detach_outdated)

        self.title, self.about = plain_label(role="title"), plain_label(role="muted", wrap=True)
        self.inspector = Inspector()
        self.inspector.followed.connect(lambda target: self.view and self.view.activate(target))
        self._controls = QVBoxLayout()
        self._controls.setContentsMargins(0, 4, 0, 0)
        controls = QWidget()
        controls.setLayout(self._controls)
        more = tool_button("book-open-outline", "Read about this stage (F1)", self.help_wanted.emit)
        self.sidebar = column(row(self.title, None, more), self.about, controls, rule(), (self.inspector, 1))

    def show_stage(self, stage: str) -> None:
        self.stage, self.manual = stage, f"stages/{stage}"
        self.touch()

    def touch(self) -> None:
        self._stale = True
        self.touched.emit()

    def zoom(self, factor: float) -> None:
        self.canvases[0].camera.zoom(self.canvases[0].whole(), factor)

    def fit(self) -> None:
        self.canvases[0].camera.look_at(None)

    def zoom_to_selection(self) -> None:
        if (box := self.workspace.selected_box()) is not None:
            self.canvases[0].camera.look_at(box + np.array([-1, -1, 1, 1]) * max(8, 0.25 * sizes(box).max()))

    def follow(self, change: Change) -> None:
        self.curve.refresh(change)
        if Change.MODEL in change:
            self._drop_views()
        workspace, before = self.workspace, self.view
        if Change.PHOTO in change:
            self.camera.look_at(None)
        view = self.view = self._ready_view()
        shown = view, workspace.trace, workspace.obstacle, theme.colours()
        if not (self._stale or change & _ALWAYS_SHOWN or shown != self._shown or (view and view.watched.has_changed())):
            return
        self._stale, self._shown = False, shown
        if view is not before:
            self._install(view)
        self.title.setText(title_of(self.stage))
        if view:
            if view is not before or change & (Change.SELECTION | Change.PHOTO):
                view.follow()
            view.watched.start_afresh()
            view.show_settings()
            view.refresh()
        self.hint = view.hint if view else ""
        waiting = not view and workspace.current and not (workspace.obstacle or workspace.matched)
        self.inspector.present(note("Waiting for the detector…") if waiting else view.describe() if view else Markup())
        photo = workspace.photo
        for canvas in self.canvases:
            canvas.message = "" if view else workspace.obstacle or ("" if workspace.current else _EMPTY)
            canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))

    def _detach_outdated(self, change: Change) -> None:
        """At once, since a paint or a click may come before `follow` does."""
        if self.view and (
            change & (Change.PHOTO | Change.MODEL) or (self.view.needs_trace and not self.workspace.replay)
        ):
            self.view, self._stale = None, True
            self._install(None)

    def _ready_view(self) -> StageView | None:
        workspace = self.workspace
        if workspace.photo is None:
            return None
        kind = view_class(self.stage, workspace.model)
        if workspace.replay is None and (kind.needs_trace or workspace.obstacle):
            return None
        if self.stage not in self._views:
            view = kind(workspace)
            view.setParent(self)
            view.touched.connect(self.touch)
            view.stage_wanted.connect(self.stage_wanted)
            controls = column(*view.controls, spacing=3)
            self._controls.addWidget(controls)
            if view.panel:
                self.panels.addWidget(view.panel)
            self._views[self.stage] = view, controls
        return self._views[self.stage][0]

    def _install(self, view: StageView | None) -> None:
        """While the next photo is on its way the stage's controls stay in place, disabled, so that nothing jumps."""
        staying, _ = self._views.get(self.stage, (None, None))
        for each, controls in self._views.values():
            each.pointer = None
            controls.setVisible(each is staying and bool(each.controls))
            controls.setEnabled(each is view)
        self.about.setText(staying.about if staying else "")
        self.panels.setCurrentWidget(view.panel if view and view.panel else self._no_panel)
        scenes = [*(view.scenes or [view])] if view else [None]
        self.canvases[1].setVisible(len(scenes) > 1)
        for canvas, scene in zip(self.canvases, [*scenes, None], strict=False):
            canvas.scene = scene
            canvas.set_camera(view.camera if view and view.camera else self.camera)

    def _drop_views(self) -> None:
        for view, controls in self._views.values():
            controls.hide()
            for part in (view, controls, view.panel):
                if part:
                    part.deleteLater()
        self._views.clear()
        self.view = None
        self._install(None)
