"""FCOS's points: what each predicts, what training asks of it, and what centerness buys."""

import numpy as np

from detviz.ops.boxes import centres
from detviz.ops.coding import sigmoid
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.memo import remember_last
from detviz.pipeline.points import PointLabels, both_rankings, predicted_centerness, ranges_of
from detviz.pipeline.rules import FcosRules
from detviz.pipeline.sieve import Detections
from detviz.pipeline.trace import OneStageTrace
from detviz.ui import theme
from detviz.ui.stages import points_prose as prose
from detviz.ui.stages.base import StageView
from detviz.ui.stages.errands import NO_LABELS, Errand, detector_of, left_out, rules_of, targets_of
from detviz.ui.stages.points_panel import MAP_NAMES, PointsPanel
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.prose import Markup, join, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_MAPS, _POINTS, _LABELS, _RANKING = range(4)
_RANKINGS = ("with centerness", "without centerness")


class PointsView(StageView):
    about = (
        "Each cell is a point that predicts class scores and its distances to a box's four sides. "
        "Its centerness holds back the poor boxes of points near an edge."
    )
    hint = "Hover a point for its four distances · click to select it"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        tip = "The head's maps, the points themselves, their training labels, or the boxes with and without centerness"
        self.mode = self.add_choice("Show", tip, ["Maps", "Points", "Labels", "Ranking"])
        self.level = self.add_choice("Level", "Which level's points", [level.name for level in self.trace.levels])
        self.scored_class = self.add_menu(
            "Class", "Whose scores the maps show", ["Best of all", *self.model.class_names]
        )
        tip = "The model trains only the points near an object's centre; the textbook trains all inside it"
        self.rule = self.add_choice("Positives", tip, ["Near centre", "Textbook"])
        self.centerness = self.add_switch(
            "Rank with centerness",
            "Off, boxes are ranked by class score alone, in every stage and in the precision-recall curve",
            toggled=lambda checked: workspace.change(use_centerness=checked),
        )
        self.map = len(MAP_NAMES) - 1
        self.panel = self.plots = PointsPanel()
        self.plots.maps.picked.connect(self._pick_map)
        self.plots.levels.picked.connect(self._pick_level)
        self.labels: PointLabels | None = None
        self.rankings: tuple[Detections, Detections] | None = None
        self._labelling: Errand[PointLabels] = Errand(self, workspace.network)
        self._ranking: Errand[tuple[Detections, Detections]] = Errand(self, workspace.sums)

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.0 if self.mode.index == _MAPS else 0.4

    def _place(self, points: np.ndarray | slice | int) -> np.ndarray:
        return self.trace.frame.to_photo(centres(self.dense.grid.input_boxes[points]))

    def _pick_map(self, index: int) -> None:
        self.map = index
        self.mode.show_index(_MAPS)
        self.touched.emit()

    def _pick_level(self, index: int) -> None:
        self.level.show_index(index)
        self.touched.emit()

    @remember_last
    def _maps(self, dense: DenseOutput, level: int, chosen: int, use_centerness: bool) -> list[np.ndarray]:
        logits = dense.logits[:, chosen - 1] if chosen else dense.best_logits
        span, shape = dense.grid.span(level), dense.grid.levels[level].shape
        score, centerness = sigmoid(logits[span]), predicted_centerness(dense, span)
        confidence = np.sqrt(score * centerness if use_centerness else score)
        return [values.reshape(shape) for values in (score, centerness, confidence)]

    @property
    def maps(self) -> list[np.ndarray]:
        return self._maps(self.dense, self.level.index, self.scored_class.index, self.replay.settings.use_centerness)

    def _confident(self) -> list[Detections]:
        """With centerness and without."""
        confidence = self.workspace.confidence
        return [found[: found.reaching(confidence)] for found in self.rankings or ()]

    def _probed(self) -> int:
        """The point under the pointer, or else the selection. Points that are drawn in bold come first."""
        if self.pointer is None:
            return self.selection.source or 0
        bold = self.labels.positives if self.labels else np.zeros(0, int)
        bold = np.concatenate([bold, *(found.sources for found in self._confident())])
        gaps = np.hypot(*(self._place(bold) - self.pointer).T)
        gaps += 0.5 * self.reach * (self.dense.grid.level_of(bold) != self.level.index)
        if len(bold) and gaps.min() <= self.reach:
            return int(bold[gaps.argmin()])
        return int(self.dense.grid.nearest(self.level.index, self.trace.frame.to_input(self.pointer))[0])

    def _label_of(self, point: int) -> int:
        if self.scored_class.index:
            return self.scored_class.index - 1
        if point == self.selection.source and self.selection.label is not None:
            return self.selection.label
        return int(self.dense.logits[point].argmax())

    def reads(self) -> tuple[object, ...]:
        return super().reads() if self.mode.index == _RANKING else (self.replay,)

    def follow(self) -> None:
        if self.selection.source is not None:
            self.level.show_index(self.dense.grid.cell(self.selection.source).level)

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        self.workspace.select_source(self._probed(), self._label_of(self._probed()))

    def _ask_labels(self) -> PointLabels | None:
        trace, grid, objects, textbook = self.trace, self.dense.grid, self.workspace.objects, self.rule.index
        if objects is None:
            return None
        detector = detector_of(self)

        def assign(_: object) -> PointLabels:
            rules = rules_of(detector)
            assert isinstance(rules, FcosRules)
            return PointLabels.assign(grid, targets_of(trace, objects), np.inf if textbook else rules.radius)

        return self._labelling.ask((trace, objects), textbook, assign)

    def _ask_rankings(self) -> tuple[Detections, Detections] | None:
        trace, settings = self.trace, self.replay.settings
        assert isinstance(trace, OneStageTrace)
        return self._ranking.ask(trace, settings, lambda _: both_rankings(trace, settings))

    def refresh(self) -> None:
        mode = self.mode.index
        self.scored_class.setVisible(mode != _LABELS)
        self.rule.setVisible(mode == _LABELS)
        self.centerness.setChecked(self.replay.settings.use_centerness)
        self.labels = self._ask_labels() if mode == _LABELS else None
        self.rankings = self._ask_rankings() if mode == _RANKING else None
        if self.labels:
            self.plots.show_labels(self.dense, self.labels, self.level.index, self._probed())
        else:
            self.plots.show_maps(self.maps, self.trace.levels[self.level.index].name, self.map if mode == _MAPS else -1)

    def draw(self, sketch: Sketch) -> None:
        level, mode, point = self.trace.levels[self.level.index], self.mode.index, self._probed()
        if mode == _MAPS:
            # Points stand on their cells' corners, so squares are centred there, and the last ones reach the far edges.
            extent = self.trace.frame.to_photo(level.input_extent + np.outer([-0.5, 0.5], level.stride).ravel())
            values = np.pad(self.maps[self.map], (0, 1), mode="edge")
            with clipped(sketch, np.array([0, 0, *self.trace.frame.photo])):
                sketch.heat(values, extent, f"{level.name} {MAP_NAMES[self.map]}", (0, 1), 0.65)
        elif mode == _RANKING:
            self._draw_rankings(sketch)
        elif self.labels:
            self._draw_labels(sketch, self.labels, point)
        else:
            places = self._place(self.dense.grid.span(self.level.index))
            sketch.dots(places, theme.CANDIDATE.named(f"{len(places):,} points of {level.name}"), 4)
        if self.labels and (target := self.labels.assignment[point]) >= 0:
            box, ink = self.labels.targets.input_boxes[target], theme.SELECTED.named("true distances")
            self._draw_distances(sketch, point, box, ink)
        elif self.labels or (mode == _RANKING and self.pointer is None):
            sketch.dots(self._place(point), theme.SELECTED.named("this point"), 8)
        else:
            box = self.dense.coder.decode(self.dense.offsets[point], self.dense.grid.input_boxes[point])
            self._draw_distances(sketch, point, box, theme.SELECTED.named("predicted distances"))

    def _draw_distances(self, sketch: Sketch, point: int, input_box: np.ndarray, ink: theme.Ink) -> None:
        place, box = self._place(point), self.trace.frame.to_photo(input_box)
        sketch.boxes(box, ink, 1.5, 0.9)
        for side, (name, length) in enumerate(zip("LTRB", prose.distances(self.dense, point, input_box), strict=True)):
            end = place.copy()
            end[side % 2] = box[side]
            sketch.arrow(place, end, ink)
            sketch.label((place + 2 * end) / 3 - [0, 3 / sketch.scale], f"{name} {length:.0f}", ink, first=True)
        sketch.dots(place, ink, 8)

    def _draw_labels(self, sketch: Sketch, labels: PointLabels, point: int) -> None:
        grid, to_photo = self.dense.grid, self.trace.frame.to_photo
        span, name = grid.span(self.level.index), grid.levels[self.level.index].name
        sketch.dots(self._place(span)[labels.assignment[span] < 0], theme.NEGATIVE, 4, 0.8)
        self.draw_objects(sketch, named=len(labels.targets) <= 30)
        places, here = self._place(labels.positives), grid.level_of(labels.positives) == self.level.index
        if np.count_nonzero(here) <= 400:
            ties = np.hstack([places, to_photo(centres(labels.true_boxes))])[here]
            sketch.lines(ties, theme.POSITIVE.named("to its box's centre" if len(ties) else ""), 1, 0.7)
        sketch.dots(places[~here], theme.POSITIVE.named("positive on another level"), 3, 0.8)
        sketch.dots(places[here], theme.POSITIVE.named(f"positive on {name}"), 7)
        level, centre = grid.cell(point).level, np.tile(centres(grid.input_boxes[point]), 2)
        for reach, text in zip(ranges_of(grid)[level], ("must reach past", "must stay within"), strict=True):
            if 0 < reach < np.inf:
                square, ink = (
                    to_photo(centre + np.array([-1, -1, 1, 1]) * reach),
                    theme.CANDIDATE.named("its range", True),
                )
                sketch.boxes(square, ink, 1.5)
                sketch.label(square, f"a box {text} {reach:.0f}", ink)

    def _draw_rankings(self, sketch: Sketch) -> None:
        self.draw_objects(sketch)
        if not (confident := self._confident()):
            return
        order = 1 if self.replay.settings.use_centerness else -1
        (used, other), (name, other_name) = confident[::order], _RANKINGS[::order]
        in_use = theme.CANDIDATE.named(f"ranked {name}")
        for found, ink, width in ((other, theme.SUPPRESSED.named(other_name), 1.5), (used, in_use, 2)):
            sketch.boxes(found.boxes, ink, width)
            sketch.dots(self._place(found.sources), ink, 7)
        for box, label, score in zip(used.boxes[:30], used.labels, used.scores, strict=False):
            sketch.label(box, f"{self.model.class_names[label]} {score:.2f}", in_use)

    def describe(self) -> Markup:
        point, objects = self._probed(), self.workspace.objects
        prediction = prose.prediction(self.replay, self.dense, point, self._label_of(point))
        if self.mode.index == _RANKING and self.rankings:
            return join(prose.rankings(self.dense, self._confident(), objects, self.workspace.confidence), prediction)
        if self.mode.index != _LABELS:
            return prediction
        if objects is None:
            return join(paragraph(NO_LABELS, "which points are trained on which object."), prediction)
        if self.labels is None:
            return join(paragraph(self._labelling.problem or "Assigning the points…"), prediction)
        remark = left_out(objects, self.labels.targets)
        return join(prose.training_label(self.dense, self.labels, objects, point), note(remark) if remark else "")
