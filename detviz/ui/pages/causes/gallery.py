"""Some of a breakdown's objects, as crops under a title."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.explain.breakdown import CauseBreakdown
from detviz.ui import theme
from detviz.ui.widgets.gallery import Crop, Gallery
from detviz.ui.widgets.layout import column, fill, live_label
from detviz.workspace.workspace import Workspace


class ObjectGallery(QWidget):
    opened = Signal(object, object, object)
    """The arguments of `Page.open_photo`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.title, self.gallery = live_label("heading"), Gallery(workspace)
        self.gallery.opened.connect(lambda crop: self.opened.emit(crop.entry.key, crop.box, crop.truth))
        fill(self, column(self.title, (self.gallery, 1), spacing=4))

    def show_objects(
        self, title: str, breakdown: CauseBreakdown, rows: np.ndarray, remark: Callable[[int], str]
    ) -> None:
        """`remark` gives what follows the class name in the caption at a place in the gallery."""
        labels = breakdown.metrics.matches.labels

        def crop_at(place: int) -> Crop:
            row, image = rows[place], labels.image_index[rows[place]]
            truth = int(np.searchsorted(labels.rows_of(image), row))
            caption = f"{labels.class_names[labels.classes[row]]} {remark(place)}".rstrip()
            return Crop(labels.images[image], labels.boxes[row], caption, theme.MISS, truth)

        self.title.setText(title)
        self.gallery.show_crops(len(rows), crop_at)
