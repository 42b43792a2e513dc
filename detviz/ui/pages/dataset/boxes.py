"""The boxes behind a row, a cell or a bar, as a gallery under a title."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

from detviz.datasets.notes import counted
from detviz.evaluation.errors import ErrorRows
from detviz.evaluation.matching import HIT, Matches
from detviz.explain.mistakes import box_caption, place_text
from detviz.ui import theme
from detviz.ui.pages.dataset.tab import Tab
from detviz.ui.widgets.gallery import Crop, Gallery
from detviz.ui.widgets.layout import column, fill, live_label, row
from detviz.ui.widgets.prose import inked, join, muted


def crop_of(matches: Matches, rows: ErrorRows, index: int, found: bool = False) -> Crop:
    """An object by itself is a miss, unless it is said to be `found`."""
    labels, results = matches.labels, matches.results
    detection, about = int(rows.detections[index]), int(rows.objects[index])
    if detection < 0:
        image, name = labels.image_index[about], labels.class_names[labels.classes[about]]
        ink = theme.MISS if matches.counted[about] else theme.IGNORED.named("not counted", dashed=True)
        ink = theme.HIT.named("found", dashed=True) if found else ink
        truth = int(np.searchsorted(labels.rows_of(image), about))
        return Crop(labels.images[image], labels.boxes[about], name, ink, truth, f"{ink.name.capitalize()}: {name}")
    box, ink = results.boxes[detection], theme.HIT if matches.outcome[detection] == HIT else theme.FALSE_ALARM
    caption = f"{labels.class_names[results.classes[detection]]} {results.scores[detection]:.2f}"
    tip, beside = f"{ink.name.capitalize()}: {caption}", labels.boxes[about] if about >= 0 else None
    if beside is not None:
        tip, caption = f"{tip}\n{place_text(matches, detection, about)}", box_caption(matches, detection, about)
    return Crop(labels.images[results.image_index[detection]], box, caption, ink, tip=tip, beside=beside)


class Boxes(QWidget):
    def __init__(self, tab: Tab, narrow: bool = False) -> None:
        super().__init__()
        self.title, self.detail, self.gallery = live_label("heading"), live_label("muted"), Gallery(tab.workspace)
        self.legend = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=narrow)
        self.gallery.opened.connect(
            lambda crop: tab.opened.emit(crop.entry.key, crop.box if crop.truth is None else None, crop.truth)
        )
        self._subject: object = None
        if narrow:
            fill(self, column(self.title, self.detail, (self.gallery, 1), self.legend, spacing=3))
        else:
            fill(self, column(self.title, row((self.detail, 1), self.legend), (self.gallery, 1), spacing=3))

    def show_rows(self, title: str, matches: Matches, rows: ErrorRows, confidence: float, detail: str = "") -> None:
        if self._subject != (subject := (title, confidence == -np.inf)):
            self._subject = subject
            self.gallery.scrollToTop()
        where = "at any confidence" if confidence == -np.inf else f"at confidence {confidence:.2f}"
        self.title.setText(title)
        self.detail.setText(f"{counted(len(rows.detections), 'box')} {where}. {detail}")
        self.gallery.show_crops(len(rows.detections), partial(crop_of, matches, rows))
        inks = ((theme.HIT, "━\u00a0hit"), (theme.FALSE_ALARM, "━\u00a0false\u00a0alarm"), (theme.MISS, "╍\u00a0miss"))
        self.legend.setText(
            join(*(inked(ink, f"{name}\u00a0\u00a0 ") for ink, name in inks), muted("╍\u00a0its\u00a0object"))
        )

    def clear(self, reason: str) -> None:
        self.title.setText(reason)
        self.detail.clear()
        self.gallery.show_crops(0, self.gallery.crops.crop_at)
