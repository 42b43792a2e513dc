"""Formulas that several stages show, filled in with one box's own numbers."""

import numpy as np

from detviz.ops.boxes import area, centres, intersection, sizes
from detviz.ops.coding import DeltaCoder, sigmoid
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.postprocess import NmsResult
from detviz.pipeline.queries import QueryOutput
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term, bracketed, frac, words, worked
from detviz.ui.widgets.prose import Markup, inked, join, link, paragraph, strong


def softmax(logits: np.ndarray, label: int) -> Markup:
    """One label's share among K logits."""
    powers = np.exp(logits.astype(np.float64))
    fraction = f"exp({logits[label]:.2f}) / Σ exp = {powers[label]:.4g} / {powers.sum():.4g} = "
    return join(fraction, strong(f"{powers[label] / powers.sum():.3f}"))


def class_score(dense: DenseOutput, source: int, label: int) -> Markup:
    if isinstance(dense, QueryOutput) and dense.no_object_logits is not None:
        return softmax(dense.all_logits[source], label)
    if dense.uses_softmax:
        return softmax(dense.logits[source], label)
    if dense.gives_scores:
        given, score = dense.logits[source, label], strong(f"{dense.keys[source, label]:.3f}")
        return (
            score
            if dense.objectness is None
            else join(f"objectness {dense.objectness[source]:.3f} × {given:.3f} = ", score)
        )
    return join(f"σ({dense.logits[source, label]:.2f}) = ", strong(f"{sigmoid(dense.logits[source, label]):.3f}"))


def iou_formula(
    first: Term, second: Term, title: str = "", verdict: str = "", note: str = "", measured: np.ndarray | None = None
) -> Formula:
    """Of the boxes at two terms' places, or of the 2×4 `measured` where those are others, such as unclipped ones.

    `verdict` is LaTeX to follow the result, such as `> 0.50`.
    """
    assert first.place is not None and second.place is not None
    shared = Term("intersection: the area that both cover", None, intersection(first.place, second.place))
    union = Term("union: the area that either covers", None, np.stack([first.place, second.place]))
    pair = (first.place, second.place) if measured is None else measured
    areas = area(intersection(*pair)), area(pair[0]), area(pair[1])
    both, a, b, result = worked(lambda both, a, b: both / (a + b - both or 1), *areas, least=0)
    symbols = frac(shared(r"A \cap B"), union(r"A \cup B"))
    letters = frac(shared(r"A \cap B"), first("A") + " + " + second("B") + " - " + shared(r"A \cap B"))
    numbers = frac(shared(both), f"{first(a)} + {second(b)} - {shared(both)}")
    lines = [f"{words('IoU')} = {symbols} = {letters}", f"= {numbers} = {result} {verdict}"]
    return Formula(lines, [first, second, shared, union], title, note)


def regression_formula(
    input_reference: np.ndarray, offsets: np.ndarray, coder: DeltaCoder, before: Term, after: Term, textbook: bool
) -> Formula:
    """How four offsets move the box P to G. A network may give a multiple of t, where the textbook's gives t."""
    # P is rounded first, or it would be printed with as many decimals as t needs.
    (x, y), (width, height) = (each(input_reference.astype(float)).round(1) for each in (centres, sizes))
    shifting = f"{after('G_x')} = {before('P_x')} + {before('P_w')} t_x"
    ts, lines = (offsets / coder.weights).tolist(), [rf"{shifting}, \; {after('G_w')} = {before('P_w')} e^{{t_w}}"]
    for axis, start, length, t in (("x", x, width, ts[0]), ("y", y, height, ts[1])):
        p, size, shift, result = worked(lambda p, size, t: p + size * t, start, length, t, places=1, least=1)
        numbers = rf"{before(p)} + {before(size)} \cdot {bracketed(shift)}"
        lines.append(f"{after(f'G_{axis}')} = {numbers} = {after(result)}")
    for side, length, t in (
        ("w", width, min(ts[2], coder.max_log_scale)),
        ("h", height, min(ts[3], coder.max_log_scale)),
    ):
        size, power, result = worked(lambda size, t: size * np.exp(t), length, t, places=1, least=1)
        lines.append(rf"{after(f'G_{side}')} = {before(size)} \cdot e^{{{power}}} = {after(result)}")
    note = "Centre and size in input pixels, before clipping."
    if set(coder.weights) != {1}:
        weights = ", ".join(f"{weight:g}" for weight in coder.weights)
        note += " The textbook's network outputs t itself." if textbook else f" The network outputs t × ({weights})."
    return Formula(lines, [before, after], "Box regression", note)


def fate_line(fate: Fate, nms: NmsResult, labelled: bool = True) -> Markup:
    """A fate in words, linked to the suppressor. `labelled` is false for proposals, whose labels are levels."""
    if fate.by is None:
        return paragraph(strong("Fate: "), fate if fate.outcome is Outcome.KEPT else inked(theme.SUPPRESSED, fate))
    target = f"/{nms.candidates.sources[fate.by]}" + (f"/{nms.candidates.labels[fate.by]}" if labelled else "")
    return paragraph(strong("Fate: "), link(target, fate))
