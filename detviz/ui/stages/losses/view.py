"""The terms of the model's loss on a labelled photo, where on it they come from, and what focal loss changes."""

from enum import IntEnum
from functools import partial
from itertools import islice

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.detectors.capabilities import HasLosses
from detviz.ops.assignment import IGNORED
from detviz.ops.boxes import centres
from detviz.pipeline.focal import EASY_SCORE, TORCHVISION, FocalParameters, Group
from detviz.pipeline.head import Progress
from detviz.pipeline.losses import NO_SOURCE, Losses, LossMap
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.losses import arithmetic, description
from detviz.ui.stages.losses.description import kind_name, percent
from detviz.ui.stages.losses.focal import FocalCurves, Shares
from detviz.ui.stages.losses.terms import TermCard, TermGrid
from detviz.ui.stages.targets import NO_LABELS, left_out, targets_of
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.layout import column, live_label, push_button
from detviz.ui.widgets.pictures import heat_image, rgb_image
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, join, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_COSTLIEST, _MOST_TAGGED, _MOST_OBJECTS = 8, 3, 24
_THUMBNAIL = 400


class Mode(IntEnum):
    TERMS, PHOTO, FOCAL = range(3)


def _losses(
    detector: HasLosses, trace: Trace, objects: Objects, seed: int, progress: Progress
) -> tuple[Losses, list[LossMap]]:
    losses = detector.losses(trace, targets_of(trace, objects), seed, progress)
    return losses, [LossMap.of(term, trace, len(losses.targets)) for term in losses.terms]


def _retuned_map(trace: Trace, losses: Losses, focal_params: FocalParameters, _: Progress) -> LossMap:
    return LossMap.of(losses.terms[0].with_focal(focal_params), trace, len(losses.targets))


