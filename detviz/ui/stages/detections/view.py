"""The final boxes: hits, false alarms and misses, why each came about, and the IoU of any two."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QStackedWidget, QWidget
from shiboken6 import isValid

from detviz.datasets.classes import is_placeholder
from detviz.explain.lineage import Lineage, lineage_of
from detviz.explain.lines import Line
from detviz.ops.boxes import contains, intersection, iou, sizes
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Replay
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.detections.description import (
    describe_detection,
    describe_explanation,
    describe_misses,
    describe_victims,
    precision_and_recall,
)
from detviz.ui.stages.detections.overlay import draw_explanation, draw_line, draw_lineage
from detviz.ui.stages.detections.trail_list import TrailList
from detviz.ui.widgets.canvas import box_between
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.layer_switches import LayerSwitches
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.match_drawing import describe_counts, draw_matches, drawn_boxes, rows_in_layers, score_bars
from detviz.ui.widgets.overlap_diagram import OverlapDiagram
from detviz.ui.widgets.plots import Bars
from detviz.ui.widgets.prose import Markup, join, note, number_text, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.thresholds import confidence_range
from detviz.workspace.causes.explainer import Explainer
from detviz.workspace.photo_matching import MatchedDetections
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import NOT_IN_FILE, Workspace

_SECOND = theme.POSITIVE.named("box B")
_FIRST = theme.CANDIDATE.named("box A")
_TINY = 24  # a box's longer side on screen
_ROOM_ROUND = 2.5  # times that side, once zoomed in


class DetectionsView(StageView):
    needs_trace = False
    shows_curve = True
    about = (
        "These boxes survive and reach the confidence; best first, each is a hit if it overlaps a free labelled object "
        "of its class. Click a miss to see why, or a box to see where it came from."
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        # The audit's work goes on when this view is gone.
        self.explainer = explainer = Explainer(self.workspace, lambda: self.touched.emit() if isValid(self) else None)
        self.destroyed.connect(lambda: explainer.forget())
        self.second: np.ndarray | None = None
        self._drawing_second = self._dragging = self._whole_photo_in_view = False
        self._clicked: tuple[object, ...] | None = None
        self._followed: tuple[object, ...] = ()
        self._drawn: tuple[Sketch, dict[int, str]] | None = None
        self._class_labels: list[int] = []
        self._class_names: tuple[str, ...] = ()
        self._moved: np.ndarray | None = None
        self._has_zoomed = False
        self.mode = self.add_choice("Show", "Every box, or the overlap of two", ["All boxes", "IoU"])
        self.layers = LayerSwitches()
        self.layers.changed.connect(self.touched)
        self.controls.append(self.layers)
        self.drawn_class = self.add_menu("Explain it as", "The class to explain the drawn box as", [])
        self.drawn_class.chosen.connect(self._choose_class)
        self.bars, self.trail = Bars(name_width=76, column_width=170), TrailList()
        self.bars.picked.connect(self._select_row)
        self.trail.picked.connect(self._open)
        self.trail.hovered.connect(self.touched)
        self.panel_title, self._lists = live_label("heading"), QStackedWidget()
        self._lists.addWidget(self.bars)
        self._lists.addWidget(self.trail)
        self.areas = Diagram()
        self._lists.addWidget(self.areas)
        self.panel = column(self.panel_title, (self._lists, 1), spacing=3)

    @property
    def hint(self) -> str:  # type: ignore[override]
        if self.pair is not None:
            return "Drag box B to move it · click a box to make it A · Shift+click one to make it B"
        if self.workspace.objects is None:
            return "Drag a box round anything to see why it is found or not · click a box for its lineage"
        return (
            "Click a miss for its cause, a box for its lineage · Shift+click a second for their IoU · Shift+drag draws"
        )

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.3 if self.explainer.subject or self.lineage or self.pair is not None else 0.0

    @property
    def pair(self) -> np.ndarray | None:
        """The 2×4 boxes whose IoU is on show: the selection, and the one chosen or else its nearest counterpart."""
        first, second = self.workspace.selected_box(), self.second
        if first is None or (second is None and self.mode.index == 0):
            return None
        if second is None:
            boxes, detections = self._clickable()
            others = boxes[:detections] if self.selection.truth is not None else boxes[detections:]
            overlaps = iou(others, first)
            inwards = np.where(first[:2] < sizes(first) / 4, 1, -1)  # so that it stays on the photo
            second = others[overlaps.argmax()] if overlaps.any() else first + np.tile(inwards * sizes(first) / 4, 2)
        return np.array([first, second], np.float64)

    @property
    def lineage(self) -> Lineage | None:
        """Of the selection, once the user has asked: the stage opens on a clear picture."""
        replay, source, label = self.workspace.replay, self.selection.source, self.selection.label
        if replay is None or source is None or label is None or self.explainer.subject:
            return None
        is_asked = self._clicked == (self.workspace.photo, source, label)
        return self._lineage(replay, source, label) if is_asked and replay.trace.head.is_scored(source) else None

    @remember_last
    def _lineage(self, replay: Replay, source: int, label: int) -> Lineage:
        return lineage_of(replay, source, label)

    def _clickable(self) -> tuple[np.ndarray, int]:
        return drawn_boxes(self.workspace.matched, self.workspace.objects, self.workspace.confidence)

    def _row_at(self, point: np.ndarray | None) -> int | None:
        workspace, boxes = self.workspace, self._clickable()[0]
        if (matched := workspace.matched) is None:
            return self.box_at(boxes, point)
        rows = np.flatnonzero(rows_in_layers(matched, workspace.objects, workspace.confidence, self.layers.layers))
        return None if (place := self.box_at(boxes[rows], point)) is None else int(rows[place])

    def _tagged_at(self, point: np.ndarray) -> int | None:
        """The row whose tag lies at a point. A tag is the easiest part of a small or crowded box to hit."""
        if self._drawn is None:
            return None
        sketch, tags = self._drawn
        spot, boxes = QPointF(*sketch.to_screen(point)), self._clickable()[0]
        for place, text in sketch.captions.placed:
            for row in tags if place.contains(spot) else ():
                beside = row < len(boxes) and sketch.rectangle(boxes[row]).adjusted(-3, -21, 3, 21).intersects(place)
                if beside and tags[row] == text:
                    return row
        return None

    def _select_row(self, row: int) -> None:
        if matched := self.workspace.matched:
            source, label = int(matched.found.sources[row]), int(matched.found.labels[row])
            self._clicked = self.workspace.photo, source, label
            self.workspace.select_source(source, label)

    def _select_object(self, index: int) -> None:
        self.workspace.select(replace(self.selection, truth=index, drawn=None))

    def _selected_row(self, matched: MatchedDetections) -> int | None:
        selection = self.selection
        if selection.source is None or selection.truth is not None or selection.drawn is not None:
            return None
        return matched.found.row_of(selection.source, selection.label)

    def _open(self, line: Line) -> None:
        if line.source is not None and line.stage == "detections":
            self._clicked = self.workspace.photo, line.source, line.label
            self.workspace.select_source(line.source, line.label)
        elif line.source is not None:
            self.explainer.select(line.source, line.label)
        self.stage_wanted.emit(line.stage)

    def _choose_class(self, index: int) -> None:
        self.explainer.drawn_label = self._class_labels[index]

    def activate(self, target: str) -> None:
        action, _, number = target.partition("/")
        if action == "object":
            self._select_object(int(number))
        elif action != "apply":
            super().activate(target)
        elif remedies := self.explainer.remedies:
            self.explainer.apply(remedies[int(number)])

    def follow(self) -> None:
        box = self.workspace.selected_box()
        if (followed := (self.workspace.photo, None if box is None else box.tolist())) != self._followed:
            self._followed, self.second = followed, None
            if self.selection.drawn is None:
                self._zoom_to(box if self.selection.truth is not None or self.lineage else None)

    def _zoom_to(self, box: np.ndarray | None) -> None:
        """In on a box that is too small to see, and out again for the next that is not."""
        if self._drawn is None or (photo := self.workspace.photo) is None:
            return
        sketch, side = self._drawn[0], 0 if box is None else float(sizes(box).max())
        whole = min(sketch.screen.width() / photo.size[0], sketch.screen.height() / photo.size[1])
        if box is not None and side * (whole if self._has_zoomed else max(whole, sketch.scale)) < _TINY:
            self._has_zoomed = True
            self.look_wanted.emit(box + np.array([-1, -1, 1, 1]) * max(_ROOM_ROUND * side, 12))
        elif self._has_zoomed:
            self._has_zoomed = False
            self.look_wanted.emit(None)

    def click(self, point: np.ndarray, shift: bool) -> None:
        boxes, detections = self._clickable()
        row = self._row_at(point) if (tagged := self._tagged_at(point)) is None else tagged
        self.second = boxes[row] if shift and row is not None else None
        if shift:
            self.touched.emit()
        elif row is None:
            self._clicked = None
            self.workspace.select(Selection(self.selection.source, self.selection.label))
        elif row < detections:
            self._select_row(row)
        else:
            self._select_object(row - detections)

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        """On a photo without labels a plain drag draws too, unless there is more of the photo to pan to."""
        pair = self.pair
        self._moved = pair[1] if pair is not None and not shift and contains(pair[1], point) else None
        self._drawing_second = shift and self.selection.drawn is not None and self.second is None
        return shift or self._moved is not None or (self.workspace.objects is None and self._whole_photo_in_view)

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        if self._drawing_second or self._moved is not None:
            self.second = box_between(start, point) if self._moved is None else self._moved + np.tile(point - start, 2)
            self.touched.emit()
        else:
            self._dragging, self.explainer.drawn_label = not finished, None
            self.workspace.select_drawn(box_between(start, point))

    def refresh(self) -> None:
        self.explainer.update(at_rest=not self._dragging)
        finding, lineage = self.explainer.finding, self.lineage
        self._refresh_classes()
        pair, is_told = self.pair, bool(self.explainer.subject or lineage)
        self.layers.setVisible(self.workspace.objects is not None)
        self.presents_panel = is_told or pair is not None
        self._lists.setCurrentWidget(self.areas if pair is not None else self.trail if is_told else self.bars)
        self.trail.show_lines(finding.explanation.lines if finding else lineage.lines if lineage else ())
        if pair is not None:
            self.panel_title.setText("Intersection over union")
            self.areas.display(OverlapDiagram(tuple(pair[0]), tuple(pair[1]), (_FIRST, _SECOND)))
        elif self.explainer.subject:
            iou_needed = self.workspace.match_iou
            self.panel_title.setText(
                f"Boxes that cover it at IoU {iou_needed:.2f}, step by step. Click a line to open it"
            )
        elif lineage:
            self.panel_title.setText("Where this box came from. Click a line to open it")
        else:
            self._refresh_bars()

    def _refresh_classes(self) -> None:
        matched, finding, model = self.workspace.matched, self.explainer.finding, self.workspace.model
        self.drawn_class.setVisible(self.selection.drawn is not None)
        if matched is None or finding is None or finding.subject.drawn is None:
            return
        label = int(finding.trail.case.matches.labels.classes[0])
        if matched.names != self._class_names:
            self._class_names, every = matched.names, range(model.first_label if model else 0, len(matched.names))
            self._class_labels = [each for each in every if not is_placeholder(matched.names[each])]
            self.drawn_class.combo.clear()
            self.drawn_class.combo.addItems([matched.names[each] for each in self._class_labels])
        self.drawn_class.show_index(self._class_labels.index(label) if label in self._class_labels else -1)

    def _refresh_bars(self) -> None:
        workspace, matched, confidence = self.workspace, self.workspace.matched, self.workspace.confidence
        shown = matched.shown(confidence) if matched else 0
        bars = score_bars(matched, workspace.objects, confidence, range(len(matched.found))) if matched else []
        self.bars.show_bars(bars, *confidence_range(workspace.model))
        self.panel_title.setText(
            f"{shown:,} of {len(matched.found):,} boxes reach the confidence; the rest are grey" if matched else ""
        )

    def draw(self, sketch: Sketch) -> None:
        workspace, matched = self.workspace, self.workspace.matched
        if workspace.photo:
            photo = sketch.rectangle(np.array([0, 0, *workspace.photo.size]))
            self._whole_photo_in_view = sketch.screen.adjusted(-1, -1, 1, 1).contains(photo)
        if matched is None:
            self.draw_objects(sketch, named=True)
            return
        selected, finding, lineage = workspace.selected_box(), self.explainer.finding, self.lineage
        (boxes, detections), hovered, truth = self._clickable(), self._row_at(self.pointer), self.selection.truth
        if (pair := self.pair) is not None:
            self._drawn = sketch, {}
            sketch.boxes(intersection(*pair), theme.SELECTED.named(""), 0, fill=0.4)
            sketch.tagged(pair[0], "A", _FIRST, 2.5)
            sketch.tagged(pair[1], f"B: IoU {iou(*pair):.2f}", _SECOND, 2.5)
            if hovered is not None:
                sketch.boxes(boxes[hovered], theme.TRUTH.named(""), 1)
            return
        if selected is not None and self.selection.drawn is None:
            sketch.ring(selected, theme.SELECTED)
        row = self._selected_row(matched)
        first = (
            hovered,
            row if row is not None and row < detections else None,
            None if truth is None else detections + truth,
        )
        tags = draw_matches(
            sketch, matched, workspace.objects, workspace.confidence, first, bool(self.dim), self.layers.layers
        )
        self._drawn = sketch, tags
        if hovered is not None:
            sketch.boxes(boxes[hovered], theme.TRUTH.named(""), 0, fill=0.12)
        if (line := self.trail.under_pointer) and line.box is not None:
            draw_line(sketch, line, fill=0.2)
        elif finding:
            draw_explanation(sketch, finding.explanation)
        elif lineage:
            draw_lineage(sketch, lineage)
        if self.selection.drawn is not None:
            sketch.boxes(self.selection.drawn, theme.SELECTED.named("your box"), fill=0.12)

    def key_controls(self) -> list[QWidget | str]:
        return [self.mode, "confidence"]

    def caption(self) -> str:
        limit = number_text(self.workspace.match_iou)
        if self.pair is not None:
            return (
                "IoU is the area that two boxes share, over the area that they cover together: 0 apart, 1 alike. "
                f"A detection needs {limit} with a labelled object to be a hit."
            )
        if finding := self.explainer.finding:
            return f"{finding.explanation.title}. {finding.explanation.text}"
        if self.lineage:
            return "Where this box came from, step by step, and the weaker boxes that it suppressed."
        if self.workspace.objects is None:
            return "These boxes survive, and reach the confidence. The photo has no labels to judge them by."
        return (
            f"Best first, a box is a hit (TP) if it overlaps a free labelled object of its class by IoU {limit}, and "
            "else a false alarm (FP). An object that no box hits is a miss (FN)."
        )

    def formula(self) -> Formula | None:
        if (pair := self.pair) is not None:
            terms = Term("the area of box A, in px²", _FIRST, pair[0]), Term("that of box B", _SECOND, pair[1])
            return formulas.iou_formula(*terms)
        matched = self.workspace.matched
        is_told = self.explainer.subject or self.lineage
        return None if matched is None or is_told else precision_and_recall(matched, self.workspace)

    def describe(self) -> Markup:
        workspace, matched, selected = self.workspace, self.workspace.matched, self.workspace.selected_box()
        if matched is None:
            return note(NOT_IN_FILE) if workspace.shows_file else Markup()
        if self.pair is not None:
            counting = "The VOC rule adds 1 to each width and height, so its IoU differs slightly."
            return join(paragraph(self.caption()), note(counting) if workspace.protocol != "coco" else "")
        if self.explainer.subject:
            details = describe_explanation(self.explainer)
        elif (row := self._selected_row(matched)) is not None:
            details = describe_detection(self.explainer, matched, row)
        else:
            details = note("The selection is not among the final boxes.") if selected is not None else Markup()
        victims = describe_victims(lineage) if (lineage := self.lineage) else ""
        counts = describe_counts(matched, workspace.objects, workspace.confidence)
        if workspace.objects is None:
            misses = (
                note("Is something missing? Drag a box round it to see why.") if self.selection.drawn is None else ""
            )
        else:
            has_misses = matched.missed(workspace.confidence).any()
            misses = describe_misses(workspace, matched, self.explainer.causes() if has_misses else None)
        is_told = self.explainer.subject or lineage
        return join(counts, *((details, victims, misses) if is_told else (misses, details)))
