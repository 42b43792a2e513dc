"""The CNN's input: a region beside its warped crop, and the labels that training gives to regions."""

from dataclasses import dataclass

import numpy as np

from detviz.ops.boxes import iou, sizes
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.region_head import Warping
from detviz.training.region_labels import BATCH_NEGATIVES, BATCH_POSITIVES, FINE_TUNING_IOU, RegionExamples
from detviz.training.svm import NEGATIVE_IOU
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.targets import targets_of
from detviz.ui.stages.warp.crop_sheet import Crops, CropSheet
from detviz.ui.stages.warp.overlap_plot import OverlapPlot
from detviz.ui.theme import Ink
from detviz.ui.widgets.canvas import box_between
from detviz.ui.widgets.formula import Formula, Term, frac, words, worked
from detviz.ui.widgets.layout import column, live_label, push_button
from detviz.ui.widgets.prose import Markup, box_text, heading, inked, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.jobs import Priority
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_CROP, _FINE_TUNING, _SVM, _BATCH = range(4)
_REGION = theme.SELECTED.named("region")
_TEXTBOOK_CROP, _TEXTBOOK_CONTEXT = 227, 16
_CAPTIONS = {
    _FINE_TUNING: (
        "The CNN is fine-tuned on the regions. One is positive where it overlaps a labelled box by IoU "
        f"{FINE_TUNING_IOU} or more, and else negative."
    ),
    _SVM: (
        "A class's SVM is stricter than that softmax, which is why it is used. Only its labelled boxes are positive, "
        f"regions under IoU {NEGATIVE_IOU} are negative, and the rest are ignored."
    ),
    _BATCH: f"Positives are rare, so a batch takes up to {BATCH_POSITIVES} of them and {BATCH_NEGATIVES} negatives.",
}


@dataclass(frozen=True, eq=False)
class _Taught:
    """The objects of a photo that training would use."""

    boxes: np.ndarray
    labels: np.ndarray

    def rules(self, regions: np.ndarray, label: int) -> tuple[RegionExamples, RegionExamples]:
        return RegionExamples.for_fine_tuning(regions, self.boxes), RegionExamples.for_svm(
            regions, self.boxes, self.labels == label
        )


def _ink_of(examples: RegionExamples, row: int) -> Ink:
    return theme.POSITIVE if examples.positive[row] else theme.NEGATIVE if examples.negative[row] else theme.IGNORED


def _groups(examples: RegionExamples) -> tuple[tuple[Ink, np.ndarray], ...]:
    return (theme.POSITIVE, examples.positive), (theme.IGNORED, examples.ignored), (theme.NEGATIVE, examples.negative)


def _cut(warping: Warping, input_boxes: list[list[float]], title: str, inks: list[Ink], _: object) -> Crops:
    return Crops.cut(warping, np.reshape(input_boxes, (-1, 4)), title, inks)


