"""A second detector beside the workspace's: its run on the current photo, and both detectors' metrics."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path

from detviz.detectors import catalogue
from detviz.evaluation.scoring import Scoring
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Replay
from detviz.workspace.dataset_run import outdated_among, summarise
from detviz.workspace.events import Change
from detviz.workspace.experiments.timing import Timing, loading_options
from detviz.workspace.jobs import Priority
from detviz.workspace.latest import Latest
from detviz.workspace.metrics import CandidatePool, Metrics
from detviz.workspace.open_dataset import Dataset, Photo
from detviz.workspace.photo_matching import MatchedDetections, Objects, PhotoMatcher
from detviz.workspace.runner import Runner
from detviz.workspace.summaries import Summary, Upstream
from detviz.workspace.workspace import NOT_IN_FILE, STOPPED, Workspace

_LOAD, _TRACE, _SURVEY = "second model", "second trace", "second survey"
_SECONDS_BETWEEN_FIGURES = 0.5


def usual_rival(runner: Runner | None) -> str:
    return runner.detector.rival if runner else catalogue.DEFAULT


@dataclass(frozen=True, eq=False)
class Side:
    """What one detector made of the current photo."""

    title: str
    matched: MatchedDetections | None
    objects: Objects | None
    confidence: float
    obstacle: str


class Comparison:
    """The second detector keeps its own default thresholds. It works only while `update` is being called."""

    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self.model: str | PathLike[str] | None = None
        self.runner: Runner | None = None
        self.replay: Replay | None = None
        self.confidence = 0.5
        self.timing = Timing(workspace, changed)
        self._workspace, self._changed = workspace, changed
        self._matcher = PhotoMatcher()
        self._metrics = Latest[tuple[Metrics, Metrics]](workspace.compute, changed)
        self._summaries: dict[Hashable, Summary | None] = {}
        """None for a photo that could not be run."""
        self._waiting: deque[Hashable] = deque()
        self._photo: Photo | None = None
        self._problem = ""
        self._pools: Callable[[], tuple[CandidatePool | None, CandidatePool]] | None = None
        self._pooled: tuple[object, ...] = ()
        self._pooled_at = 0.0
        workspace.subscribe(self._drop_outdated)

    @property
    def metrics(self) -> tuple[Metrics, Metrics] | None:
        """Both over the same photos: those that both have been through."""
        return self._metrics.value

    @property
    def sides(self) -> tuple[Side, Side]:
        workspace, photo, runner = self._workspace, self._workspace.photo, self.runner
        file, model = workspace.dataset.detections_file, workspace.model
        title = model.title if model else file.path.name if file else "No detector"
        obstacle = NOT_IN_FILE if photo and workspace.shows_file and not workspace.matched else workspace.obstacle
        first = Side(title, workspace.matched, workspace.objects, workspace.confidence, obstacle)
        objects = matched = None
        if photo and runner:
            objects = self._matcher.objects(workspace.dataset, photo.key, runner.detector.info)
            if self.replay and photo is self._photo:
                matched = self._matcher.matched(workspace.dataset, photo.key, self.replay, workspace.scoring)
        waiting = self._is_working or photo is None
        obstacle = self._problem or ("" if matched or waiting else STOPPED)
        return first, Side(runner.detector.info.title if runner else "", matched, objects, self.confidence, obstacle)

    def choose(self, model: str | PathLike[str]) -> None:
        network = self._workspace.network
        for job in (_TRACE, _SURVEY):
            network.cancel(job)
        self.model, self.runner, self.replay, self._photo, self._problem = model, None, None, None, ""
        self._summaries, self._waiting = {}, deque()
        load = partial(Runner.load, model, **loading_options(self._workspace))
        network.submit(_LOAD, load, self._take_runner, f"Loading {Path(model).name}", failed=self._obstruct)
        self._changed()

    def update(self) -> None:
        workspace = self._workspace
        # Work that was stopped starts again, even if that and the resuming happened between two updates.
        is_free = not (workspace.dataset_run.paused or self._problem or self._is_working)
        if is_free and self.model and not self.runner:
            self.choose(self.model)
        if self.runner and (workspace.photo is not self._photo or (is_free and not self.replay)):
            self._trace(self.runner, workspace.photo)
        self.timing.follow(self.runner)
        self._survey()
        self._refigure()

    @property
    def _is_working(self) -> bool:
        return any(map(self._workspace.network.has, (_LOAD, _TRACE)))

    def _drop_outdated(self, change: Change) -> None:
        if Change.WEIGHTS in change and self.runner and self.runner.changed_files():
            self.runner, self.replay, self._summaries = None, None, {}  # for `update` to load again
            self._workspace.network.cancel(_TRACE)
            self._workspace.network.cancel(_SURVEY)
        for key in outdated_among(self._summaries, self._workspace) if Change.FILES in change else ():
            del self._summaries[key]
            self._pooled = ()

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

    def _known_to_first(self) -> list[Hashable]:
        """The labelled photos that the workspace has results for."""
        workspace = self._workspace
        if workspace.shows_file:
            return [key for key in workspace.dataset.image_of if isinstance(key, Path)]
        return list(workspace.dataset_run.summaries)

    def _survey(self) -> None:
        """Follow the first detector through the photos, one at a time."""
        workspace, runner = self._workspace, self.runner
        if runner is None or workspace.dataset_run.paused or workspace.network.has(_SURVEY):
            return
        dataset, info = workspace.dataset, runner.detector.info
        while self._waiting and (self._waiting[0] in self._summaries or self._waiting[0] not in dataset.image_of):
            self._waiting.popleft()
        self._waiting = self._waiting or deque(key for key in self._known_to_first() if key not in self._summaries)
        if self._waiting:
            key, upstream = self._waiting[0], Upstream.of(info, runner.fingerprint, None, info.defaults)
            entry = dataset.photos[dataset.index_of[key]]
            work = partial(summarise, runner, workspace.dataset_run.cache, entry, upstream, dataset=dataset)
            take, skip = partial(self._take_summary, key), partial(self._skip, key)
            workspace.network.submit(_SURVEY, work, take, priority=Priority.LATER, failed=skip)

    def _take_summary(self, key: Hashable, summary: Summary | None) -> None:
        self._summaries[key] = summary
        self._changed()

    def _skip(self, key: Hashable, message: str) -> None:
        self._workspace.notify(f"Left out of the comparison: {message}")
        self._take_summary(key, None)

    def _refigure(self) -> None:
        workspace, runner = self._workspace, self.runner
        dataset, settings, scoring = workspace.dataset, workspace.settings, workspace.scoring
        subject = dataset, workspace.runner, runner
        state = *subject, workspace.dataset_run.pool, len(self._summaries)
        resting = workspace.network.has(_SURVEY) and (
            self._metrics.busy or time.monotonic() < self._pooled_at + _SECONDS_BETWEEN_FIGURES
        )
        if state != self._pooled and not (resting and self._pools and subject == self._pooled[:3]):
            self._pooled, self._pooled_at, self._pools = state, time.monotonic(), self._pooler(dataset)
        if (pools := self._pools) is None or runner is None:
            self._metrics.forget()
            return

        def work(_: Progress) -> tuple[Metrics, Metrics]:
            first, second = pools()
            if first:
                results = first.results(settings)
            else:
                assert dataset.results is not None
                results = dataset.results.subset([dataset.image_of[entry.path] for entry in second.labels.images])
            return Metrics.of(second.labels, results, scoring), self._second_figures(second, runner, scoring)

        self._metrics.ask(subject, (pools, settings, scoring), work)

    @remember_last
    def _second_figures(self, pool: CandidatePool, runner: Runner, scoring: Scoring) -> Metrics:
        return Metrics.of(pool.labels, pool.results(runner.detector.info.defaults), scoring)

    def _pooler(self, dataset: Dataset) -> Callable[[], tuple[CandidatePool | None, CandidatePool]] | None:
        """Takes the summaries of the shared photos as they are now, for the worker to pool once."""
        model, dataset_run = self._workspace.model, self._workspace.dataset_run
        second = {key: summary for key in self._known_to_first() if (summary := self._summaries.get(key))}
        if not second or self.runner is None:
            return None
        first, rival = {key: dataset_run.summaries[key] for key in second} if model else {}, self.runner.detector.info
        return cache(
            lambda: (CandidatePool(dataset, model, first) if model else None, CandidatePool(dataset, rival, second))
        )
