"""One cell's receptive field on the photo, and how a layer makes it of the fields before."""

import numpy as np

from detviz.ops.boxes import centres
from detviz.pipeline.layers import Layer
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term
from detviz.ui.widgets.sketch import Sketch

_FIELD = theme.SELECTED.named("its field")
_READ = theme.CANDIDATE.named("the cells that it reads")
_BEFORE = theme.CANDIDATE.named("two of their fields")


def field_at(layer: Layer, input_point: np.ndarray) -> np.ndarray:
    """Of the layer's cell that is nearest to a point, in input pixels."""
    cell = np.round((input_point - layer.gives.start) / layer.gives.stride)
    return layer.gives.box(np.clip(cell, 0, np.array(layer.shape[:0:-1]) - 1))


def _read(layer: Layer, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the cells under the window, and the fields of its first and its last."""
    steps = (np.arange(layer.kernel) - (layer.kernel - 1) / 2) * layer.dilation * layer.reads.stride
    points = centres(field) + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return points, np.tile(points[[0, -1]], 2) + layer.reads.size / 2 * np.array([-1, -1, 1, 1])


def draw_field(sketch: Sketch, layer: Layer, field: np.ndarray, transform: ImageTransform) -> None:
    (points, before), box = _read(layer, field), transform.to_photo(field)
    sketch.spotlight(box, _FIELD, np.array([0, 0, *transform.photo]))
    sketch.boxes(transform.to_photo(before), _BEFORE, 1.5)
    sketch.tagged(box, f"{layer.gives.size}×{layer.gives.size} px", _FIELD, 2.5)
    spacing = transform.lengths_to_photo(np.full(2, layer.reads.stride)).min() * sketch.scale
    sketch.dots(transform.to_photo(points), _READ, float(np.clip(spacing / 2.5, 2, 7)))


def field_formula(layer: Layer, field: np.ndarray, transform: ImageTransform) -> Formula:
    points, before = map(transform.to_photo, _read(layer, field))
    new = Term("the field after this layer, in input pixels", theme.SELECTED, transform.to_photo(field))
    old = Term("the field of each cell that it reads", theme.CANDIDATE, before)
    k = Term("the side of the layer's window, in cells", None, points)
    s = Term("the stride of the map that it reads", None, points[:2])
    span = (layer.kernel - 1) * layer.dilation + 1
    lines = [
        rf"{new('r')} = {old('r_0')} + ({k('k')} - 1) \cdot {s('s')}",
        rf"= {old(layer.reads.size)} + ({k(span)} - 1) \cdot {s(layer.reads.stride)} = {new(layer.gives.size)}",
    ]
    note = "r₀ is the field so far, k the window, and s the stride so far."
    return Formula(lines, [new, old, k, s], f"After a {layer.title}", note)
