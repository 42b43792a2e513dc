"""Any number of boxes as crops of their photos, read only as they scroll into view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPointF, QRectF, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QPainter, QPen, QStaticText
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from detviz.datasets.crops import read_window, window_around
from detviz.datasets.tables import ImageEntry
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.lazy_images import NO_PICTURE, LazyImages, Picture
from detviz.ui.widgets.prose import tooltip
from detviz.ui.widgets.stamps import stamp
from detviz.workspace.workspace import Workspace

Index = QModelIndex | QPersistentModelIndex
_SIDE = 100
_BATCH = 120
_POINTED_AT = QStyle.StateFlag.State_MouseOver | QStyle.StateFlag.State_HasFocus


@dataclass(frozen=True, eq=False)
class Crop:
    entry: ImageEntry
    box: np.ndarray
    caption: str
    ink: Ink
    truth: int | None = None
    """Its number among the photo's labelled objects, if it is one."""
    tip: str = ""
    beside: np.ndarray | None = None
    """The labelled object that it is compared with."""


class _Crops(QStringListModel):
    """Rows are laid out a batch at a time, as the end scrolls into view: there may be half a million."""

    def __init__(self, parent: QListView) -> None:
        super().__init__(parent)
        self.count = 0
        self.crop_at: Callable[[int], Crop] = list[Crop]().__getitem__

    def set_count(self, count: int) -> None:
        self.count = count
        self.lay_out(max(self.rowCount(), _BATCH))

    def lay_out(self, rows: int) -> None:
        """Qt keeps blank rows itself, since a layout asks for their number again for each."""
        rows, before = min(rows, self.count), self.rowCount()
        if rows > before:
            self.insertRows(before, rows - before)
        elif rows < before:
            self.removeRows(rows, before - rows)

    def canFetchMore(self, parent: Index) -> bool:
        return self.rowCount() < self.count

    def fetchMore(self, parent: Index) -> None:
        self.lay_out(2 * self.rowCount())

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role != Qt.ItemDataRole.ToolTipRole:
            return None
        crop = self.crop_at(index.row())
        return str(tooltip(f"{crop.entry.name}\n{crop.tip or crop.caption}"))


class _CropCard(QStyledItemDelegate):
    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self.gallery = gallery

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(_SIDE + 6, _SIDE + 22)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        crop = self.gallery.crops.crop_at(index.row())
        boxes = [box.tolist() for box in (crop.beside, crop.box) if box is not None]
        left, top, right, _ = window = window_around(*boxes)
        picture = self.gallery.images.get(crop.entry.path, (window, round(_SIDE * self.gallery.devicePixelRatioF())))
        corner = option.rect.topLeft()
        frame, scale = QRectF(corner.x() + 2, corner.y() + 2, _SIDE + 2, _SIDE + 2), _SIDE / (right - left)
        outlines = [
            tuple(round((at - start) * scale) for at, start in zip(box, (left, top) * 2, strict=True)) for box in boxes
        ]
        is_coming = picture is NO_PICTURE and crop.entry.path is not None
        if index.row() == self.gallery.marked:
            painter.fillRect(frame.adjusted(-2, -2, 2, 2), QColor(theme.colours().accent))
        _card(painter, frame, picture, crop.ink, *(() if is_coming else outlines))
        painter.setFont(theme.font(11))
        painter.setPen(QColor(theme.colours().accent if option.state & _POINTED_AT else theme.colours().text))
        indent, caption = _typeset(crop.caption)
        painter.drawStaticText(frame.topLeft() + indent, caption)


@lru_cache(maxsize=1024)
def _typeset(caption: str) -> tuple[QPointF, QStaticText]:
    """As much of it as fits, and its place from the corner of the frame."""
    text = QStaticText(QFontMetrics(theme.font(11)).elidedText(caption, Qt.TextElideMode.ElideMiddle, _SIDE))
    text.setTextFormat(Qt.TextFormat.PlainText)
    text.prepare(font=theme.font(11))
    return QPointF(1 + (_SIDE - text.size().width()) // 2, _SIDE + 3), text


@stamp(most_kept=256)
def _card(painter: QPainter, room: QRectF, picture: Picture, ink: Ink, *outlines: tuple[int, ...]) -> None:
    """The last outline is the crop's own."""
    frame = room.adjusted(1, 1, -1, -1)
    painter.fillRect(frame, QColor(theme.DARK.raised))
    if picture.image:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        draw_picture(painter, frame, picture.image)
    for (x1, y1, x2, y2), (each, width) in zip(outlines, ((theme.TRUTH, 1), (ink, 2))[-len(outlines) :], strict=False):
        painter.setPen(QPen(each.tint(), width, Qt.PenStyle.DashLine if each.dashed else Qt.PenStyle.SolidLine))
        painter.drawRect(x1 + 1, y1 + 1, x2 - x1, y2 - y1)


class Gallery(QListView):
    opened = Signal(object)
    """The Crop that was clicked."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(uniformItemSizes=True)
        self.crops, self.images = _Crops(self), LazyImages(workspace, self, read_window)
        self.marked: int | None = None
        self._workspace = workspace
        self.setModel(self.crops)
        self.setItemDelegate(_CropCard(self))
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setMouseTracking(True)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.clicked.connect(lambda index: self.opened.emit(self.crops.crop_at(index.row())))

    def show_crops(self, count: int, crop_at: Callable[[int], Crop], marked: int | None = None) -> None:
        """`crop_at` is asked only for those in view. The `marked` one is framed, and scrolled to."""

        def show() -> None:
            self.crops.crop_at = crop_at
            self.crops.set_count(count)
            if marked is not None and count and marked != self.marked:
                self.crops.lay_out(max(self.crops.rowCount(), marked + _BATCH))
                self.scrollTo(self.crops.index(marked))
            self.marked = marked
            self.viewport().update()

        self._workspace.at_rest(f"crops {id(self)}", show)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.clicked.emit(self.currentIndex())
        else:
            super().keyPressEvent(event)
