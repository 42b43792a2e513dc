"""Non-maximum suppression, one kept box at a time."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import intersection, iou
from detviz.pipeline.memo import remember_last
from detviz.pipeline.postprocess import NmsResult
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.stages.nms.queue import JUST_KEPT, LOWERED, WAITING, Queue
from detviz.ui.stages.nms.round import NmsRound
from detviz.ui.widgets.formula import Formula, Term, frac, words, worked
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, heading, join, link, note, number_text, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_KEPT_EARLIER = theme.POSITIVE.named("kept earlier")
_MOST_LISTED = 8


def _decay_rule(origin: float, score: str = "s", overlap: str = words("IoU"), sigma: str = r"\sigma") -> str:
    """Margins decay towards `origin`, where probabilities decay towards 0."""
    start = f"{origin:g} + ({score} {'+' if origin < 0 else '-'} {abs(origin):g})" if origin else score
    return rf"{start} \cdot \exp(-{{{overlap}}}^2 / {sigma})"


class NmsView(StageView):
    dim = 0.35
    about = (
        "Many boxes find the same object, so NMS keeps the best in the queue, drops those that overlap it too much, "
        "and repeats. Soft-NMS lowers their scores instead, which spares neighbours in a crowd."
    )
    has_textbook = True
    hint = "Space plays · comma and full stop step · hover a dropped box for its overlap"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.which, self.rpn_iou = None, None
        if "proposal_nms_iou" in self.model.parameters:
            self.which = self.add_choice(
                "Pass", "The last NMS, within each class, or the RPN's, within each level", ["Final", "RPN"]
            )
            self.which.chosen.connect(self.follow)
            self.rpn_iou = self.add_setting("proposal_nms_iou")
        self.method, self.sigma = self.add_nms_method(), self.add_setting("soft_sigma")
        self.floor, self.limit = self.add_setting("score_floor"), self.add_setting("max_detections")
        self.one_group = self.add_switch("", "Boxes of different groups never suppress one another", True)
        self.one_group.clicked.connect(self.follow)
        self.player, self.queue = Player(), Queue()
        self.player.stepped.connect(self.touched)
        self.queue.picked.connect(self._pick)
        self.panel = column(self.player, (self.queue, 1), spacing=4)

    @property
    def _is_rpn(self) -> bool:
        return self.which is not None and self.which.index == 1

    @property
    def nms(self) -> NmsResult:
        return self.replay.proposals if self._is_rpn and self.replay.proposals else self.replay.nms

    def _selected_row(self) -> int | None:
        source = self.selection.source
        return (
            None
            if source is None
            else self.nms.candidates.row_of(source, None if self._is_rpn else self.selection.label)
        )

    def _step(self, number: int) -> NmsRound:
        groups = self.nms.groups
        is_one = self.one_group.isChecked() and len(groups)
        return self._round(self.nms, int(groups[self._selected_row() or 0]) if is_one else None, number)

    @remember_last
    def _round(self, nms: NmsResult, group: int | None, number: int) -> NmsRound:
        rows = np.arange(len(nms.groups)) if group is None else np.flatnonzero(nms.groups == group)
        return NmsRound(nms, rows, number)

    def _name(self, row: int) -> str:
        label, score = self.nms.candidates.labels[row], self.step.before[row]
        return f"{self.trace.levels[label].name if self._is_rpn else self.model.class_names[label]} {score:.2f}"

    def _effect(self, row: int) -> str:
        """What the box just kept does to another."""
        step, boxes = self.step, self.nms.candidates.nms_boxes
        overlap = f"IoU {iou(boxes[row], boxes[step.kept]):.2f}"
        return f"{overlap}: {step.before[row]:.2f} › {step.after[row]:.2f}" if self.nms.decay else f"drop: {overlap}"

    def _pick(self, row: int) -> None:
        candidates = self.nms.candidates
        self.workspace.select_source(
            int(candidates.sources[row]), None if self._is_rpn else int(candidates.labels[row])
        )

    def follow(self) -> None:
        """Go to the step that decided the selection."""
        survivors, row = self._step(0).survivors, self._selected_row()
        decisive = 0 if row is None else self.nms.rounds[row]
        if row is not None and self.nms.decay and (rival := self.nms.main_rival(row)) is not None:
            decisive = self.nms.rounds[rival]
        self.player.pause()
        self.player.show_step(int(np.searchsorted(self.nms.rounds[survivors], decisive)) + 1, len(survivors))

    def click(self, point: np.ndarray, shift: bool) -> None:
        rows = self._step(0).rows
        if (place := self.box_at(self.nms.candidates.nms_boxes[rows], point)) is not None:
            self._pick(int(rows[place]))

    def refresh(self) -> None:
        self.one_group.setText(f"Only the selection's {'level' if self._is_rpn else 'class'}")
        for control in (self.method, self.floor, self.limit):
            control.setVisible(not self._is_rpn)
        self.sigma.setVisible(self.nms.decay is not None)
        self.one_group.setVisible(self.nms.postprocess.nms != "agnostic")
        if self.rpn_iou:
            self.rpn_iou.setVisible(self._is_rpn)
        self.step = self._step(self.player.step)
        if len(self.step.survivors) != self.player.last:
            self.player.show_step(self.player.step, len(self.step.survivors))
            self.step = self._step(self.player.step)
        # The affected box whose overlap is shown: the one under the pointer, or selected, or first in the queue.
        victims, selected = self.step.affected, self._selected_row()
        hovered = self.box_at(self.nms.candidates.nms_boxes[victims], self.pointer)
        usual = selected if selected in victims else next(iter(victims), None)
        self.compared = usual if hovered is None else victims[hovered]
        self.queue.step, self.queue.compared = self.step, self.compared
        self.queue.update()

    def draw(self, sketch: Sketch) -> None:
        step, boxes = self.step, self.nms.candidates.nms_boxes
        sketch.boxes(boxes[step.waiting], WAITING, 1, 0.55)
        sketch.boxes(boxes[step.survivors[: max(0, step.number - 1)]], _KEPT_EARLIER, 1.5)
        if step.kept is None:
            return
        sketch.boxes(boxes[np.setdiff1d(step.affected, step.victims)], LOWERED, 1, 0.8)
        sketch.boxes(boxes[step.victims], theme.SUPPRESSED, 1, 0.7)
        sketch.label(boxes[step.kept], f"keep {self._name(step.kept)}", JUST_KEPT, first=True)
        if (row := self.compared) is not None:
            sketch.boxes(intersection(boxes[step.kept], boxes[row]), theme.SELECTED.named(""), 0, fill=0.2)
            sketch.tagged(boxes[row], self._effect(row), theme.SUPPRESSED if row in step.victims else LOWERED)
        sketch.boxes(boxes[step.kept], JUST_KEPT, 2.5)

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.player, self.rpn_iou if self._is_rpn and self.rpn_iou else "nms_iou"][: 1 if self.nms.decay else 2]

    def _action(self) -> str:
        step, nms = self.step, self.nms
        action = f"It drops {len(step.victims):,} that overlap it by more than {nms.iou_limit:.2f}"
        if nms.decay:
            action = f"It lowers {len(step.affected):,} scores, {len(step.victims):,} of them under the floor"
        elif nms.postprocess.nms == "none":
            action = "NMS is off, so it drops none"
        return f"{action}; {len(step.waiting):,} still wait."

    def caption(self) -> str:
        step, kind = self.step, self.nms.postprocess.nms
        group = "level" if self._is_rpn else "class"
        purpose = "NMS removes duplicates" + (
            ", whatever their class." if kind == "agnostic" else f" within a {group}."
        )
        if step.kept is None:
            return f"{purpose} {len(step.rows):,} boxes wait, sorted by score. It keeps the best, and drops its copies."
        action = f"Step {step.number}: keep the best box in the queue, {self._name(step.kept)}. {self._action()}"
        return action if kind == "none" else f"{action} {purpose}"

    def formula(self) -> Formula:
        test, limit = r"\geq" if self.textbook else ">", number_text(self.nms.iou_limit)
        note = "The textbook also drops a box that is exactly at the limit." * self.textbook
        if (kept := self.step.kept) is None or (row := self.compared) is None:
            if decay := self.nms.decay:
                return Formula(
                    [f"s' = {_decay_rule(decay.origin)}"], title="The kept box lowers the scores of the others"
                )
            overlap = frac(r"A \cap B", r"A \cup B")
            return Formula([f"{words('IoU')} = {overlap} {test} {limit}"], title="The kept box A drops B if", note=note)
        candidates = self.nms.candidates
        first = Term("the area of the kept box, in px²", JUST_KEPT, candidates.boxes[kept])
        second = Term("the area of the dropped box, in px²", theme.SUPPRESSED, candidates.boxes[row])
        measured = candidates.nms_boxes[[kept, row]]
        if decay := self.nms.decay:
            return self._decay_formula(kept, row, float(iou(*measured)), decay.sigma, decay.origin)
        title = f"Box {kept + 1} (A) drops box {row + 1} (B), {self._name(row)}"
        return formulas.iou_formula(first, second, title, f"{test} {limit}", note, measured)

    def _decay_formula(self, kept: int, row: int, overlap: float, sigma: float, origin: float) -> Formula:
        boxes = self.nms.candidates.boxes
        score = Term("its score before this step", LOWERED, boxes[row])
        shared = Term("its overlap with the kept box", JUST_KEPT, intersection(boxes[kept], boxes[row]))
        before, overlapping, after = worked(
            lambda s, o: origin + (s - origin) * np.exp(-o * o / sigma), self.step.before[row], overlap, least=3
        )
        numbers = _decay_rule(origin, score(before), shared(overlapping), f"{sigma:g}")
        lines = [f"s' = {_decay_rule(origin, score('s'), shared(words('IoU')))}", f"= {numbers} = {after}"]
        title = f"Box {kept + 1} lowers the score of box {row + 1}"
        return Formula(lines, [score, shared], title, "The queue is sorted again after every step.")

    def describe(self) -> Markup:
        step, nms = self.step, self.nms
        if not len(step.rows):
            return paragraph("No box passes the floor, so NMS has nothing to do.")
        if step.kept is None:
            return join(heading("Before the first step"), paragraph(f"{len(step.rows):,} boxes wait, sorted by score."))
        return join(
            heading(f"Step {step.number}: keep box {step.kept + 1}, {self._name(step.kept)}"),
            paragraph(self._action()),
            formulas.fate_line(nms.fate(step.kept), nms) if nms.rounds[step.kept] >= nms.limit else "",
            "" if self.compared is None else self._list_affected(),
        )

    def _list_affected(self) -> Markup:
        rows, candidates = self.step.affected, self.nms.candidates
        listed = [
            (
                link(
                    f"/{candidates.sources[row]}" + ("" if self._is_rpn else f"/{candidates.labels[row]}"),
                    f"box {row + 1}",
                ),
                self._name(row),
                self._effect(row).removeprefix("drop: "),
            )
            for row in rows[:_MOST_LISTED]
        ]
        more = note(f"and {len(rows) - _MOST_LISTED:,} more") if len(rows) > _MOST_LISTED else ""
        return join(heading(f"{'Lowered' if self.nms.decay else 'Dropped'} in this step"), table(listed), more)
