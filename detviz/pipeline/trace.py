"""One run of a network on one photo, and its replay at any settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.head import Head, Progress
from detviz.pipeline.level import Level
from detviz.pipeline.listed import ListedOutput, Tiling
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.phrases import PhraseOutput
from detviz.pipeline.postprocess import NmsResult, Postprocess
from detviz.pipeline.priors import PriorGrid, Priors
from detviz.pipeline.proposals import NetworkProposer
from detviz.pipeline.queries import QueryOutput
from detviz.pipeline.region_head import Pooling, RegionHead, Warping
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepKind
from detviz.pipeline.transform import ImageTransform


@dataclass(frozen=True, eq=False)
class Trace:
    model: ModelInfo
    transform: ImageTransform
    input_pixels: np.ndarray
    """The input that the network saw, with its normalisation undone: H×W×3 uint8."""
    levels: tuple[Level, ...]
    timings: Mapping[str, float]
    """Seconds by lap, in order."""
    head: Head
    _at_defaults: Reuse = field(default_factory=Reuse, init=False, repr=False)

    def replay(
        self,
        settings: Settings | None = None,
        *,
        after: "Replay | None" = None,
        wait: bool = True,
        progress: Progress | None = None,
        **changes: Any,
    ) -> "Replay":
        """Run everything after the network, at the model's own settings but for those given.

        Steps whose settings are as in `after`, an earlier replay of this trace, or else as the model's own, are not run
        again. New proposals need the box head: with `wait=False` they are left out, and the replay is not `complete`.
        """
        settings = replace(settings or self.model.defaults, **changes)
        reuse = Reuse(after.reuse if after and after.trace is self else self._at_defaults)
        found = self.head.select(self.model.head_steps, settings, reuse, wait, progress)
        postprocess = Postprocess.of(settings)
        nms = reuse(Postprocess.apply, postprocess, found.candidates)
        if settings == self.model.defaults:
            self._at_defaults.adopt(reuse)
        steps = (*found.steps, *nms.steps(postprocess.steps))
        return Replay(self, settings, steps, found.proposals, nms, found.complete, reuse)

    @property
    def priors(self) -> Priors:
        return self.head.priors

    # What only some detectors have. A view asks for one of these, and never for a family.

    @property
    def grid(self) -> PriorGrid | None:
        return self.priors if isinstance(self.priors, PriorGrid) else None

    @property
    def dense(self) -> DenseOutput | None:
        """The outputs at every prior: the head's own, or an RPN's."""
        if (second := self.region_head) and isinstance(second.proposer, NetworkProposer):
            return second.proposer.output
        return self.head if isinstance(self.head, DenseOutput) else None

    @property
    def queries(self) -> QueryOutput | None:
        return self.head if isinstance(self.head, QueryOutput) else None

    @property
    def phrases(self) -> PhraseOutput | None:
        return self.head if isinstance(self.head, PhraseOutput) else None

    @property
    def listed(self) -> ListedOutput | None:
        return self.head if isinstance(self.head, ListedOutput) else None

    @property
    def tiling(self) -> Tiling | None:
        return self.listed.tiling if self.listed else None

    @property
    def region_head(self) -> RegionHead | None:
        return self.head if isinstance(self.head, RegionHead) else None

    @property
    def pooling(self) -> Pooling | None:
        return head.cutting if (head := self.region_head) and isinstance(head.cutting, Pooling) else None

    @property
    def warping(self) -> Warping | None:
        return head.cutting if (head := self.region_head) and isinstance(head.cutting, Warping) else None


@dataclass(frozen=True, eq=False)
class Replay:
    trace: Trace
    settings: Settings
    steps: tuple[Step, ...]
    """From the priors to the detections."""
    proposals: NmsResult | None
    nms: NmsResult
    complete: bool
    """False while some proposals still wait for the box head, and so have no candidates."""
    reuse: Reuse = field(repr=False)

    @property
    def detections(self) -> Detections:
        return self.nms.kept

    @property
    def box_steps(self) -> tuple[Step, ...]:
        """The steps before the scores. The last of them is the regression that gives the final boxes."""
        return self.steps[: [step.info.kind for step in self.steps].index(StepKind.SCORES)]

    def scores(self, source: int) -> np.ndarray:
        """The K scores of a source that the head has scored."""
        return self.trace.head.scores(np.array([source]), self.settings)[0]

    def box(self, source: int, label: int) -> np.ndarray:
        """A scored source's final box of one label, whether or not it is kept."""
        return self.trace.head.boxes(np.array([source]), np.array([label]))[0]

    def fate(self, source: int, label: int) -> Fate:
        """What became of a scored source's box of one label."""
        return self.last_step(source, label)[1]

    def last_step(self, source: int, label: int) -> tuple[Step, Fate]:
        """The step that dropped a box, or else the last, with the box's fate there."""
        ending = _ending(self.steps, source, label)
        if ending is None or (ending[1].outcome is Outcome.KEPT and ending[0] is not self.steps[-1]):
            raise LookupError("the box head has not run on this region")
        return ending

    def proposal_fate(self, source: int) -> Fate | None:
        """What became of a source on its way to the box head. None where there are no proposals."""
        return ending[1] if (ending := _ending(self.box_steps, source, 0)) else None


def _ending(steps: Sequence[Step], source: int, label: int) -> tuple[Step, Fate] | None:
    ending = None
    for step in steps:
        if fate := step.fate(source, label):
            ending = step, fate
            if fate.outcome is not Outcome.KEPT:
                break
    return ending
