"""The selected region's or anchor's class scores, and its box before and after regression."""

import numpy as np

from detviz.ops.boxes import centres
from detviz.ops.coding import DeltaCoder, sigmoid
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Warping
from detviz.pipeline.sieve import Detections
from detviz.pipeline.trace import TwoStageTrace
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.proposals import draw_origin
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
        if not isinstance(self.trace, TwoStageTrace):
            self.about = (
                "The head has scored every class at every position, and offered one box for each position. "
                "The best of each level that pass the floor become candidates."
            )
            self.add_setting("top_k")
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
        self.add_setting("score_floor")
        self.bars, self.bars_title = Bars(name_width=70, column_width=150), live_label("heading")
        self.bars.picked.connect(self._pick_class)
        self.panel = column(self.bars_title, (self.bars, 1))

    @property
    def _candidates(self) -> Detections:
        return self.replay.nms.candidates

    def _scores(self) -> np.ndarray | None:
        source = self.selection.source
        if source is None or not self.trace.is_scored(source):
            return None
        return self.trace.scores(np.array([source]), self.replay.settings)[0]

    def _pick_class(self, index: int) -> None:
        if (scores := self._scores()) is not None and self.selection.source is not None:
            label = int(np.argsort(-scores, kind="stable")[index])
            if label >= self.model.first_label:
                self.workspace.select_source(self.selection.source, label)

    def reads(self) -> tuple[object, ...]:
        return (self.replay,)

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (row := self.box_at(self._candidates.boxes, point)) is not None:
            self.workspace.select_source(int(self._candidates.sources[row]), int(self._candidates.labels[row]))

    def refresh(self) -> None:
        scores, names, margins = self._scores(), self.model.class_names, self.model.scores_are_margins
        self.bars_title.setText("Every class's SVM margin" if margins else "Class scores of the selection, best first")
        if scores is None:
            self.bars.show_bars([])
            return
        bars = []
        for label in np.argsort(-scores, kind="stable")[:_MOST_BARS]:
            passes = label >= self.model.first_label and scores[label] > self.replay.settings.score_floor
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
        after = self.trace.boxes(np.array([source]), np.array([label]))[0]
        sketch.tagged(after, f"{names[label]} {scores[label]:.2f}", theme.SELECTED.named("after regression"))
        if isinstance(self.trace, TwoStageTrace):
            draw_origin(sketch, self.trace.regions(np.array([source]))[0], after, "before")
        elif (dense := self.trace.dense) is not None:
            anchor = self.trace.frame.to_photo(dense.grid.input_boxes[source])
            if isinstance(dense.coder, DeltaCoder):
                draw_origin(sketch, anchor, after, "its anchor")
            else:
                sketch.dots(centres(anchor), theme.SELECTED.named("its point"), 8)

    def describe(self) -> Markup:
        source, label = self.selection.source, self.selection.label
        if source is None:
            return paragraph("Click a box to see its scores.")
        if label is None or (scores := self._scores()) is None:
            return paragraph("Running the head on this region…")
        trace = self.trace
        if isinstance(trace, TwoStageTrace):
            details = _describe_region(trace, source, label, scores[label])
        else:
            assert trace.dense is not None
            details = _describe_position(trace.dense, source, label, scores[label], self.replay.settings.use_centerness)
        fate = self.replay.fate(source, label)
        lost_early = (
            fate == self.replay.proposal_fate(source) and self.replay.nms.candidates.row_of(source, label) is None
        )
        sieve = self.replay.proposals if lost_early and self.replay.proposals else self.replay.nms
        return join(
            heading(f"{self.model.class_names[label]} {scores[label]:.3f}"),
            note("This region is not among the proposals: these are the scores it would have got.")
            if lost_early
            else "",
            formulas.fate_line(fate, sieve, labelled=not lost_early),
            details,
        )


def _describe_region(trace: TwoStageTrace, source: int, label: int, score: float) -> Markup:
    sources = np.array([source])
    logits = trace.head.logits(sources)[0].astype(np.float64)
    if isinstance(trace.cutting, Warping):
        formula = ("Margin", join("wᵀφ(P) + b = ", strong(f"{score:.3f}")))
        objective = note(
            f"Each of the four regressors minimised Σ(t − wᵀφ(P))² + λ‖w‖², with λ = {trace.cutting.ridge_lambda:g}, "
            "over regions of IoU 0.6 or more, on those scaled outputs and with a free bias."
        )
    else:
        fraction = f"exp({logits[label]:.2f}) / Σ exp = {np.exp(logits[label]):.4g} / {np.exp(logits).sum():.4g} = "
        formula, objective = ("Softmax", join(fraction, strong(f"{score:.3f}"))), Markup()
    offsets = trace.head.offsets(sources, np.array([label]))[0]
    return join(
        table([formula]),
        heading("Regression from ", link("proposals", "its proposal")),
        formulas.regression(trace.proposer.input_boxes(sources)[0], offsets, trace.coder),
        objective,
    )


def _describe_position(dense: DenseOutput, source: int, label: int, score: float, use_centerness: bool) -> Markup:
    logit = dense.logits[source, label]
    rows = [("Class score", join(f"σ({logit:.2f}) = ", strong(f"{sigmoid(logit):.3f}")))]
    if isinstance(dense.coder, DeltaCoder):
        regression = formulas.regression(dense.grid.input_boxes[source], dense.offsets[source], dense.coder)
        return join(table(rows), heading("Regression from ", link("anchors", "its anchor")), regression)
    assert dense.centerness_logits is not None
    centerness = sigmoid(dense.centerness_logits[source]) if use_centerness else 1
    rows += [
        ("Confidence", join(f"√({sigmoid(logit):.3f} × {centerness:.3f}) = ", strong(f"{score:.3f}"))),
        ("Textbook", join(f"class score × centerness = {sigmoid(logit) * centerness:.3f}")),
    ]
    return join(table(rows), paragraph("The box is four distances from ", link("points", "its point"), "."))
