"""A short walk through the stages, on whatever photo is open."""

from collections.abc import Container

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from detviz.ui.widgets.layout import configured, fill, plain_label, row

STOPS = (
    (
        "detections",
        "These are a real detector's boxes. Drag Confidence, bottom right, and watch them and the curve follow.",
    ),
    (
        "anchors",
        "The strip above walks through how they were made. It starts with anchors: press Space to build them up.",
    ),
    (
        "proposals",
        "The best anchors move to become proposals. The yellow one is your selection, which follows you everywhere.",
    ),
    ("roi", "Each proposal is cut from a feature map. Press Space to see it done, one step at a time."),
    ("nms", "Many boxes find each object, and NMS keeps one. Press Space to watch it work."),
    (
        "detections",
        "Click any box, or a missed object, to learn why. Then drop in photos of your own, or pick another detector.",
    ),
)


class Tour(QWidget):
    stage_wanted = Signal(str)
    ended = Signal()

    def __init__(self) -> None:
        super().__init__(visible=False)
        self.setProperty("role", "banner")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.stops, self.stop = list(STOPS), 0
        self.counter, self.text = plain_label(role="heading"), plain_label(wrap=True)
        self.onward = configured(QPushButton(), default=True, toolTip="Go to the tour's next stop")
        self.skip = configured(QPushButton("Skip"), toolTip="End the tour. The Help menu starts it again")
        self.onward.clicked.connect(lambda: self.go(self.stop + 1))
        self.skip.clicked.connect(self.end)
        fill(self, row(self.counter, (self.text, 1), self.onward, self.skip, margin=6, spacing=10))
        self.counter.setIndent(6)

    def start(self, stages: Container[str]) -> None:
        """Without the stops that are not true of a detector with these stages."""
        self.stops = [
            (stage, text) for stage, text in STOPS if stage in stages and (stage != "proposals" or "anchors" in stages)
        ]
        self.go(0)

    def end(self) -> None:
        self.hide()
        self.ended.emit()

    def go(self, stop: int) -> None:
        self.stop = stop
        if stop == len(self.stops):
            self.end()
            return
        self.show()
        self.counter.setText(f"Tour, {stop + 1} of {len(self.stops)}")
        self.onward.setText("Done" if stop == len(self.stops) - 1 else "Next")
        self.text.setText(self.stops[stop][1])
        self.stage_wanted.emit(self.stops[stop][0])
