"""The open photos as thumbnails, read only as they scroll into view."""

from collections.abc import Hashable

import numpy as np
from PySide6.QtCore import QModelIndex, QRectF, QSize, QStringListModel, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QListView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from detviz.datasets.images import read_thumbnail
from detviz.ui import theme
from detviz.ui.shell.filmstrip_header import FilmstripHeader
from detviz.ui.widgets.gallery import Index
from detviz.ui.widgets.layout import column, fill
from detviz.ui.widgets.lazy_images import LazyImages, Picture
from detviz.ui.widgets.pictures import fitted
from detviz.ui.widgets.prose import tooltip
from detviz.ui.widgets.stamps import stamp
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace

_WIDTH, _HEIGHT = 124, 112
_SIGNS = (("✓", theme.HIT), ("✕", theme.FALSE_ALARM), ("○", theme.MISS))


class _Photos(QStringListModel):
    """`order` lists the dataset's photos that are shown, by number. Qt counts the rows itself, as it asks for each."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.dataset = workspace.dataset
        self.order = np.zeros(0, dtype=np.int64)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        entry = self.dataset.photos[self.order[index.row()]]
        if role == Qt.ItemDataRole.ToolTipRole:
            return str(tooltip(f"{entry.path or entry.name}\n✓ hits   ✕ false alarms   ○ misses"))
        return entry.name if role == Qt.ItemDataRole.DisplayRole else None


class _PhotoCard(QStyledItemDelegate):
    def __init__(self, strip: "PhotoList") -> None:
        super().__init__(strip)
        self.strip = strip

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(_WIDTH - 8, _HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        strip = self.strip
        entry = strip.photos.dataset.photos[strip.photos.order[index.row()]]
        picture = strip.images.get(entry.path, round(_WIDTH * strip.devicePixelRatioF()))
        room = QRectF(option.rect)
        _card(painter, room, picture, entry.name, index == strip.currentIndex())
        if tally := strip.tally(entry.key):
            place = QRectF(room.left() + 9, room.bottom() - 17, (room.width() - 18) // 3, 14)
            for count, (sign, ink) in zip(tally, _SIGNS, strict=True):
                _count(painter, place, sign, count, ink)
                place.translate(place.width(), 0)


@stamp(most_kept=48)
def _card(painter: QPainter, room: QRectF, picture: Picture, name: str, is_current: bool) -> None:
    colours, card = theme.colours(), room.adjusted(5, 4, -5, -1)
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    if is_current:
        painter.setPen(QPen(QColor(colours.accent), 1.5))
        painter.setBrush(QColor(colours.raised))
        painter.drawRoundedRect(card, 6, 6)
    room = card.adjusted(4, 4, -4, -33)
    if image := picture.image:
        painter.drawImage(fitted(image.width(), image.height(), room), image)
    else:
        painter.fillRect(room, QColor(colours.border))
    painter.setFont(theme.font(11))
    painter.setPen(QColor(colours.text))
    line = QRectF(room.left(), room.bottom() + 2, room.width(), 15)
    name = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, int(line.width()))
    painter.drawText(line, Qt.AlignmentFlag.AlignCenter, name)


@stamp(most_kept=512)
def _count(painter: QPainter, room: QRectF, sign: str, count: int, ink: theme.Ink) -> None:
    painter.setFont(theme.font(11))
    painter.setPen(ink.on_panel() if count else QColor(theme.colours().muted))
    painter.drawText(room, Qt.AlignmentFlag.AlignCenter, f"{sign} {count}")


class PhotoList(QListView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(uniformItemSizes=True)
        self.workspace = workspace
        self.photos = _Photos(workspace)
        self.images = LazyImages(workspace, self, read_thumbnail)
        self._following = False
        self.setModel(self.photos)
        self.setItemDelegate(_PhotoCard(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)

    def set_order(self, order: np.ndarray) -> None:
        """A change of order or of labels keeps the layout and the scroll position, so that it can follow a drag."""
        photos, dataset = self.photos, self.workspace.dataset
        if photos.dataset is dataset and order is photos.order:
            return
        is_reordered = photos.dataset.photos is dataset.photos and len(order) == len(photos.order)
        photos.dataset, photos.order = dataset, order
        if not is_reordered:
            photos.setStringList([""] * len(order))
        self.follow(scroll=not is_reordered)
        self.viewport().update()

    def follow(self, scroll: bool = True) -> None:
        """Mark the current photo."""
        self._following = True
        self.setAutoScroll(scroll)
        rows = np.flatnonzero(self.photos.order == self.workspace.index)
        self.setCurrentIndex(self.photos.index(int(rows[0])) if len(rows) else QModelIndex())
        self.setAutoScroll(True)
        self._following = False

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and not self._following and self.photos.dataset is self.workspace.dataset:
            self.workspace.go_to(int(self.photos.order[current.row()]))

    def tally(self, key: Hashable) -> tuple[int, int, int] | None:
        metrics = self.workspace.metrics
        return metrics.tally(key, self.workspace.confidence) if metrics else None


class Filmstrip(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.header, self.list = FilmstripHeader(workspace), PhotoList(workspace)
        self.photos, self.tally = self.list.photos, self.list.tally
        self._tallied: object = None
        self.header.changed.connect(self._rearrange)
        self.setFixedWidth(_WIDTH)
        fill(self, column(self.header, (self.list, 1), spacing=0))

    def step(self, offset: int) -> None:
        """From a photo that is filtered out, forwards leads to the first one shown."""
        if 0 <= (row := self.list.currentIndex().row() + offset) < len(self.photos.order):
            self.list.setCurrentIndex(self.photos.index(row))

    def refresh(self, change: Change) -> None:
        if Change.DATASET in change:
            self.header.follow_dataset()
            self._arrange()
        tallied = self.workspace.metrics, self.workspace.confidence, theme.colours()
        if tallied != self._tallied:
            self._tallied = tallied
            self.workspace.at_rest("order of photos", self._arrange)
            self.list.viewport().update()
        if Change.PHOTO in change:
            self.list.follow()

    def _arrange(self) -> None:
        self.list.set_order(self.header.arrange())

    def _rearrange(self) -> None:
        self._arrange()
        self.list.scrollToTop()
