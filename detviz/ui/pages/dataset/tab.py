"""What the dataset page needs from each of its tabs."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from detviz.evaluation.curves import OperatingPoint
from detviz.evaluation.metrics import Metrics
from detviz.ui import theme
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.formula import Formula, Term, frac, words
from detviz.workspace.dataset.analysis import Analysis


class Tab(QWidget):
    """Refreshed only while in view and while there are metrics."""

    about = ""
    """What it shows, in two sentences."""
    hint = ""
    shows_one_curve = False
    """Whether the choice of class applies."""
    touched = Signal()
    opened = Signal(object, object, object)
    """The arguments of `Page.open_photo`."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__()
        self.analysis, self.workspace = analysis, analysis.workspace

    def refresh(self, metrics: Metrics) -> None:
        raise NotImplementedError

    def exhibit(self, whole: Exhibit) -> Exhibit:
        """`whole` shows all of the tab."""
        return whole

    def forget(self) -> None:
        """The detector or the list of classes is another: whatever was picked means nothing now."""


def precision_and_recall(point: OperatingPoint, title: str = "", note: str = "") -> Formula:
    hits = Term("the detections that match a labelled object", theme.HIT)
    shares = ("precision", "detections", point.detections), ("recall", "objects", point.objects)
    lines = [
        f"{words(share)} = {frac(hits(words('hits')), words(noun))} = {frac(hits(point.hits), count)} "
        f"= {point.hits / count:.3f}"
        for share, noun, count in shares
        if count
    ]
    return Formula(lines, [hits], title, note)


def points(share: float) -> str:
    """An AP out of 100. COCO's -1 and NaN both mean that there was nothing to measure."""
    return f"{100 * share:.2f}" if share >= 0 else "–"
