"""The versions of label files that saves have replaced, kept so that the user can put them back."""

import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from detviz.datasets.files import naming, read_bytes, write_atomically
from detviz.errors import InputError
from detviz.workspace.labelling.moves import fingerprint_of

MOST_BYTES, MOST_SAVES = 2 << 30, 1000
_INDEX = "index.jsonl"
_LOCK_SECONDS = 120


class _Entry(msgspec.Struct):
    """A line of a save's index."""

    path: bytes  # a file name need not be valid Unicode
    copy: int | None  # the number in front of the copy's name; None if the save made the file
    written: str  # the digest of what the save wrote, by which the file is known after a move
    format: int = 1
    folder: int = 0  # the inode of the file's folder, which a renaming keeps

    def is_of(self, file: Path) -> bool:
        """For a file of the same name, when none lies at `path` any more."""
        return 0 != self.folder == _folder_of(file) or (fingerprint_of(file) or [""])[0] == self.written


def _folder_of(file: Path) -> int:
    with suppress(OSError):
        return file.parent.stat().st_ino % 2**63
    return 0


class Version(NamedTuple):
    """Some files as they were before one save."""

    time: float
    copies: dict[Path, Path | None]


class Backups:
    """Writes the files of one save."""

    def __init__(self) -> None:
        self.home = platformdirs.user_data_path("detviz") / "backups"
        self._lock = platformdirs.user_cache_path("detviz") / "saving.lock"
        self._folder, self._count = self.home / f"{time.time_ns():020}-{secrets.token_hex(4)}", 0

    @contextmanager
    def locked(self) -> Iterator[None]:
        """So that no other window writes between this one's reading of a file and its writing."""
        import filelock

        with naming(self._lock):
            self._lock.parent.mkdir(parents=True, exist_ok=True)
            try:
                held = filelock.FileLock(self._lock).acquire(_LOCK_SECONDS)
            except filelock.Timeout as error:
                raise InputError("Another window is still saving.") from error
        with held:
            yield
        self._prune()

    def write(self, path: Path, before: bytes | None, content: bytes | None) -> None:
        """Replace a file, or with a content of None remove it. `before` is what it held when it was read."""
        if (read_bytes(path) if path.exists() else None) != before:
            raise InputError(f"{path}: another program wrote it during the save.")
        if before is not None and not os.access(path, os.W_OK):
            raise InputError(f"{path}: is read-only.")
        self._count += 1
        if before is not None:
            self._keep(path, before)
        if content is None:
            with naming(path):
                path.unlink(missing_ok=True)
        else:
            write_atomically(path, content)
        written = fingerprint_of(path)
        copy = None if before is None else self._count
        entry = _Entry(os.fsencode(path), copy, written.digest if written else "", folder=_folder_of(path))
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / _INDEX).open("ab") as index:
                index.write(msgspec.json.encode(entry) + b"\n")

    def _keep(self, path: Path, content: bytes) -> None:
        """In detviz's own folder, or beside the file where that one is full."""
        for copy in self._folder / f"{self._count}-{path.name}", path.with_name(f".{path.name}.previous"):
            try:
                return write_atomically(copy, content)
            except InputError as error:
                cause = str(error).removeprefix(f"{copy}: ")
        raise InputError(f"{path}: {cause}")

    def put_back(self, version: Version) -> None:
        """This is a save like any other, so it can be taken back in turn."""
        with self.locked():
            contents = {path: read_bytes(copy) if copy else None for path, copy in version.copies.items()}
            for path, content in contents.items():
                self.write(path, read_bytes(path) if path.exists() else None, content)

    def _saves(self) -> list[Path]:
        """Newest first."""
        with suppress(OSError):
            return sorted((folder for folder in self.home.iterdir() if folder.name[:20].isdecimal()), reverse=True)
        return []

    def versions(self, files: Collection[Path]) -> Iterator[Version]:
        """Those of these files, newest first."""
        by_name, moved = dict[str, list[Path]](), dict[Path, Path]()
        for file in files:
            by_name.setdefault(file.name, []).append(file)
        for folder in self._saves():
            copies: dict[Path, Path | None] = {}
            with suppress(OSError, msgspec.DecodeError):
                for entry in msgspec.json.Decoder(_Entry).decode_lines((folder / _INDEX).read_bytes()):
                    path = Path(os.fsdecode(entry.path))
                    if path not in files and path not in moved and path.name in by_name and not path.exists():
                        same = [each for each in by_name[path.name] if entry.is_of(each)]
                        moved |= {path: same[0]} if len(same) == 1 else {}
                    if (now := moved.get(path, path)) in files:
                        copies.setdefault(now, None if entry.copy is None else folder / f"{entry.copy}-{path.name}")
            if copies:
                yield Version(int(folder.name[:20]) / 1e9, copies)

    def _prune(self) -> None:
        """The oldest saves go first, and the newest always stays."""
        size = 0
        for number, folder in enumerate(self._saves()):
            with suppress(OSError):
                size += sum(file.stat().st_size for file in folder.iterdir())
            if number and (size > MOST_BYTES or number >= MOST_SAVES):
                shutil.rmtree(folder, ignore_errors=True)
