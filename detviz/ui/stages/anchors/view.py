"""The anchors of an RPN or of a one-stage head: their scores, their geometry and their training labels."""

import numpy as np

from detviz.ops.assignment import IGNORED, NEGATIVE, IouRule, Overlaps
from detviz.ops.boxes import area, centres, sizes
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.memo import remember_last
from detviz.pipeline.priors import PriorGrid
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.targets import targets_of
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, inked, join, note, paragraph, strong, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_SCORES, _BOXES, _LABELS = range(3)
_ANCHOR = theme.CANDIDATE.named("anchors of the cell")


def _classes(values: np.ndarray, tolerance: float = 0.09) -> np.ndarray:
    """Number values from 1, smallest first. Anchors are rounded, so values within the tolerance are the same."""
    order = np.argsort(values)
    return np.cumsum(np.diff(np.log(values[order]), prepend=-np.inf) > tolerance)[np.argsort(order)]


def _shape_name(ratio: float) -> str:
    return f"1:{ratio:.2g}" if ratio >= 0.98 else f"{1 / ratio:.2g}:1"


def _levels_are_alike(grid: PriorGrid) -> bool:
    """Whether every level has the same shapes of anchor, give or take their rounding."""
    if len(set(grid.per_cell)) > 1:
        return False
    width, height = sizes(grid.input_boxes[grid.starts[:-1, None] + np.arange(grid.per_cell[0])]).T
    return bool(np.ptp(np.log(height / width), axis=1).max() < 0.3)


