"""The Labels menu."""

import sys
from collections.abc import Callable
from functools import partial

from detviz.ui.labelling.copies import ask_for_export, earlier_versions
from detviz.ui.labelling.messages import say
from detviz.ui.labelling.saving import QuitGuard, save
from detviz.ui.shell.window import Window
from detviz.ui.widgets.action import Action, Submenu
from detviz.ui.widgets.layout import literal
from detviz.workspace.questions import titles_of
from detviz.workspace.request import Request


def label_actions(window: Window) -> list[Action | Submenu | None]:
    workspace, editor = window.workspace, window.workspace.editor
    QuitGuard(workspace, window)

    def seen(edit: Callable[[], object]) -> Callable[[], None]:
        """No key changes labels unseen: outside the Label view, it only leads there."""

        def run() -> None:
            if window.place == "label":
                edit()
            else:
                window.toggle_place("label")

        return run

    def rename() -> None:
        if window.explorer.view:
            window.explorer.view.activate("rename")

    def is_turned() -> bool:
        labels = workspace.dataset.labels
        return labels is not None and any(image.turned > 1 for image in labels.images)

    def turn() -> None:
        labels = workspace.dataset.labels
        if labels is None or not any(image.orientation > 1 and image.label_file for image in labels.images):
            say(window, "No labelled photo has an EXIF rotation")
        else:
            window.intake.open(Request(relabel={"label_pixels": "upright" if is_turned() else "stored"}))

    def read_again() -> None:
        window.intake.open(Request(relabel={}))

    def detection_sets() -> list[Action]:
        files, shown = workspace.dataset.detection_sets, workspace.dataset.detections_file
        return [
            Action(
                literal(title),
                "",
                partial(window.intake.open, file.request),
                partial(bool, shown and shown.path == file.path and workspace.runner is None),
            )
            for title, file in zip(titles_of(files), files, strict=True)
        ]

    return [
        Action("Undo", "Ctrl+Z", seen(editor.undo)),
        Action("Redo", "Ctrl+Shift+Z", seen(editor.redo)),
        None,
        Action("Accept the selected detection", "A", seen(editor.accept_selected)),
        Action("Accept all shown detections", "Shift+A", seen(editor.accept_shown)),
        Action("Name the selected box", "N", seen(rename)),
        Action("Delete the selected box", "Backspace" if sys.platform == "darwin" else "Del", seen(editor.delete)),
        None,
        Action("This photo holds no objects", "", seen(editor.clear)),
        Action("Discard this photo's edits", "", seen(editor.revert)),
        Action("Go to the next unsaved photo", "U", partial(_next_unsaved, window)),
        None,
        Action("Save the labels", "Ctrl+S", partial(save, workspace, window)),
        Action("Export a copy of the dataset…", "Ctrl+Shift+S", partial(ask_for_export, workspace, window)),
        Submenu("Restore an earlier version", partial(earlier_versions, workspace, window, read_again)),
        Action("Read the label files again", "", read_again),
        None,
        Action("Drawn before EXIF rotation", "", turn, is_turned),
        Submenu("Detections", detection_sets),
    ]


def _next_unsaved(window: Window) -> None:
    workspace = window.workspace
    if places := sorted(workspace.dataset.index_of[photo] for photo in workspace.dataset.unsaved):
        workspace.go_to(next((place for place in places if place > (workspace.index or 0)), places[0]))
    else:
        window.status.showMessage("No open photo has unsaved edits", 2500)
