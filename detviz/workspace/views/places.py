"""How a file spells its paths, so that it opens on another machine."""

import os
from pathlib import Path, PurePath

from detviz.datasets.files import absolute
from detviz.errors import InputError
from detviz.paths import RESOURCES

_BUNDLED = "detviz:"


def written(path: str, folder: Path) -> str:
    """From `folder`, with forward slashes. The sample photos lie wherever detviz does."""
    if Path(path).is_relative_to(RESOURCES):
        return _BUNDLED + Path(path).relative_to(RESOURCES).as_posix()
    try:
        return PurePath(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return PurePath(path).as_posix()


def resolved(text: str, folder: Path) -> str:
    text = text.replace("\\", "/")
    if text.startswith("//"):  # on Windows, even asking whether it exists would contact that computer
        raise InputError(f"{text} lies on another computer, which opening a file never contacts")
    if "\0" in text:
        raise InputError(f"{text!r} is not a path")
    return str(absolute(RESOURCES / text.removeprefix(_BUNDLED) if text.startswith(_BUNDLED) else folder / text))
