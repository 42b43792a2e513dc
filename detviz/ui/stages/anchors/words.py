"""The formulas of the Anchors stage."""

import numpy as np

from detviz.ops.boxes import centres, sizes
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.stages.anchors.cells import anchors_of_cell
from detviz.ui.stages.anchors.sheet import count_kinds
from detviz.ui.widgets.formula import Formula, Term, frac, sqrt, words


def one_anchor(grid: PriorGrid, transform: ImageTransform, anchor: int, textbook: bool) -> Formula:
    box, cell = grid.input_boxes[anchor], grid.cell(anchor)
    level, (x1, y1, x2, y2), (width, height) = grid.levels[cell.level], transform.to_photo(box), sizes(box).round()
    w = Term("its width, in input pixels", theme.SELECTED, np.array([x1, y1 - 1, x2, y1 + 1]))
    h = Term("its height, in input pixels", theme.SELECTED, np.array([x1 - 1, y1, x1 + 1, y2]))
    place = Term("its cell: the column, times the stride", None, transform.to_photo(grid.cell_box(anchor)))
    offset, across, down = 0.5 if textbook else level.centre, w(f"{width:.0f}"), h(f"{height:.0f}")
    column = f"({cell.column} + {offset:g})" if offset else cell.column
    product = sqrt(rf"{across} \cdot {down}")
    lines = [
        rf"{words('size')} = {sqrt(w('w') + h('h'))} = {product} = {np.sqrt(width * height):.0f}",
        rf"{words('shape')} = {frac(h('h'), w('w'))} = {frac(down, across)} = {height / (width or 1):.2f}",
        rf"x = {place(column)} \cdot {level.stride[0]:.4g} = {(cell.column + offset) * level.stride[0]:.0f}",
    ]
    note = f"x is its centre. The textbook puts it mid-cell; this model's is at {centres(box)[0]:.0f}."
    is_moved = textbook and level.centre != 0.5
    return Formula(
        lines, [w, h, place], "One anchor", note if is_moved else "x is its centre: the column times the stride."
    )


def k_anchors(grid: PriorGrid, transform: ImageTransform, anchor: int) -> Formula:
    boxes = grid.input_boxes[anchors_of_cell(grid, anchor)]
    (width, height), k = sizes(boxes).T, Term("the anchors of one cell", theme.CANDIDATE, transform.to_photo(boxes))
    scales, shapes = count_kinds(np.sqrt(width * height)), count_kinds(height / width)
    lines = [f"{k('k')} = {k(len(boxes))}"]
    if scales * shapes == len(boxes):
        lines = [rf"{k('k')} = {words('sizes')} \times {words('shapes')} = {scales} \times {shapes} = {k(len(boxes))}"]
    return Formula(lines, [k], "Anchors in a cell", "They are chosen by hand, and are the same for every photo.")


def all_anchors(grid: PriorGrid, transform: ImageTransform, anchor: int) -> Formula:
    number = grid.cell(anchor).level
    level, per_cell = grid.levels[number], grid.per_cell[number]
    (rows, columns), cell, extent = level.shape, grid.cell_box(anchor), level.centred_extent
    h = Term("the rows of the map", None, transform.to_photo(np.where([1, 0, 1, 0], cell, extent)))
    w = Term("the columns of the map", None, transform.to_photo(np.where([0, 1, 0, 1], cell, extent)))
    boxes = transform.to_photo(grid.input_boxes[anchors_of_cell(grid, anchor)])
    k = Term("the anchors of one cell", theme.CANDIDATE, boxes)
    symbols, numbers = (
        r" \times ".join(each) for each in ((h("H"), w("W"), k("k")), (h(rows), w(columns), k(per_cell)))
    )
    note = f"All {len(grid.levels)} levels have {len(grid):,}." * (len(grid.levels) > 1)
    return Formula(
        [f"{symbols} = {numbers}", f"= {rows * columns * per_cell:,}"], [h, w, k], f"Anchors on {level.name}", note
    )


def score_channels(dense: DenseOutput, is_rpn: bool, textbook: bool) -> tuple[str, int]:
    """The LaTeX for a cell's scores, and how many each anchor has."""
    count = dense.logits.shape[1]
    if is_rpn:
        return ("2k", 2) if textbook else ("k", 1)
    if dense.uses_softmax or textbook or dense.objectness is not None:
        return "k(C+1)", count + (not dense.uses_softmax)
    return "kC", count


def outputs(dense: DenseOutput, level: int, is_rpn: bool, textbook: bool) -> Formula:
    k, (rows, columns) = dense.grid.per_cell[level], dense.grid.levels[level].shape
    symbol, each = score_channels(dense, is_rpn, textbook)
    lines = [
        rf"{words(name)}\!: {letters} \times H \times W = {count * k} \times {rows} \times {columns}"
        for name, letters, count in (("scores", symbol, each), ("offsets", "4k", 4))
    ]
    if is_rpn:
        note = (
            "Two scores an anchor, object and background, and a softmax."
            if textbook
            else "One score an anchor, and a sigmoid."
        )
    elif dense.objectness is not None and not textbook:
        note = "An anchor has C class scores, and an objectness that multiplies them."
    elif textbook or dense.uses_softmax:
        note = "The background is one of the classes, and a softmax follows."
    else:
        note = "Each of the C classes has its own sigmoid, and the background has none."
    return Formula(lines, title=f"The {'textbook' if textbook else 'model'}'s outputs, with k = {k}", note=note)
