"""Pictures in an SVG. Qt would compress each on the spot, and all of it, so it gets a stand-in instead."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter, QTransform

from detviz.ui.widgets.pictures import blank_image, png_bytes
from detviz.ui.widgets.stamps import paints_pixels

SetAside = dict[str, tuple[QImage, QRectF]]
"""By its stand-in's link: a picture, and the rectangle in which it is seen."""
_set_aside: ContextVar[SetAside] = ContextVar("set_aside")


@contextmanager
def setting_pictures_aside() -> Iterator[SetAside]:
    pictures: SetAside = {}
    token = _set_aside.set(pictures)
    try:
        yield pictures
    finally:
        _set_aside.reset(token)


def draw_picture(painter: QPainter, place: QRectF, image: QImage, in_view: QRectF | None = None) -> None:
    """An SVG gets only the part that is in view, so that it gives away no more of a photo than it shows."""
    if paints_pixels(painter):
        painter.drawImage(place, image)
        return
    seen = place if in_view is None else place.intersected(in_view)
    if seen.isEmpty():
        return
    to_place = QTransform(place.width() / image.width(), 0, 0, place.height() / image.height(), place.x(), place.y())
    part = to_place.inverted()[0].mapRect(seen).toAlignedRect().intersected(image.rect())
    pictures, stand_in = _set_aside.get(), blank_image(1, 1, 1)
    stand_in.setText("picture", str(len(pictures)))
    pictures[link_to(stand_in)] = image.copy(part), seen
    painter.drawImage(to_place.mapRect(QRectF(part)), stand_in)


def link_to(image: QImage) -> str:
    return f"data:image/png;base64,{b64encode(png_bytes(image)).decode()}"
