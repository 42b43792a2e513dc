"""A player whose few steps have names."""

from collections.abc import Sequence

from PySide6.QtWidgets import QButtonGroup, QHBoxLayout, QSizePolicy, QToolButton

from detviz.ui.widgets.diagram import text_width
from detviz.ui.widgets.layout import configured, literal
from detviz.ui.widgets.player import Player

_READING_MS = 2600


class Steps(Player):
    """A button for each step stands in for the slider. The keys are any player's."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(_READING_MS)
        self.names, self.group = tuple(names), QButtonGroup(self)
        for part in (self.slider, self.counter, *(each for name, each in self.buttons.items() if "Play" not in name)):
            part.hide()
        layout = self.layout()
        assert isinstance(layout, QHBoxLayout)
        for number, name in enumerate(names):
            button = configured(QToolButton(), text=literal(name), checkable=True, role="segment")
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.group.addButton(button, number)
            layout.addWidget(button, round(text_width(name)) + 16)
        self.group.idClicked.connect(self.go)
        self.show_step(0, len(names) - 1)

    def show_step(self, step: int, last: int) -> None:
        super().show_step(step, last)
        self.group.button(self.step).setChecked(True)
