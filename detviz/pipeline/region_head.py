"""A second stage: a head that runs once for each region, on demand."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from detviz.ops.coding import DeltaCoder, softmax
from detviz.ops.ordering import best_first
from detviz.ops.roi import pyramid_level
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.head import HeadResult, Progress, above_floor
from detviz.pipeline.layers import Activation
from detviz.pipeline.postprocess import NmsResult
from detviz.pipeline.priors import Priors
from detviz.pipeline.proposals import NetworkProposer, SearchProposer
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepInfo
from detviz.pipeline.transform import ImageTransform


class BoxHead(Protocol):
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        """R×K logits (or SVM margins) and R×K×4 offsets for R regions."""


@runtime_checkable
class ShowsActivations(Protocol):
    """A `BoxHead` that can be looked into."""

    def activations(self, input_box: np.ndarray) -> tuple[Activation, Activation]:
        """What is cut out for one region, and the vector from which its scores and offsets are read."""


@dataclass(frozen=True)
class Pooling:
    """How the head cuts a region from the feature maps. `levels` index the trace's, finest first."""

    method: Literal["align", "pool"]
    bins: int
    samples: int
    levels: tuple[int, ...]
    scales: tuple[float, ...]
    canonical_size: float = 224
    canonical_level: int = 4
    receptive_field: int | None = None
    """Input pixels that one cell sees, where there is a single map."""

    def choose(self, input_boxes: np.ndarray) -> np.ndarray:
        """For each of N boxes, its place in `levels` and `scales`."""
        wanted = np.floor(pyramid_level(input_boxes, self.canonical_size, self.canonical_level))
        finest, coarsest = (int(-np.log2(scale)) for scale in (self.scales[0], self.scales[-1]))
        return (np.clip(wanted, finest, coarsest) - finest).astype(np.int64)


@dataclass(frozen=True)
class Warping:
    """How a head cuts a region from the pixels instead. Both callables take R×4 input boxes."""

    crop_size: int
    context: int
    """Pixels on each side of a crop that show the region's surroundings."""
    ridge_lambda: float
    crops: Callable[[np.ndarray], np.ndarray]
    """R×S×S×3 uint8, as the network gets them."""
    features: Callable[[np.ndarray, Progress | None], np.ndarray]
    """R×D, as the SVMs and regressors get them."""


