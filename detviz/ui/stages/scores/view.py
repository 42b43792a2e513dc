"""The selection's way through the head to its class scores, and its box before and after regression."""

from enum import IntEnum

import numpy as np
from PySide6.QtWidgets import QCheckBox, QWidget

from detviz.ops.boxes import centres, contains, iou
from detviz.ops.coding import DeltaCoder, DistanceCoder
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Activation
from detviz.pipeline.memo import remember_last
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.region_head import RegionHead, ShowsActivations
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.proposals.view import ORIGIN, draw_origin
from detviz.ui.stages.scores import margins, regression
from detviz.ui.stages.scores.outputs import Outputs
from detviz.ui.stages.scores.way import Start, Way
from detviz.ui.stages.targets import NO_LABELS
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.layout import column, live_label, push_button
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, join, link, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.svm_plane import SvmPlane
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_ROUGH_IOU = 0.55
_MOST_BARS = 120
_CANDIDATE = theme.CANDIDATE.named("above the floor")


class Mode(IntEnum):
    HEAD, BOX, TARGETS, SVM = range(4)


def _activations(head: RegionHead, source: int, _: Progress) -> tuple[Activation, Activation]:
    assert isinstance(head.outputs.head, ShowsActivations)
    return head.outputs.head.activations(head.proposer.input_boxes(np.array([source]))[0])


