"""The buttons' icons, in a grey that reads in both themes."""

import tomllib
from functools import cache

from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from detviz.paths import RESOURCES
from detviz.ui.widgets.pictures import blank_image

_OUTLINES = tomllib.loads((RESOURCES / "icons" / "outlines.toml").read_text(encoding="utf-8"))
_PEN = "fill='none' stroke='#858da0' stroke-width='2' stroke-linecap='round' stroke-linejoin='round'"
_SIDES = (16, 24, 32, 48)


@cache
def icon(name: str) -> QIcon:
    drawing = QSvgRenderer(f"<svg viewBox='0 0 24 24'><path {_PEN} d='{_OUTLINES[name]}'/></svg>".encode())
    result = QIcon()
    for mode, opacity in ((QIcon.Mode.Normal, 1.0), (QIcon.Mode.Disabled, 0.3)):
        for side in _SIDES:
            image = blank_image(side, side, 1)
            with QPainter(image) as painter:
                painter.setOpacity(opacity)
                drawing.render(painter)
            result.addPixmap(QPixmap.fromImage(image), mode)
    return result
