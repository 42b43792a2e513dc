"""Which class is taken for which."""

import numpy as np

from detviz.datasets.notes import counted
from detviz.evaluation.class_table import classes_in_use
from detviz.evaluation.errors import Confusion, Errors
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.memo import remember_last
from detviz.ui.pages.dataset.boxes import Boxes
from detviz.ui.pages.dataset.matrix import Cell, Matrix
from detviz.ui.pages.dataset.tab import Tab
from detviz.ui.widgets.controls import Choice
from detviz.ui.widgets.layout import column, fill, live_label, row
from detviz.workspace.dataset.analysis import Analysis


class ConfusionTab(Tab):
    about = (
        "Each row holds one class's objects, by what the detector called them; the diagonal is right. "
        "The last column is found by nothing, and the last row holds the other false alarms."
    )
    hint = "Hover a cell to read it · Click it for its boxes · Click a crop to open its photo"

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.matrix, self.reading, self.boxes = Matrix(), live_label("muted"), Boxes(self, narrow=True)
        self.where = live_label("heading")
        tip = "Most confused puts the pairs that are mixed up most often at the top left"
        self.ordering = Choice("Order", tip, ("Most confused", "By name"))
        self.ordering.label.setFixedWidth(40)
        self.ordering.setFixedWidth(230)
        self.ordering.chosen.connect(self.touched)
        self.matrix.touched.connect(self.touched)
        self.matrix.hovered.connect(self._read)
        self.boxes.setFixedWidth(226)
        left = column(row(self.ordering, (self.where, 1), spacing=16), (self.matrix, 1), self.reading)
        fill(self, row((left, 1), self.boxes, margin=10, spacing=12))

    def forget(self) -> None:
        self.matrix.picked = None

    def refresh(self, metrics: Metrics) -> None:
        errors, confidence = self.analysis.errors(metrics), self.workspace.confidence
        confused = self.analysis.confused_first(errors) if errors else None
        self.matrix.setVisible(confused is not None)
        if errors is None or confused is None:
            self.reading.clear()
            self.boxes.clear("Sorting the errors…")
            return
        names, confusion = errors.matches.labels.class_names, self._confusion(errors, confidence)
        self.where.setText(f"At confidence {confidence:.2f} and IoU {errors.matches.threshold:.2f}")
        shown = self._shown(errors)
        self.matrix.show_counts(
            confusion.counts, names, shown if self.ordering.index else confused[np.isin(confused, shown)]
        )
        true, predicted = self.matrix.picked = self.matrix.picked or _worst(confusion.counts)
        self.boxes.show_rows(
            self._title((true, predicted)), errors.matches, confusion.rows(true, predicted), confidence
        )
        self._read(self.matrix.under_mouse)

    @remember_last
    def _confusion(self, errors: Errors, confidence: float) -> Confusion:
        return errors.confusion(confidence)

    @remember_last
    def _shown(self, errors: Errors) -> np.ndarray:
        matches = errors.matches
        numbers = np.setdiff1d(classes_in_use(matches), matches.results.lacking_classes).tolist()
        return np.array(sorted(numbers, key=lambda number: matches.labels.class_names[number].casefold()), np.intp)

    def _title(self, cell: Cell) -> str:
        (true, predicted), names = cell, self.matrix.names
        if true == predicted:
            return "Background is not counted" if true == len(names) else f"{names[true]} found as such"
        if true == len(names):
            return f"Other false alarms of {names[predicted]}"
        return (
            f"{names[true]} found by nothing"
            if predicted == len(names)
            else f"{names[true]} taken for {names[predicted]}"
        )

    def _read(self, cell: Cell | None) -> None:
        if cell is None:
            self.reading.setText("Green is right, orange a false alarm, pink a miss; stronger for more of its row")
            return
        whole = int(self.matrix.counts[cell[0]].sum())
        noun = "such false alarm" if cell[0] == len(self.matrix.names) else "object"
        self.reading.setText(f"{self._title(cell)}: {self.matrix.counts[cell]:,} of {counted(whole, noun)}")


def _worst(counts: np.ndarray) -> Cell:
    """The commonest mix-up of two classes; failing that the commonest mistake, or else the first cell."""
    wrong = counts.copy()
    np.fill_diagonal(wrong, 0)
    among = wrong[:-1, :-1] if wrong[:-1, :-1].any() else wrong if wrong.any() else counts
    return divmod(int(among.argmax()), len(among))
