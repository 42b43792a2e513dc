"""`.detviz` files: a view, and bookmarks of others."""

from functools import partial
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from detviz.datasets.files import absolute, read_text
from detviz.datasets.outputs import Output, write_output
from detviz.errors import InputError
from detviz.workspace.views.places import resolved, written
from detviz.workspace.views.view import Part, View

SUFFIX = ".detviz"
FORMAT_VERSION = 1
_MOST_BYTES = 32 << 20


class Bookmark(Part, frozen=True):
    title: str
    view: View
    note: str = ""


class _Version(msgspec.Struct):
    detviz_workspace: int


class WorkspaceFile(Part, frozen=True):
    """In memory its paths are absolute and each bookmark has its data. On disk they share the view's where they can."""

    detviz_workspace: int
    view: View
    bookmarks: tuple[Bookmark, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        text, move = read_text(path, _MOST_BYTES), partial(resolved, folder=absolute(path).parent)
        try:
            if (version := msgspec.json.decode(text, type=_Version).detviz_workspace) != FORMAT_VERSION:
                raise InputError(f"it has format {version}, and this release reads {FORMAT_VERSION}. Upgrade detviz")
            file = msgspec.json.decode(text, type=cls)
            views = [replace(each.view, data=each.view.data or file.view.data).moved(move) for each in file.bookmarks]
            return file._with(file.view.moved(move), views)
        except InputError as error:
            raise InputError(f"{path}: {str(error).removesuffix('.')}.") from error
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: is not a workspace that detviz can read ({error}).") from error

    def write(self, path: Path) -> None:
        move, shared = partial(written, folder=absolute(path).parent), self.view.data
        views = [replace(each.view, data=None) if each.view.data == shared else each.view for each in self.bookmarks]
        file = self._with(self.view.moved(move), [view.moved(move) for view in views])
        try:
            content = msgspec.json.format(msgspec.json.encode(file, enc_hook=np.generic.item), indent=1)
        except UnicodeError as error:
            raise InputError(f"{path}: cannot be written, as a file's name is not valid Unicode.") from error
        write_output(path, Output.WORKSPACE, content + b"\n")

    def _with(self, view: View, views: list[View]) -> Self:
        bookmarks = tuple(replace(each, view=own) for each, own in zip(self.bookmarks, views, strict=True))
        return replace(self, view=view, bookmarks=bookmarks)
