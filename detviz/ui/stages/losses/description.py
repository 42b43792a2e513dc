"""The inspector's account of a loss term, and of one example in it."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from detviz.ops.assignment import IGNORED
from detviz.ops.boxes import iou
from detviz.ops.coding import DeltaCoder, DistanceCoder, sigmoid, softmax
from detviz.ops.losses import (
    OVERLAP_LOSSES,
    OverlapLoss,
    distribution_loss,
    logistic,
    overlap_penalty,
    smooth_l1,
    two_bins,
)
from detviz.pipeline.focal import CROSS_ENTROPY, EASY_SCORE, FocalParameters, Group, LogitHistogram
from detviz.pipeline.losses import NO_SOURCE, Term
from detviz.ui import theme
from detviz.ui.widgets.prose import Markup, heading, inked, join, muted, note, paragraph, strong, table

Rows = list[tuple[object, ...]]
_KINDS = {
    "focal": "focal loss",
    "logistic": "logistic loss",
    "soft_logistic": "logistic loss",
    "softmax": "cross-entropy",
    "dfl": "distribution focal loss",
    "relative_l1": "L1 of the distances",
    "l1": "L1",
    "smooth_l1": "smooth L1",
    "giou": "GIoU loss",
    "diou": "DIoU loss",
    "ciou": "CIoU loss",
}
_PENALTIES = {"giou": "Empty hull", "diou": "Centre gap", "ciou": "Gap and shape"}


def kind_name(term: Term) -> str:
    return _KINDS[term.kind]


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def by_group(counted: LogitHistogram, term: Term, focal_params: FocalParameters) -> Markup:
    plain, focused = counted.shares(CROSS_ENTROPY), counted.shares(focal_params)
    rows: Rows = [("", muted(f"{term.examples.noun}s"), muted("cross-entropy"), muted("focal"))]
    for group in Group:
        ink = {Group.FOREGROUND: theme.POSITIVE, Group.IGNORED: theme.IGNORED}.get(group, theme.NEGATIVE)
        shares = ("–", "–") if group is Group.IGNORED else (percent(plain[group]), percent(focused[group]))
        if group is not Group.IGNORED or counted.anchors[group]:
            name = group.name.replace("_", " ").capitalize()
            rows.append((inked(ink, name), strong(f"{counted.anchors[group]:,}"), *shares))
    background, foreground = counted.anchors[: Group.FOREGROUND].sum(), counted.anchors[Group.FOREGROUND]
    title = f"{background:,} background to {foreground:,} foreground"
    return join(heading(title, f", {background / foreground:,.0f}:1" if foreground else ""), table(rows))


def example(term: Term, row: int, object_names: Sequence[str], class_names: Sequence[str]) -> Markup:
    source, target, noun = term.examples.sources[row], term.examples.assignment[row], term.examples.noun
    title = "A labelled box, as a region" if source == NO_SOURCE else f"{noun.capitalize()} {source:,}"
    if target == IGNORED:
        return join(heading(title, ", ", inked(theme.IGNORED, "ignored")), paragraph("It adds nothing to the loss."))
    role = (
        inked(theme.POSITIVE, f"positive for {object_names[target]}")
        if target >= 0
        else inked(theme.NEGATIVE, "negative")
    )
    if term.kind == "focal":
        rows = _focal(term, row, class_names)
    elif term.kind == "softmax":
        chance = softmax(term.predicted[row])[term.wanted[row]]
        rows = [("Softmax", f"p({class_names[term.wanted[row]]}) = {chance:.3g}"), _loss("−log p", term.values[row])]
    elif term.kind == "logistic":
        chance, wanted = sigmoid(term.predicted[row]), term.wanted[row]
        formula = {0: "−log(1−p)", 1: "−log p"}.get(wanted, "−t log p − (1−t) log(1−p)")
        rows = [("Predicted", f"p = σ({term.predicted[row]:.2f}) = {chance:.3f}"), ("Wanted", f"t = {wanted:.3g}")]
        rows.append(_loss(formula, term.values[row]))
    elif term.kind == "soft_logistic":
        rows = _soft_logistic(term, row, class_names)
    else:
        rows = _box(term, row)
    return join(heading(title, ", ", role), table(rows))


def _loss(formula: str, value: float, name: str = "Loss") -> tuple[str, Markup]:
    return name, join(f"{formula} = ", strong(f"{value:.3g}"))


def _focal(term: Term, row: int, class_names: Sequence[str]) -> Rows:
    """Spelled out for the class that costs most."""
    logits, wanted, focal_params = term.predicted[row : row + 1], term.wanted[row : row + 1], term.focal_params
    losses, plain = focal_params.by_class(logits, wanted)[0], CROSS_ENTROPY.by_class(logits, wanted)[0]
    label = int(losses.argmax())
    is_there = label == wanted[0]
    score, right = sigmoid(logits[0, label]), sigmoid(logits[0, label] * (1 if is_there else -1))
    power = Markup(f"<sup>{focal_params.gamma:g}</sup>")
    formula = join(f"{focal_params.weights[not is_there]:.2g} · (1−{right:.3f})", power, f" · {plain[label]:.3g} = ")
    rows: Rows = [
        ("Score", f"{class_names[label]} {score:.3f}, wanted {is_there:d}"),
        ("Cross-entropy", f"−log {right:.3f} = {plain[label]:.3g}"),
        ("Focal", join(formula, strong(f"{losses[label]:.3g}"))),
        ("All classes", strong(f"{term.values[row]:.3g}")),
    ]
    if term.textbook == "logistic":
        return [*rows, ("Textbook", f"logistic loss, not focal: {plain.sum():.3g}")]
    return [*rows, ("Textbook", f"with no α: {focal_params._replace(alpha=None).by_class(logits, wanted).sum():.3g}")]


def _soft_logistic(term: Term, row: int, class_names: Sequence[str]) -> Rows:
    """Spelled out for the class that costs most."""
    assert term.weights is not None
    logits = term.predicted[row]
    wanted = (np.arange(len(logits)) == term.wanted[row]) * term.weights[row]
    losses = logistic(logits, wanted)
    label = int(losses.argmax())
    return [
        ("Score", f"{class_names[label]} p = {sigmoid(logits[label]):.3f}"),
        ("Wanted", f"t = {wanted[label]:.3g}"),
        _loss("−t log p − (1−t) log(1−p)" if wanted[label] else "−log(1−p)", losses[label]),
        _loss(
            f"{term.values[row] / term.gain:.3g} × gain {term.gain:g}" if term.gain else "gain 0",
            term.values[row],
            "All classes",
        ),
    ]


def _weighted(term: Term, row: int, formula: str, loss: float) -> Rows:
    """An example's loss, and what any target score and gain make of it."""
    if term.weights is None:
        return [_loss(formula, loss)]
    return [
        _loss(formula, loss),
        _loss(f"× target {term.weights[row]:.3f} × gain {term.gain:g}", term.values[row], "Weighted"),
    ]


