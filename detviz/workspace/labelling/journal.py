"""Edits to labels that are not yet saved, kept on disk so that they outlive the program.

Each edit is one small file, written once under a name of its own. So windows need no lock, the edits that two of them
make to one photo add up, and damage to one file costs one edit.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import platformdirs

from detviz.datasets.changes import BoxChange, changes_between, net_changes
from detviz.datasets.files import decode_json, list_folder, naming, read_bytes, tolerating
from detviz.datasets.marks import Sheet
from detviz.errors import InputError
from detviz.workspace.labelling.moves import Fingerprint, moved_photo

FORMAT_VERSION = 1
_SETTLED_SECONDS = 30 * 24 * 3600


class _Version(msgspec.Struct):
    format: int


class Record(msgspec.Struct, frozen=True):
    """One edit to one photo's labels. Fields may be added, with a default, but never renamed."""

    photo: str
    size: tuple[int, int]
    removed: Sheet
    added: Sheet
    classes: tuple[str, ...] = ()
    """The detector's, where no label file gave a class list."""
    format: int = FORMAT_VERSION
    saved: Sheet | None = None
    """The labels as their file had them then, which tells what others have changed since."""
    label_file: str | None = None
    """That file's name."""
    turned: int | None = None
    """The EXIF orientation that its boxes were turned by."""
    fingerprint: Fingerprint | None = None


Records = dict[str, Record]
"""By file name: the photo's tag, the time, and some random letters."""


def in_order(records: Records) -> list[Record]:
    return [records[name] for name in sorted(records, key=lambda name: name.partition("-")[2])]


def edits_in(records: Records, saved: Sheet | None) -> tuple[Sheet, list[BoxChange]]:
    """The labels that the records were made to, and what they change in all. `saved` serves where they do not say."""
    ordered = in_order(records)
    base = ordered[0].saved if ordered and ordered[0].saved is not None else saved
    return base or (), net_changes(change for each in ordered for change in changes_between(each.removed, each.added))


def _tag(folder: Path, name: str) -> str:
    return hashlib.sha256(os.fsencode(folder / name)).hexdigest()[:24]


class Journal:
    def __init__(self) -> None:
        self.folder = platformdirs.user_data_path("detviz") / "edits"
        self.unwritten: Records = {}
        """Edits that the disk has refused so far."""
        self._unsynced: list[Path] = []
        self._clock = 0

    @property
    def _settled_folder(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}-settled")

    def add(self, photo: Path, record: Record) -> Records:
        """Take an edit, for the next `flush` to write."""
        self._clock = max(self._clock + 1, time.time_ns())
        name = f"{_tag(photo.parent.resolve(), photo.name)}-{self._clock:020}-{secrets.token_hex(4)}.json"
        self.unwritten[name] = record
        return {name: record}

    def flush(self) -> None:
        """Hand the edits to the system, where they outlive the program. Waiting for the disk is left to `sync`."""
        for name, record in list(self.unwritten.items()):
            with naming(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
                (hidden := self.folder / f".{name}").write_bytes(msgspec.json.encode(record))
                self._unsynced.append(hidden.replace(self.folder / name))
            del self.unwritten[name]

    def sync(self) -> None:
        """Make the written edits outlive a power cut too."""
        while self._unsynced:
            with suppress(OSError), self._unsynced.pop().open("rb+") as file:
                os.fsync(file.fileno())

    def forget(self, names: Iterable[str]) -> None:
        """These edits were saved or undone. Their files are set aside, so that other windows can tell."""
        # Oldest first: whatever a crash leaves behind then changes nothing when it is made again.
        for name in sorted(names, key=lambda name: name.partition("-")[2]):
            self.unwritten.pop(name, None)
            with suppress(OSError):
                self._settled_folder.mkdir(exist_ok=True)
                (self.folder / name).replace(self._settled_folder / name)
            with suppress(OSError):
                (self.folder / name).unlink()

    def unsettled(self, records: Records) -> Records:
        """Those that no window has saved or undone."""
        return {name: each for name, each in records.items() if not os.path.exists(self._settled_folder / name)}  # noqa: PTH110

    def prune(self) -> None:
        with suppress(OSError):
            for file in self._settled_folder.iterdir():
                if file.stat().st_ctime < time.time() - _SETTLED_SECONDS:
                    file.unlink()

    def read(self, photos: Iterable[Path], problems: list[InputError]) -> dict[Path, Records]:
        """The edits that any window has left for these photos, here or where their folders were before."""
        unwritten, names = dict(self.unwritten), dict[str, list[str]]()
        files: list[Path] = []
        if os.path.isdir(self.folder):  # noqa: PTH112 (never raises)
            with tolerating(problems):
                files = list_folder(self.folder)[0]
        for name in {*unwritten, *(file.name for file in files)}:
            names.setdefault(name.partition("-")[0], []).append(name)
        resolved, by_name = cache(Path.resolve), dict[str, list[Path]]()
        photo_of = {_tag(resolved(photo.parent), photo.name): photo for photo in (photos if names else ())}
        for photo in photo_of.values():
            by_name.setdefault(photo.name, []).append(photo)

        found = dict[Path, Records]()
        for tag, own in names.items():
            for name in own:
                try:
                    record = unwritten.get(name) or _read(self.folder / name)
                except InputError as error:
                    if tag in photo_of:
                        problems.append(
                            InputError(f"An unsaved edit to {photo_of[tag].name} could not be restored. {error}")
                        )
                    continue
                was = Path(record.photo)
                if tag not in photo_of and was.name not in by_name:
                    break
                if now := moved_photo(was, record.fingerprint, by_name.get(was.name, ())) or photo_of.get(tag):
                    found.setdefault(now, {})[name] = record
        return found


def _read(file: Path) -> Record:
    content = read_bytes(file)
    if decode_json(content, _Version, file).format > FORMAT_VERSION:
        raise InputError(f"{file}: written by a newer detviz. Upgrade to open it.")
    return decode_json(content, Record, file)
