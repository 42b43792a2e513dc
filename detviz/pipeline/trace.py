"""One run of a network on one photo, and its replay at any settings."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detviz.ops.boxes import clip
from detviz.ops.coding import DeltaCoder
from detviz.ops.ordering import best_first
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.geometry import Frame, Level
from detviz.pipeline.head import HeadCache, Pooling, Progress, Warping
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.proposals import NetworkProposer, SearchProposer, shortest_side
from detviz.pipeline.settings import Settings
from detviz.pipeline.sieve import Detections, Fate, Outcome, Sieve


@dataclass(frozen=True, eq=False)
class Replay:
    trace: "Trace"
    settings: Settings
    proposals: Sieve | None
    nms: Sieve
    complete: bool = True
    """False while some proposals still wait for the box head, and so have no candidates."""

    @property
    def detections(self) -> Detections:
        return self.nms.kept

    def proposal_fate(self, source: int) -> Fate | None:
        """What became of a source on its way to the box head, where there is one."""
        return self.trace.proposer.fate(source, self.settings) if isinstance(self.trace, TwoStageTrace) else None

    def fate(self, source: int, label: int) -> Fate:
        """What became of a scored source's box of one class."""
        row = self.nms.candidates.row_of(source, label)
        return self.trace.why_no_candidate(source, label, self.settings) if row is None else self.nms.fate(row)


@dataclass(frozen=True, eq=False)
class Trace(ABC):
    model: ModelInfo
    frame: Frame
    input_pixels: np.ndarray
    """The resized and padded photo that the network saw, with its normalisation undone: H×W×3 uint8."""
    levels: tuple[Level, ...]
    timings: Mapping[str, float]
    """Seconds by step, in order."""

    def replay(
        self, settings: Settings | None = None, *, wait: bool = True, progress: Progress | None = None, **changes: Any
    ) -> Replay:
        """Run everything after the network, at the model's own settings but for those given.

        New proposals need the box head. With `wait=False` they are left out and the replay is marked incomplete.
        """
        return self._replay(replace(settings or self.model.defaults, **changes), wait, progress)

    @property
    @abstractmethod
    def dense(self) -> DenseOutput | None:
        """The outputs at every anchor or point: the RPN's, or a one-stage head's."""

    @abstractmethod
    def is_scored(self, source: int) -> bool:
        """Whether `scores` and `boxes` can answer for a source."""

    @abstractmethod
    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        """N×K class scores."""

    @abstractmethod
    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The final, regressed boxes of N source-label pairs."""

    @abstractmethod
    def why_no_candidate(self, source: int, label: int, settings: Settings) -> Fate: ...

    @abstractmethod
    def _replay(self, settings: Settings, wait: bool, progress: Progress | None) -> Replay: ...

    @remember_last
    def _above(self, ranked: Detections, floor: float) -> Detections:
        return ranked[: np.count_nonzero(ranked.scores > floor)]

    @remember_last
    def _sift(self, candidates: Detections, iou_limit: float, limit: int) -> Sieve:
        return Sieve.run(candidates, iou_limit, limit)


@dataclass(frozen=True, eq=False)
class OneStageTrace(Trace):
    output: DenseOutput

    @property
    def dense(self) -> DenseOutput:
        return self.output

    def is_scored(self, source: int) -> bool:
        return True

    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        return self.output.scores(sources, settings.use_centerness)

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.frame.to_photo(self.output.input_boxes(sources))

    def why_no_candidate(self, source: int, label: int, settings: Settings) -> Fate:
        score = self.scores(np.array([source]), settings)[0, label]
        if score <= settings.score_floor:
            return Fate(Outcome.BELOW_FLOOR, float(score), settings.score_floor)
        rank, or_worse = self.output.quick_rank(source, label, settings.top_k, settings.use_centerness)
        return Fate(Outcome.OUTSIDE_TOP_K, rank, settings.top_k, or_worse=or_worse)

    def _replay(self, settings: Settings, wait: bool, progress: Progress | None) -> Replay:
        candidates = self._above(self.output.top(settings.top_k, settings.use_centerness), settings.score_floor)
        return Replay(self, settings, None, self._sift(candidates, settings.nms_iou, settings.max_detections))


@dataclass(frozen=True, eq=False)
class TwoStageTrace(Trace):
    proposer: NetworkProposer | SearchProposer
    head: HeadCache
    coder: DeltaCoder
    cutting: Pooling | Warping
    min_side: float = 1e-2

    @property
    def dense(self) -> DenseOutput | None:
        return self.proposer.output if isinstance(self.proposer, NetworkProposer) else None

    def run_head(self, sources: np.ndarray, progress: Progress | None = None) -> None:
        """Score any sources, proposed or not."""
        self.head.compute(sources, self.proposer.input_boxes, progress)

    def regions(self, sources: np.ndarray) -> np.ndarray:
        """The boxes that N sources propose."""
        return self.frame.to_photo(self.proposer.input_boxes(sources))

    def is_scored(self, source: int) -> bool:
        return bool(self.head.has(np.array(source)))

    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        return self._scores(sources)

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._regressed(sources, labels, self.proposer.input_boxes(sources))

    def _regressed(self, sources: np.ndarray, labels: np.ndarray, input_regions: np.ndarray) -> np.ndarray:
        moved = self.coder.decode(self.head.offsets(sources, labels), input_regions)
        return self.frame.to_photo(clip(moved, self.frame.resized))

    def why_no_candidate(self, source: int, label: int, settings: Settings) -> Fate:
        if (fate := self.proposer.fate(source, settings)).outcome is not Outcome.KEPT:
            return fate
        sources = np.array([source])
        if (score := self._scores(sources)[0, label]) <= settings.score_floor:
            return Fate(Outcome.BELOW_FLOOR, float(score), settings.score_floor)
        side = shortest_side(self.frame, self.boxes(sources, np.array([label])))[0]
        return Fate(Outcome.TOO_SMALL, float(side), self.min_side)

    def _scores(self, sources: np.ndarray) -> np.ndarray:
        return self.head.logits(sources) if self.model.scores_are_margins else self.head.probabilities(sources)

    def _replay(self, settings: Settings, wait: bool, progress: Progress | None) -> Replay:
        proposals = self.proposer.propose(settings)
        if wait:
            self.run_head(proposals.kept.sources, progress)
        scored = int(np.count_nonzero(self.head.has(proposals.kept.sources)))
        ranked = self._ranked(proposals, scored, min(settings.score_floor, self.model.defaults.score_floor))
        candidates = self._above(ranked, settings.score_floor)
        nms = self._sift(candidates, settings.nms_iou, settings.max_detections)
        return Replay(self, settings, proposals, nms, complete=scored == len(proposals.kept))

    @remember_last
    def _ranked(self, proposals: Sieve, _scored: int, floor: float) -> Detections:
        sources = proposals.kept.sources[self.head.has(proposals.kept.sources)]
        scores = self._scores(sources)[:, self.model.first_label :]
        pairs = np.flatnonzero(scores > floor)
        passing = scores.take(pairs)
        order = best_first(passing)
        rows, columns = np.divmod(pairs[order], scores.shape[1])
        labels = columns + self.model.first_label
        boxes = self._regressed(sources[rows], labels, self.proposer.input_boxes(sources).take(rows, axis=0))
        found = Detections(boxes, passing[order], labels, sources[rows])
        is_large = shortest_side(self.frame, found.boxes) >= self.min_side
        return found if is_large.all() else found[np.flatnonzero(is_large)]
