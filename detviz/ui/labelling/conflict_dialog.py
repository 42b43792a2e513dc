"""Asking which version of a box to keep, where both the user and someone else have changed it."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QPushButton, QWidget

from detviz.datasets.files import tolerating
from detviz.datasets.marks import Mark
from detviz.datasets.write_back import Clash
from detviz.ops.boxes import sizes
from detviz.ui import theme
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.open_dataset import Photo


class _Side(Scene):
    def __init__(self, old: Mark | None, new: Mark | None, frame: np.ndarray, title: str) -> None:
        self.old, self.new, self.frame, self.title = old, new, frame, title

    def bounds(self) -> np.ndarray:
        return self.frame

    def draw(self, sketch: Sketch) -> None:
        if self.old:
            sketch.boxes(np.array(self.old.box), theme.TRUTH.named("before"), 1.5)
        if self.new:
            sketch.tagged(np.array(self.new.box), self.new.name, theme.SELECTED.named(self.title))


def _described(old: Mark | None, new: Mark | None) -> str:
    if new is None:
        return "Deleted"
    flags = "".join(f", {flag}" for flag in ("difficult", "crowd") if getattr(new, flag))
    text = new.name + " at ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*new.box) + flags
    return text if old else f"New: {text}"


class ConflictDialog(QDialog):
    """Accepted once every clash has its answer."""

    def __init__(self, parent: QWidget, clashes: Sequence[Clash]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Which box is right?")
        self.answers: dict[Hashable, bool] = {}
        self._waiting, self._photo = list(clashes), Photo.blank(clashes[0].image)
        self._total = len(clashes)
        self.title, self.text = plain_label("", "title"), plain_label("", "muted", wrap=True)
        self.canvases, self.details = (Canvas(), Canvas()), (plain_label("", "muted"), plain_label("", "muted"))
        self.buttons = [configured(QPushButton(text), autoDefault=False) for text in ("Keep mine", "Keep the file's")]
        for button, detail, keeps_mine in zip(self.buttons, self.details, (True, False), strict=True):
            button.setMinimumHeight(32)
            button.clicked.connect(partial(self._answer, keeps_mine))
            detail.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.for_all = QCheckBox()
        cancel = configured(
            QPushButton("Cancel"), autoDefault=False, toolTip="Leave the file, and keep the edits (Esc)"
        )
        cancel.clicked.connect(self.reject)
        sides = zip(self.canvases, self.details, self.buttons, strict=True)
        body = row(*((column((canvas, 1), detail, button), 1) for canvas, detail, button in sides), spacing=14)
        fill(self, column(self.title, self.text, (body, 1), row(self.for_all, None, cancel), margin=16, spacing=10))
        self.resize(820, 520)
        self.finished.connect(self.deleteLater)
        self._show()

    def _show(self) -> None:
        image, (old, mine, theirs) = self._waiting[0]
        if self._photo.key != image.key or self._photo.pixels is None:
            self._photo = Photo.blank(image)
            with tolerating([]):
                self._photo = Photo.read(image)
        count = f" ({self._total - len(self._waiting) + 1} of {self._total})" * (self._total > 1)
        self.title.setText(f"Which box is right?{count}")
        name = image.label_file.path.name if image.label_file else "its label file"
        self.text.setText(f"While you edited this box on {image.name}, another window or program did too, in {name}.")
        self.for_all.setText(f"The same for all {len(self._waiting):,}")
        self.for_all.setVisible(len(self._waiting) > 1)
        boxes = np.array([mark.box for mark in (old, mine, theirs) if mark])
        frame = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
        frame += np.array([-1, -1, 1, 1]) * (0.4 * sizes(frame).max() + 8)
        for canvas, detail, mark, title in zip(
            self.canvases, self.details, (mine, theirs), ("yours", "in the file"), strict=True
        ):
            canvas.scene = _Side(old, mark, frame, title)
            canvas.set_photo(self._photo.previews, self._photo.size)
            canvas.update()
            detail.setText(_described(old, mark))

    def _answer(self, keeps_mine: bool) -> None:
        count = len(self._waiting) if self.for_all.isChecked() else 1
        self.answers |= {clash.key: keeps_mine for clash in self._waiting[:count]}
        del self._waiting[:count]
        if self._waiting:
            self._show()
        else:
            self.accept()
