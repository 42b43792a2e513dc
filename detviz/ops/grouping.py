"""Selective search's merging: the two most similar neighbours become one region, until one is left."""

from typing import NamedTuple

import numpy as np

from detviz.ops.compiled import compiled
from detviz.ops.scalars import larger, smaller

MEASURES = ("colour", "texture", "size", "fill")
COLOUR_BINS = 25
TEXTURE_BINS = 20
_COLOURS = 3 * COLOUR_BINS


class Segments(NamedTuple):
    """What merging needs to know of S segments."""

    sizes: np.ndarray
    """S, in pixels."""
    boxes: np.ndarray
    """S×4"""
    histograms: np.ndarray
    """S×B: the colour bins of the three channels, which sum to 1, and then the texture bins, which do too."""
    neighbours: np.ndarray
    """E×2: the pairs that touch."""


class Merges(NamedTuple):
    """The record of S − 1 merges. The segments are regions 0 to S − 1, and merge m makes region S + m."""

    pairs: np.ndarray
    """(S − 1)×2: the regions that each merge joined."""
    similarities: np.ndarray
    """(S − 1)×4: how alike they were by each of `MEASURES`, from 0 to 1."""
    sizes: np.ndarray
    """2S − 1: every region's pixels."""
    boxes: np.ndarray
    """(2S − 1)×4: the box round every region."""

    def owners(self, step: int) -> np.ndarray:
        """Per segment, the region that holds it after `step` merges."""
        count, parents = len(self.pairs) + 1, np.arange(len(self.sizes))
        parents[self.pairs[:step]] = count + np.arange(step)[:, None]
        for _ in range(count.bit_length()):  # each round doubles how far up the tree an entry points
            parents = parents[parents]
        return parents[:count]


