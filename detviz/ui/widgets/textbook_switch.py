"""The one switch between what the loaded model does and what the textbook says."""

from detviz.ui.widgets.controls import Choice
from detviz.workspace.workspace import Workspace

_TIP = (
    "Show what this model really does, or the textbook's form where the two differ (T). The detections stay as they are"
)


class TextbookSwitch(Choice):
    def __init__(self, workspace: Workspace, named: bool = True) -> None:
        super().__init__("Form", _TIP, ["Model", "Textbook"])
        self._workspace = workspace
        self.label.setVisible(named)
        self.chosen.connect(lambda index: workspace.set_textbook(bool(index)))

    def refresh(self) -> None:
        self.show_index(self._workspace.textbook)
