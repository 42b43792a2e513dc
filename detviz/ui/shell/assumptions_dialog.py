"""Shows what was assumed about a checkpoint, for the user to correct."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QWidget,
)

from detviz.datasets.notes import counted
from detviz.detectors.assumptions import Assumptions, path_beside, written
from detviz.errors import InputError
from detviz.ui import theme
from detviz.ui.widgets.layout import configured, literal, plain_label, row

_NUMBERS = {
    "anchor_sizes": ("Anchor sizes", "For each pyramid level, finest first: commas within a level, semicolons between"),
    "aspect_ratios": ("Aspect ratios", "Height over width, the same on every level"),
    "min_size": ("Shorter side", "torchvision's min_size: photos are resized so that their shorter side is this long"),
    "max_size": ("Longer side, at most", "torchvision's max_size: unless the longer side would pass this"),
    "image_mean": ("Pixel mean", "Red, green and blue, from 0 to 1"),
    "image_std": ("Pixel deviation", "Red, green and blue"),
    "norm_eps": (
        "Batch-norm eps",
        "torchvision sets it to 0 when it loads some COCO weights: the help on models names them",
    ),
    "norm_groups": ("Group-norm groups", "Of any group norm in the head"),
}


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(word) for word in re.split(r"[\s,]+", text) if word)


class AssumptionsDialog(QDialog):
    corrected = Signal(object)

    def __init__(
        self,
        parent: QWidget,
        checkpoint: Path,
        assumed: Assumptions,
        label_names: tuple[str, ...],
        problem: str = "",
        outputs: int | None = None,
    ) -> None:
        """`label_names` are the open labels' classes, on offer as the model's. `outputs` counts any background."""
        super().__init__(parent)
        self.setWindowTitle(f"Assumptions about {checkpoint.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self.checkpoint, self.assumed, self._outputs = checkpoint, assumed, outputs
        self.problem = plain_label(problem, wrap=True)
        self.problem.setStyleSheet(f"color: {theme.FALSE_ALARM.on_panel().name()}")
        self.builder = configured(QComboBox(), toolTip="The torchvision function that made the model")
        self.builder.addItems(assumed.builder_choices)
        self.builder.setCurrentText(assumed.builder)
        self.builder.textActivated.connect(self._follow_builder)
        self.names = configured(
            QPlainTextEdit("\n".join(assumed.class_names)),
            maximumHeight=130,
            tabChangesFocus=True,
            styleSheet=f"QPlainTextEdit {{ background: {theme.colours().raised}; border-radius: 5px }}",
            placeholderText="One name on each line, in label order, without the background",
        )
        self.background = configured(
            QCheckBox("Label 0 is the background"),
            checked=assumed.background,
            enabled=not assumed.family.has_background,
        )
        self.numbers = {
            field: configured(QLineEdit(written(getattr(assumed, field))), toolTip=tip)
            for field, (_, tip) in _NUMBERS.items()
            if field in assumed.values
        }
        self.keep = configured(QCheckBox(f"Keep these in {literal(path_beside(checkpoint).name)}"), checked=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.borrow = QPushButton("Use the open labels' classes", autoDefault=False)
        configured(self.borrow, enabled=bool(label_names), toolTip="In the order in which the labels number them")
        self.count = plain_label(role="muted")
        for signal in (self.names.textChanged, self.background.toggled):
            signal.connect(self._count_names)
        self._count_names()
        self.borrow.clicked.connect(lambda: self.names.setPlainText("\n".join(label_names)))
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow(plain_label("A checkpoint does not record these. Make them what they were in training.", "muted"))
        form.addRow("Builder", self.builder)
        form.addRow("Class names", self.names)
        form.addRow("", row(self.borrow, self.count, None, spacing=10))
        form.addRow("", self.background)
        for field, box in self.numbers.items():
            form.addRow(_NUMBERS[field][0], box)
        for widget in (self.keep, self.problem, buttons):
            form.addRow(widget)

    def accept(self) -> None:
        try:
            corrected = self._read()
            if self.keep.isChecked():
                corrected.save(self.checkpoint)
        except InputError as error:
            self.problem.setText(str(error))
            return
        super().accept()
        self.corrected.emit(corrected)

    def _typed_names(self) -> tuple[str, ...]:
        return tuple(name for line in self.names.toPlainText().splitlines() if (name := line.strip()))

    def _count_names(self) -> None:
        wanted = f" for {counted(self._outputs - self.background.isChecked(), 'class')}" if self._outputs else ""
        self.count.setText(counted(len(self._typed_names()), "name") + wanted)

    def _follow_builder(self, builder: str) -> None:
        for field in self.numbers.keys() & {"min_size", "max_size"}:
            self.numbers[field].setText(written(getattr(self.assumed.with_builder(builder), field)))

    def _read(self) -> Assumptions:
        values: dict[str, Any] = {}
        for field, box in self.numbers.items():
            before, text = getattr(self.assumed, field), box.text()
            try:
                if field == "anchor_sizes":
                    values[field] = tuple(map(_numbers, text.split(";")))
                elif isinstance(before, tuple):
                    values[field] = _numbers(text)
                else:
                    values[field] = float(text) if field == "norm_eps" else int(text)
                if field.startswith("image_") and len(values[field]) != 3:
                    raise ValueError
            except ValueError:
                raise InputError(f"{_NUMBERS[field][0]}: {text!r} should look like {written(before)!r}.") from None
        return replace(
            self.assumed,
            builder=self.builder.currentText(),
            class_names=self._typed_names(),
            background=self.background.isChecked(),
            **values,
        )
