"""Recall by slice, the weakest first, with each one's misses."""

from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.evaluation.errors import ErrorRows
from detviz.evaluation.slices import Slice
from detviz.explain.findings import Findings
from detviz.ui import theme
from detviz.ui.pages.dataset.boxes import crop_of
from detviz.ui.widgets.gallery import Gallery
from detviz.ui.widgets.interval_rows import IntervalRow, IntervalRows
from detviz.ui.widgets.layout import column, fill, live_label, rule
from detviz.workspace.workspace import Workspace


def _remark(each: Slice) -> str:
    return f"{each.objects:,}: too few to judge" if each.is_too_small else counted(each.objects, "object")


class SlicesTab(QWidget):
    about = (
        "Recall on each kind of object and photo, the weakest first. Where two intervals overlap, the gap may be noise."
    )
    hint = "Click a slice for its misses · Click a crop to open its photo"
    touched = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.title, self.subject = live_label("heading"), live_label("heading")
        self.rows, self.gallery = IntervalRows(), Gallery(workspace)
        self._names: list[tuple[str, str]] = []
        self._chosen: tuple[str, str] | None = None
        self.rows.picked.connect(self._pick)
        fill(self, column(self.title, (self.rows, 1), rule(), self.subject, (self.gallery, 1), margin=12, spacing=4))

    def _pick(self, place: int) -> None:
        self._chosen = self._names[place]
        self.gallery.scrollToTop()
        self.touched.emit()

    def refresh(self, findings: Findings) -> None:
        slices, matches = findings.slices, findings.matches
        overall = float(matches.found(findings.run.confidence)[matches.counted].mean())
        self._names = [(each.kind, each.name) for each in slices]
        place = self._names.index(self._chosen) if self._chosen in self._names else 0
        rows = [
            IntervalRow(
                each.name,
                each.recall,
                f"{each.recall:.2f}",
                each.interval,
                _remark(each),
                None if each.is_too_small else theme.MISS if each.interval.high < overall else theme.CANDIDATE,
            )
            for each in slices
        ]
        self.title.setText(f"Recall, with its 95% interval. The line is that of all objects, {overall:.2f}")
        self.rows.show_rows(rows, min([overall, *(each.interval.low for each in slices)]) - 0.05, 1, overall, place)
        missed = slices[place].missed if slices else np.zeros(0, np.intp)
        precision = (
            f". Precision there is {slices[place].precision:.2f}"
            if slices and slices[place].precision is not None
            else ""
        )
        self.subject.setText(
            f"{counted(len(missed), 'miss')}: {slices[place].name}{precision}"
            if slices
            else "The objects are all alike"
        )
        self.gallery.show_crops(len(missed), partial(crop_of, matches, ErrorRows(np.full(len(missed), -1), missed)))
