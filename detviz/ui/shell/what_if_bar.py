"""What if: the tools that alter a part of the photo, and what that does to the selection's score."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from detviz.ops.alteration import KINDS, Alteration
from detviz.ops.boxes import contains
from detviz.ui import theme
from detviz.ui.widgets.canvas import Scene, box_between
from detviz.ui.widgets.controls import Choice, Slider
from detviz.ui.widgets.layout import configured, fill, live_label, plain_label, row, tool_button
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.what_if import WhatIf

_ALTERED = theme.SUPPRESSED.named("altered part", dashed=True)


class _Tool(Scene):
    """A drag inside the last part moves it, and one elsewhere marks a new part."""

    def __init__(self, bar: "WhatIfBar") -> None:
        self._bar, self._what_if = bar, bar.what_if
        self._earlier: tuple[Alteration, ...] = ()
        self._held: Alteration | None = None

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        alterations = self._what_if.alterations
        self._held = alterations[-1] if alterations and contains(alterations[-1].place, point) else None
        self._earlier = alterations[:-1] if self._held else alterations
        return not shift and self._what_if.is_possible

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        if held := self._held:
            x, y = (held.shift + point - start).tolist()
            part = replace(held, shift=(x, y))
        else:
            x1, y1, x2, y2 = box_between(start, point).tolist()
            part = Alteration(KINDS[self._bar.kind.index], (x1, y1, x2, y2), self._bar.strength.value)
        self._what_if.set(*self._earlier, part)

    def draw(self, sketch: Sketch) -> None:
        for each in self._what_if.alterations:
            sketch.boxes(each.place, _ALTERED, 1.5)


class WhatIfBar(QWidget):
    toggled = Signal()

    def __init__(self, what_if: WhatIf) -> None:
        super().__init__(visible=False)
        self.setProperty("role", "banner")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.what_if = what_if
        self.kind = Choice("", "What to do with the part that you drag over", [kind.capitalize() for kind in KINDS])
        self.kind.label.hide()
        self.kind.setFixedWidth(320)
        self.kind.chosen.connect(lambda index: self._change_last(kind=KINDS[index]))
        self.strength = configured(Slider("Strength", "How far to blur, darken or shrink", 0, 1, 0.7), maximumWidth=260)
        self.strength.label.setFixedWidth(54)
        self.strength.moved.connect(lambda value: self._change_last(strength=value))
        self.reading = live_label("title")
        self.reading.setToolTip("The best score of the selection's class among the boxes that overlap it by IoU 0.5")
        self.undo = tool_button("undo", "Take back the last part", lambda: what_if.set(*what_if.alterations[:-1]))
        close = tool_button("close", "Back to the photo as it is (W)", self.toggle)
        title = configured(plain_label("What if", "heading"), indent=6)
        fill(self, row(title, self.kind, (self.strength, 1), (self.reading, 2), self.undo, close, margin=5, spacing=12))
        self._tool = _Tool(self)

    def toggle(self) -> None:
        self.setVisible(self.isHidden())
        if self.isHidden():
            self.what_if.set()
        self.toggled.emit()

    @property
    def active_tool(self) -> Scene | None:
        return None if self.isHidden() else self._tool

    def refresh(self) -> None:
        if self.isHidden():
            return
        self.strength.setEnabled(KINDS[self.kind.index] not in ("cover", "move"))
        self.undo.setEnabled(bool(self.what_if.alterations))
        self.reading.setText(self._reading())

    def _reading(self) -> str:
        what_if = self.what_if
        if not what_if.is_possible:
            return "This needs a photo and a detector"
        if not what_if.alterations:
            return "Drag over a part of the photo"
        if what_if.alterations[-1].kind == "move" and not any(what_if.alterations[-1].shift):
            return "Now drag the part to another place"
        if (outcome := what_if.outcome()) is None:
            return "Running the detector…" if what_if.has_object else "Select a box to follow its score"
        before, after = (f"under {outcome.floor:g}" if each is None else f"{each:.2f}" for each in outcome[1:3])
        return f"{outcome.name}: {before} before, {after} after"

    def _change_last(self, **changes: object) -> None:
        if alterations := self.what_if.alterations:
            self.what_if.set(*alterations[:-1], replace(alterations[-1], **changes))  # type: ignore[arg-type]
        self.refresh()
