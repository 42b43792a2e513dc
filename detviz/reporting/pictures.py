"""A report's crops and curves, as data that its templates lay out."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from detviz.datasets.crops import read_window, window_around
from detviz.datasets.files import tolerating
from detviz.datasets.tables import ImageEntry
from detviz.evaluation.curves import Curve

_PIXELS = 200


@dataclass(frozen=True)
class ReportCrop:
    image: ImageEntry
    caption: str
    boxes: Sequence[tuple[str, Sequence[float]]]
    """Each with its style: hit, false, miss, label or fix."""
    text: str = ""

    @property
    def _window(self) -> tuple[float, ...]:
        return window_around(*(tuple(box) for _, box in self.boxes))

    @property
    def source(self) -> str:
        """A data URI; empty where the photo is absent."""
        with tolerating([]):
            if self.image.path:
                pixels = read_window(self.image.path, (self._window, _PIXELS))
                Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=75)
                return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
        return ""

    @property
    def outlines(self) -> list[tuple[str, list[float]]]:
        """Each box's style, and its left, top, width and height out of 100."""
        left, top, right, _ = self._window
        sides = ((style, [x1 - left, y1 - top, x2 - x1, y2 - y1]) for style, (x1, y1, x2, y2) in self.boxes)
        return [(style, [round(100 * side / (right - left), 1) for side in own]) for style, own in sides]


def polyline(x: np.ndarray, y: np.ndarray) -> str:
    """The points of a plot whose axes run from 0 to 1, on a square of 100."""
    return " ".join(f"{100 * across:.1f},{100 - 100 * up:.1f}" for across, up in zip(x, y, strict=True))


def curve_plot(curve: Curve, confidence: float) -> dict[str, object]:
    point = curve.at(confidence)
    return {"line": polyline(*curve.outline(400)[1:]), "x": 100 * point.recall, "y": 100 - 100 * point.precision}
