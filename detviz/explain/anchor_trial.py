"""The labelled objects' shapes against a detector's anchors, or against others that the user tries."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from detviz.explain.anchor_fit import AnchorSet, shapes
from detviz.explain.breakdown import CauseBreakdown


@dataclass(frozen=True, eq=False)
class AnchorTrial:
    """Arrays go by the N objects that count and are of the chosen class."""

    breakdown: CauseBreakdown
    anchors: AnchorSet | None
    """Those being tried; None for the detector's own."""
    rows: np.ndarray
    """Each object's row in the breakdown."""
    input_boxes: np.ndarray
    side: np.ndarray
    ratio: np.ndarray
    own_ious: np.ndarray
    """Each object's best IoU with one of the detector's anchors."""
    ious: np.ndarray
    """The same with those being tried."""
    worst_first: np.ndarray

    @classmethod
    def of(cls, breakdown: CauseBreakdown, among: np.ndarray, anchors: AnchorSet | None) -> Self:
        coverage = breakdown.coverage
        assert coverage is not None
        chosen = np.flatnonzero(among[breakdown.traced])
        boxes, own = coverage.input_boxes[chosen], coverage.overlaps[chosen, 0, 0]
        ious = own if anchors is None else anchors.best_ious(boxes, coverage.grids[chosen])
        return cls(breakdown, anchors, breakdown.traced[chosen], boxes, *shapes(boxes), own, ious, np.argsort(ious))
