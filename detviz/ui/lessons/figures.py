"""A lesson's own figures, where a stage's view would be too much or give an answer away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.ui import theme
from detviz.ui.lessons.toys.base import Toy
from detviz.ui.pages.base import Page
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.formula_view import FormulaView
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row
from detviz.ui.widgets.named_controls import controls_among
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace

_PAPER = (np.full((2, 2, 3), (30, 35, 46), np.uint8),)  # dark in either theme, as inks are made for photos
_INKS = theme.SELECTED, theme.CANDIDATE, theme.POSITIVE, theme.HIT


class Place(NamedTuple):
    tag: str
    where: np.ndarray
    """A box or a point."""
    is_truth: bool


class BoxesPage(Page):
    """The photo with a few tagged boxes or points."""

    manual = "lessons"
    hint = "Wheel zooms · drag pans"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sidebar, self.canvas = QWidget(), Canvas()
        self.canvas.scene = self._scene = _Tagged()
        fill(self, self.canvas)

    def show_places(self, places: Sequence[Place]) -> None:
        self._scene.places, self._scene.dim = places, 0.3 * bool(places)
        self.canvas.update()

    def follow(self, change: Change) -> None:
        photo = self.workspace.photo
        self._scene.size = photo.size if photo else (1, 1)
        self.canvas.message = self.workspace.obstacle
        self.canvas.set_photo(*((photo.previews, photo.size) if photo else ((),)))

    def zoom(self, factor: float) -> None:
        self.canvas.camera.zoom(self.canvas.whole(), factor)

    def fit(self) -> None:
        self.canvas.camera.look_at(None)


class _Tagged(Scene):
    def __init__(self) -> None:
        self.places: Sequence[Place] = ()
        self.size = (1, 1)

    def bounds(self) -> np.ndarray:
        """An anchor may reach past the photo."""
        corners = np.vstack([(0, 0), self.size, *(place.where.reshape(-1, 2) for place in self.places)])
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)]).astype(np.float64)

    def draw(self, sketch: Sketch) -> None:
        for number, (tag, place, is_truth) in enumerate(self.places):
            ink = (theme.TRUTH if is_truth else _INKS[number % len(_INKS)]).named("")
            if len(place) == 2:
                sketch.dots(place, ink, 11)
                sketch.label(place, tag, ink, first=True)
            else:
                sketch.tagged(place, tag, ink, 2.5, fill=0.06)


class ToyPage(Page):
    manual = "lessons"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sidebar, self.canvas, self.toy = QWidget(), Canvas(), Toy()
        self.badge = configured(plain_label(role="banner"), margin=5, indent=8)
        self.formula = FormulaView(workspace.compute, type_size=21, text_size=12)
        self.formula.lit.connect(self._light)
        self._controls = configured(column(spacing=6), minimumWidth=300, maximumWidth=300)
        dock = configured(row((self.formula, 1), self._controls, margin=10, spacing=20), role="panel")
        dock.setFixedHeight(150)
        fill(self, column(self.badge, (column(self.canvas), 1), dock, spacing=0))
        self._lit = ""

    @property
    def hint(self) -> str:  # type: ignore[override]
        return "The toy holds still until the question is answered" if self.toy.is_veiled else self.toy.hint

    def show_toy(self, toy: Toy) -> None:
        for old in (*self.toy.controls, self.toy):
            old.deleteLater()
        for control in self.toy.controls:
            control.hide()
        self.toy = self.canvas.scene = toy
        toy.touched.connect(self.touched)
        layout = self._controls.layout()
        assert layout is not None
        for control in toy.controls:
            layout.addWidget(control)
        self._controls.setVisible(bool(toy.controls))
        self.canvas.set_photo((), toy.size)
        self.canvas.set_photo(_PAPER, toy.size)
        self.fit()

    def controls(self) -> dict[str, QWidget]:
        return controls_among(self.toy.controls)

    def follow(self, change: Change) -> None:
        self.toy.textbook = self.workspace.textbook
        formula = self.toy.formula()
        self.formula.show_formula(formula)
        self.canvas.lit = formula.term(self._lit) if formula else None
        self.canvas.update()

    def exhibit(self, title: str) -> Exhibit:
        toy, source = self.toy, self.badge.text()
        return Exhibit(
            title, self.canvas, "", None, toy.formula(), toy.controls, False, source, toy.has_textbook, self._light
        )

    def _light(self, term: str) -> None:
        self._lit = term
        self.touched.emit()

    def fit(self) -> None:
        self.canvas.camera.look_at(None)
