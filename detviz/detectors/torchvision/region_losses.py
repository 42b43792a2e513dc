"""The two losses of a box head, over a random batch of regions."""

from dataclasses import replace

import numpy as np

from detviz.ops import losses
from detviz.ops.assignment import draw_batch
from detviz.ops.coding import BoxCoder
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import NO_SOURCE, Examples, LossTerm, box_term
from detviz.pipeline.region_head import RegionHead
from detviz.pipeline.targets import Targets

_BETA = 1 / 9


def drawn_batch(
    examples: Examples, size: int, positive_share: float, generator: np.random.Generator, seed: int, origin: str = ""
) -> tuple[Examples, str]:
    """The batch, and a sentence on what is in it."""
    batch = examples[draw_batch(examples.assignment, size, positive_share, generator)]
    counts = f"{len(batch.positives)} positive and {len(batch) - len(batch.positives)} negative {examples.noun}s"
    return batch, f"Random draw {seed + 1}: {counts}{origin}."


def batch_box_term(
    names: tuple[str, str], batch: Examples, offsets: np.ndarray, coder: BoxCoder, targets: Targets, drawn: str
) -> LossTerm:
    term = box_term(names, "smooth_l1", batch, offsets, coder, targets, max(1, len(batch)), _BETA)
    return replace(term, remark=f"{drawn} Only the positives add to it, but all divide it.")


def with_labelled_boxes(head: RegionHead, sources: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the input boxes of some proposals, and then of the targets, which training adds to them."""
    boxes = np.concatenate([head.proposer.input_boxes(sources), targets.input_boxes])
    return np.concatenate([sources, np.full(len(targets), NO_SOURCE)]), boxes


def head_terms(
    head: RegionHead, batch: Examples, targets: Targets, drawn: str, progress: Progress | None
) -> tuple[LossTerm, LossTerm]:
    """The head runs on the batch's regions."""
    logits, offsets = head.outputs.head(batch.input_boxes, progress)
    labels, divisor = targets.labels_of(batch.assignment, 0), max(1, len(batch))
    values, own_offsets = losses.cross_entropy(logits, labels), offsets[np.arange(len(batch)), labels]
    return (
        LossTerm("loss_classifier", "Head class", "softmax", batch, logits, labels, values, divisor, remark=drawn),
        batch_box_term(("loss_box_reg", "Head box"), batch, own_offsets, head.coder, targets, drawn),
    )
