"""The questions that a save may need, and holding up a quit that would lose edits."""

from collections.abc import Callable
from itertools import chain, count
from pathlib import Path

import platformdirs
from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QMessageBox, QWidget

from detviz.datasets.new_labels import check_target
from detviz.datasets.notes import counted, listed
from detviz.datasets.photos import PHOTO_FOLDERS
from detviz.datasets.sources import is_saved_copy
from detviz.datasets.write_back import Answers, SaveResult
from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.ui.labelling.conflict_dialog import ConflictDialog
from detviz.ui.labelling.copies import ask_for_export
from detviz.ui.labelling.messages import confirm, say
from detviz.ui.widgets.save_dialog import ask_where_to_save
from detviz.workspace.labelling.consent import home_of
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.workspace import Workspace


def suggested_file(dataset: Dataset, photo: Path) -> Path:
    """Where opening the photo finds it. A file that detviz saved there before is added to."""
    if file := dataset.label_file(photo):
        home = home_of(file)
        folder, stem = home.parent, f"{home.stem}-edited"
    else:
        folder, stem = photo.parent.parent if photo.parent.name.lower() in PHOTO_FOLDERS[:2] else photo.parent, "labels"
        if own := next((each for each in dataset.label_files() if each.is_copy and each.path.parent == folder), None):
            return own.path
    if any(folder.is_relative_to(own) for own in (RESOURCES, platformdirs.user_data_path("detviz"))):
        folder = Path.home()
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for name in names if not (path := folder / f"{name}.json").exists() or is_saved_copy(path))


def save(workspace: Workspace, parent: QWidget, done: Callable[[], object] | None = None) -> None:
    """First into the label files, and then into a new one. `done` is called if no edit is left unsaved."""
    saver, window = workspace.editor.saver, parent.window()
    if focused := window.focusWidget():
        focused.clearFocus()  # which takes a class name that is still being typed

    def attempt(write: Callable[..., None], then: Callable[[], object], answers: Answers | None = None) -> None:
        def written(outcome: SaveResult) -> None:
            if files := list(
                dict.fromkeys(each.image.label_file.path for each in outcome.saved if each.image.label_file)
            ):
                say(window, f"Saved {files[0] if len(files) == 1 else counted(len(files), 'label file')}")
            if outcome.clashes:
                dialog = ConflictDialog(window, outcome.clashes)
                dialog.accepted.connect(lambda: attempt(write, then, {**(answers or {}), **dialog.answers}))
                dialog.open()
            else:
                then()

        write(written, answers)

    def finish() -> None:
        if done and not workspace.dataset.unsaved:
            done()

    def into(path: Path) -> None:
        attempt(lambda *arguments: saver.save_new(path, *arguments), finish)

    def into_a_new_file() -> None:
        if not (photos := saver.unsaved(in_place=False)):
            finish()
        elif path := saver.chosen_file:
            into(path)
        else:
            file = workspace.dataset.label_file(photos[0])
            title = f"Save the edited {file.format} labels as COCO JSON" if file else "Save the new labels"
            ask_where_to_save(
                window,
                title,
                {"COCO JSON": "json"},
                suggested_file(workspace.dataset, photos[0]),
                into,
                check_target,
                adds=True,
            )

    def allowed() -> None:
        saver.allow()
        attempt(saver.save, into_a_new_file)

    if not workspace.dataset.unsaved:
        say(window, "There are no unsaved edits" + " (press L to draw labels)" * (workspace.dataset.labels is None))
    elif files := saver.unasked():
        detail = (
            f"This changes {listed((file.path.name for file in files), 3)} in {files[0].path.parent}.\n\n"
            f"Only the boxes that you edited change, and the format stays {files[0].format}. "
            + "A new class is added to the list of names. " * (files[0].format == "YOLO")
            + "Labels › Restore an earlier version takes a save back. You are asked once for each dataset."
        )
        choices = {"Save in the dataset": allowed, "Export a copy…": lambda: ask_for_export(workspace, window)}
        confirm(window, "Save the labels", "Save your edits in the dataset's own files?", detail, choices)
    elif saver.unsaved(in_place=True):
        attempt(saver.save, into_a_new_file)
    else:
        into_a_new_file()


class QuitGuard(QObject):
    """Edits in the journal need no question. Only those that the disk refused hold the window open."""

    def __init__(self, workspace: Workspace, window: QWidget) -> None:
        super().__init__(window)
        self.workspace, self.window = workspace, window
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or not self.window.isVisible():
            return False
        try:
            self.workspace.editor.journal.flush()
        except InputError:
            event.ignore()
            self._ask()
            return True
        return False

    def _ask(self) -> None:
        journal, button = self.workspace.editor.journal, QMessageBox.StandardButton
        text = "Some edits to the labels could not be written to disk, and would be lost."
        box = QMessageBox(QMessageBox.Icon.Warning, "Unsaved labels", text, parent=self.window)
        box.setStandardButtons(button.Save | button.Discard | button.Cancel)
        box.setDefaultButton(button.Save)

        def answered() -> None:
            chosen = box.standardButton(box.clickedButton())
            box.deleteLater()
            if chosen == button.Discard:
                journal.unwritten.clear()
                self.window.close()
            elif chosen == button.Save and not self.workspace.dataset.unsaved:
                self.workspace.notify(
                    "The unsaved edits are to photos that were closed. Open those again to save them."
                )
            elif chosen == button.Save:
                save(self.workspace, self.window, done=self.window.close)

        box.finished.connect(answered)
        box.open()
