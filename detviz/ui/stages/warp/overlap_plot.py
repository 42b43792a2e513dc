"""A histogram of the regions' overlaps with the labelled objects."""

import math
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg

from detviz.training.region_labels import RegionExamples
from detviz.ui import theme
from detviz.ui.widgets.plots import Plot

_BIN_EDGES = np.arange(21, dtype=np.float32) / 20
_STACK = (theme.NEGATIVE, theme.IGNORED, theme.POSITIVE)


class OverlapPlot(Plot):
    """How many examples have each IoU, in the inks of their labels."""

    bars: Sequence[pg.BarGraphItem] = ()

    def __init__(self) -> None:
        super().__init__("IoU with the nearest object", "regions")
        self.setToolTip("The rule cuts this histogram into its labels. The dot is the selected region")
        self.view_box.setXRange(0, 1, padding=0.02)
        self.x_axis.setTicks([[(tick, f"{tick:g}") for tick in (0, 0.3, 0.5, 1)]])
        self.y_axis.setTicks([[(math.log10(1 + count), f"{count:,}") for count in (1, 10, 100, 1000)]])
        self.bars = [pg.BarGraphItem(x0=_BIN_EDGES[:-1], width=0.046, height=0, pen=pg.mkPen(None)) for _ in _STACK]
        for bars in self.bars:
            self.view_box.addItem(bars)
        self._dot = self.marker(theme.SELECTED.on_panel(), 11)
        self._shown: RegionExamples | None = None
        self.restyle()

    def restyle(self) -> None:
        super().restyle()
        for bars, ink in zip(self.bars, _STACK, strict=False):
            bars.setOpts(brush=pg.mkBrush(ink.on_panel()))

    def show_examples(self, examples: RegionExamples, selected_iou: float | None) -> None:
        self._dot.setData(*(([], []) if selected_iou is None else ([selected_iou], [0])))
        if examples is self._shown:
            return
        self._shown = examples
        groups = (examples.negative, examples.ignored, examples.positive)
        tops = np.log10(1 + np.cumsum([np.histogram(examples.iou[group], _BIN_EDGES)[0] for group in groups], axis=0))
        for bars, bottom, top in zip(self.bars, (0 * tops[0], *tops), tops, strict=False):
            bars.setOpts(y0=bottom, height=top - bottom)
        self.view_box.setYRange(0, max(1, tops.max()), padding=0.06)
