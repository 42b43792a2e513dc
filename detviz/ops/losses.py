"""Loss functions, unreduced: one value for each example."""

from typing import Literal

import numpy as np

from detviz.ops.boxes import area, centres, intersection, iou, sizes

OverlapLoss = Literal["giou", "diou", "ciou"]
OVERLAP_LOSSES = ("giou", "diou", "ciou")
_EPSILON = 1e-7


def softplus(values: np.ndarray) -> np.ndarray:
    """log(1 + eˣ), which is −log σ(−x)."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def logistic(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Binary cross-entropy, for targets anywhere from 0 to 1."""
    return softplus(logits) - logits * targets


def focal(right_logits: np.ndarray, gamma: float) -> np.ndarray:
    """−(1−p)^γ log p, where p = σ(logit) is the probability of the right answer: negate a logit that should say no."""
    surprise = softplus(-right_logits)
    # log(1−p) = log p − logit
    return np.exp(-gamma * (surprise + right_logits)) * surprise


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """−log softmax of N×K logits at N labels."""
    return np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]


def distribution_loss(logits: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """DFL: the cross-entropy of …×B logits against the two bins round each distance, weighted by their nearness."""
    surprises = np.logaddexp.reduce(logits, axis=-1, keepdims=True) - logits
    return (surprises * two_bins(distances, logits.shape[-1])).sum(axis=-1)


def two_bins(distances: np.ndarray, bins: int) -> np.ndarray:
    """…×B weights whose mean is each distance, once that is clamped to the bins."""
    clamped = np.clip(distances, 0, bins - 1.01)[..., None]
    return np.maximum(0, 1 - np.abs(np.arange(bins, dtype=clamped.dtype) - clamped))


def smooth_l1(errors: np.ndarray, beta: float) -> np.ndarray:
    """A parabola for errors under β, and a straight line beyond. At β = 0 it is L1."""
    size = np.abs(errors)
    return np.where(size < beta, 0.5 * size**2 / beta, size - 0.5 * beta) if beta else size


def enclosing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The …×4 smallest boxes that hold both of two …×4 boxes."""
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], axis=-1)


def overlap_penalty(kind: OverlapLoss, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """What generalised, distance and complete IoU loss add to 1 − IoU."""
    hull = enclosing(predicted, true)
    if kind == "giou":
        union = area(predicted) + area(true) - area(intersection(predicted, true))
        return (area(hull) - union) / (area(hull) + _EPSILON)
    apart = ((centres(predicted) - centres(true)) ** 2).sum(axis=-1) / ((sizes(hull) ** 2).sum(axis=-1) + _EPSILON)
    if kind == "diou":
        return apart
    shape = (2 / np.pi * (np.arctan2(*sizes(true).T) - np.arctan2(*sizes(predicted).T))) ** 2
    return apart + shape**2 / (1 - iou(predicted, true) + shape + _EPSILON)


def overlap_loss(kind: OverlapLoss, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """1 − IoU plus the kind's penalty, for each pair of …×4 boxes."""
    return 1 - iou(predicted, true) + overlap_penalty(kind, predicted, true)
