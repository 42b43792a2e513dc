"""Shows a formula as large as its room allows, and reports the term under the mouse."""

from collections.abc import Iterable

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QTransform
from PySide6.QtWidgets import QWidget

from detviz.pipeline.head import Progress
from detviz.ui import theme
from detviz.ui.widgets import typesetting
from detviz.ui.widgets.formula import Formula
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority, Worker

_LINE_GAP, _COLUMN_GAP = 14, 30
_MOST_DROP = 16
_WRAPPED = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignTop


def _set_lines(templates: Iterable[str], _: Progress) -> None:
    for template in templates:
        typesetting.set_line(template)


class FormulaView(QWidget):
    lit = Signal(str)
    """The name of the hovered term, or nothing."""

    def __init__(self, worker: Worker, type_size: int = 19, text_size: int = 11) -> None:
        """Lines of a new shape are typeset on `worker`, and follow a moment later."""
        super().__init__()
        self.setMouseTracking(True)
        self._type_size, self._text_size, self.text_scale = type_size, text_size, 1.0
        self.formula: Formula | None = None
        """The one on show."""
        self.hovered = ""
        self._wanted: Formula | None = None
        self._lines: list[typesetting.Outlines] = []
        self._setter = Derived(worker, _set_lines, self._take, Priority.NOW, reports=True)

    @property
    def text_size(self) -> int:
        return round(self._text_size * self.text_scale)

    def show_formula(self, formula: Formula | None) -> None:
        self._wanted = formula
        lines = [typesetting.parse(line) for line in formula.lines] if formula else []
        if missing := tuple(line.template for line in lines if not typesetting.is_set(line)):
            self._setter.ask(missing)
            if self.formula and formula and self.formula.title == formula.title:
                return  # the same formula with a digit more, which should not flicker
            formula, lines = None, []
        if _wording(formula) != _wording(self.formula):
            self._lines = [typesetting.outlines(line) for line in lines]
            self.setAccessibleName(formula.title if formula else "")
            self.update()
        self.formula = formula

    def finish(self) -> None:
        """Typeset now what the worker has yet to, for an export."""
        for line in self._wanted.lines if self._wanted else ():
            typesetting.set_line(typesetting.parse(line).template)
        self.show_formula(self._wanted)

    def _take(self) -> None:
        if not self._setter.problem:
            self.show_formula(self._wanted)

    def parts(self) -> list[tuple[str, QPainterPath]]:
        """Each term's outlines, in the widget's pixels. The lines flow into the columns that let them be largest."""
        if not self._lines:
            return []
        room = self._rooms()[1]
        assert self.formula is not None
        # A line that carries on from the last would, at the top of a column, seem to follow the first.
        carries_on = [line.startswith(("=", "+")) for line in self.formula.lines]
        counts = [rows for rows in range(len(self._lines), 0, -1) if rows == 1 or not any(carries_on[rows::rows])]
        flows = [_flow([line.frame for line in self._lines], rows) for rows in counts]

        def scale_of(flow: tuple[QRectF, list[QTransform]]) -> float:
            fitting = min(room.width() / flow[0].width(), room.height() / flow[0].height())
            return min(self._type_size * self.text_scale / typesetting.SIZE, fitting)

        whole, places = flow = max(flows, key=scale_of)
        scale = max(scale_of(flow), 0.01)
        to_room = QTransform(
            scale, 0, 0, scale, room.left(), room.top() + min((room.height() - scale * whole.height()) / 2, _MOST_DROP)
        )
        return [
            (name, (place * to_room).map(path))
            for line, place in zip(self._lines, places, strict=True)
            for name, path in line.parts
        ]

    def _rooms(self) -> tuple[QRectF, QRectF, QRectF]:
        """For the title, the lines and the note."""
        assert self.formula is not None
        whole, metrics = QRectF(self.rect()).adjusted(3, 0, -3, 0), QFontMetricsF(theme.font(self.text_size))
        top = (metrics.height() + 6) * bool(self.formula.title)
        bottom = metrics.boundingRect(whole, _WRAPPED, self.formula.note).height() if self.formula.note else 0
        note = whole.adjusted(0, whole.height() - bottom, 0, 0)
        return whole.adjusted(0, 0, 0, top - whole.height()), whole.adjusted(0, top, 0, -bottom - 4), note

    def paintEvent(self, event: QPaintEvent) -> None:
        if (formula := self.formula) is None:
            return
        colours, (title, _, note), parts = theme.colours(), self._rooms(), self.parts()
        lowest = max((path.boundingRect().bottom() for _, path in parts), default=0)
        note.setTop(min(note.top(), lowest + _MOST_DROP))
        # A hovered term's name takes the place of the note, or else of the title.
        name_shown = self.hovered[:1].upper() + self.hovered[1:]
        words = (formula.title, name_shown or formula.note) if formula.note else (name_shown or formula.title, "")
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for name, path in parts:
                term = formula.term(name)
                colour = term.ink.on_panel() if term and term.ink else QColor(colours.text)
                if name and name == self.hovered:
                    painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 46))
                    painter.drawRoundedRect(path.boundingRect().adjusted(-3, -3, 3, 3), 4, 4)
                painter.fillPath(path, colour)
            painter.setPen(QColor(colours.text if self.hovered and not formula.note else colours.muted))
            painter.setFont(theme.font(self.text_size, bold=True))
            line = painter.fontMetrics().elidedText(words[0], Qt.TextElideMode.ElideRight, int(title.width()))
            painter.drawText(title, Qt.TextFlag.TextSingleLine, line)
            painter.setFont(theme.font(self.text_size))
            painter.setPen(QColor(colours.text if self.hovered else colours.muted))
            painter.drawText(note, _WRAPPED, words[1])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        frames = [(path.boundingRect().adjusted(-4, -4, 4, 4), name) for name, path in self.parts() if name]
        touched = [(frame.width() * frame.height(), name) for frame, name in frames if frame.contains(event.position())]
        self._hover(min(touched)[1] if touched else "")

    def leaveEvent(self, event: QEvent) -> None:
        self._hover("")

    def _hover(self, name: str) -> None:
        if name != self.hovered:
            self.hovered = name
            self.update()
            self.lit.emit(name)


def _wording(formula: Formula | None) -> object:
    return formula and (tuple(formula.lines), formula.title, formula.note, [term.ink for term in formula.terms])


def _flow(frames: list[QRectF], rows: int) -> tuple[QRectF, list[QTransform]]:
    """Lines in columns of `rows`: what they take in all, and the shift of each."""
    heights = [max(frame.height() for frame in frames[row::rows]) for row in range(rows)]
    places, x = [], 0.0
    for start in range(0, len(frames), rows):
        y = 0.0
        for frame, height in zip(frames[start : start + rows], heights, strict=False):
            places.append(QTransform.fromTranslate(x - frame.left(), y + height / 2 - frame.center().y()))
            y += height + _LINE_GAP
        x += max(frame.width() for frame in frames[start : start + rows]) + _COLUMN_GAP
    return QRectF(0, 0, x - _COLUMN_GAP, sum(heights) + _LINE_GAP * (rows - 1)), places
