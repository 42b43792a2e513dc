"""Shows what was assumed about a model's file, for the user to correct."""

import re
from dataclasses import replace
from functools import partial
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
from detviz.detectors.assumptions import Assumed, Assumptions, path_beside, written
from detviz.errors import InputError
from detviz.ui import theme
from detviz.ui.widgets.layout import configured, literal, plain_label, row


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(word) for word in re.split(r"[\s,]+", text) if word)


class AssumptionsDialog(QDialog):
    corrected = Signal(object)

    def __init__(
        self,
        parent: QWidget,
        checkpoint: Path,
        assumed: Assumed,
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
        stock, values = assumed if isinstance(assumed, Assumptions) else None, assumed.values
        if stock:
            self.builder.addItems(stock.builder_choices)
            self.builder.setCurrentText(stock.builder)
            self.builder.textActivated.connect(partial(self._follow_builder, stock))
        self.names = configured(
            QPlainTextEdit("\n".join(getattr(assumed, "class_names", ()))),
            maximumHeight=130,
            tabChangesFocus=True,
            styleSheet=f"QPlainTextEdit {{ background: {theme.colours().raised}; border-radius: 5px }}",
            placeholderText="One name on each line, in label order, without the background",
        )
        self.background = configured(
            QCheckBox("Label 0 is the background"),
            checked=bool(values.get("background")),
            enabled=not (stock and stock.family.has_background),
        )
        self.numbers: dict[str, QLineEdit] = {}
        self.choices: dict[str, QComboBox] = {}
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
        form.addRow(plain_label(assumed.about, "muted"))
        if stock:
            form.addRow("Builder", self.builder)
        if "class_names" in values:
            form.addRow("Class names", self.names)
            form.addRow("", row(self.borrow, self.count, None, spacing=10))
        if "background" in values:
            form.addRow("", self.background)
        for field, (title, tip, choices) in assumed.fields.items():
            if field in values and choices:
                menu = self.choices[field] = configured(QComboBox(), toolTip=tip)
                menu.addItems(choices)
                menu.setCurrentText(str(values[field]))
                form.addRow(title, menu)
            elif field in values:
                self.numbers[field] = configured(QLineEdit(written(values[field])), toolTip=tip)
                form.addRow(title, self.numbers[field])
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

    def _follow_builder(self, assumed: Assumptions, builder: str) -> None:
        for field in self.numbers.keys() & {"min_size", "max_size"}:
            self.numbers[field].setText(written(getattr(assumed.with_builder(builder), field)))

    def _read(self) -> Assumed:
        values: dict[str, Any] = {field: menu.currentText() for field, menu in self.choices.items()}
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
                title = self.assumed.fields[field].title
                raise InputError(f"{title}: {text!r} should look like {written(before)!r}.") from None
        values |= {
            "builder": self.builder.currentText(),
            "class_names": self._typed_names(),
            "background": self.background.isChecked(),
        }
        return replace(self.assumed, **{field: values[field] for field in self.assumed.values})
