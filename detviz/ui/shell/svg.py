"""A view as SVG. Qt draws it, and what Qt leaves out or few viewers understand is put right afterwards.

The drawing is done at once, and the pictures in it are compressed on a worker, so that the window does not stop.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from PySide6.QtCore import QBuffer, QPoint, QPointF, QRect, QRectF
from PySide6.QtGui import QColor, QPainter, QRegion, QTransform
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QAbstractScrollArea, QWidget

from detviz.ui import theme
from detviz.ui.widgets.canvas import Canvas
from detviz.ui.widgets.embedding import SetAside, link_to, setting_pictures_aside
from detviz.ui.widgets.plots import drawn_afresh

_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
_HREF = f"{{{_XLINK}}}href"
_FONTS = "Inter, Helvetica, Arial, sans-serif"
_PAIR = re.compile(r"([-+.\de]+),([-+.\de]+)")
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")  # though a name may hold them
ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", _XLINK)


def svg_of(page: QWidget) -> Callable[[], bytes]:
    """Draws at once. The slow rest is in the function that it returns, which any thread may call."""
    rest, parts = QRegion(page.rect()), []
    with setting_pictures_aside() as pictures, drawn_afresh(page):
        for part in _overflowing(page):
            frame = QRect(part.mapTo(page, QPoint()), part.size())
            parts.append((_drawing(part, QRegion(part.rect())), frame))
            rest -= QRegion(frame)
        return partial(_assemble, _drawing(page, rest), parts, pictures)


def _overflowing(parent: QWidget) -> Iterator[QWidget]:
    """The widgets that draw past their edges. Qt's SVG does not clip, so each is drawn by itself."""
    for child in parent.children():
        if isinstance(child, QWidget) and child.isVisible() and not child.isWindow():
            yield from [child] if isinstance(child, Canvas | QAbstractScrollArea) else _overflowing(child)


def _drawing(widget: QWidget, region: QRegion) -> bytes:
    buffer, drawing = QBuffer(), QSvgGenerator()
    drawing.setOutputDevice(buffer)
    drawing.setSize(widget.size())
    drawing.setViewBox(widget.rect())
    drawing.setResolution(widget.logicalDpiX())
    drawing.setTitle("detviz")
    with QPainter(drawing) as painter:
        painter.fillRect(widget.rect(), QColor(theme.colours().panel))
        if not region.isEmpty():  # which Qt takes for the whole
            QWidget.render(widget, painter, region.boundingRect().topLeft(), region)
    return _NOT_IN_XML.sub(b" ", bytes(buffer.data().data()))


def _assemble(page: bytes, parts: list[tuple[bytes, QRect]], pictures: SetAside) -> bytes:
    root = ElementTree.fromstring(page)
    root.set("version", "1.1")
    del root.attrib["baseProfile"]
    for part, frame in parts:
        group = ElementTree.SubElement(root, f"{{{_SVG}}}g", transform=f"translate({frame.x()},{frame.y()})")
        group.extend(ElementTree.fromstring(part).findall("{*}g"))
        _clip(root, group, QRectF(QPointF(), frame.size()))
    for group in root.findall(".//{*}g"):
        group[:] = [each for each in group if len(each) or not each.tag.endswith("}g")]
        for element in group:
            if "font-family" in element.attrib:
                element.set("font-family", _FONTS)
            if element.attrib.pop("vector-effect", "") == "non-scaling-stroke":
                _keep_line_width(element, group.get("transform", "matrix(1,0,0,1,0,0)"))
            if picture := pictures.get(element.get(_HREF, "")):
                element.set(_HREF, link_to(picture[0]))
                _clip(root, element, picture[1])
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _clip(root: Element, element: Element, frame: QRectF) -> None:
    definitions = root.findall("{*}defs")[0]
    path = ElementTree.SubElement(definitions, f"{{{_SVG}}}clipPath", id=f"clip{len(definitions)}")
    sides = {"x": frame.x(), "y": frame.y(), "width": frame.width(), "height": frame.height()}
    ElementTree.SubElement(path, f"{{{_SVG}}}rect", {name: f"{value:g}" for name, value in sides.items()})
    element.set("clip-path", f"url(#{path.get('id')})")


def _keep_line_width(element: Element, matrix: str) -> None:
    """Moves a plot's line from its data's units to pixels: many viewers would scale its width with the data."""
    transform = QTransform(*map(float, matrix.removeprefix("matrix(").removesuffix(")").split(",")))

    def in_pixels(pair: re.Match[str]) -> str:
        point = transform.map(QPointF(float(pair[1]), float(pair[2])))
        return f"{point.x():g},{point.y():g}"

    if element.tag.endswith("}rect"):
        x, y, width, height = (float(element.attrib.pop(name)) for name in ("x", "y", "width", "height"))
        element.tag = f"{{{_SVG}}}polygon"
        element.set("points", f"{x},{y} {x + width},{y} {x + width},{y + height} {x},{y + height}")
    for name in {"d", "points"} & element.attrib.keys():
        element.set(name, _PAIR.sub(in_pixels, element.attrib[name]))
    back = transform.inverted()[0]
    element.set("transform", f"matrix({back.m11()},{back.m12()},{back.m21()},{back.m22()},{back.dx()},{back.dy()})")
