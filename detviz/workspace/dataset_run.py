"""A detector's run over the labelled photos, and the metrics that grow from it."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, partial

from detviz.datasets.splits import one_split
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring
from detviz.explain.coverage import LabelledBoxes, keys_by_image
from detviz.explain.pool import CandidatePool, Postprocessed
from detviz.explain.summary import Summary, Upstream
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import Postprocess
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority, Worker
from detviz.workspace.open_dataset import Dataset, version_of
from detviz.workspace.photo_filter import PhotoFilter
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.runner import Runner
from detviz.workspace.setup import Setup
from detviz.workspace.summaries import SummaryCache

# While photos come in, metrics are worked out again only this many times their own cost apart.
_REST = 8
_FRAME_SECONDS, _MANY_PHOTOS = 0.02, 500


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


class DatasetRun:
    """Summarises the photos one at a time on the network's worker, and keeps their metrics up to date on the other."""

    def __init__(
        self,
        setup: Callable[[], Setup],
        network: Worker,
        compute: Worker,
        cache: SummaryCache,
        changed: Callable[[], object],
        skipped: Callable[[str], object],
        automatic: bool = True,
    ) -> None:
        """Unless `automatic`, it calls `changed` after each photo and takes the next only on `update`."""
        self.summaries: dict[Hashable, Summary] = {}
        self.cache = cache
        self.paused = False
        self.total = 0
        self._setup, self._network, self._job = setup, network, f"dataset run {id(self)}"
        self._changed, self._skipped = changed, skipped
        self._go_on = self.update if automatic else changed
        self._metrics = Derived[tuple[Metrics, Postprocessed | None]](
            compute, self._evaluate, changed, Priority.NOW, reports=True
        )
        self._plan: tuple[Dataset, Upstream | None] | None = None
        self._waiting: deque[ImageEntry] = deque()
        self._upstreams: set[Upstream] = set()
        self._outdated = 0
        self._pool: Callable[[], CandidatePool] | None = None
        """Pools the summaries as they were at some moment. A worker calls it."""
        self._filter = PhotoFilter()
        self._has_new_summaries = False
        self._rest_until = 0.0

    @property
    def metrics(self) -> Metrics | None:
        return self._metrics.value[0] if self._metrics.value else None

    @property
    def postprocessed(self) -> Postprocessed | None:
        """What gave the results behind `metrics`, where those come from a detector."""
        return self._metrics.value[1] if self._metrics.value else None

    @property
    def pool(self) -> CandidatePool | None:
        return self.postprocessed.pool if self.postprocessed else None

    @property
    def remaining(self) -> int:
        return len(self._waiting)

    @property
    def stale(self) -> bool:
        """Whether the metrics still hold photos that were run at earlier settings."""
        return self._outdated > 0

    @property
    def is_evaluating(self) -> bool:
        return self._metrics.busy

    def forget(self) -> None:
        """For another detector."""
        self._network.cancel(self._job)
        self._metrics.forget()
        self.summaries, self._plan, self._pool, self.paused, self._outdated = {}, None, None, False, 0

    def pause(self) -> None:
        self.paused = True
        self._network.cancel(self._job)
        self.update()

    def resume(self) -> None:
        self.paused = False
        self.update()

    def update(self) -> None:
        """Follow a change of photos, labels or thresholds, and go on to the next photo."""
        setup = self._setup()
        upstream = setup.upstream
        if self._plan != (setup.dataset, upstream):
            self._make_plan(setup.dataset, upstream)
        if self._waiting and setup.runner and upstream and not (self.paused or self._network.has(self._job)):
            work = partial(summarise, setup.runner, self.cache, self._waiting[0], upstream, dataset=setup.dataset)
            self._network.submit(self._job, work, self._take_summary, priority=Priority.LATER, failed=self._skip)
        self._ask_for_metrics(setup)

    def frame_is_drawn(self) -> None:
        """The gap before the next frame is the time to work out the metrics."""
        self._metrics.hurry()

    def drop_outdated(self, versions: Mapping[Hashable, Hashable]) -> None:
        """Run again the photos whose files are no longer at these versions."""
        outdated = [
            key for key, now in versions.items() if key in self.summaries and self.summaries[key].version != now
        ]
        for key in outdated:
            del self.summaries[key]
        if outdated:
            self._pool = None
            self.plan_again()

    def plan_again(self) -> None:
        """Which also gives the photos that were left out another try."""
        self._network.cancel(self._job)
        self._plan = None
        self._go_on()

    def _make_plan(self, dataset: Dataset, upstream: Upstream | None) -> None:
        if self._plan is None or self._plan[0] is not dataset:
            self._pool = None
        if self._plan is None or self._plan[0].image_of is not dataset.image_of:
            self.summaries = {key: summary for key, summary in self.summaries.items() if key in dataset.image_of}
        self._plan = dataset, upstream
        entries, current = dataset.labelled_photos if upstream else (), self._made_at(upstream)
        done = self._knowing_labels(dataset, current)
        self._outdated, self.total = len(self.summaries) - len(current), len(entries)
        self._waiting = deque((entry for entry in entries if entry.path not in done) if done else entries)
        self._network.cancel(self._job)
        self._changed()

    def _made_at(self, upstream: Upstream | None) -> dict[Hashable, Summary]:
        if upstream not in self._upstreams:  # as at most moves of a drag, which have no time to go through them
            return {}
        return {key: summary for key, summary in self.summaries.items() if summary.upstream == upstream}

    def _knowing_labels(self, dataset: Dataset, summaries: dict[Hashable, Summary]) -> set[Hashable]:
        """A photo whose labels were edited is traced again, which costs little: it is the one on show."""
        if not summaries or (runner := self._setup().runner) is None:
            return set()
        needed = self._coverage_keys(dataset, runner.detector.info)
        return {key for key, summary in summaries.items() if summary.knows(needed[dataset.image_of[key]])}

    @remember_last
    def _coverage_keys(self, dataset: Dataset, model: ModelInfo) -> list[bytes]:
        return [] if dataset.labels is None else keys_by_image(dataset.labels, class_mapping(dataset, model))

    def _skip(self, message: str) -> None:
        self._skipped(message)
        self._take_summary(None)

    def _take_summary(self, summary: Summary | None) -> None:
        assert self._plan is not None
        key = self._waiting.popleft().key
        self._outdated -= key in self.summaries and self.summaries[key].upstream != self._plan[1]
        if summary is None:
            self.summaries.pop(key, None)
        else:
            self.summaries[key] = summary
            self._upstreams.add(summary.upstream)
        self._has_new_summaries = True
        self._go_on()

    def _ask_for_metrics(self, setup: Setup) -> None:
        dataset = setup.dataset
        if setup.filter != self._filter:
            self._filter, self._pool = setup.filter, None
        has_rested = time.monotonic() >= self._rest_until and not self._metrics.busy
        if self._pool is None or (self._has_new_summaries and (has_rested or self.paused or not self._waiting)):
            self._pool = cache(partial(setup.pool, counted)) if (counted := setup.counted(self.summaries)) else None
            self._has_new_summaries = False
        # Few photos cost less to match than to draw, so the frame with the current one's boxes goes first.
        delay = _FRAME_SECONDS if len(dataset.image_of) < _MANY_PHOTOS else 0
        if self._pool:
            self._metrics.ask(self._pool, Postprocess.of(setup.settings), setup.scoring, delay=delay)
        elif setup.runner is None and dataset.labels is not None and dataset.results is not None:
            self._metrics.ask(dataset, setup.filter, setup.scoring, delay=delay)
        else:
            had_metrics = self.metrics is not None
            self._metrics.forget()
            if had_metrics:
                self._changed()

    def _evaluate(
        self,
        source: Callable[[], CandidatePool] | Dataset,
        how: Postprocess | PhotoFilter,
        scoring: Scoring,
        _: Progress,
    ) -> tuple[Metrics, Postprocessed | None]:
        start = time.monotonic()
        before, made = self._metrics.value or (None, None)
        if isinstance(source, Dataset):
            assert isinstance(how, PhotoFilter)
            (labels, results), made = self._tables_of(source, how), None
        else:
            assert isinstance(how, Postprocess)
            if made is None or (made.pool, made.postprocess) != (source(), how):
                made = source().postprocessed(how)
            labels, results = made.pool.labels, made.results
        metrics, end = Metrics.of(labels, results, scoring, after=before), time.monotonic()
        self._rest_until = end + max(0.1, _REST * (end - start))
        return metrics, made

    @remember_last
    def _tables_of(self, dataset: Dataset, filter: PhotoFilter) -> tuple[Labels, Results]:
        assert dataset.labels is not None and dataset.results is not None
        labels, results = one_split(dataset.labels, dataset.results)
        if (images := filter.images(dataset.labels)) is None:
            return labels, results
        keys = (dataset.labels.image_keys[image] for image in images.tolist())
        kept = [labels.image_of[key] for key in keys if key in labels.image_of]
        return labels.subset(kept), results.subset(kept)
