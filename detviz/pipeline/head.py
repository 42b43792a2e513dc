"""A two-stage detector's second stage, as replay sees it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from detviz.ops.coding import softmax
from detviz.ops.roi import pyramid_level

Progress = Callable[[float], None]
"""Told the share of the work that is done. It may raise Cancelled."""


class BoxHead(Protocol):
    def __call__(self, input_boxes: np.ndarray, progress: Progress | None) -> tuple[np.ndarray, np.ndarray]:
        """R×K logits (or SVM margins) and R×K×4 offsets for R regions."""


@dataclass(frozen=True)
class Pooling:
    """How the head cuts a region from the feature maps. `levels` index the trace's, finest first."""

    method: Literal["align", "pool"]
    bins: int
    samples: int
    levels: tuple[int, ...]
    scales: tuple[float, ...]
    canonical_size: float = 224
    canonical_level: int = 4
    receptive_field: int | None = None
    """Input pixels that one cell sees, where there is a single map."""

    def choose(self, input_boxes: np.ndarray) -> np.ndarray:
        """Each box's place in `levels` and `scales`."""
        wanted = np.floor(pyramid_level(input_boxes, self.canonical_size, self.canonical_level))
        finest, coarsest = (int(-np.log2(scale)) for scale in (self.scales[0], self.scales[-1]))
        return (np.clip(wanted, finest, coarsest) - finest).astype(np.int64)


@dataclass(frozen=True)
class Warping:
    """How R-CNN cuts a region from the pixels instead. Both callables take R×4 input boxes."""

    crop_size: int
    context: int
    """Pixels on each side of a crop that show the region's surroundings."""
    ridge_lambda: float
    crops: Callable[[np.ndarray], np.ndarray]
    """R×S×S×3 uint8, as the network gets them."""
    features: Callable[[np.ndarray, Progress | None], np.ndarray]
    """R×D, as the SVMs and regressors get them."""


class HeadCache:
    """The head's answers by source, so that changed proposals run it for the new ones only.

    One thread may `compute` while others read.
    """

    def __init__(self, head: BoxHead, source_count: int, class_count: int) -> None:
        self.head = head
        self.size = 0
        self._rows = np.full(source_count, -1, dtype=np.int32)
        self._logits = self._probabilities = np.empty((0, class_count), dtype=np.float32)
        self._offsets = np.empty((0, class_count, 4), dtype=np.float32)
        self._computing = threading.Lock()

    def has(self, sources: np.ndarray) -> np.ndarray:
        return self._rows[sources] >= 0

    def compute(
        self, sources: np.ndarray, input_boxes: Callable[[np.ndarray], np.ndarray], progress: Progress | None = None
    ) -> None:
        if self.has(sources).all():
            return
        with self._computing:
            new = sources[~self.has(sources)]
            if len(new):
                logits, offsets = self.head(input_boxes(new), progress)
                self._logits = np.concatenate([self._logits, logits])
                self._probabilities = np.concatenate([self._probabilities, softmax(logits)])
                self._offsets = np.concatenate([self._offsets, offsets])
                # Rows are published last, so a reader never finds one that is not yet there.
                self._rows[new] = np.arange(self.size, self.size + len(new))
                self.size += len(new)

    def logits(self, sources: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._logits[rows]

    def probabilities(self, sources: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._probabilities[rows]

    def offsets(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows = self._known_rows(sources)
        return self._offsets.reshape(-1, 4).take(rows * self._offsets.shape[1] + labels, axis=0)

    def _known_rows(self, sources: np.ndarray) -> np.ndarray:
        rows = self._rows[sources]
        if (rows < 0).any():
            raise LookupError("the box head has not run on these regions")
        return rows