def bin_pixels(image: np.ndarray) -> np.ndarray:
    """H×W×15: the histogram bins that each pixel of an H×W×3 uint8 image falls in.

    Each channel has a colour bin, and a texture bin for its slope in each of four directions. Slopes keep their sign,
    which makes eight orientations of ten bins each.
    """
    slopes = np.arange(-255, 256)
    # Most slopes are slight, so the bins widen as they leave zero.
    strengths = np.minimum(np.sqrt(np.abs(slopes) * 0.3).astype(int), TEXTURE_BINS // 2 - 1)
    by_slope = np.where(slopes < 0, TEXTURE_BINS // 2 + strengths, strengths).astype(np.uint16)
    return _bin_pixels(np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge"), by_slope)


def measure(numbers: np.ndarray, bins: np.ndarray) -> Segments:
    """Of the segments that H×W `numbers` name, from `bin_pixels` of their image."""
    count = int(numbers.max()) + 1
    counts, boxes, touching = _count(numbers, bins, count)
    sizes = counts[:, :COLOUR_BINS].sum(axis=1)
    histograms = counts.astype(np.float32) / sizes[:, None].astype(np.float32)
    histograms[:, :_COLOURS] /= 3
    histograms[:, _COLOURS:] /= 12
    return Segments(sizes, boxes, histograms, np.argwhere(np.triu(touching | touching.T, 1)))


def merge(segments: Segments, measures: tuple[str, ...]) -> Merges:
    """Merge by the sum of these measures. Of equally similar pairs, the first listed goes first."""
    sizes, boxes, histograms = (np.concatenate([values, np.zeros_like(values[1:])]) for values in segments[:3])
    weights = np.array([measure in measures for measure in MEASURES], np.float64)
    pairs, similarities = _merge(sizes, boxes, histograms, np.array(segments.neighbours, order="C"), weights)
    return Merges(pairs, similarities, sizes, boxes)


@compiled()
def _bin_pixels(padded: np.ndarray, by_slope: np.ndarray) -> np.ndarray:
    bins = np.empty((padded.shape[0] - 2, padded.shape[1] - 2, 15), np.uint16)
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            for channel in range(3):
                bins[y, x, channel] = channel * COLOUR_BINS + (padded[y + 1, x + 1, channel] * COLOUR_BINS >> 8)
                for direction in range(4):  # from each of four neighbours to the one opposite
                    row, column = direction // 3, direction % 3
                    after, before = padded[y + 2 - row, x + 2 - column, channel], padded[y + row, x + column, channel]
                    slot = 4 * channel + direction
                    bins[y, x, 3 + slot] = _COLOURS + slot * TEXTURE_BINS + by_slope[np.uint32(255 + after - before)]
    return bins


@compiled()
def _count(numbers: np.ndarray, bins: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = numbers.shape
    counts = np.zeros((count, _COLOURS + 12 * TEXTURE_BINS), np.int32)
    boxes, touching = np.zeros((count, 4), np.int64), np.zeros((count, count), np.bool_)
    for number in range(count):
        boxes[number, 0], boxes[number, 1] = width, height
    for y in range(height):
        for x in range(width):
            own = np.uint32(numbers[y, x])
            for slot in range(15):
                counts[own, bins[y, x, slot]] += 1
            boxes[own, 0], boxes[own, 1] = smaller(boxes[own, 0], x), smaller(boxes[own, 1], y)
            boxes[own, 2], boxes[own, 3] = larger(boxes[own, 2], x + 1), y + 1
            touching[own, numbers[y, larger(x - 1, 0)]] = touching[own, numbers[larger(y - 1, 0), x]] = True
    return counts, boxes, touching


@compiled(error_model="numpy")
def _compare(sizes: np.ndarray, boxes: np.ndarray, histograms: np.ndarray, a: int, b: int, area: int) -> tuple:
    """Regions a and b by each of `MEASURES`, in an image of `area` pixels."""
    colour = texture = 0.0
    for slot in range(_COLOURS):
        colour += smaller(histograms[a, slot], histograms[b, slot])
    for slot in range(_COLOURS, _COLOURS + 12 * TEXTURE_BINS):
        texture += smaller(histograms[a, slot], histograms[b, slot])
    width = larger(boxes[a, 2], boxes[b, 2]) - smaller(boxes[a, 0], boxes[b, 0])
    height = larger(boxes[a, 3], boxes[b, 3]) - smaller(boxes[a, 1], boxes[b, 1])
    both = sizes[a] + sizes[b]
    return colour, texture, 1 - both / area, 1 - (width * height - both) / area


@compiled(error_model="numpy")
def _merge(
    sizes: np.ndarray, boxes: np.ndarray, histograms: np.ndarray, neighbours: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fills in the merged regions' rows of the first three, and uses `neighbours` up."""
    count, area = (len(sizes) + 1) // 2, 0
    for size in sizes:
        area += size
    pairs, similarities = np.empty((count - 1, 2), np.int64), np.empty((count - 1, 4))
    totals, live = np.full(len(neighbours), np.nan), len(neighbours)  # NaN until a pair is compared
    last_met = np.zeros(len(sizes), np.int64)
    for new in range(count, len(sizes)):
        best = 0
        for edge in range(live):
            if totals[edge] != totals[edge]:
                parts = _compare(sizes, boxes, histograms, neighbours[edge, 0], neighbours[edge, 1], area)
                totals[edge] = weights[0] * parts[0] + weights[1] * parts[1] + weights[2] * parts[2]
                totals[edge] += weights[3] * parts[3]
            if totals[edge] > totals[best]:
                best = edge
        a, b = neighbours[best, 0], neighbours[best, 1]
        pairs[new - count, 0], pairs[new - count, 1] = a, b
        parts = _compare(sizes, boxes, histograms, a, b, area)
        for measure in range(4):
            similarities[new - count, measure] = parts[measure]

        sizes[new] = sizes[a] + sizes[b]
        for axis in range(2):
            boxes[new, axis] = smaller(boxes[a, axis], boxes[b, axis])
            boxes[new, axis + 2] = larger(boxes[a, axis + 2], boxes[b, axis + 2])
        for slot in range(histograms.shape[1]):
            histograms[new, slot] = (sizes[a] * histograms[a, slot] + sizes[b] * histograms[b, slot]) / sizes[new]

        # The neighbours of either part become the new region's, once each.
        last_met[a] = last_met[b] = new
        kept = 0
        for edge in range(live):
            first, second, total = neighbours[edge, 0], neighbours[edge, 1], totals[edge]
            if first == a or first == b:  # noqa: SIM109
                first, second = second, first
            if second == a or second == b:  # noqa: SIM109
                if last_met[first] == new:
                    continue
                last_met[first], second, total = new, new, np.nan
            neighbours[kept, 0], neighbours[kept, 1], totals[kept] = first, second, total
            kept += 1
        live = kept
    return pairs, similarities
