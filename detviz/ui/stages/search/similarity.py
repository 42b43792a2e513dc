"""Why two regions merged: the four similarities as bars, the histograms behind the first, and the arithmetic."""

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import area
from detviz.ops.grouping import COLOUR_BINS, MEASURES
from detviz.ops.selective_search import Hierarchy, Search
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term, frac, words
from detviz.ui.widgets.layout import column, fill, live_label, row
from detviz.ui.widgets.plots import Bar, Bars, Plot

PAIR = theme.CANDIDATE.named("region A"), theme.POSITIVE.named("region B")
_EDGES = np.arange(3 * COLOUR_BINS + 1).repeat(2)[1:-1]


def _histograms(hierarchy: Hierarchy, step: int) -> np.ndarray:
    """2×75, of the pair that merge `step`, from 1, joins."""
    merges = hierarchy.merges
    weights = (merges.owners(step - 1) == merges.pairs[step - 1, :, None]) * merges.sizes[: len(hierarchy.colours)]
    return weights @ hierarchy.colours / weights.sum(axis=1, keepdims=True)


def _shown_sum(hierarchy: Hierarchy, step: int) -> str:
    """Of the rounded terms, so that it checks by hand."""
    values = dict(zip(MEASURES, hierarchy.merges.similarities[step - 1].round(2), strict=True))
    terms = [values[measure] for measure in hierarchy.measures]
    return f"{' + '.join(f'{term:.2f}' for term in terms)} = {sum(terms):.2f}"


class SimilarityPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.bars = live_label("heading"), Bars(name_width=56, column_width=150)
        self.plot_title, self.plot = live_label("heading"), Plot("", "share")
        self.plot.view_box.setXRange(0, 3 * COLOUR_BINS, padding=0.01)
        self.plot.x_axis.showLabel(False)
        self.plot.x_axis.setHeight(18)
        self.shared = self.plot.line(theme.SELECTED.on_panel(), fill=True)
        self.shared.setBrush(theme.SELECTED.on_panel())
        self.lines = [self.plot.line(ink.on_panel()) for ink in PAIR]
        self._channels, self._top = "", 0.0
        halves = column(self.title, (self.bars, 1), spacing=2), column(self.plot_title, (self.plot, 1), spacing=2)
        fill(self, row((halves[0], 1), (halves[1], 1), spacing=12))

    def show_merge(self, hierarchy: Hierarchy, step: int) -> None:
        if self._channels != hierarchy.colour_space:
            self._channels = hierarchy.colour_space
            ticks = [((place + 0.5) * COLOUR_BINS, name) for place, name in enumerate(self._channels)]
            self.plot.x_axis.setTicks([ticks])
        values, histograms = np.zeros(4), np.zeros((2, 3 * COLOUR_BINS))
        if step:
            values, histograms = hierarchy.merges.similarities[step - 1], 3 * _histograms(hierarchy, step)
        if (top := 0.4 if histograms.max() <= 0.4 else 1.0) != self._top:  # two heights only, so that it seldom jumps
            self._top = top
            self.plot.view_box.setYRange(0, top, padding=0.04)
        self.title.setText(f"Similarity {_shown_sum(hierarchy, step)}" if step else "Step on for the first merge")
        self.plot_title.setText("Colours of A and B, and what they share")
        self.bars.show_bars(
            [
                Bar(name, value, f"{value:.2f}" if step else "", theme.SELECTED)
                if name in hierarchy.measures
                else Bar(name, value, "unused", theme.SUPPRESSED)
                for name, value in zip(MEASURES, values.tolist(), strict=True)
            ],
            high=1,
        )
        for line, shares in zip((*self.lines, self.shared), (*histograms, histograms.min(axis=0)), strict=True):
            self.plot.show_data(line, _EDGES, shares.repeat(2))


def similarity_formula(search: Search, hierarchy: Hierarchy, step: int) -> Formula:
    """The two measures that the bars alone do not explain."""
    merges, whole, (height, width) = hierarchy.merges, hierarchy.numbers.size, hierarchy.numbers.shape
    pair, merged = merges.pairs[step - 1], merges.boxes[len(hierarchy.colours) + step - 1]
    places = search.to_photo(merges.boxes[pair])
    first, second = (Term(f"the area of {ink.name}", ink, place) for ink, place in zip(PAIR, places, strict=True))
    around = Term("the area of the box round both", theme.SELECTED, search.to_photo(merged[None]))
    (a, b), box = merges.sizes[pair].tolist(), int(area(merged))
    values = dict(zip(MEASURES, merges.similarities[step - 1], strict=True))
    lines = [
        f"{words('size')} = 1 - {frac(f'{first(a)} + {second(b)}', whole)} = {values['size']:.2f}",
        f"{words('fill')} = 1 - {frac(f'{around(box)} - {first(a)} - {second(b)}', whole)} = {values['fill']:.2f}",
    ]
    return Formula(
        lines,
        [first, second, around],
        note=f"Areas in pixels of the {width}×{height} copy that is searched. "
        "Colour and texture are what two histograms share.",
    )
