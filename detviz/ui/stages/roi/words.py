"""The formulas and the captions of the RoI stage."""

import operator

import numpy as np

from detviz.ops.boxes import sizes
from detviz.ops.roi import pyramid_level
from detviz.pipeline.region_head import Pooling
from detviz.ui import theme
from detviz.ui.stages.roi.cut import Cut, CutStep, decimals_for
from detviz.ui.stages.roi.scenes import BINS, NEIGHBOURS
from detviz.ui.widgets.formula import Formula, Term, bracketed, frac, sqrt, words, worked

_MOST_LISTED = 4


def caption(step: CutStep, cut: Cut, models_bins: int, is_middle: bool) -> str:
    """`is_middle` tells that the cut is of the region's middle only."""
    (width, height), bins, per_bin = sizes(cut.cell_box), cut.bins, cut.aligned.x.per_bin * cut.aligned.y.per_bin
    subject = "the middle of the region" if is_middle else "the region"
    is_even = all((cut.pooled.rounded[2:] - cut.pooled.rounded[:2] + 1) % bins == 0)
    uneven = "unequal" if cut.textbook else "too large, and may overlap"
    return (
        f"Divided by the stride, {subject} covers {width:.1f} × {height:.1f} cells. "
        f"The head needs {models_bins}×{models_bins} numbers from each channel, whatever the region's size"
        + ("." if bins == models_bins else f"; this example makes {bins}×{bins}."),
        "RoIPool snaps each corner to the nearest cell, which moves the region: its first error. "
        "RoIAlign rounds nothing, and splits the region into equal bins.",
        "RoIPool deals whole cells out to the bins"
        + (f". Here they divide evenly; else the bins are {uneven}" if is_even else f", which come out {uneven}")
        + f": its second error. RoIAlign spreads {per_bin} sample point{'s' * (per_bin > 1)} evenly in each bin.",
        "RoIPool takes the largest cell of each bin. RoIAlign interpolates each sample from the four cells round it, "
        f"and takes the {'maximum' if cut.textbook else 'mean'} of a bin's samples.",
        "The sample cuts the square between four cells into four areas. Each cell weighs as much as the area across "
        "from it, so the nearest cell weighs most.",
        "Both give a grid of fixed size. With the maximum on both sides, they differ only in where they looked: "
        "at whole cells, or at exact points.",
    )[step]


def formula(step: CutStep, cut: Cut, sample: tuple[int, int], span: tuple[float, float]) -> Formula:
    if step is CutStep.WEIGHTS:
        return _interpolation(cut, sample)
    if step >= CutStep.VALUES:
        return _bin_values(cut, sample, decimals_for(span), compared=step is CutStep.OUTPUTS)
    return (_projection, _rounding, _widths)[step](cut)


def level_line(pooling: Pooling, input_box: np.ndarray) -> str:
    (width, height), size, base = sizes(input_box), pooling.canonical_size, pooling.canonical_level
    inside = frac(sqrt(rf"{width:.0f} \cdot {height:.0f}"), f"{size:g}")
    wanted = np.floor(pyramid_level(input_box, size, base))
    return rf"{words('level')} = \lfloor {base} + \log_2 {inside} \rfloor = {wanted:.0f}"


def _edges(cut: Cut) -> list[Term]:
    names = ("the region's left edge", "the region's right edge")
    return [Term(name, theme.SELECTED, cut.box[[side, 1, side, 3]]) for name, side in zip(names, (0, 2), strict=True)]


def _projection(cut: Cut) -> Formula:
    edges, lines = _edges(cut), []
    for number, (edge, x) in enumerate(zip(edges, cut.transform.to_input(cut.box)[::2], strict=True), 1):
        pixels, cells = worked(lambda x: x * cut.scale, x, places=2, least=1)
        lines.append(f"{edge(f'x_{number}')} = {pixels} / {1 / cut.scale:g} = {edge(cells)}")
    return Formula(lines, edges, "From input pixels to cells: divide by the stride", "The same goes for y.")


