"""A cell's k anchors side by side, to scale."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from detviz.ui import theme
from detviz.ui.widgets.diagram import TOP, Pad, around

_CAPTION = 17


def count_kinds(values: np.ndarray, tolerance: float = 0.09) -> int:
    """How many different values there are. Anchors are rounded, so those within the tolerance are the same."""
    return 1 + int(np.count_nonzero(np.diff(np.log(np.sort(values))) > tolerance))


@dataclass(frozen=True)
class AnchorSheet:
    sizes: tuple[tuple[float, float], ...]
    chosen: int
    pick: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        count, (widest, tallest) = len(self.sizes), np.max(self.sizes, axis=0)

        def scale_with(rows: int) -> float:
            width, height = pad.room.width() / -(-count // rows), pad.room.height() / rows
            return min((width - 6) / widest, (height - _CAPTION - 4) / tallest) if width >= 48 else 1e-6 * rows

        rows = max(range(1, count + 1), key=scale_with)
        columns, scale = -(-count // rows), scale_with(rows)
        width = pad.room.width() / columns
        height = min(pad.room.height() / rows, tallest * scale + _CAPTION + 8)
        top = (pad.room.height() - rows * height) / 2
        for place, slot in enumerate(np.argsort(np.round(4 * np.log(np.prod(self.sizes, axis=1))), kind="stable")):
            (row, column), (across, down) = divmod(place, columns), self.sizes[slot]
            room = QRectF(column * width, top + row * height, width, height)
            frame = around(room.center() - QPointF(0, _CAPTION / 2), across * scale, down * scale)
            ink = theme.SELECTED if slot == self.chosen else theme.CANDIDATE
            pad.fill(frame, ink, 0.14)
            pad.outline(frame, ink, 2 if slot == self.chosen else 1.3)
            caption = room.adjusted(0, height - _CAPTION, 0, 0)
            pad.text(caption, f"{across:.0f}×{down:.0f}", "text" if slot == self.chosen else "muted", 11, align=TOP)
            pad.spot(room, lambda _, slot=int(slot): self.pick(slot))  # type: ignore[misc]
