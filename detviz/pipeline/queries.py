"""A fixed set of queries, each of which looks at the photo and gives one box, layer by layer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detviz.ops.coding import softmax
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.level import Level
from detviz.pipeline.memo import remember_last


@dataclass(frozen=True, eq=False)
class UnclippedOutput(DenseOutput):
    """Its boxes may reach past the photo's edge."""

    def input_boxes(self, sources: np.ndarray) -> np.ndarray:
        return self.coder.decode(self.offsets[sources], self.priors.input_boxes[sources])


@dataclass(frozen=True, eq=False)
class Attention:
    """How one layer's A queries weigh T tokens, in each of its M heads. The weights are worked out on demand."""

    queries: np.ndarray
    """M×A×D, scaled so that the product with a key is its logit."""
    keys: np.ndarray
    """M×T×D"""
    level: Level
    first_cell: int = 0
    """The token of the level's first cell. Any tokens before and after its cells are not on the photo."""
    allowed: np.ndarray | None = None
    """T: false for the tokens that are masked, as padding is."""

    @property
    def heads(self) -> int:
        return len(self.keys)

    def weights(self, query: int, head: int | None = None) -> np.ndarray:
        """The H×W weights of the level's cells, in one head or as the mean of all."""
        return self._weights(query, head)

    @remember_last
    def _weights(self, query: int, head: int | None) -> np.ndarray:
        heads, (rows, columns) = _some_heads(head), self.level.shape
        logits = np.einsum("mtd,md->mt", self.keys[heads], self.queries[heads, query])
        weights = softmax(logits if self.allowed is None else np.where(self.allowed, logits, -np.inf)).mean(axis=0)
        return weights[self.first_cell : self.first_cell + rows * columns].reshape(rows, columns)


@dataclass(frozen=True, eq=False)
class Sampling:
    """Deformable attention: the P points that each of one layer's A queries reads, in each of its M heads."""

    input_points: np.ndarray
    """A×M×P×2"""
    shares: np.ndarray
    """A×M×P. Each head's add up to 1."""
    levels: tuple[Level, ...]
    """The one that each of the P points reads."""

    @property
    def heads(self) -> int:
        return self.shares.shape[1]

    def samples(self, query: int, head: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """N×2 points, head by head, and their N weights, which add up to 1."""
        shares = self.shares[query, _some_heads(head)]
        return self.input_points[query, _some_heads(head)].reshape(-1, 2), shares.ravel() / len(shares)


def _some_heads(head: int | None) -> slice:
    return slice(None) if head is None else slice(head, head + 1)


@dataclass(frozen=True, eq=False)
class QueryOutput(UnclippedOutput):
    """What the queries answer after one layer. The last layer's is the detector's own."""

    no_object_logits: np.ndarray | None = None
    """A. With them the classes share a softmax with "no object", which has no label."""
    looks: Attention | Sampling | None = None
    """Where the queries looked in this layer, if that could be recorded."""
    earlier: tuple["QueryOutput", ...] = ()
    """The layers before the last, which alone holds them."""
    input_starts: np.ndarray | None = None
    """The A×4 boxes or A×2 points that the queries have before the first layer, if any."""

    @property
    def layers(self) -> tuple["QueryOutput", ...]:
        return *self.earlier, self

    @cached_property
    def all_logits(self) -> np.ndarray:
        """Those of the classes, and then that of any "no object"."""
        return self.logits if self.no_object_logits is None else np.column_stack([self.logits, self.no_object_logits])

    @cached_property
    def keys(self) -> np.ndarray:
        return self.logits if self.no_object_logits is None else softmax(self.all_logits)[:, :-1]

    def class_scores(self, keys: np.ndarray) -> np.ndarray:
        return super().class_scores(keys) if self.no_object_logits is None else keys

    def no_object(self, source: int) -> float | None:
        """A query's probability that it has found nothing. None where each class has its own sigmoid."""
        return None if self.no_object_logits is None else float(softmax(self.all_logits[source])[-1])

    @property
    def nbytes(self) -> int:
        looks = (layer.looks for layer in self.layers)
        return len(self.layers) * self.logits.nbytes + sum(e.keys.nbytes for e in looks if isinstance(e, Attention))
