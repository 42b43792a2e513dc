"""The reliability diagram, and each class's confidence."""

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.evaluation.bootstrap import FEWEST_OBJECTS
from detviz.explain.findings import Findings
from detviz.ui import theme
from detviz.ui.widgets.interval_rows import IntervalRow, IntervalRows
from detviz.ui.widgets.layout import column, fill, live_label, plain_label, row
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.prose import number_text


class ScoresTab(QWidget):
    about = "Of the detections that score 0.8, are 80% hits? Below the diagonal, the scores promise too much."
    hint = "What to do › Give each class its own confidence applies these"

    def __init__(self) -> None:
        super().__init__()
        self.verdict, self.title = plain_label(wrap=True), live_label("heading")
        self.plot, self.classes = Plot("score", "share that are hits"), IntervalRows(0.3)
        self._diagonal = self.plot.line(theme.SUPPRESSED.on_panel(), dashed=True)
        self._line, self._dots = (
            self.plot.line(theme.CANDIDATE.on_panel()),
            self.plot.marker(theme.CANDIDATE.on_panel(), 8),
        )
        self.plot.show_data(self._diagonal, [0, 1], [0, 1])
        left = column(plain_label("Reliability", "heading"), self.verdict, (self.plot, 1), spacing=4)
        fill(self, row((left, 1), (column(self.title, (self.classes, 1), spacing=4), 1), margin=12, spacing=20))

    def refresh(self, findings: Findings) -> None:
        reliability, confidences = findings.reliability, findings.class_confidences
        low, high = float(reliability.scores.min(initial=0)), float(reliability.scores.max(initial=1))
        self.plot.view_box.setRange(xRange=(low, high), yRange=(0, 1), padding=0.03)
        for item in self._line, self._dots:
            self.plot.show_data(item, reliability.scores, reliability.precision)
        self.verdict.setText(reliability.verdict)
        objects = dict(zip(findings.labels.class_names, findings.matches.objects_per_class.tolist(), strict=True))
        rows = [
            IntervalRow(
                name,
                value,
                number_text(value),
                None,
                *(("", theme.CANDIDATE) if count >= FEWEST_OBJECTS else ("too few to judge", None)),
            )
            for name, value in sorted(confidences.items(), key=lambda item: item[1])
            if (count := objects[name])
        ]
        self.title.setText(
            "Each class's confidence of best F1" if rows else "Too few objects for a confidence for each class"
        )
        self.classes.show_rows(rows, low, high, float(np.clip(findings.run.confidence, low, high)), None)
