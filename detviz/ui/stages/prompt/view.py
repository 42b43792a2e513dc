"""The prompt: how well each patch of the photo matches each phrase."""

import numpy as np

from detviz.ops.coding import sigmoid
from detviz.pipeline.memo import remember_last
from detviz.pipeline.phrases import PhraseOutput
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.formula import Formula, Term, bracketed, words, worked
from detviz.ui.widgets.layout import column, configured, plain_label
from detviz.ui.widgets.pictures import glow_image
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, join, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_SIMILARITY, _SCORE = range(2)
_MOST_BARS, _MOST_TAGS = 120, 6


class PromptView(StageView):
    about = (
        "Each patch gives a box and an embedding, and scores by how well that matches a phrase's. "
        "New words need no new pass over the photo."
    )
    hint = "Type any words, top right · hover a patch for its box and its arithmetic · click to select it"
    dim = 0.35

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        tip = "The cosine between each patch and the phrase; or the score, after the patch's own shift and scale"
        self.mode = self.add_choice("Map", tip, ["Similarity", "Score"])
        self.bars = configured(Bars(name_width=130, column_width=300), toolTip="Click a phrase for its map")
        self.bars.picked.connect(self._pick_phrase)
        self.panel = column(plain_label("Each phrase's best score on this photo", "heading"), (self.bars, 1))

    @property
    def _output(self) -> PhraseOutput:
        assert self.trace.phrases is not None
        return self.trace.phrases

    @property
    def _label(self) -> int:
        return self.selection.label or 0

    @remember_last
    def _listed(self, output: PhraseOutput) -> tuple[np.ndarray, np.ndarray]:
        """The phrases that get a bar, in the prompt's order, and their best scores."""
        best = output.class_scores(output.logits.max(axis=0))
        labels = np.sort(np.argsort(-best)[:_MOST_BARS])
        return labels, best[labels]

    def _pick_phrase(self, index: int) -> None:
        label = int(self._listed(self._output)[0][index])
        self.workspace.select_source(int(self._output.logits[:, label].argmax()), label)

    def _probed(self) -> int:
        if self.pointer is None:
            return self.selection.source or 0
        return int(self.grid.nearest(0, self.trace.transform.to_input(self.pointer))[0])

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        self.workspace.select_source(self._probed(), self._label)

    def refresh(self) -> None:
        bars, confidence = [], self.workspace.confidence
        for label, best in zip(*self._listed(self._output), strict=True):
            ink = (
                theme.SELECTED if label == self._label else theme.CANDIDATE if best >= confidence else theme.SUPPRESSED
            )
            bars.append(Bar(self.model.class_names[label], float(best), f"{best:.3f}", ink))
        self.bars.show_bars(bars, 0, 1)

    def draw(self, sketch: Sketch) -> None:
        output, label, names, to_photo = (
            self._output,
            self._label,
            self.model.class_names,
            self.trace.transform.to_photo,
        )
        if self.mode.index == _SIMILARITY:
            name, values = "similarity", output.similarities[:, label]
            low, high = float(np.quantile(values, 0.7)), float(values.max())
        else:
            name, values = "score", output.class_scores(output.logits[:, label])
            low, high = 0.0, max(float(values.max()), self.workspace.confidence)
        level = self.grid.levels[0]
        sketch.captions.title, sketch.captions.colour_bar = f"“{names[label]}”", (name, round(low, 3), round(high, 3))
        with clipped(sketch, np.array([0, 0, *self.trace.transform.photo])):
            shares = (values.reshape(level.shape) - low) / (high - low or 1)
            sketch.picture(glow_image(shares), to_photo(level.centred_extent))

        found, patch = self.replay.detections, self._probed()
        found = found[: found.reaching(self.workspace.confidence)]
        found = found[(found.sources != patch) | (found.labels != label)]
        its_own, others = theme.CANDIDATE.named("this phrase"), theme.SUPPRESSED.named("other phrases")
        sketch.boxes(found.boxes[found.labels != label], others, 1, 0.5)
        sketch.boxes(found.boxes[found.labels == label], its_own, 1.5)
        best_rows = np.sort(
            np.unique(found.labels, return_index=True)[1]
        )  # of each phrase, so that the map still shows
        for row in best_rows[found.labels[best_rows] != label][:_MOST_TAGS]:
            sketch.label(found.boxes[row], f"{names[found.labels[row]]} {found.scores[row]:.2f}", others)
        ink = theme.SELECTED.named("a patch and its box")
        sketch.boxes(to_photo(self.grid.input_boxes[patch]), ink, 1.5)
        sketch.tagged(self.replay.box(patch, label), f"{names[label]} {self.replay.scores(patch)[label]:.2f}", ink)

    def formula(self) -> Formula:
        output, patch, label = self._output, self._probed(), self._label
        place = self.trace.transform.to_photo(self.grid.input_boxes[patch])
        match = Term("the cosine between the patch's embedding and the phrase's", theme.SELECTED, place)
        values = output.similarities[patch, label], output.shifts[patch], output.scales[patch]
        cosine, shift, scale, score = worked(lambda c, b, a: float(sigmoid(np.array((c + b) * a))), *values)
        lines = [
            rf"{words('score')} = \sigma(({match(words('cosine'))} + {words('shift')}) \cdot {words('scale')})",
            rf"= \sigma(({match(cosine)} + {bracketed(shift)}) \cdot {scale}) = {score}",
        ]
        note = "The shift and the scale are the patch's own, and the same for every phrase."
        return Formula(lines, [match], f"This patch with “{self.model.class_names[label]}”", note)

    def describe(self) -> Markup:
        output, patch, label = self._output, self._probed(), self._label
        cell = self.grid.cell(patch)
        rows = [
            ("Similarity", f"{output.similarities[patch, label]:.3f}"),
            ("Score", formulas.class_score(output, patch, label)),
        ]
        return join(
            heading(f"Patch ({cell.column}, {cell.row}) with “{self.model.class_names[label]}”"),
            table(rows),
            formulas.fate_line(self.replay.fate(patch, label), self.replay.nms),
        )
