"""What a view puts on a slide, in Present and in an export."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from detviz.ui.widgets.formula import Formula


@dataclass(frozen=True)
class Exhibit:
    """The slide borrows these widgets, live, from the box layouts that they lie in, and puts them back afterwards."""

    title: str
    figure: QWidget
    caption: str = ""
    """One or two sentences on what is to be seen now."""
    aside: QWidget | None = None
    """A second, smaller figure."""
    formula: Formula | None = None
    controls: Sequence[QWidget | str] = ()
    """Left out of exports. A string names one of the window's thresholds: confidence, nms_iou or match_iou."""
    is_wide: bool = False
    """Whether the figure needs the whole width, so that the rest goes under it and not beside it."""
    source: str = ""
    """Whose numbers these are: the detector and the photo."""
    has_textbook: bool = False
    """Whether the switch between the model and the textbook changes anything here."""
    light: Callable[[str], object] | None = None
    """Told the name of the formula's hovered term, or nothing."""
