"""A second run beside the workspace's: its detections on the current photo, and both runs' metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.photo_names import distinct_endings
from detviz.detectors import catalogue
from detviz.errors import InputError
from detviz.evaluation.comparison import DEFAULT_CONFIDENCE
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.head import Progress
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Replay
from detviz.workspace.dataset_run import DatasetRun
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.experiments.timing import Timing, loading_options
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Dataset, Photo
from detviz.workspace.photo_matching import MatchedDetections, Objects, PhotoMatcher
from detviz.workspace.request import DetectionsFile
from detviz.workspace.runner import Runner
from detviz.workspace.setup import Setup
from detviz.workspace.workspace import NOT_IN_FILE, STOPPED, Workspace

_LOAD, _TRACE = "second model", "second trace"
_UNCHOSEN = "Choose run B at the right: a model, or a file of detections."


Source = str | Path | DetectionsFile | Runner
"""A model's name or file, a file of detections, or the workspace's own detector."""


def usual_rival(workspace: Workspace) -> Source | None:
    """One that knows the first run's classes."""
    dataset, runner = workspace.dataset, workspace.runner
    others = [file for file in dataset.detection_sets if runner or file != dataset.detections_file]
    if others or not (runner or dataset.results is not None):
        return next(iter(others), None)
    names = runner.detector.info.class_names if runner else () if dataset.labels is None else dataset.labels.class_names
    shared = np.count_nonzero(match_classes(catalogue.BUNDLED_CLASSES, names).targets >= 0)
    if shared >= min(len(names) / 2, len(catalogue.BUNDLED_CLASSES)):
        return runner.detector.rival if runner else catalogue.DEFAULT
    return runner


def _with_file(dataset: Dataset, file: DetectionsFile, _: Progress) -> Dataset:
    if dataset.labels is None:
        raise InputError(f"{file.path.name} needs the labels of its photos. Drop those here.")
    return dataset.with_detections(file).prepared()


def _on_shared_photos(first: Metrics, second: Metrics, _: Progress) -> tuple[Metrics, Metrics]:
    return first.on_photos_of(second), second.on_photos_of(first)


@dataclass(frozen=True, eq=False)
class Side:
    """What one detector made of the current photo."""

    title: str
    matched: MatchedDetections | None
    objects: Objects | None
    confidence: float
    obstacle: str