class WarpView(StageView):
    about = (
        "Every region is stretched to the same square, whatever its shape, and goes through the CNN by itself. "
        "That is one pass for each region, and why this detector is slow."
    )
    hint = "Click a region to see its crop · Shift+drag warps a box of your own"
    dim = 0.3
    has_textbook = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        tip = "The selected region alone, every region's label under either training rule, or a fine-tuning batch"
        self.mode = self.add_choice("Show", tip, ["Crop", "Fine-tune", "SVM", "Batch"])
        self.svm = self.add_menu("SVM of class", "Each class's SVM has its own labels", self.model.class_names)
        self.svm.chosen.connect(lambda: self.mode.show_index(_SVM))
        self.another = push_button("Draw another batch", "32 positives and 96 negatives, at random", self._draw_another)
        self.controls.append(self.another)
        self.seed = 0
        self.crops = self.derive(workspace.compute, _cut, priority=Priority.NOW, reports=True)
        self.sheet = CropSheet(self.touched.emit, self._pick_crop)
        self.scenes = (self, self.sheet)
        self.plot, self.plot_title = OverlapPlot(), live_label("heading")
        self.panel = column(self.plot_title, (self.plot, 1), spacing=2)

    @property
    def warping(self) -> Warping:
        assert self.trace.warping is not None
        return self.trace.warping

    @property
    def regions(self) -> Detections:
        assert self.workspace.proposals is not None
        return self.workspace.proposals.kept

    @property
    def rules(self) -> tuple[RegionExamples, RegionExamples] | None:
        """The fine-tuning labels and the SVM's; None without labels."""
        objects = self.workspace.objects
        return None if objects is None else self._rules(self.regions, objects, self.svm.index)

    @property
    def examples(self) -> RegionExamples | None:
        return None if self.rules is None else self.rules[self.mode.index == _SVM]

    @property
    def batch(self) -> np.ndarray | None:
        """Rows of `examples`, while a batch is shown."""
        examples = self.examples
        return self._batch(examples, self.seed) if examples and self.mode.index == _BATCH else None

    @remember_last
    def _taught(self, objects: Objects) -> _Taught:
        used = targets_of(self.trace, objects).rows
        return _Taught(objects.boxes[used].astype(np.float32), objects.labels[used])

    @remember_last
    def _rules(self, regions: Detections, objects: Objects, label: int) -> tuple[RegionExamples, RegionExamples]:
        return self._taught(objects).rules(regions.boxes, label)

    @remember_last
    def _batch(self, examples: RegionExamples, seed: int) -> np.ndarray:
        return examples.batch(seed)

    @remember_last
    def _rules_of_one(
        self, region: tuple[float, ...], objects: Objects, label: int
    ) -> tuple[RegionExamples, RegionExamples, int]:
        """Both rules for one box, and its row in them: the object's own, if it is a labelled box."""
        taught, box = self._taught(objects), np.array([region], np.float32)
        same = np.flatnonzero((taught.boxes == box).all(axis=1))
        return *taught.rules(box, label), 1 + int(same[0]) if len(same) else 0

    def _selected_rules(self) -> tuple[RegionExamples, RegionExamples, int] | None:
        region, objects = self.workspace.selected_region(), self.workspace.objects
        return None if region is None or objects is None else self._rules_of_one(tuple(region), objects, self.svm.index)

    def _pickable(self) -> tuple[np.ndarray, np.ndarray]:
        """The boxes that the mouse can pick, and their rows among the examples."""
        examples, batch = self.examples, self.batch
        boxes = examples.boxes if examples else self.regions.boxes
        return (boxes, np.arange(len(boxes))) if batch is None else (boxes[batch], batch)

    def _pick(self, place: int) -> None:
        boxes, rows = self._pickable()
        if rows[place] < len(self.regions):
            self.workspace.select_source(int(self.regions.sources[rows[place]]))
        else:
            self.workspace.select_drawn(boxes[place])

    def _pick_crop(self, index: int) -> None:
        if self.batch is not None:
            self._pick(index)

    def _draw_another(self) -> None:
        self.seed += 1
        self.mode.show_index(_BATCH)
        self.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (place := self.box_at(self._pickable()[0], point)) is not None:
            self._pick(place)

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        return shift

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        self.workspace.select_drawn(box_between(start, point))

    def follow(self) -> None:
        """Turn to the SVM of the nearest object's class, unless one SVM's labels are being looked at."""
        objects, region = self.workspace.objects, self.workspace.selected_region()
        if self.mode.index != _SVM and objects and region is not None and len((taught := self._taught(objects)).boxes):
            self.svm.show_index(int(taught.labels[iou(taught.boxes, region).argmax()]))

    def refresh(self) -> None:
        examples, selected, for_svm = self.examples, self._selected_rules(), self.mode.index == _SVM
        for control in (self.mode, self.svm, self.another, self.plot):
            control.setEnabled(examples is not None)
        self.plot.setVisible(examples is not None)
        if examples is None:
            self.mode.show_index(_CROP)
            self.plot_title.setText("With labels, the regions that training takes as positive and negative appear here")
        else:
            overlap = None if selected is None else float(selected[:2][for_svm].iou[selected[2]])
            self.plot.show_examples(examples, overlap)
            counts = ", ".join(f"{np.count_nonzero(rows):,} {ink.name}" for ink, rows in _groups(examples))
            rule = f"The {self.model.class_names[self.svm.index]} SVM" if for_svm else "Fine-tuning"
            self.plot_title.setText(f"{rule}: {counts}")
        self.presents_panel = self.mode.index != _CROP
        self._cut_crops()

    def _cut_crops(self) -> None:
        examples, batch, region, warping = self.examples, self.batch, self.workspace.selected_region(), self.warping
        if examples and batch is not None:
            boxes, positives = examples.boxes[batch], np.count_nonzero(examples.positive[batch])
            title = f"{positives} positives + {len(batch) - positives} negatives"
            inks = [theme.POSITIVE] * positives + [theme.NEGATIVE] * (len(batch) - positives)
        elif region is not None:
            boxes, title, inks = region[None], f"What the CNN gets: {warping.crop_size}×{warping.crop_size}", [_REGION]
        else:
            boxes, title, inks = np.zeros((0, 4)), "Click a region to see its crop", []
        subject = self.trace, None if batch is None else (examples, self.seed)
        input_boxes = self.trace.transform.to_input(boxes).tolist()
        self.sheet.crops = self.crops.ask(warping, input_boxes, title, inks, subject=subject)

    def draw(self, sketch: Sketch) -> None:
        examples, batch, (boxes, rows) = self.examples, self.batch, self._pickable()
        labelled = examples if self.mode.index != _CROP else None
        if labelled:
            for ink, members in reversed(_groups(labelled)):
                members = boxes[members[rows]]
                few = ink is theme.POSITIVE and len(members) <= 8
                sketch.boxes(members, ink, 3 if few else 1, min(1, 3 / np.sqrt(1 + len(members)) + 0.1))
        self.draw_objects(sketch)
        hovered = self.box_at(boxes, self.pointer)
        if hovered is None and batch is not None and (self.sheet.under_pointer or 0) < len(batch):
            hovered = self.sheet.under_pointer
        if hovered is not None and labelled:
            ink = _ink_of(labelled, rows[hovered])
            sketch.tagged(boxes[hovered], f"{ink.name}, IoU {labelled.iou[rows[hovered]]:.2f}", ink, fill=0.2)
        elif hovered is not None:
            sketch.tagged(boxes[hovered], box_text(boxes[hovered]), theme.CANDIDATE.named("another region"))
        if (region := self.workspace.selected_region()) is not None:
            sketch.boxes(region, _REGION)
            if not labelled:
                margin = sizes(region) * self.warping.context / self._inner_side
                sketch.boxes(region + np.concatenate([-margin, margin]), _REGION.named("with context", dashed=True), 1)

    @property
    def _inner_side(self) -> int:
        return self.warping.crop_size - 2 * self.warping.context

    def caption(self) -> str:
        return _CAPTIONS.get(self.mode.index, self.about)

    def formula(self) -> Formula | None:
        if self.mode.index != _CROP or (region := self.workspace.selected_region()) is None:
            return None
        crop, context = (
            (_TEXTBOOK_CROP, _TEXTBOOK_CONTEXT) if self.textbook else (self.warping.crop_size, self.warping.context)
        )
        side, lines = Term("the region's side, in input pixels", _REGION, region), []
        for name, length in zip(("across", "down"), sizes(self.trace.transform.to_input(region)), strict=True):
            shown, stretch = worked(lambda length: (crop - 2 * context) / (length or 1), length, places=2, least=0)
            inner = rf"{crop} - 2 \cdot {context}"
            lines.append(f"{words(name)} = {frac(inner, side(shown))} = {stretch}")
        whose = "The textbook's crop" if self.textbook else "This model's crop"
        return Formula(
            lines,
            [side],
            "How far the region is stretched",
            f"{whose} is {crop} px a side, with {context} px of context at each edge.",
        )

    def describe(self) -> Markup:
        parts = [self._describe_crop(), self._describe_labels()]
        return join(self._describe_batch(), *(parts if self.mode.index == _CROP else reversed(parts)))

    def _describe_crop(self) -> Markup:
        if (region := self.workspace.selected_region()) is None:
            return paragraph("Click a region to see its crop.")
        rows = [("Context", f"{self.warping.context} px a side; past the edge, the mean colour")]
        if self.selection.drawn is not None:
            return join(heading(f"Box {box_text(region)}"), table(rows))
        return join(heading(f"Region {box_text(region)} · ", link("scores", "its scores")), table(rows))

    def _describe_labels(self) -> Markup:
        if (selected := self._selected_rules()) is None:
            return Markup()
        tuning, svm, row = selected
        tuning_ink, svm_ink = _ink_of(tuning, row), _ink_of(svm, row)
        tuning_reason = f"IoU {tuning.iou[row]:.2f} {'≥' if tuning.positive[row] else '<'} {FINE_TUNING_IOU}"
        svm_reason = {
            theme.POSITIVE: "it is a labelled box",
            theme.NEGATIVE: f"IoU {svm.iou[row]:.2f} < {NEGATIVE_IOU}",
            theme.IGNORED: f"IoU {svm.iou[row]:.2f} ≥ {NEGATIVE_IOU}, but not a labelled box",
        }[svm_ink]
        rows = [
            ("Fine-tuning", join(inked(tuning_ink, tuning_ink.name), f": {tuning_reason}")),
            (f"{self.model.class_names[self.svm.index]} SVM", join(inked(svm_ink, svm_ink.name), f": {svm_reason}")),
        ]
        return join(heading("Its label in training"), table(rows))

    def _describe_batch(self) -> Markup:
        if (examples := self.examples) is None or self.batch is None:
            return Markup()
        positives = np.count_nonzero(examples.positive)
        text = f"Positives are {positives:,} of these {len(examples.boxes):,} examples, "
        if positives < BATCH_POSITIVES:
            text += f"too few for {BATCH_POSITIVES} + {BATCH_NEGATIVES}: negatives fill the batch."
        else:
            text += f"but get a quarter of the batch: {BATCH_POSITIVES} + {BATCH_NEGATIVES}."
        return join(paragraph(text), note("Training spreads a batch over many photos, and favours near misses."))
