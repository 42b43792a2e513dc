"""Everything that the user has set off its default, and the data that it was set on."""

import hashlib
import os
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from detviz.datasets.files import absolute
from detviz.pipeline.settings import Settings
from detviz.pipeline.tiling import SMALLEST_TILE
from detviz.workspace.open_dataset import Dataset

USUAL_CONFIDENCE = USUAL_MATCH_IOU = 0.5


class DetectorTuning(msgspec.Struct, frozen=True, omit_defaults=True):
    """What holds for one detector, or one file of detections. None, and a setting left out, are its default."""

    input_size: Annotated[int, Meta(ge=32, le=8192)] | None = None
    settings: dict[str, Any] = {}
    confidence: float | None = None
    tile: Annotated[int, Meta(ge=SMALLEST_TILE)] | None = None
    class_confidences: dict[str, float] = {}


class Tuning(msgspec.Struct, frozen=True, omit_defaults=True):
    detector: DetectorTuning = DetectorTuning()
    match_iou: Annotated[float, Meta(gt=0, le=1)] = USUAL_MATCH_IOU
    protocol: Literal["coco", "voc", "voc07"] | None = None
    """None for the one that the labels' format is scored by."""
    cap: Annotated[int, Meta(ge=1)] | None = None
    precision: Literal["float32", "bfloat16"] = "float32"


class StoredTuning(msgspec.Struct, frozen=True, omit_defaults=True):
    tuning: Tuning
    model: str = ""
    """The name or file that `tuning.detector` is for."""
    photos: str = ""
    """A digest of their paths."""
    labels: str = ""
    """The file or folder that the labels came from."""
    folder: str = ""
    """That of the first photo. Labels that were merged go by the first one's source, even after its photos close."""
    opened: str = ""
    """The path that was opened, where no more is known of the data."""

    def check(self) -> None:
        """Raises a ValueError for a setting that is unknown, or has a value that it cannot take."""
        settings = self.tuning.detector.settings
        if unknown := settings.keys() - vars(msgspec.convert(settings, Settings)).keys():
            raise ValueError(f"no such setting: {min(unknown)}")


@dataclass(frozen=True, eq=False)
class Data:
    """What was open at some moment. It comes again with the same photos, or the same labels and folder."""

    keys: Collection[Hashable] = ()
    labels: Path | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        source = None if dataset.labels is None else dataset.labels.source
        return cls(dataset.index_of, source and absolute(source))

    def is_in(self, dataset: Dataset) -> bool:
        """Whether any of it is still open."""
        return any(key in dataset.index_of for key in self.keys)

    def stored(self, tuning: Tuning, model: str) -> StoredTuning:
        return StoredTuning(tuning, model, self._digest, _json_path(self.labels or ""), self._folder)

    def owns(self, stored: StoredTuning) -> bool:
        if stored.opened:
            places = (self.labels, next(iter(self.keys), None))
            return any(isinstance(place, Path) and place.is_relative_to(stored.opened) for place in places)
        if self.labels and stored.labels == _json_path(self.labels) and stored.folder in ("", self._folder):
            return True
        return bool(stored.photos) and stored.photos == self._digest

    @cached_property
    def _folder(self) -> str:
        return next((_json_path(key.parent) for key in self.keys if isinstance(key, Path)), "")

    @cached_property
    def _digest(self) -> str:
        """Of the photos that are there: the names of absent ones recur from one dataset to the next."""
        paths = sorted(str(key) for key in self.keys if isinstance(key, Path))
        return hashlib.sha256(os.fsencode("\0".join(paths))).hexdigest()[:32] if paths else ""


def _json_path(path: Path | str) -> str:
    """A file name need not be valid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()
