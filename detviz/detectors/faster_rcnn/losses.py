"""Faster R-CNN's four losses on one photo: class and box, for the RPN and for the box head."""

from typing import Any

import numpy as np

from detviz.detectors.torchvision.region_losses import batch_box_term, drawn_batch, head_terms, with_labelled_boxes
from detviz.detectors.torchvision.training import iou_rule
from detviz.ops import losses
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import Examples, Losses, LossTerm, every_prior
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_TWO_SCORES = " The textbook takes a softmax of two scores, which is a sigmoid of their difference."


def four_losses(network: Any, trace: Trace, targets: Targets, seed: int, progress: Progress | None) -> Losses:
    """`seed` picks the batches of anchors and regions. The box head runs on those regions."""
    dense, head, generator = trace.dense, trace.region_head, np.random.default_rng(seed)
    assert dense is not None and head is not None

    def batch_of(examples: Examples, owner: Any, origin: str = "") -> tuple[Examples, str]:
        sampler = owner.fg_bg_sampler
        return drawn_batch(examples, sampler.batch_size_per_image, sampler.positive_fraction, generator, seed, origin)

    anchors = every_prior(dense, iou_rule(network.rpn).assign(dense.priors.input_boxes, targets.input_boxes))
    batch, drawn = batch_of(anchors, network.rpn)
    logits, wanted = dense.logits[batch.sources, 0], (batch.assignment >= 0).astype(np.float32)
    values, divisor = losses.logistic(logits, wanted), max(1, len(batch))
    rpn_terms = (
        LossTerm(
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
        batch_box_term(
            ("loss_rpn_box_reg", "RPN box"), batch, dense.offsets[batch.sources], dense.coder, targets, drawn
        ),
    )

    origin = f", from training's {network.rpn._post_nms_top_n['training']:,} best proposals and the labelled boxes"
    batch, drawn = batch_of(training_regions(network, trace, targets), network.roi_heads, origin)
    return Losses(targets, rpn_terms + head_terms(head, batch, targets, drawn, progress))


def training_regions(network: Any, trace: Trace, targets: Targets) -> Examples:
    """The proposals at training's settings, which take more than detection's do, then the labelled boxes themselves."""
    rpn = network.rpn
    replay = trace.replay(
        top_k=rpn._pre_nms_top_n["training"], max_proposals=rpn._post_nms_top_n["training"], wait=False
    )
    assert replay.proposals is not None and trace.region_head is not None
    sources, boxes = with_labelled_boxes(trace.region_head, replay.proposals.kept.sources, targets)
    return Examples("region", sources, boxes, iou_rule(network.roi_heads).assign(boxes, targets.input_boxes))
