"""From candidates to detections. One photo, a dataset's metrics and every export all go through `Postprocess.apply`."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from detviz.ops.boxes import iou_matrix
from detviz.ops.nms import SURVIVED, Decay, soften, suppress
from detviz.ops.ordering import best_first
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
    decay: Decay = Decay(Settings.soft_sigma)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        decay = Decay(settings.soft_sigma, settings.soft_origin)
        return cls(settings.nms, settings.nms_iou, settings.max_detections, settings.score_floor, decay)

    @property
    def steps(self) -> tuple[StepInfo, ...]:
        return (DETECTIONS,) if self.nms == "none" else (NMS, DETECTIONS)

    def apply(self, candidates: Detections, image_index: np.ndarray | None = None) -> "NmsResult":
        """N candidates, best first. With N ascending photo numbers, they are best first within each photo."""
        count, scores = len(candidates), candidates.scores
        groups = np.zeros(count, np.int64) if self.nms == "agnostic" else candidates.labels
        if image_index is not None:
            groups = image_index * (groups.max(initial=0) + 1) + groups
        if self.nms == "none":
            suppressor, overlap = np.full(count, SURVIVED), np.zeros(count, np.float32)
        elif self.nms == "soft":
            suppressor, overlap, scores = soften(candidates.nms_boxes, scores, groups, self.decay, self.floor)
        else:
            suppressor, overlap = suppress(candidates.nms_boxes, groups, self.iou_limit)
        # Boxes under the floor rank last, so they suppress nothing above it and may as well go afterwards.
        suppressor[candidates.scores <= self.floor] = _UNDER_FLOOR
        return NmsResult(self, candidates, groups, suppressor, overlap, scores, image_index)


@dataclass(frozen=True, eq=False)
class NmsResult:
    """The record of one pass. Arrays go by candidate, and a row is a place among the candidates."""

    postprocess: Postprocess
    candidates: Detections
    groups: np.ndarray
    """Boxes compete only where these are equal."""
    suppressor: np.ndarray
    """The row of the box that removed it; negative where none did."""
    overlap: np.ndarray
    """Its IoU with that box."""
    scores: np.ndarray
    """Its score in the end, which only Soft-NMS changes."""
    image_index: np.ndarray | None = None

    @property
    def iou_limit(self) -> float:
        return self.postprocess.iou_limit

    @property
    def limit(self) -> int:
        return self.postprocess.limit

    @property
    def decay(self) -> Decay | None:
        """None unless this is Soft-NMS."""
        return self.postprocess.decay if self.postprocess.nms == "soft" else None

    @cached_property
    def survivors(self) -> np.ndarray:
        """Rows in the order in which NMS keeps them: one for each of its rounds."""
        rows = np.flatnonzero(self.suppressor == SURVIVED)
        if self.decay is None:
            return rows
        rows = rows[best_first(self.scores[rows])]
        return rows if self.image_index is None else rows[np.argsort(self.image_index[rows], kind="stable")]

    @cached_property
    def kept_rows(self) -> np.ndarray:
        if self.image_index is None:
            return self.survivors[: self.limit]
        images = self.image_index[self.survivors]
        counts = np.bincount(images)
        return self.survivors[np.arange(len(images)) - (counts.cumsum() - counts)[images] < self.limit]

    @cached_property
    def kept(self) -> Detections:
        return self._rescored(self.kept_rows)

    def _rescored(self, rows: np.ndarray) -> Detections:
        return replace(self.candidates[rows], scores=self.scores[rows])

    @cached_property
    def states(self) -> np.ndarray:
        """Each candidate's `State`."""
        states = np.where(self.suppressor == _UNDER_FLOOR, np.int8(State.UNDER_FLOOR), np.int8(State.SUPPRESSED))
        states[self.survivors], states[self.kept_rows] = State.OVER_LIMIT, State.KEPT
        return states

    def victims(self, row: int) -> np.ndarray:
        """The rows that a row suppressed."""
        return np.flatnonzero(self.suppressor == row)

    @cached_property
    def rounds(self) -> np.ndarray:
        """The round, from 0, in which each row of one photo was kept or removed."""
        rounds, removed = np.full(len(self.candidates), -1), self.suppressor >= 0
        rounds[self.survivors] = np.arange(len(self.survivors))
        rounds[removed] = rounds[self.suppressor[removed]]
        return rounds

    def lowered(self, scores: np.ndarray, rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Scores by candidate, with those of `rows` as they stand once the rows `kept` have had their turns."""
        if (decay := self.decay) is None:
            return scores
        scores = scores.copy()
        scores[rows] = decay.lower(scores[rows], np.square(self._overlaps(rows, kept)).sum(axis=1))
        return scores

    def main_rival(self, row: int) -> int | None:
        """The box that removed a row of one photo, or that lowered its score the most."""
        if self.decay is None or self.scores[row] == self.candidates.scores[row]:
            return int(self.suppressor[row]) if self.suppressor[row] >= 0 else None
        earlier = self.survivors[: self.rounds[row] + (self.suppressor[row] >= 0)]
        return int(earlier[self._overlaps(np.array([row]), earlier).argmax()])

    def _overlaps(self, rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
        boxes = self.candidates.nms_boxes
        return iou_matrix(boxes[rows], boxes[kept]) * (self.groups[rows, None] == self.groups[kept])

    def fate(self, row: int) -> Fate:
        if (by := int(self.suppressor[row])) != SURVIVED:
            if self.decay:
                return Fate(Outcome.DECAYED, float(self.scores[row]), self.postprocess.floor, by)
            return Fate(Outcome.SUPPRESSED, float(self.overlap[row]), self.iou_limit, by)
        rank = int(self.rounds[row]) + 1
        return Fate(Outcome.KEPT if rank <= self.limit else Outcome.OVER_LIMIT, rank, self.limit)

    def steps(self, infos: tuple[StepInfo, ...], by_label: bool = True) -> list[Step]:
        """As the NMS step, if there is one, and the limit. Proposals are known by their source alone."""

        def fate(suppressed: bool, source: int, label: int) -> Fate | None:
            row = self.candidates.row_of(source, label if by_label else None)
            return self.fate(row) if row is not None and (self.suppressor[row] >= 0) == suppressed else None

        *nms, limit = infos
        return [
            *(Step(info, lambda _: self._rescored(self.survivors), partial(fate, True)) for info in nms),
            Step(limit, lambda _: self.kept, partial(fate, False)),
        ]
