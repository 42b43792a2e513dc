"""A point and its four distances, on the photo."""

import numpy as np

from detviz.ops.assignment import centerness, side_distances
from detviz.ops.boxes import centres, sizes
from detviz.pipeline.dense import DenseOutput
from detviz.ui import theme
from detviz.ui.stages.points.description import distances
from detviz.ui.widgets.sketch import Sketch

_SHORTEST_NAMED = 36  # screen pixels: on a shorter arrow, the tag would hide the object


def place_of(dense: DenseOutput, points: np.ndarray | slice | int) -> np.ndarray:
    """In photo pixels."""
    return dense.transform.to_photo(centres(dense.grid.input_boxes[points]))


def predicted_box(dense: DenseOutput, point: int) -> np.ndarray:
    """In input pixels, and not clipped."""
    return dense.coder.decode(dense.offsets[point], dense.grid.input_boxes[point])


def draw_centerness(sketch: Sketch, dense: DenseOutput, input_box: np.ndarray) -> None:
    """It is the same picture in every box."""
    shares = (np.arange(64) + 0.5) / 64
    values = centerness(side_distances(np.stack(np.meshgrid(shares, shares), axis=-1), np.array([0, 0, 1, 1])))
    if (sizes(box := dense.transform.to_photo(input_box)) > 0).all():
        sketch.heat(values, box, "true centerness", (0, 1), 0.75)


def draw_distances(sketch: Sketch, dense: DenseOutput, point: int, input_box: np.ndarray, ink: theme.Ink) -> None:
    place, box = place_of(dense, point), dense.transform.to_photo(input_box)
    sketch.boxes(box, ink, 1.5, 0.9)
    for side, (name, length) in enumerate(zip("LTRB", distances(dense, point, input_box), strict=True)):
        end = place.copy()
        end[side % 2] = box[side]
        sketch.arrow(place, end, ink)
        if np.abs(end - place).max() * sketch.scale > _SHORTEST_NAMED:
            sketch.label((place + 2 * end) / 3 - [0, 3 / sketch.scale], f"{name} {length:.0f}", ink, first=True)
    sketch.dots(place, ink, 8)
