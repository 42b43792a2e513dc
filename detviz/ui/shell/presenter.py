"""Present: the page on show as a slide, enlarged to fill the window."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QResizeEvent, QTransform
from PySide6.QtWidgets import QFrame, QGraphicsScene, QGraphicsView

from detviz.ui import theme
from detviz.ui.shell.slide import SIZE, Slide
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.thresholds import Thresholds
from detviz.workspace.workspace import Workspace


class Presenter(QGraphicsView):
    """Qt enlarges the slide's own widgets and passes the mouse on to them, so a view needs no second layout."""

    left = Signal()

    def __init__(
        self, workspace: Workspace, thresholds: Thresholds, exhibit: Callable[[], Exhibit], left_off: list[str]
    ) -> None:
        """`left_off` names some of the slide's PARTS, and is changed in place."""
        super().__init__(alignment=Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
        self.setAcceptDrops(False)  # they are the window's
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setScene(QGraphicsScene(self))
        self._workspace, self._thresholds, self._exhibit = workspace, thresholds, exhibit
        self.is_on = False
        self.left_off = left_off
        self.adapt: Callable[[Exhibit], Exhibit] | None = None
        """For whatever leads through the views, such as a lesson, to put in its own words and controls."""

    @cached_property
    def slide(self) -> Slide:
        slide = Slide(self._workspace, self._thresholds)
        slide.left.connect(self.left)
        slide.resize(SIZE)
        theme.apply(slide)
        self.scene().addWidget(slide)
        return slide

    def turn(self, on: bool) -> None:
        self.is_on = on
        if on:
            self.refresh()
            self._fit()
        else:
            self.slide.clear()

    def refresh(self) -> None:
        if self.is_on:
            exhibit = self._exhibit()
            self.slide.show_exhibit(self.adapt(exhibit) if self.adapt else exhibit, self.left_off)

    def toggle_part(self, part: str) -> None:
        self.left_off[:] = sorted({*self.left_off} ^ {part})
        self.refresh()

    def restyle(self) -> None:
        if "slide" in vars(self):
            theme.apply(self.slide)
            for plot in self.slide.findChildren(Plot):
                plot.restyle()

    @contextmanager
    def showing(self) -> Iterator[Slide]:
        """The slide, for a moment, whether or not it is being presented."""
        was_on = self.is_on
        self.turn(True)
        try:
            yield self.slide
        finally:
            self.turn(was_on)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.is_on:
            self._fit()

    def _fit(self) -> None:
        """A screen of another shape than 16:9 gets a wider or a taller slide."""
        scale = min(self.width() / SIZE.width(), self.height() / SIZE.height())
        self.slide.resize(-int(-self.width() // scale), -int(-self.height() // scale))
        self.setTransform(QTransform.fromScale(scale, scale))
        self.setSceneRect(QRectF(0, 0, self.width() / scale, self.height() / scale))
