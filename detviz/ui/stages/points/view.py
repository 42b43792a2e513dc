"""Points: what each predicts, what training asks of it, and what any centerness buys."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtWidgets import QCheckBox, QWidget

from detviz.detectors.capabilities import HasPointLabels, HasTwoHeads
from detviz.ops.boxes import centres, contains, iou
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.points import PointLabels, ranges_of
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.points import description
from detviz.ui.stages.points.charts import PointsPanel
from detviz.ui.stages.points.drawing import draw_centerness, draw_distances, place_of, predicted_box
from detviz.ui.stages.points.formulas import point_formula, range_formula
from detviz.ui.stages.points.heads import HeadsMode
from detviz.ui.stages.points.picks import PicksMode
from detviz.ui.stages.points.sides import SidesMode
from detviz.ui.stages.targets import NO_LABELS, left_out, targets_of
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.prose import Markup, join, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_MAPS, _POINTS, _LABELS, _RANKING, _CENTRE = "Maps", "Points", "Labels", "Ranking", "Centre"
_TIPS = {
    _MAPS: "the head's maps",
    _POINTS: "the points themselves",
    _LABELS: "their training labels",
    _RANKING: "the boxes with and without centerness",
    _CENTRE: "the true centerness inside a box",
}
_RANKINGS = ("with centerness", "without centerness")


def _point_labels(detector: HasPointLabels, trace: Trace, objects: Objects, textbook: bool, _: object) -> PointLabels:
    return detector.label_points(trace, targets_of(trace, objects), textbook)


def _both_rankings(replay: Replay, _progress: object) -> tuple[Detections, Detections]:
    """The detections with centerness and without."""
    first, second = (replay.trace.replay(replay.settings, after=replay, use_centerness=each) for each in (True, False))
    return first.detections, second.detections


class PointsView(StageView):
    hint = "Hover a point for its four distances · click to select it"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        centerness = self.model.parameters.get("use_centerness")
        self.about = "Each cell is a point that predicts class scores and its distances to a box's four sides." + (
            " Its centerness holds back the poor boxes of points near an edge." * bool(centerness)
        )
        has_sides = self.dense.side_logits is not None
        self.about += " Each distance is the mean of a distribution." * has_sides
        offered = {
            SidesMode: has_sides,
            PicksMode: self.model.alignment_rule is not None,
            HeadsMode: isinstance(self.detector, HasTwoHeads),
        }
        self.extras = {kind.name: kind(self) for kind, is_offered in offered.items() if is_offered}
        self._modes = [
            *([SidesMode.name, _MAPS] if has_sides else [_MAPS, _POINTS]),
            *(name for name in self.extras if name != SidesMode.name),
            *[_LABELS] * isinstance(self.detector, HasPointLabels),
            *[_RANKING, _CENTRE] * bool(centerness),
        ]
        tips = _TIPS | {name: extra.tip for name, extra in self.extras.items()}
        self.mode = self.add_choice("Show", "; or ".join(tips[mode] for mode in self._modes).capitalize(), self._modes)
        self.level = self.add_choice("Level", "Which level's points", [level.name for level in self.grid.levels])
        self.scored_class = self.add_menu(
            "Class", "Whose scores the maps show", ["Best of all", *self.model.class_names]
        )
        self.has_textbook = bool(centerness)
        self.centerness: QCheckBox | None = None
        if centerness:
            self.centerness = self.add_switch(
                centerness.title, centerness.tip, toggled=lambda checked: workspace.change(use_centerness=checked)
            )
        self.map = "confidence" if centerness else "class score"
        self.panel = self.plots = PointsPanel()
        for extra in self.extras.values():
            self.plots.addWidget(extra.panel)
        self.plots.maps.picked.connect(self._pick_map)
        self.plots.levels.picked.connect(self._pick_level)
        self.labels: PointLabels | None = None
        self.rankings: tuple[Detections, Detections] | None = None
        self._labelling = self.derive(workspace.network, _point_labels)
        self._ranking = self.derive(workspace.compute, _both_rankings)

    @property
    def _mode(self) -> str:
        return self._modes[self.mode.index]

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.0 if self._mode == _MAPS else 0.4

    def _pick_map(self, index: int) -> None:
        if self.centerness:
            self.map = list(self.maps)[index]
        else:
            self.level.show_index(index)
        self.mode.show_index(self._modes.index(_MAPS))
        self.touched.emit()

    def _pick_level(self, index: int) -> None:
        self.level.show_index(index)
        self.touched.emit()

    @remember_last
    def _maps(
        self, dense: DenseOutput, level: int, chosen: int, use_centerness: bool, textbook: bool
    ) -> dict[str, np.ndarray]:
        span, shape = dense.grid.span(level), dense.grid.levels[level].shape
        score = dense.class_scores((dense.keys[:, chosen - 1] if chosen else dense.best_keys)[span])
        maps = {"class score": score}
        if dense.centerness_logits is not None:
            centerness = dense.centerness(span)
            product = score * centerness if use_centerness else score
            maps |= {"centerness": centerness, "confidence": product if textbook else np.sqrt(product)}
        return {name: values.reshape(shape) for name, values in maps.items()}

    @remember_last
    def _level_maps(self, dense: DenseOutput, chosen: int) -> dict[str, np.ndarray]:
        scores = dense.class_scores(dense.keys[:, chosen - 1] if chosen else dense.best_keys)
        return {level.name: dense.grid.as_map(scores, index)[..., 0] for index, level in enumerate(dense.grid.levels)}

    @property
    def maps(self) -> dict[str, np.ndarray]:
        use_centerness = self.replay.settings.use_centerness
        return self._maps(self.dense, self.level.index, self.scored_class.index, use_centerness, self.textbook)

    def _confident(self) -> list[Detections]:
        """With centerness and without."""
        confidence = self.workspace.confidence
        return [found[: found.reaching(confidence)] for found in self.rankings or ()]

    def _probed(self) -> int:
        """The point under the pointer, or else the selection. Points that are drawn in bold come first."""
        if self.pointer is None:
            return self.selection.source or 0
        extra = self.extras.get(self._mode)
        bold = extra.bold if extra else self.labels.positives if self.labels else np.zeros(0, int)
        bold = np.concatenate([bold, *(found.sources for found in self._confident())])
        gaps = np.hypot(*(place_of(self.dense, bold) - self.pointer).T)
        gaps += 0.5 * self.reach * (self.dense.grid.level_of(bold) != self.level.index)
        if len(bold) and gaps.min() <= self.reach:
            return int(bold[gaps.argmin()])
        return int(self.dense.grid.nearest(self.level.index, self.trace.transform.to_input(self.pointer))[0])

    def _centred_box(self) -> np.ndarray:
        """In input pixels: the labelled object that the selection is on, or else the selection's own box."""
        own, objects = predicted_box(self.dense, self.selection.source or 0), self.workspace.objects
        boxes = self.trace.transform.to_input(objects.boxes) if objects else own[None]
        return boxes[iou(boxes, own).argmax()] if iou(boxes, own).any() else own

    def _label_of(self, point: int) -> int:
        if self.scored_class.index:
            return self.scored_class.index - 1
        if point == self.selection.source and self.selection.label is not None:
            return self.selection.label
        return self.model.first_label + int(self.dense.keys[point, self.model.first_label :].argmax())

    def follow(self) -> None:
        if self.selection.source is not None:
            self.level.show_index(self.dense.grid.cell(self.selection.source).level)

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        self.workspace.select_source(self._probed(), self._label_of(self._probed()))

    def refresh(self) -> None:
        mode = self._mode
        extra = self.extras.get(mode)
        self.scored_class.setVisible(mode not in (_LABELS, _CENTRE) and not extra)
        self.level.setVisible(not isinstance(extra, PicksMode))  # it shows all levels at once
        if self.centerness:
            self.centerness.setChecked(self.replay.settings.use_centerness)
        self.labels = None
        if extra:
            extra.ask()
            extra.refresh(self._probed(), self.level.index)
            self.plots.setCurrentWidget(extra.panel)
            return
        if mode == _LABELS and (objects := self.workspace.objects) is not None:
            subject = self.trace, objects
            self.labels = self._labelling.ask(self.detector, *subject, self.textbook, subject=subject)
        self.rankings = self._ranking.ask(self.replay, subject=self.trace) if mode == _RANKING else None
        if self.labels:
            self.plots.show_labels(self.dense, self.labels, self.level.index, self._probed())
        elif self.centerness:
            name = self.grid.levels[self.level.index].name
            self.plots.show_maps(self.maps, f"The head's maps on {name}", self.map if mode == _MAPS else "")
        else:
            name = self.grid.levels[self.level.index].name if mode == _MAPS else ""
            self.plots.show_maps(self._level_maps(self.dense, self.scored_class.index), "Class scores by level", name)

    def draw(self, sketch: Sketch) -> None:
        level, mode, point = self.grid.levels[self.level.index], self._mode, self._probed()
        if extra := self.extras.get(mode):
            extra.draw(sketch, point, self.level.index)
            return
        if mode == _CENTRE:
            draw_centerness(sketch, self.dense, box := self._centred_box())
            if contains(box, centres(self.grid.input_boxes[point])):
                draw_distances(sketch, self.dense, point, box, theme.CANDIDATE.named("true distances"))
            return
        if mode == _MAPS:
            # Squares are centred on their points. One more row and column let them reach the far edges.
            extent = self.trace.transform.to_photo(level.centred_extent + np.array([0, 0, *level.stride]))
            values = np.pad(self.maps[self.map], (0, 1), mode="edge")
            with clipped(sketch, np.array([0, 0, *self.trace.transform.photo])):
                sketch.heat(values, extent, f"{level.name} {self.map}", (0, 1), 0.65)
        elif mode == _RANKING:
            self._draw_rankings(sketch)
        elif self.labels:
            self._draw_labels(sketch, self.labels, point)
        else:
            places = place_of(self.dense, self.dense.grid.span(self.level.index))
            sketch.dots(places, theme.CANDIDATE.named(f"{len(places):,} points of {level.name}"), 4)
        if self.labels and (target := self.labels.assignment[point]) >= 0:
            box, ink = self.labels.targets.input_boxes[target], theme.SELECTED.named("")
            draw_distances(sketch, self.dense, point, box, ink)
        elif self.labels or (mode == _RANKING and self.pointer is None):
            sketch.dots(place_of(self.dense, point), theme.SELECTED.named("this point"), 8)
        else:
            box = predicted_box(self.dense, point)
            draw_distances(sketch, self.dense, point, box, theme.SELECTED.named("predicted distances"))

    def _draw_labels(self, sketch: Sketch, labels: PointLabels, point: int) -> None:
        grid, to_photo = self.dense.grid, self.trace.transform.to_photo
        span, name = grid.span(self.level.index), grid.levels[self.level.index].name
        sketch.dots(place_of(self.dense, span)[labels.assignment[span] < 0], theme.NEGATIVE, 3, 0.7)
        self.draw_objects(sketch)
        places, here = place_of(self.dense, labels.positives), grid.level_of(labels.positives) == self.level.index
        if np.count_nonzero(here) <= 400:
            ties = np.hstack([places, to_photo(centres(labels.true_boxes))])[here]
            sketch.lines(ties, theme.POSITIVE.named(""), 1, 0.7)
        sketch.dots(places[here], theme.POSITIVE.named(f"positive on {name}"), 7)
        sketch.dots(places[~here], theme.IGNORED.named("on another level"), 4)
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
            sketch.dots(place_of(self.dense, found.sources), ink, 7)
        for box, label, score in zip(used.boxes[:30], used.labels, used.scores, strict=False):
            sketch.label(box, f"{self.model.class_names[label]} {score:.2f}", in_use)

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.mode, self.centerness if self.centerness and self._mode == _RANKING else self.level]

    def caption(self) -> str:
        if self._mode == _LABELS:
            which = "Every point inside a box" if self.textbook else "A point near a box's centre"
            return (
                f"{which} is trained on it, if its largest distance to a side lies in its level's range. "
                "Where boxes overlap, the smallest wins."
            )
        if self._mode == _CENTRE:
            return (
                "Centerness is 1 in the middle of a box, and falls to 0 on its sides. "
                "Each point inside is trained to predict its own."
            )
        if self._mode == _RANKING:
            return (
                "Points near an object's edge give poor boxes. Centerness lowers their scores, "
                "so that NMS keeps a central point's box."
            )
        extra = self.extras.get(self._mode)
        return f"{extra.tip[0].upper()}{extra.tip[1:]}. {self.about}" if extra else self.about

    def formula(self) -> Formula | None:
        point = self._probed()
        if self._mode in self.extras:
            return None
        if self._mode == _CENTRE:
            return point_formula(self.replay, point, None, self._centred_box(), self.textbook)
        if self.labels and (target := self.labels.assignment[point]) >= 0:
            return range_formula(self.dense, point, self.labels.targets.input_boxes[target])
        return point_formula(self.replay, point, self._label_of(point), predicted_box(self.dense, point), self.textbook)

    def describe(self) -> Markup:
        point, objects = self._probed(), self.workspace.objects
        prediction = description.prediction(self.replay, self.dense, point, self._label_of(point))
        if extra := self.extras.get(self._mode):
            return extra.describe(point, prediction)
        if self._mode == _RANKING and self.rankings:
            return join(
                description.rankings(self.dense, self._confident(), objects, self.workspace.confidence), prediction
            )
        if self._mode != _LABELS:
            return prediction
        if objects is None:
            return join(paragraph(NO_LABELS, "which points are trained on which object."), prediction)
        if self.labels is None:
            return join(paragraph(self._labelling.problem or "Assigning the points…"), prediction)
        remark = left_out(objects, self.labels.targets)
        return join(description.training_label(self.dense, self.labels, objects, point), note(remark) if remark else "")
