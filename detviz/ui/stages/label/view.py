"""Labels for one's own photos: drawing boxes, and accepting detections as labels."""

from dataclasses import replace

import numpy as np

from detviz.datasets.marks import Mark, corners
from detviz.datasets.notes import counted
from detviz.evaluation.matching import HIT
from detviz.ops.boxes import sizes
from detviz.ui import theme
from detviz.ui.labelling.class_field import ClassField
from detviz.ui.labelling.dragging import Drag, handles, sides_at
from detviz.ui.labelling.saving import save
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.controls import switch
from detviz.ui.widgets.layout import column, live_label, push_button, row, tool_button
from detviz.ui.widgets.match_drawing import describe_counts, draw_matches, score_bars
from detviz.ui.widgets.plots import Bars
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.thresholds import confidence_range
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace

_EDGES = np.array([[0, 1, 0, 3], [0, 1, 2, 1], [2, 1, 2, 3], [0, 3, 2, 3]])  # left, top, right, bottom


class LabelView(StageView):
    needs_trace = False
    about = "Drag a box round each object, or accept the right detections. Hits, misses and the curve follow."
    shows_curve = True
    hint = "Drag draws a box · Click one to move or resize it · Shift+drag always draws · Right-drag pans"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.editor = editor = workspace.editor
        self._drag: Drag | None = None
        self._dragged: tuple[object, Mark | None] = None, None
        self._new_class = ""
        self.new_class = ClassField(
            "New boxes", "The class of the boxes that you draw. Pick one, or type a new name", ""
        )
        self.new_class.named.connect(self._set_new_class)
        self.own_class = ClassField("Selected box", "Its class. Pick one, or type a new name (N)", "click a label")
        self.own_class.named.connect(lambda name: editor.change(name=name))
        self.difficult = switch(
            "Difficult", "Neither a miss nor a hit under VOC's rule", False, lambda on: editor.change(difficult=on)
        )
        self.crowd = switch(
            "Crowd", "Many objects: detections inside it are not counted", False, lambda on: editor.change(crowd=on)
        )
        self.delete = tool_button("delete-outline", "Delete the selected box (Del)", editor.delete)
        self.undo = tool_button("undo", "Undo (Ctrl+Z)", editor.undo)
        self.redo = tool_button("redo", "Redo (Ctrl+Shift+Z)", editor.redo)
        self.accept = push_button("Accept", "Make the selected detection a label (A)", editor.accept_selected)
        self.accept_all = push_button(
            "", "Make labels of the shown detections that have none (Shift+A)", editor.accept_shown
        )
        self.save = push_button("Save", "Write the edits back into their label files (Ctrl+S)", self._save)
        flags = row(self.difficult, self.crowd, None, self.delete, spacing=12)
        flags.setContentsMargins(self.own_class.label.width() + 4, 0, 0, 0)
        tools = row(self.accept, self.accept_all, None, self.undo, self.redo, self.save, spacing=4)
        self.controls = [self.new_class, self.own_class, flags, tools]
        self.bars, self.bars_title = Bars(name_width=76, column_width=170), live_label("heading")
        self.bars.picked.connect(lambda place: self._select_detection(self._unlabelled()[place]))
        self.panel = column(self.bars_title, (self.bars, 1))

    def _save(self) -> None:
        save(self.workspace, self.save)

    def _set_new_class(self, name: str) -> None:
        self._new_class = name
        self.touched.emit()

    def _class_to_draw(self) -> str:
        """Until the user says, the class likeliest on this photo."""
        sheet, matched = self.editor.sheet, self.workspace.matched
        if self._new_class or sheet:
            return self._new_class or sheet[-1].name
        return matched.names[matched.found.labels[0]] if matched and len(matched.found) else "object"

    def _label_boxes(self) -> np.ndarray:
        objects = self.workspace.objects
        return np.zeros((0, 4)) if objects is None else objects.boxes

    def _select_label(self, row: int | None) -> None:
        self.workspace.select(replace(self.selection, truth=row, drawn=None))

    def _unlabelled(self) -> np.ndarray:
        """The rows of the detections that hit nothing, best first."""
        matched = self.workspace.matched
        return np.zeros(0, np.int64) if matched is None else np.flatnonzero(matched.outcome != HIT)

    def _select_detection(self, row: int) -> None:
        if matched := self.workspace.matched:
            self.workspace.select_source(int(matched.found.sources[row]), int(matched.found.labels[row]))

    def _clickable(self) -> np.ndarray:
        """The labels, then the shown detections that hit none: a hit often has its label's very box."""
        matched, rows = self.workspace.matched, self._unlabelled()
        if matched is None:
            return self._label_boxes()
        shown = rows[rows < matched.shown(self.workspace.confidence)]
        return np.concatenate([self._label_boxes(), matched.found.boxes[shown]])

    def click(self, point: np.ndarray, shift: bool) -> None:
        place, labels = self.box_at(self._clickable(), point), len(self._label_boxes())
        if place is None:
            self.workspace.select(Selection())
        elif place < labels:
            self._select_label(place)
        else:
            self._select_detection(self._unlabelled()[place - labels])

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        photo = self.workspace.photo
        if photo is None or self.editor.photo is None:
            return False
        self._drag = Drag(photo.size)
        # Only the selected label moves: in a crowd, a new box nearly always starts on another's edge.
        if not shift and (row := self.selection.truth) is not None:
            box = self._label_boxes()[row]
            if (sides := sides_at(box, point, self.reach)) is not None:
                self._drag = Drag(photo.size, box, sides)
        self._dragged = self.editor.photo, self.editor.selected
        return True

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        drag = self._drag
        # A key may have turned to another photo, or taken the box away, under the mouse.
        if drag is None or self._dragged != (self.editor.photo, self.editor.selected):
            self._drag = None
        else:
            box = drag.follow(start, point)
            self._drag = None if finished else drag
            if finished and sizes(box).min() > 1 and drag.original is None:
                self.editor.add(self._class_to_draw(), box)
            elif finished and sizes(box).min() > 1:
                self.editor.change(box=corners(box))
        self.touched.emit()

    def activate(self, target: str) -> None:
        if target == "rename":
            (self.own_class if self.editor.selected else self.new_class).begin()
        else:
            self.editor.accept_selected()

    def _refresh_bars(self) -> None:
        workspace, matched, rows = self.workspace, self.workspace.matched, self._unlabelled()
        bars = score_bars(matched, workspace.objects, workspace.confidence, rows.tolist()) if matched else []
        self.bars.show_bars(bars, *confidence_range(workspace.model))
        title = f"{counted(len(rows), 'detection')} without a label: click one to see it, A accepts it"
        self.bars_title.setText(title if bars else "No detection is left to accept" if matched else "")

    def refresh(self) -> None:
        self._refresh_bars()
        editor = self.editor
        draft, mark, names, waiting = editor.draft, editor.selected, editor.class_names(), len(editor.acceptable())
        self.new_class.show_name(self._class_to_draw(), names)
        self.own_class.show_name(mark.name if mark else "", names)
        self.difficult.setChecked(bool(mark and mark.difficult))
        self.crowd.setChecked(bool(mark and mark.crowd))
        self.accept_all.setText(f"Accept all {waiting:,}" if waiting else "Accept all")
        for widgets, enabled in (
            ((self.new_class,), draft),
            ((self.own_class, self.delete), mark),
            ((self.difficult,), mark and "difficult" in editor.flags),
            ((self.crowd,), mark and "crowd" in editor.flags),
            ((self.undo,), draft and draft.past),
            ((self.redo,), draft and draft.future),
            ((self.accept,), draft and editor.selected_detection() is not None),
            ((self.accept_all,), waiting),
            ((self.save,), self.workspace.dataset.unsaved),
        ):
            for widget in widgets:
                widget.setEnabled(bool(enabled))

    def draw(self, sketch: Sketch) -> None:
        workspace, drag, mark, ink = self.workspace, self._drag, self.editor.selected, theme.SELECTED
        matched, objects, label = workspace.matched, workspace.objects, self.selection.truth
        shown, detection = matched.shown(workspace.confidence) if matched else 0, self.editor.selected_detection()
        if matched is None:
            self.draw_objects(sketch, named=True)
        else:
            # Objects that are not counted have no detection to name them.
            named = {*(shown + np.flatnonzero(~matched.counted)).tolist(), None if label is None else shown + label}
            draw_matches(sketch, matched, objects, workspace.confidence, named)
        if drag and drag.box is not None:
            name = mark.name if mark and drag.original is not None else self._class_to_draw()
            sketch.tagged(drag.box, "{} {:.0f}×{:.0f}".format(name, *sizes(drag.box)), ink, fill=0.12)
            return
        if (hovered := self.box_at(boxes := self._clickable(), self.pointer)) is not None:
            sketch.boxes(boxes[hovered], theme.TRUTH.named(""), 0, fill=0.12)
        if mark:
            box = np.array(mark.box)
            sketch.boxes(box, ink)
            sketch.dots(handles(box), ink, 8)
            grip = None if self.pointer is None else sides_at(box, self.pointer, self.reach)
            if grip is not None and not grip.all():
                sketch.lines(box[_EDGES][grip], ink, 5)
        elif matched and detection is not None:
            sketch.boxes(matched.found.boxes[detection], ink, 3)
            if detection >= shown:
                sketch.label(matched.found.boxes[detection], matched.name(detection), ink, first=True)

    def describe(self) -> Markup:
        workspace, editor, matched = self.workspace, self.editor, self.workspace.matched
        if editor.photo is None:
            return note("The labels name this photo, but it was not found. Drop it here to edit its labels.")
        parts = [describe_counts(matched, workspace.objects, workspace.confidence)] if matched else []
        if mark := editor.selected:
            kind = "Model-labelled" if mark.model_labelled else "Labelled"
            parts += [heading(f"{kind} {mark.name}"), note(box_text(np.array(mark.box)), self._describe_match())]
        elif matched and (row := editor.selected_detection()) is not None:
            box = box_text(matched.found.boxes[row])
            parts += [heading(matched.name(row)), note(box, " · ", link("accept", "accept as a label"))]
        if accepted := sum(each.model_labelled for each in editor.sheet):
            warning = "A detector scores too well on its own boxes, so check each."
            parts.append(note(f"Model-labelled here: {accepted:,} of {len(editor.sheet):,}. {warning}"))
        return join(*parts, self._describe_saving())

    def _describe_match(self) -> str:
        matched, objects, label = self.workspace.matched, self.workspace.objects, self.selection.truth
        if matched is None or objects is None or label is None:
            return ""
        if not matched.counted[label]:
            return " · the detector has no such class" if objects.labels[label] < 0 else " · not counted"
        if matched.missed(self.workspace.confidence)[label]:
            return " · missed"
        return f" · found at IoU {matched.iou[matched.taken_by[label]]:.2f}"

    def _describe_saving(self) -> Markup:
        dataset, editor = self.workspace.dataset, self.editor
        file = dataset.label_file(editor.photo) if editor.photo else None
        if unsaved := len(dataset.unsaved):
            kept = "" if editor.journal.unwritten else ", which are kept if you quit"
            return note(f"Unsaved edits on {counted(unsaved, 'photo')}{kept}.")
        if file and editor.photo in dataset.drafts:
            return note(f"As saved in {file.path.name}.")
        return Markup()
