"""What a remedy would cost over the open photos."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detviz.datasets.tables import ImageEntry
from detviz.errors import InputError
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.metrics import Metrics
from detviz.explain.pool import CandidatePool
from detviz.explain.remedies import Remedy
from detviz.pipeline.head import Progress
from detviz.pipeline.postprocess import Postprocess
from detviz.workspace.dataset_run import summarise
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority
from detviz.workspace.setup import Setup
from detviz.workspace.summaries import SummaryCache
from detviz.workspace.workspace import Workspace

_BATCH_SECONDS = 0.4


@dataclass(frozen=True)
class Price:
    """Net changes, over the first `photos` of the labelled ones."""

    false_alarms: int = 0
    hits: int = 0
    photos: int = 0

    def adding(self, before: np.ndarray, after: np.ndarray, photos: int) -> "Price":
        false_alarms, hits = (after - before).tolist()
        return Price(self.false_alarms + false_alarms, self.hits + hits, self.photos + photos)


def _tally(setup: Setup, source: CandidatePool | Matches) -> np.ndarray:
    """False alarms and hits."""
    if isinstance(source, CandidatePool):
        source = match(source.labels, source.postprocessed(Postprocess.of(setup.settings)).results, *setup.scoring)
    return np.array([source.false_alarms(setup.confidence).sum(), source.found(setup.confidence).sum()])


def _tally_photo(setup: Setup, entry: ImageEntry, stored: SummaryCache, progress: Progress) -> np.ndarray:
    assert setup.runner is not None and setup.upstream is not None
    summary = summarise(setup.runner, stored, entry, setup.upstream, progress, setup.dataset)
    return _tally(setup, setup.pool({entry.path: summary}))


def _from_pool(
    setup: Setup, remedies: tuple[Remedy, ...], metrics: Metrics, pool: CandidatePool | None, _: Progress
) -> dict[Remedy, Price]:
    """Settings that come after the candidates need no network."""
    before, prices = _tally(setup, metrics.matches), {}
    for remedy in remedies:
        source = pool if pool and remedy.setting != "confidence" else metrics.matches
        prices[remedy] = Price().adding(before, _tally(setup.taking(remedy), source), len(metrics.image_of))
    return prices


def _by_running(
    setup: Setup, remedy: Remedy, price: Price, stored: SummaryCache, progress: Progress
) -> tuple[Remedy, Price]:
    """A few more photos. Their summaries are cached, so the remedy is quick to apply afterwards."""
    dataset, deadline = setup.dataset, time.monotonic() + _BATCH_SECONDS
    for entry in [entry for entry in dataset.photos if entry.path in dataset.image_of][price.photos :]:
        try:
            before, after = (_tally_photo(each, entry, stored, progress) for each in (setup, setup.taking(remedy)))
        except InputError:  # the dataset run names an unreadable photo, and leaves it out as well
            before = after = np.zeros(2, int)
        price = price.adding(before, after, 1)
        if time.monotonic() > deadline:
            break
        progress(0)
    return remedy, price


class Pricing:
    """`prices` fills in as `update` is called, which a view does whenever `landed` is."""

    def __init__(self, workspace: Workspace, landed: Callable[[], object]) -> None:
        self.workspace = workspace
        self.prices: dict[Remedy, Price] = {}
        self._setup: Setup | None = None
        self._pooled: Derived[dict[Remedy, Price]] = Derived(workspace.compute, _from_pool, landed)
        self._run: Derived[tuple[Remedy, Price]] = Derived(
            workspace.network, _by_running, landed, Priority.LATER, False
        )

    def forget(self) -> None:
        self._setup, self.prices = None, {}
        self._pooled.forget()
        self._run.forget()

    def update(self, remedies: list[Remedy]) -> None:
        workspace, dataset_run = self.workspace, self.workspace.dataset_run
        setup = workspace.setup
        if setup != self._setup:
            self.forget()
            self._setup = setup
        self.prices |= self._pooled.value or {}
        self.prices |= [self._run.value] if self._run.value else []

        later = tuple(remedy for remedy in remedies if setup.taking(remedy).upstream == setup.upstream)
        if later and workspace.metrics and not dataset_run.stale and not dataset_run.is_evaluating:
            self._pooled.ask(setup, later, workspace.metrics, dataset_run.pool)
        unfinished = [
            remedy
            for remedy in remedies
            if remedy not in later and self.prices.get(remedy, Price()).photos < dataset_run.total
        ]
        if unfinished and not dataset_run.paused:
            self._run.ask(setup, unfinished[0], self.prices.get(unfinished[0], Price()), dataset_run.cache)
        else:
            self._run.stop()
