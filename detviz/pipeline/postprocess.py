"""From candidates to detections. One photo, a dataset's metrics and every export all go through `Postprocess.apply`."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from detviz.ops.nms import SURVIVED, suppress
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.settings import NmsMethod, Settings
from detviz.pipeline.steps import DETECTIONS, NMS, Step, StepInfo

_UNDER_FLOOR = SURVIVED - 1


class State(IntEnum):
    """How far a candidate got."""

    SUPPRESSED = 0
    OVER_LIMIT = 1
    KEPT = 2
    UNDER_FLOOR = 3


class Postprocess(NamedTuple):
    """A floor, then NMS, then a cut to the best `limit` boxes of each photo."""

    nms: NmsMethod
    iou_limit: float
    limit: int
    floor: float = -np.inf

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.nms, settings.nms_iou, settings.max_detections, settings.score_floor)

    @property
    def steps(self) -> tuple[StepInfo, ...]:
        return (DETECTIONS,) if self.nms == "none" else (NMS, DETECTIONS)

    def apply(self, candidates: Detections, image_index: np.ndarray | None = None) -> "NmsResult":
        """N candidates, best first. With N ascending photo numbers, they are best first within each photo."""
        count = len(candidates)
        if self.nms == "none":
            suppressor, overlap = np.full(count, SURVIVED), np.zeros(count, np.float32)
        else:
            groups = candidates.labels if self.nms == "greedy" else np.zeros(count, np.int64)
            if image_index is not None:
                groups = image_index * (groups.max(initial=0) + 1) + groups
            suppressor, overlap = suppress(candidates.nms_boxes, groups, self.iou_limit)
        # Boxes under the floor rank last, so they suppress nothing above it and may as well go afterwards.
        suppressor[candidates.scores <= self.floor] = _UNDER_FLOOR
        return NmsResult(candidates, self.iou_limit, self.limit, suppressor, overlap, image_index)


@dataclass(frozen=True, eq=False)
class NmsResult:
    """The record of one pass. Arrays go by candidate, and a row is a place among the candidates."""

    candidates: Detections
    iou_limit: float
    limit: int
    suppressor: np.ndarray
    """The row of the box that removed it; negative where none did."""
    overlap: np.ndarray
    """Its IoU with that box."""
    image_index: np.ndarray | None = None

    @cached_property
    def survivors(self) -> np.ndarray:
        """Rows in the order in which NMS keeps them: one for each of its rounds."""
        return np.flatnonzero(self.suppressor == SURVIVED)

    @cached_property
    def kept_rows(self) -> np.ndarray:
        if self.image_index is None:
            return self.survivors[: self.limit]
        images = self.image_index[self.survivors]
        counts = np.bincount(images)
        return self.survivors[np.arange(len(images)) - (counts.cumsum() - counts)[images] < self.limit]

    @cached_property
    def kept(self) -> Detections:
        return self.candidates[self.kept_rows]

    @cached_property
    def states(self) -> np.ndarray:
        """Each candidate's `State`."""
        states = np.where(self.suppressor == _UNDER_FLOOR, np.int8(State.UNDER_FLOOR), np.int8(State.SUPPRESSED))
        states[self.survivors], states[self.kept_rows] = State.OVER_LIMIT, State.KEPT
        return states

    def victims(self, row: int) -> np.ndarray:
        """The rows that a row suppressed."""
        return np.flatnonzero(self.suppressor == row)

    def round_of(self, row: int) -> int:
        """The round, from 0, in which a row of one photo was kept or removed."""
        decisive = row if self.suppressor[row] == SURVIVED else self.suppressor[row]
        return int(np.searchsorted(self.survivors, decisive))

    def fate(self, row: int) -> Fate:
        if self.suppressor[row] != SURVIVED:
            return Fate(Outcome.SUPPRESSED, float(self.overlap[row]), self.iou_limit, int(self.suppressor[row]))
        rank = self.round_of(row) + 1
        return Fate(Outcome.KEPT if rank <= self.limit else Outcome.OVER_LIMIT, rank, self.limit)

    def steps(self, infos: tuple[StepInfo, ...], by_label: bool = True) -> list[Step]:
        """As the NMS step, if there is one, and the limit. Proposals are known by their source alone."""

        def fate(suppressed: bool, source: int, label: int) -> Fate | None:
            row = self.candidates.row_of(source, label if by_label else None)
            return self.fate(row) if row is not None and (self.suppressor[row] >= 0) == suppressed else None

        *nms, limit = infos
        return [
            *(Step(info, lambda _: self.candidates[self.survivors], partial(fate, True)) for info in nms),
            Step(limit, lambda _: self.kept, partial(fate, False)),
        ]
