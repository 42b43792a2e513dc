"""Changing a part of a photo, to see what a detector makes of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

Kind = Literal["cover", "blur", "darken", "shrink", "move"]
KINDS: tuple[Kind, ...] = ("cover", "blur", "darken", "shrink", "move")
_GREY = 128
_WIDEST_BLUR = 0.15  # of the part's shorter side
_SMALLEST_SCALE = 0.1
_FILL_SIDE = 48


@dataclass(frozen=True)
class Alteration:
    kind: Kind
    box: tuple[float, float, float, float]
    """The part, in photo pixels."""
    strength: float = 0.7
    """From 0 to 1. A cover and a move have none."""
    shift: tuple[float, float] = (0.0, 0.0)
    """How far the part has been dragged. A shrunk or moved one takes its pixels along."""

    @property
    def carries_pixels(self) -> bool:
        return self.kind in ("shrink", "move")

    @property
    def scale(self) -> float:
        return 1 - (1 - _SMALLEST_SCALE) * self.strength if self.kind == "shrink" else 1.0

    @property
    def place(self) -> np.ndarray:
        """Where the part is now."""
        return self.carry(np.array(self.box))

    def carry(self, box: np.ndarray, back: bool = False) -> np.ndarray:
        """A box that goes with the part, or comes back with it."""
        centre, shift = np.tile(np.reshape(self.box, (2, 2)).mean(axis=0), 2), np.tile(self.shift, 2)
        return (box - shift - centre) / self.scale + centre if back else (box - centre) * self.scale + centre + shift


def altered(pixels: np.ndarray, alterations: Iterable[Alteration]) -> np.ndarray:
    """A copy of H×W×3 uint8 pixels, changed by each in turn."""
    image = Image.fromarray(pixels)
    for each in alterations:
        source = _whole(np.array(each.box) if each.carries_pixels else each.place, image.size)
        part = image.crop(source)
        if not (part.width and part.height) or (each.kind == "move" and not any(each.shift)):
            continue
        if each.carries_pixels:
            left, top, right, bottom = each.carry(np.array(source)).round().astype(int).tolist()
            image.paste(_filling(image, source), source)
            image.paste(part.resize((max(1, right - left), max(1, bottom - top))), (left, top))
        elif each.kind == "cover":
            image.paste((_GREY,) * 3, source)
        elif each.kind == "blur":
            image.paste(part.filter(ImageFilter.GaussianBlur(each.strength * _WIDEST_BLUR * min(part.size))), source)
        else:
            image.paste(part.point([round(value * (1 - each.strength)) for value in range(256)] * 3), source)
    return np.asarray(image)


def _whole(box: np.ndarray, size: tuple[int, int]) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.clip(box.round(), 0, size * 2).astype(int).tolist()
    return left, top, right, bottom


def _filling(image: Image.Image, hole: tuple[int, int, int, int]) -> Image.Image:
    """The colours round a hole, spread smoothly over it. A flat patch would have edges that a detector sees."""
    import cv2

    left, top, right, bottom = hole
    size = right - left, bottom - top
    margin = np.ceil(np.array(size) / 8)
    around = _whole(np.array(hole) + np.concatenate([-margin, margin]), image.size)
    small = np.asarray(image.resize((_FILL_SIDE, _FILL_SIDE), Image.Resampling.BOX, around))
    corner, extent = np.tile(around[:2], 2), np.tile(np.subtract(around[2:], around[:2]), 2)
    inner = (np.array(hole) - corner) * _FILL_SIDE / extent
    mask = np.zeros(small.shape[:2], np.uint8)
    mask[int(inner[1]) : int(np.ceil(inner[3])), int(inner[0]) : int(np.ceil(inner[2]))] = 1
    if mask.all():
        return Image.new("RGB", size, (_GREY,) * 3)
    filled = Image.fromarray(cv2.inpaint(small, mask, 3, cv2.INPAINT_TELEA)).filter(ImageFilter.GaussianBlur(1.5))
    return filled.resize(size, Image.Resampling.BICUBIC, tuple(inner.tolist()))
