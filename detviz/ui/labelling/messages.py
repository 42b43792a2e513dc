"""Telling the user about a save, and asking before one."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMainWindow, QMessageBox, QWidget


def say(window: QWidget, message: str) -> None:
    assert isinstance(window, QMainWindow)
    window.statusBar().showMessage(message, 6000)


def confirm(window: QWidget, title: str, text: str, detail: str, choices: Mapping[str, Callable[[], object]]) -> None:
    """A button for each choice, of which the first is the default, and Cancel."""
    box = QMessageBox(QMessageBox.Icon.NoIcon, title, f"{text}\n\n{detail}", parent=window)
    box.setTextFormat(Qt.TextFormat.PlainText)
    role = QMessageBox.ButtonRole
    buttons = {box.addButton(name, role.ActionRole if n else role.AcceptRole): name for n, name in enumerate(choices)}
    box.addButton("Cancel", role.RejectRole)
    box.setDefaultButton(next(iter(buttons)))

    def answered() -> None:
        name = next((name for button, name in buttons.items() if button is box.clickedButton()), None)
        box.deleteLater()
        if name:
            choices[name]()

    box.finished.connect(answered)
    box.open()
