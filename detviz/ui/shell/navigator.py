"""Describes what the window shows as a `View`, and takes the window to one."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from detviz.ui.pages.base import Page
from detviz.ui.pages.explorer.page import Explorer
from detviz.ui.pages.index import PLACES
from detviz.ui.shell.model_menu import ModelButton
from detviz.ui.shell.pacing import Pacer
from detviz.ui.shell.prompt_field import PromptField
from detviz.ui.shell.what_if_bar import WhatIfBar
from detviz.ui.widgets import named_controls
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import Canvas
from detviz.workspace.derived import JOB_PREFIX
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.views import state
from detviz.workspace.views.data import reopen
from detviz.workspace.views.view import Data, View
from detviz.workspace.workspace import Workspace

_Waits = Iterator[Callable[[], bool]]
"""Work on the window's thread, which yields each thing that it waits for."""
_JOB = "reopen"
_POLL_MS = 15


class Host(Protocol):
    """The window."""

    workspace: Workspace
    explorer: Explorer
    model_button: ModelButton
    prompt: PromptField
    pacer: Pacer
    what_if: WhatIfBar
    page: Page
    place: str | None

    @property
    def stages(self) -> tuple[str, ...]: ...

    def show_stage(self, stage: str) -> None: ...

    def flush(self) -> None: ...

    def ensure_detector(self) -> None: ...


