"""Speed against accuracy: every detector at hand, measured on the same few labelled photos."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.tables import Labels
from detviz.detectors.catalogue import BUNDLED, BUNDLED_CLASSES
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring, as_results
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.workspace.experiments.timing import loading_options
from detviz.workspace.jobs import Priority
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import Workspace

MOST_PHOTOS = 30


class Point(NamedTuple):
    name: str
    seconds: float  # the median photo's
    mean_ap: float


class _Measurement:
    """It keeps what it has done, since a job that gives way to the photo on show is started again."""

    def __init__(self, load: Callable[[Progress], Runner], labels: Labels, scoring: Scoring) -> None:
        self._load, self._labels, self._scoring = load, labels, scoring
        self._runner: Runner | None = None
        self._done: list[tuple[float, Detections]] = []

    def __call__(self, progress: Progress) -> Point:
        self._runner = self._runner or self._load(progress)
        detector, images = self._runner.detector, self._labels.images
        for image in images[len(self._done) :]:
            progress(len(self._done) / len(images))
            trace = detector.trace(image.path or "")
            self._done.append((sum(trace.timings.values()), trace.replay().detections))
        seconds, found = zip(*self._done, strict=True)
        image_index = np.repeat(np.arange(len(found)), list(map(len, found)))
        mapping = match_classes(detector.info.class_names, self._labels.class_names)
        results, _ = as_results(image_index, Detections.joined(found), mapping)
        mean_ap = Metrics.of(self._labels, results, self._scoring).curves.mean_ap
        return Point(detector.info.title, float(np.median(seconds)), mean_ap)


class Tradeoff:
    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self.points: dict[str, Point] = {}
        self.photos = 0
        self.scoring = workspace.scoring
        self._workspace, self._changed = workspace, changed
        self._jobs: list[str] = []

    @property
    def is_busy(self) -> bool:
        return any(map(self._workspace.network.has, self._jobs))

    def forget(self) -> None:
        while self._jobs:
            self._workspace.network.cancel(self._jobs.pop())
        self.points = {}

    def measure(self, second: Runner | None) -> None:
        """The two runs' detectors, and the bundled ones if they know any of the classes. Each at its defaults."""
        self.forget()
        workspace, dataset = self._workspace, self._workspace.dataset
        if dataset.labels is None or not (photos := dataset.labelled_photos):
            return
        spread = photos[:: -(-len(photos) // MOST_PHOTOS)]
        labels = dataset.labels.subset([dataset.image_of[entry.key] for entry in spread])
        self.photos, self.scoring = len(spread), workspace.scoring
        loads: dict[str, Callable[[Progress], Runner]] = {}
        if (match_classes(BUNDLED_CLASSES, labels.class_names).targets >= 0).any():
            options = loading_options(workspace)
            loads = {each.title: partial(Runner.load, each.name, **options) for each in reversed(BUNDLED.values())}
        for runner in filter(None, (workspace.runner, second)):
            loads[runner.detector.info.title] = partial(lambda runner, _: runner, runner)
        for name, load in loads.items():
            self._jobs.append(job := f"tradeoff {name}")
            work = _Measurement(load, labels, self.scoring)
            workspace.network.submit(job, work, self._take, f"Measuring {name}", Priority.SOON)
        self._changed()

    def _take(self, point: Point) -> None:
        self.points = self.points | {point.name: point}
        self._changed()
