"""Several detectors' times as stacked bars on one scale, with each step's milliseconds beneath."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from detviz.ui import theme
from detviz.workspace.experiments.timing import TimedRun

_INKS = {"resize": theme.SUPPRESSED, "backbone": theme.POSITIVE, "proposals": theme.CANDIDATE, "head": theme.IGNORED}
_NAME_WIDTH, _TOTAL_WIDTH, _TALLEST_ROW, _TEXT_HEIGHT = 88, 62, 46, 14
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.001 else "<1"


class TimeChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.runs: Sequence[TimedRun] = ()

    def show_runs(self, runs: Sequence[TimedRun]) -> None:
        if runs != self.runs:
            self.runs = runs
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.runs:
            return
        height = min(_TALLEST_ROW, self.height() / len(self.runs))
        longest, has_room = max(run.seconds for run in self.runs), height >= 2 * _TEXT_HEIGHT
        with QPainter(self) as painter:
            for index, run in enumerate(self.runs):
                line = QRectF(0, index * height, self.width(), min(20, height - (_TEXT_HEIGHT + 2) * has_room))
                _paint_bar(painter, line, run, longest)
                if has_room:
                    _paint_steps(painter, QRectF(_NAME_WIDTH, line.bottom(), line.width(), _TEXT_HEIGHT), run)


def _paint_bar(painter: QPainter, line: QRectF, run: TimedRun, longest: float) -> None:
    painter.setFont(theme.font(11, bold=True))
    painter.setPen(QColor(theme.colours().text))
    painter.drawText(
        line, _MIDDLE, painter.fontMetrics().elidedText(run.name, Qt.TextElideMode.ElideMiddle, _NAME_WIDTH - 6)
    )
    painter.drawText(line, _MIDDLE | Qt.AlignmentFlag.AlignRight, f"{milliseconds(run.seconds)} ms")
    track = line.adjusted(_NAME_WIDTH, 2, -_TOTAL_WIDTH, -2)
    painter.fillRect(track, QColor(theme.colours().raised))
    left = track.left()
    for step, seconds in run.laps.items():
        width = track.width() * seconds / longest
        painter.fillRect(QRectF(left, track.top(), width, track.height()), _colour(step))
        left += width


def _paint_steps(painter: QPainter, line: QRectF, run: TimedRun) -> None:
    painter.setFont(theme.font(10))
    painter.setPen(QColor(theme.colours().muted))
    for step, seconds in run.laps.items():
        text = f"{step} {milliseconds(seconds)}"
        painter.fillRect(QRectF(line.left(), line.center().y() - 3, 6, 6), _colour(step))
        painter.drawText(line.adjusted(9, 0, 0, 0), _MIDDLE, text)
        line = line.adjusted(painter.fontMetrics().horizontalAdvance(text) + 18, 0, 0, 0)


def _colour(step: str) -> QColor:
    return _INKS.get(step, theme.SUPPRESSED).on_panel()
