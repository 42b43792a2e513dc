"""Asking where to write a file."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from detviz.errors import InputError


def ask_where_to_save(
    parent: QWidget,
    title: str,
    kinds: dict[str, str],
    suggested: Path,
    save: Callable[[Path], object],
    check: Callable[[Path], object] = lambda _: None,
    adds: bool = False,
) -> None:
    """`kinds` gives each file type's suffix by its name, the usual one first.

    `check` raises an InputError for a file that must not be replaced. The user is told, and can choose again.
    With `adds`, a file that is there is added to, so nobody is asked about replacing it.
    """

    def take(name: str) -> None:
        out = Path(name)
        try:
            check(out)
            if out.suffix.lower().removeprefix(".") not in kinds.values():
                raise InputError(f"{out}: must end in {' or '.join(f'.{suffix}' for suffix in kinds.values())}.")
        except InputError as error:
            _refuse(parent, title, out, error, lambda: ask_where_to_save(parent, title, kinds, out, save, check, adds))
        else:
            save(out)

    suffixes = {f"{name} (*.{suffix})": suffix for name, suffix in kinds.items()}
    dialog = QFileDialog(parent, title, filter=";;".join(suffixes), acceptMode=QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the suffix itself, so that it also asks before overwriting the name that results.
    dialog.setDefaultSuffix(next(iter(kinds.values())))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, adds)
    if suggested.is_absolute():
        dialog.setDirectory(str(suggested.parent))
    dialog.selectFile(suggested.name)
    dialog.fileSelected.connect(take)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def _refuse(parent: QWidget, title: str, out: Path, error: InputError, ask_again: Callable[[], object]) -> None:
    text = str(error).replace(f"{out}: ", f"{out.name} ", 1)
    box = QMessageBox(QMessageBox.Icon.Warning, title, text, parent=parent)
    box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(box.addButton("Choose another name…", QMessageBox.ButtonRole.AcceptRole))
    box.accepted.connect(ask_again)
    box.finished.connect(box.deleteLater)
    box.open()
