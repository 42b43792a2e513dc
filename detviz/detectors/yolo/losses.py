"""The three terms that train one of a YOLO's heads. Imports no torch."""

from dataclasses import replace

import numpy as np

from detviz.detectors.yolo.heads import Gains
from detviz.ops.losses import distribution_loss, logistic, softplus
from detviz.pipeline.aligned import AlignedLabels
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import Losses, LossTerm, box_term, every_prior
from detviz.pipeline.points import cell_sides
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace

_POSITIVES = (
    "Summed over the positives, each weighted by its target score, times the term's gain of {:g}, "
    "and divided by the sum of those scores."
)
_ALL = "Summed over all points and classes, times the term's gain of {:g}, and divided by the sum of the target scores."


class YoloLosses:
    """Gives a detector `HasLosses`."""

    about_losses = (
        "Training lowers the sum of these terms for this head, shown where on the photo they arise. "
        "A positive counts as much as its target score, which grows with how well it already does."
    )
    draws_batches = False
    gains = Gains()

    def losses(self, trace: Trace, targets: Targets, seed: int = 0, progress: Progress | None = None) -> Losses:
        dense, rule, gains = trace.dense, trace.model.alignment_rule, self.gains
        assert dense is not None and rule is not None
        aligned = AlignedLabels.assign(dense, targets, rule)
        points, rows = every_prior(dense, aligned.assignment), aligned.positives
        divisor, weights = max(1.0, float(aligned.target_scores.sum())), aligned.target_scores[rows]

        labels = targets.labels_of(aligned.assignment, -1)
        by_class = softplus(dense.logits)
        by_class[rows, labels[rows]] = logistic(dense.logits[rows, labels[rows]], weights)
        class_weights = None if gains.class_weights is None else np.array(gains.class_weights, np.float32)
        values = gains.cls * (by_class.sum(axis=1) if class_weights is None else by_class @ class_weights)
        classes = LossTerm("cls_loss", "Class", "soft_logistic", points, dense.logits, labels, values, divisor)
        classes = replace(classes, gain=gains.cls, weights=aligned.target_scores, remark=_ALL.format(gains.cls))

        def weighted(term: LossTerm, gain: float) -> LossTerm:
            values = gain * weights * term.values
            return replace(term, values=values, gain=gain, weights=weights, remark=_POSITIVES.format(gain))

        boxes = box_term(("box_loss", "Box"), "ciou", points, dense.offsets, dense.coder, targets, divisor)
        if dense.side_logits is not None:
            logits = dense.side_logits[rows]
            values = distribution_loss(logits, boxes.wanted).mean(axis=1)
            sides = replace(boxes, key="dfl_loss", title="DFL", kind="dfl", values=values, side_logits=logits)
        else:
            strides = cell_sides(dense.grid)[dense.grid.level_of(rows)]
            errors = np.abs(boxes.predicted - boxes.wanted) * strides[:, None] / np.tile(trace.transform.padded, 2)
            sides = replace(boxes, key="l1_loss", title="L1", kind="relative_l1", values=errors.mean(axis=1))
        return Losses(targets, (weighted(boxes, gains.box), classes, weighted(sides, gains.dfl)))
