"""One box cut from one channel of a feature map, drawn as RoIAlign sees it and as RoIPool does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from detviz.ops.boxes import area
from detviz.ops.roi import Aligned, Pooled
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.sketch import Sketch

_CELLS = theme.Ink("", "#000000")
_BOX = theme.SELECTED.named("box")
_BINS = theme.CANDIDATE.named("bins")
_SAMPLE = theme.Ink("sample", "#ffffff")
_NEIGHBOUR = theme.POSITIVE.named("neighbour")
_ERROR = theme.IGNORED.named("rounding")


@dataclass(frozen=True, eq=False)
class Cut:
    """`scale` is cells per input pixel. A cell is drawn as a square round the point where its value lies."""

    transform: ImageTransform
    scale: float
    box: np.ndarray
    values: np.ndarray
    aligned: Aligned
    pooled: Pooled

    @property
    def cell_box(self) -> np.ndarray:
        return self.transform.to_input(self.box) * self.scale

    @property
    def cell_size(self) -> np.ndarray:
        """In photo pixels."""
        return self.transform.lengths_to_photo(np.ones(2) / self.scale)

    def to_photo(self, cell_coordinates: np.ndarray) -> np.ndarray:
        return self.transform.to_photo(np.asarray(cell_coordinates) / self.scale)

    def sample_points(self) -> np.ndarray:
        """Rows × columns × 2, in photo pixels."""
        return self.to_photo(np.stack(np.meshgrid(self.aligned.x.points, self.aligned.y.points), axis=-1))

    def neighbours(self, row: int, column: int) -> list[tuple[int, int, float, float]]:
        """(x, y, weight along x, weight along y) of the four cells round a sample."""
        x, y = self.aligned.x, self.aligned.y
        return [
            (x.cells[column, i], y.cells[row, j], x.weights[column, i], y.weights[row, j])
            for j in (0, 1)
            for i in (0, 1)
        ]

    @cached_property
    def span(self) -> tuple[float, float]:
        """The range of values in and round the box, which both maps and both outputs are coloured by."""
        x, y = self.aligned.x.cells, self.aligned.y.cells
        near = self.values[max(0, y.min() - 1) : y.max() + 2, max(0, x.min() - 1) : x.max() + 2]
        return float(near.min()), float(near.max())


class Owner(Protocol):
    cut: Cut | None
    sample: tuple[int, int]
    method: str

    def bounds(self) -> np.ndarray | None: ...
    def click(self, point: np.ndarray, shift: bool) -> None: ...
    def grab(self, point: np.ndarray, shift: bool) -> bool: ...
    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None: ...


class _CutScene(Scene):
    dim = 0.55

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.bounds, self.click, self.grab, self.drag = owner.bounds, owner.click, owner.grab, owner.drag  # type: ignore[method-assign]

    def _draw_map(self, sketch: Sketch, cut: Cut, title: str, method: str) -> None:
        rows, columns = cut.values.shape
        sketch.heat(cut.values, cut.to_photo(np.array([0, 0, columns, rows]) - 0.5), "", cut.span, 0.62)
        if cut.cell_size[0] * sketch.scale >= 6:
            self._grid(sketch, cut, np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, _CELLS, 0.3)
        sketch.captions.title = (
            f"{title} · {'what this model does' if self.owner.method == method else 'for comparison'}"
        )

    def _grid(self, sketch: Sketch, cut: Cut, xs: np.ndarray, ys: np.ndarray, ink: theme.Ink, opacity: float) -> None:
        (across, down), (left, top) = cut.cell_size, cut.to_photo(np.zeros(2))
        sketch.grid(left + xs * across, top + ys * down, ink, 1, opacity)


class AlignScene(_CutScene):
    def draw(self, sketch: Sketch) -> None:
        if (cut := self.owner.cut) is None:
            return
        self._draw_map(sketch, cut, "RoIAlign", "align")
        sketch.boxes(cut.box, _BOX)
        self._grid(sketch, cut, cut.aligned.x.edges, cut.aligned.y.edges, _BINS, 1)
        points = cut.sample_points()
        spacing = float(np.ptp(points, axis=(0, 1)).min()) * sketch.scale / max(points.shape[:2])
        sketch.dots(points, _SAMPLE, float(np.clip(spacing / 4, 2, 6)))
        point = points[self.owner.sample]
        for x, y, along_x, along_y in cut.neighbours(*self.owner.sample):
            centre = cut.to_photo(np.array([x, y]))
            sketch.lines(np.concatenate([point, centre]), _NEIGHBOUR.named(""), 2)
            sketch.dots(centre, _NEIGHBOUR, 5 + 6 * along_x * along_y)
        sketch.dots(point, theme.SELECTED.named(""), 8)


class PoolScene(_CutScene):
    def draw(self, sketch: Sketch) -> None:
        if (cut := self.owner.cut) is None:
            return
        self._draw_map(sketch, cut, "RoIPool", "pool")
        bins = np.empty((len(cut.pooled.y), len(cut.pooled.x), 4))
        bins[..., 0::2], bins[..., 1::2] = cut.pooled.x, cut.pooled.y[:, None]
        has_cells = area(bins) > 0
        sketch.boxes(cut.box, _BOX)
        sketch.boxes(cut.to_photo(bins[has_cells] - 0.5), _BINS, 1)
        sketch.dots(cut.to_photo(cut.pooled.winners[has_cells]), _SAMPLE.named("maximum"), 4)
        rounded = cut.to_photo(cut.pooled.rounded)
        sketch.boxes(rounded, _ERROR.named("rounded box", dashed=True), 1.5)
        for corner in (slice(0, 2), slice(2, 4)):
            sketch.arrow(cut.box[corner], rounded[corner], _ERROR.named(""))
        worst = np.abs(rounded - cut.box).max()
        sketch.label(rounded[2:], f"off by up to {worst:.1f} px", _ERROR)
