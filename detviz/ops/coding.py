"""How a network's four offsets stand for a box, and its logits for probabilities."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detviz.ops.boxes import centres, sizes


class BoxCoder(Protocol):
    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The …×4 offsets that would turn …×4 reference boxes into the targets."""

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The …×4 boxes that offsets make of their references."""


@dataclass(frozen=True)
class DeltaCoder:
    """(tx, ty, tw, th): a shift in units of the reference's size, and the log of the change in size."""

    weights: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    max_log_scale: float = math.log(1000 / 16)

    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        shift = (centres(targets) - centres(references)) / sizes(references)
        scale = np.log(sizes(targets) / sizes(references))
        return np.concatenate([shift, scale], axis=-1) * np.array(self.weights, dtype=shift.dtype)

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        # Column by column, since NumPy is slow over a last axis of two.
        boxes = np.empty(np.broadcast_shapes(offsets.shape, references.shape), np.result_type(offsets, references))
        for axis in (0, 1):
            size = references[..., axis + 2] - references[..., axis]
            centre = offsets[..., axis] / self.weights[axis] * size + (references[..., axis] + 0.5 * size)
            half = 0.5 * np.exp(np.minimum(offsets[..., axis + 2] / self.weights[axis + 2], self.max_log_scale)) * size
            boxes[..., axis], boxes[..., axis + 2] = centre - half, centre + half
        return boxes


@dataclass(frozen=True)
class DistanceCoder:
    """(L, T, R, B): distances from the reference's centre to the four sides."""

    in_reference_sizes: bool = True

    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        centre = centres(references)
        return np.concatenate([centre - targets[..., :2], targets[..., 2:] - centre], axis=-1) / self._unit(references)

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        distances, centre = offsets * self._unit(references), centres(references)
        return np.concatenate([centre - distances[..., :2], centre + distances[..., 2:]], axis=-1)

    def _unit(self, references: np.ndarray) -> np.ndarray | float:
        return np.tile(sizes(references), 2) if self.in_reference_sizes else 1.0


@dataclass(frozen=True)
class FractionCoder:
    """(cx, cy, w, h): the centre and size as fractions of one `frame`, (width, height), whatever the reference."""

    frame: tuple[float, float]

    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        return np.concatenate([centres(targets), sizes(targets)], axis=-1) / np.array(self.frame * 2, np.float32)

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        centre, half = offsets[..., :2], offsets[..., 2:] / 2
        return np.concatenate([centre - half, centre + half], axis=-1) * np.array(self.frame * 2, np.float32)


@dataclass(frozen=True)
class CornerCoder:
    """(x1, y1, x2, y2) in input pixels: the box itself, from a model that does not show how it came by it."""

    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        return targets

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        return offsets


def sigmoid(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