def _rounding(cut: Cut) -> Formula:
    edges, (x1, _, x2, _), rounded = _edges(cut), cut.cell_box, cut.pooled.rounded[::2]
    bins = Term("one of RoIAlign's equal bins", BINS, cut.aligned_bin(0, 0))
    moves = r",\; ".join(
        rf"{edge(f'{x:.2f}')} \to {whole}" for edge, x, whole in zip(edges, (x1, x2), rounded, strict=True)
    )
    start, end, width = worked(lambda start, end: (end - start) / cut.bins, x1, x2, places=2)
    lines = [
        rf"{words('RoIPool')}\!: {moves}",
        rf"{words('RoIAlign')}\!: ({edges[1](end)} - {edges[0](bracketed(start))}) / {cut.bins} = {bins(width)}",
    ]
    worst = np.abs(cut.pooled.rounded - cut.cell_box).max() / cut.scale
    return Formula(
        lines, [*edges, bins], "Across, in cells", f"Rounding moves an edge by up to {worst:.1f} input pixels here."
    )


def _widths(cut: Cut) -> Formula:
    widths, exact = np.diff(cut.pooled.x).ravel().tolist(), np.diff(cut.aligned.x.edges)[0]
    listed = r",\; ".join(map(str, widths[:7])) + r", \ldots" * (len(widths) > 7)
    lines = [rf"{words('RoIPool')}\!: {listed}", rf"{words('RoIAlign')}\!: {exact:.2f} \; {words('each')}"]
    count = cut.pooled.rounded[2] - cut.pooled.rounded[0] + 1
    rule = "as evenly as they can" if cut.textbook else "and each bin's edges are rounded outwards"
    return Formula(lines, title="The bins' widths, in cells", note=f"RoIPool's bins share {count} columns {rule}.")


def _bin_values(cut: Cut, sample: tuple[int, int], places: int, compared: bool) -> Formula:
    chosen = cut.bin_of(sample)
    cells = Term("the cells of RoIPool's bin", theme.SELECTED, cut.pooled_bin(*chosen))
    points = Term(
        "the samples of RoIAlign's bin", theme.SELECTED, cut.sample_points()[cut.in_bin(*chosen)].reshape(-1, 2)
    )
    values, pooled = cut.aligned.samples[cut.in_bin(*chosen)].ravel(), cut.pooled.output[chosen]
    title = f"The bin in row {chosen[0] + 1}, column {chosen[1] + 1}"
    if compared:
        first, second, gap = worked(lambda a, b: abs(a - b), pooled, values.max(), places=places, least=places)
        line = f"|{cells(first)} - {points(bracketed(second))}| = {gap}"
        return Formula([line], [cells, points], title, "RoIPool's maximum, less the maximum of RoIAlign's samples.")
    name, combine = ("max", max) if cut.textbook else ("mean", lambda *each: sum(each) / len(each))
    *shown, result = worked(lambda *each: combine(*each, *each), *values, places=places, least=places)
    listed = r",\; ".join(shown) if len(shown) <= _MOST_LISTED else rf"{len(shown)} \; {words('samples')}"
    count = np.diff(cut.pooled.x[chosen[1]])[0] * np.diff(cut.pooled.y[chosen[0]])[0]
    cell_count = cells(rf"{count} \; {words('cells')}")
    lines = [f"{words('max')}({cell_count}) = {pooled:z.{places}f}", f"{words(name)}({points(listed)}) = {result}"]
    return Formula(lines, [cells, points], f"{title}: RoIPool, then RoIAlign")


def _interpolation(cut: Cut, sample: tuple[int, int]) -> Formula:
    neighbours = cut.neighbours(*sample)
    terms = [
        Term(f"cell ({each.x}, {each.y}): its weight times its value", ink)
        for each, ink in zip(neighbours, NEIGHBOURS, strict=True)
    ]
    operands = [number for each in neighbours for number in (each.weight, each.value)]
    *shown, result = worked(lambda *n: sum(map(operator.mul, n[::2], n[1::2])), *operands, places=1)
    parts = [term(rf"{w} \cdot {bracketed(v)}") for term, w, v in zip(terms, shown[::2], shown[1::2], strict=True)]
    lines = [
        r"w = \max(0, 1 - |x - x_i|) \cdot \max(0, 1 - |y - y_j|)",
        f"v = {parts[0]} + {parts[1]}",
        f"+ {parts[2]} + {parts[3]} = {result}",
    ]
    return Formula(lines, terms, "The sample's value: weight times value, over four cells")
