"""An RPN's proposals: anchors moved by their offsets, then thinned."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEasingCurve, QVariantAnimation
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import centres
from detviz.ops.coding import DeltaCoder, sigmoid
from detviz.ops.nms import first_covering
from detviz.pipeline.detections import Detections
from detviz.pipeline.postprocess import NmsResult
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.plots import Plot
from detviz.ui.widgets.prose import Markup, heading, join, link, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_PROPOSAL = theme.CANDIDATE.named("proposal")
ORIGIN = theme.POSITIVE
"""For the box that another was regressed from."""
_SIEVES = (
    "This model takes the top-k and runs NMS on each level by itself.",
    "The textbook takes one top-k and runs one NMS over all anchors, and keeps 300.",
)


class RecallPlot(Plot):
    """The share of a photo's objects that its first n proposals cover."""

    def __init__(self) -> None:
        super().__init__("number of proposals", "recall")
        self.view_box.setYRange(0, 1, padding=0.04)
        self.x_axis.setTicks([[(np.log10(count), f"{count:,}") for count in (1, 3, 10, 30, 100, 300, 1000, 3000)]])
        self._end = 0
        self.curve = self.line(theme.CANDIDATE.on_panel(), fill=True)

    def show_recall(self, objects: np.ndarray, proposals: np.ndarray, iou: float) -> int:
        """Returns how many objects are covered in the end."""
        first = first_covering(objects, proposals, iou)
        needed = np.sort(first[first >= 0]) + 1
        counts = np.log10(np.concatenate([[1], needed, [max(1, len(proposals))]]))
        recalls = np.arange(len(needed) + 1) / max(1, len(objects))
        self.show_data(self.curve, np.repeat(counts, 2)[1:-1], np.repeat(recalls, 2))
        # In half decades, so that the axis holds still during a drag.
        if (end := max(1, np.ceil(2 * counts[-1]) / 2)) != self._end:
            self._end = end
            self.view_box.setXRange(0, end, padding=0.02)
        return len(needed)


class ProposalListView(StageView):
    """What every kind of proposal shares: picking one, and the recall curve."""

    dim = 0.35

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.recall, self.recall_title = RecallPlot(), live_label("heading")
        self.panel = column(self.recall_title, (self.recall, 1), spacing=2)

    @property
    def nms(self) -> NmsResult:
        assert self.workspace.proposals is not None
        return self.workspace.proposals

    def drawn(self) -> Detections:
        return self.nms.kept

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (row := self.box_at(self.drawn().boxes, point)) is not None:
            self.workspace.select_source(int(self.drawn().sources[row]))

    def refresh(self) -> None:
        objects, iou = self.workspace.objects, self.workspace.match_iou
        self.recall.setVisible(bool(objects))
        if objects:
            covered = self.recall.show_recall(objects.boxes, self.nms.kept.boxes, iou)
            self.recall_title.setText(
                f"Proposals cover {covered} of this photo's {len(objects)} objects at IoU {iou:.2f}"
            )
        else:
            self.recall_title.setText("With labelled objects, recall against the number of proposals appears here")


class ProposalsView(ProposalListView):
    about = (
        "The RPN's best anchors on each level are moved by their offsets, and NMS thins them. "
        "What is left are the proposals: the only places where the second stage will look."
    )
    has_textbook = True
    hint = "Click a proposal to see the anchor that it came from"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.add_settings("proposals")
        self.travel = self.add_slider(Slider("Offsets applied", "Moves the selected anchor to its proposal", 0, 1, 1))
        self.animation = QVariantAnimation(self, duration=600, startValue=0.0, endValue=1.0)
        self.animation.setEasingCurve(QEasingCurve.Type.InOutCubic)
        self.animation.valueChanged.connect(self._animate)
        self.travel.moved.connect(self.animation.stop)

    def _animate(self, share: float) -> None:
        self.travel.show_value(share)
        self.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        super().click(point, shift)
        self.animation.start()

    def draw(self, sketch: Sketch) -> None:
        kept, to_photo = self.nms.kept, self.trace.transform.to_photo
        sketch.boxes(kept.boxes, _PROPOSAL, 1, 0.4)
        self.draw_objects(sketch)
        if (row := self.box_at(kept.boxes, self.pointer)) is not None:
            sketch.tagged(kept.boxes[row], f"objectness {kept.scores[row]:.2f}", _PROPOSAL)
        if (source := self.selection.source) is None:
            return
        anchor = to_photo(self.dense.grid.input_boxes[source])
        proposal = to_photo(self.dense.input_boxes(np.array(source)))
        moving = anchor + (proposal - anchor) * self.travel.value
        sketch.tagged(moving, f"objectness {sigmoid(self.dense.logits[source, 0]):.2f}", theme.SELECTED)
        draw_origin(sketch, anchor, moving, "its anchor")

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.travel, self._bound["max_proposals"]]

    def formula(self) -> Formula | None:
        dense, source, to_photo = self.dense, self.selection.source, self.trace.transform.to_photo
        if source is None or not isinstance(dense.coder, DeltaCoder):
            return None
        anchor = dense.grid.input_boxes[source]
        before = Term("P, the anchor", ORIGIN, to_photo(anchor))
        after = Term("G, the proposal", theme.SELECTED, to_photo(dense.input_boxes(np.array(source))))
        return formulas.regression_formula(anchor, dense.offsets[source], dense.coder, before, after, self.textbook)

    def describe(self) -> Markup:
        nms, source = self.nms, self.selection.source
        funnel = f"{len(self.dense.grid):,} anchors › {len(nms.candidates):,} best › {len(nms.survivors):,} after NMS"
        text = paragraph(f"{funnel} › {len(nms.kept):,} kept")
        if source is None or (fate := self.replay.proposal_fate(source)) is None:
            return text
        grid = self.dense.grid
        return join(
            text,
            heading("From ", link("anchors", f"anchor {source:,}"), f" on {grid.levels[grid.cell(source).level].name}"),
            formulas.fate_line(fate, nms, labelled=False),
            note(_SIEVES[self.textbook]),
        )


def draw_origin(sketch: Sketch, before: np.ndarray, after: np.ndarray, name: str) -> None:
    """The box that the selected one was regressed from, with arrows from its corners."""
    sketch.tagged(before, name, ORIGIN.named(name, dashed=True))
    for corner in ([0, 1], [2, 1], [0, 3], [2, 3]):
        sketch.arrow(before[corner], after[corner], theme.SELECTED.named(""))
    sketch.dots(centres(after), theme.SELECTED.named(""), 5)
