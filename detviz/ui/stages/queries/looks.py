"""Where a query looked, drawn over the photo or over a small crop of it."""

import numpy as np

from detviz.pipeline.queries import Attention, QueryOutput, Sampling
from detviz.ui import theme
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.pictures import glow_image
from detviz.ui.widgets.sketch import Sketch

_SAMPLE = theme.POSITIVE.named("sampled point, its area by weight")
_SIZES = 8  # dots of one size are drawn together


def draw_looks(sketch: Sketch, layer: QueryOutput, query: int, head: int | None, largest_dot: float = 18) -> None:
    looks, transform = layer.looks, layer.transform
    if isinstance(looks, Attention):
        weights = looks.weights(query, head)
        sketch.captions.colour_bar = ("attention, on a √ scale", 0, round(float(weights.max()), 3))
        with clipped(sketch, np.array([0, 0, *transform.photo])):
            extent = transform.to_photo(looks.level.centred_extent)
            sketch.picture(glow_image(np.sqrt(weights / (weights.max() or 1))), extent, smooth=True)
    elif isinstance(looks, Sampling):
        input_points, weights = looks.samples(query, head)
        points, sizes = transform.to_photo(input_points), np.ceil(_SIZES * np.sqrt(weights / weights.max()))
        for size in np.unique(sizes)[::-1]:
            sketch.dots(points[sizes == size], _SAMPLE, max(1.5, largest_dot * size / _SIZES), 0.85)


def share_inside(layer: QueryOutput, query: int, head: int | None) -> float | None:
    """Of a query's attention, the part on cells or points whose centres are in its own box."""
    looks, box = layer.looks, layer.input_boxes(np.array([query]))[0]
    if isinstance(looks, Sampling):
        points, weights = looks.samples(query, head)
    elif isinstance(looks, Attention):
        points = looks.level.to_input(np.indices(looks.level.shape)[::-1].reshape(2, -1).T)
        weights = looks.weights(query, head).ravel()
    else:
        return None
    return float(weights[((box[:2] <= points) & (points <= box[2:])).all(axis=1)].sum())
