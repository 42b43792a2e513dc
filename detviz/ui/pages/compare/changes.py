"""What changed over the dataset: the verdict, each class, and the boxes that differ."""

from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.evaluation.comparison import Comparison, points_between
from detviz.evaluation.errors import ErrorRows
from detviz.ui import theme
from detviz.ui.pages.dataset.boxes import crop_of
from detviz.ui.widgets.controls import Choice
from detviz.ui.widgets.gallery import Gallery
from detviz.ui.widgets.interval_rows import IntervalRow, IntervalRows
from detviz.ui.widgets.layout import column, fill, live_label, plain_label, row, rule
from detviz.ui.widgets.prose import measure_name, number_text
from detviz.workspace.workspace import Workspace

_KINDS = {
    "Lost": "A finds these, and B misses them.",
    "Gained": "B finds these, and A misses them.",
    "New false alarms": "B has these, and A has nothing like them.",
}


class ChangesTab(QWidget):
    class_picked = Signal(object)
    touched = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.verdict, self.figures, self.about = live_label("title"), live_label("muted"), live_label("muted")
        self.classes, self.gallery = IntervalRows(), Gallery(workspace)
        self.kind = Choice("", "Which boxes to show", list(_KINDS))
        self.kind.label.hide()
        self.kind.chosen.connect(self.touched)
        self._numbers: list[int] = []
        self._shown: object = None
        self.classes.picked.connect(
            lambda at: self.class_picked.emit(None if at == self.classes.chosen else self._numbers[at])
        )
        left = column(plain_label("Change in AP, with its 95% interval", "heading"), (self.classes, 1), spacing=4)
        right = column(self.kind, self.about, (self.gallery, 1), spacing=4)
        fill(self, column(self.verdict, self.figures, rule(), (row((left, 4), (right, 5), spacing=14), 1), margin=12))

    def refresh(self, changed: Comparison, is_resampled: bool, number: int | None) -> None:
        labels, (before, after) = changed.labels, changed.mean_ap
        measure = f"{measure_name(changed.rules.protocol.name)} at IoU {number_text(changed.rules.thresholds[0])}"
        figures = f"{measure} on {counted(len(labels.images), 'photo')}: {100 * before:.1f} → {100 * after:.1f}"
        if is_resampled:
            low, high = (points_between(0, end) for end in changed.interval)
            self.figures.setText(
                f"{figures}. With other photos of this kind, the change would lie from {low} to {high}."
            )
        else:
            self.figures.setText(f"{figures}. Resampling the photos, to tell whether that is noise…")
        self.verdict.setText(changed.verdict if is_resampled else f"B − A is {points_between(before, after)} points.")
        self._show_classes(changed, is_resampled, number)

        tables = labels, labels, changed.runs[1]
        every = changed.lost_rows, changed.gained_rows, changed.new_false_rows
        groups = tuple(
            rows if number is None else rows[t.classes[rows] == number] for t, rows in zip(tables, every, strict=True)
        )
        for place, (name, rows) in enumerate(zip(_KINDS, groups, strict=True)):
            self.kind.group.button(place).setText(f"{name} {len(rows):,}")
        place, rows = self.kind.index, groups[self.kind.index]
        self.about.setText(list(_KINDS.values())[place] + " Click one to see why." * bool(len(rows) and place < 2))
        if self._shown != (shown := (place, number)):
            self._shown = shown
            self.gallery.scrollToTop()
        nothing, new = np.full(len(rows), -1), changed.matches[1]
        pairs = (ErrorRows(nothing, rows), ErrorRows(nothing, rows), ErrorRows(rows, nothing))[place]
        self.gallery.show_crops(len(rows), partial(crop_of, new, pairs, found=place == 1))

    def _show_classes(self, changed: Comparison, is_resampled: bool, number: int | None) -> None:
        classes = changed.class_changes(is_resampled)
        rows = [
            IntervalRow(
                name,
                each.change,
                points_between(*each.ap),
                each.interval,
                each.verdict if is_resampled else "",
                (theme.HIT if each.change > 0 else theme.FALSE_ALARM) if each.is_clear else None,
            )
            for name, each in classes.items()
        ]
        number_of = {name: at for at, name in enumerate(changed.labels.class_names)}
        self._numbers = [number_of[name] for name in classes]
        reach = float(
            np.nanmax(np.abs([0.02, *(end for each in rows for end in (each.value, *(each.interval or ())))]))
        )
        self.classes.show_rows(rows, -reach, reach, 0, self._numbers.index(number) if number in self._numbers else None)
