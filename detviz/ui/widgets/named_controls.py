"""Reading and setting a view's controls by the names that the user sees, so that no view has to list them."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QCheckBox, QComboBox, QTabBar, QWidget

from detviz.ui.widgets.controls import Choice, Menu, Slider
from detviz.ui.widgets.player import Player
from detviz.workspace.views.view import Setting

PLAYER, TAB, LAST = "Player", "Tab", "last"
_OPENS_A_DIALOG = "…"


def controls_among(widgets: Iterable[QWidget]) -> dict[str, QWidget]:
    """Of two with one name, the first. Tabs come before all, as they decide which others there are."""
    found: dict[str, QWidget] = {}
    for widget in widgets:
        if name := _name_of(widget):
            found.setdefault(name, widget)
    return dict(sorted(found.items(), key=lambda named: named[0] != TAB))


def _name_of(widget: QWidget) -> str:
    match widget:
        case Slider() | Choice() | Menu():
            return widget.name or widget.toolTip()
        case QCheckBox():
            return widget.text()
        case QComboBox():
            return widget.accessibleName()
        case Player():
            return PLAYER
    return TAB if isinstance(widget, QTabBar) else ""


def _options(control: QWidget) -> Sequence[str]:
    match control:
        case Choice():
            return [button.text().replace("&&", "&") for button in control.group.buttons()]
        case Menu():
            return _options(control.combo)
        case QComboBox():
            return [control.itemText(index) for index in range(control.count())]
        case QTabBar():
            return [control.tabText(index) for index in range(control.count())]
    return getattr(control, "names", ())  # a player's steps, if they have any


def read(control: QWidget) -> Setting:
    match control:
        case Slider():
            return float(control.value)
        case QCheckBox():
            return control.isChecked()
        case Player():
            return names[control.step] if (names := _options(control)) else control.step
    index = control.index if isinstance(control, Choice | Menu) else control.property("currentIndex")
    return _options(control)[index] if index >= 0 else ""


def operate(control: QWidget, value: Setting) -> bool:
    """As the user would. False where it cannot take the value."""
    if value == read(control):
        return True
    match control, value:
        case QCheckBox(), bool():
            control.click()
        case _, bool():
            return False
        case Slider(), int() | float():
            control.box.setValue(value)
        case Player(), int() | float():
            control.go(int(value))
        case Player(), str() if value == LAST:
            control.go(control.last)
        case _, str() if value in _options(control) and not value.endswith(_OPENS_A_DIALOG):
            _choose(control, _options(control).index(value))
        case _:
            return False
    return True


def _choose(control: QWidget, index: int) -> None:
    match control:
        case Choice():
            control.group.button(index).click()
        case Menu():
            _choose(control.combo, index)
        case QComboBox():
            control.setCurrentIndex(index)
            control.activated.emit(index)
        case QTabBar():
            control.setCurrentIndex(index)
        case Player():
            control.go(index)
