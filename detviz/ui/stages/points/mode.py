"""One way of showing the points, which only some detectors have."""

from typing import ClassVar

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.ui.stages.base import StageView
from detviz.ui.widgets.prose import Markup
from detviz.ui.widgets.sketch import Sketch


class PointMode:
    """`point` is the one under the pointer, or else the selection, and `level` the one that is chosen."""

    name: ClassVar[str]
    tip: ClassVar[str]
    panel: QWidget

    def __init__(self, view: StageView) -> None:
        self.view = view

    @property
    def bold(self) -> np.ndarray:
        """The points that the pointer is drawn to."""
        return np.zeros(0, int)

    def ask(self) -> None:
        """Fetch whatever is worked out in the background."""

    def refresh(self, point: int, level: int) -> None:
        raise NotImplementedError

    def draw(self, sketch: Sketch, point: int, level: int) -> None:
        raise NotImplementedError

    def describe(self, point: int, prediction: Markup) -> Markup:
        """`prediction` is the usual account of the point."""
        raise NotImplementedError
