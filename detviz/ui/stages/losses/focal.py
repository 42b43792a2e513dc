"""Focal loss beside cross-entropy: the two curves, and whom each makes pay."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from detviz.pipeline.focal import CROSS_ENTROPY, FocalParameters, Group, LogitHistogram
from detviz.ui import theme
from detviz.ui.stages.losses.description import percent
from detviz.ui.widgets.diagram import LEFT, RIGHT, TOP, Pad, Paint, around, text_width

GROUP_INKS = {
    Group.EASY_BACKGROUND: theme.NEGATIVE.named("easy background"),
    Group.HARD_BACKGROUND: theme.CANDIDATE.named("hard background"),
    Group.FOREGROUND: theme.POSITIVE.named("objects"),
}
_TOP = 4
_P = np.concatenate([np.geomspace(0.004, 0.2, 28), np.linspace(0.22, 0.999, 32)])
_EASY = 0.9


def loss_at(p: np.ndarray, params: FocalParameters, is_object: bool = True) -> np.ndarray:
    """Where the right answer is given the probability p."""
    logits = np.log(p / (1 - p))
    return params.present(logits) if is_object else params.absent(-logits)


@dataclass(frozen=True)
class FocalCurves:
    params: FocalParameters
    marked: tuple[float, bool] | None
    """One example's p, and whether its class is there."""

    def __call__(self, pad: Pad) -> None:
        plot, params = pad.room.adjusted(48, 14, -20, -42), self.params

        def at(p: float, loss: float) -> QPointF:
            return QPointF(plot.left() + p * plot.width(), plot.bottom() - loss / _TOP * plot.height())

        pad.fill(QRectF(at(_EASY, _TOP), at(1, 0)), theme.NEGATIVE, 0.16)
        pad.text(around(at((1 + _EASY) / 2, _TOP) + QPointF(0, 12), 60, 16), "easy", "muted", 13)
        for loss in range(_TOP + 1):
            pad.line(at(0, loss), at(1, loss), paint="border", width=1)
            pad.text(around(at(0, loss) - QPointF(12, 0), 20, 16), str(loss), "muted")
        for p in (0, 0.2, 0.4, 0.6, 0.8, 1):
            pad.text(around(at(p, 0) + QPointF(0, 11), 30, 16), f"{p:g}", "muted")
        pad.text(
            QRectF(plot.left(), plot.bottom() + 21, plot.width(), 18),
            "p, the probability given to the right answer",
            "muted",
            13,
            align=TOP,
        )
        pad.text(QRectF(12, plot.top() + plot.height() / 8 - 8, 32, 16), "loss", "muted", 13, align=LEFT)

        focal = f"focal loss, γ = {params.gamma:g}"
        curves = [(focal, theme.SELECTED, params, True)]
        if params.alpha is not None:
            curves = [
                (f"{focal}: objects", theme.POSITIVE, params, True),
                (f"{focal}: background", theme.CANDIDATE, params, False),
            ]
        pad.painter.save()
        pad.painter.setClipRect(plot.adjusted(-6, 0, 6, 6))
        for _, ink, each, is_object in curves:
            pad.line(*map(at, _P, loss_at(_P, each, is_object)), paint=ink, width=3.5)
        pad.line(*map(at, _P, loss_at(_P, CROSS_ENTROPY)), paint="text", width=1.5)
        if self.marked:
            p = np.clip(self.marked[0], 1e-6, 1 - 1e-6)
            ends = [at(p, min(float(loss_at(p, each, self.marked[1])), _TOP)) for each in (CROSS_ENTROPY, params)]
            pad.line(*ends, paint="muted", dashed=True)
            for end in ends:
                pad.dot(end, "text", 9)
        pad.painter.restore()
        legend: list[tuple[str, Paint]] = [("cross-entropy", "text"), *((name, ink) for name, ink, _, _ in curves)]
        for row, (name, paint) in enumerate(legend):
            start = at(0.3, _TOP) + QPointF(0, 16 + 22 * row)
            pad.line(start, start + QPointF(24, 0), paint=paint, width=3.5 if row else 1.5)
            pad.text(QRectF(start.x() + 32, start.y() - 10, 0.6 * plot.width() - 32, 20), name, paint, 14, True, LEFT)
        easy = np.array(_EASY)
        fraction = float(loss_at(easy, params, False) / loss_at(easy, CROSS_ENTROPY))
        remark = "the same" if fraction > 0.995 else f"{1 / (fraction or 1e-30):,.{int(fraction > 0.1)}f} times less"
        room = QRectF(at(0.25, 1.8) - QPointF(0, 10), at(_EASY, 1.8) + QPointF(-8, 10))
        pad.text(room, f"background at p = {_EASY} pays {remark}", "muted", 13, align=RIGHT)


@dataclass(frozen=True)
class Shares:
    """Each group's part of the examples, of cross-entropy and of focal loss."""

    noun: str
    rows: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, histogram: LogitHistogram, params: FocalParameters, noun: str) -> "Shares":
        counts = histogram.anchors[: Group.IGNORED]
        parts = counts / (counts.sum() or 1), histogram.shares(CROSS_ENTROPY), histogram.shares(params)
        return cls(noun, tuple(tuple(each[: Group.IGNORED].tolist()) for each in parts))

    def __call__(self, pad: Pad) -> None:
        left, x = 96, 96.0
        for ink in GROUP_INKS.values():
            pad.fill(QRectF(x, 4, 11, 11), ink.tint(), radius=2)
            pad.text(QRectF(x + 15, 0, 130, 19), ink.name, align=LEFT)
            x += text_width(ink.name) + 28
        height, width = min(52, (pad.room.height() - 22) / 3), pad.room.width() - left
        for row, (name, shares) in enumerate(
            zip((f"{self.noun}s".capitalize(), "Cross-entropy", "Focal loss"), self.rows, strict=True)
        ):
            top, x = 24 + row * height, left
            pad.text(QRectF(0, top, left - 4, height - 5), name, size=13, bold=row == 2, align=LEFT)
            for ink, share in zip(GROUP_INKS.values(), shares, strict=True):
                part = QRectF(x, top, share * width, height - 5)
                pad.fill(part, ink.tint())
                if part.width() > text_width(percent(share), 15, True) + 4:
                    pad.text(
                        part,
                        percent(share),
                        QColor("white" if x == left and ink.colour == theme.NEGATIVE.colour else "#101216"),
                        15,
                        True,
                    )
                x = part.right()
