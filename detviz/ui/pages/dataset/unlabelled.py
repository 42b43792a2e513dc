"""Without labels: the detections by class, and the photos that most deserve a label."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.evaluation.bootstrap import Interval
from detviz.evaluation.matching import Matches
from detviz.evaluation.unlabelled import doubt_by_photo
from detviz.ui import theme
from detviz.ui.widgets.gallery import Crop, Gallery
from detviz.ui.widgets.interval_rows import IntervalRow, IntervalRows
from detviz.ui.widgets.layout import column, fill, live_label, row, rule
from detviz.workspace.dataset.unlabelled_run import UnlabelledRun
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace


def _crops(matches: Matches, rows: np.ndarray) -> Callable[[int], Crop]:
    def crop(place: int) -> Crop:
        labels, results, number = matches.labels, matches.results, rows[place]
        caption = f"{labels.class_names[results.classes[number]]} {results.scores[number]:.2f}"
        return Crop(labels.images[results.image_index[number]], results.boxes[number], caption, theme.CANDIDATE)

    return crop


class UnlabelledView(QWidget):
    about = (
        "These photos have no labels, so nothing is a hit or a miss yet. Press L to label one, or drop a labels file."
    )
    hint = "Click a class for its boxes · Click a crop to open its photo"
    touched = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.source = workspace, UnlabelledRun(workspace, self.touched.emit)
        self.title, self.subject, self.doubt_title = (live_label("heading") for _ in range(3))
        self.classes, self.gallery, self.doubtful = IntervalRows(0.36), Gallery(workspace), Gallery(workspace)
        self.doubtful.setWrapping(False)
        self.doubtful.setFixedHeight(134)
        self._names: list[str] = []
        self._chosen = ""
        self.classes.picked.connect(self._pick)
        left, right = column(self.title, (self.classes, 1)), column(self.subject, (self.gallery, 1))
        fill(
            self,
            column((row((left, 2), (right, 3), spacing=14), 1), rule(), self.doubt_title, self.doubtful, margin=12),
        )

    def _pick(self, place: int) -> None:
        self._chosen = self._names[place]
        self.gallery.scrollToTop()
        self.touched.emit()

    def refresh(self, change: Change) -> bool:
        """Whether there is anything to show yet."""
        if (metrics := self.source.update(change)) is None:
            return False
        matches, confidence, total = metrics.matches, self.workspace.confidence, len(self.workspace.dataset.photos)
        labels, results, is_shown = matches.labels, matches.results, matches.shown(confidence)
        counts = np.bincount(results.classes[is_shown], minlength=len(labels.class_names))
        pairs = np.unique(results.classes[is_shown].astype(np.int64) * total + results.image_index[is_shown])
        photos = np.bincount(pairs // total, minlength=len(counts))
        numbers = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        self._names = [labels.class_names[number] for number in numbers]
        place = self._names.index(self._chosen) if self._chosen in self._names else 0
        rows = [
            IntervalRow(
                name, count, f"{count:,}", Interval(0, count), f"on {counted(photos[number], 'photo')}", theme.CANDIDATE
            )
            for name, number in zip(self._names, numbers, strict=True)
            for count in [int(counts[number])]
        ]
        self.classes.show_rows(rows, 0, max(counts.max(initial=0), 1), 0, place)
        done = (
            counted(total, "photo")
            if len(labels.images) == total
            else f"{len(labels.images):,} of {total:,} photos so far"
        )
        self.title.setText(f"{counted(int(counts.sum()), 'detection')} on {done}")
        own = matches.ranking.of_class(numbers[place]) if numbers else np.zeros(0, np.intp)
        own = own[is_shown[own]]
        self.subject.setText(
            f"{self._names[place]}, the best score first" if numbers else "No box reaches the confidence"
        )
        self.gallery.show_crops(len(own), _crops(matches, own))
        doubt, boxes = doubt_by_photo(results, confidence, len(labels.images))
        doubtful = boxes[np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)]]
        title = "The most doubtful photos, with many scores near the confidence: label these first"
        self.doubt_title.setText(title if len(doubtful) else "No score lies near the confidence")
        self.doubtful.show_crops(len(doubtful), _crops(matches, doubtful))
        return True
