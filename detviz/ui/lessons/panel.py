"""The column that tells a lesson's step, or lists the lessons."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from html import escape

from PySide6.QtCore import QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QCursor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QBoxLayout, QLabel, QPushButton, QScrollArea, QSizePolicy, QToolTip, QVBoxLayout, QWidget

from detviz.ui import theme
from detviz.ui.lessons.glossary import marked, meaning, unbroken
from detviz.ui.widgets.borrowing import Loan
from detviz.ui.widgets.layout import column, configured, fill, literal, live_label, plain_label, row, rule, tool_button
from detviz.ui.widgets.prose import Markup, inked, join, muted, strong
from detviz.workspace.lessons.lesson import Lesson
from detviz.workspace.lessons.telling import Posed, Told
from detviz.workspace.lessons.words import GLOSSARY, Language, phrase, said

_WIDTH, _MARGIN = 420, 16


def _block(*pieces: object, below: int = 9) -> Markup:
    return Markup(f"<p style='margin:0 0 {below}px 0; line-height:118%'>{join(*pieces)}</p>")


class _Track(QWidget):
    """A dash for each step."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__(toolTip="Click to go to a step")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFixedHeight(12)
        self.step, self.count = 0, 1

    def paintEvent(self, event: QPaintEvent) -> None:
        pitch = (self.width() + 3) / self.count
        with QPainter(self) as painter:
            for step in range(self.count):
                colour = theme.colours().accent if step <= self.step else theme.colours().border
                painter.fillRect(QRectF(step * pitch, 4, max(1, pitch - 3), 4), QColor(colour))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(min(self.count - 1, int(event.position().x() / self.width() * self.count)))


class Options(QWidget):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.buttons: list[QPushButton] = []
        self._line = QBoxLayout(QBoxLayout.Direction.LeftToRight, self)
        self._line.setContentsMargins(0, 0, 0, 0)
        self._shown: object = None

    def show_options(self, question: Posed, choice: int | None, is_wide: bool) -> None:
        """`choice` is -1 where the answer was shown without one."""
        if (shown := (question.options, question.right, choice, is_wide, theme.colours())) == self._shown:
            return
        self._shown = shown
        while len(self.buttons) < len(question.options):
            self.buttons.append(button := configured(QPushButton(), role="option", toolTip="Choose this answer"))
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            button.clicked.connect(partial(self._choose, len(self.buttons) - 1))
            self._line.addWidget(button)
        for number, button in enumerate(self.buttons):
            button.setVisible(number < len(question.options))
        for number, (button, text) in enumerate(zip(self.buttons, question.options, strict=False)):
            is_right = choice is not None and question.is_right(number)
            ink = theme.HIT if is_right else theme.FALSE_ALARM if number == choice else None
            button.setText(literal(f"{'✓' if is_right else '✕'} {text}" if ink else text))
            button.setStyleSheet("color: {0}; border-color: {0}".format(ink.on_panel().name()) if ink else "")
            button.setEnabled(choice is None)
        widest = max(self.buttons[0].fontMetrics().horizontalAdvance(f"✓ {text}") for text in question.options)
        fits = is_wide or (widest + 26) * len(question.options) < _WIDTH - 2 * _MARGIN
        self._line.setDirection(QBoxLayout.Direction.LeftToRight if fits else QBoxLayout.Direction.TopToBottom)

    def _choose(self, number: int, _checked: bool = False) -> None:
        self.chosen.emit(number)


