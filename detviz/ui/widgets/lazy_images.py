"""Small pictures that are read in the background, once a list paints them."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QAbstractItemView

from detviz.ui.widgets.pictures import rgb_image
from detviz.workspace.events import Change
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import version_of
from detviz.workspace.workspace import Workspace

_MOST_KEPT = 500
_MOST_WANTED = 150
_Key = tuple[Path, Hashable]


@dataclass(frozen=True, eq=False)
class Picture:
    image: QImage | None = None
    """None if it cannot be read: the cause shows when its photo is opened."""
    version: Hashable = None


NO_PICTURE = Picture()
"""For a photo that is absent, or has yet to be read."""


class LazyImages:
    """`read(photo, part)` gives the pixels."""

    def __init__(self, workspace: Workspace, view: QAbstractItemView, read: Callable[[Path, Any], np.ndarray]) -> None:
        self._workspace, self._view, self._read, self._job = workspace, view, read, f"pictures {id(self)}"
        self._pictures: OrderedDict[_Key, Picture] = OrderedDict()
        self._wanted: dict[_Key, None] = {}
        view.destroyed.connect(lambda: workspace.files.cancel(self._job))
        workspace.subscribe(self._drop_outdated)

    def get(self, photo: Path | None, part: Hashable) -> Picture:
        if photo is None:
            return NO_PICTURE
        if picture := self._pictures.get(key := (photo, part)):
            self._pictures.move_to_end(key)
            return picture
        self._wanted[key] = self._wanted.pop(key, None)
        if len(self._wanted) > _MOST_WANTED:
            del self._wanted[next(iter(self._wanted))]
        self._read_next()
        return NO_PICTURE

    def _drop_outdated(self, change: Change) -> None:
        if Change.FILES in change:
            for key, picture in list(self._pictures.items()):
                if self._workspace.is_outdated(key[0], picture.version):
                    del self._pictures[key]
                    self._view.viewport().update()

    def _read_next(self) -> None:
        if self._wanted and not self._workspace.files.has(self._job):
            key, _ = self._wanted.popitem()  # the latest, so that a fast scroll does not wait for what has gone by
            self._workspace.files.submit(
                self._job,
                lambda _: Picture(version=version_of(key[0]), image=rgb_image(self._read(*key))),
                lambda picture: self._take(key, picture),
                priority=Priority.LATER,
                failed=lambda _: self._take(key, Picture()),
                delay=self._workspace.until_rest,
            )

    def _take(self, key: _Key, picture: Picture) -> None:
        self._pictures[key] = picture
        self._wanted.pop(key, None)
        if len(self._pictures) > _MOST_KEPT:
            self._pictures.popitem(last=False)
        self._view.viewport().update()
        self._read_next()
