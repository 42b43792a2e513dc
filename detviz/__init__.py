"""A desktop debugger for object detectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.load import load_detections, load_labels
    from detviz.detectors.loading import load_detector
    from detviz.evaluation.comparison import compare
    from detviz.evaluation.report import evaluate
    from detviz.explain.audit import audit
    from detviz.explain.findings import advise
    from detviz.explain.runs import run_detector
    from detviz.reporting.pages import write_report
    from detviz.ui.launch import show

__all__ = [
    "InputError",
    "advise",
    "audit",
    "compare",
    "evaluate",
    "load_detections",
    "load_detector",
    "load_labels",
    "run_detector",
    "show",
    "write_report",
]

# Imported on first use, so that evaluating needs no torch and detecting needs no Qt.
_HOMES = {
    "advise": "explain.findings",
    "audit": "explain.audit",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.report",
    "load_detections": "datasets.load",
    "load_detector": "detectors.loading",
    "load_labels": "datasets.load",
    "run_detector": "explain.runs",
    "show": "ui.launch",
    "write_report": "reporting.pages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'detviz' has no attribute {name!r}")
    return getattr(import_module(f"detviz.{_HOMES[name]}"), name)
