"""The filters and the order of the list of photos."""

from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QComboBox, QMenu, QSizePolicy, QToolButton, QWidget

from detviz.datasets.notes import counted
from detviz.ui.widgets.icons import icon
from detviz.ui.widgets.layout import column, fill, live_label, row, tool_button
from detviz.workspace.dataset.photo_order import PhotoOrder, Sorting
from detviz.workspace.photo_filter import PhotoFilter
from detviz.workspace.revising import close_photos
from detviz.workspace.workspace import Workspace


class _Filter(QComboBox):
    def __init__(self, everything: str, tip: str) -> None:
        super().__init__(maxVisibleItems=20)
        self.everything, self.names = everything, list[str]()
        self.addItem(everything)
        self.setToolTip(tip)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.view().setMinimumWidth(170)

    @property
    def chosen(self) -> str | None:
        return self.currentText() if self.currentIndex() else None

    def offer(self, names: list[str]) -> None:
        """The choice stays if it is still on offer."""
        if names != self.names:
            chosen, self.names = self.chosen, names
            self.clear()
            self.addItems([self.everything, *names])
            self.setCurrentIndex(names.index(chosen) + 1 if chosen is not None and chosen in names else 0)
        self.setVisible(bool(names))


class FilmstripHeader(QWidget):
    """Hidden without labels, which all of it needs."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(visible=False)
        self.workspace, self.order = workspace, PhotoOrder()
        self.classes = _Filter("All classes", "List and score only the photos with a labelled object of one class")
        self.splits = _Filter("All splits", "List and score only the photos of one split")
        for menu in (self.classes, self.splits):
            menu.activated.connect(self._set_filter)
        self.count = live_label("heading")
        self.count.setIndent(4)

        self.menu, group = QMenu(self), QActionGroup(self)
        self.sortings = {sorting: group.addAction(self.menu.addAction(sorting.value)) for sorting in Sorting}
        for sorting, action in self.sortings.items():
            action.setCheckable(True)
            action.setChecked(sorting is self.order.sorting)
            action.triggered.connect(partial(self._sort, sorting))
        self.menu.addSeparator()
        self.keep = self.menu.addAction("Close the photos that are filtered out", self._keep_shown)
        self.sort = tool_button("sort-variant", "Sort the photos by their errors", lambda: None)
        self.sort.setMenu(self.menu)
        self.sort.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        fill(self, column(self.classes, self.splits, row((self.count, 1), self.sort, spacing=0), margin=5, spacing=3))

    def follow_dataset(self) -> None:
        labels = self.workspace.dataset.labels
        self.setVisible(labels is not None)
        used = [] if labels is None else [labels.class_names[n] for n in np.flatnonzero(np.bincount(labels.classes))]
        self.classes.offer(sorted(used, key=str.casefold))
        self.splits.offer([] if labels is None else list(labels.splits))
        self._set_filter()

    def _set_filter(self) -> None:
        self.workspace.set_filter(PhotoFilter(self.classes.chosen, self.splits.chosen))
        self.changed.emit()

    def arrange(self) -> np.ndarray:
        """The photos to list, by their numbers in the dataset."""
        workspace, order = self.workspace, self.order
        shown = order.of(workspace.dataset, workspace.filter, workspace.metrics, workspace.confidence)
        for menu, chosen in zip((self.classes, self.splits), workspace.filter, strict=True):
            menu.setCurrentIndex(menu.names.index(chosen) + 1 if chosen in menu.names else 0)
        total = len(workspace.dataset.photos)
        self.count.setText(f"{len(shown):,} of {total:,}" if len(shown) < total else counted(total, "photo"))
        self.keep.setEnabled(0 < len(shown) < total)
        return shown

    def _sort(self, sorting: Sorting, _checked: bool = True) -> None:
        self.order.sorting = sorting
        self.sort.setIcon(icon("sort-variant" if sorting is Sorting.OPENED else "sort-numeric-descending"))
        self.changed.emit()

    def _keep_shown(self) -> None:
        close_photos(self.workspace, np.delete(np.arange(len(self.workspace.dataset.photos)), self.arrange()))
