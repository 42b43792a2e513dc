"""A head that answers at every prior at once: a one-stage detector's, or an RPN's, which is the case of one class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.ops.coding import BoxCoder, sigmoid, softmax
from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.head import HeadResult, Progress, above_floor
from detviz.pipeline.priors import PriorGrid, Priors
from detviz.pipeline.reuse import Reuse
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import Step, StepInfo, TopKScope
from detviz.pipeline.transform import ImageTransform

# Each group is ranked once to this depth, so that moving top-k below it is a slice.
_RANKING_DEPTH = {"level": 2048, "photo": 2048, "class": 512}
_MOST_COUNTED = 500_000  # pairs, which take a quarter of a frame
_AMONG = {"level": "on its level", "photo": "on the photo", "class": "in its class"}


@dataclass(frozen=True, eq=False)
class _Ranking:
    """The best prior-class pairs of every group, merged best first, with each one's place in its own group."""

    pairs: Detections
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class DenseOutput:
    transform: ImageTransform
    priors: Priors
    logits: np.ndarray
    """A×K"""
    offsets: np.ndarray
    """A×4, for `coder` to turn into one box for each prior."""
    coder: BoxCoder
    centerness_logits: np.ndarray | None = None
    """A. With them, a score is √(class score × centerness)."""
    uses_softmax: bool = False
    """Whether the classes compete, with label 0 as the background. Otherwise each has its own sigmoid."""
    top_k_scope: TopKScope = "level"
    """The groups of prior-class pairs from each of which the best `top_k` go on."""
    side_logits: np.ndarray | None = None
    """A×4×B, where each offset is the mean of a softmax over the bins 0 to B−1 (DFL)."""
    gives_scores: bool = False
    """Whether `logits` holds the scores themselves, as they come out of a graph that hides its logits."""
    objectness: np.ndarray | None = None
    """A, from 0 to 1. It multiplies scores that are given."""
    nms_shift: float | None = None
    """Set where NMS comes before clipping: how far, in input pixels, it moves each class's boxes from the last's."""

    @property
    def grid(self) -> PriorGrid:
        assert isinstance(self.priors, PriorGrid)
        return self.priors

    def input_boxes(self, sources: np.ndarray) -> np.ndarray:
        """N priors moved by their offsets, and clipped."""
        return self.transform.clip(self.coder.decode(self.offsets[sources], self.priors.input_boxes[sources]))

    def boxes(self, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.transform.to_photo(self.input_boxes(sources))

    def is_scored(self, source: int) -> bool:
        return True

    def scores(self, sources: np.ndarray, settings: Settings) -> np.ndarray:
        return self._score(self.keys[sources], sources[:, None], settings.use_centerness)

    def pair_scores(self, sources: np.ndarray, labels: np.ndarray, settings: Settings) -> np.ndarray:
        return self._score(self.keys[sources, labels], sources, settings.use_centerness)

    @cached_property
    def keys(self) -> np.ndarray:
        """A×K values in the order of the class scores. Sigmoids saturate into ties, so there they are the logits."""
        if self.objectness is not None:
            return self.logits * self.objectness[:, None]
        return softmax(self.logits) if self.uses_softmax else self.logits

    @cached_property
    def best_keys(self) -> np.ndarray:
        """Each prior's highest key, the background's aside."""
        return self._class_keys[np.arange(len(self.priors)), self._best_columns]  # `max` is slower over short rows

    def class_scores(self, keys: np.ndarray) -> np.ndarray:
        """The scores that some keys stand for, before any centerness."""
        return keys if self.uses_softmax or self.gives_scores else sigmoid(keys)

    def centerness(self, sources: np.ndarray | slice | int) -> np.ndarray:
        assert self.centerness_logits is not None
        return sigmoid(self.centerness_logits[sources])

    # In float64, in which they are set against labelled objects one after another.
    @cached_property
    def placed_priors(self) -> Detections:
        """All priors, in photo pixels."""
        boxes = self.transform.to_photo(self.priors.input_boxes).astype(np.float64)
        return Detections.unscored(boxes, np.arange(len(boxes)))

    @cached_property
    def moved_priors(self) -> Detections:
        """Every prior's box, in photo pixels."""
        sources = np.arange(len(self.priors))
        return Detections.unscored(self.transform.to_photo(self.input_boxes(sources)).astype(np.float64), sources)

    def select(
        self, infos: tuple[StepInfo, ...], settings: Settings, reuse: Reuse, wait: bool, progress: Progress | None
    ) -> HeadResult:
        ranking, top = self.top(settings, reuse)
        candidates = reuse(above_floor, top, settings.score_floor)

        def fate(source: int, label: int) -> Fate | None:
            if candidates.row_of(source, label) is not None:
                return None
            score = self.pair_scores(np.array(source), np.array(label), settings)
            if score <= settings.score_floor:
                return Fate(Outcome.BELOW_FLOOR, float(score), settings.score_floor)
            if settings.multi_label:
                rank, or_worse = self._quick_rank(source, label, ranking, settings.use_centerness)
            elif (best := int(self._best_columns[source]) + self.uses_softmax) != label:
                best_score = self.pair_scores(np.array(source), np.array(best), settings)
                return Fate(Outcome.OUTSCORED, float(score), float(best_score))
            else:
                key, rivals = self._rivals(source, label, settings.use_centerness)
                rank, or_worse = int((self._best_orders(settings.use_centerness)[rivals] > key).sum()) + 1, False
            return Fate(Outcome.OUTSIDE_TOP_K, rank, settings.top_k, or_worse=or_worse, among=_AMONG[self.top_k_scope])

        *priors, regression, scores = infos
        assert len(priors) == bool(self.priors.kind.stage), "the steps must be those of dense_steps"
        steps = [Step(info, lambda _: self.placed_priors) for info in priors]
        return HeadResult(
            [*steps, Step(regression, self._labelled), Step(scores, lambda _: candidates, fate)], candidates
        )

    def top(self, settings: Settings, reuse: Reuse) -> tuple[_Ranking, Detections]:
        """The ranking, and from it the best `top_k` pairs of each group, decoded and best first."""
        step = _RANKING_DEPTH[self.top_k_scope]
        depth = -(-max(settings.top_k, 1) // step) * step
        ranking = reuse(self._ranking, depth, settings.use_centerness, settings.multi_label)
        return ranking, reuse(_best_of, ranking, settings.top_k)

    def rank(self, source: int, label: int, use_centerness: bool = True) -> int:
        """The place, from 1, of a prior-class pair in its group."""
        key, rivals = self._rivals(source, label, use_centerness)
        keys = self.keys[rivals, label, None] if self.top_k_scope == "class" else self._class_keys[rivals]
        return int(np.count_nonzero(self._order(keys, rivals[:, None], use_centerness) > key)) + 1

    def _labelled(self, labels: np.ndarray) -> Detections:
        """Every prior's box, under whichever of these labels it scores best."""
        moved, labels = self.moved_priors, labels[labels >= self.uses_softmax]
        if not len(labels):
            return moved[:0]
        best = labels[0] if len(labels) == 1 else labels[self.keys[:, labels].argmax(axis=1)]
        return Detections.unscored(moved.boxes, moved.sources, best)

    def _quick_rank(self, source: int, label: int, ranking: _Ranking, use_centerness: bool) -> tuple[int, bool]:
        """`rank` and False; or, far down a group of many classes, the best rank that it could have and True."""
        key, rivals = self._rivals(source, label, use_centerness)
        if self.top_k_scope == "class" or len(rivals) * self.logits.shape[1] <= _MOST_COUNTED:
            return self.rank(source, label, use_centerness), False
        span, pairs = self._span_of(source), ranking.pairs
        pairs = pairs[np.flatnonzero((span.start <= pairs.sources) & (pairs.sources < span.stop))]
        ahead = self._order(self.keys[pairs.sources, pairs.labels], pairs.sources, use_centerness) > key
        priors_ahead = self._best_orders(use_centerness)[rivals] > key
        return int(max(ahead.sum(), priors_ahead.sum())) + 1, bool(ahead.all())

    def _rivals(self, source: int, label: int, use_centerness: bool) -> tuple[np.ndarray, np.ndarray]:
        """What a pair is sorted by, and the priors of its group whose best class reaches that."""
        key = self._order(self.keys[source, label], np.array(source), use_centerness)
        return key, self._reaching(self._span_of(source), key, use_centerness)

    @property
    def _class_keys(self) -> np.ndarray:
        return self.keys[:, 1:] if self.uses_softmax else self.keys

    @cached_property
    def _spans(self) -> list[slice]:
        if self.top_k_scope == "level":
            return [self.grid.span(level) for level in range(len(self.grid.levels))]
        return [slice(0, len(self.priors))]

    def _span_of(self, source: int) -> slice:
        return next(span for span in self._spans if source < span.stop)

    def _ranking(self, depth: int, use_centerness: bool, multi_label: bool) -> _Ranking:
        if not multi_label:
            groups = [self._rank_priors(span, depth, use_centerness) for span in self._spans]
        elif self.top_k_scope == "class":
            groups = self._rank_classes(depth, use_centerness)
        else:
            groups = [self._rank_span(span, depth, use_centerness) for span in self._spans]
        sources, columns = np.concatenate(groups, axis=1)
        places, labels = np.concatenate([np.arange(pairs.shape[1]) for pairs in groups]), columns + self.uses_softmax
        scores = self._score(self.keys[sources, labels], sources, use_centerness)
        order = np.argsort(-scores, kind="stable")
        return _Ranking(self._decoded(sources[order], labels[order], scores[order]), places[order])

    def _decoded(self, sources: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> Detections:
        if self.nms_shift is None:
            return Detections(self.boxes(sources, labels), scores, labels, sources)
        boxes = self.coder.decode(self.offsets.take(sources, axis=0), self.priors.input_boxes.take(sources, axis=0))
        # In float32 the shift rounds the boxes, at label 79 to a sixteenth of a pixel, and that decides close calls.
        shifts, to_photo = labels[:, None].astype(np.float32) * self.nms_shift, self.transform.to_photo
        return Detections(
            to_photo(self.transform.clip(boxes)), scores, labels, sources, to_photo(boxes + shifts - shifts)
        )

    def _rank_priors(self, span: slice, depth: int, use_centerness: bool) -> np.ndarray:
        """2×N: the best priors, and the column of each one's best class."""
        sources = span.start + _best_first(self._best_orders(use_centerness)[span], depth)
        return np.stack([sources, self._best_columns[sources]])

    @cached_property
    def _best_columns(self) -> np.ndarray:
        return self._class_keys.argmax(axis=1)

    def _rank_span(self, span: slice, depth: int, use_centerness: bool) -> np.ndarray:
        """2×N: the priors and class columns of the best pairs."""
        # The best `depth` pairs all score at least as high as the depth-th best prior, so only those are read.
        best = self._best_orders(use_centerness)[span]
        sources = self._reaching(span, _cut(best, depth), use_centerness)
        orders = self._order(self._class_keys[sources], sources[:, None], use_centerness)
        rows, columns = np.divmod(_best_first(orders.ravel(), depth), orders.shape[1])
        return np.stack([sources[rows], columns])

    def _rank_classes(self, depth: int, use_centerness: bool) -> list[np.ndarray]:
        orders = self._order(self._class_keys, np.arange(len(self.priors))[:, None], use_centerness)
        ranked = (_best_first(column, depth) for column in np.ascontiguousarray(orders.T))
        return [np.stack([sources, np.full(len(sources), column)]) for column, sources in enumerate(ranked)]

    def _reaching(self, span: slice, key: np.ndarray | float, use_centerness: bool) -> np.ndarray:
        return span.start + np.flatnonzero(self._best_orders(use_centerness)[span] >= key)

    def _best_orders(self, use_centerness: bool) -> np.ndarray:
        return self._best_weighted if use_centerness else self.best_keys

    @cached_property
    def _best_weighted(self) -> np.ndarray:
        return self._order(self.best_keys, np.arange(len(self.priors)), True)

    def _order(self, keys: np.ndarray, sources: np.ndarray, use_centerness: bool) -> np.ndarray:
        """What pairs are sorted by: their keys, unless centerness changes the order."""
        if self.centerness_logits is None or not use_centerness:
            return keys
        return self._score(keys, sources, use_centerness)

    def _score(self, keys: np.ndarray, sources: np.ndarray, use_centerness: bool) -> np.ndarray:
        if self.centerness_logits is None:
            return self.class_scores(keys)
        # Without centerness the root stays, so that one floor and one confidence suit both rankings.
        return np.sqrt(self.class_scores(keys) * (self.centerness(sources) if use_centerness else 1))


def _cut(values: np.ndarray, depth: int) -> float:
    """The least of the best `depth` values."""
    return np.partition(values, -depth)[-depth] if len(values) > depth else -np.inf


def _best_first(values: np.ndarray, depth: int) -> np.ndarray:
    rows = np.flatnonzero(values >= _cut(values, depth))
    return rows[np.argsort(-values[rows], kind="stable")[:depth]]


def _best_of(ranking: _Ranking, top_k: int) -> Detections:
    return ranking.pairs[np.flatnonzero(ranking.places < top_k)]
