"""A loaded detector and its most recent traces. Used from the network's thread, but for `cached`."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from copy import copy
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from detviz.datasets.images import read_image
from detviz.datasets.tables import ImageEntry
from detviz.detectors.base import Detector
from detviz.detectors.libraries import open_torchs_libraries
from detviz.detectors.model_files import model_files
from detviz.detectors.prompts import prompted
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.pipeline.trace import Trace
from detviz.process import making_lasting_objects
from detviz.workspace.open_dataset import Photo, version_of
from detviz.workspace.warming import warming_up

_TRIAL_SIDE = 160  # large enough for every kind of convolution to come into use
_MOST_TRACES = 8
_MOST_BYTES = 400 << 20


def _weight(trace: Trace) -> int:
    outputs = trace.queries.nbytes if trace.queries else trace.dense.logits.nbytes if trace.dense else 0
    return sum(level.features.nbytes for level in trace.levels) + outputs + trace.input_pixels.nbytes


def _content(photo: Photo) -> Hashable:
    """An altered photo's trace must never be taken for that of its file."""
    return (photo.version, photo.alterations) if photo.alterations else photo.version


def _version_if_any(file: Path) -> Hashable:
    with suppress(InputError):
        return version_of(file)
    return None


@cache
def _loading() -> ModuleType:
    """On the network's thread, so that the window does not wait for torch."""
    open_torchs_libraries()
    with making_lasting_objects():
        return import_module("detviz.detectors.loading")


class Runner:
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.fingerprint = detector.fingerprint
        self.path: Path | None = None
        """The file or folder that it was loaded from."""
        self._files: dict[Path, Hashable] = {}
        self._traces: OrderedDict[Hashable, Trace] = OrderedDict()
        self._by_tile: dict[int | None, Runner] = {detector.info.tile: self}

    @classmethod
    def load(
        cls, model: str | PathLike[str] | Detector, progress: Progress, prompt: str | None = None, **options: Any
    ) -> Self:
        files = {file: _version_if_any(file) for file in model_files(model)}  # first, as training may be writing them
        with warming_up():
            detector = (
                model if isinstance(model, Detector) else _loading().load_detector(model, progress=progress, **options)
            )
            detector = detector if prompt is None else prompted(detector, prompt)
            # A first run loads kernels and packs weights, which would otherwise pass for the first photo's time.
            size = _TRIAL_SIDE if detector.info.input_parameter else None
            detector.trace(np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8), size)
        runner = cls(detector)
        runner._files = files
        if isinstance(model, str | PathLike) and Path(model).exists():
            runner.path = Path(model).absolute()
        return runner

    def prompted(self, phrases: tuple[str, ...], photo: Photo | None) -> Self:
        """With other phrases, and with the trace of a photo that needs no new pass. Any thread may ask."""
        runner = type(self)(prompted(self.detector, phrases))
        runner._files = self._files
        if photo and (earlier := self.cached(photo, None)):
            runner.trace(photo.entry, earlier.model.input_size, lambda _: None, photo)
        return runner

    def tiled(self, tile: int | None) -> "Runner":
        """The runner of the same detector in tiles, or for None on whole photos. All share one store of traces."""
        if tile not in self._by_tile:
            runner = copy(self)
            runner.detector = self.detector.tiled(tile)
            runner.fingerprint = runner.detector.fingerprint
            self._by_tile.setdefault(tile, runner)
        return self._by_tile[tile]

    def changed_files(self) -> list[Path]:
        """Those of the detector that have been written since it was loaded. Any thread may ask."""
        return [file for file, version in self._files.items() if _version_if_any(file) != version]

    def cached(self, photo: Photo, input_size: int | None) -> Trace | None:
        return self._traces.get(self._key(_content(photo), input_size))

    def trace(
        self,
        entry: ImageEntry,
        input_size: int | None,
        progress: Progress,
        photo: Photo | None = None,
        keep: bool = True,
    ) -> Trace:
        """Of the `photo` as it was decoded, or else of the file. Without `keep`, a new trace displaces no other."""
        assert entry.path is not None
        key = self._key(_content(photo) if photo else version_of(entry.path), input_size)
        if (trace := self._traces.get(key)) is None:
            pixels = read_image(entry.path) if photo is None or photo.pixels is None else photo.pixels
            try:
                trace = self._traces[key] = self.detector.trace(pixels, input_size, progress)
            except InputError as error:
                raise InputError(f"{entry.path}: {error}") from error
            self._traces.move_to_end(key, last=keep)
        elif keep:
            self._traces.move_to_end(key)
        while len(self._traces) > _MOST_TRACES or (
            len(self._traces) > 2 and sum(map(_weight, self._traces.values())) > _MOST_BYTES
        ):
            self._traces.popitem(last=False)
        return trace

    def _key(self, version: Hashable, input_size: int | None) -> Hashable:
        return version, input_size or self.detector.info.input_size, self.detector.info.tile
