"""What the window needs from a page."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar, QWidget

from detviz.ui.widgets.exhibit import Exhibit
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace


class Page(QWidget):
    """Fills the middle of the window, with its `sidebar` above the thresholds."""

    hint = ""
    """What the mouse does here."""
    manual = ""
    """Its page in docs/, without the suffix."""
    sidebar: QWidget
    tab_bar: QTabBar | None = None
    touched = Signal()
    """The page's own state changed: `follow` is called again soon."""
    stage_wanted = Signal(str)
    place_wanted = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace

    def prepare(self) -> Iterator[None]:
        """Does ahead of the first visit what that would wait for, and yields between the steps."""
        for part in (self, self.sidebar):
            part.ensurePolished()
            yield
        for part in (self, self.sidebar):
            if room := part.parentWidget():
                part.resize(room.size())
        self.sidebar.grab()
        yield
        self.grab()  # lays it out, and draws the plots' axes

    def follow(self, change: Change) -> None:
        """Catch up with all that has changed since the last call. A hidden page is not called."""

    def exhibit(self, title: str) -> Exhibit:
        """What Present and an export show of it, after `follow`. By default, all that `fill` has put in."""
        return Exhibit(title, self._content, is_wide=True, source=self.source())

    @cached_property
    def _content(self) -> QWidget:
        layout = self.layout()
        item = layout.itemAt(0) if layout else None
        content = item.widget() if item else None
        assert content is not None
        return content

    def source(self) -> str:
        """Whose detections these are."""
        model, file = self.workspace.model, self.workspace.dataset.detections_file
        return model.title if model else file.path.name if file else ""

    def step_tab(self, offset: int) -> None:
        if bar := self.tab_bar:
            bar.setCurrentIndex((bar.currentIndex() + offset) % bar.count())

    def zoom(self, factor: float) -> None:
        """For a page that shows a photo."""

    def fit(self) -> None: ...

    def open_photo(self, key: Hashable, near: np.ndarray | None = None, truth: int | None = None) -> None:
        """Go to a photo's detections, with the box at `near`, or one of its objects, selected."""
        if (index := self.workspace.dataset.index_of.get(key)) is not None:
            self.workspace.go_to(index, near, truth)
            self.stage_wanted.emit("detections")
