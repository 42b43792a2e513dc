"""Hard negative mining, round by round: the mistakes that join the training set, and the curve after each."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QStackedWidget

from detviz.datasets.notes import counted, listed
from detviz.datasets.tables import Labels
from detviz.evaluation.curves import Curve
from detviz.ops.boxes import iou
from detviz.pipeline.memo import remember_last
from detviz.training.region_labels import learnable
from detviz.training.svm import NEGATIVE_IOU
from detviz.ui import theme
from detviz.ui.pages.base import Page
from detviz.ui.pages.mining.boundary import boundary_of
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.controls import Choice, Menu, Slider
from detviz.ui.widgets.curve_pair import CurvePair
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.gallery import Crop, Gallery
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, plain_label, row, rule
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, inked, join, measure_name, note, paragraph, table
from detviz.workspace.events import Change
from detviz.workspace.experiments.mining import Mining
from detviz.workspace.experiments.mining_rounds import MOST_ROUNDS, MiningResult, Recipe, Round
from detviz.workspace.workspace import Workspace

_ABOUT = (
    "Nearly all regions are easy background, so an SVM starts on a few, drawn at random. "
    "Each round adds the negatives that it gets most wrong, and fits it again."
)
_USUAL = Recipe(0)
_FEW_OBJECTS = 5
_NO_LABELS = "Mining needs labelled photos.\nDrop a dataset here, or label a few objects of one class (L)."


class MiningPage(Page):
    hint = "Step through the rounds · click a crop to see it on its photo"
    manual = "mining"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.mining = Mining(workspace, self.touched.emit)
        self._class_numbers: list[int] = []
        self._listed: Labels | None = None
        self._wanted_round = 1
        self._build_middle()
        self._build_sidebar()

    def _build_middle(self) -> None:
        self.gallery, self.caption = Gallery(self.workspace), plain_label(role="title")
        self.gallery.opened.connect(self._open)
        self.message = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignCenter)
        self._shelf = QStackedWidget()
        self.boundary = Diagram(380, 380)
        self._round = row((self.boundary, 5), (self.gallery, 4))
        self._shelf.addWidget(self._round)
        self._shelf.addWidget(self.message)
        self.player, self.bars, self.curves = Player(1200), Bars(name_width=58), CurvePair()
        self.player.stepped.connect(self._go_to_round)
        self.bars.picked.connect(self.player.go)
        self.bars.setToolTip("The AP after each round, and the negatives with a margin above 0, on the curve's photos")
        self.bars.setMinimumHeight(19 * MOST_ROUNDS)
        self.changed = ChangedSettings(self.workspace, only=("precision", "protocol", "cap", "nms_iou", "match_iou"))
        curves = column((self.curves, 1), self.changed, spacing=2)
        rounds = column(self.player, (self.bars, 1), spacing=4)
        top = column(self.caption, (self._shelf, 1), margin=10)
        fill(self, column((top, 1), rule(), row((curves, 1), (rounds, 1), margin=8, spacing=14), spacing=0))
        self.curves.setMaximumHeight(19 * MOST_ROUNDS + 32)

    def _build_sidebar(self) -> None:
        self.classes = Menu("Class", "The class to fit an SVM for: any in the labels, with its count of objects", [])
        tip = "How many photos take part. A third of them are held out, to measure on"
        self.photos = Slider("Photos", tip, 1, 100, _USUAL.photos, 0, logarithmic=True)
        tip = "How many of each photo's regions, drawn at random, go through the CNN"
        self.regions = Slider("Regions each", tip, 20, 1000, _USUAL.regions, 0, logarithmic=True)
        tip = "The most negatives that one round adds"
        self.per_round = Slider("Added a round", tip, 1, 500, _USUAL.per_round, 0, logarithmic=True)
        tip = "The SVM's C: how dearly a mistake costs, against a wide margin"
        self.cost = Slider("Cost C", tip, 0.1, 100, _USUAL.cost, 1, logarithmic=True)
        tip = "The negatives that this round added, or the positives, which every round uses"
        self.crops = Choice("Crops", tip, ["Added", "Positives"])
        tip = "Photos that the SVM was not fitted on, or those that it was, which flatter it"
        self.measured_on = Choice("Curve on", tip, ["Held-out photos", "Fitted photos"])
        tip = "The labelled boxes ranked among the negatives, which is the SVM's own task; or its regions after NMS"
        self.measured_as = Choice("Curve of", tip, ["Examples", "Detections"])
        choices = (self.crops, self.measured_on, self.measured_as)
        sliders = (self.photos, self.regions, self.per_round, self.cost)
        for signal in (*(each.chosen for each in (self.classes, *choices)), *(each.moved for each in sliders)):
            signal.connect(self.touched)
        self.progress, self.button, self.inspector = plain_label(), QPushButton(), Inspector()
        self.button.setToolTip("The fit uses the photos that are ready, and their features are kept")
        self.button.clicked.connect(lambda: self.mining.stop() if self.mining.running else self.mining.resume())
        self._progress_row = row((self.progress, 1), self.button)
        controls = column(self.classes, *sliders, *choices, self._progress_row, spacing=3)
        title, about = plain_label("Hard negative mining", "title"), plain_label(_ABOUT, "muted", wrap=True)
        self.sidebar = column(title, about, controls, rule(), (self.inspector, 1))

    @property
    def recipe(self) -> Recipe | None:
        if not self._class_numbers:
            return None
        counts = (int(slider.value) for slider in (self.photos, self.regions, self.per_round))
        return Recipe(self._class_numbers[self.classes.index], *counts)._replace(cost=self.cost.value)

    def _go_to_round(self, number: int) -> None:
        self._wanted_round = number
        self.touched.emit()

    def _open(self, crop: Crop) -> None:
        if (index := self.workspace.dataset.index_of.get(crop.entry.path)) is not None:
            self.workspace.go_to(index, crop.box)
            self.workspace.select_drawn(crop.box)
            self.stage_wanted.emit("warp")

    def _list_classes(self, labels: Labels | None) -> None:
        """Stay on the chosen class; at first, take the one with the most objects."""
        recipe, before, self._listed = self.recipe, self._listed, labels
        chosen = before.class_names[recipe.class_number] if before is not None and recipe else None
        self.classes.combo.clear()
        self._class_numbers = []
        if labels is None:
            return
        counts = np.bincount(labels.classes[learnable(labels)], minlength=len(labels.class_names))
        self._class_numbers = np.flatnonzero(counts).tolist()
        names = [labels.class_names[number] for number in self._class_numbers]
        self.classes.combo.addItems([f"{labels.class_names[n]} ({counts[n]:,})" for n in self._class_numbers])
        if names:
            self.classes.show_index(names.index(chosen) if chosen in names else int(counts[counts > 0].argmax()))

    def follow(self, change: Change) -> None:
        mining, labels = self.mining, self.workspace.dataset.labels
        if labels is not self._listed:
            self._list_classes(labels)
        mining.update(self.recipe)
        self.changed.refresh()
        self._progress_row.setVisible(mining.ready < mining.wanted)
        state = "Running the CNN" if mining.running else "Stopped"
        self.progress.setText(f"{state}: {mining.ready} of {counted(mining.wanted, 'photo')} ready")
        self.button.setText("Stop" if mining.running else "Go on")
        outcome = mining.outcome
        rounds = outcome.rounds if outcome else []
        self.player.setEnabled(bool(rounds))
        self.player.show_step(self._wanted_round, max(0, len(rounds) - 1))
        self._shelf.setCurrentWidget(self._round if rounds else self.message)
        if outcome and rounds:
            held_out = self.measured_on.index == 0 and rounds[0].held_out is not None
            self._show_crops(outcome, self.player.step, self.crops.index)
            self._show_measures(outcome, self.player.step, held_out, self.measured_as.index, theme.colours())
        else:
            self._show_nothing()

    def exhibit(self, title: str) -> Exhibit:
        caption = f"{self.caption.text()}. {_ABOUT}" if self.caption.text() else _ABOUT
        controls = [self.player, self.classes]
        return Exhibit(
            "Hard negative mining", self._shelf, caption, self.curves, controls=controls, source=self.source()
        )

    def _show_nothing(self) -> None:
        mining = self.mining
        if self.recipe is None:
            message = _NO_LABELS
        elif not mining.wanted:
            message = "The photos that the labels name were not found, or could not be read."
        elif mining.outcome and mining.ready == mining.wanted:
            message = "An SVM needs a positive and a negative, and the fitted photos lack one. Try more regions."
        elif mining.ready < mining.wanted and not mining.running:
            message = "Stopped before a photo was ready. Press Go on."
        else:
            message = "The CNN is describing the first photo's regions…"
        self.message.setText(message)
        self.caption.clear()
        self.bars.show_bars([])
        self.curves.show_curves("Precision and recall")
        self.inspector.present(Markup())

    @remember_last
    def _show_crops(self, outcome: MiningResult, number: int, crops: int) -> None:
        now, name = outcome.rounds[number], outcome.labels.class_names[outcome.recipe.class_number]
        self.boundary.display(boundary_of(outcome, number))
        if crops:
            self.caption.setText(f"The positives: {counted(len(outcome.positives), 'labelled box')}")
            self.gallery.show_crops(len(outcome.positives), partial(_positive, outcome, name))
        else:
            self.caption.setText(_caption(now, number))
            self.gallery.show_crops(len(now.added), partial(_added, outcome, number))

    @remember_last
    def _show_measures(
        self, outcome: MiningResult, number: int, held_out: bool, as_detections: int, _colours: object
    ) -> None:
        measures = [each.held_out if held_out and each.held_out else each.fitted for each in outcome.rounds]
        curves = [each.detections if as_detections else each.examples for each in measures]
        photos = counted(int(np.sum(outcome.held_out == held_out)), "held-out photo" if held_out else "fitted photo")
        shown = dict.fromkeys((number, 0))
        self.curves.show_curves(
            f"{measure_name(outcome.protocol, 'AP')} on {photos}, with {counted(curves[0].objects, 'object')}",
            *((f"Round {each}: AP {_percent(curves[each])}", curves[each]) for each in shown),
        )
        self.bars.show_bars(
            [
                Bar(
                    f"Round {index}",
                    float(np.nan_to_num(curve.ap)),
                    f"AP {_percent(curve)} · {each.false_positives:,} false",
                    theme.SELECTED if index == number else theme.CANDIDATE,
                )
                for index, (each, curve) in enumerate(zip(measures, curves, strict=True))
            ],
            high=1,
        )
        self.inspector.present(_describe(outcome, number, held_out, bool(as_detections), curves[0].objects))


def _percent(curve: Curve) -> str:
    return f"{100 * curve.ap:.1f}" if curve.objects else "–"


def _caption(now: Round, number: int) -> str:
    if not number:
        return f"Round 0 starts with {counted(len(now.added), 'random negative')}"
    wrong = int(np.count_nonzero(now.svm.added_margins > 0))
    close = len(now.added) - wrong
    parts = [counted(wrong, "false positive")] * bool(wrong) + [
        f"{counted(close, 'negative')} inside the margin"
    ] * bool(close)
    return f"Round {number} adds {' and '.join(parts)}"


def _positive(outcome: MiningResult, name: str, index: int) -> Crop:
    entry = outcome.labels.images[outcome.positives.image_index[index]]
    return Crop(entry, outcome.positives.boxes[index], name, theme.POSITIVE)


def _added(outcome: MiningResult, number: int, index: int) -> Crop:
    now = outcome.rounds[number]
    entry, box, margin = (
        outcome.labels.images[now.added.image_index[index]],
        now.added.boxes[index],
        now.svm.added_margins[index],
    )
    if not number:
        return Crop(entry, box, "at random", theme.NEGATIVE)
    reason, why, beside = _why_negative(outcome, now.added.image_index[index], box)
    tip = f"Round {number - 1}'s SVM gave it a margin of {margin:+.2f}.\n{why}"
    ink = theme.FALSE_ALARM if margin > 0 else theme.NEGATIVE
    return Crop(entry, box, f"{margin:+.2f} · {reason}", ink, tip=tip, beside=beside)


def _why_negative(outcome: MiningResult, image: int, box: np.ndarray) -> tuple[str, str, np.ndarray | None]:
    """In a word and in a sentence, with the labelled box that tells."""
    labels, number = outcome.labels, outcome.recipe.class_number
    rows, name = labels.rows_of(image), labels.class_names[number]
    overlaps = iou(labels.boxes[rows], box)
    if (own := overlaps * (labels.classes[rows] == number)).any():
        why = f"Its IoU with the dashed {name} is {own.max():.2f}, and under {NEGATIVE_IOU} is negative."
        return f"IoU {own.max():.2f}", why, labels.boxes[rows[own.argmax()]]
    if overlaps.max(initial=0) >= NEGATIVE_IOU:
        other = labels.class_names[labels.classes[row := rows[overlaps.argmax()]]]
        return other, f"It lies on a labelled {other}, and on no {name}.", labels.boxes[row]
    return "no label", f"It touches no labelled {name}.", None


def _describe(outcome: MiningResult, number: int, held_out: bool, as_detections: bool, objects: int) -> Markup:
    svm, labels = outcome.rounds[number].svm, outcome.labels
    names = [entry.name for entry, out in zip(labels.images, outcome.held_out, strict=True) if out == held_out]
    rows = [
        (
            "Fitted on",
            f"{len(outcome.positives):,} positives, {svm.training_negatives:,} of {outcome.negative_count:,} negatives",
        ),
        (
            "Still wrong",
            join(inked(theme.FALSE_ALARM, counted(svm.false_positives, "false positive")), " on the fitted photos"),
        ),
    ]
    if number == len(outcome.rounds) - 1:
        rows.append(("Last round", "the limit" if number == MOST_ROUNDS - 1 else "no new negative is above −1"))
    if held_out:
        caveat = "Held-out photos give this SVM no example, though the CNN may have been trained on them."
    elif outcome.rounds[number].held_out is None:
        caveat = (
            "No photo with this class is left to hold out, so the curve is on the fitted photos and flatters the SVM."
        )
    else:
        caveat = "The SVM was fitted on these photos, so the curve flatters it."
    if as_detections:
        ranked = f"It ranks up to {outcome.recipe.regions:,} regions a photo, after NMS and without box regression."
    else:
        ranked = "It ranks the labelled boxes among the negatives."
    remark = "A round of look-alikes can overshoot, for the next to correct."
    if objects < _FEW_OBJECTS:
        remark = "So few objects say little: use more labelled photos."
    return join(
        heading(f"After round {number}"),
        table(rows),
        paragraph(
            "Under a crop are its margin and why it is a negative. ",
            f"A part of an object is one too, at IoU under {NEGATIVE_IOU}.",
        ),
        paragraph(f"The curve is on {listed(names, 2)}. {caveat}"),
        note(f"{ranked} {remark}"),
    )
