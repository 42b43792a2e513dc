"""The selected region's or anchor's class scores, and its box before and after regression."""

import numpy as np
from PySide6.QtWidgets import QCheckBox

from detviz.ops.boxes import centres
from detviz.ops.coding import CornerCoder, DeltaCoder, DistanceCoder, FractionCoder
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.queries import QueryOutput
from detviz.pipeline.region_head import RegionHead, Warping
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.proposals.view import draw_origin
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, join, link, note, paragraph, strong, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_MOST_BARS = 120
_CANDIDATE = theme.CANDIDATE.named("above the floor")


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
        self.bars, self.bars_title = Bars(name_width=70, column_width=150), live_label("heading")
        self.bars.picked.connect(self._pick_class)
        self.panel = column(self.bars_title, (self.bars, 1))

    @property
    def _candidates(self) -> Detections:
        return self.replay.nms.candidates

    def _scores(self) -> np.ndarray | None:
        source = self.selection.source
        if source is None or not self.trace.head.is_scored(source):
            return None
        return self.replay.scores(source)

    def _pick_class(self, index: int) -> None:
        if (scores := self._scores()) is not None and self.selection.source is not None:
            label = int(np.argsort(-scores, kind="stable")[index])
            if label >= self.model.first_label:
                self.workspace.select_source(self.selection.source, label)

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (row := self.box_at(self._candidates.boxes, point)) is not None:
            self.workspace.select_source(int(self._candidates.sources[row]), int(self._candidates.labels[row]))

    def refresh(self) -> None:
        scores, names, margins = self._scores(), self.model.class_names, self.model.scores_are_margins
        self.bars_title.setText("Every class's SVM margin" if margins else "Class scores of the selection, best first")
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
            bars.append(Bar(names[label], float(scores[label]), f"{scores[label]:.{2 if margins else 3}f}", ink))
        self.bars.show_bars(bars, *((-3, 3) if margins else (0, 1)))

    def draw(self, sketch: Sketch) -> None:
        candidates, names = self._candidates, self.model.class_names
        sketch.boxes(candidates.boxes, _CANDIDATE, 1, 0.4)
        if (row := self.box_at(candidates.boxes, self.pointer)) is not None:
            sketch.tagged(
                candidates.boxes[row], f"{names[candidates.labels[row]]} {candidates.scores[row]:.2f}", _CANDIDATE
            )
        scores, source, label = self._scores(), self.selection.source, self.selection.label
        if scores is None or source is None or label is None:
            return
        after = self.replay.box(source, label)
        sketch.tagged(after, f"{names[label]} {scores[label]:.2f}", theme.SELECTED.named("after regression"))
        priors = self.trace.priors
        prior = self.trace.transform.to_photo(priors.input_boxes[source])
        if head := self.trace.region_head:
            draw_origin(sketch, head.regions(np.array([source]))[0], after, "before")
        elif priors.kind is PriorKind.ANCHOR:
            draw_origin(sketch, prior, after, "its anchor")
        elif priors.kind is PriorKind.POINT:
            sketch.dots(centres(prior), theme.SELECTED.named("its point"), 8)

    def describe(self) -> Markup:
        source, label = self.selection.source, self.selection.label
        if source is None:
            return paragraph("Click a box to see its scores.")
        if label is None or (scores := self._scores()) is None:
            return paragraph("Running the head on this region…")
        if head := self.trace.region_head:
            details = _describe_region(head, source, label, scores[label])
        else:
            details = _describe_position(self.dense, source, label, scores[label], self.replay.settings.use_centerness)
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
            details,
        )


def _describe_region(head: RegionHead, source: int, label: int, score: float) -> Markup:
    sources, objective = np.array([source]), Markup()
    if head.gives_margins:
        formula = ("Margin", join("wᵀφ(P) + b = ", strong(f"{score:.3f}")))
    else:
        formula = ("Softmax", formulas.softmax(head.outputs.logits(sources)[0], label))
    if isinstance(head.cutting, Warping):
        objective = note(
            f"Each of the four regressors minimised Σ(t − wᵀφ(P))² + λ‖w‖², with λ = {head.cutting.ridge_lambda:g}, "
            "over regions of IoU 0.6 or more, on those scaled outputs and with a free bias."
        )
    offsets = head.outputs.offsets(sources, np.array([label]))[0]
    return join(
        table([formula]),
        heading("Regression from ", link("proposals", "its proposal")),
        formulas.regression(head.proposer.input_boxes(sources)[0], offsets, head.coder),
        objective,
    )


def _describe_position(dense: DenseOutput, source: int, label: int, score: float, use_centerness: bool) -> Markup:
    rows, kind = [("Class score", formulas.class_score(dense, source, label))], dense.priors.kind
    if isinstance(dense, QueryOutput) and (nothing := dense.no_object(source)) is not None:
        rows.append(("No object", join(f"{nothing:.3f}")))
    if dense.centerness_logits is not None:
        alone, centerness = (
            dense.class_scores(dense.keys[source, label]),
            dense.centerness(source) if use_centerness else 1,
        )
        rows += [
            ("Confidence", join(f"√({alone:.3f} × {centerness:.3f}) = ", strong(f"{score:.3f}"))),
            ("Textbook", join(f"class score × centerness = {alone * centerness:.3f}")),
        ]
    prior = link(kind.stage, f"its {kind.noun}") if kind.stage else f"its {kind.noun}"
    if isinstance(dense.coder, DeltaCoder):
        regression = formulas.regression(dense.priors.input_boxes[source], dense.offsets[source], dense.coder)
        return join(table(rows), heading("Regression from ", prior), regression)
    if isinstance(dense.coder, DistanceCoder):
        return join(table(rows), paragraph("The box is four distances from ", prior, "."))
    if isinstance(dense.coder, FractionCoder):
        fractions = "centre ({:.3f}, {:.3f}) and size {:.3f} × {:.3f}".format(*dense.offsets[source])
        return join(table(rows), paragraph(f"Its {kind.noun} gives the box outright, in fractions: {fractions}."))
    if isinstance(dense.coder, CornerCoder):
        corners = "({:.1f}, {:.1f}) to ({:.1f}, {:.1f})".format(*dense.offsets[source])
        return join(table(rows), paragraph(f"The model gives the box itself: {corners}, in input pixels."))
    offsets = ", ".join(f"{offset:.3f}" for offset in dense.offsets[source])
    return join(table(rows), paragraph("The box comes from four numbers of ", prior, f": {offsets}."))
