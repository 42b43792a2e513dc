"""Finished boxes with one score each, against the floor."""

import numpy as np

from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_MOST_BARS = 120
_CANDIDATE = theme.CANDIDATE.named("above the floor")


class CandidatesView(StageView):
    dim = 0.25
    about = "Each box comes with one class and one score. Those that pass the floor are the candidates for NMS."
    hint = "Click a box or a bar to select it · the wheel scrolls the bars"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.add_settings("scores")
        self.title, self.bars = live_label("heading"), Bars(name_width=76, column_width=170)
        self.bars.picked.connect(self._pick)
        self.panel = column(self.title, (self.bars, 1))

    def _pick(self, row: int) -> None:
        self.workspace.select_source(int(self.replay.nms.candidates.sources[row]))

    def _name(self, label: int, score: float) -> str:
        return f"{self.model.class_names[label]} {score:.2f}"

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (row := self.box_at(self.replay.nms.candidates.boxes, point)) is not None:
            self._pick(row)

    def refresh(self) -> None:
        assert self.trace.listed is not None
        candidates, names = self.replay.nms.candidates, self.model.class_names
        self.title.setText(f"{len(candidates):,} of {len(self.trace.listed.merged):,} boxes pass the floor")
        best, selected = candidates[:_MOST_BARS], self.selection.source
        bars = [
            Bar(names[label], score, f"{score:.3f}", theme.SELECTED if source == selected else _CANDIDATE)
            for label, score, source in zip(best.labels, best.scores.tolist(), best.sources, strict=True)
        ]
        self.bars.show_bars(bars, *self.model.score_range)

    def draw(self, sketch: Sketch) -> None:
        candidates, source, label = self.replay.nms.candidates, self.selection.source, self.selection.label
        sketch.boxes(candidates.boxes, _CANDIDATE, 1, 0.4)
        if (row := self.box_at(candidates.boxes, self.pointer)) is not None:
            sketch.tagged(candidates.boxes[row], self._name(candidates.labels[row], candidates.scores[row]), _CANDIDATE)
        if source is not None and label is not None:
            name = self._name(label, self.replay.scores(source)[label])
            sketch.tagged(self.replay.box(source, label), name, theme.SELECTED)

    def describe(self) -> Markup:
        source, label, tiling = self.selection.source, self.selection.label, self.trace.tiling
        if source is None or label is None:
            return paragraph("Click a box to see what becomes of it.")
        origin = join(", from ", link("input", tiling.name(tiling.passes[source]))) if tiling else ""
        return join(
            heading(self._name(label, self.replay.scores(source)[label])),
            note(box_text(self.replay.box(source, label)), origin),
            formulas.fate_line(self.replay.fate(source, label), self.replay.nms),
        )