class ScoresView(StageView):
    dim = 0.25
    hint = "Click a box to see its scores · click a bar for that class's box · the wheel scrolls the bars"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        if self.trace.region_head is None:
            where = (
                "at every position, and offered one box for each position"
                if self.trace.grid
                else f"for every {self.model.prior.noun}, and offered one box for each"
            )
            group = {"level": " of each level", "class": " of each class", "photo": ""}[self.dense.top_k_scope]
            self.about = (
                f"The head has scored every class {where}. The best{group} that pass the floor become candidates."
            )
        elif self.model.scores_are_margins:
            self.about = (
                "One linear SVM for each class gives the region's features a margin: above zero says yes. "
                "A ridge regressor for that class then corrects the box."
            )
        else:
            self.about = (
                "The head turns each region's pooled features into class probabilities, and a box for each class. "
                "Those that pass the floor become candidates."
            )
        head = self.trace.region_head
        self._coder = head.coder if head else self.dense.coder
        options = ["Head", "Box", "Targets", "SVM"][
            : 2 + isinstance(self._coder, DeltaCoder) + bool(self.trace.warping)
        ]
        tip = "The way through the head; the box before and after it; what training asks of that box"
        self.mode = self.add_choice("Show", tip, options)
        self.moved: np.ndarray | None = None
        """Where the user has dragged P to."""
        self._grabbed = np.zeros(4)
        tip = "Select a box that fits the same object poorly, so that its correction is large"
        self.rough = push_button("Pick a rough box", tip, self.select_rough)
        self.controls.append(self.rough)
        self.figure = self.large = Diagram(540, 290)
        self._inside = self.derive(workspace.network, _activations)
        self._sample = self.derive(workspace.network, margins.sample_regions)
        self.add_settings("scores", *["detections"] * ("nms" not in self.model.stages))
        if "nms" not in self.model.stages:
            self.add_nms_method()
        self.multi_label: QCheckBox | None = None
        if every := self.model.parameters.get("multi_label"):
            self.multi_label = self.add_switch(
                every.title, every.tip, toggled=lambda on: workspace.change(multi_label=on)
            )
            if not self.model.defaults.multi_label:
                self.about = (
                    f"Every {self.model.prior.noun} has a score for each class. "
                    "It becomes a candidate for its best class alone, if that passes the floor."
                )
        self.bars, self.bars_title = Bars(name_width=70, column_width=200), live_label("heading")
        self.bars.picked.connect(self._pick_class)
        self.panel = column(self.bars_title, (self.bars, 1))

    @property
    def has_textbook(self) -> bool:  # type: ignore[override]
        if self.mode.index == Mode.HEAD:
            return self.trace.region_head is None and self.dense.centerness_logits is not None
        return self.mode.index != Mode.SVM and set(getattr(self._coder, "weights", [1])) != {1}

    @property
    def outputs(self) -> Outputs | None:
        """None until the head has scored the selection."""
        source, label = self.selection.source, self.selection.label
        if source is None or label is None or not self.trace.head.is_scored(source):
            return None
        return Outputs.of(self.replay, source, label)

    @property
    def pair(self) -> tuple[np.ndarray, np.ndarray] | None:
        """P and G on the photo: the selection before regression, and the labelled object that it overlaps most."""
        outputs, objects = self.outputs, self.workspace.objects
        if outputs is None or not objects:
            return None
        before = self.trace.transform.to_photo(outputs.reference)
        overlaps = iou(objects.boxes, before)
        return (
            (before if self.moved is None else self.moved, objects.boxes[overlaps.argmax()]) if overlaps.any() else None
        )

    @property
    def _candidates(self) -> Detections:
        return self.replay.nms.candidates

    def _scores(self) -> np.ndarray | None:
        source = self.selection.source
        if source is None or not self.trace.head.is_scored(source):
            return None
        return self.replay.scores(source)

    def _pick_class(self, index: int) -> None:
        if (scores := self._scores()) is not None:
            self._select_label(int(np.argsort(-scores, kind="stable")[index]))

    def _select_label(self, label: int) -> None:
        if self.selection.source is not None and self.model.first_label <= label < len(self.model.class_names):
            self.workspace.select_source(self.selection.source, label)

    def select_rough(self) -> None:
        target, proposals = pair[1] if (pair := self.pair) else self.workspace.selected_box(), self.replay.proposals
        found = proposals.kept if proposals else self.dense.placed_priors
        if target is not None and len(found):
            misfit = np.abs(iou(found.boxes, target) - _ROUGH_IOU)
            rows = np.flatnonzero(misfit <= misfit.min() + 0.03)
            apart = np.abs(centres(found.boxes[rows]) - centres(target)).min(axis=1)  # so that both arrows show
            self.workspace.select_source(int(found.sources[rows[apart.argmax()]]), self.selection.label)

    def follow(self) -> None:
        self.moved = None

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        if self.mode.index != Mode.TARGETS or (pair := self.pair) is None or not contains(pair[0], point):
            return False
        self._grabbed = pair[0]
        return True

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        self.moved = self._grabbed + np.tile(point - start, 2)
        self.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (row := self.box_at(self._candidates.boxes, point)) is not None:
            self.workspace.select_source(int(self._candidates.sources[row]), int(self._candidates.labels[row]))

    def refresh(self) -> None:
        mode, outputs, source, label = Mode(self.mode.index), self.outputs, self.selection.source, self.selection.label
        self.shows = "both" if mode in (Mode.HEAD, Mode.SVM) and outputs else "photo"
        self.presents_panel = False
        self.rough.setVisible(mode in (Mode.BOX, Mode.TARGETS) and isinstance(self._coder, DeltaCoder))
        self._refresh_bars()
        if outputs is None or source is None or label is None or self.shows == "photo":
            return
        trace, head, inside = self.trace, self.trace.region_head, None
        if head and isinstance(head.outputs.head, ShowsActivations):
            inside = self._inside.ask(head, source, subject=trace)
        if mode is Mode.SVM:
            sample = self._sample.ask(trace, label, subject=(trace, label))
            own = (inside[1].values.tobytes(), float(outputs.raw[label])) if inside and self._inside.fresh else None
            self.large.display(sample and self._plane(trace, self.workspace.objects, label, own))
            return
        start = self._start(trace, source, id(inside))
        parts = outputs.raw_name, outputs.squashing, outputs.rows(label), len(outputs.raw), label, outputs.named_offsets
        self.large.display(Way(start, *parts, self._select_label))

    @remember_last
    def _start(self, trace: Trace, source: int, _inside: int) -> Start | None:
        if trace.region_head:
            last_step = "SVMs" if self.model.scores_are_margins else "linear"
            return self._inside.value and Start.of_region(*self._inside.value, last_step)
        if trace.grid is None or "features" not in self.model.stages:
            return None
        cell = trace.grid.cell(source)
        return Start.of_cell(trace.grid.levels[cell.level], cell.column, cell.row)

    @remember_last
    def _plane(self, trace: Trace, objects: Objects | None, label: int, own: tuple[bytes, float] | None) -> SvmPlane:
        sample, head = self._sample.value, trace.region_head
        assert sample is not None and head is not None
        place = (
            sample.spread.places(np.frombuffer(own[0], np.float32)[None], np.array(own[1:]))
            if own
            else np.zeros((0, 2))
        )
        true = None if objects is None else objects.boxes[objects.labels == label]
        name = self.model.class_names[label]
        return margins.plane(
            sample,
            head.regions(sample.sources),
            true,
            name,
            place,
            lambda source: self.workspace.select_source(source, label),
        )

    def _refresh_bars(self) -> None:
        scores, names, are_margins = self._scores(), self.model.class_names, self.model.scores_are_margins
        title = "Every class's SVM margin" if are_margins else "Every class's score, best first"
        if self.trace.region_head is None and self.dense.centerness_logits is not None:
            title = "Every class's confidence, √(class score × centerness)"
        self.bars_title.setText(title)
        if self.multi_label:
            self.multi_label.setChecked(self.replay.settings.multi_label)
        if scores is None:
            self.bars.show_bars([])
            return
        bars, least = [], -np.inf if self.replay.settings.multi_label else scores[self.model.first_label :].max()
        for label in np.argsort(-scores, kind="stable")[:_MOST_BARS]:
            passes = label >= self.model.first_label and scores[label] > self.replay.settings.score_floor
            passes = passes and scores[label] >= least
            ink = theme.SELECTED if label == self.selection.label else _CANDIDATE if passes else theme.SUPPRESSED
            bars.append(Bar(names[label], float(scores[label]), f"{scores[label]:.{2 if are_margins else 3}f}", ink))
        self.bars.show_bars(bars, *((-3, 3) if are_margins else (0, 1)))

    def draw(self, sketch: Sketch) -> None:
        candidates, names = self._candidates, self.model.class_names
        if self.mode.index == Mode.TARGETS and (pair := self.pair):
            regression.draw_targets(sketch, *pair, "proposal" if self.trace.region_head else self.model.prior.noun)
            return
        sketch.boxes(candidates.boxes, _CANDIDATE, 1, 0.4 if self.shows == "both" else 0.15)
        if (row := self.box_at(candidates.boxes, self.pointer)) is not None:
            sketch.tagged(
                candidates.boxes[row], f"{names[candidates.labels[row]]} {candidates.scores[row]:.2f}", _CANDIDATE
            )
        scores, source, label = self._scores(), self.selection.source, self.selection.label
        if scores is None or source is None or label is None:
            return
        after = self.replay.box(source, label)
        tag, head = f"{names[label]} {scores[label]:.2f}", self.trace.region_head
        if self.shows == "both":
            sketch.tagged(head.regions(np.array([source]))[0] if head else after, tag, theme.SELECTED)
            return
        sketch.tagged(after, tag, theme.SELECTED.named("after regression"))
        priors = self.trace.priors
        prior = self.trace.transform.to_photo(priors.input_boxes[source])
        if head:
            draw_origin(sketch, head.regions(np.array([source]))[0], after, "before")
        elif priors.kind is PriorKind.ANCHOR:
            draw_origin(sketch, prior, after, "its anchor")
        elif priors.kind is PriorKind.POINT:
            sketch.dots(centres(prior), theme.SELECTED.named("its point"), 8)

    def key_controls(self) -> list[QWidget | str]:
        return [self.mode, *[self.rough] * (not self.rough.isHidden())]

    def caption(self) -> str:
        mode, outputs = self.mode.index, self.outputs
        if mode == Mode.SVM:
            return (
                "Each dot is one of this photo's regions, placed by its features. The SVM is a straight boundary, "
                "fitted to keep the class's own boxes right of the band and the negatives left of it."
            )
        if mode == Mode.TARGETS and self.pair is None:
            is_labelled = bool(self.workspace.objects)
            return (
                "This box touches no labelled object, so it has no targets."
                if is_labelled
                else NO_LABELS + "the targets."
            )
        if mode == Mode.TARGETS:
            return (
                "Training teaches the regressor four targets that take P to the labelled box G: the centre's shift in "
                "units of P's size, and the log of each change in size. Drag P."
            )
        if mode == Mode.HEAD or outputs is None:
            return self.about
        if isinstance(self._coder, DeltaCoder):
            return "Four offsets t correct the starting box P: two shift its centre, and two scale its size."
        if isinstance(self._coder, DistanceCoder):
            return f"The box is four distances from its {self.model.prior.noun}: left, top, right and bottom."
        numbers = ", ".join(f"{name} {value:.3g}" for name, value in outputs.named_offsets)
        return f"The model gives the box outright: {numbers}."

    def formula(self) -> Formula | None:
        mode, outputs, label, transform = self.mode.index, self.outputs, self.selection.label, self.trace.transform
        if outputs is None or label is None:
            return None
        if mode in (Mode.HEAD, Mode.SVM) or not isinstance(self._coder, DeltaCoder):
            return outputs.formula(label, self.textbook)
        if mode == Mode.TARGETS:
            pair, warping = self.pair, self.trace.warping
            return pair and regression.targets_formula(
                *pair, transform, self._coder, self.textbook, warping is not None
            )
        before = Term("of the box before", ORIGIN, transform.to_photo(outputs.reference))
        after = Term(
            "of the box after",
            theme.SELECTED,
            transform.to_photo(self._coder.decode(outputs.offsets, outputs.reference)),
        )
        return formulas.regression_formula(
            outputs.reference, outputs.offsets, self._coder, before, after, self.textbook
        )

    def describe(self) -> Markup:
        source, label = self.selection.source, self.selection.label
        if source is None:
            return paragraph("Click a box to see its scores.")
        if label is None or (scores := self._scores()) is None:
            return paragraph("Running the head on this region…")
        fate = self.replay.fate(source, label)
        lost_early = (
            fate == self.replay.proposal_fate(source) and self.replay.nms.candidates.row_of(source, label) is None
        )
        nms = self.replay.proposals if lost_early and self.replay.proposals else self.replay.nms
        return join(
            heading(f"{self.model.class_names[label]} {scores[label]:.3f}"),
            note("This region is not among the proposals: these are the scores it would have got.")
            if lost_early
            else "",
            formulas.fate_line(fate, nms, labelled=not lost_early),
            self._describe_mode(),
        )

    def _describe_mode(self) -> Markup:
        mode, kind, warping = self.mode.index, self.model.prior, self.trace.warping
        stage, noun = ("proposals", "proposal") if self.trace.region_head else (kind.stage, kind.noun)
        origin = note("It grew from ", link(stage, f"its {noun}"), ".") if stage else ""
        if mode == Mode.SVM:
            return join(
                paragraph(self.caption()),
                note("Mining (G) shows the boundary move as negatives are added."),
            )
        if mode == Mode.HEAD:
            return join(origin)
        ridge = warping and note(
            f"Each of the four regressors minimised Σ(t − wᵀφ(P))² + λ‖w‖², with λ = {warping.ridge_lambda:g}, "
            "over regions of IoU 0.6 or more, on the scaled targets and with a free bias."
        )
        return join(origin, paragraph(self.caption()), ridge or "")
