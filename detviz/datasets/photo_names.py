"""Telling which names mean one photo, where folders, extension, case or Unicode form may differ."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from detviz.datasets.images import IMAGE_SUFFIXES

# Label Studio stores an upload under its name with eight hex digits in front.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-(?=.)")


class PhotoName(NamedTuple):
    folders: tuple[str, ...]  # innermost first
    whole: str
    stem: str

    @classmethod
    def of(cls, name: str) -> "PhotoName":
        """From a path of any system."""
        folder, _, whole = unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")
        stem, dot, suffix = whole.rpartition(".")
        return cls(_folders(folder), whole, stem if dot + suffix.lower() in IMAGE_SUFFIXES else whole)


@lru_cache(maxsize=256)
def _folders(folder: str) -> tuple[str, ...]:
    return tuple(part.casefold() for part in folder.split("/")[::-1] if part not in ("", ".", ".."))


def stem_of(name: str) -> str:
    return PhotoName.of(name).stem


def shared_length(sequences: Sequence[Sequence[str]]) -> int:
    """How many leading items all the sequences have in common."""
    return sum(1 for _ in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False)))


def likeness(wanted: PhotoName, other: PhotoName, is_stem: bool = False) -> tuple[int, int, bool]:
    """Higher for a better fit. A stem is a label file's name, so `x.png` then fits `x.png.jpg` best."""
    same_whole = wanted.whole.casefold() == other.whole.casefold()
    if is_stem:
        rank = 3 if wanted.whole.casefold() == other.stem.casefold() else 2 * same_whole
    else:
        rank = 3 if same_whole else 2 * (wanted.stem.casefold() == other.stem.casefold())
    same_case = other.stem in (wanted.stem, wanted.whole)
    return shared_length([wanted.folders, other.folders]), rank, same_case


class NameIndex:
    """Finds a photo's name among others."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = [PhotoName.of(name) for name in names]
        self.folders = {name.folders[0] for name in self.names if name.folders}
        self._by_key: dict[str, list[int]] = {}
        self._by_upload: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            for key in {name.stem.casefold(), name.whole.casefold()}:
                self._by_key.setdefault(key, []).append(number)
            if name.stem[8:9] == "-" and _UPLOAD_PREFIX.match(name.stem):
                self._by_upload.setdefault(name.stem[9:].casefold(), []).append(number)

    def find(self, name: str, is_stem: bool = False, other_folders: frozenset[str] = frozenset()) -> list[int]:
        """The names that fit best: none, one, or several if nothing tells them apart.

        A name's folder may be stale. But `cam2/1.jpg` is not `cam1/1.jpg` where one side knows both folders:
        `other_folders` are those of the names that `name` is listed with.
        """
        wanted = PhotoName.of(name)
        found = self._by_key.get(wanted.stem.casefold(), [])
        if wanted.whole != wanted.stem:
            found = list(dict.fromkeys(found + self._by_key.get(wanted.whole.casefold(), [])))
        if not found:
            own = wanted.stem.casefold()
            found = self._by_key.get(own[9:], []) if _UPLOAD_PREFIX.match(own) else self._by_upload.get(own, [])
        if wanted.folders:
            found = [number for number in found if not self._is_elsewhere(wanted, number, other_folders)]
        if len(found) < 2:
            return found
        likenesses = [likeness(wanted, self.names[number], is_stem) for number in found]
        best = max(likenesses)
        return [number for number, like in zip(found, likenesses, strict=True) if like == best]

    def _is_elsewhere(self, wanted: PhotoName, number: int, other_folders: frozenset[str]) -> bool:
        folders = self.names[number].folders
        if not folders or folders[0] == wanted.folders[0]:
            return False
        return wanted.folders[0] in self.folders or folders[0] in other_folders


def folders_of(names: Iterable[str]) -> frozenset[str]:
    """The innermost folders that these names state."""
    return frozenset(
        folder for name in names if "/" in name or "\\" in name for folder in PhotoName.of(name).folders[:1]
    )


def distinct_endings(paths: Sequence[PurePath]) -> list[str]:
    """The fewest last parts of these paths that tell the different ones apart."""
    length = 1
    while len(set(endings := ["/".join(path.parts[-length:]) for path in paths])) < len(set(paths)):
        length += 1
    return endings
