"""Errors by kind: how many there are, what each kind costs, and the boxes themselves."""

import numpy as np

from detviz.datasets.notes import counted
from detviz.evaluation.errors import KINDS
from detviz.evaluation.metrics import Metrics
from detviz.ui import theme
from detviz.ui.pages.dataset.boxes import Boxes
from detviz.ui.pages.dataset.tab import Tab
from detviz.ui.widgets.layout import column, fill, live_label, row, rule
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import measure_name, number_text
from detviz.workspace.dataset.analysis import Analysis


class ErrorsTab(Tab):
    about = (
        "Every mistake is of one of six kinds. "
        "A kind's cost is the mAP that mending it alone would gain, so it tells what to work on first."
    )
    hint = "Click a bar for its boxes · Click a crop to open its photo"

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.counts_title, self.costs_title = live_label("heading"), live_label("heading")
        self.counts, self.costs, self.boxes = Bars(), Bars(), Boxes(self)
        self.misses = live_label("muted")
        self.picked: tuple[str, Bars] | None = None
        for bars in (self.counts, self.costs):
            bars.setFixedHeight(120)
            bars.setToolTip("\n".join(f"{kind}: {meaning}" for kind, meaning in KINDS.items()))
            bars.picked.connect(lambda index, bars=bars: self._pick(index, bars))
        charts = row((column(self.counts_title, self.counts), 1), (column(self.costs_title, self.costs), 1), spacing=20)
        fill(self, column(charts, self.misses, rule(), (self.boxes, 1), margin=12))

    def refresh(self, metrics: Metrics) -> None:
        errors, confidence = self.analysis.errors(metrics), self.workspace.confidence
        if errors is None:
            self.counts.show_bars([])
            self.costs.show_bars([])
            self.boxes.clear("Sorting the errors…")
            return
        counts, costs = errors.counts(confidence), self.analysis.costs(errors)
        if self.picked is None:
            self.picked = max(counts, key=counts.__getitem__), self.counts
        kind, bars = self.picked
        limits = f"confidence {number_text(confidence)} and IoU {number_text(errors.matches.threshold)}"
        self.counts_title.setText(f"How many, at {limits}")
        measure = f"{measure_name(costs.protocol)}, at IoU {number_text(costs.match_iou)}" if costs else "mAP: working…"
        self.costs_title.setText(f"Cost in {measure}")
        self._show(self.counts, counts, "{:,}")
        self._show(self.costs, {name: 100 * cost for name, cost in costs.of_kind.items()} if costs else {}, "{:.2f}")
        reach = confidence if bars is self.counts else -np.inf  # AP, and so a cost, takes in every detection
        self.boxes.show_rows(
            f"Errors of the kind “{kind}”", errors.matches, errors.rows(kind, reach), reach, KINDS[kind]
        )
        misses = int(errors.matches.missed(confidence).sum())
        self.misses.setText(
            f"“Missed” is {counts['missed']:,} of the {counted(misses, 'miss')}. "
            f"The other {misses - counts['missed']:,} have a class or a location error on them, and count there."
        )

    def _show(self, bars: Bars, values: dict[str, int] | dict[str, float], form: str) -> None:
        inks = {kind: theme.MISS if kind == "missed" else theme.FALSE_ALARM for kind in KINDS}
        names = {kind: f"▸ {kind}" if (kind, bars) == self.picked else kind for kind in KINDS}
        bars.show_bars([Bar(names[kind], value, form.format(value), inks[kind]) for kind, value in values.items()])

    def _pick(self, index: int, bars: Bars) -> None:
        self.picked = list(KINDS)[index], bars
        self.touched.emit()
