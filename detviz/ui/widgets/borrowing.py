"""Lending widgets to another layout for a while."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QWidget
from shiboken6 import isValid


class Loan:
    """A stand-in keeps the widget's place at home."""

    def __init__(self, widget: QWidget, to: QBoxLayout, stretch: int = 0) -> None:
        self.widget, self._stand_in, is_wanted = widget, None, _is_wanted(widget)
        self._had_home = (home := widget.parentWidget()) is not None
        if home and (layout := home.layout()):
            self._stand_in = QWidget(home, visible=False)
            layout.replaceWidget(widget, self._stand_in)
        to.addWidget(widget, stretch)
        widget.setVisible(is_wanted)

    def end(self) -> None:
        widget, stand_in = self.widget, self._stand_in
        if not isValid(widget):
            return
        if stand_in and isValid(stand_in) and (home := stand_in.parentWidget()) and (layout := home.layout()):
            is_wanted = _is_wanted(widget)
            layout.replaceWidget(stand_in, widget)
            widget.setVisible(is_wanted)
            stand_in.deleteLater()
        elif self._had_home:  # which is gone, as a view's is when its detector goes
            widget.hide()
            widget.deleteLater()
        else:
            widget.setParent(None)


def _is_wanted(widget: QWidget) -> bool:
    """False only for one that its owner has hidden."""
    return not (widget.isHidden() and widget.testAttribute(Qt.WidgetAttribute.WA_WState_ExplicitShowHide))
