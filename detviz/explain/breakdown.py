"""The causes of a whole dataset's misses, and its recall stage by stage."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detviz.evaluation.metrics import Metrics
from detviz.explain.causes import Cause, Endings
from detviz.explain.coverage import Coverage
from detviz.explain.covering import rule_of
from detviz.explain.pool import Postprocessed
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.steps import StepKind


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
    def of(cls, metrics: Metrics, made: Postprocessed | None) -> Self:
        """`made` is what gave the metrics' results; None for a file of detections."""
        matches = metrics.matches
        if made is None:
            earlier = np.full(len(matches.labels), Cause.NO_BOX)
            return cls(metrics, None, Endings.of_file(matches), earlier, None, np.zeros(0, np.int64))
        pool = made.pool
        endings = Endings.of(matches, made.nms, pool.mapping.apply(pool.candidates.labels))
        coverage, traced = pool.coverage
        earlier = np.full(len(matches.labels), Cause.WAITING)
        if coverage is not None:
            earlier[traced] = coverage.causes(pool.model, *rule_of(matches), made.postprocess.floor)
        return cls(metrics, pool.model, endings, earlier, coverage, traced)

    def __post_init__(self) -> None:
        _ = self._covered, self.best_first, self.counted, self.causes(0)

    @cached_property
    def best_first(self) -> np.ndarray:
        """The objects, by the best score of a box that covers them."""
        return np.argsort(-self.endings.best_scores, kind="stable")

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
        """By stage: whether a box of that stage covers each object. The last is by the matches themselves."""
        return self._covered | {"Final": self.causes(confidence) == Cause.FOUND}

    @cached_property
    def counted(self) -> np.ndarray:
        """The objects that recall is measured over."""
        return self.metrics.matches.counted & (self.earlier != Cause.WAITING)

    def of_class(self, number: int | None) -> np.ndarray:
        """Which objects are of one class; all, for None."""
        classes = self.metrics.matches.labels.classes
        return np.ones(len(classes), bool) if number is None else classes == number