class LossesView(StageView):
    hint = "Click a term to see it on the photo · hover there for the costliest example · click to select it"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        detector = self.detector
        assert isinstance(detector, HasLosses)
        self._sampled, self.about = detector.draws_batches, detector.about_losses
        tip = "Every term, one term on the photo, or focal loss beside cross-entropy"
        self.mode = self.add_choice("Show", tip, ["Terms", "On the photo", "Focal loss"])
        self.mode.group.button(Mode.FOCAL).hide()
        self.term = self.add_menu(
            "Term", "Which term of the loss is laid over the photo", self.model.architecture.losses
        )
        tip = "How fast the loss of a well-classified example fades. At 0 this is cross-entropy"
        self.gamma = self.add_slider(Slider("Focus γ", tip, 0, 5, TORCHVISION.gamma, 1))
        tip = "The model also weighs a class that is there by α, and one that is not by 1 − α"
        self.uses_alpha = self.add_switch("Weigh by α too, as the model does", tip)
        self.alpha = self.add_slider(Slider("Weight α", tip, 0, 1, TORCHVISION.weights[0]))
        self.seed, self._is_opened = 0, False
        tip = "Draw other random batches, as the next step of training would"
        self.redraw = push_button("Draw again", tip, self._draw_again)
        if self._sampled:
            self.controls.append(self.redraw)
        self.figure = self.large = Diagram(640, 300)
        self.shares, self.bars, self.bars_title = Diagram(460, 170), Bars(name_width=84), live_label("heading")
        self._panels = QStackedWidget()
        self._panels.addWidget(column(self.bars_title, (self.bars, 1), spacing=3))
        self._panels.addWidget(self.shares)
        self.panel = self._panels
        self.losses: Losses | None = None
        self.map: LossMap | None = None
        """The term that lies on the photo."""
        self._clicked: tuple[LossMap, int] | None = None
        self._summing = self.derive(workspace.network, partial(_losses, detector))
        self._retuning = self.derive(workspace.compute, _retuned_map)

    @property
    def focal_params(self) -> FocalParameters:
        return FocalParameters(self.gamma.value, self.alpha.value if self.uses_alpha.isChecked() else None)

    @property
    def has_textbook(self) -> bool:  # type: ignore[override]
        differs = self.losses and any(term.textbook or term.histogram for term in self.losses.terms)
        return bool(differs) and self.mode.index != Mode.FOCAL

    def _draw_again(self) -> None:
        self.seed += 1
        self.touched.emit()

    def show_term(self, index: int) -> None:
        self.mode.show_index(Mode.PHOTO)
        self.term.show_index(index)
        self.touched.emit()

    def refresh(self) -> None:
        trace, objects = subject = self.trace, self.workspace.objects
        known = None if objects is None else self._summing.ask(*subject, self.seed, subject=subject)
        self.losses, maps = known or (None, [])
        if self.losses and not self._is_opened:
            self._is_opened = True
            self.mode.group.button(Mode.FOCAL).setVisible(self.losses.histogram is not None)
            if self.losses.histogram and self.mode.index == Mode.TERMS:
                self.mode.show_index(Mode.FOCAL)
        if self.losses and not self.losses.histogram and self.mode.index == Mode.FOCAL:
            self.mode.show_index(Mode.TERMS)  # a saved view may ask for it of a detector that has no focal loss
        mode, losses = Mode(self.mode.index), self.losses
        self.term.setVisible(mode is Mode.PHOTO)
        for control in (self.gamma, self.uses_alpha):
            control.setVisible(mode is Mode.FOCAL)
        self.alpha.setVisible(mode is Mode.FOCAL and self.uses_alpha.isChecked())
        for each in self.controls:
            each.setEnabled(objects is not None)
        self._panels.setCurrentIndex(mode is Mode.FOCAL)
        self.presents_panel = mode is not Mode.TERMS
        self.shows = "photo" if losses is None or mode is Mode.PHOTO else "figure" if mode is Mode.TERMS else "both"
        self.map = maps[self.term.index] if maps else None
        if losses is None or self.map is None:
            self.bars.show_bars([])
            self.bars_title.clear()
            self.shares.display(None)
        elif mode is Mode.FOCAL and losses.histogram:
            params = self.focal_params
            self.map = self._retuning.ask(trace, losses, params, subject=subject)
            answer = self._answer()
            self.large.display(FocalCurves(params, answer and (answer.p, answer.is_there)))
            self.shares.display(Shares.of(losses.histogram, params, losses.terms[0].examples.noun))
        elif mode is Mode.TERMS:
            self.large.display(self._grid(maps, self.textbook))
            self._show_sources("The whole loss", np.sum([each.shares * each.term.total for each in maps], axis=0))
        else:
            self._show_sources(f"The {self.map.term.title} term", self.map.shares)

    @remember_last
    def _grid(self, maps: list[LossMap], textbook: bool) -> TermGrid:
        photo, transform = self.workspace.photo, self.trace.transform
        assert photo is not None
        cards = (
            TermCard(
                each.term.title,
                kind_name(each.term, textbook),
                arithmetic.term_total(each.term, textbook),
                f"over {len(each.term.examples):,} {each.term.examples.noun}s",
                heat_image(np.sqrt(each.sums), 0, float(each.sums.max()) ** 0.5, 0.62),
                tuple((transform.to_photo(each.input_extent) / np.tile(transform.photo, 2)).tolist()),
            )
            for each in maps
        )
        rows = tuple(
            tuple(islice(cards, len(block.losses))) for block in self.model.architecture.blocks if block.losses
        )
        pixels = next((each for each in photo.previews[::-1] if each.shape[1] >= _THUMBNAIL), photo.previews[0])
        return TermGrid(rows, rgb_image(pixels), self.show_term)

    def _show_sources(self, title: str, parts: np.ndarray) -> None:
        names, shares = [*self._names(), "background"], parts / (parts.sum() or 1)
        order = np.argsort(-shares, kind="stable")[: min(_MOST_OBJECTS, np.count_nonzero(shares))]
        inks = [*[theme.POSITIVE] * (len(names) - 1), theme.NEGATIVE]
        self.bars.show_bars([Bar(names[each], shares[each], percent(shares[each]), inks[each]) for each in order])
        self.bars_title.setText(f"{title}, by the object behind it" if len(order) else "Nothing adds to this term")

    def _names(self) -> list[str]:
        objects = self.workspace.objects
        return np.array(objects.names, object)[self.losses.targets.rows].tolist() if objects and self.losses else []

    def follow(self) -> None:
        if self._clicked and self._clicked[0].term.examples.sources[self._clicked[1]] != self.selection.source:
            self._clicked = None

    @property
    def probed(self) -> int | None:
        """The costliest example under the pointer, or else the selection where the term has it, or the costliest."""
        if (laid := self.map) is None:
            return None
        if self.pointer is not None and (row := laid.worst_at(self.trace.transform.to_input(self.pointer))) is not None:
            return row
        if self._clicked and self._clicked[0] is laid:
            return self._clicked[1]
        examples = laid.term.examples
        own = np.flatnonzero(examples.sources == self.selection.source)
        rows = np.concatenate([own[examples.assignment[own] != IGNORED], laid.costliest[:1]])
        return int(rows[0]) if len(rows) else None

    def _answer(self) -> arithmetic.Answer | None:
        row = self.probed
        return None if self.map is None or row is None else arithmetic.main_answer(self.map.term, row)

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
        sketch.captions.colour_bar = ("loss, √ scale", 0, float(laid.sums.max()))
        noun, is_large = term.examples.noun, self.mode.index == Mode.PHOTO
        if is_large:
            self._draw_sources(sketch, laid, to_photo(self.losses.targets.input_boxes))
        if (row := self.probed) is None:
            return
        reference, ink = term.examples.input_boxes[row], theme.SELECTED.named(f"one {noun}" * is_large)
        if term.coder:
            predicted = to_photo(term.coder.decode(term.predicted[row], reference))
            sketch.boxes(predicted, theme.CANDIDATE.named("its box"))
        box = to_photo(reference)
        if noun != "point":
            sketch.boxes(box, ink)
        sketch.dots(centres(box), ink, 7)
        if is_large:
            sketch.label(centres(box) if noun == "point" else box, f"its loss: {term.values[row]:.3g}", ink, first=True)

    def _draw_sources(self, sketch: Sketch, laid: LossMap, boxes: np.ndarray) -> None:
        sketch.boxes(boxes, theme.TRUTH, 1.5)
        for target in np.argsort(-laid.shares[:-1])[:_MOST_TAGGED]:
            if laid.shares[target] >= 0.01:
                sketch.label(boxes[target], f"{percent(laid.shares[target])} of the loss", theme.TRUTH)
        marked = laid.term.examples if self._sampled else laid.term.examples[laid.costliest[:_COSTLIEST]]
        for ink, rows in ((theme.NEGATIVE, marked.assignment < 0), (theme.POSITIVE, marked.assignment >= 0)):
            name = f"{'drawn' if self._sampled else 'costliest'} {ink.name}s"
            spots = self.trace.transform.to_photo(centres(marked.input_boxes[rows]))
            sketch.dots(spots, ink.named(name), 3 if self._sampled else 5)

    def key_controls(self) -> list[QWidget | str]:
        if self.mode.index == Mode.TERMS:
            return [self.mode]
        return [self.mode, self.term if self.mode.index == Mode.PHOTO else self.gamma]

    def caption(self) -> str:
        losses, laid = self.losses, self.map
        if self.workspace.objects is None:
            return NO_LABELS + "its loss, which measures the model against them."
        if losses and losses.histogram and self.mode.index == Mode.FOCAL:
            histogram, noun = losses.histogram, losses.terms[0].examples.noun
            easy, objects = histogram.anchors[[Group.EASY_BACKGROUND, Group.FOREGROUND]]
            return (
                f"{easy:,} {noun}s here are easy background, scoring under {EASY_SCORE}, and {objects:,} are objects. "
                "Cross-entropy adds up all their small losses. Focal loss shrinks them, by (1 − p) to the power γ."
            )
        if laid and self.mode.index == Mode.PHOTO:
            return f"The {laid.term.title} term, where on the photo it arises. {description.summed_over(laid.term)}"
        return self.about

    def formula(self) -> Formula | None:
        losses, laid, row, names = self.losses, self.map, self.probed, self.model.class_names
        if losses and self.mode.index == Mode.TERMS:
            totals = [arithmetic.term_total(term, self.textbook) for term in losses.terms]
            return arithmetic.total([term.title for term in losses.terms], totals)
        if laid is None or row is None:
            return None
        if self.mode.index == Mode.FOCAL and (answer := self._answer()):
            noun, box = laid.term.examples.noun, self.trace.transform.to_photo(laid.term.examples.input_boxes[row])
            title = f"The marked {noun}, which should say “{'' if answer.is_there else 'not '}{names[answer.label]}”"
            return arithmetic.focal(
                answer, self.focal_params, Term(f"what this {noun} gives that answer", None, box), title
            )
        return arithmetic.example(laid.term, row, self.trace.transform, names, self.textbook)

    def describe(self) -> Markup:
        objects, losses, laid, row = self.workspace.objects, self.losses, self.map, self.probed
        if objects is None:
            return paragraph(self.caption())
        if losses is None or laid is None:
            return paragraph(self._summing.problem or "Working out the losses…")
        remark = note(text) if (text := left_out(objects, losses.targets)) else ""
        if self.mode.index == Mode.FOCAL and losses.histogram:
            return join(
                remark, paragraph(self.caption()), description.by_group(losses.histogram, laid.term, self.focal_params)
            )
        if self.mode.index == Mode.TERMS:
            return join(remark, *map(description.whole, losses.terms))
        example = "" if row is None else description.example(laid.term, row, self._names())
        return join(remark, example, description.whole(laid.term))