class AnchorsView(StageView):
    hint = "Hover a cell for its anchors · click to select its best"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        grid = self.dense.grid
        self._is_rpn = self.replay.proposals is not None
        self._score_name = "objectness" if self._is_rpn else "class score"
        self.about = "Every cell of every level holds the same few reference boxes, its anchors. " + (
            "The RPN gives each an objectness score and four offsets."
            if self._is_rpn
            else "The head gives each a score for every class and four offsets."
        )
        tip = "The best score in each cell, every anchor's outline, or the label that training gives each anchor"
        self.mode = self.add_choice("Show", tip, ["Scores", "Anchors", *["Labels"] * bool(self.model.anchor_rule)])
        self.level = self.add_choice(
            "Level", "Which pyramid level's anchors", [*(each.name for each in grid.levels), "All"]
        )
        width, height = sizes(grid.input_boxes[grid.span(len(grid.levels) - 1)][: grid.per_cell[-1]]).T
        self._size_of, self._shape_of = _classes(np.sqrt(width * height)), _classes(height / width)
        sides = [np.sqrt(width * height)[self._size_of == size].mean() for size in np.unique(self._size_of)]
        shapes = [(height / width)[self._shape_of == shape].mean() for shape in np.unique(self._shape_of)]
        size_names = [f"×{side / sides[0]:.2g}" for side in sides]
        self.size = self.add_choice(
            "Size", "Only anchors of one size, relative to the level's smallest", ["All", *size_names]
        )
        self.shape = self.add_choice("Shape", "Only anchors of one width:height", ["All", *map(_shape_name, shapes)])
        if not _levels_are_alike(grid):  # one size or shape would then stand for different anchors on each level
            self.size.hide()
            self.shape.hide()
        names = ["Best of all", *self.model.class_names]
        self.scored_class = None if self._is_rpn else self.add_menu("Class", "Whose scores the map shows", names)
        low, high, self._best_rule = self.model.anchor_rule or IouRule(0.3, 0.7)
        self.high = self.add_slider(
            Slider("Positive from", "An anchor that overlaps an object this much is positive", 0, 1, high)
        )
        self.low = self.add_slider(
            Slider("Negative below", "An anchor that overlaps no object this much is negative", 0, 1, low)
        )
        self.high.moved.connect(lambda value: self.low.show_value(min(self.low.value, value)))
        self.low.moved.connect(lambda value: self.high.show_value(max(self.high.value, value)))
        self.bars, self.bars_title = Bars(name_width=62), live_label("heading")
        self.bars.picked.connect(lambda index: workspace.select_source(int(self._cell_anchors()[index])))
        self.panel = column(self.bars_title, (self.bars, 1))

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.0 if self.mode.index == _SCORES else 0.45

    @property
    def _all_levels(self) -> bool:
        return self.level.index == len(self.dense.grid.levels)

    @property
    def _level(self) -> int:
        """The level that the pointer probes."""
        return self.dense.grid.cell(self.selection.source or 0).level if self._all_levels else self.level.index

    def _slots(self, level: int) -> np.ndarray:
        """Which of a cell's k anchors pass the filters."""
        if not (self.size.index or self.shape.index):
            return np.arange(self.grid.per_cell[level])
        of_size = (self._size_of == self.size.index) | (self.size.index == 0)
        return np.flatnonzero(of_size & ((self._shape_of == self.shape.index) | (self.shape.index == 0)))

    def _keys(self) -> np.ndarray:
        chosen = self.scored_class.index if self.scored_class else 0
        return self.dense.keys[:, chosen - 1] if chosen else self.dense.best_keys

    def _cell_anchors(self) -> np.ndarray:
        """Those of the cell under the pointer, or else of the selection's."""
        grid, level = self.dense.grid, self._level
        if self.pointer is None:
            centre = centres(grid.input_boxes[self.selection.source or 0])
        else:  # the centre of the anchors of the cell that the pointer is in
            maps = grid.levels[level]
            centre = maps.to_input(self.trace.transform.to_input(self.pointer) / maps.stride - 0.5)
        return grid.nearest(level, centre)[self._slots(level)]

    def _probed(self) -> int | None:
        anchors = self._cell_anchors()
        if self.pointer is None or not len(anchors):
            return self.selection.source
        return int(anchors[self._keys()[anchors].argmax()])

    @remember_last
    def _filtered(self, dense: DenseOutput, level: int, _filters: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        levels = range(len(dense.grid.levels)) if self._all_levels else [level]
        numbers = np.arange(len(dense.grid))
        anchors = np.concatenate([dense.grid.as_map(numbers, each)[..., self._slots(each)].ravel() for each in levels])
        return anchors, dense.grid.input_boxes[anchors]

    @remember_last
    def _overlaps(self, dense: DenseOutput, objects: Objects) -> Overlaps:
        return Overlaps.between(dense.grid.input_boxes, targets_of(self.trace, objects).input_boxes)

    @remember_last
    def _assigned(self, overlaps: Overlaps, low: float, high: float) -> np.ndarray:
        return overlaps.assign(low, high, self._best_rule)

    def _assignment(self) -> np.ndarray | None:
        objects = self.workspace.objects
        if objects is None or self.mode.index != _LABELS:
            return None
        return self._assigned(self._overlaps(self.dense, objects), self.low.value, self.high.value)

    def follow(self) -> None:
        if self.selection.source is not None and not self._all_levels:
            self.level.show_index(self.dense.grid.cell(self.selection.source).level)

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        if (anchor := self._probed()) is not None:
            self.workspace.select_source(
                anchor, self.scored_class.index - 1 if self.scored_class and self.scored_class.index else None
            )

    def refresh(self) -> None:
        for slider in (self.high, self.low):
            slider.setVisible(self.mode.index == _LABELS)
        anchors, probed = self._cell_anchors(), self._probed()
        bars = []
        for anchor, score in zip(anchors, self.dense.class_scores(self._keys()[anchors]), strict=True):
            name = "{:.0f}×{:.0f}".format(*sizes(self.dense.grid.input_boxes[anchor]))
            bars.append(Bar(name, float(score), f"{score:.3f}", theme.SELECTED if anchor == probed else _ANCHOR))
        self.bars.show_bars(bars, high=1)
        self.bars_title.setText(f"This cell's anchors, in input pixels, and their {self._score_name}")

    def draw(self, sketch: Sketch) -> None:
        grid, to_photo, slots = self.dense.grid, self.trace.transform.to_photo, self._slots(self._level)
        level = grid.levels[self._level]
        if self.mode.index == _SCORES and len(slots):
            best = self.dense.class_scores(grid.as_map(self._keys(), self._level)[..., slots].max(axis=-1))
            sketch.heat(best, to_photo(level.input_extent), f"{level.name} {self._score_name}", (0, 1), 0.6)
        elif self.mode.index != _SCORES:
            self._draw_crowd(sketch, *self._filtered(self.dense, self.level.index, (self.size.index, self.shape.index)))
        anchors = self._cell_anchors()
        boxes = to_photo(grid.input_boxes[anchors])
        if self._assignment() is None or self.pointer is not None:
            sketch.boxes(boxes, _ANCHOR, 1.5)
        if (probed := self._probed()) is not None:
            box = to_photo(grid.input_boxes[probed])
            ink = theme.SELECTED if probed == self.selection.source else theme.SELECTED.named("the best of them")
            sketch.tagged(box, f"{self._score_name} {self.dense.class_scores(self._keys()[probed]):.2f}", ink)
            sketch.boxes(to_photo(grid.cell_box(probed)), ink.named("its cell", dashed=True), 1.5)
            sketch.dots(centres(box), ink)

    def _draw_crowd(self, sketch: Sketch, anchors: np.ndarray, input_boxes: np.ndarray) -> None:
        to_photo, assignment = self.trace.transform.to_photo, self._assignment()
        if assignment is None:
            opacity = float(np.clip(round(3 / np.sqrt(len(anchors) + 1), 3), 0.01, 0.4))
            origin, units = to_photo(np.zeros(2)), self.trace.transform.lengths_to_photo(np.ones(2))
            sketch.crowd(input_boxes, theme.CANDIDATE.named(f"{len(anchors):,} anchors"), opacity, units, origin)
            return
        labels, grid = assignment[anchors], self.dense.grid
        cells = grid.as_map(assignment, self._level)[..., self._slots(self._level)]
        spots = grid.levels[self._level].to_input(np.argwhere((cells == NEGATIVE).all(axis=-1))[:, ::-1])
        sketch.dots(to_photo(spots), theme.NEGATIVE.named("cell of negatives only"), 4)
        sketch.boxes(to_photo(input_boxes[labels == IGNORED]), theme.IGNORED, 1, 0.3)
        sketch.boxes(to_photo(input_boxes[labels >= 0]), theme.POSITIVE, 1.5, 0.95)
        self.draw_objects(sketch)

    def describe(self) -> Markup:
        return join(self._describe_labels(), self._describe_anchor(), self._describe_head())

    def _describe_labels(self) -> Markup:
        if self.mode.index != _LABELS:
            return Markup()
        if (assignment := self._assignment()) is None:
            return paragraph("This photo has no labels, so its anchors have none.")
        ignored, negative = np.count_nonzero(assignment == IGNORED), np.count_nonzero(assignment == NEGATIVE)
        positive = len(assignment) - ignored - negative
        counts = [
            (
                inked(theme.POSITIVE, "Positive"),
                strong(f"{positive:,}"),
                f"IoU ≥ {self.high.value:.2f}, or an object's best",
            ),
            (inked(theme.IGNORED, "Ignored"), strong(f"{ignored:,}"), "between the two"),
            (inked(theme.NEGATIVE, "Negative"), strong(f"{negative:,}"), f"IoU < {self.low.value:.2f}"),
        ]
        return join(heading("Training labels, over all levels"), table(counts))

    def _describe_anchor(self) -> Markup:
        if (anchor := self._probed()) is None:
            return Markup()
        grid = self.dense.grid
        cell, box = grid.cell(anchor), grid.input_boxes[anchor]
        chosen = self.scored_class.index if self.scored_class else 0
        first = self.model.first_label if self.dense.uses_softmax else 0
        label = chosen - 1 if chosen else first + int(self.dense.keys[anchor, first:].argmax())
        level, (x, y), (width, height) = grid.levels[cell.level], centres(box), sizes(box)
        k, middle = grid.per_cell[cell.level], centres(grid.cell_box(anchor))
        textbook = f"; textbook: mid-cell, ({middle[0]:.0f}, {middle[1]:.0f})" * (level.centre != 0.5)
        rows: list[tuple[str, object]] = [
            (
                "Place",
                f"{level.name}, cell ({cell.column}, {cell.row}), anchor {cell.slot + 1} of {k}",
            ),
            ("Size", f"{width:.0f}×{height:.0f} input px, √area {np.sqrt(area(box)):.0f}"),
            ("Centre", f"({x:.0f}, {y:.0f}){textbook}"),
            (self._score_name.capitalize(), formulas.class_score(self.dense, anchor, label)),
            ("Offsets", ", ".join(f"{offset:+.2f}" for offset in self.dense.offsets[anchor])),
        ]
        if (assignment := self._assignment()) is not None and self.workspace.objects is not None:
            kind = {NEGATIVE: theme.NEGATIVE, IGNORED: theme.IGNORED}.get(assignment[anchor], theme.POSITIVE)
            best = self._overlaps(self.dense, self.workspace.objects).best_iou[anchor]
            rows.append(("Label", join(inked(kind, kind.name), f", best IoU {best:.2f}")))
        return join(heading(f"Anchor {anchor:,}"), table(rows))

    def _describe_head(self) -> Markup:
        grid, classes = self.dense.grid, self.dense.logits.shape[1]
        k, (rows, columns) = grid.per_cell[self._level], grid.levels[self._level].shape
        scores, remark = (
            f"{k * classes}×{rows}×{columns}",
            "A softmax follows, with the background as one of the classes.",
        )
        if not self.dense.uses_softmax:
            scores += f"; textbook: {k * (classes + 1)}×{rows}×{columns}"
            remark = "The textbook adds a background score and takes a softmax; this model takes sigmoids."
        shapes = [("Scores", scores), ("Offsets", f"{4 * k}×{rows}×{columns}")]
        return join(
            heading(f"The head's output on {grid.levels[self._level].name}, k = {k}"), table(shapes), note(remark)
        )
