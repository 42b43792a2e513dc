"""Moving boxes between a photo's stored pixels and the upright photo that its EXIF orientation makes of them."""

import numpy as np
from numpy.typing import ArrayLike

_MIRRORS_X, _MIRRORS_Y = (2, 3, 6, 7), (3, 4, 7, 8)


def stored_sizes(sizes: np.ndarray, orientations: ArrayLike) -> np.ndarray:
    """N×2 upright widths and heights, as the pixels are stored."""
    return np.where(np.reshape(orientations, (-1, 1)) >= 5, sizes[:, ::-1], sizes)


def to_upright(boxes: np.ndarray, orientations: ArrayLike, sizes: ArrayLike) -> np.ndarray:
    """N×4 boxes on the stored pixels. The orientations and the upright sizes are one for all, or one for each."""
    return _mirrored(_transposed(boxes, orientations), orientations, sizes)


def to_stored(boxes: np.ndarray, orientations: ArrayLike, sizes: ArrayLike) -> np.ndarray:
    """The inverse of `to_upright`."""
    return _transposed(_mirrored(boxes, orientations, sizes), orientations)


def _transposed(boxes: np.ndarray, orientations: ArrayLike) -> np.ndarray:
    return np.where(np.reshape(orientations, (-1, 1)) >= 5, boxes[:, [1, 0, 3, 2]], boxes)


def _mirrored(boxes: np.ndarray, orientations: ArrayLike, sizes: ArrayLike) -> np.ndarray:
    column = np.reshape(orientations, (-1, 1))
    mirrors = np.tile(np.hstack([np.isin(column, _MIRRORS_X), np.isin(column, _MIRRORS_Y)]), 2)
    return np.where(mirrors, np.tile(np.reshape(sizes, (-1, 2)), 2) - boxes[:, [2, 3, 0, 1]], boxes)
