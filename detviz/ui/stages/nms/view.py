"""Non-maximum suppression, one kept box at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import intersection, iou
from detviz.ops.nms import SURVIVED
from detviz.pipeline.postprocess import NmsResult
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, heading, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.stamps import stamp
from detviz.workspace.workspace import Workspace

_JUST_KEPT = theme.SELECTED.named("just kept")
_KEPT_EARLIER = theme.POSITIVE.named("kept earlier")
_WAITING = theme.CANDIDATE.named("waiting")
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False)
class NmsRound:
    """One moment of an NMS pass over some `rows`: after `number` boxes have been kept."""

    nms: NmsResult
    rows: np.ndarray
    number: int

    @cached_property
    def survivors(self) -> np.ndarray:
        return self.rows[self.nms.suppressor[self.rows] == SURVIVED]

    @property
    def kept(self) -> int | None:
        return int(self.survivors[self.number - 1]) if 0 < self.number <= len(self.survivors) else None

    @cached_property
    def queue(self) -> np.ndarray:
        """What was still undecided when this step began, best first."""
        suppressor = self.nms.suppressor[self.rows]
        return self.rows[np.where(suppressor == SURVIVED, self.rows, suppressor) >= (self.kept or 0)]

    @cached_property
    def victims(self) -> np.ndarray:
        return self.queue[:0] if self.kept is None else self.nms.victims(self.kept)

    @property
    def waiting(self) -> np.ndarray:
        if self.kept is None:
            return self.queue
        return self.queue[(self.queue != self.kept) & (self.nms.suppressor[self.queue] != self.kept)]


def _line_tops(height: float) -> tuple[float, ...]:
    return 2, height - 52, height - 36, height - 19


@stamp(most_kept=128)
def _card(painter: QPainter, room: QRectF, texts: tuple[str, ...], bar_height: float, has_focus: bool) -> None:
    colours, card, word = theme.colours(), room.adjusted(1, 1, -1, -1), texts[-1]
    ink = {"keep": _JUST_KEPT, "drop": theme.SUPPRESSED, "wait": _WAITING}[word].on_panel()
    painter.setFont(theme.font(11))
    painter.setPen(QPen(QColor(colours.text)) if has_focus else Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colours.raised))
    painter.drawRoundedRect(card, 4, 4)
    painter.fillRect(QRectF(card.left() + 11, room.height() - 55 - bar_height, card.width() - 22, bar_height), ink)
    for top, text in zip(_line_tops(room.height()), texts, strict=True):
        painter.setPen(ink if text is word else QColor(colours.text))
        painter.drawText(QRectF(card.left(), top, card.width(), 16), Qt.AlignmentFlag.AlignCenter, text)


class Queue(QWidget):
    """The sorted queue as cards: rank, score, and IoU with the box just kept."""

    picked = Signal(int)
    _LEFT, _CARD = 40, 42

    def __init__(self) -> None:
        super().__init__(toolTip="The queue, best first. Click a card to select its box")
        self.step: NmsRound | None = None
        self.compared: int | None = None

    def rows(self) -> np.ndarray:
        return (
            self.step.queue[: max(0, (self.width() - self._LEFT - 36) // self._CARD)] if self.step else np.zeros(0, int)
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        if (step := self.step) is None:
            return
        colours, candidates, bottom = theme.colours(), step.nms.candidates, self.height()
        low, high = min(0, candidates.scores.min(initial=0)), max(1, candidates.scores.max(initial=1))
        with QPainter(self) as painter:
            painter.setFont(theme.font(11))
            painter.setPen(QColor(colours.muted))
            for name, top in zip(("box", "score", "IoU"), _line_tops(bottom), strict=False):
                painter.drawText(QRectF(0, top, self._LEFT, 16), Qt.AlignmentFlag.AlignVCenter, name)
            rows = self.rows()
            if more := len(step.queue) - len(rows):
                rest = QRectF(self._LEFT + len(rows) * self._CARD, 0, 40, bottom)
                painter.drawText(rest, Qt.AlignmentFlag.AlignCenter, f"+{more:,}")
            kept, scores = step.kept, candidates.scores[rows]
            overlaps = iou(candidates.boxes[rows], candidates.boxes[kept or 0]).tolist() if len(rows) else []
            heights = np.maximum(1, (bottom - 76) * (scores - low) / (high - low)).round().tolist()
            for place, (row, score) in enumerate(zip(rows.tolist(), scores.tolist(), strict=True)):
                removed = kept is not None and step.nms.suppressor[row] == kept
                compared = kept not in (None, row) and candidates.labels[row] == candidates.labels[kept]
                word = "keep" if row == kept else "drop" if removed else "wait"
                texts = f"{row + 1}", f"{score:.2f}", f"{overlaps[place]:.2f}" if compared else "–", word
                card = QRectF(self._LEFT + place * self._CARD, 0, self._CARD - 1, bottom)
                _card(painter, card, texts, heights[place], row == self.compared)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = int((event.position().x() - self._LEFT) // self._CARD)
        if 0 <= place < len(self.rows()):
            self.picked.emit(int(self.rows()[place]))


class NmsView(StageView):
    dim = 0.35
    about = (
        "Many boxes find the same object, so NMS keeps the best in the queue and drops those that overlap it too much. "
        "It repeats until the queue is empty."
    )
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
        labels = self.nms.candidates.labels
        if self.one_group.isChecked() and len(labels):
            return NmsRound(self.nms, np.flatnonzero(labels == labels[self._selected_row() or 0]), number)
        return NmsRound(self.nms, np.arange(len(labels)), number)

    def _name(self, row: int) -> str:
        label, score = self.nms.candidates.labels[row], self.nms.candidates.scores[row]
        return f"{self.trace.levels[label].name if self._is_rpn else self.model.class_names[label]} {score:.2f}"

    def _pick(self, row: int) -> None:
        candidates = self.nms.candidates
        self.workspace.select_source(
            int(candidates.sources[row]), None if self._is_rpn else int(candidates.labels[row])
        )

    def follow(self) -> None:
        """Go to the step that decided the selection."""
        survivors, row = self._step(0).survivors, self._selected_row()
        decisive = 0 if row is None else self.nms.survivors[self.nms.round_of(row)]
        self.player.pause()
        self.player.show_step(int(np.searchsorted(survivors, decisive)) + 1, len(survivors))

    def click(self, point: np.ndarray, shift: bool) -> None:
        rows = self._step(0).rows
        if (place := self.box_at(self.nms.candidates.boxes[rows], point)) is not None:
            self._pick(int(rows[place]))

    def refresh(self) -> None:
        self.one_group.setText(f"Only the selection's {'level' if self._is_rpn else 'class'}")
        for slider in (self.floor, self.limit):
            slider.setVisible(not self._is_rpn)
        if self.rpn_iou:
            self.rpn_iou.setVisible(self._is_rpn)
        self.step = self._step(self.player.step)
        if len(self.step.survivors) != self.player.last:
            self.player.show_step(self.player.step, len(self.step.survivors))
            self.step = self._step(self.player.step)
        # The dropped box whose overlap is shown: the one under the pointer, or selected, or first in the queue.
        victims, selected = self.step.victims, self._selected_row()
        hovered = self.box_at(self.nms.candidates.boxes[victims], self.pointer)
        usual = selected if selected in victims else next(iter(victims), None)
        self.compared = usual if hovered is None else victims[hovered]
        self.queue.step, self.queue.compared = self.step, self.compared
        self.queue.update()

    def draw(self, sketch: Sketch) -> None:
        step, boxes = self.step, self.nms.candidates.boxes
        sketch.boxes(boxes[step.waiting], _WAITING, 1, 0.55)
        sketch.boxes(boxes[step.survivors[: max(0, step.number - 1)]], _KEPT_EARLIER, 1.5)
        if step.kept is None:
            return
        sketch.boxes(boxes[step.victims], theme.SUPPRESSED, 1, 0.7)
        sketch.label(boxes[step.kept], f"keep {self._name(step.kept)}", _JUST_KEPT, first=True)
        if self.compared is not None:
            sketch.boxes(intersection(boxes[step.kept], boxes[self.compared]), theme.SELECTED.named(""), 0, fill=0.2)
            sketch.tagged(boxes[self.compared], f"drop: IoU {self.nms.overlap[self.compared]:.2f}", theme.SUPPRESSED)
        sketch.boxes(boxes[step.kept], _JUST_KEPT, 2.5)

    def describe(self) -> Markup:
        step, nms = self.step, self.nms
        if not len(step.rows):
            return paragraph("No box passes the floor, so NMS has nothing to do.")
        if step.kept is None:
            return join(heading("Before the first step"), paragraph(f"{len(step.rows):,} boxes wait, sorted by score."))
        victims, candidates = step.victims, nms.candidates
        text = join(
            heading(f"Step {step.number}: keep box {step.kept + 1}, {self._name(step.kept)}"),
            paragraph(
                f"It drops {len(victims):,} that overlap it by more than {nms.iou_limit:.2f}; "
                f"{len(step.waiting):,} still wait."
            ),
        )
        if nms.round_of(step.kept) >= nms.limit:
            text = join(text, formulas.fate_line(nms.fate(step.kept), nms))
        if self.compared is not None:
            text = join(
                text,
                heading(f"Against box {self.compared + 1}, {self._name(self.compared)}"),
                formulas.overlap(candidates.boxes[step.kept], candidates.boxes[self.compared]),
            )
            listed = [
                (
                    link(
                        f"/{candidates.sources[row]}" + ("" if self._is_rpn else f"/{candidates.labels[row]}"),
                        f"box {row + 1}",
                    ),
                    self._name(row),
                    f"IoU {nms.overlap[row]:.3f}",
                )
                for row in victims[:_MOST_LISTED]
            ]
            more = note(f"and {len(victims) - _MOST_LISTED:,} more") if len(victims) > _MOST_LISTED else ""
            text = join(text, heading("Dropped in this step"), table(listed), more)
        return join(
            text, note(f"This model drops at IoU > {nms.iou_limit:.2f}; the textbook at IoU ≥ {nms.iou_limit:.2f}.")
        )
