"""A photo that zooms and pans, under whatever a scene draws on it."""

import math
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import area, contains
from detviz.ui import theme
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.captions import Captions
from detviz.ui.widgets.formula import Term
from detviz.ui.widgets.pictures import blank_image, rgb_image, words_of
from detviz.ui.widgets.sketch import Sketch
from detviz.ui.widgets.stamps import paints_pixels, pixel_ratio

_CLICK_SLACK = 4


class Scene:
    """What a canvas shows and what the mouse does there. Points and boxes are in photo pixels."""

    dim = 0.0
    """How far the photo is darkened, for the overlay to stand out."""
    reach = 6.0
    """Set by the canvas: the distance in photo pixels that counts as touching."""

    def bounds(self) -> np.ndarray | None:
        """What "fit" shows, where that is not just the photo."""
        return None

    def scenery(self) -> Callable[[Sketch], None] | None:
        """Draws what lies under all else and seldom changes. It is not called again while it stays equal."""
        return None

    def draw(self, sketch: Sketch) -> None: ...

    def hover(self, point: np.ndarray | None) -> None: ...

    def click(self, point: np.ndarray, shift: bool) -> None: ...

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        """Whether a left drag from here is the scene's, to be followed by `drag`, or else pans."""
        return False

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None: ...

    def box_at(self, boxes: np.ndarray, point: np.ndarray | None) -> int | None:
        """The row of the box whose edge is touched, or else of the smallest one round the point."""
        if point is None:
            return None
        rows = np.flatnonzero(contains(boxes + np.array([-1, -1, 1, 1]) * self.reach, point))
        if not len(rows):
            return None
        to_edge = np.abs(boxes[rows] - np.tile(point, 2)).min(axis=1)
        return int(rows[np.argmin(to_edge if to_edge.min() <= self.reach else area(boxes[rows]))])


def box_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    low = np.minimum(start, end)
    return np.concatenate([low, np.maximum(np.maximum(start, end), low + 1)]).astype(np.float32)