def _distributions(term: Term, row: int) -> Rows:
    """Spelled out for the side that costs most."""
    assert term.side_logits is not None
    logits, wanted = term.side_logits[row], term.wanted[row]
    losses = distribution_loss(logits, wanted)
    side = int(losses.argmax())
    chances, shares = softmax(logits[side]), two_bins(wanted[side], logits.shape[1])
    formula = " ".join(f"−{shares[each]:.2f} log {chances[each]:.2g}" for each in np.flatnonzero(shares))
    mean = f"({' + '.join(f'{each:.2f}' for each in losses)}) / 4"
    name = f"{'LTRB'[side]}, bins {' and '.join(map(str, np.flatnonzero(shares)))}"
    return [_loss(formula, losses[side], name), *_weighted(term, row, mean, losses.mean())]


def _box(term: Term, row: int) -> Rows:
    assert term.coder is not None
    predicted, wanted, reference = term.predicted[row], term.wanted[row], term.examples.input_boxes[row]
    in_cells = isinstance(term.coder, DistanceCoder)
    rows: Rows = [
        ("", muted("L, T, R, B, in cells" if in_cells else "tx, ty, tw, th")),
        *((name, ", ".join(f"{t:.2f}" for t in ts)) for name, ts in (("Predicted", predicted), ("Wanted", wanted))),
    ]
    if term.kind == "dfl":
        return rows + _distributions(term, row)
    if term.kind == "relative_l1":
        assert term.weights is not None
        factor = term.gain * term.weights[row]
        return rows + _weighted(term, row, "mean error, over the input's size", term.values[row] / (factor or 1))
    if term.kind not in OVERLAP_LOSSES:
        if isinstance(term.coder, DeltaCoder) and set(term.coder.weights) != {1}:
            rows[0] = ("", muted("(tx, ty, tw, th) × ({:g}, {:g}, {:g}, {:g})".format(*term.coder.weights)))
            rows.append(("Textbook", "unscaled: " + ", ".join(f"{t:.3f}" for t in wanted / term.coder.weights)))
        parts = " + ".join(f"{part:.2f}" for part in smooth_l1(predicted - wanted, term.beta))
        return [*rows, _loss(parts, term.values[row], kind_name(term)[0].upper() + kind_name(term)[1:])]
    boxes = term.coder.decode(predicted, reference), term.coder.decode(wanted, reference)
    overlap, penalty = iou(*boxes), overlap_penalty(cast(OverlapLoss, term.kind), *boxes)
    rows += [("IoU", f"{overlap:.3f}"), (_PENALTIES[term.kind], f"{penalty:.3f}")]
    rows += _weighted(term, row, f"1 − {overlap:.3f} + {penalty:.3f}", 1 - overlap + penalty)
    return (
        [*rows, ("Textbook", f"L2: Σ error² = {((predicted - wanted) ** 2).sum():.3g}")]
        if term.textbook == "l2"
        else rows
    )


def whole(term: Term) -> Markup:
    """How the examples make the term, and what the textbook would make of them."""
    fraction = f"{term.total * term.divisor:.4g} / {round(term.divisor, 2):,} = "
    rows: Rows = [
        (
            "Model" if term.focal_params == FocalParameters() else "Your γ, α",
            join(fraction, strong(f"{term.total:#.3g}")),
        )
    ]
    summed = f"Summed over {len(term.examples):,} {term.examples.noun}s, and divided by the number of positives."
    remark = term.remark or summed
    if term.histogram:
        is_plain = term.textbook == "logistic"
        name, focal_params = (
            ("logistic loss", CROSS_ENTROPY) if is_plain else ("no α", term.focal_params._replace(alpha=None))
        )
        rows.append(("Textbook", f"{name}: {term.histogram.losses(focal_params).sum():#.3g}"))
        remark += f" Background is easy where no class scores {EASY_SCORE}."
    elif term.textbook == "l2":
        rows.append(("Textbook", f"L2, in cells: {np.sum((term.predicted - term.wanted) ** 2) / term.divisor:.3f}"))
    return join(heading(f"The whole term, {term.key}"), table(rows), note(remark))
