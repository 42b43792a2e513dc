"""A one-stage detector's class loss on one photo, at any γ and α."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from detviz.ops.assignment import NEGATIVE
from detviz.ops.coding import sigmoid
from detviz.ops.losses import focal

EASY_SCORE = 0.1
"""A background anchor is easy if it gives no class this much."""
_PAIRS_AT_ONCE = 1 << 17
_BINS_PER_UNIT, _WIDEST_LOGIT = 128, 32
_BINS = 2 * _WIDEST_LOGIT * _BINS_PER_UNIT + 1


class FocalParameters(NamedTuple):
    gamma: float = 2.0
    alpha: float | None = 0.25
    """The weight of a class that is there, against 1 − α for one that is not. None weighs both by 1."""

    @property
    def weights(self) -> tuple[float, float]:
        return (1.0, 1.0) if self.alpha is None else (self.alpha, 1 - self.alpha)

    def present(self, logits: np.ndarray) -> np.ndarray:
        """The loss of each logit of a class that is there."""
        return self.weights[0] * focal(logits, self.gamma)

    def absent(self, logits: np.ndarray) -> np.ndarray:
        """The loss of each logit of a class that is not there."""
        return self.weights[1] * focal(-logits, self.gamma)

    def by_class(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """N×K losses of N anchors, whose labels are -1 for background."""
        losses, rows = self.absent(logits), np.flatnonzero(labels >= 0)
        losses[rows, labels[rows]] = self.present(logits[rows, labels[rows]])
        return losses

    def by_anchor(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """`by_class` summed over the K classes: N losses."""
        return np.concatenate([self.by_class(logits[part], labels[part]).sum(axis=1) for part in _parts(logits)])


TORCHVISION = FocalParameters()
CROSS_ENTROPY = FocalParameters(0.0, None)


class Group(IntEnum):
    EASY_BACKGROUND = 0
    HARD_BACKGROUND = 1
    FOREGROUND = 2
    IGNORED = 3


def _parts(logits: np.ndarray) -> Iterator[slice]:
    """Runs of anchors that fit the processor's cache."""
    step = max(1, _PAIRS_AT_ONCE // logits.shape[1])
    return (slice(start, start + step) for start in range(0, len(logits), step))


@dataclass(frozen=True, eq=False)
class LogitHistogram:
    """The logits of each group of anchors as a histogram, so that γ and α move without a pass over millions of them.

    Bins are 1/128 wide and stand at the mean of their logits, which keeps each sum within 0.02% of the exact one.
    """

    anchors: np.ndarray
    """How many are in each group."""
    groups: np.ndarray
    counts: np.ndarray
    absent_logits: np.ndarray
    """These three go by bin, for the classes that an anchor should deny."""
    present_logits: np.ndarray

    @classmethod
    def take(cls, logits: np.ndarray, best_logits: np.ndarray, assignment: np.ndarray, labels: np.ndarray) -> Self:
        """From A×K logits, and each anchor's best logit, assigned object and label (-1 for background)."""
        background = np.where(sigmoid(best_logits) < EASY_SCORE, Group.EASY_BACKGROUND, Group.HARD_BACKGROUND)
        groups = np.select([assignment >= 0, assignment == NEGATIVE], [Group.FOREGROUND, background], Group.IGNORED)
        size = len(Group) * _BINS
        counts, sums = np.zeros(size), np.zeros(size)
        for part in _parts(logits):
            bins = ((np.clip(logits[part], -_WIDEST_LOGIT, _WIDEST_LOGIT) + _WIDEST_LOGIT) * _BINS_PER_UNIT).astype(int)
            bins += groups[part, None] * _BINS
            rows = np.flatnonzero(labels[part] >= 0)
            bins[rows, labels[part][rows]] = size - 1  # among the ignored: these are kept apart, unbinned
            counts += np.bincount(bins.ravel(), minlength=size)
            sums += np.bincount(bins.ravel(), logits[part].ravel(), size)
        used, positives = np.flatnonzero(counts[: Group.IGNORED * _BINS]), np.flatnonzero(labels >= 0)
        present = logits[positives, labels[positives]].astype(np.float64)
        anchors = np.bincount(groups, minlength=len(Group))
        return cls(anchors, used // _BINS, counts[used], sums[used] / counts[used], present)

    @cached_property
    def _known_losses(self) -> dict[FocalParameters, np.ndarray]:
        return {}

    def losses(self, focal_params: FocalParameters) -> np.ndarray:
        """Each group's loss, divided as the model divides it: by the number of foreground anchors."""
        known = self._known_losses
        if (losses := known.get(focal_params)) is None:
            known[focal_params] = losses = self._losses(focal_params)
        return losses

    def _losses(self, focal_params: FocalParameters) -> np.ndarray:
        sums = np.bincount(self.groups, self.counts * focal_params.absent(self.absent_logits), len(Group))
        sums[Group.FOREGROUND] += focal_params.present(self.present_logits).sum()
        return sums / max(1, self.anchors[Group.FOREGROUND])

    def shares(self, focal_params: FocalParameters) -> np.ndarray:
        """Each `Group`'s share of the loss."""
        losses = self.losses(focal_params)
        return losses / (losses.sum() or 1)
