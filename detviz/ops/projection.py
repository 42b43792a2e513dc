"""Feature vectors on a plane in which a linear SVM's boundary is exactly a line."""

from typing import NamedTuple, Self

import numpy as np


class Spread(NamedTuple):
    """The direction in which N features vary most, apart from what goes with their margins."""

    mean: np.ndarray
    mean_margin: float
    slope: np.ndarray
    direction: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, margins: np.ndarray) -> Self:
        centred, along = features - features.mean(axis=0), margins - margins.mean()
        slope = along @ centred / (along @ along or 1)
        direction = np.linalg.svd(centred - np.outer(along, slope), full_matrices=False)[2][0]
        return cls(features.mean(axis=0), float(margins.mean()), slope, direction * np.sign(direction.sum() or 1))

    def places(self, features: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """N×2: each margin as it stands, and the position in that direction."""
        rest = features - self.mean - np.outer(margins - self.mean_margin, self.slope)
        return np.column_stack([margins, rest @ self.direction])


def between_svms(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From two SVMs' margins of N points: N×2 places whose x is the first margin, and the (a, b, c) with which
    ax + by + c is the second."""
    slope, bias = np.linalg.lstsq(np.column_stack([before, np.ones(len(before))]), after, rcond=None)[0]
    return np.column_stack([before, after - slope * before - bias]), np.array([slope, 1, bias])
