"""The anchors of an RPN or of a one-stage head, built up step by step: one, k, the grid, the head, the labels."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.detectors.capabilities import HasConvHead
from detviz.ops.assignment import IouRule, Overlaps
from detviz.ops.boxes import centres, iou, sizes
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.memo import remember_last
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.anchors import words
from detviz.ui.stages.anchors.cells import Lattice, anchor_in_view, anchors_of_cell
from detviz.ui.stages.anchors.head import HeadDiagram, MapPicture
from detviz.ui.stages.anchors.labels import AnchorLabels, IouScale, iou_counts
from detviz.ui.stages.anchors.sheet import AnchorSheet
from detviz.ui.stages.base import StageView
from detviz.ui.stages.targets import NO_LABELS, targets_of
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, inked, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.steps import Steps
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_NAMES = ("One anchor", "k anchors", "The grid", "The head", "Training labels")
_ANCHOR = theme.SELECTED.named("anchor")
_OTHERS = theme.CANDIDATE.named("the cell's other anchors")


class AnchorStep(IntEnum):
    ONE, K, GRID, HEAD, LABELS = range(5)


class AnchorsView(StageView):
    hint = "Space plays the steps · hover a cell for its anchors · click to select one"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._is_rpn, rule = self.trace.region_head is not None, self.model.anchor_rule
        self._score_name = "objectness" if self._is_rpn else "class score"
        self.about = "Every cell of every level holds the same few reference boxes, its anchors. " + (
            "The RPN gives each an objectness score and four offsets."
            if self._is_rpn
            else "The head gives each a score for every class and four offsets."
        )
        self.anchor = 0
        """The one on show while the mouse is elsewhere."""
        self._clicked: int | None = None
        self._positive: int | None = None
        self.player = Steps(_NAMES if rule else _NAMES[:-1])
        self.player.stepped.connect(self._stepped)
        self.level = self.add_choice("Level", "Which map's anchors", [each.name for each in self.grid.levels])
        self.level.chosen.connect(self.go_to_level)
        names = ["Best of all", *self.model.class_names]
        self.scored_class = None if self._is_rpn else self.add_menu("Class", "Whose scores the map shows", names)
        low, high, self._best_rule = rule or IouRule(0.3, 0.7)
        tip = "An anchor that overlaps an object this much is positive"
        self.high = self.add_slider(Slider("Positive from", tip, 0, 1, high))
        tip = "An anchor that overlaps no object this much is negative"
        self.low = self.add_slider(Slider("Negative below", tip, 0, 1, low))
        self.high.moved.connect(lambda value: self.low.show_value(min(self.low.value, value)))
        self.low.moved.connect(lambda value: self.high.show_value(max(self.high.value, value)))
        self.figure = self.head = Diagram(520, 300)
        self.chart, self.bars, self.bars_title = Diagram(), Bars(name_width=62, column_width=170), live_label("heading")
        self.bars.picked.connect(
            lambda row: (self.go_to_level if self.step is AnchorStep.GRID else self._pick_slot)(row)
        )
        self._panels = QStackedWidget()
        self._panels.addWidget(self.chart)
        self._panels.addWidget(column(self.bars_title, (self.bars, 1), spacing=2))
        self.panel = column(self.player, (self._panels, 1))

    @property
    def step(self) -> AnchorStep:
        return AnchorStep(self.player.step)

    @property
    def dim(self) -> float:  # type: ignore[override]
        return (0.3, 0.35, 0.55, 0.0, 0.5)[self.step]

    @property
    def has_textbook(self) -> bool:  # type: ignore[override]
        return self.step in (AnchorStep.ONE, AnchorStep.HEAD)

    @property
    def probed(self) -> int:
        """Under the pointer, the cell's anchor that suits the step."""
        if self.pointer is None:
            return self.anchor
        anchors = self.grid.nearest(self.grid.cell(self.anchor).level, self.trace.transform.to_input(self.pointer))
        if self.step is AnchorStep.HEAD:
            return int(anchors[self._keys[anchors].argmax()])
        if labels := self.labels:
            return int(anchors[(labels.overlaps.best_iou[anchors] + (labels.assignment[anchors] >= 0)).argmax()])
        return int(anchors[self.grid.cell(self.anchor).slot])

    @property
    def labels(self) -> AnchorLabels | None:
        """On the step that shows them, and a photo that has objects."""
        if self.step is not AnchorStep.LABELS or (objects := self.workspace.objects) is None:
            return None
        rule = IouRule(self.low.value, self.high.value, self._best_rule)
        return self._labels(self._overlaps(self.dense, objects)[0], rule)

    @property
    def _label(self) -> int | None:
        return self.scored_class.index - 1 if self.scored_class and self.scored_class.index else None

    @property
    def _keys(self) -> np.ndarray:
        return self.dense.best_keys if self._label is None else self.dense.keys[:, self._label]

    @remember_last
    def _overlaps(self, dense: DenseOutput, objects: Objects) -> tuple[Overlaps, tuple[int, ...], np.ndarray]:
        boxes = targets_of(self.trace, objects).input_boxes
        overlaps = Overlaps.between(dense.grid.input_boxes, boxes)
        return overlaps, iou_counts(overlaps), boxes

    @property
    def _target_boxes(self) -> np.ndarray:
        objects = self.workspace.objects
        return np.zeros((0, 4)) if objects is None else self._overlaps(self.dense, objects)[2]

    @remember_last
    def _labels(self, overlaps: Overlaps, rule: IouRule) -> AnchorLabels:
        return AnchorLabels(self.grid, overlaps, rule)

    @remember_last
    def _score_map(self, dense: DenseOutput, level: int, _label: int | None) -> np.ndarray:
        return dense.class_scores(dense.grid.as_map(self._keys, level).max(axis=-1))

    @remember_last
    def _pictures(self, dense: DenseOutput, number: int, label: int | None, textbook: bool) -> tuple[MapPicture, ...]:
        level, k = dense.grid.levels[number], dense.grid.per_cell[number]
        shifts, cells = (
            np.abs(dense.grid.as_map(dense.offsets, number)).mean(axis=(2, 3)),
            "×{}×{}".format(*level.shape),
        )
        each = words.score_channels(dense, self._is_rpn, textbook)[1]
        features = heat_image(level.strength, level.strength.min(), level.strength.max())
        return (
            MapPicture(features, f"Feature map {level.name}", f"{len(level.features)}{cells}"),
            MapPicture(heat_image(self._score_map(dense, number, label), 0, 1), "Scores", f"{each * k}{cells}"),
            MapPicture(heat_image(shifts, 0, shifts.max()), "Offsets", f"{4 * k}{cells}"),
        )

    def follow(self) -> None:
        source = self.selection.source or 0
        self.anchor = source if source == self._clicked else anchor_in_view(self.grid, self.trace.transform, source)
        if source != self._clicked:
            self._turn_to_positive()

    def go_to_level(self, level: int) -> None:
        anchors = self.grid.nearest(level, centres(self.grid.input_boxes[self.anchor]))
        self.anchor = int(anchors[min(self.grid.cell(self.anchor).slot, len(anchors) - 1)])
        self.touched.emit()

    def _stepped(self) -> None:
        if self.anchor != self._clicked and self.anchor == self._positive:
            self.anchor = anchor_in_view(self.grid, self.trace.transform, self.anchor)
        self._turn_to_positive()
        self.touched.emit()

    def _turn_to_positive(self) -> None:
        """The labels open on the best anchor of the object that the anchor on show overlaps most."""
        if (labels := self.labels) and len(boxes := self._target_boxes):
            target = iou(boxes, self.grid.input_boxes[self.anchor]).argmax()
            self.anchor = self._positive = int(labels.overlaps.first_best[target])

    def _select(self, anchor: int) -> None:
        self.anchor = self._clicked = anchor
        self.workspace.select_source(anchor, self._label)

    def _pick_slot(self, slot: int) -> None:
        self._select(int(anchors_of_cell(self.grid, self.anchor)[slot]))

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        self._select(self.probed)

    def activate(self, target: str) -> None:
        if target == "selected":
            self._select(self.selection.source or 0)
        else:
            super().activate(target)

    def refresh(self) -> None:
        grid, step, anchor, labels = self.grid, self.step, self.probed, self.labels
        cell, anchors = grid.cell(anchor), anchors_of_cell(grid, anchor)
        self.level.show_index(cell.level)
        for slider in (self.high, self.low):
            slider.setVisible(step is AnchorStep.LABELS)
        if self.scored_class:
            self.scored_class.setVisible(step is AnchorStep.HEAD)
        self.shows = "both" if step is AnchorStep.HEAD else "photo"
        self._panels.setCurrentIndex(step in (AnchorStep.GRID, AnchorStep.HEAD))
        if step is AnchorStep.GRID:
            self.bars_title.setText("Finer levels have more anchors, and smaller ones")
            counts = enumerate(np.diff(grid.starts).tolist())
            self.bars.show_bars([Bar(grid.levels[at].name, n, f"{n:,}", _ink(at == cell.level)) for at, n in counts])
        elif step is AnchorStep.HEAD:
            self._show_head(anchor, anchors)
        elif labels and (objects := self.workspace.objects) is not None:
            bins, overlap = self._overlaps(self.dense, objects)[1], float(labels.overlaps.best_iou[anchor])
            self.chart.display(IouScale(bins, labels.counts, labels.rule, overlap))
        else:
            shapes = tuple(map(tuple, sizes(grid.input_boxes[anchors]).tolist()))
            self.chart.display(AnchorSheet(shapes, cell.slot, self._pick_slot))

    def _show_head(self, anchor: int, anchors: np.ndarray) -> None:
        cell, detector = self.grid.cell(anchor), self.detector
        layers = detector.conv_head(cell.level) if isinstance(detector, HasConvHead) else None
        features, scores, offsets = self._pictures(self.dense, cell.level, self._label, self.textbook)
        self.head.display(HeadDiagram(features, scores, offsets, layers, (cell.column, cell.row)))
        self.bars_title.setText(f"The marked cell's anchors, and their {self._score_name}")
        names = ("{:.0f}×{:.0f}".format(*size) for size in sizes(self.grid.input_boxes[anchors]))
        rows = zip(anchors, names, self.dense.class_scores(self._keys[anchors]).tolist(), strict=True)
        self.bars.show_bars([Bar(name, p, f"{p:.3f}", _ink(each == anchor)) for each, name, p in rows], high=1)

    def scenery(self) -> Callable[[Sketch], None] | None:
        if self.step is AnchorStep.HEAD:
            return None
        return Lattice(self.grid, self.trace.transform, self.grid.cell(self.anchor).level, self.step is AnchorStep.GRID)

    def draw(self, sketch: Sketch) -> None:
        grid, to_photo, step, anchor = self.grid, self.trace.transform.to_photo, self.step, self.probed
        number, box = grid.cell(anchor).level, to_photo(grid.input_boxes[anchor])
        level, photo = grid.levels[number], np.array([0, 0, *self.trace.transform.photo])
        if labels := self.labels:
            with clipped(sketch, photo):
                sketch.picture(labels.cells(number), to_photo(level.centred_extent))
            self._draw_labelled(sketch, labels, anchor)
            return
        if step is AnchorStep.HEAD:
            with clipped(sketch, photo):
                scores = self._score_map(self.dense, number, self._label)
                sketch.heat(scores, to_photo(level.centred_extent), self._score_name, (0, 1), 0.55)
            sketch.tagged(box, f"{self.dense.class_scores(self._keys[anchor]):.2f}", _ANCHOR.named(""))
            return
        if step is not AnchorStep.ONE:
            sketch.boxes(to_photo(grid.input_boxes[anchors_of_cell(grid, anchor)]), _OTHERS)
        if step is AnchorStep.GRID:
            sketch.captions.title = "{}: {}×{} cells, each with the same anchors".format(level.name, *level.shape)
        sketch.boxes(to_photo(grid.cell_box(anchor)), _ANCHOR.named(""), 1, fill=0.45)
        sketch.tagged(box, "{:.0f}×{:.0f}".format(*sizes(grid.input_boxes[anchor])), _ANCHOR, 2.5)
        sketch.dots(centres(box), _ANCHOR.named("its cell's centre"), 6)

    def _draw_labelled(self, sketch: Sketch, labels: AnchorLabels, anchor: int) -> None:
        to_photo, overlaps = self.trace.transform.to_photo, labels.overlaps
        for ink in (theme.POSITIVE.named("cell with a positive"), theme.IGNORED.named("with an ignored anchor")):
            sketch.captions.mention(ink, dot=True)
        if overlaps.best_iou[anchor] > 0:
            sketch.boxes(to_photo(self._target_boxes[overlaps.best_object[anchor]]), theme.TRUTH, 2)
        photo = self.trace.transform.to_input(np.array([0, 0, *self.trace.transform.photo]))
        for each in (anchor, *(labels.counter_examples(anchor, photo) if self.pointer is None else ())):
            ink, box = labels.ink(each), to_photo(self.grid.input_boxes[each])
            text = f"{ink.name}: IoU {overlaps.best_iou[each]:.2f}"
            sketch.tagged(box, text, ink.named(""), 3 if each == anchor else 2)

    def key_controls(self) -> list[QWidget | str]:
        return [self.player]

    def caption(self) -> str:
        cell = self.grid.cell(self.anchor)
        level, k = self.grid.levels[cell.level], self.grid.per_cell[cell.level]
        if self.step is AnchorStep.LABELS and self.workspace.objects is None:
            return NO_LABELS + "which anchors training would call positive."
        best = ", and so is each object's best" * bool(self._best_rule)
        return (
            f"An anchor is a fixed first guess at a box, centred on one cell of a feature map: here, {level.name}.",
            f"Objects come in many sizes and shapes, so a cell has k = {k} anchors, all with the same centre.",
            f"Every cell has the same {k} anchors, shown shrunk or as a dot. Together they cover the photo.",
            ("The region proposal network (RPN), a small head," if self._is_rpn else "A small convolutional head")
            + f" slides over the map. At each cell it gives each of the {k} anchors "
            + ("a score for “is an object here?”" if self._is_rpn else "a score for every class")
            + ", and four offsets that correct it.",
            f"In training an anchor is positive from IoU {self.high.value:.2f} with an object{best}. Under "
            f"{self.low.value:.2f} it is negative, as in all the clear cells. The rest are ignored.",
        )[self.step]

    def formula(self) -> Formula | None:
        grid, transform, anchor = self.grid, self.trace.transform, self.probed
        if (labels := self.labels) and len(self._target_boxes):
            return self._label_formula(labels, anchor)
        if self.step is AnchorStep.ONE:
            return words.one_anchor(grid, transform, anchor, self.textbook)
        if self.step is AnchorStep.HEAD:
            return words.outputs(self.dense, grid.cell(anchor).level, self._is_rpn, self.textbook)
        return (words.k_anchors if self.step is AnchorStep.K else words.all_anchors)(grid, transform, anchor)

    def _label_formula(self, labels: AnchorLabels, anchor: int) -> Formula:
        ink, overlap, to_photo = labels.ink(anchor), labels.overlaps.best_iou[anchor], self.trace.transform.to_photo
        first = Term("the anchor's area, in px²", ink, to_photo(self.grid.input_boxes[anchor]))
        true = to_photo(self._target_boxes[labels.overlaps.best_object[anchor]])
        low, high = (f"{limit:.2f}" for limit in labels.rule[:2])
        verdict = rf"\geq {high}" if overlap >= labels.rule.high else f"< {low if overlap < labels.rule.low else high}"
        remark = "No anchor fits this object better, so it is positive all the same."
        is_rescued = ink is theme.POSITIVE and overlap < labels.rule.high
        second = Term("the object's area, in px²", theme.TRUTH, true)
        return formulas.iou_formula(
            first, second, f"Anchor A is {ink.name} for object B", verdict, remark if is_rescued else ""
        )

    def describe(self) -> Markup:
        grid, dense, anchor, source = self.grid, self.dense, self.probed, self.selection.source
        cell, first = grid.cell(anchor), self.model.first_label if dense.uses_softmax else 0
        label = first + int(dense.keys[anchor, first:].argmax()) if self._label is None else self._label
        place = f"{grid.levels[cell.level].name}, cell ({cell.column}, {cell.row})"
        rows: list[tuple[str, object]] = [
            ("Place", f"{place}, anchor {cell.slot + 1} of {grid.per_cell[cell.level]}"),
            (
                "Objectness" if self._is_rpn else self.model.class_names[label],
                formulas.class_score(dense, anchor, label),
            ),
            ("Offsets", ", ".join(f"{offset:+z.2f}" for offset in dense.offsets[anchor])),
        ]
        if labels := self.labels:
            ink = labels.ink(anchor)
            rows.append(("Label", join(inked(ink, ink.name), f", best IoU {labels.overlaps.best_iou[anchor]:.2f}")))
        elsewhere = Markup()
        if source is not None and source != self.anchor:
            origin = link("selected", f"anchor {source:,} on {grid.levels[grid.cell(source).level].name}")
            elsewhere = note("The selected box grew from ", origin, ".")
        return join(paragraph(self.caption()), heading(f"Anchor {anchor:,}"), table(rows), elsewhere)


def _ink(is_chosen: bool) -> theme.Ink:
    return theme.SELECTED if is_chosen else theme.CANDIDATE
