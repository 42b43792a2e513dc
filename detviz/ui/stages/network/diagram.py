"""The diagram: cards on wires, which move to their new places when the detector changes."""

from typing import NamedTuple

from PySide6.QtCore import QEasingCurve, QEvent, QPointF, QRectF, QSizeF, Qt, QVariantAnimation, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from detviz.ui import theme
from detviz.ui.stages.network import cards
from detviz.ui.stages.network.cards import Card, Lap
from detviz.ui.stages.network.layout import NetworkLayout, lay_out, wire
from detviz.ui.stages.network.roles import Node

_MORPH_MS = 1300
_SMALLEST, _LARGEST = QSizeF(760, 425), QSizeF(1000, 620)
"""Beyond these the whole drawing shrinks or grows, type and all."""
_WAITING_OPACITY = 0.45


class Drawing(NamedTuple):
    title: str
    nodes: list[Node]
    cards: list[Card]
    laps: tuple[Lap, ...]
    regions: int


class NetworkDiagram(QWidget):
    opened = Signal(str)
    """A stage's name."""
    hovered_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setMinimumSize(240, 180)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.drawing: Drawing | None = None
        self.before: Drawing | None = None
        """That of the last detector."""
        self.is_waiting = False
        self.hovered: Node | None = None
        self._is_on_losses = False
        self.morph = QVariantAnimation(self, duration=_MORPH_MS, startValue=0.0, endValue=1.0)
        self.morph.valueChanged.connect(lambda: self.update())

    def show_drawing(self, drawing: Drawing | None) -> None:
        """With None the last one stays, faintly."""
        self.is_waiting = drawing is None
        if drawing and self.drawing and [n.block for n in drawing.nodes] != [n.block for n in self.drawing.nodes]:
            self.before, self.hovered = self.drawing, None
            self.morph.stop()
            self.morph.start()
        self.drawing = drawing or self.drawing
        self.update()

    @property
    def scale(self) -> float:
        shrunk, grown = (min(self.width() / s.width(), self.height() / s.height()) for s in (_SMALLEST, _LARGEST))
        return min(shrunk, max(1, grown))

    def layout_of(self, drawing: Drawing) -> NetworkLayout:
        return lay_out(drawing.nodes, QSizeF(self.size()) / self.scale)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colours().backdrop))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.scale(self.scale, self.scale)
            if self.drawing and self.before and self.morph.state() == QVariantAnimation.State.Running:
                self._paint_morph(painter, self.before, self.drawing, self.morph.currentValue())
            elif self.drawing:
                painter.setOpacity(_WAITING_OPACITY if self.is_waiting else 1)
                self._paint(painter, self.drawing)

    def _paint(self, painter: QPainter, drawing: Drawing) -> None:
        layout = self.layout_of(drawing)
        if layout.loop:
            cards.paint_loop(painter, layout.loop, _loop_text(drawing))
        self._paint_surroundings(painter, drawing, layout)
        for node, card, place in zip(drawing.nodes, drawing.cards, layout.cards, strict=True):
            cards.stamp_card(painter, place, card, node == self.hovered and not self._is_on_losses)
            if node.block.losses:
                cards.paint_losses(painter, place, node.block.losses, node == self.hovered and self._is_on_losses)

    def _paint_surroundings(self, painter: QPainter, drawing: Drawing, layout: NetworkLayout) -> None:
        is_tiled = any(node.block.lap == "tiles" for node in drawing.nodes)
        heading = "The detector runs once a tile" if is_tiled else "All of it runs once an image"
        cards.paint_heading(painter, layout.heading, "Once an image" if layout.loop else heading)
        cards.paint_laps(painter, layout.times, drawing.laps, self.hovered.block.lap if self.hovered else None)
        places = {node.block.name: place for place, node in enumerate(drawing.nodes)}
        ends = [(places[name], end) for end, node in enumerate(drawing.nodes) for name in node.inputs]
        for start, end in sorted(ends, key=lambda pair: drawing.cards[pair[1]].is_on_path):
            are_neighbours = end == start + 1 and drawing.nodes[start].row == drawing.nodes[end].row
            path = wire(layout.cards[start], layout.cards[end], are_neighbours)
            cards.paint_wire(painter, path, drawing.cards[end].is_on_path)

    def _paint_morph(self, painter: QPainter, before: Drawing, after: Drawing, time: float) -> None:
        """What goes fades first, then what stays moves, and what is new comes last."""
        going, coming = 1 - _phase(time, 0, 0.25), _phase(time, 0.7, 1)
        moved, turned = _phase(time, 0.15, 0.8), _phase(time, 0.4, 0.7)
        first, last = self.layout_of(before), self.layout_of(after)
        if loop := last.loop or first.loop:
            painter.setOpacity(1 if first.loop and last.loop else moved if last.loop else 1 - moved)
            text = _loop_text(after if last.loop else before)
            cards.paint_loop(painter, _between(first.loop or loop, loop, moved), text)
        for drawing, layout, opacity in ((before, first, going), (after, last, coming)):
            if opacity:
                painter.setOpacity(opacity)
                self._paint_surroundings(painter, drawing, layout)
        old, new = (
            {
                node.key: (card, place)
                for node, card, place in zip(drawing.nodes, drawing.cards, layout.cards, strict=True)
            }
            for drawing, layout in ((before, first), (after, last))
        )
        shown = [(*old[key], old[key][1], going) for key in old if key not in new]
        shown += [(*new[key], new[key][1], coming) for key in new if key not in old]
        for key in (key for key in new if key in old):
            place = _between(old[key][1], new[key][1], moved)
            shown += [(*old[key], place, turned < 1), (*new[key], place, turned)]
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for card, home, place, opacity in shown:
            if opacity:  # each is drawn once at its own size, and only stretched on the way
                painter.setOpacity(opacity)
                cards.stamp_card.stretched(painter, place, home.size(), card, False)
        for drawing, layout, opacity in ((before, first, going), (after, last, coming)):
            painter.setOpacity(opacity)
            for node, place in zip(drawing.nodes, layout.cards, strict=True):
                if node.block.losses:
                    cards.paint_losses(painter, place, node.block.losses, False)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._hover(*self._at(event.position() / self.scale))

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(None, False)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        node, is_on_losses = self._at(event.position() / self.scale)
        if self.morph.state() == QVariantAnimation.State.Running:
            self.morph.setCurrentTime(_MORPH_MS)
        elif node and event.button() == Qt.MouseButton.LeftButton:
            self._hover(None, False)
            self.opened.emit("losses" if is_on_losses else node.block.stage)

    def _at(self, point: QPointF) -> tuple[Node | None, bool]:
        """The block there, and whether the point is on its losses."""
        if (drawing := self.drawing) is None or self.is_waiting:
            return None, False
        layout = self.layout_of(drawing)
        for node, place in zip(drawing.nodes, layout.cards, strict=True):
            is_on_losses = bool(node.block.losses) and cards.losses_plate(place, node.block.losses)[0].contains(point)
            if is_on_losses or place.contains(point):
                return node, is_on_losses
        for lap, bar in zip(drawing.laps, cards.lap_bars(layout.times, drawing.laps), strict=True):
            if bar.contains(point):
                return next((node for node in drawing.nodes if node.block.lap == lap.name), None), False
        return None, False

    def _hover(self, node: Node | None, is_on_losses: bool) -> None:
        if (node, is_on_losses) != (self.hovered, self._is_on_losses):
            self.hovered, self._is_on_losses = node, is_on_losses
            self.setCursor(Qt.CursorShape.PointingHandCursor if node else Qt.CursorShape.ArrowCursor)
            self.update()
            self.hovered_changed.emit()


def _loop_text(drawing: Drawing) -> str:
    return f"Once a region, so {drawing.regions:,} times"


def _phase(time: float, start: float, end: float) -> float:
    return QEasingCurve(QEasingCurve.Type.InOutCubic).valueForProgress(min(max((time - start) / (end - start), 0), 1))


def _between(first: QRectF, last: QRectF, share: float) -> QRectF:
    corner = first.topLeft() + (last.topLeft() - first.topLeft()) * share
    return QRectF(corner, first.size() + (last.size() - first.size()) * share)
