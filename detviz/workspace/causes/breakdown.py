"""The causes of a whole dataset's misses, and its recall stage by stage."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detviz.explain.causes import Cause, Endings
from detviz.explain.coverage import Coverage
from detviz.explain.covering import rule_of
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.steps import StepKind
from detviz.workspace.metrics import CandidatePool, Metrics


@dataclass(frozen=True, eq=False)
class CauseBreakdown:
    """Over the N objects of `metrics`. Building it is a worker's job; any confidence then costs a look-up."""

    metrics: Metrics
    model: ModelInfo | None
    """None for a file of detections."""
    endings: Endings
    earlier: np.ndarray
    coverage: Coverage | None
    traced: np.ndarray
    """The object behind each row of `coverage`. One is absent while its photo waits to be traced for edited labels."""

    @classmethod
    def of(cls, metrics: Metrics, pool: CandidatePool | None) -> Self:
        matches = metrics.matches
        if pool is None or metrics.settings is None:
            earlier = np.full(len(matches.labels), Cause.NO_BOX)
            return cls(metrics, None, Endings.of_file(matches), earlier, None, np.zeros(0, np.int64))
        classes, states = pool.mapping.apply(pool.candidates.labels), pool.states(metrics.settings)
        endings = Endings.of(matches, pool.image_index, pool.candidates, classes, states)
        coverage, traced = pool.coverage
        earlier = np.full(len(matches.labels), Cause.WAITING)
        if coverage is not None:
            earlier[traced] = coverage.causes(pool.model, *rule_of(matches), metrics.settings.score_floor)
        return cls(metrics, pool.model, endings, earlier, coverage, traced)

    def __post_init__(self) -> None:
        _ = self._covered, self.best_first, self.counted, self.causes(0)

    @cached_property
    def best_first(self) -> np.ndarray:
        """The objects, by the best score of a box that covers them."""
        return np.argsort(-self.endings.best_scores, kind="stable")

    @remember_last
    def causes(self, confidence: float) -> np.ndarray:
        return self.endings.causes(confidence, self.earlier)

    @cached_property
    def _covered(self) -> dict[str, np.ndarray]:
        if self.model is None:
            return {"In the file": self.endings.scored}
        if self.coverage is None:
            return {}
        pad, least = rule_of(self.metrics.matches)
        covers = np.zeros((len(self.earlier), self.coverage.overlaps.shape[1]), bool)
        covers[self.traced] = self.coverage.overlaps[:, :, pad] >= least
        # What the detector starts from, and its proposals.
        covered = {self.model.prior.plural.capitalize(): covers[:, 0]} | {
            step.title: covers[:, index]
            for index, step in enumerate(self.model.head_steps)
            if step.kind is StepKind.LIMIT
        }
        covered["Scored"] = self.endings.scored
        return covered | {"After NMS": self.endings.survived} if "nms_iou" in self.model.parameters else covered

    def covered(self, confidence: float) -> dict[str, np.ndarray]:
        """By stage: whether a box of that stage covers each object. The last is the matcher's own verdict."""
        return self._covered | {"Final": self.causes(confidence) == Cause.FOUND}

    @cached_property
    def counted(self) -> np.ndarray:
        """The objects that recall is measured over."""
        return self.metrics.matches.counted & (self.earlier != Cause.WAITING)

    def of_class(self, number: int | None) -> np.ndarray:
        """Which objects are of one class; all, for None."""
        classes = self.metrics.matches.labels.classes
        return np.ones(len(classes), bool) if number is None else classes == number
