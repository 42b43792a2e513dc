"""Every way that files come in: the command line, a drop, the Open dialog and the clipboard."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import platformdirs
from PySide6.QtCore import QMimeData, QObject, QUrl, Signal
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QFileDialog, QWidget

from detviz.datasets.files import write_atomically
from detviz.datasets.formats.index import SUFFIXES
from detviz.datasets.images import IMAGE_SUFFIXES
from detviz.datasets.names import YAML_SUFFIXES
from detviz.datasets.notes import listed
from detviz.detectors.catalogue import CHECKPOINT_SUFFIXES, is_checkpoint
from detviz.detectors.huggingface.files import model_folder
from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.ui.shell.question_dialog import QuestionDialog
from detviz.ui.widgets.pictures import png_bytes
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.opening import Opened, Request, open_into
from detviz.workspace.questions import Question
from detviz.workspace.request import DetectionsFile
from detviz.workspace.workspace import Workspace

SAMPLES = RESOURCES / "samples"
_KINDS = {
    "Photos": sorted(IMAGE_SUFFIXES),
    "Labels and detections": [*SUFFIXES, *YAML_SUFFIXES, ".names"],
    "Checkpoints": list(CHECKPOINT_SUFFIXES),
    "Workspaces and lessons": [".detviz", ".toml"],
}

_FOR_THE_WINDOW = {
    "with --classes": "by dropping a names file",
    "with --images": "by dropping them",
    "give --label-pixels stored": "tick Labels › Drawn before EXIF rotation",
    "give --label-pixels upright": "untick Labels › Drawn before EXIF rotation",
}


def paths_in(mime: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in mime.urls() if url.isLocalFile()]


def _paths_written_in(text: str) -> list[Path]:
    lines = [line.strip().strip("\"'") for line in text.splitlines()]
    names = [QUrl(line).toLocalFile() if line.startswith("file:") else line for line in lines]
    return [Path(name) for name in names if Path(name).is_absolute() and os.path.lexists(name)]


def _for_the_window(message: str) -> str:
    """The readers name the command line's options."""
    for option, words in _FOR_THE_WINDOW.items():
        message = message.replace(option, words)
    return message


def _filters() -> str:
    """In both cases, as some systems' dialogs tell .jpg from .JPG."""
    kinds = {"Everything detviz opens": [suffix for suffixes in _KINDS.values() for suffix in suffixes], **_KINDS}
    named = [f"{kind} ({' '.join(f'*{end} *{end.upper()}' for end in ends)})" for kind, ends in kinds.items()]
    return ";;".join([*named, "All files (*)"])


