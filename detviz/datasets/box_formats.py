"""The ways in which files write a box as four numbers."""

from typing import NamedTuple

import numpy as np

LARGEST_FRACTION = 1.5  # a little over 1: tools let boxes hang over the edge


class BoxFormat(NamedTuple):
    title: str
    layout: str
    in_fractions: bool


BOX_FORMATS = {
    "xyxy": BoxFormat("Two corners: left, top, right, bottom", "xyxy", False),
    "xywh": BoxFormat("Corner and size: left, top, width, height", "xywh", False),
    "cxcywh": BoxFormat("Centre and size, in pixels", "cxcywh", False),
    "yxyx": BoxFormat("Two corners: top, left, bottom, right", "yxyx", False),
    "xyxy-fractions": BoxFormat("Two corners, as fractions of the photo", "xyxy", True),
    "xywh-fractions": BoxFormat("Corner and size, as fractions of the photo", "xywh", True),
    "yxyx-fractions": BoxFormat("Top, left, bottom and right, as fractions of the photo", "yxyx", True),
    # In text rows, Ultralytics puts a detection's score last, and other tools put it before the box.
    "yolo": BoxFormat("Centre and size as fractions, then the score", "cxcywh", True),
    "score-yolo": BoxFormat("The score, then centre and size as fractions", "cxcywh", True),
    "yolo-track": BoxFormat("Centre and size as fractions, then a track id", "cxcywh", True),
}


def to_corners(numbers: np.ndarray, box_format: str) -> np.ndarray:
    """N×4 numbers as a new N×4 `xyxy` array, in the same unit."""
    layout = BOX_FORMATS[box_format].layout
    boxes = numbers[:, [1, 0, 3, 2]] if layout == "yxyx" else numbers.copy()
    for axis in 0, 1:  # a column at a time is several times as quick as both
        if layout == "cxcywh":
            boxes[:, axis + 2] = numbers[:, axis] + numbers[:, axis + 2] / 2
            boxes[:, axis] -= numbers[:, axis + 2] / 2
        elif layout == "xywh":
            boxes[:, axis + 2] += numbers[:, axis]
    return boxes


def are_fractions(numbers: np.ndarray) -> bool:
    """Whether N×4 numbers are too small to be pixels."""
    return bool(len(numbers)) and float(np.median(np.abs(numbers[:1000]).max(axis=1))) <= LARGEST_FRACTION


def is_reversed(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def overhangs(fractions: np.ndarray, margin: float) -> np.ndarray:
    """Per `xyxy` box in fractions: whether it leaves the photo by more than the margin."""
    return np.abs(fractions - 0.5).max(axis=1, initial=0) > 0.5 + margin
