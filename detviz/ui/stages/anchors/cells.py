"""A level's cells on the photo, and a cell whose anchors can be seen whole."""

from dataclasses import dataclass

import numpy as np

from detviz.ops.boxes import centres, sizes
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.sketch import Sketch

_LINES = theme.Ink("", "#ffffff")
_OVERHANG = 0.03  # of the photo, which the canvas's margin still shows
_LEAST_LINED, _LEAST_MINIATURE = 9, 20  # a cell's side on screen


def anchors_of_cell(grid: PriorGrid, anchor: int) -> np.ndarray:
    cell = grid.cell(anchor)
    return anchor - cell.slot + np.arange(grid.per_cell[cell.level])


def anchor_in_view(grid: PriorGrid, transform: ImageTransform, wanted: int) -> int:
    """`wanted` if all its cell's anchors lie on the photo; else the nearest such, on its level or a finer one."""
    photo = transform.to_input(np.array([0, 0, *transform.photo]))
    room = photo + _OVERHANG * np.concatenate([-sizes(photo), sizes(photo)])
    cell, spot = grid.cell(wanted), centres(grid.input_boxes[wanted])
    for level in range(cell.level, -1, -1):
        boxes = grid.as_map(grid.input_boxes, level).reshape(-1, grid.per_cell[level], 4)
        inside = ((boxes[..., :2] >= room[:2]) & (boxes[..., 2:] <= room[2:])).all(axis=(1, 2))
        if len(cells := np.flatnonzero(inside)):
            nearest = cells[np.linalg.norm(centres(boxes[cells, 0]) - spot, axis=1).argmin()]
            return int(grid.starts[level] + nearest * grid.per_cell[level] + min(cell.slot, grid.per_cell[level] - 1))
    return wanted


@dataclass(frozen=True)
class Lattice:
    """With `miniatures`, every cell holds its anchors, shrunk: at full size they would hide the photo."""

    grid: PriorGrid
    transform: ImageTransform
    level: int
    miniatures: bool

    def __call__(self, sketch: Sketch) -> None:
        level, to_photo = self.grid.levels[self.level], self.transform.to_photo
        (rows, columns), (x1, y1, x2, y2) = level.shape, to_photo(level.centred_extent)
        side = (x2 - x1) / columns * sketch.scale
        with clipped(sketch, np.array([0, 0, *self.transform.photo])):
            if side >= _LEAST_LINED:
                sketch.grid(np.linspace(x1, x2, columns + 1), np.linspace(y1, y2, rows + 1), _LINES, 1, 0.16)
        if not self.miniatures:
            return
        boxes = self.grid.input_boxes[self.grid.span(self.level)]
        if side < _LEAST_MINIATURE:
            spots = to_photo(centres(boxes[:: self.grid.per_cell[self.level]]))
            sketch.dots(spots, theme.CANDIDATE, max(1.0, float(side) / 4), 0.8)
            return
        middles = np.tile(centres(boxes), 2)
        shrunk = middles + (boxes - middles) * 0.8 * min(level.stride) / sizes(boxes).max()
        sketch.crowd(to_photo(shrunk), theme.CANDIDATE, 0.55)
