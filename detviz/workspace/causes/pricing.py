"""What a remedy would cost over the open photos."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detviz.datasets.tables import ImageEntry
from detviz.errors import InputError
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.scoring import Scoring
from detviz.explain.remedies import Remedy
from detviz.pipeline.head import Progress
from detviz.pipeline.settings import Settings
from detviz.workspace.dataset_run import summarise
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority
from detviz.workspace.metrics import CandidatePool, Metrics
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.runner import Runner
from detviz.workspace.summaries import SummaryCache, Upstream

if TYPE_CHECKING:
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


class Setup(NamedTuple):
    """All that decides the hits and false alarms."""

    dataset: Dataset
    runner: Runner | None
    input_size: int | None
    settings: Settings
    scoring: Scoring
    confidence: float

    def taking(self, remedy: Remedy) -> "Setup":
        change = {remedy.setting: remedy.value}
        if remedy.setting in self._fields:
            return self._replace(**change)  # type: ignore[arg-type]
        return self._replace(settings=replace(self.settings, **change))  # type: ignore[arg-type]

    @property
    def upstream(self) -> Upstream | None:
        if (runner := self.runner) is None:
            return None
        return Upstream.of(runner.detector.info, runner.fingerprint, self.input_size, self.settings)

    def pool_of(self, entry: ImageEntry, stored: SummaryCache, progress: Progress) -> CandidatePool:
        assert self.runner is not None and self.upstream is not None
        summary = summarise(self.runner, stored, entry, self.upstream, progress, self.dataset)
        return CandidatePool(self.dataset, self.runner.detector.info, {entry.path: summary})

    def tally(self, source: CandidatePool | Matches) -> np.ndarray:
        """False alarms and hits."""
        matches = (
            match(source.labels, source.results(self.settings), *self.scoring)
            if isinstance(source, CandidatePool)
            else source
        )
        return np.array([matches.false_alarms(self.confidence).sum(), matches.found(self.confidence).sum()])


def _from_pool(
    setup: Setup, remedies: tuple[Remedy, ...], metrics: Metrics, pool: CandidatePool | None, _: Progress
) -> dict[Remedy, Price]:
    """Settings that come after the candidates need no network."""
    before, prices = setup.tally(metrics.matches), {}
    for remedy in remedies:
        # A copy, or the pool would forget the results that the window is showing.
        source = copy.copy(pool) if pool and remedy.setting != "confidence" else metrics.matches
        prices[remedy] = Price().adding(before, setup.taking(remedy).tally(source), len(metrics.image_of))
    return prices


def _by_running(
    setup: Setup, remedy: Remedy, price: Price, stored: SummaryCache, progress: Progress
) -> tuple[Remedy, Price]:
    """A few more photos. Their summaries are cached, so the remedy is quick to apply afterwards."""
    dataset, deadline = setup.dataset, time.monotonic() + _BATCH_SECONDS
    for entry in [entry for entry in dataset.photos if entry.path in dataset.image_of][price.photos :]:
        try:
            before, after = (
                each.tally(each.pool_of(entry, stored, progress)) for each in (setup, setup.taking(remedy))
            )
        except InputError:  # the dataset run names an unreadable photo, and leaves it out as well
            before = after = np.zeros(2, int)
        price = price.adding(before, after, 1)
        if time.monotonic() > deadline:
            break
        progress(0)
    return remedy, price


class Pricing:
    """`prices` fills in as `update` is called, which a view does whenever `landed` is."""

    def __init__(self, workspace: "Workspace", landed: Callable[[], object]) -> None:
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
        setup = Setup(
            workspace.dataset,
            workspace.runner,
            workspace.input_size,
            workspace.settings,
            workspace.scoring,
            workspace.confidence,
        )
        if setup != self._setup:
            self.forget()
            self._setup = setup
        self.prices |= self._pooled.value or {}
        self.prices |= [self._run.value] if self._run.value else []

        later = tuple(remedy for remedy in remedies if setup.taking(remedy).upstream == setup.upstream)
        if later and dataset_run.metrics and not dataset_run.stale and not workspace.compute.has("figures"):
            self._pooled.ask(setup, later, dataset_run.metrics, dataset_run.pool)
        unfinished = [
            remedy
            for remedy in remedies
            if remedy not in later and self.prices.get(remedy, Price()).photos < dataset_run.total
        ]
        if unfinished and not dataset_run.paused:
            self._run.ask(setup, unfinished[0], self.prices.get(unfinished[0], Price()), dataset_run.cache)
        else:
            self._run.stop()
