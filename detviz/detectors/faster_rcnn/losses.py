"""Faster R-CNN's four losses on one photo: class and box, for the RPN and for the box head."""

from dataclasses import replace
from typing import Any

import numpy as np

from detviz.detectors.torchvision.training import iou_rule
from detviz.ops import losses
from detviz.ops.assignment import draw_batch
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import NO_SOURCE, Examples, Losses, Term, box_term, every_prior
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_BETA = 1 / 9
_TWO_SCORES = " The textbook takes a softmax of two scores, which is a sigmoid of their difference."


def four_losses(network: Any, trace: Trace, targets: Targets, seed: int, progress: Progress | None) -> Losses:
    """`seed` picks the batches of anchors and regions. The box head runs on those regions."""
    dense, head, generator = trace.dense, trace.region_head, np.random.default_rng(seed)
    assert dense is not None and head is not None

    def batch_of(examples: Examples, owner: Any, origin: str = "") -> tuple[Examples, str]:
        sampler = owner.fg_bg_sampler
        rows = draw_batch(examples.assignment, sampler.batch_size_per_image, sampler.positive_fraction, generator)
        batch, noun = examples[rows], examples.noun
        counts = f"{len(batch.positives)} positive and {len(batch) - len(batch.positives)} negative {noun}s"
        return batch, f"Random draw {seed + 1}: {counts}{origin}."

    def boxes(names: tuple[str, str], batch: Examples, offsets: np.ndarray, coder: Any, drawn: str) -> Term:
        term = box_term(names, "smooth_l1", batch, offsets, coder, targets, max(1, len(batch)), _BETA)
        return replace(term, remark=f"{drawn} Only the positives add to it, but all divide it.")

    anchors = every_prior(dense, iou_rule(network.rpn).assign(dense.priors.input_boxes, targets.input_boxes))
    batch, drawn = batch_of(anchors, network.rpn)
    logits, wanted = dense.logits[batch.sources, 0], (batch.assignment >= 0).astype(np.float32)
    values, divisor = losses.logistic(logits, wanted), max(1, len(batch))
    rpn_terms = (
        Term(
            "loss_objectness",
            "RPN class",
            "logistic",
            batch,
            logits,
            wanted,
            values,
            divisor,
            remark=drawn + _TWO_SCORES,
        ),
        boxes(("loss_rpn_box_reg", "RPN box"), batch, dense.offsets[batch.sources], dense.coder, drawn),
    )

    origin = f", from training's {network.rpn._post_nms_top_n['training']:,} best proposals and the labelled boxes"
    batch, drawn = batch_of(training_regions(network, trace, targets), network.roi_heads, origin)
    logits, offsets = head.outputs.head(batch.input_boxes, progress)
    labels, divisor = targets.labels_of(batch.assignment, 0), max(1, len(batch))
    values = losses.cross_entropy(logits, labels)
    head_terms = (
        Term("loss_classifier", "Head class", "softmax", batch, logits, labels, values, divisor, remark=drawn),
        boxes(("loss_box_reg", "Head box"), batch, offsets[np.arange(len(batch)), labels], head.coder, drawn),
    )
    return Losses(targets, rpn_terms + head_terms)


def training_regions(network: Any, trace: Trace, targets: Targets) -> Examples:
    """The proposals at training's settings, which take more than detection's do, then the labelled boxes themselves."""
    rpn = network.rpn
    replay = trace.replay(
        top_k=rpn._pre_nms_top_n["training"], max_proposals=rpn._post_nms_top_n["training"], wait=False
    )
    assert replay.proposals is not None and trace.dense is not None
    sources = replay.proposals.kept.sources
    boxes = np.concatenate([trace.dense.input_boxes(sources), targets.input_boxes])
    sources = np.concatenate([sources, np.full(len(targets), NO_SOURCE)])
    return Examples("region", sources, boxes, iou_rule(network.roi_heads).assign(boxes, targets.input_boxes))
