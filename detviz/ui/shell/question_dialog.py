"""Asking how files are to be opened, with each reading drawn where there is one to draw."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QListWidget, QPushButton, QWidget

from detviz.ui import theme
from detviz.ui.widgets.canvas import Canvas, Scene
from detviz.ui.widgets.layout import column, configured, fill, literal, plain_label, row
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.questions import Answer, Preview, Question


class _Reading(Scene):
    def __init__(self, preview: Preview, frame: np.ndarray) -> None:
        self.preview, self.frame = preview, frame

    def bounds(self) -> np.ndarray:
        return self.frame

    def draw(self, sketch: Sketch) -> None:
        preview = self.preview
        ink = theme.TRUTH if preview.objects is None else theme.CANDIDATE.named("detection")
        if preview.objects is not None:
            sketch.boxes(preview.objects, theme.TRUTH, 1.5)
        if preview.shared is not None:
            sketch.boxes(preview.shared, theme.TRUTH.named("in both"), 1)
            ink = theme.SELECTED.named("only here")
        sketch.boxes(preview.boxes, ink)
        for box, name in zip(preview.boxes, preview.names, strict=True):
            sketch.label(box, name, ink)


def _frame(previews: list[Preview]) -> np.ndarray:
    """One view for all readings, round their boxes and the photo."""
    boxes = [np.array([[0, 0, 1, 1]])]
    for preview in previews:
        boxes += [preview.boxes] + ([] if preview.objects is None else [preview.objects])
        boxes += [np.array([[0, 0, *preview.photo.size]])] if preview.photo.entry.width else []
    joined = np.concatenate(boxes)
    return np.concatenate([joined[:, :2].min(axis=0), joined[:, 2:].max(axis=0)]).astype(np.float64)


class QuestionDialog(QDialog):
    answered = Signal(object)
    """The Request to open."""

    def __init__(self, parent: QWidget, question: Question) -> None:
        super().__init__(parent)
        self.setWindowTitle(question.title)
        self.question = question
        self.buttons: list[QPushButton] = []
        self.canvases: list[Canvas] = []
        self.choices = QListWidget()
        cancel = configured(QPushButton("Cancel"), autoDefault=False, toolTip="Leave things as they are (Esc)")
        cancel.clicked.connect(self.reject)
        previews = [answer.preview for answer in question.answers if answer.preview]
        if any(answer.detail for answer in question.answers):
            frame = _frame(previews)
            body = row(*((self._card(answer, frame), 1) for answer in question.answers), spacing=14)
            last = row(None, cancel)
            self.resize(900, 540)
        else:
            body, last = self._list(), row(None, cancel, *self.buttons)
            self.resize(460, 340)
        title, text = plain_label(question.title, "title"), plain_label(question.text, "muted", wrap=True)
        fill(self, column(title, text, (body, 1), last, margin=16, spacing=10))

    def _card(self, answer: Answer, frame: np.ndarray) -> QWidget:
        canvas = Canvas()
        if answer.preview:
            canvas.scene = _Reading(answer.preview, frame)
            canvas.set_photo(answer.preview.photo.previews, answer.preview.photo.size)
        else:
            canvas.message = "" if answer.request else "The files cannot be read this way."
        button = configured(QPushButton(literal(answer.title)), autoDefault=False, enabled=answer.request is not None)
        button.setToolTip("Open the files this way")
        button.setMinimumHeight(32)
        button.clicked.connect(partial(self._give, answer))
        self.canvases.append(canvas)
        self.buttons.append(button)
        detail = plain_label(answer.detail, "muted", wrap=True)
        detail.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        return column((canvas, 1), detail, button)

    def _list(self) -> QWidget:
        answers = self.question.answers
        self.choices.addItems([answer.title for answer in answers])
        self.choices.setCurrentRow(self.question.chosen or 0)
        self.choices.setStyleSheet("QListView::item { padding: 4px }")
        button = configured(QPushButton("Show"), default=True, toolTip="Show this set (Enter)")
        for signal in (button.clicked, self.choices.doubleClicked):
            signal.connect(lambda: self._give(answers[self.choices.currentRow()]))
        self.buttons.append(button)
        return self.choices

    def _give(self, answer: Answer) -> None:
        self.answered.emit(answer.request)
        self.accept()