class Canvas(QWidget):
    def __init__(self, camera: Camera | None = None) -> None:
        super().__init__()
        self.camera = camera or Camera(self)
        self.camera.moved.connect(self.update)
        self.scene: Scene | None = None
        self.tool: Scene | None = None
        """Gets the drags that it grabs before the scene does, and draws over it."""
        self._dragged: Scene | None = None
        self.message = ""
        self.lit: Term | None = None
        """The formula's term under the mouse."""
        self.text_scale = 1.0
        """Enlarges tags, lines and the legend."""
        self.captions: Captions | None = None
        self._previews: tuple[np.ndarray, ...] = ()
        self._images: dict[int, QImage] = {}
        self._photo_box = np.array([0.0, 0.0, 1.0, 1.0])
        self._backdrop, self._frame = QImage(), QImage()
        self._backdrop_shows: tuple[object, ...] = ()
        self._shape = (0, 0, 0.0)
        self._pressed: QPointF | None = None
        self._last = QPointF()
        self._gesture = ""
        self.setMouseTracking(True)
        self.setMinimumSize(240, 180)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def set_photo(self, previews: tuple[np.ndarray, ...], size: tuple[int, int] = (1, 1)) -> None:
        """`previews` are the photo at falling resolutions; none clears the canvas."""
        if previews is not self._previews:
            self._previews, self._images, self._backdrop_shows = previews, {}, ()
            self._photo_box = np.array([0.0, 0.0, *size])
        self.update()

    def set_camera(self, camera: Camera) -> None:
        self.camera.moved.disconnect(self.update)
        self.camera = camera
        camera.moved.connect(self.update)

    def whole(self) -> np.ndarray:
        bounds = self.scene.bounds() if self.scene else None
        return self._photo_box if bounds is None else bounds

    def to_photo(self, position: QPointF) -> np.ndarray:
        scale, shift = self.camera.projection(self.whole(), self._room)
        if self.scene:
            self.scene.reach = 7 / scale
        return (np.array([position.x(), position.y()]) / self.text_scale - shift) / scale

    def to_screen(self, point: np.ndarray) -> QPointF:
        scale, shift = self.camera.projection(self.whole(), self._room)
        return QPointF(*(point * scale + shift)) * self.text_scale

    @property
    def _room(self) -> QSize:
        return QSize(math.ceil(self.width() / self.text_scale), math.ceil(self.height() / self.text_scale))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.scale(self.text_scale, self.text_scale)
            if not paints_pixels(painter):
                self._paint_backdrop(self._sketch(painter))
                self._paint_overlay(painter)
                return
            # By way of an image of its own, whose pixels the compiled loops can reach.
            backdrop = self._cached_backdrop(pixel_ratio(painter))
            np.copyto(words_of(self._frame), words_of(backdrop))
            with QPainter(self._frame) as on_frame:
                self._paint_overlay(on_frame)
            painter.drawImage(0, 0, self._frame)

    def _paint_overlay(self, painter: QPainter) -> None:
        sketch = self._sketch(painter)
        if self._previews:
            for scene in filter(None, (self.scene, self.tool)):
                scene.draw(sketch)
            if self.lit and self.lit.place is not None:
                sketch.spotlight(self.lit.place, self.lit.ink or theme.SELECTED, self.whole())
            sketch.captions.paint(painter)
        self.captions = sketch.captions
        if self.message:
            self._paint_message(painter)

    def _sketch(self, painter: QPainter) -> Sketch:
        return Sketch(painter, QRectF(QPointF(), self._room), *self.camera.projection(self.whole(), self._room))

    def _cached_backdrop(self, ratio: float) -> QImage:
        shape = self._room.width(), self._room.height(), ratio
        scale, shift = self.camera.projection(self.whole(), self._room)
        key = (shape, scale, *shift, self.scene and (self.scene.dim, self.scene.scenery()), theme.colours())
        if shape != self._shape:
            self._shape = shape
            self._backdrop, self._frame = blank_image(*shape, opaque=True), blank_image(*shape, opaque=True)
        if key != self._backdrop_shows:
            self._backdrop_shows = key
            with QPainter(self._backdrop) as painter:
                self._paint_backdrop(self._sketch(painter))
        return self._backdrop

    def _paint_backdrop(self, sketch: Sketch) -> None:
        sketch.painter.fillRect(sketch.screen, QColor(theme.colours().backdrop))
        if not self._previews:
            return
        wanted = (
            sketch.scale
            * self._photo_box[2]
            * max(pixel_ratio(sketch.painter), 1 if paints_pixels(sketch.painter) else 2)
        )
        index = max((i for i, pixels in enumerate(self._previews) if pixels.shape[1] >= wanted), default=0)
        if index not in self._images:
            self._images[index] = rgb_image(self._previews[index])
        sketch.picture(self._images[index], self._photo_box, smooth=sketch.scale < 8)
        if self.scene and self.scene.dim:
            sketch.painter.fillRect(sketch.rectangle(self._photo_box), QColor(0, 0, 0, round(255 * self.scene.dim)))
        if self.scene and (scenery := self.scene.scenery()):
            scenery(sketch)

    def _paint_message(self, painter: QPainter) -> None:
        painter.setFont(theme.font(14))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        room = QRectF(QPointF(), self._room).adjusted(50, 0, -50, 0)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(theme.colours().border))
        painter.setBrush(QColor(theme.colours().panel))
        painter.drawRoundedRect(painter.boundingRect(room, flags, self.message).adjusted(-22, -14, 22, 14), 9, 9)
        painter.setPen(QColor(theme.colours().text))
        painter.drawText(room, flags, self.message)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.camera.zoom(self.whole(), 1.0015 ** event.angleDelta().y(), self.to_photo(event.position()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._last = event.position()
        self._gesture = ""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self.to_photo(event.position())
        if self._pressed is None:
            if self.scene:
                self.scene.hover(point)
            return
        if not self._gesture:
            if (event.position() - self._pressed).manhattanLength() <= _CLICK_SLACK:
                return
            left = bool(event.buttons() & Qt.MouseButton.LeftButton)
            start, takers = self.to_photo(self._pressed), filter(None, (self.tool, self.scene) if left else ())
            self._dragged = next((each for each in takers if each.grab(start, _shift(event))), None)
            self._gesture = "drag" if self._dragged else "pan"
        if self._gesture == "pan":
            self.camera.pan(self.whole(), self.to_photo(self._last) - point)
        elif self._dragged and self._dragged in (self.scene, self.tool):
            self._dragged.drag(self.to_photo(self._pressed), point, False)
        self._last = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed is None:
            return
        if self._gesture == "drag" and self._dragged and self._dragged in (self.scene, self.tool):
            self._dragged.drag(self.to_photo(pressed), self.to_photo(event.position()), True)
        elif self.scene and not self._gesture and event.button() == Qt.MouseButton.LeftButton:
            self.scene.click(self.to_photo(event.position()), _shift(event))

    def leaveEvent(self, event: QEvent) -> None:
        if self.scene:
            self.scene.hover(None)


def _shift(event: QMouseEvent) -> bool:
    return bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
