"""A second detector beside the workspace's: its run on the current photo, and both detectors' metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

from detviz.detectors import catalogue
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.head import Progress
from detviz.pipeline.trace import Replay
from detviz.workspace.dataset_run import DatasetRun
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.experiments.timing import Timing, loading_options
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Photo
from detviz.workspace.photo_matching import MatchedDetections, Objects, PhotoMatcher
from detviz.workspace.runner import Runner
from detviz.workspace.setup import Setup
from detviz.workspace.workspace import NOT_IN_FILE, STOPPED, Workspace

_LOAD, _TRACE = "second model", "second trace"


def usual_rival(runner: Runner | None) -> str:
    return runner.detector.rival if runner else catalogue.DEFAULT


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
        network, compute, cache = workspace.network, workspace.compute, workspace.dataset_run.cache
        self._run = DatasetRun(self._setup, network, compute, cache, changed, self._skip, automatic=False)
        self._shared = Derived(compute, _on_shared_photos, changed, Priority.NOW, reports=True)
        self._photo: Photo | None = None
        self._problem = ""
        workspace.subscribe(self._drop_outdated)

    @property
    def metrics(self) -> tuple[Metrics, Metrics] | None:
        """Both over the same photos: those that both have been through."""
        return self._shared.value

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
        self._unload()
        self.model, self._problem = model, ""
        load = partial(Runner.load, model, **loading_options(self._workspace))
        self._workspace.network.submit(
            _LOAD, load, self._take_runner, f"Loading {Path(model).name}", failed=self._obstruct
        )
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
        self._follow_dataset()

    @property
    def _is_working(self) -> bool:
        return any(map(self._workspace.network.has, (_LOAD, _TRACE)))

    def _drop_outdated(self, change: Change) -> None:
        if Change.WEIGHTS in change and self.runner and self.runner.changed_files():
            self._unload()  # for `update` to load again
        elif Change.WEIGHTS in change:
            self._run.plan_again()
        if Change.FILES in change:
            self._run.drop_outdated(self._workspace.versions)

    def _unload(self) -> None:
        self._workspace.network.cancel(_TRACE)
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
        assert self.runner is not None
        workspace, defaults = self._workspace, self.runner.detector.info.defaults
        return Setup(workspace.dataset, self.runner, None, defaults, workspace.scoring, self.confidence)

    def _skip(self, message: str) -> None:
        if not any(notice.endswith(message) for notice in self._workspace.notices):
            self._workspace.notify(f"Left out of the comparison: {message}")

    def _follow_dataset(self) -> None:
        workspace = self._workspace
        if self.runner and workspace.dataset_run.paused:
            self._run.pause()
        elif self.runner:
            self._run.resume()
        first, second = workspace.metrics, self._run.metrics
        if first is None or second is None or first.image_of.keys().isdisjoint(second.image_of):
            self._shared.forget()
        elif first.scoring == second.scoring and first.matches.labels.class_names == second.matches.labels.class_names:
            self._shared.ask(first, second, subject=(workspace.dataset, workspace.runner, self.runner))
        elif self.metrics and self.metrics[0].matches.labels.class_names != first.matches.labels.class_names:
            self._shared.forget()
