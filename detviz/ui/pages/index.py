"""The places to go beside the stages. Each page is imported when first opened, which keeps the launch short."""

from collections.abc import Callable
from dataclasses import dataclass

from detviz.ui.pages.base import Page
from detviz.workspace.workspace import Workspace


@dataclass(frozen=True)
class Place:
    title: str
    icon: str
    key: str
    tip: str
    needs_stage: str = "detections"


PLACES = {
    "mining": Place("Mining", "pickaxe", "G", "Fit an SVM with hard negative mining, round by round", "warp"),
    "label": Place("Label", "vector-square-edit", "L", "Draw, move and delete this photo's labels"),
    "dataset": Place("Dataset", "chart-box-outline", "D", "Curves, classes and errors over all open photos"),
    "causes": Place("Causes", "stethoscope", "C", "Why objects were missed, over all open photos"),
    "audit": Place("Audit", "flag", "I", "Go through the labels that look wrong"),
    "advice": Place("Advice", "lightbulb", "O", "What to do next, with the measured gain of each"),
    "compare": Place("Compare", "compare", "V", "What changed between two runs"),
}


def page_class(name: str) -> Callable[[Workspace], Page] | None:
    """None for what the explorer shows."""
    match name:
        case "mining":
            from detviz.ui.pages.mining.page import MiningPage

            return MiningPage
        case "dataset":
            from detviz.ui.pages.dataset.page import DatasetPage

            return DatasetPage
        case "causes":
            from detviz.ui.pages.causes.page import CausesPage

            return CausesPage
        case "audit":
            from detviz.ui.pages.audit.page import AuditPage

            return AuditPage
        case "advice":
            from detviz.ui.pages.advice.page import AdvicePage

            return AdvicePage
        case "compare":
            from detviz.ui.pages.compare.page import ComparePage

            return ComparePage
    return None
