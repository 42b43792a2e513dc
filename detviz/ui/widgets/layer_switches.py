"""A switch for each kind of box that `draw_matches` draws."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.ui.widgets.controls import switch
from detviz.ui.widgets.layout import fill, row
from detviz.ui.widgets.match_drawing import Layers

_TEXTS = {
    "hits": ("Hits", "Detections that match a labelled object (TP)"),
    "false_alarms": ("False alarms", "Detections that match none (FP)"),
    "misses": ("Misses", "Labelled objects that no detection matches (FN)"),
    "objects": ("Labels", "The labelled objects that were found, or that do not count"),
}


class LayerSwitches(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.switches = {name: switch(*texts, True, lambda _: self.changed.emit()) for name, texts in _TEXTS.items()}
        fill(self, row(*self.switches.values(), None, spacing=8))

    @property
    def layers(self) -> Layers:
        return Layers(**{name: each.isChecked() for name, each in self.switches.items()})
