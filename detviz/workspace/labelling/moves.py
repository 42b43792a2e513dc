"""Knowing a file again after its folder has been moved or renamed."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from detviz.datasets.files import list_folder, tolerating
from detviz.datasets.photo_names import shared_length

_PIECE_BYTES = 1 << 16


class Fingerprint(NamedTuple):
    digest: str  # of the file's size, start and end
    inode: int  # tells equal files apart, as long as they stay on one disk


def fingerprint_of(path: Path) -> Fingerprint | None:
    with suppress(OSError, ValueError), path.open("rb") as file:
        status, start = os.fstat(file.fileno()), file.read(_PIECE_BYTES)
        file.seek(max(len(start), status.st_size - _PIECE_BYTES))
        digest = hashlib.sha256(b"%d %b%b" % (status.st_size, start, file.read())).hexdigest()[:32]
        return Fingerprint(digest, status.st_ino % 2**63)
    return None


def moved_photo(was: Path, fingerprint: Fingerprint | None, namesakes: Sequence[Path]) -> Path | None:
    """Which of some photos is the one that lay at `was`. None while it still lies there, as a copy is another photo."""
    there = fingerprint_of(was) if namesakes else None
    if not namesakes or (there and (fingerprint is None or there.digest == fingerprint.digest)):
        return None
    fits = {}
    for photo in namesakes:
        own, folders = fingerprint_of(photo), shared_length([photo.parent.parts[::-1], was.parent.parts[::-1]])
        # The first release took no fingerprint, so its edits follow only as far as the photo's own folder is kept.
        if own and (own.digest == fingerprint.digest if fingerprint else folders):
            fits[photo] = own == fingerprint, folders
    best = [photo for photo, fit in fits.items() if fit == max(fits.values())]
    return best[0] if len(best) == 1 else None


def renamed_folder(photo: Path, fingerprint: Fingerprint | None) -> tuple[Path, Path] | None:
    """If one of the folders above a photo has been renamed: its old path and its new one."""
    if fingerprint is None or fingerprint_of(photo) == fingerprint:
        return None
    for folder in photo.parents:
        with tolerating([]):
            for sibling in list_folder(folder.parent)[1]:
                if fingerprint_of(sibling / photo.relative_to(folder)) == fingerprint:
                    return folder, sibling
    return None
