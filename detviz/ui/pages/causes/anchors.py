"""Anchors against the data: which objects they match, and what other sizes and ratios would match."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit, QWidget

from detviz.datasets.notes import counted
from detviz.errors import InputError
from detviz.explain.anchor_fit import AnchorSet
from detviz.explain.anchor_trial import AnchorTrial
from detviz.explain.breakdown import CauseBreakdown
from detviz.ui import theme
from detviz.ui.pages.causes.gallery import ObjectGallery
from detviz.ui.pages.causes.shapes import OWN, POORLY, TRIED, WELL, ShapePlot
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.match_drawing import SPACE
from detviz.ui.widgets.prose import Markup, heading, inked, join, note, paragraph, strong, table
from detviz.workspace.derived import Derived
from detviz.workspace.workspace import Workspace

GEOMETRY_ONLY = (
    "This is geometry only. The detector's results do not change until you train it again with these anchors."
)


def _named(name: str, edit: QLineEdit) -> QWidget:
    label = plain_label(name)
    label.setFixedWidth(44)
    edit.setAccessibleName(name)
    return row(label, (edit, 1), spacing=3)


class AnchorsTab(QWidget):
    about = (
        "Each dot is a labelled object, at the size at which the network sees it. "
        "One that no anchor overlaps well gets few positives in training, and is easily missed."
    )
    hint = "Type other sizes and ratios, or fit them · Click a crop to open its photo"
    touched = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.own: AnchorSet | None = None
        self.tried: AnchorSet | None = None
        self.problem = ""
        self.trial: Derived[AnchorTrial] = Derived(workspace.compute, _try, self.touched.emit)
        self._fit: Derived[AnchorSet] = Derived(workspace.compute, _fit, self._take_fit)
        self._plotted: tuple[object, ...] = ()
        self.plot, self.objects, self.legend = ShapePlot(), ObjectGallery(workspace), Inspector()
        self.legend.setFixedHeight(24)
        fill(self, column(self.legend, (self.plot, 5), rule(), (self.objects, 3), margin=12))

        tip = "Anchor sizes in input pixels, finest level first, with ; between levels"
        self.sizes = configured(QLineEdit(maxLength=600), toolTip=tip)
        self.ratios = configured(QLineEdit(maxLength=200), toolTip="Anchor shapes, as height ÷ width")
        for edit in (self.sizes, self.ratios):
            edit.textEdited.connect(self._read)
        self.enough = Slider(
            "Good from IoU", "An object whose best anchor overlaps it less is poorly matched", 0.1, 0.9, 0.5
        )
        self.enough.moved.connect(self.touched)
        self.fit = push_button(
            "Fit by clustering", "Move these sizes and ratios to the objects' by k-means", self._start_fit
        )
        self.back = push_button("Reset", "Back to the detector's own anchors", lambda: self.show_anchors(self.own))
        self.copy = push_button("Copy the line", "Copy the AnchorGenerator line", self._copy)
        self.words = Inspector()
        buttons = row(self.fit, self.back, self.copy)
        self.side = column(
            _named("Sizes", self.sizes), _named("Ratios", self.ratios), buttons, self.enough, (self.words, 1), spacing=4
        )

    def use_detector(self, own: AnchorSet | None) -> None:
        self.own = own
        self.trial.forget()
        self._fit.forget()
        self.show_anchors(own)

    def show_anchors(self, anchors: AnchorSet | None) -> None:
        self.sizes.setText(anchors.sizes_text if anchors else "")
        self.ratios.setText(anchors.ratios_text if anchors else "")
        self.sizes.setCursorPosition(0)
        self.tried, self.problem = None if anchors == self.own else anchors, ""
        self.touched.emit()

    def _read(self) -> None:
        assert self.own is not None
        try:
            anchors = AnchorSet.parse(self.sizes.text(), self.ratios.text(), len(self.own.sizes))
            self.tried, self.problem = None if anchors == self.own else anchors, ""
        except InputError as error:
            self.problem = str(error)
        self.touched.emit()

    def _start_fit(self) -> None:
        if self.trial.value:
            self._fit.forget()
            self._fit.ask(self.tried or self.own, self.trial.value)

    def _take_fit(self) -> None:
        self.show_anchors(self._fit.value or self.tried or self.own)

    def _copy(self) -> None:
        if anchors := self.tried or self.own:
            QGuiApplication.clipboard().setText(anchors.code)

    def refresh(self, breakdown: CauseBreakdown, chosen_class: int | None) -> None:
        trial, enough = self.trial.ask(breakdown, chosen_class, self.tried), self.enough.value
        self.back.setEnabled(bool(self.tried or self.problem))
        self.copy.setEnabled(not self.problem)
        self.fit.setEnabled(trial is not None and len(trial.rows) > 0)
        if (
            trial is None
            or self.own is None
            or self._plotted == (shown := (trial, enough, self.problem, theme.colours()))
        ):
            return
        self._plotted, is_poor = shown, trial.ious < enough
        self.plot.show_shapes(trial.side, trial.ratio, is_poor, self.own, trial.anchors)
        marks = [("●", WELL), ("●", POORLY), ("■", OWN), *([("◆", TRIED)] if trial.anchors else [])]
        self.legend.present(paragraph(*(join(inked(ink, mark), " ", ink.name, SPACE) for mark, ink in marks)))
        poor = trial.worst_first[: np.count_nonzero(is_poor)]
        nothing = "none of your anchors" if trial.anchors else "no anchor"
        title = f"{counted(len(poor), 'object')} that {nothing} overlaps by {enough:.2f}, worst first"
        title = title if len(poor) else f"Every object has an anchor that overlaps it by {enough:.2f}"
        self.objects.show_objects(
            title, trial.breakdown, trial.rows[poor], lambda place: f"{trial.ious[poor[place]]:.2f}"
        )
        self.words.present(self._describe(trial, trial.anchors or self.own))

    def _describe(self, trial: AnchorTrial, anchors: AnchorSet) -> Markup:
        columns = [(OWN, "Detector's", trial.own_ious), *([(TRIED, "Yours", trial.ious)] if trial.anchors else [])]
        rows = [
            ("", *(inked(ink, name, SPACE) for ink, name, _ in columns)),
            (
                "Well matched",
                *(strong(f"{np.mean(ious >= self.enough.value):.1%}") for *_, ious in columns if len(ious)),
            ),
            ("Mean best IoU", *(f"{ious.mean():.3f}" for *_, ious in columns if len(ious))),
        ]
        code = Markup(f"<p style='margin:6px 0; font-family:monospace; font-size:11px'>{join(anchors.code)}</p>")
        return join(
            paragraph(inked(theme.FALSE_ALARM, self.problem)) if self.problem else "",
            heading(f"Coverage of {counted(len(trial.rows), 'object')}"),
            table(rows),
            code,
            note(GEOMETRY_ONLY),
        )


def _try(breakdown: CauseBreakdown, chosen_class: int | None, anchors: AnchorSet | None, _: object) -> AnchorTrial:
    return AnchorTrial.of(breakdown, breakdown.counted & breakdown.of_class(chosen_class), anchors)


def _fit(anchors: AnchorSet, trial: AnchorTrial, _: object) -> AnchorSet:
    return anchors.fitted(trial.input_boxes)
