"""Detectors' measured times on the current photo. All run on the network's thread, so never two at once."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from detviz.detectors.catalogue import BUNDLED
from detviz.pipeline.head import Progress
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Photo
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import Workspace

_WORTH_REPEATING = 3.0
_SECONDS_TO_SETTLE = 0.3
_Key = tuple[Hashable, int | None]
"""A detector's fingerprint, and any input size of the user's."""


class TimedRun(NamedTuple):
    name: str
    laps: Mapping[str, float]
    """Seconds by step, in order."""

    @property
    def seconds(self) -> float:
        return sum(self.laps.values())


def loading_options(workspace: Workspace) -> dict[str, Any]:
    """What makes another detector's times comparable with the workspace's."""
    runner = workspace.runner
    return {"device": runner.detector.device, "precision": runner.detector.precision} if runner else {}


def measure(
    runner: Runner, input_size: int | None, first: TimedRun | None, pixels: np.ndarray, progress: Progress
) -> tuple[_Key, TimedRun]:
    """A network's first run also sets it up, so a short run is repeated and the quicker one counts."""

    def run() -> TimedRun:
        progress(0)
        return TimedRun(_name(runner, input_size), runner.detector.trace(pixels, input_size, progress).timings)

    best = first or run()
    if best.seconds < _WORTH_REPEATING:
        best = min(best, run(), key=lambda each: each.seconds)
    return (runner.fingerprint, input_size), best


class Timing:
    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self._workspace, self._changed = workspace, changed
        self._photo: Photo | None = None
        self._options: dict[str, Any] = {}
        self._compared: dict[_Key, Runner] = {}
        self._runs: dict[_Key, TimedRun] = {}
        self._jobs: set[str] = set()

    @property
    def runs(self) -> list[TimedRun]:
        """Slowest first."""
        return sorted(self._runs.values(), key=lambda run: -run.seconds)

    @property
    def compared(self) -> list[TimedRun]:
        """Those of the two detectors on show."""
        return [run for run in self.runs if run in map(self._runs.get, self._compared)]

    def follow(self, second: Runner | None) -> None:
        """Take the times of the runs that are on show, and drop those of another photo."""
        workspace, photo = self._workspace, self._workspace.photo
        if (photo, loading_options(workspace)) != (self._photo, self._options):
            self._photo, self._options, self._runs = photo, loading_options(workspace), {}
            while self._jobs:
                workspace.network.cancel(self._jobs.pop())
        sides = (workspace.runner, workspace.input_size), (second, None)
        self._compared = {(runner.fingerprint, size): runner for runner, size in sides if runner}
        for key, runner in self._compared.items():
            if photo and key not in self._runs and (trace := runner.cached(photo, key[1])):
                self._runs[key] = TimedRun(_name(runner, key[1]), trace.timings)
                self._submit(f"timing {key}", partial(measure, runner, key[1], self._runs[key]))

    def again(self) -> None:
        for key, runner in self._compared.items():
            self._submit(f"timing {key}", partial(measure, runner, key[1], None), _name(runner, key[1]))

    def all_bundled(self) -> None:
        for entry in reversed(BUNDLED.values()):
            self._submit(f"timing {entry.name}", partial(_measure_bundled, entry.name, self._options), entry.title)

    def _submit(self, job: str, work: Callable[[np.ndarray, Progress], tuple[_Key, TimedRun]], name: str = "") -> None:
        """Without a name, it is a quiet repeat that waits until the user stays on the photo."""
        if self._photo and self._photo.pixels is not None:
            self._jobs.add(job)
            title, delay = (f"Timing {name}", 0.0) if name else ("", _SECONDS_TO_SETTLE)
            work_here = partial(work, self._photo.pixels)
            self._workspace.network.submit(job, work_here, self._take, title, Priority.SOON, delay=delay)

    def _take(self, measured: tuple[_Key, TimedRun]) -> None:
        self._runs.update([measured])
        self._changed()


def _measure_bundled(
    name: str, options: dict[str, Any], pixels: np.ndarray, progress: Progress
) -> tuple[_Key, TimedRun]:
    return measure(Runner.load(name, progress, **options), None, None, pixels, progress)


def _name(runner: Runner, input_size: int | None) -> str:
    info = runner.detector.info
    return info.title + (f" at {input_size}" if input_size else "") + " in tiles" * bool(info.tile)
