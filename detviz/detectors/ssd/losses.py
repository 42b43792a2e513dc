"""SSD's loss on one photo: cross-entropy over the positives and the hardest negatives, and smooth L1 over the boxes."""

import math

import numpy as np

from detviz.ops.assignment import IouRule
from detviz.ops.losses import cross_entropy
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.losses import Losses, LossTerm, box_term, every_prior
from detviz.pipeline.targets import Targets


def multibox_losses(dense: DenseOutput, targets: Targets, rule: IouRule, negatives_per_positive: float) -> Losses:
    anchors = every_prior(dense, rule.assign(dense.priors.input_boxes, targets.input_boxes))
    labels, divisor = targets.labels_of(anchors.assignment, 0), max(1, len(anchors.positives))
    values, positives, negatives = (
        cross_entropy(dense.logits, labels),
        np.flatnonzero(labels),
        np.flatnonzero(labels == 0),
    )
    hardest = negatives[np.argsort(-values[negatives], kind="stable")][
        : math.ceil(negatives_per_positive * len(positives))
    ]
    rows = np.union1d(positives, hardest)
    remark = (
        f"Summed over the {len(positives):,} positives and the {len(hardest):,} costliest of the {len(negatives):,} "
        "negatives, and divided by the number of positives."
    )
    classes = LossTerm(
        "classification",
        "Class",
        "softmax",
        anchors[rows],
        dense.logits[rows],
        labels[rows],
        values[rows],
        divisor,
        remark=remark,
    )
    boxes = box_term(
        ("bbox_regression", "Box"), "smooth_l1", anchors, dense.offsets, dense.coder, targets, divisor, 1.0
    )
    return Losses(targets, (classes, boxes))
