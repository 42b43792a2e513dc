"""NMS's sorted queue, as cards."""

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import iou
from detviz.ui import theme
from detviz.ui.stages.nms.round import NmsRound
from detviz.ui.widgets.stamps import stamp

JUST_KEPT = theme.SELECTED.named("just kept")
WAITING = theme.CANDIDATE.named("waiting")
LOWERED = theme.IGNORED.named("score lowered")


def _line_tops(height: float) -> tuple[float, ...]:
    return 2, height - 52, height - 36, height - 19


@stamp(most_kept=128)
def _card(painter: QPainter, room: QRectF, texts: tuple[str, ...], bar: tuple[float, float], has_focus: bool) -> None:
    """`bar` holds its height before the step and after it."""
    colours, card, word = theme.colours(), room.adjusted(1, 1, -1, -1), texts[-1]
    ink = {"keep": JUST_KEPT, "drop": theme.SUPPRESSED, "wait": WAITING}.get(word, LOWERED).on_panel()
    painter.setFont(theme.font(11))
    painter.setPen(QPen(QColor(colours.text)) if has_focus else Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colours.raised))
    painter.drawRoundedRect(card, 4, 4)
    for height, opacity in zip(bar, (0.3, 1), strict=True):
        ink.setAlphaF(opacity)
        painter.fillRect(QRectF(card.left() + 11, room.height() - 55 - height, card.width() - 22, height), ink)
    for top, text in zip(_line_tops(room.height()), texts, strict=True):
        painter.setPen(ink if text is word else QColor(colours.text))
        painter.drawText(QRectF(card.left(), top, card.width(), 16), Qt.AlignmentFlag.AlignCenter, text)


class Queue(QWidget):
    """Each card has a box's rank, its score, its IoU with the box just kept, and what that does to it."""

    picked = Signal(int)
    _LEFT, _CARD = 40, 42

    def __init__(self) -> None:
        super().__init__(toolTip="The queue, best first. Click a card to select its box")
        self.step: NmsRound | None = None
        self.compared: int | None = None

    def rows(self) -> np.ndarray:
        """The first of the queue, of which the last give way until half the cards show what this step did."""
        if (step := self.step) is None:
            return np.zeros(0, int)
        room = max(0, (self.width() - self._LEFT - 36) // self._CARD)
        is_wanted = np.isin(step.queue, step.affected[: room // 2])
        is_wanted[np.flatnonzero(~is_wanted)[: room - np.count_nonzero(is_wanted)]] = True
        return step.queue[is_wanted]

    def paintEvent(self, event: QPaintEvent) -> None:
        if (step := self.step) is None:
            return
        colours, nms, candidates, bottom = theme.colours(), step.nms, step.nms.candidates, self.height()
        low, high = min(0, nms.scores.min(initial=0)), max(1, candidates.scores.max(initial=1))
        with QPainter(self) as painter:
            painter.setFont(theme.font(11))
            painter.setPen(QColor(colours.muted))
            for name, top in zip(("box", "score", "IoU", "then"), _line_tops(bottom), strict=True):
                painter.drawText(QRectF(0, top, self._LEFT, 16), Qt.AlignmentFlag.AlignVCenter, name)
            rows, kept = self.rows(), step.kept
            if more := len(step.queue) - len(rows):
                rest = QRectF(self._LEFT + len(rows) * self._CARD, 0, 40, bottom)
                painter.drawText(rest, Qt.AlignmentFlag.AlignCenter, f"+{more:,}")
            scores = np.column_stack([step.before[rows], step.after[rows]])
            overlaps = iou(candidates.nms_boxes[rows], candidates.nms_boxes[kept or 0]).tolist() if len(rows) else []
            heights = np.maximum(1, (bottom - 76) * (scores - low) / (high - low)).round().tolist()
            for place, (row, (before, after)) in enumerate(zip(rows.tolist(), scores.tolist(), strict=True)):
                compared = kept not in (None, row) and nms.groups[row] == nms.groups[kept]
                word = f"{after:.2f}" if after < before else "wait"
                word = "keep" if row == kept else "drop" if nms.suppressor[row] == kept else word
                texts = f"{row + 1}", f"{before:.2f}", f"{overlaps[place]:.2f}" if compared else "–", word
                card = QRectF(self._LEFT + place * self._CARD, 0, self._CARD - 1, bottom)
                _card(painter, card, texts, tuple(heights[place]), row == self.compared)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = int((event.position().x() - self._LEFT) // self._CARD)
        if 0 <= place < len(self.rows()):
            self.picked.emit(int(self.rows()[place]))
