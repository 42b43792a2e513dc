"""What training asks of the box regressor: the four targets that take a box P to its labelled object G."""

import math

import numpy as np

from detviz.ops.boxes import centres, sizes
from detviz.ops.coding import DeltaCoder
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term, frac, worked
from detviz.ui.widgets.sketch import Sketch

_P, _G, _SHIFT = theme.SELECTED, theme.TRUTH, theme.CANDIDATE


def draw_targets(sketch: Sketch, before: np.ndarray, true: np.ndarray, noun: str) -> None:
    """Both boxes are on the photo."""
    start, end = centres(before), centres(true)
    corner = np.array([end[0], start[1]])
    sketch.tagged(true, "G", _G.named("G, the labelled object"), 2.5)
    sketch.tagged(before, "P", _P.named(f"P, the {noun}"), 2.5)
    sketch.arrow(start, corner, _SHIFT.named("from centre to centre"))
    sketch.arrow(corner, end, _SHIFT.named(""))
    sketch.dots(start, _P.named(""), 7)
    sketch.dots(end, _G.named(""), 7)


def targets_formula(
    before: np.ndarray, true: np.ndarray, transform: ImageTransform, coder: DeltaCoder, textbook: bool, is_ridge: bool
) -> Formula:
    p, g = Term("of P, in input pixels", _P, before), Term("of G, in input pixels", _G, true)
    pair = transform.to_input(np.stack([before, true]))
    (start, end), (old, new), lines = centres(pair), sizes(pair), []
    for axis, (place, side) in enumerate((("x", "w"), ("y", "h"))):
        to, at, length, t = worked(
            lambda to, at, length: (to - at) / length, end[axis], start[axis], old[axis], places=2, least=0
        )
        symbols = frac(f"{g(f'G_{place}')} - {p(f'P_{place}')}", p(f"P_{side}"))
        lines.append(f"t_{place} = {symbols} = {frac(f'{g(to)} - {p(at)}', p(length))} = {t}")
    for axis, side in enumerate("wh"):
        wanted, length, t = worked(lambda a, b: math.log(a / b), new[axis], old[axis], places=2, least=0)
        lines.append(
            rf"t_{side} = \log {frac(g(f'G_{side}'), p(f'P_{side}'))} = \log {frac(g(wanted), p(length))} = {t}"
        )
    is_scaled = set(coder.weights) != {1} and not textbook
    note = "This model is trained on t × ({:g}, {:g}, {:g}, {:g}).".format(*coder.weights) if is_scaled else ""
    if is_ridge:
        lines.append(r"\Sigma (t - w^T \phi(P))^2 + \lambda \left\| w \right\|^2")
        note = f"Each t has a ridge regressor w, which minimises the last line. {note}"
    return Formula(lines, [p, g], "Regression targets", note)