class SecondRun:
    """A second detector keeps its own default thresholds. It works only while `update` is being called."""

    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self.source: Source | None = None
        self.runner: Runner | None = None
        self.replay: Replay | None = None
        self.confidence = 0.5
        self.timing = Timing(workspace, changed)
        self._workspace, self._changed = workspace, changed
        self._matcher = PhotoMatcher()
        network, compute, cache = workspace.network, workspace.compute, workspace.dataset_run.cache
        self._run = DatasetRun(self._setup, network, compute, cache, changed, self._skip, automatic=False)
        self._shared = Derived(compute, _on_shared_photos, changed, Priority.NOW, reports=True)
        self._file: Derived[Dataset] = Derived(workspace.files, _with_file, changed)
        self._photo: Photo | None = None
        self._problem = ""
        workspace.subscribe(self._drop_outdated)

    @property
    def metrics(self) -> tuple[Metrics, Metrics] | None:
        """Both over the same photos: those that both have been through."""
        return self._shared.value

    @property
    def dataset(self) -> Dataset:
        """The workspace's, with this run's file of detections if it is one."""
        return self._file.value or self._workspace.dataset

    @property
    def is_ready(self) -> bool:
        return bool(self.runner or self._file.value)

    @property
    def is_a_former_first(self) -> bool:
        """Whether it was chosen as the workspace's own detector, which is another now."""
        return isinstance(self.source, Runner) and self.source is not self._workspace.runner

    def name_of(self, source: Source) -> str:
        """A file's is long enough to tell it from the first run's."""
        if isinstance(source, Runner | str):
            return source if isinstance(source, str) else f"{source.detector.info.title} at its defaults"
        path = source if isinstance(source, Path) else source.path
        return distinct_endings([path, *filter(None, [self._first_path])])[0]

    @property
    def _first_path(self) -> Path | None:
        runner, file = self._workspace.runner, self._workspace.dataset.detections_file
        return runner.path if runner else file.path if file else None

    def _titles(self) -> tuple[str, str]:
        source, model, own = self.source, self._workspace.model, self._first_path
        first = model.title if model else own.name if own else "No detector"
        if isinstance(source, Path | DetectionsFile):
            path = source if isinstance(source, Path) else source.path
            return distinct_endings([own, path])[0] if own else first, self.name_of(source)
        if isinstance(source, Runner):
            return first, self.name_of(source)
        return first, self.runner.detector.info.title if self.runner else ""

    @property
    def sides(self) -> tuple[Side, Side]:
        workspace, photo, runner = self._workspace, self._workspace.photo, self.runner
        title, own_title = self._titles()
        obstacle = NOT_IN_FILE if photo and workspace.shows_file and not workspace.matched else workspace.obstacle
        first = Side(title, workspace.matched, workspace.objects, workspace.confidence, obstacle)
        objects = matched = None
        if photo and runner:
            objects = self._matcher.objects(workspace.dataset, photo.key, runner.detector.info)
            if self.replay and photo is self._photo:
                matched = self._matcher.matched(workspace.dataset, photo.key, self.replay, workspace.scoring)
        elif photo and (dataset := self._file.value):
            objects = self._matcher.objects(dataset, photo.key, None)
            matched = self._matcher.matched(dataset, photo.key, None, workspace.scoring)
        waiting = self._is_working or self._file.busy or photo is None
        absence = _UNCHOSEN if self.source is None else NOT_IN_FILE if self._file.value else STOPPED
        obstacle = self._problem or self._file.problem or ("" if matched or waiting else absence)
        return first, Side(own_title, matched, objects, self.confidence, obstacle)

    def choose(self, source: Source | None) -> None:
        self._unload()
        self.source, self._problem, self.confidence = source, "", DEFAULT_CONFIDENCE
        if isinstance(source, Runner):
            self._take_runner(source)
        elif isinstance(source, str | Path):
            load = partial(Runner.load, source, **loading_options(self._workspace))
            title = f"Loading {Path(source).name}"
            self._workspace.network.submit(_LOAD, load, self._take_runner, title, failed=self._obstruct)
        self._changed()

    def update(self) -> None:
        workspace = self._workspace
        # Work that was stopped starts again, even if that and the resuming happened between two updates.
        is_free = not (workspace.dataset_run.paused or self._problem or self._is_working)
        if isinstance(self.source, DetectionsFile):
            self._file.ask(workspace.dataset, self.source, subject=workspace.dataset.index_of)
        elif is_free and self.source and not self.runner:
            self.choose(self.source)
        if self.runner and (workspace.photo is not self._photo or (is_free and not self.replay)):
            self._trace(self.runner, workspace.photo)
        self.timing.follow(self.runner)
        self._follow_dataset()

    @property
    def _is_working(self) -> bool:
        return any(map(self._workspace.network.has, (_LOAD, _TRACE)))

    def _drop_outdated(self, change: Change) -> None:
        if Change.WEIGHTS in change and (self._file.value or (self.runner and self.runner.changed_files())):
            self._unload()  # for `update` to load again
        elif Change.WEIGHTS in change:
            self._run.plan_again()
        if Change.FILES in change:
            self._run.drop_outdated(self._workspace.versions)

    def _unload(self) -> None:
        for job in _LOAD, _TRACE:
            self._workspace.network.cancel(job)
        self._file.forget()
        self._shared.forget()
        self._run.forget()
        self.runner, self.replay, self._photo = None, None, None

    def _take_runner(self, runner: Runner) -> None:
        self.runner, self.confidence = runner, runner.detector.info.confidence
        self._changed()

    def _obstruct(self, message: str) -> None:
        self._problem = message
        self._changed()

    def _trace(self, runner: Runner, photo: Photo | None) -> None:
        self._workspace.network.cancel(_TRACE)
        self._photo, self.replay, self._problem = photo, None, ""
        if photo and photo.pixels is None:
            self._problem = f"{photo.entry.name} was not found, so no detector can run on it."
        elif photo:
            self._workspace.network.submit(
                _TRACE,
                lambda progress: runner.trace(photo.entry, None, progress, photo).replay(),
                self._take_replay,
                f"Running {runner.detector.info.title} on {photo.entry.name}",
                failed=self._obstruct,
            )

    def _take_replay(self, replay: Replay) -> None:
        self.replay = replay
        self._changed()

    def _setup(self) -> Setup:
        defaults = self.runner.detector.info.defaults if self.runner else Settings()
        own = {"runner": self.runner, "input_size": None, "settings": defaults, "confidence": self.confidence}
        return self._workspace.setup._replace(dataset=self.dataset, **own)  # type: ignore[arg-type]

    def _skip(self, message: str) -> None:
        if not any(notice.endswith(message) for notice in self._workspace.notices):
            self._workspace.notify(f"Left out of the comparison: {message}")

    def _follow_dataset(self) -> None:
        workspace = self._workspace
        if self.runner and workspace.dataset_run.paused:
            self._run.pause()
        elif self.is_ready:
            self._run.resume()
        first, second = workspace.metrics, self._run.metrics
        if first is None or second is None or first.image_of.keys().isdisjoint(second.image_of):
            self._shared.forget()
        elif first.scoring == second.scoring and first.matches.labels.class_names == second.matches.labels.class_names:
            self._shared.ask(first, second, subject=(workspace.dataset, workspace.runner, self.source))
        elif self.metrics and self.metrics[0].matches.labels.class_names != first.matches.labels.class_names:
            self._shared.forget()
