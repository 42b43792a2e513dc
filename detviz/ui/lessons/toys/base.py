"""Squared paper with boxes and points that can be dragged."""

from typing import Any, ClassVar, SupportsFloat

import numpy as np
from PySide6.QtCore import QObject, QRectF, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import sizes
from detviz.ui import theme
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.sketch import Sketch

RULING = theme.Ink("", "#ffffff")
FAINT, BRIGHT = theme.DARK.muted, theme.DARK.text
_CORNERS = np.array([[0, 1], [2, 1], [0, 3], [2, 3]])


def write(sketch: Sketch, at: Any, text: str, colour: str = BRIGHT, size: int = 14, bold: bool = False) -> None:
    """Centred on a point of the paper."""
    x, y = sketch.to_screen(np.asarray(at, np.float64))
    sketch.painter.setFont(theme.font(size, bold))
    sketch.painter.setPen(QColor(colour))
    sketch.painter.drawText(QRectF(x - 200, y - 30, 400, 60), Qt.AlignmentFlag.AlignCenter, text)


def short(value: SupportsFloat, places: int = 3) -> str:
    """Without zeros at the end, as one would write it by hand."""
    return f"{round(float(value), places) + 0:g}"


class Toy(QObject, Scene):
    size: tuple[int, int] = (12, 8)
    """Of the paper, in squares."""
    snap: ClassVar[float] = 1
    hint = "Drag a box to move it, or a corner to resize it"
    has_textbook = False
    touched = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.boxes, self.points = np.zeros((0, 4)), np.zeros((0, 2))
        self.limits = np.array([0, 0, *self.size], np.float64)
        """What is dragged stays inside this box."""
        self.controls: list[QWidget] = []
        self.textbook = False
        self.is_veiled = False
        """While a question is open, results stay hidden and nothing can be dragged."""
        self._held: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def facts(self) -> dict[str, Any]:
        """What a lesson may quote, as `toy.NAME`."""
        return {}

    def formula(self) -> Formula | None:
        return None

    def add_slider(self, slider: Slider) -> Slider:
        slider.moved.connect(self.touched)
        self.controls.append(slider)
        return slider

    def add_player(self, step: int, last: int) -> Player:
        player = Player(1200)
        player.show_step(step, last)
        player.stepped.connect(self.touched)
        self.controls.append(player)
        return player

    def bounds(self) -> np.ndarray:
        return np.array([-0.45, -0.45, self.size[0] + 0.1, self.size[1] + 0.1])

    def rule(self, sketch: Sketch, first: tuple[int, int] = (0, 0), of_cells: bool = False) -> None:
        """The lines, numbered. With `of_cells` the squares are numbered instead."""
        xs, ys = np.arange(self.size[0] + 1.0), np.arange(self.size[1] + 1.0)
        sketch.grid(xs, ys, RULING, 1, 0.14)
        colour, gap, half = theme.colours().muted, -12 / sketch.scale, 0.5 * of_cells
        for x in xs[: len(xs) - of_cells]:
            write(sketch, (x + half, gap), short(x + first[0]), colour, 12)
        for y in ys[: len(ys) - of_cells]:
            write(sketch, (gap, y + half), short(y + first[1]), colour, 12)

    def draw_box(self, sketch: Sketch, box: np.ndarray, tag: str, ink: theme.Ink, fill: float = 0.1) -> None:
        """With handles, since it can be dragged."""
        sketch.boxes(box, ink, 2.5, fill=fill)
        if tag:
            sketch.label(box, tag, ink, first=True)
        sketch.dots(box[_CORNERS], ink.named(""), 8)

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        """Always, so that a drag that misses does not push the paper away."""
        self._held = None
        if self.is_veiled:  # elsewhere the answers on offer could coincide
            return True
        to_points = np.linalg.norm(self.points - point, axis=1)
        to_corners = np.linalg.norm(self.boxes[:, _CORNERS] - point, axis=2)
        if len(self.points) and (to_points.min() <= 3 * self.reach or not len(self.boxes)):
            held, moving = self.points[to_points.argmin()], np.ones(2, bool)
        elif len(self.boxes) and to_corners.min() <= 2 * self.reach:
            row, corner = divmod(int(to_corners.argmin()), 4)
            held, moving = self.boxes[row], np.isin(np.arange(4), _CORNERS[corner])
        elif (inside := self.box_at(self.boxes, point)) is not None:
            held, moving = self.boxes[inside], np.ones(4, bool)
        else:
            return True
        self._held = held, held.copy(), moving
        return True

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        if self._held is None:
            return
        held, before, moving = self._held
        pairs, shift = len(held) // 2, np.round((point - start) / self.snap) * self.snap
        if moving.all():
            shift = np.clip(shift, self.limits[:2] - before[:2], self.limits[2:] - before[-2:])
        moved = np.clip(before + moving * np.tile(shift, pairs), *np.tile(self.limits.reshape(2, 2), pairs)).round(6)
        if pairs == 1 or (sizes(moved) >= min(1, 5 * self.snap)).all():
            held[:] = moved
            self.touched.emit()
