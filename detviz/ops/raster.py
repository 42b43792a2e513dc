"""Draws in bulk what Qt would draw one call at a time. Pixels and colours are premultiplied ARGB words.

Qt draws the same shapes in an SVG, and until these loops are compiled. tests/ui/test_drawing.py holds the two together.
"""

import numpy as np
from numpy import uint32, uint64

from detviz.ops.compiled import compiled
from detviz.ops.scalars import larger, smaller

_FAR = 1 << 29
_PAIR, _HALVES = uint32(0x00FF00FF), uint32(0x00800080)


@compiled()
def _over(word: uint32, under: uint32) -> uint32:
    """Two channels at a time."""
    rest = uint32(255 - (word >> 24))
    low, high = uint32((under & _PAIR) * rest), uint32((under >> 8 & _PAIR) * rest)
    low, high = uint32(low + (low >> 8 & _PAIR) + _HALVES), uint32(high + (high >> 8 & _PAIR) + _HALVES)
    return uint32(word + (low >> 8 & _PAIR) + (high & ~_PAIR))


@compiled()
def _pixel(position: float) -> int:
    return int(np.floor(position + 0.5)) if abs(position) < _FAR else _FAR if position > 0 else -_FAR


@compiled()
def _within(place: int, length: int) -> int:
    return 0 if place < 0 else length if place > length else place


@compiled()
def _outer_edges(boxes: np.ndarray, row: int, view: np.ndarray, thickness: int) -> tuple[int, int, int, int]:
    before, after = thickness // 2, thickness - thickness // 2
    return (
        _pixel(boxes[row, 0] * view[0] + view[2]) - before,
        _pixel(boxes[row, 1] * view[1] + view[3]) - before,
        _pixel(boxes[row, 2] * view[0] + view[2]) + after,
        _pixel(boxes[row, 3] * view[1] + view[3]) + after,
    )


@compiled()
def paint_outlines(
    pixels: np.ndarray, boxes: np.ndarray, view: np.ndarray, thickness: int, word: uint32, dash: int, period: int
) -> None:
    """`view` holds the scale along x and y, then the shift. Of each `period` pixels along a side, `dash` are drawn."""
    (height, width), flat = pixels.shape, pixels.reshape(-1)
    for row in range(len(boxes)):
        x1, y1, x2, y2 = _outer_edges(boxes, row, view, thickness)
        left, right = _within(x1, width), _within(x2, width)
        top, bottom = _within(y1 + thickness, height), _within(y2 - thickness, height)
        for line in range(2 * thickness):
            # The far side's lines are left out where a thin box's near side has covered them.
            is_far, inset = line >= thickness, line % thickness
            y, x = (y2 - 1 - inset, x2 - 1 - inset) if is_far else (y1 + inset, x1 + inset)
            if 0 <= y < height and left < right and (y >= y1 + thickness or not is_far):
                for start in range(left - (left - x1) % period, right, period):
                    first, last = _within(start, right), _within(start + dash, right)
                    for at in range(uint64(y * width + first), uint64(y * width + last)):
                        flat[at] = _over(word, flat[at])
            if 0 <= x < width and (x >= x1 + thickness or not is_far):
                along = (top - y1) % period
                for at in range(top * width + x, bottom * width, width):
                    if along < dash:
                        flat[uint64(at)] = _over(word, flat[uint64(at)])
                    along = 0 if along + 1 == period else along + 1


@compiled()
def paint_density(pixels: np.ndarray, boxes: np.ndarray, view: np.ndarray, thickness: int, shades: np.ndarray) -> None:
    """Lays `shades[n]` where n outlines cross, in time that grows with boxes plus pixels and not their product."""
    height, width = pixels.shape
    # An outline is a rectangle less its inside. Each marks its corners, and running sums then fill it in.
    corners = np.zeros((height + 1, width + 1), np.int16)
    top, bottom = height, 0
    for row in range(len(boxes)):
        x1, y1, x2, y2 = _outer_edges(boxes, row, view, thickness)
        for inset, sign in ((0, 1), (thickness, -1)):
            left, right = uint64(_within(x1 + inset, width)), uint64(_within(x2 - inset, width))
            upper, lower = _within(y1 + inset, height), _within(y2 - inset, height)
            if left < right and upper < lower:
                corners[uint64(upper), left] += sign
                corners[uint64(upper), right] -= sign
                corners[uint64(lower), left] -= sign
                corners[uint64(lower), right] += sign
                top, bottom = smaller(top, upper), larger(bottom, lower)
    steps, words, darkest = np.zeros(width, np.int16), np.empty(width, uint32), uint64(len(shades) - 1)
    for y in range(uint64(top), uint64(bottom)):
        for x in range(uint64(width)):
            steps[x] += corners[y, x]
        count = np.uint16(0)
        for x in range(uint64(width)):
            count = np.uint16(count + steps[x])
            words[x] = shades[smaller(darkest, uint64(count))]
        for x in range(uint64(width)):
            pixels[y, x] = _over(words[x], pixels[y, x])


@compiled()
def paint_sprites(pixels: np.ndarray, corners: np.ndarray, sprite: np.ndarray) -> None:
    """A small picture, with its top left at each of N×2 `corners`."""
    height, width = pixels.shape
    for row in range(len(corners)):
        left, top = _pixel(corners[row, 0]), _pixel(corners[row, 1])
        for down in range(sprite.shape[0]):
            for across in range(sprite.shape[1]):
                x, y, word = uint64(left + across), uint64(top + down), sprite[down, across]
                if word and x < uint64(width) and y < uint64(height):
                    pixels[y, x] = _over(word, pixels[y, x])


@compiled()
def paint_cells(
    pixels: np.ndarray, left: int, top: int, cells: np.ndarray, columns: np.ndarray, rows: np.ndarray
) -> None:
    """The pixel at (left + x, top + y) gets `cells[rows[y], columns[x]]`."""
    words = np.empty(len(columns), uint32)
    for y in range(len(rows)):
        if y == 0 or rows[y] != rows[y - 1]:
            for x in range(uint64(len(columns))):
                words[x] = cells[uint64(rows[y]), uint64(columns[x])]
        for x in range(uint64(len(columns))):
            pixels[uint64(top + y), uint64(left) + x] = _over(words[x], pixels[uint64(top + y), uint64(left) + x])


def warm_up() -> None:
    """`paint_cells` comes last, so that its readiness stands for all."""
    pixels, box, view, first = np.zeros((1, 1), uint32), np.zeros((1, 4), np.float32), np.ones(4), np.zeros(1, np.int64)
    paint_outlines(pixels, box, view, 1, uint32(0), 1, 1)
    paint_density(pixels, box, view, 1, pixels[0])
    paint_sprites(pixels, np.zeros((1, 2)), pixels)
    paint_cells(pixels, 0, 0, pixels, first, first)