class Intake(QObject):
    opened = Signal(object, object)
    """The Request, and what was Opened."""
    checkpoint_dropped = Signal(object)
    """Its Path."""

    def __init__(self, workspace: Workspace, window: QWidget) -> None:
        super().__init__(window)
        self.workspace, self.window = workspace, window
        self.dialog: QuestionDialog | None = None
        self.folder = ""
        """Where the next dialog for files starts."""
        self.openers: dict[str, Callable[[Path], object]] = {}
        """Those that take a kind of file off its hands, by suffix."""
        self._requests: deque[Request] = deque()
        self._questions: deque[Question] = deque()
        self._samples: set[object] = set()
        self._waiting: tuple[DetectionsFile, ...] = ()
        self._hints: list[str] = []
        self._last_labels: Request | None = None

    def open(self, request: Request) -> None:
        """Requests take turns, each adding to what the last one left."""
        taken = [path for path in request.paths if path.suffix.lower() in self.openers and not path.is_dir()]
        request = replace(request, paths=[path for path in request.paths if path not in taken]) if taken else request
        checkpoints = [
            path
            for path in request.paths
            if (model_folder(path) if os.path.isdir(path) else is_checkpoint(path))  # noqa: PTH112
        ]
        if checkpoints:
            request = replace(request, paths=[path for path in request.paths if path not in checkpoints])
            if others := listed(path.name for path in checkpoints[1:]):
                self.workspace.notify(f"One detector runs at a time: loading {checkpoints[0].name}, and not {others}.")
            self.checkpoint_dropped.emit(checkpoints[0])
        if request:
            self._requests.append(request)
            if len(self._requests) == 1:
                self._start()
        elif checkpoints and not (self.workspace.dataset.photos or self._requests):
            self.open_samples()
        if others := listed(path.name for path in taken[1:]):
            self.workspace.notify(f"Opening {taken[0].name}, and not {others}: they open one at a time.")
        if taken:
            self.openers[taken[0].suffix.lower()](taken[0])

    def open_paths(self, paths: Sequence[Path]) -> None:
        self.open(Request(paths))

    def open_samples(self) -> None:
        self.open(Request([SAMPLES]))

    def ask_for_files(self) -> None:
        title, options = "Open photos, labels or detections", QFileDialog.Option.HideNameFilterDetails
        if names := QFileDialog.getOpenFileNames(self.window, title, self.folder, _filters(), options=options)[0]:
            self.folder = str(Path(names[0]).parent)
            self.open_paths([Path(name) for name in names])

    def ask_for_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self.window, "Open a folder or a dataset", self.folder):
            self.folder = str(Path(name).parent)
            self.open_paths([Path(name)])

    def paste(self) -> None:
        self.take(QGuiApplication.clipboard().mimeData() or QMimeData())

    def take(self, mime: QMimeData) -> None:
        """Files, a picture, or paths written as text."""
        if paths := paths_in(mime):
            if remote := [url.toDisplayString() for url in mime.urls() if not url.isLocalFile()]:
                self.workspace.notify(f"Passed over what is not on this computer: {listed(remote)}.")
            self.open_paths(paths)
        elif mime.hasImage() and not (image := QImage(mime.imageData())).isNull():
            self._keep_picture(image)
        elif paths := _paths_written_in(mime.text()):
            self.open_paths(paths)
        else:
            self.workspace.notify("There is no photo or file in that. From a web page, copy the picture itself.")

    def _keep_picture(self, image: QImage) -> None:
        # As a file among the user's data, because labels drawn on it must be able to name it.
        path = platformdirs.user_data_path("detviz") / "pasted" / f"{datetime.now():%Y-%m-%d %H.%M.%S.%f}.png"

        def write(_: object) -> None:
            if not (content := png_bytes(image)):
                raise InputError("The pasted picture cannot be stored as a PNG.")
            write_atomically(path, content)

        self.workspace.files.submit(f"paste {path}", write, lambda _: self.open_paths([path]), "Pasting")

    def _start(self) -> None:
        request, before = self._requests[0], self.workspace.dataset
        journal, waiting = self.workspace.editor.journal, self._waiting
        # The samples make way for the user's own photos, whose curve they would otherwise bend.
        base = (
            Dataset()
            if before.index_of.keys() <= self._samples and not before.unsaved and request.relabel is None
            else before
        )
        self.workspace.files.submit(
            "open",
            lambda progress: open_into(base, request, progress, journal, waiting),
            lambda opened: self._take(before, base, opened),
            "Opening",
            failed=self._fail,
        )

    def _take(self, before: Dataset, base: Dataset, opened: Opened) -> None:
        workspace = self.workspace
        if workspace.dataset is not before:
            self._start()
            return
        request = self._requests.popleft()
        if opened.dataset.photos:
            workspace.set_dataset(opened.dataset, opened.first)
            is_samples = not base.photos and list(request.paths) == [SAMPLES]
            self._samples = set(opened.dataset.index_of) if is_samples else set()
        if request.relabel is not None and before.labels is not None:
            workspace.withdraw([*map(_for_the_window, before.labels.notes)].__contains__)
        elif opened.dataset.origins is not base.origins:
            self._last_labels = request
        if opened.first is not None or opened.brought_detections or opened.hints:
            workspace.withdraw(self._hints.__contains__)
            self._hints = []
        self._waiting = opened.waiting
        self._hints += map(_for_the_window, [*opened.hints, *(opened.problems if opened.waiting else ())])
        workspace.notify(*map(_for_the_window, (*opened.problems, *opened.notes, *opened.hints)))
        if opened.lone_classes and not opened.brought_detections:
            self._name_classes(opened)
        self._next()
        self.opened.emit(request, opened)
        if opened.question:
            self._questions.append(opened.question)
            self._ask()

    def _name_classes(self, opened: Opened) -> None:
        labels = opened.dataset.labels
        if self._last_labels and labels is not None and all(name.isdecimal() for name in labels.class_names):
            self.workspace.withdraw([*map(_for_the_window, labels.notes)].__contains__)
            self._requests.appendleft(
                replace(self._last_labels, reading=replace(self._last_labels.reading, classes=opened.lone_classes))
            )
        elif not opened.problems:
            self.workspace.notify(f"{opened.lone_classes}: holds class names. Drop it with the rows that it names.")

    def _ask(self) -> None:
        if self.dialog is None and self._questions:
            self.dialog = QuestionDialog(self.window, self._questions.popleft())
            self.dialog.answered.connect(self.open)
            self.dialog.finished.connect(self._asked)
            self.dialog.open()

    def _asked(self, accepted: int) -> None:
        dialog, self.dialog = self.dialog, None
        assert dialog is not None
        if not accepted and dialog.question.chosen is None:
            self.workspace.notify(dialog.question.declined)
        dialog.deleteLater()
        self._ask()

    def _fail(self, message: str) -> None:
        self._requests.popleft()
        self.workspace.notify(message)
        self._next()

    def _next(self) -> None:
        if self._requests:
            self._start()
