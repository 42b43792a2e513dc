"""The detector's way through the labelled photos, and the metrics that grow from it."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from detviz.datasets.splits import one_split
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.explain.coverage import LabelledBoxes, keys_by_image
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import Postprocess
from detviz.workspace.events import Change
from detviz.workspace.jobs import Priority
from detviz.workspace.metrics import CandidatePool, Metrics
from detviz.workspace.open_dataset import Dataset, version_of
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.runner import Runner
from detviz.workspace.summaries import Summary, SummaryCache, Upstream

if TYPE_CHECKING:
    from detviz.workspace.workspace import Workspace

# While photos come in, metrics are worked out again only this many times their own cost apart.
_REST = 8
_FRAME, _MANY = 0.02, 500


def summarise(
    runner: Runner,
    stored: SummaryCache,
    entry: ImageEntry,
    upstream: Upstream,
    progress: Progress,
    dataset: Dataset | None = None,
) -> Summary:
    """With the `dataset` that labels the photo, the summary also holds what explains its misses."""
    assert entry.path is not None
    version, file, labelled = version_of(entry.path), stored.file_for(entry.path, upstream), None
    if dataset and dataset.labels is not None:
        rows = dataset.labels.rows_of(dataset.image_of[entry.path])
        labelled = LabelledBoxes.of(dataset.labels, class_mapping(dataset, runner.detector.info), rows)
    summary = stored.read(file, upstream)
    if summary is None or (labelled and not summary.knows(labelled.packed.tobytes())):
        trace = runner.trace(entry, upstream.input_size, progress, keep=False)
        summary = Summary.of(trace.replay(upstream.settings, progress=progress), upstream, labelled)
        stored.write(file, summary)
    return replace(summary, version=version)


def outdated_among(summaries: Mapping[Hashable, Summary | None], workspace: "Workspace") -> list[Hashable]:
    """By the files that the workspace looked at last. None stands for a photo that could not be run."""
    return [
        key
        for key, version in workspace.versions.items()
        if key in summaries and ((summary := summaries[key]) is None or summary.version != version)
    ]


class DatasetRun:
    def __init__(self, workspace: "Workspace") -> None:
        self.metrics: Metrics | None = None
        self.pool: CandidatePool | None = None
        """The candidates behind `metrics`, where those come from a detector."""
        self.summaries: dict[Hashable, Summary] = {}
        self.cache = SummaryCache()
        self.paused = False
        self.total = 0
        self._workspace = workspace
        self._plan: tuple[Dataset, Upstream | None] | None = None
        self._waiting: deque[ImageEntry] = deque()
        self._upstreams: set[Upstream] = set()
        self._outdated = 0
        self._version = 0
        self._rest_until = 0.0
        self._asked: object = None

    @property
    def remaining(self) -> int:
        return len(self._waiting)

    @property
    def stale(self) -> bool:
        """Whether the metrics still hold photos that were run at earlier settings."""
        return self._outdated > 0

    @property
    def upstream(self) -> Upstream | None:
        workspace = self._workspace
        if (runner := workspace.runner) is None:
            return None
        return Upstream.of(runner.detector.info, runner.fingerprint, workspace.input_size, workspace.settings)

    def forget(self) -> None:
        self._workspace.compute.cancel("figures")
        self.summaries, self._plan, self.paused, self._outdated = {}, None, False, 0
        self._version, self._asked = self._version + 1, None
        self._take_figures((None, None, 0))

    def pause(self) -> None:
        self.paused = True
        self._workspace.network.cancel("survey")
        self._refigure()

    def resume(self) -> None:
        self.paused = False
        self._continue()

    def update(self) -> None:
        """Follow a change of photos, labels or thresholds."""
        dataset, upstream = self._workspace.dataset, self.upstream
        if self._plan != (dataset, upstream):
            if self._plan is None or self._plan[0].image_of is not dataset.image_of:
                self.summaries = {key: summary for key, summary in self.summaries.items() if key in dataset.image_of}
            self._plan = dataset, upstream
            entries, current = dataset.labelled_photos if upstream else (), self._made_at(upstream)
            done = self._knowing_labels(dataset, current)
            self._outdated, self.total = len(self.summaries) - len(current), len(entries)
            self._waiting = deque((entry for entry in entries if entry.path not in done) if done else entries)
            self._workspace.network.cancel("survey")
            self._continue()
        self._refigure()

    def frame_is_drawn(self) -> None:
        """The gap before the next frame is the time to work out the metrics."""
        self._workspace.compute.hurry("figures")

    def drop_outdated(self) -> None:
        """Run again the photos whose files have been overwritten since."""
        if outdated := outdated_among(self.summaries, self._workspace):
            for key in outdated:
                del self.summaries[key]
            self._version += 1
            self.plan_again()

    def plan_again(self) -> None:
        """Which also gives the photos that were left out another try."""
        self._plan = None
        self.update()

    def _made_at(self, upstream: Upstream | None) -> dict[Hashable, Summary]:
        if upstream not in self._upstreams:  # as at most moves of a drag, which have no time to go through them
            return {}
        return {key: summary for key, summary in self.summaries.items() if summary.upstream == upstream}

    def _knowing_labels(self, dataset: Dataset, summaries: dict[Hashable, Summary]) -> set[Hashable]:
        """A photo whose labels were edited is traced again, which costs little: it is the one on show."""
        if not summaries or (model := self._workspace.model) is None:
            return set()
        needed = self._coverage_keys(dataset, model)
        return {key for key, summary in summaries.items() if summary.knows(needed[dataset.image_of[key]])}

    @remember_last
    def _coverage_keys(self, dataset: Dataset, model: ModelInfo) -> list[bytes]:
        return [] if dataset.labels is None else keys_by_image(dataset.labels, class_mapping(dataset, model))

    def _continue(self) -> None:
        runner, upstream = self._workspace.runner, self.upstream
        if self._waiting and runner and upstream and not self.paused:
            work = partial(summarise, runner, self.cache, self._waiting[0], upstream, dataset=self._workspace.dataset)
            self._workspace.network.submit(
                "survey", work, self._take_summary, priority=Priority.LATER, failed=self._skip
            )

    def _skip(self, message: str) -> None:
        self._workspace.notify(f"Left out of the figures: {message}")
        self._take_summary(None)

    def _take_summary(self, summary: Summary | None) -> None:
        key = self._waiting.popleft().key
        self._outdated -= key in self.summaries and self.summaries[key].upstream != self.upstream
        if summary is None:
            self.summaries.pop(key, None)
        else:
            self.summaries[key] = summary
            self._upstreams.add(summary.upstream)
        self._version += 1
        if not self._waiting or (time.monotonic() >= self._rest_until and not self._workspace.compute.has("figures")):
            self._refigure()
        self._continue()

    def _refigure(self) -> None:
        workspace = self._workspace
        dataset, model = workspace.dataset, workspace.model
        settings, scoring = workspace.settings, workspace.scoring
        # Few photos cost less to judge than to draw, so the frame with the current one's boxes goes first.
        delay = _FRAME if len(dataset.image_of) < _MANY else 0
        pooled = self._pooler(dataset, model, self._version) if model and self.summaries else None
        asked = dataset, model, pooled, scoring, Postprocess.of(settings)
        if asked == self._asked:  # the other settings change no figure until their photos have been run again
            workspace.announce(Change.METRICS)
            return
        self._asked = asked

        def work(_: Progress) -> tuple[Metrics | None, CandidatePool | None, float]:
            start, metrics, pool = time.monotonic(), None, None
            if pooled:
                pool = pooled()
                metrics = Metrics.of(pool.labels, pool.results(settings), scoring, settings)
            elif model is None and dataset.labels is not None and dataset.results is not None:
                metrics = Metrics.of(*self._of_file(dataset), scoring)
            return metrics, pool, time.monotonic() - start

        workspace.compute.submit("figures", work, self._take_figures, let_finish=True, delay=delay)

    @remember_last
    def _pooler(self, dataset: Dataset, model: ModelInfo, _version: int) -> Callable[[], CandidatePool]:
        """Takes the summaries as they are now, for the worker to pool once."""
        return cache(partial(CandidatePool, dataset, model, dict(self.summaries)))

    @remember_last
    def _of_file(self, dataset: Dataset) -> tuple[Labels, Results]:
        assert dataset.labels is not None and dataset.results is not None
        return one_split(dataset.labels, dataset.results)

    def _take_figures(self, outcome: tuple[Metrics | None, CandidatePool | None, float]) -> None:
        self.metrics, self.pool, seconds = outcome
        self._rest_until = time.monotonic() + max(0.1, _REST * seconds)
        self._workspace.announce(Change.METRICS)
