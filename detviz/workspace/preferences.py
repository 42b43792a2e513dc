"""What comes back on the next launch."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import platformdirs

from detviz.datasets.files import write_atomically
from detviz.errors import InputError
from detviz.paths import RESOURCES
from detviz.workspace.tuning import Data, StoredTuning, Tuning

FORMAT_VERSION = 2
_MOST_RECENT = 10
_MOST_TUNINGS = 50
_UNREADABLE = (OSError, ValueError, RecursionError, msgspec.DecodeError)


def settings_file() -> Path:
    return platformdirs.user_config_path("detviz") / "settings.json"


class Preferences(msgspec.Struct, forbid_unknown_fields=True):
    format: Annotated[int, msgspec.Meta(ge=FORMAT_VERSION, le=FORMAT_VERSION)] = FORMAT_VERSION
    geometry: bytes = b""
    splitter: bytes = b""
    theme: Literal["system", "light", "dark"] = "system"
    stage: str = "detections"
    model: str = ""
    """The last detector's name or file."""
    tunings: list[StoredTuning] = []
    """The latest first."""
    recent: list[str] = []
    workspace: str = ""
    """The last workspace file."""
    tour_seen: bool = False
    """Whether the first launch's welcome has been answered."""
    language: Literal["", "en", "ko"] = ""
    """Of the lessons. Empty follows the system."""
    lesson_steps: dict[str, int] = {}
    """Where each unfinished lesson was left, counted from 1."""
    lessons_done: list[str] = []
    collapsed: list[str] = []
    """The names of the panels that are folded away."""
    text_scale: Annotated[float, msgspec.Meta(ge=1, le=2)] = 1.0
    left_off_slides: list[str] = []

    def __post_init__(self) -> None:
        for stored in self.tunings:
            stored.check()

    @classmethod
    def load(cls) -> Self | None:
        """None where the file is a later release's or is damaged. Such a file is never replaced."""
        try:
            fields = msgspec.json.decode(settings_file().read_bytes().strip() or b"{}", type=dict)
            return msgspec.convert(_from_format_1(fields) if fields.get("format") == 1 else fields, cls)
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except _UNREADABLE:
            return None

    def save(self, tuned: list[tuple[Data, StoredTuning]]) -> None:
        """`tuned` is what this window has set. Another may have written the file since, so it is read again."""
        if (on_disk := self.load()) is None:
            return
        self.tunings = on_disk.tunings
        for data, stored in tuned:
            self.keep(data, stored)
        with suppress(InputError, UnicodeError):  # a read-only home does not keep the window from closing
            write_atomically(settings_file(), msgspec.json.format(msgspec.json.encode(self, enc_hook=np.generic.item)))

    def tuning_for(self, data: Data) -> StoredTuning | None:
        return next(filter(data.owns, self.tunings), None)

    def keep(self, data: Data, stored: StoredTuning) -> None:
        others = [each for each in self.tunings if not data.owns(each)]
        self.tunings = ([stored, *others] if stored.tuning != Tuning() else others)[:_MOST_TUNINGS]

    def add_recent(self, path: Path) -> None:
        self.recent = list(dict.fromkeys([str(path.absolute()), *self.recent]))[:_MOST_RECENT]


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It had one set of thresholds for all data. They go to what was opened last, where they were last in use."""
    detector = msgspec.convert(fields.pop("tuning", None) or {}, dict)
    model = detector.pop("model", "")
    tuning = {"detector": detector} | {name: fields.pop(name) for name in ("match_iou", "precision") if name in fields}
    opened = next(iter(msgspec.convert(fields.get("recent", []), list[str])), RESOURCES / "samples")
    stored = {"tuning": tuning, "model": model, "opened": os.path.normpath(opened)}
    return fields | {"format": FORMAT_VERSION, "model": model, "tunings": [stored]}
