"""Queries: where each looks, how its box and score grow layer by layer, and which object training gives it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.detectors.capabilities import HasQueryMatching
from detviz.ops.boxes import centres
from detviz.pipeline.hungarian import QueryMatching
from detviz.pipeline.queries import QueryOutput, Sampling
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.queries import description
from detviz.ui.stages.queries.cost_table import CostTable
from detviz.ui.stages.queries.layer_sheet import LayerSheet, SheetSubject
from detviz.ui.stages.queries.looks import draw_looks
from detviz.ui.stages.targets import NO_LABELS, left_out, targets_of
from detviz.ui.widgets.formula import Formula, Term, bracketed, words, worked
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, join, note, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects
from detviz.workspace.workspace import Workspace

_LOOKS, _ALL, _MATCHING = range(3)
_HINTS = (
    "Click a box for its query · Space plays the layers",
    "Click a dot or a box for its query · Space plays the layers",
    "Click an object or a cost · Space plays the layers, each of which is matched anew",
)
_CONFIDENT = theme.CANDIDATE.named("confident query")
_OTHER = theme.SUPPRESSED.named("the other queries")
_MATCHED = theme.POSITIVE.named("its query")
_MOST_TAGGED = 6  # with more objects, only the selected one and the one under the pointer get a tag


def _match_every_layer(
    detector: HasQueryMatching, trace: Trace, objects: Objects, _progress: object
) -> list[QueryMatching]:
    assert trace.queries is not None
    return [detector.match_queries(layer, targets_of(trace, objects)) for layer in trace.queries.layers]


class QueriesView(StageView):
    about = "Each query looks at the photo, layer after layer, and answers with one box."

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        looks = self._layers[-1].looks
        modes = ["Samples" if isinstance(looks, Sampling) else "Attention", "Boxes"]
        tip = "Where the selected query looks; or every query's box"
        if isinstance(self.detector, HasQueryMatching):
            self.about += " Training matches each object with one query only, so there is no NMS."
            modes.append("Matching")
            tip += "; or the query that training gives each object"
        self.mode = self.add_choice("Show", tip, modes, _LOOKS if looks else _ALL)
        heads = ["Mean of all", *(f"Head {head + 1}" for head in range(looks.heads if looks else 0))]
        self.head = self.add_menu("Heads", "Each head of the attention looks somewhere else", heads)
        self.player, self.sheet, self.costs = Player(), LayerSheet(), CostTable()
        self.player.slider.setMinimum(1)
        self.player.show_step(len(self._layers), len(self._layers))
        self.player.stepped.connect(self.touched)
        self.sheet.picked.connect(lambda index: self.player.go(index + 1))
        self.costs.picked.connect(self._pick_pair)
        self._figures = QStackedWidget()
        self._figures.addWidget(self.sheet)
        self._figures.addWidget(self.costs)
        self.panel = column(self.player, (self._figures, 1), spacing=4)
        self.matching: QueryMatching | None = None
        self._matchings = self.derive(workspace.compute, _match_every_layer)

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.4 if self.mode.index == _LOOKS else 0.35

    @property
    def _layers(self) -> tuple[QueryOutput, ...]:
        assert self.trace.queries is not None
        return self.trace.queries.layers

    @property
    def _index(self) -> int:
        return self.player.step - 1

    @property
    def _layer(self) -> QueryOutput:
        return self._layers[self._index]

    @property
    def _query(self) -> int:
        return self.selection.source or 0

    @property
    def _label(self) -> int:
        return self.selection.label or 0

    @property
    def _head(self) -> int | None:
        return self.head.index - 1 if self.head.index else None

    def _boxes(self) -> np.ndarray:
        return self._layer.moved_priors.boxes

    def _is_confident(self) -> np.ndarray:
        return self._layer.class_scores(self._layer.best_keys) >= self.workspace.confidence

    def _tag(self, query: int) -> str:
        label = self._label if query == self._query else int(self._layer.keys[query].argmax())
        return f"{self.model.class_names[label]} {self._layer.class_scores(self._layer.keys[query, label]):.2f}"

    # The matching

    def _ask_matching(self) -> QueryMatching | None:
        subject = self.trace, self.workspace.objects
        matchings = None if subject[1] is None else self._matchings.ask(self.detector, *subject, subject=subject)
        return matchings[self._index] if matchings else None

    def _target(self, matching: QueryMatching) -> int:
        """The selected object, or else the query's own, or else the one that it costs least with."""
        if len(places := np.flatnonzero(matching.targets.rows == self.selection.truth)):
            return int(places[0])
        own = int(matching.assignment[self._query])
        return own if own >= 0 else int(matching.costs[self._query].argmin())

    def _target_names(self, matching: QueryMatching) -> list[str]:
        """Numbered within each class, where a class has several."""
        assert self.workspace.objects is not None
        names = [self.workspace.objects.names[row] for row in matching.targets.rows]
        numbers = {name: count(1) for name, times in Counter(names).items() if times > 1}
        return [f"{name} {next(numbers[name])}" if name in numbers else name for name in names]

    def _pick_pair(self, query: int, target: int) -> None:
        if self.matching:
            label, row = int(self.matching.targets.labels[target]), int(self.matching.targets.rows[target])
            self.workspace.select(replace(self.selection, source=query, label=label, truth=row, drawn=None))

    # The window's calls

    def refresh(self) -> None:
        mode = self.mode.index
        self.hint = _HINTS[mode]
        self.head.setVisible(mode == _LOOKS and self._layer.looks is not None)
        matching = self._ask_matching() if mode == _MATCHING else None
        self.matching = matching = matching if matching and len(matching.targets) else None
        self._figures.setCurrentWidget(self.costs if matching else self.sheet)
        if matching:
            self.costs.show_matching(matching, self._target_names(matching), self._query, self._target(matching))
        else:
            self.sheet.show_query(SheetSubject(self.trace, self._query, self._label, self._head), self._index)

    def _query_at(self, point: np.ndarray | None) -> int | None:
        if point is None:
            return None
        boxes, confident = self._boxes(), np.flatnonzero(self._is_confident())
        if self.mode.index == _ALL:
            gaps = np.hypot(*(centres(boxes) - point).T)
            gaps[confident] -= self.reach / 2
            if gaps.min() <= 1.5 * self.reach:
                return int(gaps.argmin())
        return None if (row := self.box_at(boxes[confident], point)) is None else int(confident[row])

    def click(self, point: np.ndarray, shift: bool) -> None:
        if matching := self.matching:
            target = self.box_at(self.trace.transform.to_photo(matching.targets.input_boxes), point)
            if target is not None:
                query = int(matching.queries[target])
                self._pick_pair(self._query if query < 0 else query, target)
        elif (found := self._query_at(point)) is not None:
            self.workspace.select_source(found)

    def activate(self, target: str) -> None:
        if self.matching and target.startswith("/"):
            self._pick_pair(int(target.split("/")[1]), self._target(self.matching))
        else:
            super().activate(target)

    def draw(self, sketch: Sketch) -> None:
        boxes, query = self._boxes(), self._query
        sketch.captions.title = f"Layer {self.player.step} of {self.player.last}"
        if self.matching:
            self._draw_matching(sketch, self.matching)
            return
        is_confident = self._is_confident()
        if self.mode.index == _ALL:
            sketch.boxes(boxes[~is_confident], _OTHER, 1, 0.45)
            sketch.dots(centres(boxes[~is_confident]), _OTHER, 4)
        is_confident[query] = False
        if self.mode.index == _LOOKS:
            sketch.boxes(boxes[is_confident], _CONFIDENT, 1, 0.4)
            draw_looks(sketch, self._layer, query, self._head)
            self._draw_start(sketch)
        else:
            confident = np.flatnonzero(is_confident)
            sketch.boxes(boxes[confident], _CONFIDENT, 2)
            sketch.dots(centres(boxes[confident]), _CONFIDENT, 7)
            sketch.dots(centres(boxes[query]), theme.SELECTED.named(""), 8)
            for row in sketch.rows_to_tag(boxes[confident]):
                sketch.label(boxes[confident[row]], self._tag(confident[row]), _CONFIDENT)
        sketch.tagged(boxes[query], self._tag(query), theme.SELECTED.named(f"query {query}"))
        if (hovered := self._query_at(self.pointer)) not in (None, query):
            ink = (_CONFIDENT if is_confident[hovered] else _OTHER).named("")
            sketch.tagged(boxes[hovered], f"query {hovered}: {self._tag(hovered)}", ink)

    def _draw_start(self, sketch: Sketch) -> None:
        """What this layer began with."""
        starts, to_photo = self._layers[-1].input_starts, self.trace.transform.to_photo
        if self._index:
            before = self._layers[self._index - 1].moved_priors.boxes[self._query]
            sketch.boxes(before, theme.SELECTED.named("a layer earlier", dashed=True), 1, 0.8)
        elif starts is not None and starts.shape[1] == 4:
            sketch.boxes(to_photo(starts[self._query]), theme.SELECTED.named("its start", dashed=True), 1, 0.8)
        elif starts is not None:
            sketch.dots(to_photo(starts[self._query]), theme.SELECTED.named("its start"), 8)

    def _draw_matching(self, sketch: Sketch, matching: QueryMatching) -> None:
        boxes, names, target = self._boxes(), self._target_names(matching), self._target(matching)
        objects, matched = self.trace.transform.to_photo(matching.targets.input_boxes), matching.queries >= 0
        is_crowded, hovered = len(objects) > _MOST_TAGGED, self.box_at(objects, self.pointer)
        if is_crowded:
            sketch.boxes(objects, theme.TRUTH, 1, 0.55)
            sketch.boxes(boxes[matching.queries[matched]], _MATCHED, 1, 0.8)
        in_full = {target, target if hovered is None else hovered} if is_crowded else range(len(objects))
        for row in in_full:
            query = int(matching.queries[row])
            sketch.boxes(objects[row], theme.TRUTH, 1.5, fill=0.14 * (row == target))
            if query >= 0:
                sketch.boxes(boxes[query], _MATCHED, 2)
            ink = theme.SELECTED if query == self._query else _MATCHED if query >= 0 else theme.TRUTH
            sketch.label(objects[row], names[row] + f" · query {query}" * (query >= 0), ink, first=row == target)
        sketch.boxes(boxes[self._query], theme.SELECTED.named(f"query {self._query}"))

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.player, self.mode]

    def caption(self) -> str:
        layer = f"Layer {self.player.step} of {self.player.last}"
        if self.matching:
            return (
                f"{layer}. Training gives each object one query, so that the total cost is least. "
                "All other queries learn to find nothing."
            )
        if self.mode.index == _ALL:
            return (
                f"{layer}: every query answers with one box, "
                f"and {np.count_nonzero(self._is_confident())} of them are confident."
            )
        return (
            f"{layer}: query {self._query} looks at the bright places, and answers with one box: "
            f"{self._tag(self._query)}."
        )

    def formula(self) -> Formula | None:
        if (matching := self.matching) is None:
            return None
        query, target, cost = self._query, self._target(matching), matching.cost
        boxes = np.stack([self._boxes()[query], self.trace.transform.to_photo(matching.targets.input_boxes[target])])
        terms = [
            Term("the class cost, which falls as the query's score for this class rises", None, boxes[0]),
            Term("the gaps in centre and size, as fractions of the photo", None, boxes),
            Term("how well the two boxes overlap", None, boxes),
        ]
        weights = cost.class_weight, cost.l1_weight, -cost.giou_weight
        values = (
            cost.of_class(matching.scores[query, target]),
            matching.distances[query, target],
            matching.gious[query, target],
        )
        *shown, total = worked(lambda *each: float(np.dot(weights, each)), *values, least=3)
        symbols, numbers = (
            " ".join(
                rf"{weight:+g} \cdot {term(each)}" for weight, term, each in zip(weights, terms, parts, strict=True)
            )[1:]
            for parts in (map(words, ("class", "L1", "GIoU")), map(bracketed, shown))
        )
        return Formula(
            [f"{words('cost')} = {symbols}", f"= {numbers}", f"= {total}"],
            terms,
            f"Query {query} with {self._target_names(matching)[target]}",
        )

    def describe(self) -> Markup:
        layer, query, objects = self._layer, self._query, self.workspace.objects
        if matching := self.matching:
            assert objects is not None
            remark = left_out(objects, matching.targets)
            pair = description.pair(matching, self._target_names(matching), query, self._target(matching))
            return join(pair, note(remark) if remark else "")
        answer = description.answer(self.replay, self._index, query, self._label)
        if self.mode.index == _LOOKS:
            suggestion = description.most_changed(
                self._layers, self.model.class_names, query, self.workspace.confidence
            )
            return join(answer, description.looks(layer, query, self._head, self.pointer), suggestion)
        if self.mode.index == _ALL:
            return join(answer, description.census(layer, self.workspace.confidence))
        if objects is None:
            return join(paragraph(NO_LABELS, "which query training gives each object."), answer)
        if self._matchings.value:
            return join(paragraph(left_out(objects, self._matchings.value[0].targets)), answer)
        return join(paragraph(self._matchings.problem or "Matching the queries…"), answer)
