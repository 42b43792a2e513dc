"""The two sources of a second stage's regions: a region proposal network and selective search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detviz.ops.selective_search import Search
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.postprocess import NmsResult, Postprocess
from detviz.pipeline.priors import PriorKind, Priors
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepInfo
from detviz.pipeline.transform import ImageTransform


def _propose(postprocess: Postprocess, candidates: Detections) -> NmsResult:
    """A function of its own, so that `Reuse` keeps it apart from the final NMS."""
    return postprocess.apply(candidates)


@dataclass(frozen=True, eq=False)
class NetworkProposer:
    output: DenseOutput
    min_side: float
    """In input pixels."""

    @property
    def priors(self) -> Priors:
        return self.output.priors

    def input_boxes(self, sources: np.ndarray) -> np.ndarray:
        """The N×4 regions that N sources propose."""
        return self.output.input_boxes(sources)

    def propose(self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse) -> tuple[list[Step], NmsResult]:
        """The steps up to the proposals, and their NMS, whose labels are pyramid levels."""
        output, (_, top) = self.output, self.output.top(settings, reuse)
        candidates = reuse(self._candidates, top, settings.proposal_floor)
        result = reuse(_propose, Postprocess("greedy", settings.proposal_nms_iou, settings.max_proposals), candidates)

        def fate(source: int, _label: int) -> Fate | None:
            if candidates.row_of(source) is not None:
                return None
            if (row := top.row_of(source)) is None:
                return Fate(Outcome.OUTSIDE_TOP_K, output.rank(source, 0), settings.top_k)
            if (side := float(output.transform.shortest_input_side(top.boxes[row]))) < self.min_side:
                return Fate(Outcome.TOO_SMALL, side, self.min_side)
            return Fate(Outcome.BELOW_FLOOR, float(top.scores[row]), settings.proposal_floor)

        steps = [
            Step(infos[0], lambda _: output.placed_priors),
            Step(infos[1], lambda _: output.moved_priors),
            Step(infos[2], lambda _: candidates, fate),
        ]
        return steps + result.steps(infos[3:], by_label=False), result

    def _candidates(self, top: Detections, floor: float) -> Detections:
        is_large = self.output.transform.shortest_input_side(top.boxes) >= self.min_side
        top = top[np.flatnonzero(is_large & (top.scores >= floor))]
        return replace(top, labels=self.output.grid.level_of(top.sources))


@dataclass(frozen=True, eq=False)
class SearchProposer:
    """Selective search's R regions, in its own order. They carry no score and pass through no NMS."""

    transform: ImageTransform
    search: Search

    @property
    def boxes(self) -> np.ndarray:
        """R×4, in photo pixels."""
        return self.search.boxes

    @cached_property
    def priors(self) -> Priors:
        return Priors(PriorKind.REGION, self.transform.to_input(self.boxes))

    def input_boxes(self, sources: np.ndarray) -> np.ndarray:
        return self.priors.input_boxes[sources]

    def propose(self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse) -> tuple[list[Step], NmsResult]:
        result = reuse(_propose, Postprocess("none", 1.0, settings.max_proposals), self._regions)
        return [Step(infos[0], lambda _: self._regions), *result.steps(infos[1:], by_label=False)], result

    @cached_property
    def _regions(self) -> Detections:
        return Detections.unscored(self.boxes, np.arange(len(self.boxes)))
