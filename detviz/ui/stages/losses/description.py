"""The inspector's account of a loss term, and of one example in it."""

from collections.abc import Sequence

from detviz.ops.assignment import IGNORED
from detviz.ops.coding import DeltaCoder, DistanceCoder
from detviz.pipeline.focal import CROSS_ENTROPY, FocalParameters, Group, LogitHistogram
from detviz.pipeline.losses import NO_SOURCE, LossTerm
from detviz.ui import theme
from detviz.ui.widgets.formula import worked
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
PENALTIES = {"giou": "Empty hull", "diou": "Centre gap", "ciou": "Gap and shape"}


def kind_name(term: LossTerm, textbook: bool = False) -> str:
    if textbook and term.textbook:
        return {"logistic": "logistic loss", "l2": "L2 loss"}[term.textbook]
    return _KINDS[term.kind] + " with no α" * (textbook and term.kind == "focal")


def percent(share: float) -> str:
    return f"{share:.{2 if 0.9994 < share < 1 else int(share < 0.1 or 0.99 < share < 1)}%}"


def by_group(counted: LogitHistogram, term: LossTerm, focal_params: FocalParameters) -> Markup:
    plain, focused = counted.shares(CROSS_ENTROPY), counted.shares(focal_params)
    rows: Rows = [("", muted(f"{term.examples.noun}s"), muted("cross-entropy"), muted("focal"))]
    for group in Group:
        shares = ("–", "–") if group is Group.IGNORED else (percent(plain[group]), percent(focused[group]))
        if group is not Group.IGNORED or counted.anchors[group]:
            name = group.name.replace("_", " ").capitalize()
            rows.append((name, strong(f"{counted.anchors[group]:,}"), *shares))
    background, foreground = counted.anchors[: Group.FOREGROUND].sum(), counted.anchors[Group.FOREGROUND]
    title = f"{background:,} background to {foreground:,} foreground"
    return join(heading(title, f", {background / foreground:,.0f}:1" if foreground else ""), table(rows))


def example(term: LossTerm, row: int, object_names: Sequence[str]) -> Markup:
    source, target, noun = term.examples.sources[row], term.examples.assignment[row], term.examples.noun
    title = "A labelled box, as a region" if source == NO_SOURCE else f"{noun.capitalize()} {source:,}"
    if target == IGNORED:
        return join(heading(title, ", ", inked(theme.IGNORED, "ignored")), paragraph("It adds nothing to the loss."))
    role = (
        inked(theme.POSITIVE, f"positive for {object_names[target]}")
        if target >= 0
        else inked(theme.NEGATIVE, "negative")
    )
    rows: Rows = []
    if term.coder:
        weights = term.coder.weights if isinstance(term.coder, DeltaCoder) else (1,)
        names = "L, T, R, B, in cells" if isinstance(term.coder, DistanceCoder) else "tx, ty, tw, th"
        rows.append(
            ("", muted(names if set(weights) == {1} else "({}) × ({:g}, {:g}, {:g}, {:g})".format(names, *weights)))
        )
        for name, values in (("Predicted", term.predicted[row]), ("Wanted", term.wanted[row])):
            rows.append((name, ", ".join(f"{value:z.3f}" for value in values)))
    parts = ["all classes"] * (term.kind in ("focal", "soft_logistic")) + ["mean of four sides"] * (
        term.side_logits is not None
    )
    if term.weights is not None:
        parts += [f"times target {term.weights[row]:.3f}"] * bool(term.coder) + [f"times gain {term.gain:g}"]
    rows.append(("Its loss", join(strong(f"{term.values[row]:.3g}"), muted(f": {', '.join(parts)}" if parts else ""))))
    return join(heading(title, ", ", role), table(rows))


def summed_over(term: LossTerm) -> str:
    usual = f"Summed over {len(term.examples):,} {term.examples.noun}s, and divided by the number of positives."
    return term.remark or usual


def whole(term: LossTerm) -> Markup:
    """How the examples make the model's term."""
    top, bottom, result = worked(lambda a, b: a / b, term.total * term.divisor, term.divisor, least=0)
    title = heading(f"{term.title}: {top} / {bottom} = {result} ", muted(f"· {term.key}"))
    return join(title, note(summed_over(term)))
