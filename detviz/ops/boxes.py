"""Sizes and overlaps of boxes."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    """Width and height: …×4 to …×2."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    """…×4 boxes to their …×2 centres."""
    return boxes[..., :2] + 0.5 * sizes(boxes)


def corners_of(boxes: np.ndarray, layout: str) -> np.ndarray:
    """…×4 boxes as xyxy, from "xyxy", "yxyx", "xywh" or "cxcywh"."""
    if layout in ("xyxy", "yxyx"):
        return np.ascontiguousarray(boxes if layout == "xyxy" else boxes[..., [1, 0, 3, 2]])
    place, size = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([place, place + size] if layout == "xywh" else [place - size / 2, place + size / 2], axis=-1)


def area(boxes: np.ndarray) -> np.ndarray:
    """…×4 boxes to their … areas."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The box that two boxes share, of zero width or height where they do not meet."""
    low = np.maximum(a[..., :2], b[..., :2])
    return np.concatenate([low, np.maximum(low, np.minimum(a[..., 2:], b[..., 2:]))], axis=-1)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, broadcast over the leading axes. Two empty boxes overlap by 0."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-30)


def iou_matrix(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """N×M overlaps of N boxes with M boxes."""
    return iou(a[:, None], b[None])


def clip(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Cut boxes to an image of (width, height)."""
    return np.clip(boxes, 0, np.array(size * 2, dtype=boxes.dtype))


def contains(boxes: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Whether each of …×4 boxes holds an (x, y) point, edges included."""
    return np.asarray(((boxes[..., :2] <= point) & (point <= boxes[..., 2:])).all(axis=-1))
