"""Regions as the network gets them: one warped crop, or a sheet of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPen

from detviz.pipeline.region_head import Warping
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.pictures import fitted, rgb_image
from detviz.ui.widgets.sketch import Sketch

_CROPS_AT_ONCE = 16
_LARGEST_IN_A_GRID = 64


@dataclass(frozen=True, eq=False)
class Crops:
    """Regions as the network gets them, each with the ink of its frame."""

    title: str
    images: list[QImage]
    inks: list[Ink]
    inset: float
    """The share of a crop's side, at each edge, that is context."""

    @classmethod
    def cut(cls, warping: Warping, input_boxes: np.ndarray, title: str, inks: list[Ink]) -> Self:
        starts = range(0, len(input_boxes), _CROPS_AT_ONCE)
        images = [rgb_image(crop) for at in starts for crop in warping.crops(input_boxes[at : at + _CROPS_AT_ONCE])]
        if len(images) > 1:
            smooth = Qt.TransformationMode.SmoothTransformation
            images = [image.scaledToWidth(_LARGEST_IN_A_GRID, smooth) for image in images]
        return cls(title, images, inks, warping.context / warping.crop_size)


class CropSheet(Scene):
    """One crop or a grid of them, in place of the photo. It stays put while the photo beside it zooms."""

    def __init__(self, hovered: Callable[[], object], picked: Callable[[int], object]) -> None:
        self.crops: Crops | None = None
        self.under_pointer: int | None = None
        self.frames: list[QRectF] = []
        self._hovered, self._picked = hovered, picked
        self._projection = 1.0, np.zeros(2)

    def _index_at(self, point: np.ndarray | None) -> int | None:
        if point is None:
            return None
        spot = QPointF(*(point * self._projection[0] + self._projection[1]))
        return next((index for index, frame in enumerate(self.frames) if frame.contains(spot)), None)

    def hover(self, point: np.ndarray | None) -> None:
        if (index := self._index_at(point)) != self.under_pointer:
            self.under_pointer = index
            self._hovered()

    def click(self, point: np.ndarray, shift: bool) -> None:
        if (index := self._index_at(point)) is not None:
            self._picked(index)

    def draw(self, sketch: Sketch) -> None:
        painter, crops = sketch.painter, self.crops
        painter.fillRect(sketch.screen, QColor(theme.colours().backdrop))
        self._projection = sketch.scale, sketch.shift
        self.frames = _grid(len(crops.images), sketch.screen.adjusted(14, 32, -14, -40)) if crops else []
        if crops is None:
            return
        sketch.captions.title = crops.title
        alone = len(crops.images) == 1
        painter.save()
        painter.setRenderHint(painter.RenderHint.SmoothPixmapTransform, not alone)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for index, (image, ink, frame) in enumerate(zip(crops.images, crops.inks, self.frames, strict=True)):
            draw_picture(painter, frame, image)
            inset = crops.inset * frame.width() if alone else 0
            painter.setPen(QPen((theme.SELECTED if index == self.under_pointer else ink).tint(), 2 if alone else 1.5))
            painter.drawRect(frame.adjusted(inset, inset, -inset, -inset))
            sketch.captions.mention(ink)
        painter.restore()


def _grid(count: int, room: QRectF) -> list[QRectF]:
    """The largest `count` squares that fit."""
    if not count:
        return []
    columns = max(range(1, count + 1), key=lambda n: min(room.width() / n, room.height() / math.ceil(count / n)))
    sheet = fitted(columns, math.ceil(count / columns), room)
    pitch = sheet.width() / columns
    return [
        QRectF(sheet.left() + index % columns * pitch, sheet.top() + index // columns * pitch, pitch - 3, pitch - 3)
        for index in range(count)
    ]
