"""The terms of a detector's training loss on one labelled photo, example by example, from its trace."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from detviz.ops import losses
from detviz.ops.assignment import IGNORED
from detviz.ops.boxes import centres
from detviz.ops.coding import BoxCoder
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.focal import TORCHVISION, FocalParameters, LogitHistogram
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

BoxLoss = Literal["l1", "smooth_l1"] | losses.OverlapLoss
ABOUT_FOCAL = (
    "Training lowers the sum of these terms, shown where on the photo they arise. "
    "Focal loss keeps the mass of easy background from drowning the objects."
)
NO_SOURCE = -1
"""The source of a labelled box that training adds to the proposals."""


@dataclass(frozen=True, eq=False)
class Examples:
    """N anchors, points or regions that a term is summed over."""

    noun: str
    sources: np.ndarray
    input_boxes: np.ndarray
    assignment: np.ndarray
    """Each one's place among the targets, NEGATIVE or IGNORED."""

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.noun, self.sources[rows], self.input_boxes[rows], self.assignment[rows])

    @cached_property
    def positives(self) -> np.ndarray:
        return np.flatnonzero(self.assignment >= 0)


@dataclass(frozen=True, eq=False)
class LossTerm:
    """One term: the sum of its examples' `values` over its `divisor`. Arrays go by example."""

    key: str
    """Its name in the detector's own library."""
    title: str
    kind: Literal["focal", "logistic", "soft_logistic", "softmax", "dfl", "relative_l1"] | BoxLoss
    examples: Examples
    predicted: np.ndarray
    """Logits, or a box term's offsets."""
    wanted: np.ndarray
    """Labels (-1 for the background of a term over sigmoids), probabilities or offsets."""
    values: np.ndarray
    divisor: float
    coder: BoxCoder | None = None
    """Set for a box term."""
    beta: float = 0.0
    focal_params: FocalParameters = TORCHVISION
    histogram: LogitHistogram | None = None
    """Set for a focal term."""
    remark: str = ""
    """Which examples it is summed over, unless that is all of them."""
    textbook: Literal["logistic", "l2"] | None = None
    """The loss that the detector's textbook form has in its place, if that is another."""
    gain: float = 1.0
    weights: np.ndarray | None = None
    """Target scores: what a soft logistic term wants, and a box term weighs by. `values` include these and the gain."""
    side_logits: np.ndarray | None = None
    """N×4×B, for a DFL term."""

    @cached_property
    def total(self) -> float:
        return float(self.values.sum(dtype=np.float64)) / self.divisor

    def with_focal(self, focal_params: FocalParameters) -> Self:
        """A focal term at another γ and α."""
        values = np.where(self.examples.assignment == IGNORED, 0, focal_params.by_anchor(self.predicted, self.wanted))
        return replace(self, values=values, focal_params=focal_params)

    def shares(self, count: int) -> np.ndarray:
        """The share of the total that each of `count` targets is behind, and last the background's."""
        owners = np.where(self.examples.assignment >= 0, self.examples.assignment, count)
        return np.bincount(owners, self.values, count + 1) / self.divisor / (self.total or 1)


@dataclass(frozen=True, eq=False)
class Losses:
    targets: Targets
    terms: tuple[LossTerm, ...]

    @property
    def histogram(self) -> LogitHistogram | None:
        """Of the first term, where that is a focal one."""
        return self.terms[0].histogram


@dataclass(frozen=True, eq=False)
class LossMap:
    """A term laid over the input: each example's part of the total falls in the square that holds its centre."""

    term: LossTerm
    shares: np.ndarray
    """By target, and last the background's."""
    input_extent: np.ndarray
    side: float
    sums: np.ndarray
    worst: np.ndarray
    """Per square, its costliest example, or -1."""
    costliest: np.ndarray
    """The examples with any loss, from the greatest."""

    @classmethod
    def of(cls, term: LossTerm, trace: Trace, target_count: int) -> Self:
        # Squares hold whole cells of the finest level, as many in each, and are centred on their anchors.
        stride = max(trace.levels[0].stride)
        side = stride * max(1, round(max(trace.transform.padded) / stride / 36))
        shift = (0.5 - trace.levels[0].centre) * stride
        columns, rows = shape = np.ceil(np.add(trace.transform.padded, shift) / side).astype(np.int64)
        spots = np.clip((centres(term.examples.input_boxes) + shift) // side, 0, shape - 1).astype(np.int64)
        squares = spots[:, 1] * columns + spots[:, 0]
        sums = np.bincount(squares, term.values, rows * columns).reshape(rows, columns) / term.divisor
        costliest = np.argsort(-term.values)[: np.count_nonzero(term.values > 0)]
        worst = np.full(rows * columns, -1)
        worst[squares[costliest[::-1]]] = costliest[::-1]
        extent = np.concatenate([[0, 0], shape * side]) - shift
        return cls(term, term.shares(target_count), extent, side, sums, worst.reshape(rows, columns), costliest)

    def worst_at(self, input_point: np.ndarray) -> int | None:
        column, row = ((input_point - self.input_extent[:2]) // self.side).astype(int)
        within = 0 <= row < self.worst.shape[0] and 0 <= column < self.worst.shape[1]
        return int(self.worst[row, column]) if within and self.worst[row, column] >= 0 else None


def every_prior(dense: DenseOutput, assignment: np.ndarray) -> Examples:
    priors = dense.priors
    return Examples(priors.kind.noun, np.arange(len(priors)), priors.input_boxes, assignment)


def box_term(
    names: tuple[str, str],
    kind: BoxLoss,
    examples: Examples,
    offsets: np.ndarray,
    coder: BoxCoder,
    targets: Targets,
    divisor: float,
    beta: float = 0.0,
) -> LossTerm:
    """Over the positives among N examples, whose offsets are N×4. `names` are the term's key and title."""
    positives, offsets = examples[examples.positives], offsets[examples.positives]
    true = targets.input_boxes[positives.assignment]
    wanted = coder.encode(true, positives.input_boxes)
    if kind in ("l1", "smooth_l1"):
        values = losses.smooth_l1(offsets - wanted, beta).sum(axis=1)
    else:
        values = losses.overlap_loss(kind, coder.decode(offsets, positives.input_boxes), true)
    return LossTerm(*names, kind, positives, offsets, wanted, values, divisor, coder, beta)


def focal_terms(
    dense: DenseOutput, assignment: np.ndarray, box_loss: BoxLoss, targets: Targets
) -> tuple[LossTerm, LossTerm]:
    """A one-stage head's class and box terms, given each prior's assignment. Both are divided by the positives."""
    examples = every_prior(dense, assignment)
    divisor, labels = max(1, len(examples.positives)), targets.labels_of(assignment, -1)
    histogram = LogitHistogram.take(dense.logits, dense.best_keys, assignment, labels)
    classes = LossTerm(
        "classification", "Class", "focal", examples, dense.logits, labels, np.zeros(0), divisor, histogram=histogram
    )
    beta = float(box_loss == "smooth_l1")
    boxes = box_term(("bbox_regression", "Box"), box_loss, examples, dense.offsets, dense.coder, targets, divisor, beta)
    return classes.with_focal(TORCHVISION), boxes
