"""Cutting a large photo into tiles, and mending the boxes that a tile's edge has cut."""

from typing import NamedTuple

import numpy as np

from detviz.ops.compiled import compiled

OVERLAP = 0.2  # the least share of a tile's side that it has in common with the next
EDGE = 0.02  # of a tile's side: a box that comes this near an inner edge counts as cut by it
AGREEMENT = 0.5  # the IoU above which two boxes are one object, within the part of the photo that both passes saw
NONE = -1


def tile_starts(length: int, tile: int) -> np.ndarray:
    """The fewest evenly spaced starts with which tiles cover a length, and overlap enough."""
    spare = max(0, length - tile)
    return np.linspace(0, spare, 1 + int(np.ceil(spare / (tile * (1 - OVERLAP))))).round().astype(np.int64)


def windows(photo: tuple[int, int], tile: int) -> np.ndarray:
    """P×4: what each pass sees. The tiles come row by row, and then the whole photo, which a single tile is already."""
    corners = np.stack(np.meshgrid(*(tile_starts(length, tile) for length in photo)), axis=-1).reshape(-1, 2)
    tiles = np.hstack([corners, np.minimum(corners + tile, photo)])
    return tiles if len(tiles) == 1 else np.vstack([tiles, [0, 0, *photo]])


class Mending(NamedTuple):
    """What became of N boxes."""

    boxes: np.ndarray
    """N×4, with cut sides moved out to where other passes saw the object end."""
    cut: np.ndarray
    """N×4: which sides lay on an inner edge of their tile."""
    held_by: np.ndarray
    """N: for a cut box or the whole photo's, the tile that sees its place uncut and is believed instead; or NONE."""
    partners: np.ndarray
    """N×4: the box that each side was taken from, or NONE."""


def mend(
    boxes: np.ndarray, labels: np.ndarray, merits: np.ndarray, passes: np.ndarray, seen: np.ndarray, margin: float
) -> Mending:
    """`passes` says which of the P×4 windows `seen` gave each of N boxes. Only those of merit above 0 mend others."""
    boxes, seen = np.array(boxes, np.float32, order="C"), seen.astype(np.float32)
    outward = np.array([-1, -1, 1, 1], np.float32)
    # Outward distances make the four sides alike. The photo's own border cuts nothing.
    inner = np.where(seen == seen[-1], np.inf, seen * outward - margin).astype(np.float32)
    cut = boxes * outward > inner[passes]
    rows, held_by = np.flatnonzero(cut.any(axis=1) | (passes == len(seen) - 1)), np.full(len(boxes), NONE)
    helpers = np.flatnonzero(merits > 0)
    helpers = helpers[np.argsort(passes[helpers], kind="stable")]
    starts = np.searchsorted(passes[helpers], np.arange(len(seen) + 1))
    record = boxes * outward, labels.astype(np.int64), merits.astype(np.float32), seen * outward, helpers, starts
    mended, partners = boxes * outward, np.full((len(boxes), 4), NONE)
    _mend(rows, record, passes.astype(np.int64), inner, mended, held_by, partners)
    return Mending(mended * outward, cut, held_by, partners)


# Below, a box is (−x1, −y1, x2, y2): a greater number always lies further out.


@compiled()
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    width, height = min(a[0], b[0]) + min(a[2], b[2]), min(a[1], b[1]) + min(a[3], b[3])
    return max(width, 0.0) * max(height, 0.0)


@compiled()
def _holder(box: np.ndarray, inner: np.ndarray) -> int:
    """The first tile in which a box is not cut."""
    for tile in range(len(inner) - 1):
        left, top, right, bottom = inner[tile]
        if box[0] <= left and box[1] <= top and box[2] <= right and box[3] <= bottom:
            return tile
    return NONE


@compiled(error_model="numpy")
def _partner(box: np.ndarray, label: int, known: np.ndarray, limits: np.ndarray, record: tuple) -> int:
    """The best box that agrees with one seen within `known`, and leaves that on a side which lies past `limits`."""
    boxes, labels, merits, seen, helpers, starts = record
    best, best_merit = NONE, 0.0
    for window in range(len(seen)):
        own_area = _shared_area(box, seen[window])
        for place in range(starts[window], starts[window + 1] if own_area > 0 else 0):
            other, goes_on = helpers[place], False
            for side in range(4):
                if box[side] > limits[side] and boxes[other, side] > known[side]:
                    goes_on = True
            if goes_on and labels[other] == label:
                shared = _shared_area(box, boxes[other])
                agreement = shared / (own_area + _shared_area(boxes[other], known) - shared)
                if agreement > AGREEMENT and agreement * merits[other] > best_merit:
                    best, best_merit = other, agreement * merits[other]
    return best


@compiled()
def _mend(
    rows: np.ndarray,
    record: tuple,
    passes: np.ndarray,
    inner: np.ndarray,
    mended: np.ndarray,
    held_by: np.ndarray,
    partners: np.ndarray,
) -> None:
    """Fills in the last three."""
    boxes, labels, _, seen, _, _ = record
    for row in rows:
        box, known, limits = mended[row], seen[passes[row]].copy(), inner[passes[row]].copy()
        held_by[row] = _holder(box, inner)
        while held_by[row] == NONE:  # each turn takes a side further out, so it ends
            other = _partner(box, labels[row], known, limits, record)
            if other == NONE:
                break
            for side in range(4):
                if box[side] > limits[side] and boxes[other, side] > known[side]:
                    box[side], partners[row, side] = boxes[other, side], other
                    known[side], limits[side] = max(seen[passes[other], side], box[side]), inner[passes[other], side]
