"""One query after each layer, as a sheet of small crops: where it looked, its box and its score."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import centres, clip, sizes
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.queries.looks import draw_looks
from detviz.ui.widgets.embedding import draw_picture
from detviz.ui.widgets.pictures import blank_image, rgb_image
from detviz.ui.widgets.sketch import Sketch

_GAP, _TITLE, _CAPTION = 6, 20, 21
_MARGIN = 1.2
_LEFT = Qt.AlignmentFlag.AlignVCenter
_RIGHT = _LEFT | Qt.AlignmentFlag.AlignRight


class SheetSubject(NamedTuple):
    trace: Trace
    query: int
    label: int
    head: int | None


class LayerSheet(QWidget):
    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.subject: SheetSubject | None = None
        self.layer = 0
        self.setToolTip("The selected query after each layer, and its score. Click one to see it on the photo")

    def show_query(self, subject: SheetSubject, layer: int) -> None:
        if (subject, layer) != (self.subject, self.layer):
            self.subject, self.layer = subject, layer
            self.update()

    def frames(self) -> list[QRectF]:
        """Each layer's crop. They go in as many rows as make the query's box largest."""
        if self.subject is None:
            return []
        count, shape = len(self._boxes(self.subject)), sizes(self._region(self.subject))

        def cell(rows: int) -> np.ndarray:
            width = (self.width() + _GAP) // -(-count // rows) - _GAP
            return np.maximum([width, (self.height() - _TITLE) // rows - _CAPTION], 4)

        rows = max((1, 2, 3), key=lambda rows: (cell(rows) / shape).min())
        # No larger than the photo, at the scale at which the region fits.
        photo = np.array(self.subject.trace.transform.photo) * (cell(rows) / shape).min()
        (width, height), pitch = np.ceil(np.minimum(cell(rows), np.maximum(photo, [56, 24]))).tolist(), cell(rows)[0]
        places = (divmod(index, -(-count // rows)) for index in range(count))
        return [QRectF(x * (pitch + _GAP), _TITLE + y * (height + _CAPTION), width, height) for y, x in places]

    def paintEvent(self, event: QPaintEvent) -> None:
        if (subject := self.subject) is None or (output := subject.trace.queries) is None:
            return
        frames, colours, name = self.frames(), theme.colours(), subject.trace.model.class_names[subject.label]
        crops = self._crops(subject, frames[0].width(), frames[0].height(), self.devicePixelRatioF())
        with QPainter(self) as painter:
            painter.setFont(theme.font(11, bold=True))
            painter.setPen(QColor(colours.muted))
            title = f"Query {subject.query} after each layer, and its score as {name}"
            painter.drawText(QRectF(0, 0, self.width(), _TITLE - 3), _LEFT | Qt.TextFlag.TextSingleLine, title)
            for index, (layer, frame, crop) in enumerate(zip(output.layers, frames, crops, strict=True)):
                draw_picture(painter, frame, crop)
                score = float(layer.class_scores(layer.keys[subject.query, subject.label]))
                bar = QRectF(frame.left(), frame.bottom(), frame.width(), 3)
                painter.fillRect(bar, QColor(colours.border))
                painter.fillRect(bar.adjusted(0, 0, (score - 1) * bar.width(), 0), theme.SELECTED.on_panel())
                is_shown, caption = (
                    index == self.layer,
                    QRectF(bar.left() + 1, bar.bottom(), bar.width() - 2, _CAPTION - 5),
                )
                painter.setFont(theme.font(11, is_shown))
                painter.setPen(QColor(colours.accent if is_shown else colours.muted))
                painter.drawText(caption, _LEFT, f"Layer {index + 1}" if frame.width() > 72 else f"L{index + 1}")
                painter.setPen(QColor(colours.text))
                painter.drawText(caption, _RIGHT, f"{score:.2f}")
                if is_shown:
                    painter.setPen(QPen(QColor(colours.accent), 2, j=Qt.PenJoinStyle.MiterJoin))
                    painter.drawRect(frame.adjusted(1, -1, -1, -1))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index, frame in enumerate(self.frames()):
            if frame.adjusted(0, 0, 0, _CAPTION).contains(event.position()):
                self.picked.emit(index)

    @remember_last
    def _boxes(self, subject: SheetSubject) -> np.ndarray:
        assert subject.trace.queries is not None
        query = np.array([subject.query])
        return np.concatenate([layer.boxes(query, query) for layer in subject.trace.queries.layers])

    @remember_last
    def _region(self, subject: SheetSubject) -> np.ndarray:
        """The part of the photo round all of the query's boxes."""
        boxes, photo = self._boxes(subject), subject.trace.transform.photo
        hull = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
        half = np.maximum(_MARGIN * sizes(hull), max(photo) / 20) / 2
        centre = np.clip(centres(hull), 0, photo)
        return clip(np.concatenate([centre - half, centre + half]), photo)

    @remember_last
    def _input(self, trace: Trace) -> QImage:
        return rgb_image(trace.input_pixels)

    @remember_last
    def _crops(self, subject: SheetSubject, width: float, height: float, ratio: float) -> list[QImage]:
        """All of the same part of the photo, so that the box is seen to move."""
        trace, boxes, room = subject.trace, self._boxes(subject), QRectF(0, 0, width, height)
        assert trace.queries is not None
        region, photo, shape = self._region(subject), np.array(trace.transform.photo), np.array([width, height])
        scale = float((shape / sizes(region)).min())
        half = np.minimum(shape / scale, photo) / 2
        shift = shape / 2 - np.clip(centres(region), half, photo - half) * scale
        backdrop = blank_image(width, height, ratio, opaque=True)
        with QPainter(backdrop) as painter:
            painter.setOpacity(0.65)
            extent = trace.transform.to_photo(np.array([0, 0, *trace.transform.padded]))
            Sketch(painter, room, scale, shift).picture(self._input(trace), extent, smooth=True)
        crops = [backdrop.copy() for _ in boxes]
        for crop, layer, box in zip(crops, trace.queries.layers, boxes, strict=True):
            with QPainter(crop) as painter:
                sketch = Sketch(painter, room, scale, shift)
                draw_looks(sketch, layer, subject.query, subject.head, largest_dot=6)
                sketch.boxes(box, theme.SELECTED, 1.5)
        return crops
