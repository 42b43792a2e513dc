"""A diagram laid out round the photo, so that it zooms, pans and exports with it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from detviz.ops.boxes import centres, sizes
from detviz.ui import theme
from detviz.ui.widgets.sketch import Sketch

WIDTH, HEIGHT = 790, 372
"""The board's own units are screen pixels in a window of 1280×720."""


def box_at(x: float, y: float, width: float, height: float) -> np.ndarray:
    return np.array([x, y, x + width, y + height], dtype=np.float64)


def fit_into(size: np.ndarray | tuple[int, int], room: np.ndarray) -> np.ndarray:
    """The largest box of this shape that is centred in `room`."""
    half = np.multiply(size, (sizes(room) / size).min() / 2)
    return np.concatenate([centres(room) - half, centres(room) + half])


def carry(coordinates: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A point or a box, moved as the box `old` is moved onto `new`."""
    pairs = np.reshape(coordinates, (-1, 2))
    return ((pairs - old[:2]) * sizes(new) / sizes(old) + new[:2]).reshape(np.shape(coordinates))


@dataclass(frozen=True, eq=False)
class Board:
    photo_size: tuple[int, int]
    photo_place: np.ndarray
    """Where the photo stands, in the board's units."""

    @property
    def photo(self) -> np.ndarray:
        return box_at(0, 0, *self.photo_size)

    @property
    def bounds(self) -> np.ndarray:
        return self.to_photo(box_at(0, 0, WIDTH, HEIGHT))

    def to_photo(self, coordinates: np.ndarray) -> np.ndarray:
        scale, shift = self._to_photo
        return (np.reshape(coordinates, (-1, 2)) * scale + shift).reshape(np.shape(coordinates))

    @cached_property
    def _to_photo(self) -> tuple[np.ndarray, np.ndarray]:
        scale = self.photo_size / sizes(self.photo_place)
        return scale, -self.photo_place[:2] * scale

    def to_board(self, coordinates: np.ndarray) -> np.ndarray:
        return carry(coordinates, self.photo, self.photo_place)

    def _zoom(self, sketch: Sketch) -> float:
        return sketch.scale * float(self._to_photo[0][0])

    def write(self, sketch: Sketch, room: np.ndarray, text: str, bold: bool = False) -> None:
        """Centred in its room. Text shrinks with the board, but hardly grows."""
        sketch.painter.setFont(theme.font(max(1, min(round(11 * self._zoom(sketch)), 15)), bold))
        sketch.painter.setPen(QColor(theme.colours().text if bold else theme.colours().muted))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip
        sketch.painter.drawText(sketch.rectangle(self.to_photo(room)), flags, text)

    def caption(self, sketch: Sketch, tile: np.ndarray, text: str) -> None:
        self.write(sketch, np.array([tile[0], tile[3], tile[2], tile[3] + 16]), text)

    def wire(self, sketch: Sketch, *corners: tuple[float, float] | np.ndarray) -> None:
        """An arrow along straight pieces."""
        points = sketch.to_screen(self.to_photo(np.array(corners, dtype=np.float64)))
        back = points[-2] - points[-1]
        back *= 4 / max(np.hypot(*back), 1e-6)
        across, path = back[::-1] * [0.8, -0.8], QPainterPath()
        for stroke in (points, [points[-1] + back + across, points[-1], points[-1] + back - across]):
            path.moveTo(*stroke[0])
            for point in stroke[1:]:
                path.lineTo(*point)
        sketch.painter.save()
        sketch.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        sketch.painter.strokePath(path, QPen(QColor(theme.colours().muted), 1.3))
        sketch.painter.restore()