class LessonPanel(QWidget):
    lesson_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__(visible=False)
        self.setFixedWidth(_WIDTH)
        self.language: Language = "en"
        self._loans: list[Loan] = []
        self.name, self.title, self.track = live_label("heading"), plain_label(role="lead", wrap=True), _Track()
        self.text, self.question, self.why, self.do, self.list = (self._prose() for _ in range(5))
        self.list.linkActivated.connect(self.lesson_wanted)
        self.do.setProperty("role", "task")
        self.credit = plain_label(role="muted", wrap=True)
        self.options = Options()
        self.fetch, self.onward = (configured(QPushButton(), role="leading") for _ in range(2))
        self.back, self.explore, self.photo, self.translate = (QPushButton() for _ in range(4))
        self.contents = tool_button("sort-variant", "All lessons", lambda: self.lesson_wanted.emit(""))
        self.leave = tool_button("close", "Close the lessons", lambda: None)
        offered = QWidget()
        self._offered = QVBoxLayout(offered)
        self._offered.setContentsMargins(0, 0, 0, 0)
        self._offered.setSpacing(3)
        parts = self.text, self.list, self.question, self.options, self.why, self.do, self.fetch, offered
        body = column(self.title, *parts, None, spacing=8)
        body.setContentsMargins(_MARGIN, 4, _MARGIN, 6)
        self.page = QScrollArea(widgetResizable=True)
        self.page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.page.setWidget(body)
        head = column(row(self.contents, (self.name, 1), self.translate, self.leave), self.track, spacing=2)
        head.setContentsMargins(_MARGIN - 4, 6, _MARGIN - 4, 0)
        self.credit.setContentsMargins(_MARGIN, 0, _MARGIN, 4)
        self._foot = column(rule(), row(self.back, self.explore, self.photo, None, self.onward, margin=10), spacing=0)
        fill(self, column(head, (self.page, 1), self.credit, self._foot, spacing=0))

    def _prose(self) -> QLabel:
        label = configured(QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True), role="prose")
        label.linkHovered.connect(partial(self._explain, label))
        return label

    def _explain(self, label: QLabel, target: str) -> None:
        if target.isdecimal():
            QToolTip.showText(QCursor.pos(), meaning(GLOSSARY.terms[int(target)], self.language), label)
        else:
            QToolTip.hideText()

    def _say(self, name: str) -> str:
        return phrase(name, self.language)

    def set_language(self, language: Language) -> None:
        self.language = language
        for name in ("back", "explore", "photo", "translate"):
            configured(getattr(self, name), text=self._say(name), toolTip=self._say(f"{name}_tip"))
        self.onward.setToolTip(self._say("next_tip"))
        _put(self.credit, self._say("translated"))

    def show_list(self, lessons: Iterable[Lesson], reached: Mapping[str, int], finished: Collection[str]) -> None:
        colours, rows = theme.colours(), []
        for number, lesson in enumerate(lessons, 1):
            title, about = (unbroken(said(text, self.language)) for text in (lesson.title, lesson.about))
            step = reached.get(lesson.name)
            progress = muted(f"{step}/{len(lesson.steps)}" if step else "")
            style = f"color:{colours.accent}; text-decoration:none; font-weight:600"
            rows.append(
                f"<tr><td width='26'>{muted(number)}</td><td width='100%' style='padding-bottom:5px'>"
                f"<a href='{escape(lesson.name)}' style='{style}'>{escape(title)}</a><br>"
                f"<span style='font-size:12px'>{muted(about)}</span></td>"
                f"<td align='right'>{inked(theme.HIT, '✓') if lesson.name in finished else progress}</td></tr>"
            )
        self.name.setText(self._say("invitation"))
        _put(self.list, f"<table width='100%' cellspacing='0'>{''.join(rows)}</table>")
        words = self.title, self.text, self.question, self.options, self.why, self.do, self.fetch
        for part in (*words, self.track, self._foot, self.contents):
            part.hide()

    def show_step(self, lesson: Lesson, number: int, onward: str) -> None:
        self.name.setText(f"{said(lesson.title, self.language)} · {number + 1}/{len(lesson.steps)}")
        _put(self.title, unbroken(said(lesson.steps[number].title, self.language)))
        if (self.track.step, self.track.count) != (number, len(lesson.steps)):
            self.track.step, self.track.count = number, len(lesson.steps)
            self.track.update()
        self.back.setEnabled(number > 0)
        self.onward.setText(self._say(onward))
        self.list.hide()
        for part in (self.track, self._foot, self.contents):
            part.show()

    def show_words(self, told: Told, notes: Sequence[str], choice: int | None, is_wide: bool) -> None:
        seen, question = set[tuple[str, ...]](), told.question
        blocks = [_block(marked(each, seen)) for each in told.paragraphs]
        _put(self.text, join(*blocks, *(_block(muted(unbroken(each))) for each in notes)))
        _put(self.question, _block(strong(marked(question.text, seen)), below=0) if question else "")
        self.options.setVisible(question is not None)
        why = ""
        if question:
            self.options.show_options(question, choice, is_wide)
        if question and choice is not None:
            is_right = choice >= 0 and question.is_right(choice)
            verdict = inked(theme.HIT if is_right else theme.FALSE_ALARM, self._say("right" if is_right else "wrong"))
            why = _block(*[strong(verdict), " "] * (choice >= 0), marked(question.why, seen), below=0)
        if why and self.why.isHidden():
            QTimer.singleShot(50, self, lambda: self.page.ensureWidgetVisible(self.why, 0, 70))
        _put(self.why, why)
        is_due = told.do and not (question and choice is None)  # doing it might give the answer away
        _put(self.do, _block(strong(self._say("try")), " ", marked(told.do, seen), below=0) if is_due else "")

    def offer(self, controls: Sequence[QWidget]) -> None:
        """Borrows them from the sidebar, which a lesson folds away."""
        if list(controls) != [loan.widget for loan in self._loans]:
            while self._loans:
                self._loans.pop().end()
            self._loans = [Loan(control, self._offered) for control in controls]


def _put(label: QLabel, text: str) -> None:
    label.setText(text)
    label.setVisible(bool(text))
