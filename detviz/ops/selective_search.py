"""Region proposals that need no learning, from OpenCV's selective search."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from detviz.errors import InputError

WORKING_SIZE = 500  # longest side at which a photo is searched; the cost grows with its area
SMALLEST_SIDE = 12  # at the working size
_SCALE, _SIGMA = 150, 0.8  # the finest graph segmentation that the fast mode starts from


def _contrib() -> Any:
    try:
        return cv2.ximgproc.segmentation
    except AttributeError as error:
        raise InputError(
            "selective search is missing, since another OpenCV build has replaced the one that has it. "
            "Uninstall every opencv-* package, then: pip install opencv-contrib-python-headless"
        ) from error


def _working_copy(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    scale = min(1.0, WORKING_SIZE / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.cvtColor(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR), np.uint8)


def propose(rgb: NDArray[np.uint8], limit: int = 2000) -> NDArray[np.float32]:
    """R×4 regions of an H×W×3 photo, largest first; the same on every call."""
    bgr = _working_copy(rgb)
    height, width = bgr.shape[:2]
    corners = np.array([[0, 0, width, height]])
    if min(height, width) >= SMALLEST_SIDE:
        search = _contrib().createSelectiveSearchSegmentation()
        search.setBaseImage(bgr)
        search.switchToSelectiveSearchFast(_SCALE, _SCALE, _SIGMA)
        # OpenCV's set of rectangles is fixed but their order is random, so sort them before cutting the list.
        found = np.unique(np.reshape(search.process(), (-1, 4)), axis=0)
        found = found[found[:, 2:].min(axis=1) >= SMALLEST_SIDE]
        found = found[np.argsort(-found[:, 2] * found[:, 3], kind="stable")]
        corners = np.hstack([found[:, :2], found[:, :2] + found[:, 2:]])
    return (corners[:limit] * np.tile([rgb.shape[1] / width, rgb.shape[0] / height], 2)).astype(np.float32)


def segments(rgb: NDArray[np.uint8]) -> NDArray[np.int32]:
    """H×W segment numbers: the finest over-segmentation from which `propose` merges its regions."""
    segmenter = _contrib().createGraphSegmentation(_SIGMA, _SCALE)
    numbers = segmenter.processImage(cv2.cvtColor(_working_copy(rgb), cv2.COLOR_BGR2HSV))
    return np.asarray(cv2.resize(numbers, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.int32)
