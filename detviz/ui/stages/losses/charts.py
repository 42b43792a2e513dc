"""Under the losses: the terms, and either focal loss beside cross-entropy or the objects that a term comes from."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.ops.losses import focal
from detviz.pipeline.focal import CROSS_ENTROPY, FocalParameters, Group, LogitHistogram
from detviz.pipeline.losses import Losses, LossMap
from detviz.pipeline.memo import remember_last
from detviz.ui import theme
from detviz.ui.stages.losses.description import percent
from detviz.ui.widgets.layout import column, configured, fill, live_label, plain_label, row
from detviz.ui.widgets.plots import Bar, Bars, Plot, keep_drawn

_P = np.linspace(0.004, 0.996, 125)
_LOGITS = np.log(_P / (1 - _P))
_MOST_OBJECTS = 24


class LossesPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.total, self._sources_title = live_label("heading"), live_label("heading")
        self.terms = configured(Bars(name_width=84), toolTip="Click a term to lay it over the photo")
        tip = "The part of this photo's class loss that comes from background which scores under 0.1 for every class"
        self.shares = configured(Bars(name_width=84), toolTip=tip)
        tip = "Each object's share of the term, through the examples that are trained on it"
        self.sources = configured(Bars(name_width=84), toolTip=tip)
        self._share_part = column(plain_label("Share from easy background", "heading"), self.shares, spacing=3)

        self.curves = Plot("p, given to the right answer", "loss")
        self.curves.setToolTip("Cross-entropy is −log p, and focal loss is α (1−p)^γ times that")
        self.curves.view_box.setRange(xRange=(0, 1), yRange=(0, 3), padding=0.02)
        self.curves.x_axis.setTicks([[(tick, f"{tick:g}") for tick in (0, 0.5, 1)]])
        self.curves.y_axis.setTicks([[(tick, f"{tick}") for tick in range(4)]])
        self.curves.y_axis.setWidth(30)
        plain = self.curves.line(theme.colours().muted, dashed=True)
        plain.setData(_P, focal(_LOGITS, 0))
        self.absent, self.present = (self.curves.line(ink.on_panel()) for ink in (theme.NEGATIVE, theme.POSITIVE))
        self._right = QStackedWidget()
        self._right.addWidget(column(self._sources_title, (self.sources, 1), spacing=3))
        self._right.addWidget(self.curves)
        legend = pg.LegendItem(offset=(-1, 1), verticalSpacing=-7, labelTextSize="8pt")
        legend.setParentItem(self.curves.view_box)
        names = ("cross-entropy", "focal, background", "focal, object")
        for item, name in zip(self.curves.view_box.addedItems, names, strict=True):
            legend.addItem(item, name)
        legend.setEnabled(False)
        keep_drawn(plain, legend, *legend.childItems())
        self._legend = legend
        left = column(self.total, (self.terms, 1), self._share_part, spacing=3)
        self._parts = row((left, 1), (self._right, 1), spacing=8)
        fill(self, self._parts)

    def show_losses(
        self, losses: Losses | None, laid: LossMap | None, chosen: int, focal_params: FocalParameters, names: list[str]
    ) -> None:
        self._parts.setVisible(losses is not None)
        if losses is None:
            return
        histogram, totals = losses.histogram, [term.total for term in losses.terms]
        retuned = histogram is not None and focal_params != losses.terms[0].focal_params
        if histogram and retuned:
            totals[0] = histogram.losses(focal_params).sum()
        self.total.setText(f"Loss {sum(totals):.3f}, " + ("at your γ and α" if retuned else "the sum of"))
        self.terms.show_bars(
            [
                Bar(term.title, total, f"{total:.3f}", theme.SELECTED if index == chosen else theme.CANDIDATE)
                for index, (term, total) in enumerate(zip(losses.terms, totals, strict=True))
            ]
        )
        is_focal = losses.terms[chosen].kind == "focal"
        self._right.setCurrentIndex(is_focal)
        self._share_part.setVisible(is_focal)
        if histogram and is_focal:
            self._show_focal(histogram, focal_params, theme.colours())
        elif laid:
            self._show_sources(laid, names)

    @remember_last
    def _show_focal(self, histogram: LogitHistogram, focal_params: FocalParameters, colours: theme.Colours) -> None:
        bars = []
        for name, each, ink in (
            ("Cross-entropy", CROSS_ENTROPY, theme.SUPPRESSED),
            ("Focal", focal_params, theme.NEGATIVE),
        ):
            share = histogram.shares(each)[Group.EASY_BACKGROUND]
            bars.append(Bar(name, share, percent(share), ink))
        self.shares.show_bars(bars, high=1)
        self.present.setData(_P, focal_params.present(_LOGITS))
        self.absent.setData(_P, focal_params.absent(-_LOGITS))
        self._recolour(colours)

    @remember_last
    def _recolour(self, colours: theme.Colours) -> None:
        for _, label in self._legend.items:
            label.setText(label.text, color=colours.text)

    def _show_sources(self, laid: LossMap, names: list[str]) -> None:
        parts, names = laid.shares, [*names, "background"]
        order = np.argsort(-parts, kind="stable")[: min(_MOST_OBJECTS, np.count_nonzero(parts))]
        inks = [*[theme.POSITIVE] * (len(names) - 1), theme.NEGATIVE]
        self.sources.show_bars([Bar(names[each], parts[each], percent(parts[each]), inks[each]) for each in order])
        self._sources_title.setText(f"{laid.term.title} loss, by object" if len(order) else "Nothing adds to this term")
