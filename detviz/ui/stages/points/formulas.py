"""A point's centerness and confidence, typeset."""

import math

import numpy as np

from detviz.ops.assignment import side_distances
from detviz.ops.boxes import centres
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.points import ranges_of
from detviz.pipeline.trace import Replay
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term, frac, sqrt, words, worked

_SIDES = ("L, to the left side", "T, to the top", "R, to the right side", "B, to the bottom")


def range_formula(dense: DenseOutput, point: int, input_box: np.ndarray) -> Formula:
    """Why a box that holds a point is trained on that point's level."""
    grid, to_photo = dense.grid, dense.transform.to_photo
    level, centre = grid.cell(point).level, centres(grid.input_boxes[point])
    sides, (low, high) = side_distances(centre, input_box), ranges_of(grid)[level]
    own = Term("the distances to the box's sides, in input pixels", theme.SELECTED, to_photo(input_box))
    squares = [to_photo(np.tile(centre, 2) + np.array([-1, -1, 1, 1]) * min(reach, 1e5)) for reach in (low, high)]
    least = Term("a smaller box goes to a finer level", theme.CANDIDATE, squares[0])
    most = Term("a larger box goes to a coarser level", theme.CANDIDATE, squares[1])
    largest, limit = own(f"{sides.max():.1f}"), f"{high:.0f}" if high < np.inf else r"\infty"
    listed = own(", ".join(f"{side:.1f}" for side in sides))
    lines = [rf"\max({own('L, T, R, B')})", rf"= \max({listed})", f"{least(f'{low:.0f}')} < {largest} < {most(limit)}"]
    title = f"Why {grid.levels[level].name} takes this object"
    return Formula(
        lines, [own, least, most], title, "The box must reach out of the inner square, and stay in the outer one."
    )


def point_formula(
    replay: Replay, point: int, label: int | None, input_box: np.ndarray, textbook: bool
) -> Formula | None:
    """Of the point's own box and one label's score; with no label, of the box that it is trained on."""
    dense = replay.trace.dense
    if dense is None or dense.centerness_logits is None:
        return None
    centre = centres(dense.grid.input_boxes[point])
    sides, terms, lines = side_distances(centre, input_box), [], []
    for side, name in enumerate(_SIDES):
        reach = np.tile(centre, 2) + np.array([-2, -2, 2, 2])
        reach[side] = input_box[side]
        terms.append(Term(name, theme.SELECTED, dense.transform.to_photo(reach)))
    if sides.min() > 0:
        order = [*sorted((0, 2), key=sides.__getitem__), *sorted((1, 3), key=sides.__getitem__)]
        *shown, result = worked(lambda a, b, c, d: math.sqrt(a / b * c / d), *sides[order], places=2, least=0)
        a, b, c, d = (terms[side](number) for side, number in zip(order, shown, strict=True))
        left, top, right, bottom = (term(term.name[0]) for term in terms)
        ratios = (
            frac(rf"\min({one}, {other})", rf"\max({one}, {other})") for one, other in ((left, right), (top, bottom))
        )
        lines = [sqrt(r" \cdot ".join(ratios)), "= " + sqrt(rf"{frac(a, b)} \cdot {frac(c, d)}") + f" = {result}"]
    if label is None:
        return Formula(lines, terms, "This point's true centerness")
    score = dense.class_scores(dense.keys[point, label])
    central = dense.centerness(point) if replay.settings.use_centerness else 1
    *factors, result = worked(lambda s, c: s * c if textbook else math.sqrt(s * c), score, central)
    own = [Term("its class score"), Term("its predicted centerness")]
    product = r" \cdot ".join(term(factor) for term, factor in zip(own, factors, strict=True))
    lines.append(f"{words('confidence')} = {product if textbook else sqrt(product)} = {result}")
    rule = "The textbook's confidence is" if textbook else "Confidence is the root of"
    guess = f"The head predicts a centerness of {dense.centerness(point):.2f}."
    return Formula(
        lines, terms + own, "The centerness of this point in its box", f"{guess} {rule} class score × centerness."
    )
