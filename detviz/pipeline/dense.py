"""What a convolutional head said at every anchor. An RPN is the case of one class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.ops.boxes import clip
from detviz.ops.coding import DeltaCoder, DistanceCoder, sigmoid
from detviz.pipeline.geometry import AnchorGrid, Frame
from detviz.pipeline.memo import remember_last
from detviz.pipeline.sieve import Detections

# Ranked once to this depth, so that moving top-k below it is a slice.
_RANKING_DEPTH = 2048
_MOST_COUNTED = 500_000  # pairs, which take a quarter of a frame


def _depth_for(top_k: int) -> int:
    return -(-max(top_k, 1) // _RANKING_DEPTH) * _RANKING_DEPTH


@dataclass(frozen=True, eq=False)
class DenseOutput:
    """A×K `logits`, A×4 `offsets` and, for FCOS, A `centerness_logits`."""

    frame: Frame
    grid: AnchorGrid
    logits: np.ndarray
    offsets: np.ndarray
    coder: DeltaCoder | DistanceCoder
    centerness_logits: np.ndarray | None = None

    def input_boxes(self, anchors: np.ndarray) -> np.ndarray:
        """The anchors moved by their offsets, and clipped."""
        return clip(self.coder.decode(self.offsets[anchors], self.grid.input_boxes[anchors]), self.frame.resized)

    def scores(self, anchors: np.ndarray, use_centerness: bool = True) -> np.ndarray:
        """N×K scores, as the model ranks them."""
        return self._score(self.logits[anchors], anchors[:, None], use_centerness)

    @cached_property
    def best_logits(self) -> np.ndarray:
        """Each anchor's highest class logit."""
        return self.logits.max(axis=1)

    def rank(self, anchor: int, label: int, use_centerness: bool) -> int:
        """The place, from 1, of an anchor-class pair on its level."""
        return self._counted_rank(*self._rivals(anchor, label, use_centerness), use_centerness)

    def quick_rank(self, anchor: int, label: int, top_k: int, use_centerness: bool) -> tuple[int, bool]:
        """`rank` and False; or, far down a level of many classes, the best rank that it could have and True."""
        key, rivals = self._rivals(anchor, label, use_centerness)
        if len(rivals) * self.logits.shape[1] <= _MOST_COUNTED:
            return self._counted_rank(key, rivals, use_centerness), False
        ranked, _ = self._ranking(_depth_for(top_k), use_centerness)
        ranked = ranked[np.flatnonzero(self.grid.level_of(ranked.sources) == self.grid.cell(anchor).level)]
        ahead = self._key(self.logits[ranked.sources, ranked.labels], ranked.sources, use_centerness) > key
        anchors_ahead = self._best_keys(use_centerness)[rivals] > key
        return int(max(ahead.sum(), anchors_ahead.sum())) + 1, bool(ahead.all())

    def _rivals(self, anchor: int, label: int, use_centerness: bool) -> tuple[np.ndarray, np.ndarray]:
        """A pair's key, and the anchors of its level whose best class reaches that."""
        key = self._key(self.logits[anchor, label], np.array(anchor), use_centerness)
        return key, self._anchors_reaching(self.grid.cell(anchor).level, key, use_centerness)

    def _counted_rank(self, key: np.ndarray, rivals: np.ndarray, use_centerness: bool) -> int:
        return int(np.count_nonzero(self._key(self.logits[rivals], rivals[:, None], use_centerness) > key)) + 1

    @remember_last
    def top(self, top_k: int, use_centerness: bool) -> Detections:
        """The best `top_k` pairs of each level, decoded and merged best first."""
        ranked, places = self._ranking(_depth_for(top_k), use_centerness)
        return ranked[np.flatnonzero(places < top_k)]

    @remember_last
    def _ranking(self, depth: int, use_centerness: bool) -> tuple[Detections, np.ndarray]:
        levels = [self._rank_level(level, depth, use_centerness) for level in range(len(self.grid.levels))]
        anchors, labels = np.concatenate(levels, axis=1)
        places = np.concatenate([np.arange(pairs.shape[1]) for pairs in levels])
        scores = self._score(self.logits[anchors, labels], anchors, use_centerness)
        order = np.argsort(-scores, kind="stable")
        ranked = Detections(self.frame.to_photo(self.input_boxes(anchors)), scores, labels, anchors)
        return ranked[order], places[order]

    def _rank_level(self, level: int, depth: int, use_centerness: bool) -> np.ndarray:
        # The best `depth` pairs all score at least as high as the depth-th best anchor, so only those are read.
        best = self._best_keys(use_centerness)[self.grid.span(level)]
        cut = np.partition(best, -depth)[-depth] if len(best) > depth else -np.inf
        anchors = self._anchors_reaching(level, cut, use_centerness)
        keys = self._key(self.logits[anchors], anchors[:, None], use_centerness).ravel()
        pairs = np.flatnonzero(keys >= (np.partition(keys, -depth)[-depth] if len(keys) > depth else cut))
        rows, labels = np.divmod(pairs[np.argsort(-keys[pairs], kind="stable")[:depth]], self.logits.shape[1])
        return np.stack([anchors[rows], labels])

    def _anchors_reaching(self, level: int, key: np.ndarray | float, use_centerness: bool) -> np.ndarray:
        span = self.grid.span(level)
        return span.start + np.flatnonzero(self._best_keys(use_centerness)[span] >= key)

    @remember_last
    def _best_keys(self, use_centerness: bool) -> np.ndarray:
        return self._key(self.best_logits, np.arange(len(self.grid)), use_centerness)

    def _key(self, logits: np.ndarray, anchors: np.ndarray, use_centerness: bool) -> np.ndarray:
        """What a level is sorted by: the logit wherever it orders alike, since sigmoids saturate into ties."""
        if self.centerness_logits is None or not use_centerness:
            return logits
        return self._score(logits, anchors, use_centerness)

    def _score(self, logits: np.ndarray, anchors: np.ndarray, use_centerness: bool) -> np.ndarray:
        if self.centerness_logits is None:
            return sigmoid(logits)
        # Without centerness the root stays, so that one floor and one confidence suit both rankings.
        return np.sqrt(sigmoid(logits) * (sigmoid(self.centerness_logits[anchors]) if use_centerness else 1))
