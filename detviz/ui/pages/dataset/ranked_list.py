"""The ranked detections round the one whose turn it is, each with the point that it adds to the curve."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PySide6.QtCore import QRectF

from detviz.evaluation.curves import Curve
from detviz.ui import theme
from detviz.ui.widgets.diagram import LEFT, RIGHT, Pad

_ROW = 21
_COLUMNS = (
    ("rank", 0, 0.13, RIGHT),
    ("score", 0.13, 0.31, RIGHT),
    ("", 0.35, 0.68, LEFT),
    ("prec.", 0.66, 0.82, RIGHT),
    ("recall", 0.82, 0.98, RIGHT),
)


@dataclass(frozen=True)
class RankedList:
    curve: Curve
    steps: int
    """How many have had their turn."""
    go: Callable[[int], object] = field(compare=False)

    def __call__(self, pad: Pad) -> None:
        curve, width, fitting = self.curve, pad.room.width(), int(pad.room.height() // _ROW) - 1

        def write(line: int, texts: list[str], paints: list[theme.Ink | str], bold: bool = False) -> None:
            for (_, left, right, align), text, paint in zip(_COLUMNS, texts, paints, strict=False):
                pad.text(QRectF(left * width, line * _ROW, (right - left) * width, _ROW), text, paint, 12, bold, align)

        write(0, [column[0] for column in _COLUMNS], ["muted"] * len(_COLUMNS))
        first = max(0, min(self.steps - fitting + 2, len(curve) - fitting))
        for line, index in enumerate(range(first, min(first + fitting, len(curve))), 1):
            frame, texts = QRectF(0, line * _ROW, width, _ROW), [f"{index + 1:,}", f"{curve.scores[index]:.3f}"]
            pad.spot(frame, lambda _, index=index: self.go(index + 1))  # type: ignore[misc]
            if index >= self.steps:
                write(line, texts, ["muted", "muted"])
                continue
            ink, word = (theme.HIT, "✓ hit") if curve.hits[index] else (theme.FALSE_ALARM, "✕ false alarm")
            if index == self.steps - 1:
                pad.fill(frame, ink, 0.18, 4)
            texts += [word, f"{curve.precision[index]:.2f}", f"{curve.recall[index]:.2f}"]
            write(line, texts, ["muted", "text", ink, "text", "text"], index == self.steps - 1)
