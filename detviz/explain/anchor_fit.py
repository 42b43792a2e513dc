"""How well a set of anchors covers labelled objects. This is geometry alone: no network has a say in it."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from detviz.errors import InputError
from detviz.ops.boxes import centres, iou, sizes

_MOST_VALUES = 12
_LARGEST_SIZE, _LARGEST_RATIO = 10_000, 100
_ROUNDS = 100


def _numbers(text: str, what: str, low: float, high: float) -> tuple[float, ...]:
    values = []
    for word in re.findall(r"[^\s,()]+", text):
        try:
            values.append(float(word))
        except ValueError:
            raise InputError(f"{what}: {word[:20]!r} is not a number.") from None
        if not low <= values[-1] <= high:
            raise InputError(f"{what} must lie between {low:g} and {high:,}, not {word[:20]}.")
    if not 0 < len(values) <= _MOST_VALUES:
        raise InputError(f"{what}: give 1 to {_MOST_VALUES} numbers at a time, not {len(values)}.")
    return tuple(values)


def _tuple_text(values: list[str]) -> str:
    return f"({', '.join(values)}{',' * (len(values) == 1)})"


@dataclass(frozen=True)
class AnchorSet:
    """As torchvision's AnchorGenerator takes it: each level's sizes in input pixels, and ratios of height to width."""

    sizes: tuple[tuple[float, ...], ...]
    ratios: tuple[float, ...]

    @classmethod
    def parse(cls, sizes_text: str, ratios_text: str, levels: int) -> Self:
        """The reverse of `sizes_text` and `ratios_text`."""
        parts = [part for part in sizes_text.split(";") if part.strip()]
        if len(parts) != levels:
            raise InputError(f"Sizes: give {levels} groups, one for each level, with ; between them.")
        by_level = tuple(_numbers(part, "Sizes", 1, _LARGEST_SIZE) for part in parts)
        if len({len(level) for level in by_level}) > 1:
            raise InputError("Sizes: give every level as many, since all levels share one head.")
        return cls(by_level, _numbers(ratios_text, "Ratios", 1 / _LARGEST_RATIO, _LARGEST_RATIO))

    @property
    def sizes_text(self) -> str:
        return "; ".join(", ".join(f"{size:g}" for size in level) for level in self.sizes)

    @property
    def ratios_text(self) -> str:
        return ", ".join(f"{ratio:g}" for ratio in self.ratios)

    @property
    def code(self) -> str:
        by_level = _tuple_text([_tuple_text([f"{size:g}" for size in level]) for level in self.sizes])
        ratios = _tuple_text([repr(float(ratio)) for ratio in self.ratios])
        return f"AnchorGenerator(sizes={by_level}, aspect_ratios=({ratios},) * {len(self.sizes)})"

    def cell_anchors(self, level: int) -> np.ndarray:
        """k×4 round the origin, rounded as torchvision rounds them."""
        stretch = np.sqrt(np.array(self.ratios, np.float32))[:, None]
        scales = np.array(self.sizes[level], np.float32)
        half = np.stack([1 / stretch * scales, stretch * scales], axis=-1).reshape(-1, 2) / 2
        return np.hstack([-half, half]).round()

    def best_ious(self, input_boxes: np.ndarray, grids: np.ndarray) -> np.ndarray:
        """Each of N objects' best IoU with any anchor of its photo's grids, which are as in `Coverage.grids`."""
        best = np.zeros(len(input_boxes))
        for level in range(len(self.sizes)):
            cells, strides = grids[:, level, :2], grids[:, level, 2:]
            # Overlap only falls as centres move apart, so the nearest cell holds the best anchor of every shape.
            nearest = np.clip(np.round(centres(input_boxes) / strides), 0, cells - 1) * strides
            anchors = np.tile(nearest, 2)[:, None] + self.cell_anchors(level)
            best = np.maximum(best, iou(anchors, input_boxes[:, None]).max(axis=1))
        return best

    def fitted(self, input_boxes: np.ndarray) -> Self:
        """As many sizes and ratios, moved by k-means to where the objects' are. One that no object is near stays."""
        side, ratio = shapes(input_boxes)
        by_level = np.maximum(_k_means(side, np.concatenate(self.sizes)).round(), 1).reshape(len(self.sizes), -1)
        ratios = np.clip(_k_means(ratio, np.array(self.ratios)).round(2), 1 / _LARGEST_RATIO, _LARGEST_RATIO)
        return type(self)(tuple(map(tuple, by_level.tolist())), tuple(ratios.tolist()))


def shapes(input_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """√area and height over width, counting a side as at least one pixel."""
    width, height = np.maximum(sizes(input_boxes), 1).T
    return np.sqrt(width * height), height / width


def _k_means(values: np.ndarray, start: np.ndarray) -> np.ndarray:
    """In log space, where IoU depends on distance alone. Library versions move an empty cluster; this leaves it."""
    logs, means = np.log(values), np.sort(np.log(start))
    for _ in range(_ROUNDS):
        cluster = np.searchsorted((means[1:] + means[:-1]) / 2, logs)
        counts = np.bincount(cluster, minlength=len(means))
        means = np.where(counts > 0, np.bincount(cluster, logs, len(means)) / np.maximum(counts, 1), means)
    return np.exp(means)