class HeadCache:
    """The head's answers by source, so that changed proposals run it for the new ones only.

    One thread may `compute` while others read.
    """

    def __init__(self, head: BoxHead, source_count: int, class_count: int) -> None:
        self.head = head
        self.size = 0
        self._rows = np.full(source_count, -1, dtype=np.int32)
        self._logits = self._probabilities = np.empty((0, class_count), dtype=np.float32)
        self._offsets = np.empty((0, class_count, 4), dtype=np.float32)
        self._computing = threading.Lock()

    def has(self, sources: np.ndarray) -> np.ndarray:
        return self._rows[sources] >= 0

    def compute(
        self, sources: np.ndarray, input_boxes: Callable[[np.ndarray], np.ndarray], progress: Progress | None = None
    ) -> None:
        if self.has(sources).all():
            return
        with self._computing:
            new = sources[~self.has(sources)]
            if len(new):
                logits, offsets = self.head(input_boxes(new), progress)
                self._logits = np.concatenate([self._logits, logits])
                self._probabilities = np.concatenate([self._probabilities, softmax(logits)])
                self._offsets = np.concatenate([self._offsets, offsets])
                # Rows are published last, so a reader never finds one that is not yet there.
                self._rows[new] = np.arange(self.size, self.size + len(new))
                self.size += len(new)

    def logits(self, sources: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._logits[rows]

    def probabilities(self, sources: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._probabilities[rows]

    def offsets(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._offsets.reshape(-1, 4).take(rows * self._offsets.shape[1] + labels, axis=0)

    def _known_rows(self, sources: np.ndarray) -> np.ndarray:
        rows = self._rows[sources]
        if (rows < 0).any():
            raise LookupError("the box head has not run on these regions")
        return rows


@dataclass(frozen=True, eq=False)
class RegionHead:
    transform: ImageTransform
    proposer: NetworkProposer | SearchProposer
    outputs: HeadCache
    coder: DeltaCoder
    cutting: Pooling | Warping
    usual_floor: float
    """Pairs are ranked down to this, so that raising the floor is a slice."""
    gives_margins: bool = False
    """Whether its outputs are the scores as they stand. Otherwise a softmax follows, with label 0 as the background."""
    min_side: float = 1e-2

    @property
    def priors(self) -> Priors:
        return self.proposer.priors

    def run(self, sources: np.ndarray, progress: Progress | None = None) -> None:
        """Score any sources, proposed or not."""
        self.outputs.compute(sources, self.proposer.input_boxes, progress)

    def regions(self, sources: np.ndarray) -> np.ndarray:
        """The N×4 boxes that N sources propose, in photo pixels."""
        return self.transform.to_photo(self.proposer.input_boxes(sources))

    def is_scored(self, source: int) -> bool:
        return bool(self.outputs.has(np.array(source)))

    def scores(self, sources: np.ndarray, settings: Settings | None = None) -> np.ndarray:
        return self.outputs.logits(sources) if self.gives_margins else self.outputs.probabilities(sources)

    def pair_scores(self, sources: np.ndarray, labels: np.ndarray, settings: Settings) -> np.ndarray:
        return self.scores(sources)[np.arange(len(sources)), labels]

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._regressed(sources, labels, self.proposer.input_boxes(sources))

    def labelled(self, sources: np.ndarray, labels: np.ndarray) -> Detections:
        """The final box of each of some scored sources for each of some labels."""
        labels = labels[labels >= self._first_label]
        sources, labels = np.repeat(sources, len(labels)), np.tile(labels, len(sources))
        return Detections.unscored(self.boxes(sources, labels), sources, labels)

    def select(
        self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse, wait: bool, progress: Progress | None
    ) -> HeadResult:
        steps, proposals = self.proposer.propose(infos[:-2], settings, reuse)
        if wait:
            self.run(proposals.kept.sources, progress)
        scored = proposals.kept.sources[self.outputs.has(proposals.kept.sources)]
        ranked = reuse(self._ranked, proposals, len(scored), min(settings.score_floor, self.usual_floor))
        candidates = reuse(above_floor, ranked, settings.score_floor)

        def fate(source: int, label: int) -> Fate | None:
            is_proposed = proposals.kept.row_of(source) is not None
            if not (is_proposed and self.is_scored(source)) or candidates.row_of(source, label) is not None:
                return None
            pair = np.array([source]), np.array([label])
            if (score := self.pair_scores(*pair, settings)[0]) <= settings.score_floor:
                return Fate(Outcome.BELOW_FLOOR, float(score), settings.score_floor)
            side = self.transform.shortest_input_side(self.boxes(*pair))[0]
            return Fate(Outcome.TOO_SMALL, float(side), self.min_side)

        steps += [Step(infos[-2], partial(self.labelled, scored)), Step(infos[-1], lambda _: candidates, fate)]
        return HeadResult(steps, candidates, proposals, len(scored) == len(proposals.kept))

    @property
    def _first_label(self) -> int:
        return 0 if self.gives_margins else 1

    def _regressed(self, sources: np.ndarray, labels: np.ndarray, input_regions: np.ndarray) -> np.ndarray:
        moved = self.coder.decode(self.outputs.offsets(sources, labels), input_regions)
        return self.transform.to_photo(self.transform.clip(moved))

    def _ranked(self, proposals: NmsResult, _scored_count: int, floor: float) -> Detections:
        sources = proposals.kept.sources[self.outputs.has(proposals.kept.sources)]
        scores = self.scores(sources)[:, self._first_label :]
        pairs = np.flatnonzero(scores > floor)
        passing = scores.take(pairs)
        order = best_first(passing)
        rows, columns = np.divmod(pairs[order], scores.shape[1])
        labels = columns + self._first_label
        boxes = self._regressed(sources[rows], labels, self.proposer.input_boxes(sources).take(rows, axis=0))
        found = Detections(boxes, passing[order], labels, sources[rows])
        is_large = self.transform.shortest_input_side(found.boxes) >= self.min_side
        return found if is_large.all() else found[np.flatnonzero(is_large)]
