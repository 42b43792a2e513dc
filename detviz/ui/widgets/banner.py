"""A line under the strip that says something, and offers a few things to do about it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from detviz.ui.widgets.layout import literal, plain_label, push_button, tool_button

Offer = tuple[str, str, Callable[[], object]]
"""A button's text, its tooltip and what it does."""


class Banner(QWidget):
    def __init__(self) -> None:
        super().__init__(visible=False)
        self.setProperty("role", "banner")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.text = plain_label(wrap=True)
        self.buttons: list[QPushButton] = []
        self._dismissed: Callable[[], object] | None = None
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(12, 6, 8, 6)
        self._row.addWidget(self.text, 1)
        self.close_button = tool_button("close", "Dismiss", lambda: self._take(self._dismissed))
        self._row.addWidget(self.close_button)

    def offer(self, text: str, *offers: Offer, dismissed: Callable[[], object] | None = None) -> None:
        """In place of what it said before. Any button closes it."""
        for button in self.buttons:
            button.hide()
            button.deleteLater()
        self.buttons = [push_button(literal(name), tip, partial(self._take, act)) for name, tip, act in offers]
        for button in self.buttons:
            button.setProperty("role", "leading")
            self._row.insertWidget(self._row.count() - 1, button)
        self.text.setText(text)
        self._dismissed = dismissed
        self.show()

    def _take(self, act: Callable[[], object] | None) -> None:
        self.hide()
        if act:
            act()
