"""The controls of the side panel, each one row with its name on the left."""

import math
from collections.abc import Callable, Sequence

from PySide6.QtCore import QPointF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QSizePolicy,
    QSlider,
    QToolButton,
    QToolTip,
    QWidget,
)

from detviz.ui import theme
from detviz.ui.widgets.layout import configured, literal, plain_label, tool_button
from detviz.ui.widgets.number_box import NumberBox

_NAME_WIDTH = 92
_STEPS = 1000
_HANDLE = 12


class _NamedControl(QWidget):
    def __init__(self, name: str, tip: str) -> None:
        super().__init__()
        self.name = name
        self.setToolTip(tip)
        self.row = QHBoxLayout(self)
        self.row.setContentsMargins(0, 0, 0, 0)
        self.row.setSpacing(3)
        self.label: QLabel = plain_label(name)
        self.label.setFixedWidth(_NAME_WIDTH)
        self.row.addWidget(self.label)


class _MarkedSlider(QSlider):
    mark = 0.0

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            x = _HANDLE / 2 + self.mark * (self.width() - _HANDLE)
            painter.setPen(QPen(QColor(theme.colours().muted), 2))
            painter.drawLine(QPointF(x, self.height() / 2 - 7), QPointF(x, self.height() / 2 + 7))
        super().paintEvent(event)


class Slider(_NamedControl):
    """A slider with a number box, a mark at the default and a reset. `moved` fires for the user's changes only."""

    moved = Signal(float)

    def __init__(
        self,
        name: str,
        tip: str,
        low: float,
        high: float,
        default: float,
        decimals: int = 2,
        logarithmic: bool = False,
        limits: tuple[float, float] | None = None,
    ) -> None:
        """A typed number may pass the slider's ends as far as `limits`."""
        super().__init__(name, tip)
        self._warp: Callable[[float], float] = math.log if logarithmic else float
        self._unwarp: Callable[[float], float] = math.exp if logarithmic else float
        self.slider = configured(_MarkedSlider(Qt.Orientation.Horizontal), maximum=_STEPS, singleStep=10, pageStep=100)
        self.box, self._limits = NumberBox(decimals), limits or ()
        self.reset = tool_button("restore", "Back to the default", lambda: self._take(self.default))
        for widget in (self.slider, self.box, self.reset):
            widget.setAccessibleName(name)
            self.row.addWidget(widget)
        self.slider.valueChanged.connect(self._slid)
        self.box.valueChanged.connect(self._typed)
        self.value = default
        self.set_range(low, high, default)

    def set_range(self, low: float, high: float, default: float) -> None:
        self.low, self.high, self.default = min(low, default), max(high, default), default
        self.slider.mark = self._share(default)
        self.reset.setToolTip(f"Back to the default, {default:g}")
        self._show(min(max(self.value, self.low), self.high))

    def show_value(self, value: float) -> None:
        if not self.low <= value <= self.high:
            self.set_range(min(self.low, value), max(self.high, value), self.default)
        if value != self.value:
            self._show(value)

    def nudge(self, steps: int) -> None:
        self.slider.setValue(self.slider.value() + steps * _STEPS // 20)

    def _share(self, value: float) -> float:
        return (self._warp(value) - self._warp(self.low)) / (self._warp(self.high) - self._warp(self.low) or 1)

    def _show(self, value: float, move_handle: bool = True) -> None:
        self.value = value
        with QSignalBlocker(self.slider), QSignalBlocker(self.box):
            self.box.setValue(value)
            if move_handle:
                self.slider.setValue(round(self._share(value) * _STEPS))
        self.reset.setEnabled(value != self.default)

    def _slid(self, position: int) -> None:
        low, high = self._warp(self.low), self._warp(self.high)
        self._take(round(self._unwarp(low + position / _STEPS * (high - low)), self.box.places), move_handle=False)

    def _typed(self, typed: float) -> None:
        low, high = min((self.low, *self._limits)), max((self.high, *self._limits))
        value, before = min(max(typed, low), high), self.value
        if value != typed:
            corner = self.box.mapToGlobal(self.box.rect().bottomLeft())
            QToolTip.showText(corner, f"{self.name} goes from {low:g} to {high:g}", self.box)
        self.show_value(value)
        self._show(value)
        if value != before:
            self.moved.emit(value)

    def _take(self, value: float, move_handle: bool = True) -> None:
        if value != self.value:
            self._show(value, move_handle)
            self.moved.emit(value)


class Choice(_NamedControl):
    """A few options side by side. `chosen` fires for the user's changes only."""

    chosen = Signal(int)

    def __init__(self, name: str, tip: str, options: Sequence[str], index: int = 0) -> None:
        super().__init__(name, tip)
        self.group = QButtonGroup(self)
        for number, option in enumerate(options):
            button = configured(QToolButton(), text=literal(option), checkable=True, checked=number == index)
            button.setProperty("role", "segment")
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self.group.addButton(button, number)
            self.row.addWidget(button, len(option) + 3)
        self.group.idClicked.connect(self.chosen)

    @property
    def index(self) -> int:
        return self.group.checkedId()

    def show_index(self, index: int) -> None:
        self.group.button(index).setChecked(True)


class Menu(_NamedControl):
    """Many options, in a drop-down list."""

    chosen = Signal(int)

    def __init__(self, name: str, tip: str, options: Sequence[str], index: int = 0) -> None:
        super().__init__(name, tip)
        self.combo = QComboBox(maxVisibleItems=20)
        self.combo.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.combo.addItems(list(options))
        self.combo.setCurrentIndex(index)
        self.combo.activated.connect(self.chosen)
        self.row.addWidget(self.combo, 1)

    @property
    def index(self) -> int:
        return self.combo.currentIndex()

    def show_index(self, index: int) -> None:
        self.combo.setCurrentIndex(index)


def switch(text: str, tip: str, checked: bool, toggled: Callable[[bool], object]) -> QCheckBox:
    box = configured(QCheckBox(text), checked=checked, toolTip=tip)
    box.clicked.connect(lambda: toggled(box.isChecked()))
    return box
