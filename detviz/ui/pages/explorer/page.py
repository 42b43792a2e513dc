"""The main page: the photo under one stage's view, with that stage's words, controls and plot."""

from collections.abc import Mapping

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
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.formula_view import FormulaView
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, fill, plain_label, row, rule, tool_button
from detviz.ui.widgets.prose import Markup, note
from detviz.ui.widgets.textbook_switch import TextbookSwitch
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace

_ALWAYS_SHOWN = Change.PHOTO | Change.MODEL | Change.SELECTION | Change.DATASET
_SIDE_FORMULA_HEIGHT = 110
_EMPTY = (
    "Drop photos or a folder here, or press Ctrl+O.\nLabels beside them are found, and give a precision-recall curve."
)


class Explorer(Page):
    help_wanted = Signal()
    model_wanted = Signal(str)
    what_if_wanted = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.stage = ""
        self.view: StageView | None = None
        self._views: dict[str, tuple[StageView, QWidget]] = {}
        self._summaries: Mapping[str, str] = {}
        self._stale = True
        self._shown: tuple[object, ...] = ()
        self.camera = Camera(self)
        self.canvases = (Canvas(self.camera), Canvas(self.camera))
        self.curve = CurvePanel(workspace)
        self._no_panel = QWidget()
        self.panels = QStackedWidget()
        self.panels.addWidget(self._no_panel)
        self.figures = QStackedWidget()
        self.tool: Scene | None = None
        """Alters the photo."""
        self.plain_canvas = Canvas(self.camera)
        """For the tool, beside a view that does not show the photo as it lies."""
        self.picture = row(
            (self.plain_canvas, 1), (self.figures, 2), (self.canvases[0], 1), (self.canvases[1], 1), spacing=1
        )
        self.formula: Formula | None = None
        # The formula lies under the photo, or in the sidebar where the curve has that place.
        self.formula_views = FormulaView(workspace.compute), FormulaView(workspace.compute, type_size=16)
        self.formula_views[1].setFixedHeight(_SIDE_FORMULA_HEIGHT)
        for each in self.formula_views:
            each.lit.connect(self.light)
        self.is_dock_wanted = True
        self.dock = row((self.curve, 2), (self.formula_views[0], 2), (self.panels, 3), margin=8, spacing=14)
        self.dock.setProperty("role", "panel")
        self.dock.setMinimumHeight(170)
        self.splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self.splitter.addWidget(column(self.picture))
        self.splitter.addWidget(self.dock)
        self.splitter.setStretchFactor(0, 1)
        self.splitter.setSizes([400, 200])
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
        self.textbook = TextbookSwitch(workspace, named=False)
        self.textbook.setFixedWidth(140)
        what_if = tool_button(
            "flask", "What if: cover, blur, darken, shrink or move a part of the photo (W)", self.what_if_wanted.emit
        )
        heading = row(self.title, None, self.textbook, what_if, more)
        self.sidebar = column(heading, self.about, controls, rule(), self.formula_views[1], (self.inspector, 1))

    def show_stage(self, stage: str) -> None:
        self.stage, self.manual = stage, f"stages/{stage}"
        self.touch()

    def touch(self) -> None:
        self._stale = True
        self.touched.emit()

    def set_summaries(self, summaries: Mapping[str, str]) -> None:
        """By stage, in another language, in place of the views' own."""
        self._summaries = summaries
        self._install(self.view)
        self.touch()

    def forget_views(self) -> None:
        """They are built anew, with their controls at the defaults."""
        self._drop_views()
        self.touch()

    def light(self, term: str) -> None:
        if self.view:
            self.view.lit = term
            self.touch()

    def set_text_scale(self, scale: float) -> None:
        for prose in (self.about, self.inspector):
            prose.setStyleSheet(f"font-size: {round(12 * scale)}px")
        for drawn in (*self.canvases, *self.formula_views):
            drawn.text_scale = scale
            drawn.update()

    def exhibit(self, title: str) -> Exhibit:
        view, current = self.view, self.workspace.current
        source = " · ".join(filter(None, [self.source(), current.name if current else ""]))
        if view is None:
            return Exhibit(self.title.text(), self.picture, self.about.text(), source=source)
        has_curve = view.shows_curve and self.workspace.metrics is not None
        return Exhibit(
            self.title.text(),
            self.picture,
            view.caption(),
            self.panels if view.panel and view.presents_panel else self.curve if has_curve else None,
            self.formula,
            view.key_controls(),
            view.is_wide or view.shows != "photo" or len(view.scenes) > 1 or not self.plain_canvas.isHidden(),
            source,
            view.has_textbook,
            self.light,
        )

    def zoom(self, factor: float) -> None:
        self.canvases[0].camera.zoom(self.canvases[0].whole(), factor)

    def fit(self) -> None:
        self.canvases[0].camera.look_at(None)

    def zoom_to_selection(self) -> None:
        if (box := self.workspace.selected_box()) is not None:
            self.canvases[0].camera.look_at(box + np.array([-1, -1, 1, 1]) * max(8, 0.25 * sizes(box).max()))

    def follow(self, change: Change) -> None:
        self.curve.refresh(change)
        earlier, _ = self._views.get(self.stage, (None, None))
        if Change.MODEL in change:
            self._drop_views()
        workspace, before = self.workspace, self.view
        if Change.PHOTO in change:
            self.camera.look_at(None)
        view = self.view = self._ready_view()
        if view and earlier is not view and isinstance(earlier, type(view)):
            view.inherit(earlier)
        shown = view, workspace.photo, workspace.trace, workspace.obstacle, theme.colours()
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
        self.formula = view.formula() if view else None
        self._arrange()
        photo = workspace.photo
        for canvas in (*self.canvases, self.plain_canvas):
            canvas.lit = self.formula.term(view.lit) if view and self.formula else None
            canvas.message = "" if view else workspace.obstacle or ("" if workspace.current else _EMPTY)
            canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))

    def _arrange(self) -> None:
        """Only what bears on the stage gets room. While the next photo is on its way, all stays where it is."""
        view, _ = self._views.get(self.stage, (None, None))
        shows_curve = view.shows_curve if view else self.stage == "detections"
        for each, is_its_turn in zip(self.formula_views, (not shows_curve, shows_curve), strict=True):
            each.show_formula(self.formula if is_its_turn else None)
            if self.view or not view:
                each.setVisible(is_its_turn and self.formula is not None)
        self.curve.setVisible(shows_curve)
        self.panels.setVisible(shows_curve or bool(view and view.panel))
        is_dock_used = shows_curve or bool(view and view.panel) or not self.formula_views[0].isHidden()
        self.dock.setVisible(self.is_dock_wanted and is_dock_used)
        self.textbook.setVisible(bool(view and view.has_textbook))
        self.textbook.refresh()
        shows = self.view.shows if self.view else "photo"
        self.figures.setVisible(shows != "photo")
        is_plain = view is None or not (view.shows == "figure" or view.camera or view.scenes)
        self.plain_canvas.setVisible(self.tool is not None and not is_plain)
        self.canvases[0].tool, self.plain_canvas.tool = (self.tool, None) if is_plain else (None, self.tool)
        self.canvases[0].setVisible(shows != "figure")
        self.canvases[1].setVisible(shows != "figure" and self.canvases[1].scene is not None)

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
            view.model_wanted.connect(self.model_wanted)
            view.look_wanted.connect(self.camera.look_at)
            controls = column(*view.controls, spacing=3)
            self._controls.addWidget(controls)
            if view.panel:
                self.panels.addWidget(view.panel)
            if view.figure:
                self.figures.addWidget(view.figure)
            self._views[self.stage] = view, controls
        return self._views[self.stage][0]

    def _install(self, view: StageView | None) -> None:
        """While the next photo is on its way the stage's controls stay in place, disabled, so that nothing jumps."""
        staying, _ = self._views.get(self.stage, (None, None))
        for each, controls in self._views.values():
            each.pointer, each.lit = None, ""
            controls.setVisible(each is staying and bool(each.controls))
            controls.setEnabled(each is view)
        self.about.setText(self._summaries.get(self.stage, staying.about) if staying else "")
        self.panels.setCurrentWidget(view.panel if view and view.panel else self._no_panel)
        scenes = [*(view.scenes or [view])] if view else [None]
        if view and view.figure:
            self.figures.setCurrentWidget(view.figure)
        elif view is None:
            self.figures.hide()  # at once: its figure may not be painted without a trace
        for canvas, scene in zip(self.canvases, [*scenes, None], strict=False):
            canvas.scene = scene
            canvas.set_camera(view.camera if view and view.camera else self.camera)

    def _drop_views(self) -> None:
        for view, controls in self._views.values():
            controls.hide()
            for part in (view, controls, view.panel, view.figure):
                if part:
                    part.deleteLater()
        self._views.clear()
        self.view = None
        self._install(None)
