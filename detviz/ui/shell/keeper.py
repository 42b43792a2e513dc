"""Saving and opening workspace files, and their bookmarks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QMainWindow, QPlainTextEdit

from detviz.datasets.files import absolute
from detviz.datasets.outputs import Output, check_output
from detviz.errors import InputError
from detviz.ui.shell.navigator import Navigator
from detviz.ui.shell.teacher import Teacher
from detviz.ui.widgets.action import Action
from detviz.ui.widgets.banner import Banner
from detviz.ui.widgets.layout import column, configured, fill, literal, plain_label
from detviz.ui.widgets.save_dialog import ask_where_to_save
from detviz.workspace.preferences import Preferences
from detviz.workspace.views.data import describe
from detviz.workspace.views.view import View
from detviz.workspace.views.workspace_file import FORMAT_VERSION, SUFFIX, Bookmark, WorkspaceFile
from detviz.workspace.workspace import Workspace


class BookmarkDialog(QDialog):
    def __init__(self, parent: QMainWindow, suggested: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Add a bookmark")
        self.title = configured(QLineEdit(suggested), toolTip="Its name in the menu")
        self.note = configured(QPlainTextEdit(tabChangesFocus=True), toolTip="Shown with the view")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        parts = plain_label("Title", "heading"), self.title, plain_label("Note", "heading"), self.note, buttons
        fill(self, column(*parts, margin=14))
        self.title.selectAll()
        self.resize(420, 240)
        self.finished.connect(self.deleteLater)


class Keeper:
    """A change to the bookmarks is written at once, so none is lost by quitting."""

    def __init__(
        self,
        window: QMainWindow,
        workspace: Workspace,
        navigator: Navigator,
        teacher: Teacher,
        banner: Banner,
        preferences: Preferences,
        fail: Callable[[str], object],
    ) -> None:
        self._window, self._workspace, self._navigator = window, workspace, navigator
        self._teacher, self._banner, self._preferences, self._fail = teacher, banner, preferences, fail
        self.path: Path | None = None
        self.bookmarks: tuple[Bookmark, ...] = ()
        self.dialog: BookmarkDialog | None = None
        self._problems: list[str] = []
        self._writes = 0

    def open(self, path: Path) -> None:
        try:
            file = WorkspaceFile.read(path)
        except InputError as error:
            self._fail(str(error))
            return
        self._teacher.close()
        self._banner.hide()
        self._take(path, file)
        self._navigator.go(file.view, self._report)

    def offer_the_last(self) -> None:
        if (last := Path(self._preferences.workspace)).is_file():
            self._banner.offer(f"You last worked in {last}.", ("Reopen it", str(last), partial(self.open, last)))

    def ask_to_save(self, added: tuple[Bookmark, ...] = ()) -> None:
        current = self._workspace.current
        if current is None:
            self._workspace.notify("There is nothing to save yet. Open some photos first.")
            return
        save, check = partial(self.save, added=added), partial(check_output, output=Output.WORKSPACE)
        suggested = self.path or Path(f"{Path(current.name).stem}{SUFFIX}")
        ask_where_to_save(self._window, "Save workspace", {"detviz workspace": SUFFIX[1:]}, suggested, save, check)

    def save(self, path: Path, added: tuple[Bookmark, ...] = ()) -> None:
        kept, is_same = self.bookmarks, absolute(path) == self.path

        def compose(view: View) -> WorkspaceFile:
            earlier = WorkspaceFile.read(path).bookmarks if is_same and path.is_file() else kept
            return WorkspaceFile(FORMAT_VERSION, view, (*earlier, *(_on_data(each, view) for each in added)))

        self._write(path, compose)

    def ask_for_bookmark(self) -> None:
        if (current := self._workspace.current) is None:
            self._workspace.notify("There is nothing to bookmark yet. Open some photos first.")
            return
        view = self._here()
        dialog = self.dialog = BookmarkDialog(self._window, suggested := f"{current.name}, {view.place}")
        dialog.accepted.connect(
            lambda: self.add(Bookmark(dialog.title.text().strip() or suggested, view, dialog.note.toPlainText()))
        )
        dialog.open()

    def add(self, bookmark: Bookmark) -> None:
        if self.path is None:
            self.ask_to_save((bookmark,))
        else:
            self._edit(self.path, lambda earlier, view: (*earlier, _on_data(bookmark, view)))

    def remove(self, bookmark: Bookmark) -> None:
        assert self.path is not None
        self._edit(self.path, lambda earlier, _: tuple(each for each in earlier if each != bookmark))

    def visit(self, bookmark: Bookmark) -> None:
        self._teacher.close()
        view = bookmark.view
        is_open = view.photo is not None and Path(view.photo) in self._workspace.dataset.index_of
        file = self._workspace.dataset.detections_file
        files = [each.detections for each in view.data.openings if each.detections] if view.data else []
        has_its_file = not view.shows_file or (file is not None and str(absolute(file.path)) in files)
        self._banner.offer(": ".join(filter(None, [bookmark.title, bookmark.note.strip()])))
        self._navigator.go(replace(view, data=None) if is_open and has_its_file else view, self._report)

    def actions(self, act: Callable[[Bookmark], object]) -> list[Action]:
        return [Action(literal(each.title), "", partial(act, each)) for each in self.bookmarks]

    def _edit(self, path: Path, edit: Callable[[tuple[Bookmark, ...], View], tuple[Bookmark, ...]]) -> None:
        """The file is read again, as a colleague may have added to it. Its own view stays."""
        kept = self.bookmarks

        def compose(view: View) -> WorkspaceFile:
            file = WorkspaceFile.read(path) if path.is_file() else WorkspaceFile(FORMAT_VERSION, view, kept)
            return replace(file, bookmarks=edit(file.bookmarks, view))

        self._write(path, compose)

    def _write(self, path: Path, compose: Callable[[View], WorkspaceFile]) -> None:
        workspace, view, dataset = self._workspace, self._here(), self._workspace.dataset

        def write() -> WorkspaceFile:
            compose(replace(view, data=describe(dataset, lambda _: None))).write(path)
            return WorkspaceFile.read(path)

        def done(file: WorkspaceFile) -> None:
            self._take(path, file)
            self._window.statusBar().showMessage(f"Saved {path.name}", 2500)
            if dataset.unsaved:
                workspace.notify(f"{path.name} does not hold your unsaved labels. Ctrl+S saves those.")
            if workspace.photo and workspace.photo.alterations:
                workspace.notify(f"{path.name} opens on the photo as its file has it, without what you altered.")
            if workspace.runner and not (view.model or view.weights):
                workspace.notify(f"{path.name} names no detector, as this one came from Python and not from a file.")

        # Under a key of its own, since a newer job would replace one of the same key that has yet to start.
        self._writes += 1
        workspace.files.write(path / str(self._writes), write, done, f"Saving {path.name}")

    def _here(self) -> View:
        if self._teacher.figure:  # a toy is no view that a file could name
            self._teacher.explore()
        return self._navigator.here()

    def _take(self, path: Path, file: WorkspaceFile) -> None:
        self.path, self.bookmarks = absolute(path), file.bookmarks
        self._preferences.workspace = str(self.path)
        self._preferences.add_recent(path)

    def _report(self, problems: list[str]) -> None:
        self._workspace.withdraw(self._problems.__contains__)
        self._problems = problems
        self._workspace.notify(*problems)


def _on_data(bookmark: Bookmark, view: View) -> Bookmark:
    return replace(bookmark, view=replace(bookmark.view, data=view.data))
