"""The slider of each setting, and the three thresholds that are always in view."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from detviz.pipeline.model import ModelInfo
from detviz.pipeline.settings import PARAMETERS, Parameter, Settings
from detviz.ui.widgets.controls import Slider
from detviz.workspace.workspace import Workspace


def confidence_range(model: ModelInfo | None) -> tuple[float, float]:
    return model.score_range if model else (0, 1)


def parameter_of(model: ModelInfo | None, setting: str) -> Parameter:
    return (model.parameters if model else {}).get(setting, PARAMETERS[setting])


def setting_slider(workspace: Workspace, setting: str) -> Slider:
    model = workspace.model
    each, default = parameter_of(model, setting), getattr(model.defaults if model else Settings(), setting)
    slider = Slider(each.title, each.tip, each.low, each.high, default, each.decimals, each.logarithmic and default > 0)
    slider.moved.connect(lambda value: workspace.change(**{setting: value if each.decimals else int(value)}))
    return slider


class Thresholds(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        tip = "The operating point: boxes that score at least this are drawn and counted. It leaves AP alone"
        self.confidence = Slider("Confidence", tip, 0, 1, 0.5)
        self.confidence.moved.connect(workspace.set_confidence)
        self.nms_iou = setting_slider(workspace, "nms_iou")
        self.match_iou = Slider(
            "Match IoU", "How well a box must overlap a labelled object to be a hit", 0.05, 0.95, 0.5
        )
        self.match_iou.moved.connect(workspace.set_match_iou)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for slider in (self.confidence, self.nms_iou, self.match_iou):
            layout.addWidget(slider)

    def follow_model(self) -> None:
        model = self.workspace.model
        low, high = confidence_range(model)
        self.confidence.set_range(low, high, model.confidence if model else 0.5)
        self.nms_iou.set_range(0, 1, (model.defaults if model else Settings()).nms_iou)

    def refresh(self) -> None:
        self.confidence.show_value(self.workspace.confidence)
        self.nms_iou.setEnabled(bool(self.workspace.model) and self.workspace.settings.nms in ("greedy", "agnostic"))
        self.nms_iou.show_value(self.workspace.settings.nms_iou)
        self.match_iou.show_value(self.workspace.match_iou)
