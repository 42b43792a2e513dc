"""The words that a detector looks for. It stays above every stage, since all of them follow it."""

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from detviz.ui.widgets.layout import column, configured, fill, plain_label, row, rule
from detviz.workspace.events import Change
from detviz.workspace.prompting import Prompting

_PAUSE = 0.15  # seconds without a key, so that a dataset does not start over at every letter


class PromptField(QWidget):
    def __init__(self, prompting: Prompting) -> None:
        super().__init__(visible=False)
        self.prompting = prompting
        self.field = configured(
            QLineEdit(),
            placeholderText="helmet, red ladder",
            accessibleName="Look for",
            toolTip="Any words, with commas between phrases. The boxes follow as you type",
        )
        self.field.textEdited.connect(self._typed)
        self.field.returnPressed.connect(self._entered)
        self.problem = plain_label(role="muted", wrap=True)
        fill(self, column(row(plain_label("Look for", "heading"), (self.field, 1), spacing=10), self.problem, rule()))

    def refresh(self, change: Change) -> None:
        prompting = self.prompting
        self.setVisible(bool(prompting.phrases))
        self.problem.setVisible(bool(prompting.problem))
        self.problem.setText(prompting.problem)
        if Change.MODEL in change and not prompting.is_typed:
            self.field.setText(", ".join(prompting.phrases))
            self.field.setCursorPosition(0)

    def hideEvent(self, event: QHideEvent) -> None:
        self.field.clearFocus()

    def _typed(self, text: str) -> None:
        self.prompting.type(text, _PAUSE)

    def _entered(self) -> None:
        """Gives the keys back to the window."""
        if not self.field.text().strip(" ,"):  # no words change nothing, so those that the boxes are of come back
            self.field.setText(", ".join(self.prompting.phrases))
        self.prompting.type(self.field.text())
        self.field.clearFocus()
