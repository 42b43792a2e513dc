"""What replay needs from a detector's last layers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from detviz.pipeline.detections import Detections
from detviz.pipeline.postprocess import NmsResult
from detviz.pipeline.priors import Priors
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepInfo

Progress = Callable[[float], None]
"""Told the share of the work that is done. It may raise Cancelled."""


class HeadResult(NamedTuple):
    steps: list[Step]
    """From the priors to the scores."""
    candidates: Detections
    """Those above the floor, best first."""
    proposals: NmsResult | None = None
    complete: bool = True


class Head(Protocol):
    """One photo's recorded outputs. `DenseOutput`, `RegionHead` and `ListedOutput` are the kinds that detviz has."""

    @property
    def priors(self) -> Priors: ...

    def is_scored(self, source: int) -> bool:
        """Whether the three methods below can answer for a source."""

    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        """N×K scores of N sources."""

    def pair_scores(self, sources: np.ndarray, labels: np.ndarray, settings: Settings) -> np.ndarray:
        """The N scores of N source-label pairs."""

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The N×4 final boxes of N source-label pairs, in photo pixels."""

    def select(
        self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse, wait: bool, progress: Progress | None
    ) -> HeadResult:
        """Run the steps that `infos` describe. Without `wait`, leave out whatever would need the network."""


def above_floor(ranked: Detections, floor: float) -> Detections:
    """The start of some detections, best first, whose scores are over the floor."""
    return ranked[: np.count_nonzero(ranked.scores > floor)]
