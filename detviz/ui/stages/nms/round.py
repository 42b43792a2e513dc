"""One moment of an NMS pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.pipeline.postprocess import NmsResult


@dataclass(frozen=True, eq=False)
class NmsRound:
    """The pass over some `rows`, after `number` of them have been kept."""

    nms: NmsResult
    rows: np.ndarray
    number: int

    @cached_property
    def survivors(self) -> np.ndarray:
        return self.nms.survivors[np.isin(self.nms.survivors, self.rows)]

    @property
    def kept(self) -> int | None:
        return int(self.survivors[self.number - 1]) if 0 < self.number <= len(self.survivors) else None

    @cached_property
    def _undecided(self) -> np.ndarray:
        return self.rows if self.kept is None else self.rows[self.nms.rounds[self.rows] >= self.nms.rounds[self.kept]]

    @cached_property
    def before(self) -> np.ndarray:
        """By candidate, the scores of the queue as this step began."""
        earlier = self.survivors[: max(0, self.number - 1)]
        return self.nms.lowered(self.nms.candidates.scores, self._undecided, earlier)

    @cached_property
    def after(self) -> np.ndarray:
        return self.before if self.kept is None else self.nms.lowered(self.before, self.others, np.array([self.kept]))

    @cached_property
    def others(self) -> np.ndarray:
        """The queue without the box just kept."""
        rows = self._undecided[self._undecided != self.kept]
        return rows[np.argsort(-self.before[rows], kind="stable")] if self.nms.decay else rows

    @cached_property
    def queue(self) -> np.ndarray:
        """What was still undecided when this step began, best first."""
        return self.others if self.kept is None else np.append(self.kept, self.others)

    @cached_property
    def victims(self) -> np.ndarray:
        return self.others[self.nms.suppressor[self.others] == self.kept]

    @cached_property
    def affected(self) -> np.ndarray:
        """The victims, and the boxes whose scores this step lowers."""
        rows = self.others
        return rows[(self.nms.suppressor[rows] == self.kept) | (self.after[rows] < self.before[rows])]

    @property
    def waiting(self) -> np.ndarray:
        return self.others[self.nms.suppressor[self.others] != self.kept]
