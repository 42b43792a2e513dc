"""Felzenszwalb and Huttenlocher's graph segmentation, from which selective search starts."""

from collections.abc import Sequence

import numpy as np

from detviz.ops.compiled import compiled

_STEPS = 16  # an edge's weight is rounded to a sixteenth of a colour level, so that edges can be sorted by counting
_HEAVIEST = 442 * _STEPS  # from black to white


def segment(image: np.ndarray, scales: Sequence[float], smallest: int) -> list[np.ndarray]:
    """For each scale, H×W segment numbers from 0, of a smoothed H×W×3 float32 image with values from 0 to 255.

    Neighbouring pixels are joined from the most alike up. Two segments stay apart where the step between them
    is greater than the largest step inside either, plus `scale` over its size. None has under `smallest` pixels.
    """
    edges, weights = _sorted_edges(np.ascontiguousarray(image))
    height, width = image.shape[:2]
    return [_join(edges, weights, height, width, float(scale * _STEPS), smallest) for scale in scales]


@compiled()
def _sorted_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lightest first. Edge 2p joins pixel p to the next in its row, and edge 2p + 1 to the one below."""
    height, width = image.shape[:2]
    weights = np.full(2 * height * width, _HEAVIEST + 1, np.int32)  # an edge that leaves the image sorts last
    for y in range(height):
        for x in range(width):
            for down in range(2):
                if y + down < height and x + 1 - down < width:
                    squares = 0.0
                    for channel in range(3):
                        step = image[y, x, channel] - image[y + down, x + 1 - down, channel]
                        squares += step * step
                    weights[2 * (y * width + x) + down] = int(np.sqrt(squares) * _STEPS + 0.5)
    starts = np.zeros(_HEAVIEST + 3, np.int32)
    for weight in weights:
        starts[weight + 1] += 1
    for weight in range(1, len(starts)):
        starts[weight] += starts[weight - 1]
    edges, rising = np.empty(len(weights), np.uint32), np.empty(len(weights), np.float32)
    for edge in range(len(weights)):
        weight = weights[edge]
        edges[starts[weight]], rising[starts[weight]] = edge, weight
        starts[weight] += 1
    return edges[: starts[_HEAVIEST]], rising[: starts[_HEAVIEST]]


@compiled()
def _root(parents: np.ndarray, pixel: np.uint32) -> np.uint32:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@compiled(error_model="numpy")
def _join(edges: np.ndarray, weights: np.ndarray, height: int, width: int, scale: float, smallest: int) -> np.ndarray:
    count = height * width
    parents, sizes, limits = np.empty(count, np.uint32), np.empty(count, np.int32), np.empty(count, np.float32)
    for pixel in range(count):
        parents[pixel], sizes[pixel], limits[pixel] = pixel, 1, scale
    borders = np.empty(len(edges), np.uint32)
    # The first pass joins by weight, and leaves the borders. The second joins whatever is still too small.
    for is_second in range(2):
        left = 0
        for place in range(len(edges)):
            edge = edges[place]
            first = _root(parents, np.uint32(edge >> 1))
            second = _root(parents, np.uint32((edge >> 1) + (width if edge & 1 else 1)))
            if first == second:
                continue
            if sizes[first] < sizes[second]:
                first, second = second, first
            weight = weights[place]
            if sizes[second] < smallest if is_second else weight <= limits[first] and weight <= limits[second]:
                parents[second] = first
                sizes[first] += sizes[second]
                limits[first] = weight + scale / sizes[first]
            else:
                borders[left] = edge
                left += 1
        edges = borders[:left]
    numbers, found = np.full(count, -1, np.int32), 0
    for pixel in range(count):
        root = _root(parents, np.uint32(pixel))
        if numbers[root] < 0:
            numbers[root] = found
            found += 1
        numbers[pixel] = numbers[root]
    return numbers.reshape(height, width)
