"""Speed against accuracy, a dot for each detector."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.ui import theme
from detviz.ui.widgets.layout import column, fill, plain_label, push_button, row
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.prose import measure_name, number_text
from detviz.workspace.experiments.second_run import SecondRun
from detviz.workspace.experiments.tradeoff import MOST_PHOTOS, Tradeoff

_TICKS = [first * 10**power for power in range(6) for first in (1, 2, 5)]


class SpeedTab(QWidget):
    def __init__(self, tradeoff: Tradeoff, second: SecondRun) -> None:
        super().__init__()
        self.tradeoff, self.title = tradeoff, plain_label(wrap=True)
        tip = f"Run both detectors, and the bundled ones, on up to {MOST_PHOTOS} of the labelled photos"
        self.button = push_button("Measure", tip, lambda: tradeoff.measure(second.runner))
        self.plot = Plot("milliseconds for a photo", "mAP")
        self.plot.x_axis.setTicks([[(np.log10(tick), f"{tick:,}") for tick in _TICKS]])
        self._dots, self._names = self.plot.marker(theme.CANDIDATE.on_panel(), 13), list[pg.TextItem]()
        self._drawn: object = None
        fill(self, column(row((self.title, 1), self.button), (self.plot, 1), margin=12))

    def refresh(self, has_photos: bool) -> None:
        tradeoff = self.tradeoff
        points, (protocol, iou, _) = [each for each in tradeoff.points.values() if each.mean_ap >= 0], tradeoff.scoring
        self.button.setEnabled(has_photos and not tradeoff.is_busy)
        self.title.setText(
            f"{measure_name(protocol)} at IoU {number_text(iou)} and the median time, on the same "
            f"{counted(tradeoff.photos, 'photo')}. Up and to the left is better. So few photos leave the mAP rough."
            if points or tradeoff.is_busy
            else "Is the slower detector worth its time? Measure them all on this machine, on these photos."
            if has_photos
            else "Accuracy needs photos with labels."
        )
        if self._drawn == (drawn := (points, theme.colours())):
            return
        self._drawn, times = drawn, np.log10([1000 * each.seconds for each in points])
        self.plot.show_data(self._dots, times, scores := [100 * each.mean_ap for each in points])
        while self._names:
            self.plot.view_box.removeItem(self._names.pop())
        for number in np.argsort(times).tolist():
            side = (0.5, 1.25 if len(self._names) % 2 else -0.25)  # neighbours take turns above and below
            name = pg.TextItem(f"{points[number].name}", theme.colours().text, anchor=side)
            name.setFont(theme.font(13, True))
            name.setPos(times[number], scores[number])
            self.plot.view_box.addItem(name)
            self._names.append(name)
        across = (min(times, default=1) - 0.3, max(times, default=3) + 0.3)
        self.plot.view_box.setRange(xRange=across, yRange=(min(scores, default=8) - 8, max(scores, default=92) + 8))
