"""The panel that shows prose, and reports the targets of its links."""

import re
from itertools import groupby

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QTextBrowser

from detviz.ui.widgets.prose import Markup

_TABLE_END = "\ufdd1"
_NUMBER = re.compile(r"[-+]?[0-9](?:[0-9.,]*[0-9])?")
_TAG_OR_NUMBER = re.compile(rf"((?:<[^>]*>|&[^;]*;)+)|({_NUMBER.pattern})")


class Inspector(QTextBrowser):
    followed = Signal(str)

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.document().setDocumentMargin(0)
        self.document().setUndoRedoEnabled(False)
        self.anchorClicked.connect(self._follow)
        self._shown = ""
        self._wording: list[str | None] = []
        self._numbers: list[str] = []

    def present(self, markup: Markup) -> None:
        if markup == self._shown:
            return
        wording = _TAG_OR_NUMBER.split(markup)
        numbers = [number for number in wording[2::3] if number]
        del wording[2::3]
        # In a drag mostly the numbers change, and setting the whole text anew would take a fifth of the frame.
        if wording != self._wording or not self._replace_numbers(numbers):
            scrolled = self.verticalScrollBar().value()
            self.setHtml(markup)
            self.verticalScrollBar().setValue(scrolled)
        self._shown, self._wording, self._numbers = markup, wording, numbers

    def _replace_numbers(self, numbers: list[str]) -> bool:
        """Whether they could be told apart in the document."""
        document = self.document()
        text = document.toRawText()
        places = list(_NUMBER.finditer(text))
        is_counted_alike = len(text) == document.characterCount() - 1  # Qt counts an emoji as two
        if not is_counted_alike or [place[0] for place in places] != self._numbers:
            return False
        cursor = QTextCursor(document)
        changes = [(place, new) for place, new in zip(places, numbers, strict=True) if new != place[0]]
        # Qt lays out again all that lies between the ends of an edit, so none may span a table that stays.
        for _, near in groupby(changes[::-1], lambda change: text.count(_TABLE_END, 0, change[0].start())):
            cursor.beginEditBlock()
            for place, number in near:
                cursor.setPosition(place.start())
                cursor.setPosition(place.end(), QTextCursor.MoveMode.KeepAnchor)
                cursor.insertText(number)
                cursor.block().layout().setCacheEnabled(True)  # or painting would shape its text again
            cursor.endEditBlock()
        return True

    def _follow(self, url: QUrl) -> None:
        self.followed.emit(url.path())
