"""Under the points: the head's maps or, with labels, each level's range and the two centernesses."""

import numpy as np
from PySide6.QtWidgets import QStackedWidget

from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.memo import remember_last
from detviz.pipeline.points import PointLabels, ranges_of
from detviz.ui import theme
from detviz.ui.stages.points.description import range_text
from detviz.ui.widgets.layout import column, configured, live_label, plain_label, row
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.plots import Bar, Bars, Plot, Tile, Tiles

_MOST_DOTS = 400


class PointsPanel(QStackedWidget):
    def __init__(self) -> None:
        super().__init__()
        self.maps = configured(Tiles(), toolTip="Click a map to lay it over the photo")
        self._maps_title = live_label("heading")
        tip = "A level takes an object if the largest of L, T, R and B, in input pixels, is in its range"
        self.levels = configured(Bars(name_width=92), toolTip=tip)
        self.scatter = configured(Plot("true", "predicted"), toolTip="One dot for each positive point")
        self.scatter.view_box.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.04)
        for axis in (self.scatter.x_axis, self.scatter.y_axis):
            axis.setTicks([[(tick, f"{tick:g}") for tick in (0, 0.5, 1)]])
        self.scatter.line(theme.colours().border, dashed=True).setData([0, 1], [0, 1])
        self.dots = self.scatter.marker(theme.POSITIVE.on_panel(), 6)
        self._probe = self.scatter.marker(theme.SELECTED.on_panel())
        self.addWidget(column(self._maps_title, (self.maps, 1)))
        ranges = column(plain_label("Ranges and positives", "heading"), (self.levels, 1))
        centerness = column(plain_label("Their centerness", "heading"), (self.scatter, 1), spacing=0)
        self.addWidget(row((ranges, 1), (centerness, 1)))

    def show_maps(self, maps: dict[str, np.ndarray], title: str, chosen: str) -> None:
        self.setCurrentIndex(0)
        self._maps_title.setText(title)
        tiles = [
            Tile(
                heat_image(values, 0, 1),
                f"{name.capitalize()}\nup to {values.max():.2f}",
                theme.SELECTED if name == chosen else None,
            )
            for name, values in maps.items()
        ]
        self.maps.show_tiles(tiles)

    def show_labels(self, dense: DenseOutput, labels: PointLabels, level: int, point: int) -> None:
        self.setCurrentIndex(1)
        grid, bars = dense.grid, []
        counts = np.bincount(grid.level_of(labels.positives), minlength=len(grid.levels))
        for index, (span, count) in enumerate(zip(ranges_of(grid), counts, strict=True)):
            ink = theme.SELECTED if index == level else theme.POSITIVE
            bars.append(Bar(f"{grid.levels[index].name}  {range_text(span)}", count, f"{count:,}", ink))
        self.levels.show_bars(bars)
        self._plot(dense, labels)
        probed = labels.positives == point
        self._probe.setData(labels.true_centerness[probed], dense.centerness(labels.positives[probed]))

    @remember_last
    def _plot(self, dense: DenseOutput, labels: PointLabels) -> None:
        some = slice(None, None, -(-len(labels.positives) // _MOST_DOTS) or 1)
        self.dots.setData(labels.true_centerness[some], dense.centerness(labels.positives[some]))
