"""The terms of the model's loss on a labelled photo, and where on it they come from."""

from functools import partial

import numpy as np

from detviz.detectors.capabilities import HasLosses
from detviz.ops.boxes import centres
from detviz.pipeline.focal import TORCHVISION, FocalParameters
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import NO_SOURCE, Losses, LossMap
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.losses import description
from detviz.ui.stages.losses.charts import LossesPanel
from detviz.ui.stages.targets import NO_LABELS, left_out, targets_of
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.layout import push_button
from detviz.ui.widgets.prose import Markup, join, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_COSTLIEST = 8


def _losses(detector: HasLosses, trace: Trace, objects: Objects, seed: int, progress: Progress) -> Losses:
    return detector.losses(trace, targets_of(trace, objects), seed, progress)


def _loss_map(trace: Trace, losses: Losses, index: int, focal_params: FocalParameters, _: Progress) -> LossMap:
    term = losses.terms[index]
    retuned = term.kind == "focal" and focal_params != term.focal_params
    return LossMap.of(term.with_focal(focal_params) if retuned else term, trace, len(losses.targets))


class LossesView(StageView):
    hint = "Hover for the costliest example there · click to select it"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        detector = self.detector
        assert isinstance(detector, HasLosses)
        self._sampled, self.about = detector.draws_batches, detector.about_losses
        self.term = self.add_menu("Term", "Which term of the loss is laid over the photo", [])
        tip = "How fast the loss of a well-classified example fades. At 0 this is cross-entropy, weighted by α"
        self.gamma = self.add_slider(Slider("Focus γ", tip, 0, 5, TORCHVISION.gamma, 1))
        tip = "The weight of a class that is there; one that is not gets 1 − α. The textbook's formula has no α"
        self.alpha = self.add_slider(Slider("Weight α", tip, 0, 1, TORCHVISION.weights[0]))
        self.seed, self._is_focal = 0, False
        tip = "Draw other random batches of anchors and regions, as the next step of training would"
        self.redraw = push_button("Draw again", tip, self._draw_again)
        if self._sampled:
            self.controls.append(self.redraw)
        self.panel = self.plots = LossesPanel()
        self.plots.terms.picked.connect(self._pick_term)
        self.losses: Losses | None = None
        self.map: LossMap | None = None
        self._clicked: tuple[LossMap, int] | None = None
        self._summing = self.derive(workspace.network, partial(_losses, detector))
        self._mapping = self.derive(workspace.compute, _loss_map)

    @property
    def focal_params(self) -> FocalParameters:
        return FocalParameters(self.gamma.value, self.alpha.value)

    def _draw_again(self) -> None:
        self.seed += 1
        self.touched.emit()

    def _pick_term(self, index: int) -> None:
        self.term.show_index(index)
        self.touched.emit()

    def refresh(self) -> None:
        trace, objects = subject = self.trace, self.workspace.objects
        losses = self.losses = None if objects is None else self._summing.ask(*subject, self.seed, subject=subject)
        if losses and not self.term.combo.count():
            self.term.combo.addItems([f"{term.title}: {description.kind_name(term)}" for term in losses.terms])
        self.map = None
        if losses:
            self.map = self._mapping.ask(trace, losses, self.term.index, self.focal_params, subject=subject)
            self._is_focal = losses.terms[self.term.index].kind == "focal"
        for slider in (self.gamma, self.alpha):
            slider.setVisible(self._is_focal)
        for control in self.controls:
            control.setEnabled(self.workspace.objects is not None)
        self.plots.show_losses(losses, self.map, self.term.index, self.focal_params, self._names())

    def _names(self) -> list[str]:
        objects = self.workspace.objects
        return np.array(objects.names, object)[self.losses.targets.rows].tolist() if objects and self.losses else []

    def follow(self) -> None:
        if self._clicked and self._clicked[0].term.examples.sources[self._clicked[1]] != self.selection.source:
            self._clicked = None

    def _probed(self, laid: LossMap) -> int | None:
        """The costliest example under the pointer, or else the selection where the term has it, or the costliest."""
        if self.pointer is not None and (row := laid.worst_at(self.trace.transform.to_input(self.pointer))) is not None:
            return row
        if self._clicked and self._clicked[0] is laid:
            return self._clicked[1]
        rows = np.concatenate([np.flatnonzero(laid.term.examples.sources == self.selection.source), laid.costliest[:1]])
        return int(rows[0]) if len(rows) else None

    def click(self, point: np.ndarray, shift: bool) -> None:
        if self.map and (row := self.map.worst_at(self.trace.transform.to_input(point))) is not None:
            self._clicked = self.map, row
            if (source := int(self.map.term.examples.sources[row])) != NO_SOURCE:
                self.workspace.select_source(source)
            self.touched.emit()

    def draw(self, sketch: Sketch) -> None:
        if self.map is None or self.losses is None:
            self.draw_objects(sketch, named=True)
            return
        laid, term, to_photo = self.map, self.map.term, self.trace.transform.to_photo
        # A few squares hold most of a loss, and on a linear scale they would leave the rest black.
        with clipped(sketch, np.array([0, 0, *self.trace.transform.photo])):
            sketch.heat(np.sqrt(laid.sums), to_photo(laid.input_extent), "", (0, float(laid.sums.max()) ** 0.5), 0.55)
        sketch.captions.colour_bar = (f"{term.title} loss, √ scale", 0, float(laid.sums.max()))
        boxes = to_photo(self.losses.targets.input_boxes)
        sketch.boxes(boxes, theme.TRUTH, 1.5)
        names = self._names()
        for target in np.argsort(-laid.shares[:-1])[:30]:
            sketch.label(boxes[target], f"{names[target]} {description.percent(laid.shares[target])}", theme.TRUTH)
        marked, noun = (
            term.examples if self._sampled else term.examples[laid.costliest[:_COSTLIEST]],
            term.examples.noun,
        )
        for ink, rows in ((theme.NEGATIVE, marked.assignment < 0), (theme.POSITIVE, marked.assignment >= 0)):
            name = f"{'drawn' if self._sampled else 'costliest'} {ink.name}s"
            sketch.dots(to_photo(centres(marked.input_boxes[rows])), ink.named(name), 3 if self._sampled else 5)
        if (row := self._probed(laid)) is None:
            return
        reference, ink = term.examples.input_boxes[row], theme.SELECTED.named(noun)
        if term.coder:
            predicted = to_photo(term.coder.decode(term.predicted[row], reference))
            sketch.boxes(predicted, theme.CANDIDATE.named("its box"))
        box = to_photo(reference)
        if noun != "point":
            sketch.boxes(box, ink)
        sketch.dots(centres(box), ink, 7)
        sketch.label(centres(box) if noun == "point" else box, f"loss {term.values[row]:.3g}", ink, first=True)

    def describe(self) -> Markup:
        objects, losses, laid = self.workspace.objects, self.losses, self.map
        if objects is None:
            return paragraph(NO_LABELS, "its loss, which measures the model against them.")
        if losses is None or laid is None:
            return paragraph(self._summing.problem or "Working out the losses…")
        remark, row = left_out(objects, losses.targets), self._probed(laid)
        return join(
            note(remark) if remark else "",
            description.by_group(losses.histogram, laid.term, self.focal_params)
            if losses.histogram and laid.term.kind == "focal"
            else "",
            "" if row is None else description.example(laid.term, row, self._names(), self.model.class_names),
            description.whole(laid.term),
        )
