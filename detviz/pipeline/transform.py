"""The way between a photo's pixels and those of the network's input."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ImageTransform:
    """The photo is resized, and placed on a canvas. That describes padding, a letterbox and a tile alike.

    Sizes are (width, height). Every conversion takes …×2 points or …×4 boxes, and gives float32 of the same shape.
    """

    photo: tuple[int, int]
    resized: tuple[int, int]
    padded: tuple[int, int]
    """The canvas, which is the network's input."""
    offset: tuple[int, int] = (0, 0)
    """Where the resized photo's top left corner lies on the canvas."""
    fill: str = "zero after normalising: the mean colour"
    """What the rest of the canvas holds, to follow “It is”."""

    def to_photo(self, input_coordinates: np.ndarray) -> np.ndarray:
        """…×2 points or …×4 boxes, from input pixels to photo pixels."""
        return self.lengths_to_photo(self._shifted(input_coordinates, -1))

    def to_input(self, photo_coordinates: np.ndarray) -> np.ndarray:
        """…×2 points or …×4 boxes, from photo pixels to input pixels."""
        return self._shifted(self.lengths_to_input(photo_coordinates), 1)

    def lengths_to_photo(self, input_lengths: np.ndarray) -> np.ndarray:
        """For sizes, strides and margins, which are scaled but not moved."""
        return _rescale(input_lengths, self.resized, self.photo)

    def lengths_to_input(self, photo_lengths: np.ndarray) -> np.ndarray:
        return _rescale(photo_lengths, self.photo, self.resized)

    def clip(self, input_boxes: np.ndarray) -> np.ndarray:
        """Cut …×4 boxes to the part of the input that shows the photo."""
        low, high = np.maximum(self.offset, 0), np.minimum(np.add(self.offset, self.resized), self.padded)
        return np.clip(input_boxes, *(np.tile(corner, 2).astype(input_boxes.dtype) for corner in (low, high)))

    def shortest_input_side(self, boxes: np.ndarray) -> np.ndarray:
        """Of N boxes on the photo, in input pixels, where models test it."""
        x1, y1, x2, y2 = self.lengths_to_input(boxes).T
        return np.minimum(x2 - x1, y2 - y1)

    def _shifted(self, coordinates: np.ndarray, sign: int) -> np.ndarray:
        if not any(self.offset):
            return coordinates
        return coordinates + sign * np.array(self.offset * (coordinates.shape[-1] // 2), np.float32)


def _rescale(coordinates: np.ndarray, old: tuple[int, int], new: tuple[int, int]) -> np.ndarray:
    pairs = coordinates.shape[-1] // 2
    return coordinates.astype(np.float32, copy=False) * np.divide(new * pairs, old * pairs, dtype=np.float32)
