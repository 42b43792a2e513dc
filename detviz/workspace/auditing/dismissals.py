"""The suspects that the user has found to be right after all, remembered from one launch to the next."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import platformdirs

from detviz.datasets.files import naming
from detviz.datasets.formats.coco_document import json_name
from detviz.datasets.tables import ImageEntry
from detviz.explain.audit import Suspect
from detviz.ops.boxes import iou

_SAME_BOX = 0.7  # another detector puts a missing label a little elsewhere


class _Line(msgspec.Struct, frozen=True):
    """A photo is known by its name and its file's size, which a move keeps."""

    photo: tuple[str, int]
    kind: str
    name: str
    box: tuple[float, ...]
    holds: bool = True  # False takes an earlier line back
    format: int = 1


def _name_of(image: ImageEntry) -> str:
    return json_name(Path(image.path or image.name).name)


def _size_of(image: ImageEntry) -> int:
    with suppress(OSError):
        return image.path.stat().st_size if image.path else 0
    return 0


class Dismissals:
    """Lines are only ever added to the file, so that windows need no lock."""

    def __init__(self) -> None:
        self._file = platformdirs.user_data_path("detviz") / "dismissed.jsonl"
        self._lines: dict[str, list[_Line]] = {}
        with suppress(OSError):
            for text in self._file.read_bytes().splitlines():
                with suppress(msgspec.DecodeError):
                    line = msgspec.json.decode(text, type=_Line)
                    self._lines.setdefault(line.photo[0], []).append(line)

    def covers(self, suspect: Suspect) -> bool:
        image = suspect.entry
        for line in reversed(self._lines.get(_name_of(image), []) if self._lines else []):
            is_about_it = (line.kind, line.name, line.photo[1]) == (suspect.kind, suspect.name, _size_of(image))
            if is_about_it and (line.box == suspect.box or iou(np.array(line.box), np.array(suspect.box)) >= _SAME_BOX):
                return line.holds
        return False

    def note(self, suspect: Suspect, holds: bool = True) -> None:
        image = suspect.entry
        line = _Line((_name_of(image), _size_of(image)), suspect.kind, suspect.name, suspect.box, holds)
        self._lines.setdefault(line.photo[0], []).append(line)
        with naming(self._file):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(line))  # a line that a crash cut short then spoils no other
