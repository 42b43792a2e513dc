"""A line of LaTeX as outlines, set by ziamath.

That takes several frames, so a line is set once with zeros for its digits, and the digits, which are all equally wide,
are put in afterwards. Colour is the one thing that passes through ziamath unchanged, so it tells which term and which
number each glyph belongs to.
"""

import re
import threading
from functools import cache
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainterPath, QTransform

from detviz.ui.widgets.formula import CLOSE, NAMED, OPEN

SIZE = 24
"""The height of the type that the outlines are in."""
_TOKEN = re.compile(
    rf"{OPEN}(?P<term>[^{NAMED}]*){NAMED}|(?P<close>{CLOSE})|\\(?:text|mathrm|operatorname|hspace)\{{[^{{}}]*\}}"
    rf"|(?P<sign>(?:(?<=[({{{NAMED}])|(?<== ))-(?=\d))"
    r"|(?<![\d^_])(?P<number>\d+(?:,\d{3})*(?:\.\d+)?)"
)
_SEGMENT = re.compile(r"([MLQCZ])([^MLQCZ]*)")
_MOST_KEPT = 512


class TypesetLine(NamedTuple):
    template: str
    """With zeros for digits, and colours that number the terms and the numbers from 1."""
    terms: tuple[str, ...]
    digits: tuple[str, ...]
    """Of each number."""


class Outlines(NamedTuple):
    frame: QRectF
    parts: list[tuple[str, QPainterPath]]
    """Each with its term's name, which is empty for all that is no term."""


class _Setting(NamedTuple):
    frame: QRectF
    fixed: dict[int, QPainterPath]
    slots: list[tuple[int, int, QTransform]]
    """Each digit's term, number and place."""


_settings: dict[str, _Setting] = {}
_reading_font = threading.Lock()


def parse(latex: str) -> TypesetLine:
    terms, digits, within = [""], [""], [0]

    def mark(token: re.Match[str]) -> str:
        if token["close"]:
            within.pop()
            return "}}"
        if token["term"] is not None:
            within.append(len(terms))
            terms.append(token["term"])
            return rf"{{\textcolor{{#{within[-1]:02x}0000}}{{"
        if token["sign"]:
            return r"\text{−}"  # or it would be spaced as a subtraction
        if number := token["number"]:
            digits.append(re.sub(r"\D", "", number))
            zeros = re.sub(r"\d", "0", number).replace(",", r"\text{,}")
            return rf"{{\textcolor{{#{within[-1]:02x}{len(digits) - 1:04x}}}{{{zeros}}}}}"
        return token[0]

    return TypesetLine(_TOKEN.sub(mark, latex), tuple(terms), tuple(digits))


def is_set(line: TypesetLine) -> bool:
    return line.template in _settings


def set_line(template: str) -> None:
    """The slow part, for a worker."""
    if template in _settings:
        return
    frame, glyphs = _glyphs(template)
    fixed, slots = dict[int, QPainterPath](), []
    for colour, outline, place in glyphs:
        term, number = divmod(int(colour[1:], 16), 1 << 16) if colour.startswith("#") else (0, 0)
        if number and outline.boundingRect().height() > _digits()[0].boundingRect().height() / 2:  # not its point
            slots.append((term, number, place))
        else:
            fixed.setdefault(term, _empty()).addPath(place.map(outline))
    if len(_settings) >= _MOST_KEPT:
        del _settings[next(iter(_settings))]
    _settings[template] = _Setting(frame, fixed, slots)


def outlines(line: TypesetLine) -> Outlines:
    set_line(line.template)
    setting, coming = _settings[line.template], [iter(digits) for digits in line.digits]
    paths = {term: QPainterPath(path) for term, path in setting.fixed.items()}
    for term, number, place in setting.slots:
        paths.setdefault(term, _empty()).addPath(place.map(_digits()[int(next(coming[number]))]))
    return Outlines(setting.frame, [(line.terms[term], path) for term, path in paths.items()])


@cache
def _digits() -> list[QPainterPath]:
    return [outline for _, outline, _ in _glyphs("0123456789")[1]]


def _glyphs(latex: str) -> tuple[QRectF, list[tuple[str, QPainterPath, QTransform]]]:
    """The frame, and each glyph's or rule's colour, outline and place."""
    import ziamath  # it reads its font on import

    with _reading_font:
        drawing = ziamath.Latex(latex, size=SIZE).svgxml()
    symbols = {f"#{symbol.get('id')}": symbol for symbol in drawing.iter("symbol")}
    glyphs = []
    for element in drawing:
        if element.tag not in ("use", "rect"):
            continue
        x, y, width, height = (float(element.attrib[name]) for name in ("x", "y", "width", "height"))
        if element.tag == "rect":
            outline, place = QPainterPath(), QTransform()
            outline.addRect(x, y, width, height)
        else:
            symbol = symbols[element.attrib["href"]]
            left, top, _, full_height = map(float, symbol.attrib["viewBox"].split())
            scale = height / full_height
            outline = _outline("".join(path.attrib["d"] for path in symbol))
            place = QTransform(scale, 0, 0, scale, x - left * scale, y - top * scale)
        glyphs.append((element.get("fill", ""), outline, place))
    return QRectF(*map(float, drawing.attrib["viewBox"].split())), glyphs


def _empty() -> QPainterPath:
    path = QPainterPath()
    path.setFillRule(Qt.FillRule.WindingFill)
    return path


def _outline(svg_path: str) -> QPainterPath:
    path = _empty()
    steps = {"M": path.moveTo, "L": path.lineTo, "Q": path.quadTo, "C": path.cubicTo, "Z": path.closeSubpath}
    for command, text in _SEGMENT.findall(svg_path):
        numbers = [float(number) for number in text.split()]
        steps[command](*map(QPointF, numbers[::2], numbers[1::2]))  # type: ignore[operator]
    return path
