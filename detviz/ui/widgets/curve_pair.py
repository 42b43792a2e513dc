"""Two precision-recall curves on the same axes."""

from itertools import zip_longest

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from detviz.evaluation.curves import Curve
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.layout import column, fill, live_label
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.prose import inked, join

_INKS = (Ink("━━", theme.CANDIDATE.colour), Ink("╍╍", theme.POSITIVE.colour, dashed=True))


class CurvePair(QWidget):
    """The first is solid and the second dashed; the key above names them."""

    def __init__(self) -> None:
        super().__init__()
        self.curves: list[Curve] = []
        self.title, self.key = live_label("heading"), QLabel(textFormat=Qt.TextFormat.RichText)
        self.plot = Plot("recall", "precision")
        self.plot.view_box.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.03)
        for axis in (self.plot.x_axis, self.plot.y_axis):
            axis.setTicks([[(tick, f"{tick:g}") for tick in (0, 0.5, 1)]])
        self._lines = [self.plot.line(ink.on_panel(), ink.dashed, fill=not ink.dashed) for ink in _INKS]
        self._dots = self.plot.marker(theme.SELECTED.on_panel())
        for widget in (self.title, self.key, self.plot):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
        fill(self, column(self.title, self.key, (self.plot, 1), spacing=1))

    def show_curves(self, title: str, *named: tuple[str, Curve]) -> None:
        self.title.setText(title)
        entries = [
            join(inked(ink, ink.name), f" {name}", "\u00a0" * 4) for ink, (name, _) in zip(_INKS, named, strict=False)
        ]
        self.key.setText(join(*entries))
        if (curves := [curve for _, curve in named]) == self.curves:
            return
        self.curves = curves
        for line, curve in zip_longest(self._lines, curves):
            self.plot.show_outline(line, curve)

    def show_confidences(self, *confidences: float) -> None:
        """A dot on each curve, at its own operating point."""
        points = [curve.at(confidence) for curve, confidence in zip(self.curves, confidences, strict=False)]
        points = [point for point in points if point.detections]
        self.plot.show_data(self._dots, [point.recall for point in points], [point.precision for point in points])
