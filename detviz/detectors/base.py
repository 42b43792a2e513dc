"""What a detector is, to the rest of detviz. Imports no torch."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from detviz.datasets.images import read_image
from detviz.detectors import catalogue
from detviz.detectors.assumptions import Assumed
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.tiling import tiled_model, trace_tiles
from detviz.pipeline.trace import Trace


class Detector(ABC):
    """It describes itself in `info`, and records a photo in `run`. What else it may offer is in `capabilities.py`."""

    info: ModelInfo
    device: object = "cpu"
    precision = "float32"
    assumptions: Assumed | None = None
    """What was taken for granted about a model's file that does not record it."""
    notes: tuple[str, ...] = ()
    """Any other guess that loading had to make, as sentences for the user."""
    rival = catalogue.DEFAULT
    """The catalogue's name of the detector that is one idea away, to compare it with."""

    def trace(
        self,
        image: str | PathLike[str] | np.ndarray,
        input_size: int | None = None,
        progress: Progress | None = None,
        *,
        tile: int | None = None,
    ) -> Trace:
        """Run on a photo, a path or an H×W×3 uint8 RGB array, at the model's own input size unless one is given.

        With `tile`, it runs on overlapping squares of that many pixels and on the whole photo, and merges their boxes.
        """
        if tile is not None:
            return self.tiled(tile).trace(image, input_size, progress)
        if self.info.input_parameter is None and input_size not in (None, self.info.input_size):
            fixed = f"an input size of {self.info.input_size} only" if self.info.input_size else "the photo as it is"
            raise InputError(f"{self.info.title} takes {fixed}, not {input_size}")
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise InputError(f"expected an H×W×3 uint8 RGB array, got {pixels.dtype} of shape {pixels.shape}")
        try:
            return self.run(pixels, input_size or self.info.input_size, progress)
        except InputError as error:
            if pixels is image:
                raise
            raise InputError(f"{image}: {error}") from error

    def tiled(self, tile: int | None) -> "Detector":
        """The same detector, run on tiles of that many pixels, or for None on whole photos."""
        return self if tile is None else _Tiled(self, tile)

    @abstractmethod
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        """Record one pass over H×W×3 uint8 RGB pixels, which `trace` has checked."""

    @cached_property
    def fingerprint(self) -> Hashable:
        """Equal for two detectors only if they give the same results.

        Only a string promises that across processes, so only then are results cached on disk.
        """
        return uuid.uuid4()


class _Tiled(Detector):
    def __init__(self, whole: Detector, tile: int) -> None:
        self.info, self._whole = tiled_model(whole.info, tile), whole
        self.device, self.precision, self.rival = whole.device, whole.precision, whole.rival
        self.assumptions, self.notes = whole.assumptions, whole.notes

    def tiled(self, tile: int | None) -> Detector:
        return self._whole.tiled(tile)

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        return trace_tiles(self.info, pixels, lambda part, told: self._whole.run(part, input_size, told), progress)

    @cached_property
    def fingerprint(self) -> Hashable:
        whole = self._whole.fingerprint
        return f"{whole} in tiles of {self.info.tile}" if isinstance(whole, str) else (whole, self.info.tile)


class Stopwatch:
    def __init__(self, wait: Callable[[], object] = lambda: None) -> None:
        """`wait` returns once a device has done the work that was queued on it."""
        self.laps: dict[str, float] = {}
        self._wait = wait
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        """Record the seconds since the last lap."""
        self._wait()
        now = time.perf_counter()
        self.laps[name], self._last = now - self._last, now
