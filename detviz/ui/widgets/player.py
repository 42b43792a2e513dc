"""Play, pause, step and scrub through numbered steps."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QSlider, QWidget

from detviz.ui.widgets.icons import icon
from detviz.ui.widgets.layout import configured, live_label, tool_button


class Player(QWidget):
    """Steps run from 0 to `last`. `stepped` fires for the user's and the clock's moves only."""

    stepped = Signal(int)

    def __init__(self, interval_ms: int = 700) -> None:
        super().__init__()
        self.timer = QTimer(self, interval=interval_ms)
        self.timer.timeout.connect(self._tick)
        self.slider = configured(QSlider(Qt.Orientation.Horizontal), toolTip="Scrub through the steps")
        self.slider.valueChanged.connect(self._moved)
        self.slider.sliderPressed.connect(self.pause)
        self.counter = live_label("muted")
        self.counter.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        self.buttons = {}
        for name, icon_name, key, act in (
            ("First step", "skip-previous", "Home", lambda: self.go(0)),
            ("Step back", "chevron-left", ",", lambda: self.go(self.step - 1)),
            ("Play or pause", "play", "Space", self.toggle),
            ("Step on", "chevron-right", ".", lambda: self.go(self.step + 1)),
            ("Last step", "skip-next", "End", lambda: self.go(self.last)),
        ):
            self.buttons[name] = tool_button(icon_name, f"{name} ({key})", act)
            QShortcut(QKeySequence(key), self).activated.connect(act)
            layout.addWidget(self.buttons[name])
        layout.addWidget(self.slider, 1)
        layout.addSpacing(6)
        layout.addWidget(self.counter)

    @property
    def step(self) -> int:
        return self.slider.value()

    @property
    def last(self) -> int:
        return self.slider.maximum()

    def show_step(self, step: int, last: int) -> None:
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(last)
            self.slider.setValue(step)
        self.counter.setText(f"{self.step:,} / {last:,}")
        widest = 10 ** max(3, len(str(last))) - 1  # so that the slider keeps its length while a threshold moves
        self.counter.setFixedWidth(self.counter.fontMetrics().horizontalAdvance(f"{widest:,} / {widest:,} "))

    def go(self, step: int) -> None:
        self.pause()
        self.slider.setValue(step)

    def toggle(self) -> None:
        if self.timer.isActive():
            self.pause()
            return
        if self.step == self.last:
            self.slider.setValue(0)
        self.timer.start()
        self.buttons["Play or pause"].setIcon(icon("pause"))

    def pause(self) -> None:
        if self.timer.isActive():
            self.timer.stop()
            self.buttons["Play or pause"].setIcon(icon("play"))

    def hideEvent(self, event: QHideEvent) -> None:
        self.pause()

    def _tick(self) -> None:
        self.slider.setValue(self.step + 1)
        if self.step == self.last:
            self.pause()

    def _moved(self, step: int) -> None:
        self.show_step(step, self.last)
        self.stepped.emit(step)
