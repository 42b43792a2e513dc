"""A head that is a list of scored boxes and no more: what a user's function returns, or what a photo's tiles give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.ops.tiles import NONE, Mending
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.head import HeadResult, Progress, above_floor
from detviz.pipeline.priors import PriorKind, Priors
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepInfo
from detviz.pipeline.transform import ImageTransform


@dataclass(frozen=True, eq=False)
class Tiling:
    """The P passes over a photo, and how their N boxes were merged. Arrays go by source."""

    windows: np.ndarray
    """P×4, as `ops.tiles.windows` gives them."""
    transforms: tuple[ImageTransform, ...]
    """Between each window's pixels and the network's input."""
    passes: np.ndarray
    """N: the pass that gave each box."""
    mending: Mending

    @property
    def tile_count(self) -> int:
        return max(1, len(self.windows) - 1)

    def name(self, number: int) -> str:
        """Of a pass."""
        return "the whole photo" if number == len(self.windows) - 1 else f"tile {number + 1:,}"

    def partners(self, source: int) -> list[int]:
        """The boxes that a cut one took sides from."""
        return [each for each in dict.fromkeys(self.mending.partners[source].tolist()) if each != NONE]

    def ending(self, source: int) -> str:
        """What the merge did to a box, to follow its name."""
        holder = int(self.mending.held_by[source])
        if not self.mending.cut[source].any():
            if holder != NONE:
                return f"is dropped: {self.name(holder)} sees that spot whole, and larger"
            return "touches no inner edge, and goes on as it is"
        if holder != NONE:
            return f"is cut by its tile's edge, and dropped: {self.name(holder)} sees that spot with more around it"
        if names := dict.fromkeys(self.name(self.passes[each]) for each in self.partners(source)):
            return f"is cut by its tile's edge, and completed from {' and '.join(names)}"
        return "is cut by its tile's edge, and goes on as it is: no other pass saw the rest"


@dataclass(frozen=True, eq=False)
class ListedOutput:
    found: Detections
    """N boxes of one label each, best first. A box's source is its row."""
    class_count: int
    tiling: Tiling | None = None

    @cached_property
    def priors(self) -> Priors:
        return Priors(PriorKind.CANDIDATE, self.found.boxes)

    @cached_property
    def merged(self) -> Detections:
        """Those that the merge of tiles passes on, as it leaves them."""
        if self.tiling is None:
            return self.found
        found, mending = self.found, self.tiling.mending
        return Detections(mending.boxes, found.scores, found.labels, found.sources)[mending.held_by == NONE]

    def is_scored(self, source: int) -> bool:
        return True

    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        """Nothing is known of a box's other labels, which get −∞."""
        return self.pair_scores(sources[:, None], np.arange(self.class_count), settings)

    def pair_scores(self, sources: np.ndarray, labels: np.ndarray, settings: Settings) -> np.ndarray:
        return np.where(self.found.labels[sources] == labels, self.found.scores[sources], np.float32(-np.inf))

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (self.tiling.mending.boxes if self.tiling else self.found.boxes)[sources]

    def select(
        self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse, wait: bool, progress: Progress | None
    ) -> HeadResult:
        candidates = reuse(above_floor, self.merged, settings.score_floor)

        def fate(source: int, label: int) -> Fate | None:
            score = float(self.found.scores[source])
            if label != self.found.labels[source]:
                return Fate(Outcome.OUTSCORED, -np.inf, score)
            is_candidate = self.found.scores[source] > settings.score_floor
            return None if is_candidate else Fate(Outcome.BELOW_FLOOR, score, settings.score_floor)

        first, *merge, scores = infos
        steps = [Step(first, lambda labels: _of_labels(self.found, labels))]
        steps += [Step(info, lambda labels: _of_labels(self.merged, labels), self._merge_fate) for info in merge]
        return HeadResult([*steps, Step(scores, lambda _: candidates, fate)], candidates)

    def _merge_fate(self, source: int, _label: int) -> Fate | None:
        assert self.tiling is not None
        holder = int(self.tiling.mending.held_by[source])
        return None if holder == NONE else Fate(Outcome.LEFT_TO_TILE, holder + 1, 0)


def _of_labels(found: Detections, labels: np.ndarray) -> Detections:
    return found[np.flatnonzero(np.isin(found.labels, labels))]
