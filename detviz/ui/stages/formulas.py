"""Formulas that several stages show, filled in with one box's own numbers."""

import numpy as np

from detviz.ops.boxes import area, centres, intersection, iou, sizes
from detviz.ops.coding import DeltaCoder, sigmoid
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.fate import Fate, Outcome
from detviz.pipeline.postprocess import NmsResult
from detviz.pipeline.queries import QueryOutput
from detviz.ui import theme
from detviz.ui.widgets.prose import Markup, inked, join, link, note, paragraph, strong, table


def regression(input_reference: np.ndarray, offsets: np.ndarray, coder: DeltaCoder) -> Markup:
    """How four offsets move a reference box."""
    (x, y), (width, height) = centres(input_reference), sizes(input_reference)
    tx, ty, tw, th = offsets / coder.weights
    moved = coder.decode(offsets, input_reference)
    (new_x, new_y), (new_width, new_height) = centres(moved), sizes(moved)
    rows = [
        (f"tx {tx:+.3f}", join(f"x = {x:.1f} + {width:.1f}·tx = ", strong(f"{new_x:.1f}"))),
        (f"ty {ty:+.3f}", join(f"y = {y:.1f} + {height:.1f}·ty = ", strong(f"{new_y:.1f}"))),
        (f"tw {tw:+.3f}", join(f"w = {width:.1f}·exp(tw) = ", strong(f"{new_width:.1f}"))),
        (f"th {th:+.3f}", join(f"h = {height:.1f}·exp(th) = ", strong(f"{new_height:.1f}"))),
    ]
    remark = "Centre and size in input pixels, before clipping."
    if set(coder.weights) != {1}:
        raw, weights = (", ".join(f"{value:.3g}" for value in values) for values in (offsets, coder.weights))
        remark += f" The textbook's network outputs t itself; this one outputs t × ({weights}) = ({raw})."
    return join(table(rows), note(remark))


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
    return join(f"σ({dense.logits[source, label]:.2f}) = ", strong(f"{sigmoid(dense.logits[source, label]):.3f}"))


def overlap(first: np.ndarray, second: np.ndarray) -> Markup:
    shared, a, b = area(intersection(first, second)), area(first), area(second)
    return table(
        [
            ("Areas", f"{a:,.0f} and {b:,.0f} px²"),
            ("Intersection", f"{shared:,.0f}"),
            ("Union", f"{a:,.0f} + {b:,.0f} − {shared:,.0f} = {a + b - shared:,.0f}"),
            ("IoU", join(f"{shared:,.0f} / {a + b - shared:,.0f} = ", strong(f"{iou(first, second):.3f}"))),
        ]
    )


def fate_line(fate: Fate, nms: NmsResult, labelled: bool = True) -> Markup:
    """A fate in words, linked to the suppressor. `labelled` is false for proposals, whose labels are levels."""
    if fate.by is None:
        return paragraph(strong("Fate: "), fate if fate.outcome is Outcome.KEPT else inked(theme.SUPPRESSED, fate))
    target = f"/{nms.candidates.sources[fate.by]}" + (f"/{nms.candidates.labels[fate.by]}" if labelled else "")
    return paragraph(strong("Fate: "), link(target, fate))
