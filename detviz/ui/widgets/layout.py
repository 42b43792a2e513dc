"""Short ways to say common layouts."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from detviz.ui.widgets.icons import icon

Widget = TypeVar("Widget", bound=QWidget)
Part = QWidget | tuple[QWidget, int] | None
"""A widget, a widget with its stretch, or None for stretchy space."""


def configured(widget: Widget, **properties: object) -> Widget:
    """Set Qt properties by name; PySide's type stubs leave the inherited ones out of constructors."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    return widget


def _arrange(layout: QBoxLayout, parts: tuple[Part, ...], margin: int, spacing: int) -> QWidget:
    holder = QWidget()
    holder.setLayout(layout)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        else:
            layout.addWidget(*(part if isinstance(part, tuple) else (part, 0)))
    return holder


def row(*parts: Part, margin: int = 0, spacing: int = 6) -> QWidget:
    return _arrange(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QWidget:
    return _arrange(QVBoxLayout(), parts, margin, spacing)


def fill(parent: QWidget, child: QWidget) -> None:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(child)


def plain_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Never read as markup, so it is safe for users' names. `role` is title, heading or muted."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    label.setProperty("role", role)
    return label


class _LiveLabel(QLabel):
    """Draws its text itself, since QLabel has every layout above it worked out again for each new one."""

    _text = ""

    def text(self) -> str:
        return self._text

    def setText(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setAccessibleName(text)
            self.update()

    def clear(self) -> None:
        self.setText("")

    def paintEvent(self, event: QPaintEvent) -> None:
        room = self.contentsRect().adjusted(max(0, self.indent()), 0, 0, 0)
        with QPainter(self) as painter:
            line = self.fontMetrics().elidedText(self._text, Qt.TextElideMode.ElideRight, room.width())
            painter.drawText(room, self.alignment() | Qt.TextFlag.TextSingleLine, line)


def live_label(role: str = "") -> QLabel:
    """One line of plain text that may change at every move of a slider without moving its neighbours."""
    label = configured(_LiveLabel(" "), role=role)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return label


def literal(text: str) -> str:
    """For buttons and menus, where & would mark a key."""
    return text.replace("&", "&&")


def rule() -> QFrame:
    line = QFrame()
    line.setProperty("role", "rule")
    return line


def tool_button(icon_name: str, tip: str, clicked: Callable[[], object]) -> QToolButton:
    button = configured(QToolButton(), icon=icon(icon_name), toolTip=tip, accessibleName=tip)
    button.clicked.connect(lambda: clicked())
    return button


def push_button(text: str, tip: str, clicked: Callable[[], object]) -> QPushButton:
    button = configured(QPushButton(text), toolTip=tip)
    button.clicked.connect(lambda: clicked())
    return button
