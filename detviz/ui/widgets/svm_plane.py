"""Regions as points on a plane, cut by an SVM's boundary and its margin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.diagram import LEFT, RIGHT, TOP, Pad, around, text_width

UPRIGHT = (1.0, 0.0, 0.0)
_FAR = 1e3


class Cloud(NamedTuple):
    places: np.ndarray
    """N×2"""
    ink: Ink
    size: float = 6
    opacity: float = 0.85


@dataclass(frozen=True, eq=False)
class SvmPlane:
    clouds: tuple[Cloud, ...]
    """The last lies on top."""
    name: str
    """Of the class."""
    axis: str
    line: tuple[float, ...] = UPRIGHT
    """(a, b, c), where ax + by + c is the SVM's margin."""
    earlier: str = ""
    """The name of an earlier boundary, at x = 0."""
    pick: Callable[[int], object] | None = None
    """Told the clicked point's row among all the clouds'."""

    def __call__(self, pad: Pad) -> None:
        plot, places = pad.room.adjusted(10, 26, -10, -36), np.concatenate([cloud.places for cloud in self.clouds])
        low, high = np.minimum(places.min(axis=0), [-1.4, 0]), np.maximum(places.max(axis=0), [1.4, 1e-6])
        low, high = low - 0.05 * (high - low), high + 0.08 * (high - low)
        scale = np.array([plot.width(), -plot.height()]) / (high - low)
        shift = np.array([plot.left(), plot.bottom()]) - low * scale
        normal = np.array(self.line[:2]) / scale  # of the margin, on screen
        along, level = normal[::-1] * [1, -1] / (np.hypot(*normal) or 1), self.line[2] - normal @ shift
        middle = np.array([plot.center().x(), plot.center().y()])

        def ends(margin: float) -> list[QPointF]:
            foot = middle + normal * (margin - level - normal @ middle) / (normal @ normal or 1)
            return [QPointF(*(foot + side * _FAR * along)) for side in (-1, 1)]

        pad.fill(plot, "raised", 0.5, 6)
        pad.painter.save()
        pad.painter.setClipRect(plot)
        pad.shape(*ends(-1), *ends(1)[::-1], paint=theme.SUPPRESSED, opacity=0.14)
        for margin in (-1, 1):
            pad.line(*ends(margin), dashed=True)
        if self.earlier:
            pad.line(
                QPointF(shift[0], plot.top()), QPointF(shift[0], plot.bottom()), paint=theme.FALSE_ALARM, dashed=True
            )
        pad.line(*ends(0), paint="text", width=2.5)
        for cloud in self.clouds:
            pad.dots(cloud.places * scale + shift, cloud.ink, cloud.size, cloud.opacity)
        pad.painter.restore()
        corners = plot.adjusted(8, 4, -8, 22 - plot.height())
        pad.text(corners, f"not {self.name}", "muted", 13, True, LEFT)
        pad.text(corners, self.name, "text", 13, True, RIGHT)
        step = max(1, round((high[0] - low[0]) / 9))
        for tick in range(int(np.ceil(low[0] / step)) * step, int(high[0]) + 1, step):
            pad.text(
                around(QPointF(tick * scale[0] + shift[0], plot.bottom() + 9), 30, 14),
                f"{tick:+d}" if tick else "0",
                "muted",
                11,
            )
        pad.text(QRectF(0, plot.bottom() + 18, pad.room.width(), 16), self.axis, "muted", align=TOP)
        self._draw_legend(pad)
        if pick := self.pick:
            shares = (places * scale + shift - [plot.left(), plot.top()]) / [plot.width(), plot.height()]
            weights = np.array([plot.width(), plot.height()])
            pad.spot(plot, lambda at: pick(int(np.hypot(*((shares - [at.x(), at.y()]) * weights).T).argmin())))

    def _draw_legend(self, pad: Pad) -> None:
        x, inks = 4.0, [cloud.ink for cloud in self.clouds if len(cloud.places)]
        needed = sum(min(150, text_width(ink.name)) + 12 for ink in inks) + text_width(self.earlier) + 24
        gap = float(np.clip((pad.room.width() - needed) / max(len(inks), 1), 4, 12))
        for ink in inks:
            pad.dot(QPointF(x + 4, 12), ink)
            pad.text(QRectF(x + 12, 3, 150, 18), ink.name, align=LEFT)
            x += min(150, text_width(ink.name)) + 12 + gap
        if self.earlier:
            pad.line(QPointF(x, 12), QPointF(x + 16, 12), paint=theme.FALSE_ALARM, dashed=True)
            pad.text(QRectF(x + 20, 3, 150, 18), self.earlier, align=LEFT)
