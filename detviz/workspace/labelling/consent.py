"""Which datasets the user has allowed detviz to write into."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from detviz.datasets.formats.index import FORMATS
from detviz.datasets.tables import LabelFile


def home_of(file: LabelFile) -> Path:
    """The file, or the folder where each photo has its own."""
    return file.path if FORMATS[file.format].read_file else file.path.parent


class Consent:
    """An empty file for each place, so that windows need no lock."""

    def __init__(self) -> None:
        self._folder = platformdirs.user_data_path("detviz") / "writable"
        self._given: set[Path] = set()

    def _marker(self, home: Path) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(os.path.realpath(home))).hexdigest()[:32]

    def covers(self, home: Path) -> bool:
        return home in self._given or os.path.exists(self._marker(home))  # noqa: PTH110 (never raises)

    def give(self, homes: Iterable[Path]) -> None:
        for home in set(homes):
            self._given.add(home)
            with suppress(OSError):  # it is then asked again at the next launch
                self._folder.mkdir(parents=True, exist_ok=True)
                self._marker(home).touch()