class Navigator(QObject):
    def __init__(self, host: Host, parent: QObject) -> None:
        super().__init__(parent)
        self._host, self._workspace = host, host.workspace
        self._journey: _Waits | None = None
        self._is_there: Callable[[], bool] = bool
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._advance)

    @property
    def busy(self) -> bool:
        return self._journey is not None

    def here(self) -> View:
        """All but the data, which takes a while to describe."""
        host, workspace = self._host, self._workspace
        host.flush()
        model, weights = state.named(host.model_button.model)
        photo = str(workspace.current.path) if workspace.current and workspace.current.path else None
        camera = self._camera()
        return View(
            photo=photo,
            model=model,
            weights=weights,
            shows_file=workspace.shows_file,
            prompt=", ".join(host.prompt.prompting.phrases) or None,
            tuning=workspace.tuning,
            textbook=workspace.textbook,
            place=host.place or host.explorer.stage,
            controls={name: named_controls.read(control) for name, control in self.controls().items()},
            selection=state.selected(workspace),
            zoom=state.as_box(camera.focus) if camera else None,
            digests=state.digests(photo, weights),
        )

    def controls(self) -> dict[str, QWidget]:
        """Those of the place on show. The Label view has none here, since its controls edit the user's labels."""
        if self._host.place == "label":
            return {}
        return named_controls.controls_among(self._widgets())

    def go(
        self,
        view: View,
        arrived: Callable[[list[str]], object],
        select: Callable[[], object] | None = None,
        waits: bool = True,
    ) -> None:
        """In place of any journey under way. `arrived` gets sentences on what was missing or had changed.

        `select` makes the selection, once there are results. Without `waits`, only the data and the photo are opened.
        """
        self.stop()
        self._journey, self._is_there = self._travel(view, arrived, select, waits), lambda: True
        self._timer.start()
        self._advance()

    def stop(self) -> None:
        self._workspace.files.cancel(_JOB)
        self._timer.stop()
        self._journey = None

    def _advance(self) -> None:
        journey = self._journey
        while journey and journey is self._journey and self._is_there():
            waits_for = None
            try:
                waits_for = next(journey, None)
            finally:
                if journey is self._journey and waits_for:
                    self._is_there = waits_for
                elif journey is self._journey:
                    self.stop()

    def _travel(
        self, view: View, arrived: Callable[[list[str]], object], select: Callable[[], object] | None, waits: bool
    ) -> _Waits:
        host, workspace = self._host, self._workspace
        problems = state.changes(view)
        if host.what_if.active_tool:  # a view is of the photo as its file has it
            host.what_if.toggle()
        yield lambda: not workspace.files.has("open")
        if view.data:
            yield from self._open(view.data, problems)
        if view.photo and (index := workspace.dataset.index_of.get(Path(view.photo))) is not None:
            workspace.go_to(index)
        elif view.photo and not any(problem.startswith(view.photo) for problem in problems):
            problems.append(f"{view.photo} is not among the photos that opened.")
        if waits:
            yield from self._arrange(view, select, problems)
        self.stop()
        arrived(problems)

    def _arrange(self, view: View, select: Callable[[], object] | None, problems: list[str]) -> _Waits:
        host, workspace = self._host, self._workspace
        is_its_detector = yield from self._load(view, problems)
        if view.tuning and is_its_detector and view.tuning != workspace.tuning:
            workspace.tune(view.tuning)
        if view.textbook is not None and view.textbook != workspace.textbook:
            workspace.set_textbook(view.textbook)
        is_its_place = self._turn_to(view.place, problems)
        yield self._has_results
        if view.selection and workspace.photo:
            state.select(workspace, view.selection)
        elif select:
            select()
        yield self._has_results
        host.explorer.forget_views()
        host.flush()
        if is_its_place and workspace.current and not workspace.obstacle:
            yield from self._operate(view, [])
            if view.controls and host.page is host.explorer:  # a view may turn to another mode once its work is in
                yield lambda: not (workspace.network.has_any(JOB_PREFIX) or host.pacer.is_behind)
            yield from self._operate(view, problems)
        if camera := self._camera():
            is_whole = view.zoom is None or not (view.zoom[2] > view.zoom[0] and view.zoom[3] > view.zoom[1])
            camera.look_at(None if is_whole else np.array(view.zoom))

    def _open(self, data: Data, problems: list[str]) -> _Waits:
        workspace = self._workspace

        def take(outcome: tuple[Dataset, list[str]]) -> None:
            problems.extend(outcome[1])
            workspace.set_dataset(outcome[0])

        journal = workspace.editor.journal
        workspace.files.submit(
            _JOB, lambda progress: reopen(data, journal, progress), take, "Opening", failed=problems.append
        )
        yield lambda: not workspace.files.has(_JOB)

    def _load(self, view: View, problems: list[str]) -> Generator[Callable[[], bool], None, bool]:
        """Whether the detector is the view's own. Nothing is downloaded."""
        host, workspace, button = self._host, self._workspace, self._host.model_button
        wanted = (None, view.weights) if view.weights else (view.model, None)
        if view.shows_file and workspace.dataset.results is not None:
            button.show_file()
            return True
        if absent := state.why_absent(view):
            problems.append(absent)
        is_prompted = view.prompt in (None, ", ".join(host.prompt.prompting.phrases))
        if absent or not any(wanted):
            host.ensure_detector()
        elif state.named(button.model) != wanted or not is_prompted or workspace.network.has("model"):
            button.choose(Path(view.weights) if view.weights else view.model, prompt=view.prompt)
        yield lambda: not workspace.network.has("model")
        is_own = not view.shows_file and (not any(wanted) or state.named(button.model) == wanted)
        if not is_own and workspace.model:
            problems.append(f"The boxes on show are {workspace.model.title}'s instead.")
        return is_own

    def _turn_to(self, place: str | None, problems: list[str]) -> bool:
        host = self._host
        if place in PLACES and PLACES[place].needs_stage in host.stages:
            host.place = place
            host.pacer.ask()
        elif place in host.stages:
            host.show_stage(place)
        elif place is not None:
            problems.append(f"There is no view called “{place}” with this detector.")
            return False
        return True

    def _has_results(self) -> bool:
        workspace = self._workspace
        return not (workspace.files.has("photo") or any(map(workspace.network.has, ("model", "trace", "head"))))

    def _operate(self, view: View, problems: list[str]) -> _Waits:
        """A control that is not there yet, or lacks the option, may be waiting for the dataset's figures."""
        host, workspace = self._host, self._workspace
        for name, value in view.controls.items():
            for is_last_try in (False, True):
                if (control := self.controls().get(name)) and named_controls.operate(control, value):
                    host.flush()
                    if name != named_controls.PLAYER or host.page is host.explorer or is_last_try:
                        break
                elif is_last_try:
                    lack = f"cannot be set to {value}" if control else "is not in this view"
                    problems.append(f"The control “{name}” {lack}.")
                    break
                yield lambda: workspace.idle and not host.pacer.is_behind

    def _widgets(self) -> list[QWidget]:
        """Not only by way of their parents, from which a slide may have borrowed them."""
        host = self._host
        if host.page is not host.explorer:
            slide = host.page.exhibit("")
            parts = host.page, host.page.sidebar, slide.figure, slide.aside, *slide.controls
            roots = [each for each in parts if isinstance(each, QWidget)]
            return [each for root in roots for each in (root, *root.findChildren(QWidget)) if each.isVisibleTo(root)]
        if (view := host.explorer.view) is None:
            return []
        roots = [each for each in (*view.controls, *vars(view).values()) if isinstance(each, QWidget) and isValid(each)]
        return [each for root in roots for each in (root, *root.findChildren(QWidget))]

    def _camera(self) -> Camera | None:
        host = self._host
        widgets = host.explorer.canvases if host.page is host.explorer else self._widgets()
        return next((each.camera for each in widgets if isinstance(each, Canvas)), None)
