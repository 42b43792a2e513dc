"""The causes of a whole dataset's misses, and its recall stage by stage."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detviz.explain.causes import Cause, Endings, reference_name
from detviz.explain.covering import rule_of
from detviz.explain.reach import Reach, Step
from detviz.pipeline.memo import remember_last
from detviz.workspace.figures import Figures, Pool


@dataclass(frozen=True, eq=False)
class Census:
    """Over the N objects of `figures`. Building it is a worker's job; any confidence then costs a look-up."""

    figures: Figures
    stages: tuple[str, ...]
    """The detector's; none for a file of detections."""
    endings: Endings
    earlier: np.ndarray
    reach: Reach | None
    traced: np.ndarray
    """The object behind each row of `reach`. One is absent while its photo waits to be traced for edited labels."""

    @classmethod
    def of(cls, figures: Figures, pool: Pool | None) -> Self:
        matches = figures.matches
        if pool is None or figures.settings is None:
            earlier = np.full(len(matches.labels), Cause.NO_BOX)
            return cls(figures, (), Endings.of_file(matches), earlier, None, np.zeros(0, np.int64))
        classes, states = pool.mapping.apply(pool.candidates.labels), pool.states(figures.settings)
        endings = Endings.of(matches, pool.image_index, pool.candidates, classes, states)
        reach, traced = pool.reach
        earlier = np.full(len(matches.labels), Cause.WAITING)
        if reach is not None:
            earlier[traced] = reach.causes(*rule_of(matches), figures.settings.score_floor)
        return cls(figures, pool.model.stages, endings, earlier, reach, traced)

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
        if self.reach is None:
            return {} if self.stages else {"In the file": self.endings.scored}
        pad, least = rule_of(self.figures.matches)
        covers = np.zeros((len(self.earlier), len(Step)), bool)
        covers[self.traced] = self.reach.overlaps[:, :, pad] >= least
        covered = {f"{reference_name(self.stages).capitalize()}s": covers[:, Step.REFERENCES]}
        if "proposals" in self.stages:
            covered["Proposals"] = covers[:, Step.PROPOSED]
        return covered | {"Scored": self.endings.scored, "After NMS": self.endings.survived}

    def covered(self, confidence: float) -> dict[str, np.ndarray]:
        """By stage: whether a box of that stage covers each object. The last is the matcher's own verdict."""
        return self._covered | {"Final": self.causes(confidence) == Cause.FOUND}

    @cached_property
    def counted(self) -> np.ndarray:
        """The objects that recall is measured over."""
        return self.figures.matches.counted & (self.earlier != Cause.WAITING)

    def of_class(self, number: int | None) -> np.ndarray:
        """Which objects are of one class; all, for None."""
        classes = self.figures.matches.labels.classes
        return np.ones(len(classes), bool) if number is None else classes == number
