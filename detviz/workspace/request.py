"""What the user asks to have opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detviz.datasets.reading import Reading


@dataclass(frozen=True)
class Request:
    """`labels` and `detections` are paths that the user has named as such; `paths` may hold anything."""

    paths: Sequence[Path] = ()
    labels: Path | None = None
    detections: Path | None = None
    reading: Reading = field(default_factory=Reading)
    relabel: Mapping[str, Any] | None = None
    """First read the open photos' labels again, with these changes to how they were read."""
    is_alone: bool = False
    """Close what is open."""

    def __bool__(self) -> bool:
        return bool(self.paths or self.labels or self.detections or self.relabel is not None)


@dataclass(frozen=True)
class DetectionsFile:
    path: Path
    reading: Reading = field(default_factory=Reading)

    @property
    def request(self) -> Request:
        return Request(detections=self.path, reading=self.reading)
