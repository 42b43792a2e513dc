"""Other copies of the labels: exporting one, and putting an earlier one back."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from detviz.datasets.export import EXPORT_FORMATS, check_folder
from detviz.datasets.names import file_of
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import shared_length
from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.ui.labelling.messages import confirm, say
from detviz.ui.widgets.action import Action
from detviz.ui.widgets.layout import literal
from detviz.workspace.labelling.backups import Version
from detviz.workspace.workspace import Workspace


def _dataset_folder(workspace: Workspace) -> Path:
    """The folder that holds the open photos, their label files and their list of classes."""
    dataset = workspace.dataset
    paths = [*(entry.path for entry in dataset.photos if entry.path), *(file.path for file in dataset.label_files())]
    paths += filter(None, {file_of(file.classes) for file in dataset.label_files()})
    opened = (path for each in set(dataset.origins.values()) for path in each.request.paths)
    paths += (path / "-" for path in opened if path.is_dir())
    folders = [folder.parts for folder in {path.parent for path in paths}]
    shared = Path(*folders[0][: shared_length(folders)]) if folders else Path()
    return shared if len(shared.parts) > 2 and not shared.is_relative_to(RESOURCES) else Path.home() / "dataset"


def ask_for_export(workspace: Workspace, window: QWidget) -> None:
    if workspace.dataset.labels is None:
        say(window, "There are no labels to export")
        return
    formats = {f"{name} dataset, in a new folder (*)": name for name in EXPORT_FORMATS}
    dialog = QFileDialog(window, "Export a copy of the dataset", filter=";;".join(formats))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    # Beside the dataset, since a copy inside it would be opened with it.
    dialog.setDirectory(str((own := _dataset_folder(workspace)).parent))
    dialog.selectFile(f"{own.name}-copy")

    def take(name: str) -> None:
        chosen = dialog.selectedNameFilter()
        folder, format = Path(name), next(each for each in EXPORT_FORMATS if chosen.startswith(each))
        try:
            check_folder(folder)
        except InputError as error:
            again = {"Choose another name…": partial(ask_for_export, workspace, window)}
            confirm(window, "Export a copy of the dataset", "Nothing was written.", str(error), again)
        else:
            workspace.editor.saver.export(format, folder, lambda: say(window, f"Wrote {folder}"))

    dialog.fileSelected.connect(take)
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def earlier_versions(workspace: Workspace, window: QWidget, read_again: Callable[[], object]) -> list[Action]:
    saver = workspace.editor.saver

    def when(version: Version) -> str:
        return f"{datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M:%S}"

    def files(version: Version) -> str:
        return next(iter(version.copies)).name if len(version.copies) == 1 else counted(len(version.copies), "file")

    def restored() -> None:
        read_again()
        say(window, "Restored the earlier version")

    def ask(version: Version) -> None:
        detail = (
            f"{listed(path.name for path in version.copies)} will be as before the save of {when(version)}, "
            "without anyone's changes since. The present version is kept too, so you can return to it."
        )
        choices = {"Restore": partial(saver.put_back, version, restored)}
        confirm(window, "Restore an earlier version", f"Restore {files(version)}?", detail, choices)

    return [Action(literal(f"{files(each)}, before {when(each)}"), "", partial(ask, each)) for each in saver.versions()]
