"""A block's output as a small picture. It holds no trace, so it can fade out after its detector has gone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.pictures import fitted
from detviz.ui.widgets.stamps import paints_pixels, pixel_ratio

_DEPTH, _DEPTH_STEP = 3, 2.5
_FIRST_SHARE, _LAST_SHARE = 0.76, 0.3
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


class ThumbnailMark(NamedTuple):
    shapes: np.ndarray
    """A box or a point on the photo, or N of either."""
    ink: Ink
    width: float = 1.5
    opacity: float = 1.0


class Sheet(NamedTuple):
    image: QImage
    box: np.ndarray
    """The part of the photo that it covers."""
    marks: tuple[ThumbnailMark, ...] = ()
    dim: float = 0.0
    heat: tuple[QImage, np.ndarray] | None = None
    is_map: bool = False
    """Whether it is drawn a flat square to a cell, with more channels behind it."""
    name: str = ""


class Share(NamedTuple):
    name: str
    length: float
    """From 0 to 1."""
    text: str
    is_selected: bool


@dataclass(frozen=True, eq=False)
class Thumbnail:
    sheets: tuple[Sheet, ...] = ()
    """Several lie one before another, the finest at the back."""
    bars: tuple[Share, ...] = ()
    tag: str = ""
    """The selection, as this block sees it."""
    blank: str = ""
    """Why there is no picture."""


def paint_thumbnail(painter: QPainter, room: QRectF, thumbnail: Thumbnail) -> None:
    painter.save()
    frames = _frames(thumbnail.sheets, room)
    for sheet, frame in zip(thumbnail.sheets, frames, strict=True):
        _paint_sheet(painter, frame, sheet)
    if thumbnail.bars:
        _paint_bars(painter, room, thumbnail.bars)
    if thumbnail.blank:
        painter.setFont(theme.font(11))
        painter.setPen(QColor(theme.colours().muted))
        painter.drawText(room, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, thumbnail.blank)
    if thumbnail.tag:
        painter.setFont(theme.font(10, bold=True))
        line = painter.fontMetrics().elidedText(thumbnail.tag, Qt.TextElideMode.ElideMiddle, int(room.width()) - 8)
        width, picture = painter.fontMetrics().horizontalAdvance(line) + 9, frames[0] if len(frames) == 1 else room
        plate = QRectF(
            min(picture.left() - 3, room.right() - width), min(picture.bottom() - 4, room.bottom() - 10), width, 14
        )
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.SELECTED.tint())
        painter.drawRoundedRect(plate, 3, 3)
        painter.setPen(QColor(theme.DARK.backdrop))
        painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, line)
    painter.restore()


def _frames(sheets: tuple[Sheet, ...], room: QRectF) -> list[QRectF]:
    """Each coarser map is smaller, though by less than it really is, or the last would be a dot."""
    if sheets and sheets[0].is_map:
        room = room.adjusted(0, _DEPTH * _DEPTH_STEP, -_DEPTH * _DEPTH_STEP, 0)
    sizes = (np.maximum(sheet.box[2:] - sheet.box[:2], 1e-3).tolist() for sheet in sheets)
    frames = [fitted(width, height, room) for width, height in sizes]
    if len(sheets) > 1:
        for place, frame in enumerate(frames):
            along = place / (len(frames) - 1)
            last = max(_LAST_SHARE, _FIRST_SHARE * 0.7 ** (len(frames) - 1))
            frame.setSize(frame.size() * _FIRST_SHARE * (last / _FIRST_SHARE) ** along)
            spare = room.size() - frame.size()
            frame.moveTopLeft(room.topLeft() + QPointF(spare.width(), spare.height()) * along**0.8)
    return frames


def _paint_sheet(painter: QPainter, frame: QRectF, sheet: Sheet) -> None:
    colours = theme.colours()
    for depth in range(_DEPTH * sheet.is_map, 0, -1):
        painter.setPen(QPen(QColor(colours.panel), 0.8))
        painter.setBrush(QColor.fromHsv(275, 170 - 28 * depth, 105 + (12 if colours is theme.DARK else 36) * depth))
        painter.drawRect(frame.translated(depth * _DEPTH_STEP, -depth * _DEPTH_STEP))
    image, pixels = sheet.image, round(frame.width() * pixel_ratio(painter))
    if not sheet.is_map and paints_pixels(painter) and image.width() > 1.5 * pixels > 0:
        image = image.scaledToWidth(pixels, Qt.TransformationMode.SmoothTransformation)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not sheet.is_map)
    draw_picture(painter, frame, image)
    painter.fillRect(frame, QColor(8, 10, 16, round(255 * sheet.dim)))
    scale = np.array([frame.width(), frame.height()]) / np.maximum(sheet.box[2:] - sheet.box[:2], 1e-3)

    def on_frame(points: np.ndarray) -> np.ndarray:
        return (points.reshape(-1, 2) - sheet.box[:2]) * scale + [frame.left(), frame.top()]

    painter.save()
    painter.setClipRect(frame, Qt.ClipOperation.IntersectClip)
    if sheet.heat:
        first, last = on_frame(sheet.heat[1]).tolist()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        draw_picture(painter, QRectF(QPointF(*first), QPointF(*last)), sheet.heat[0], frame)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    low, high = np.array([frame.left(), frame.top()]), np.array([frame.right(), frame.bottom()])
    for shapes, ink, width, opacity in sheet.marks:
        painter.setPen(QPen(ink.tint(opacity), width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.MiterJoin))
        if shapes.shape[-1] == 2:
            points = on_frame(shapes)
            painter.drawPoints(
                [QPointF(*each) for each in points[((points >= low) & (points <= high)).all(1)].tolist()]
            )
        else:
            corners = np.clip(on_frame(shapes), low + width / 2, high - width / 2).reshape(-1, 4).tolist()
            painter.drawRects([QRectF(x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in corners])
    painter.restore()
    if sheet.is_map:
        painter.setPen(QPen(QColor(colours.panel), 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(frame)
    if sheet.name and frame.width() > 24:
        painter.setFont(theme.font(9, bold=True))
        plate = QRectF(frame.left(), frame.top(), painter.fontMetrics().horizontalAdvance(sheet.name) + 5, 12)
        painter.fillRect(plate, QColor(8, 10, 16, 170))
        painter.setPen(QColor(theme.DARK.text))
        painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, sheet.name)


def _paint_bars(painter: QPainter, room: QRectF, bars: tuple[Share, ...]) -> None:
    colours, step = theme.colours(), 23
    bars = bars[: max(1, int(room.height() // step))]
    top = room.center().y() - step * len(bars) / 2
    for place, bar in enumerate(bars):
        line = QRectF(room.left(), top + place * step, room.width(), 15)
        painter.setFont(theme.font(11, bold=bar.is_selected))
        painter.setPen(QColor(colours.text if bar.is_selected else colours.muted))
        name = painter.fontMetrics().elidedText(bar.name, Qt.TextElideMode.ElideRight, int(line.width()) - 38)
        painter.drawText(line, _MIDDLE, name)
        painter.drawText(line, _MIDDLE | Qt.AlignmentFlag.AlignRight, bar.text)
        painter.setPen(Qt.PenStyle.NoPen)
        ink = theme.SELECTED if bar.is_selected else theme.CANDIDATE
        for share, colour in ((1, QColor(colours.border)), (bar.length, ink.on_panel())):
            painter.setBrush(colour)
            painter.drawRoundedRect(QRectF(line.left(), line.bottom(), share * line.width(), 4), 2, 2)
