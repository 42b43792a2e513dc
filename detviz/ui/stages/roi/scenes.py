"""A cut over the map's numbered cells, step by step: as RoIPool makes it, and as RoIAlign does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor

from detviz.ops.boxes import sizes
from detviz.pipeline.level import Level
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.stages.roi.cut import Cut, CutStep, decimals_for, shaded
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.sketch import Sketch

NEIGHBOURS = theme.CANDIDATE, theme.POSITIVE, theme.IGNORED, theme.SUPPRESSED
"""The inks of a sample's four cells."""
BINS = theme.CANDIDATE.named("bins")
_CELLS = theme.Ink("", "#000000")
_BOX = theme.SELECTED.named("region")
_SAMPLE = theme.Ink("sample", "#ffffff")
_SNAPPED = theme.CANDIDATE.named("the cells taken")
_CENTRED = Qt.AlignmentFlag.AlignCenter
_LEAST_NUMBERED, _LEAST_DOTTED = 22, 42  # a cell's side on screen


@dataclass(frozen=True)
class Cells:
    """One channel of a map, round a box. Each cell shows its value where there is room."""

    level: Level
    channel: int
    values: np.ndarray = field(compare=False)
    transform: ImageTransform
    scale: float
    span: tuple[float, float]
    window: tuple[int, ...]
    """The first column and row, and those past the last."""
    shows_photo: bool

    def __call__(self, sketch: Sketch) -> None:
        origin, side = self.transform.to_photo(np.zeros(2)), self.transform.lengths_to_photo(np.ones(2) / self.scale)
        corner, step = sketch.to_screen(origin), side * sketch.scale
        x1, y1, x2, y2 = self.window
        if not self.shows_photo:
            sketch.painter.fillRect(sketch.screen, QColor(theme.colours().backdrop))
        xs, ys = (
            origin[axis] + (np.arange(*ends) - 0.5) * side[axis]
            for axis, ends in enumerate([(x1, x2 + 1), (y1, y2 + 1)])
        )
        seen = self.values[y1:y2, x1:x2]
        sketch.picture(
            shaded(seen, self.span, 0.55 if self.shows_photo else 1), np.array([xs[0], ys[0], xs[-1], ys[-1]])
        )
        if step.min() >= 6:
            sketch.grid(xs, ys, _CELLS, 1, 0.5)
        if step.min() < _LEAST_NUMBERED:
            return
        painter, places, is_dotted = sketch.painter, decimals_for(self.span), step.min() >= _LEAST_DOTTED
        painter.setFont(theme.font(11))
        painter.setPen(QColor("white" if self.shows_photo else theme.colours().muted))
        left, bottom = sketch.to_screen(np.array([xs[0], ys[-1]]))
        for column in range(x1, x2):
            painter.drawText(QRectF(corner[0] + column * step[0] - 15, bottom + 1, 30, 14), _CENTRED, str(column))
        for row in range(y1, y2):
            painter.drawText(QRectF(left - 24, corner[1] + row * step[1] - 7, 24, 14), _CENTRED, str(row))
        painter.setFont(theme.font(int(np.clip(step.min() / 3, 9, 14))))
        painter.setPen(QColor(255, 255, 255, 225))
        (left, top), (width, height) = (corner + (np.array([x1, y1]) - 0.5) * step).tolist(), step.tolist()
        for row, values in enumerate(seen.tolist()):
            for column, value in enumerate(values):
                room = QRectF(left + column * width, top + row * height, width, height * (0.62 if is_dotted else 1))
                painter.drawText(room, _CENTRED, f"{value:z.{places}f}")
        if is_dotted:
            centres = np.stack(np.meshgrid(xs[:-1], ys[:-1]), axis=-1) + side / 2
            sketch.dots(centres, _SAMPLE, 2, 0.5)


class Owner(Protocol):
    cut: Cut | None
    cells: Cells | None
    sample: tuple[int, int]

    @property
    def step(self) -> CutStep: ...
    def title_of(self, method: str) -> str: ...
    def bounds(self) -> np.ndarray | None: ...
    def click(self, point: np.ndarray, shift: bool) -> None: ...
    def grab(self, point: np.ndarray, shift: bool) -> bool: ...
    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None: ...


class _CutScene(Scene):
    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.bounds, self.click, self.grab, self.drag = owner.bounds, owner.click, owner.grab, owner.drag  # type: ignore[method-assign]

    def scenery(self) -> Callable[[Sketch], None] | None:
        return self.owner.cells


class PoolScene(_CutScene):
    def scenery(self) -> Callable[[Sketch], None] | None:
        return None if self.owner.step is CutStep.PROJECT else self.owner.cells

    def draw(self, sketch: Sketch) -> None:
        if (cut := self.owner.cut) is None:
            return
        step = self.owner.step
        sketch.captions.title = self.owner.title_of("pool") if step else "The region on the photo"
        if step <= CutStep.SNAP:
            sketch.boxes(cut.box, _BOX)
        if step is CutStep.SNAP:
            sketch.boxes(cut.to_photo(cut.pooled.rounded + np.array([-0.5, -0.5, 0.5, 0.5])), _SNAPPED, fill=0.14)
            for corner in ([0, 1], [2, 1], [0, 3], [2, 3]):
                sketch.arrow(cut.box[corner], cut.to_photo(cut.pooled.rounded[corner]), _BOX.named(""))
        elif step:
            self._draw_bins(sketch, cut)

    def _draw_bins(self, sketch: Sketch, cut: Cut) -> None:
        """A line starts each bin. Bins may overlap, so their whole spans are drawn along the edges."""
        pooled, chosen = cut.pooled, cut.bin_of(self.owner.sample)
        x, y = (np.append(spans[:, 0], spans[-1, 1]) - 0.5 for spans in (pooled.x, pooled.y))
        xs, ys = cut.to_photo(np.stack([x, y], axis=1)).T
        sketch.grid(xs, ys, BINS, 2 if cut.bins <= 3 else 1)
        for number in range(cut.bins):
            (x1, y1, x2, y2), gap = cut.pooled_bin(number, number), 2 / sketch.scale
            away = (6 + 6 * (number % 2)) / sketch.scale
            spans = [
                [x1 + gap, ys[0] - away, x2 - gap, ys[0] - away],
                [xs[-1] + away, y1 + gap, xs[-1] + away, y2 - gap],
            ]
            for span, is_chosen in zip(spans, (number == chosen[1], number == chosen[0]), strict=True):
                sketch.lines(np.array(span), (theme.SELECTED if is_chosen else BINS).named(""), 3)
        sketch.boxes(cut.pooled_bin(*chosen), theme.SELECTED.named("one bin"), 1.5, fill=0.14)
        if self.owner.step >= CutStep.VALUES:
            has_cells = (np.diff(pooled.y) > 0) & (np.diff(pooled.x) > 0).T
            winners = np.tile(pooled.winners[has_cells], 2) + np.array([-0.42, -0.42, 0.42, 0.42])
            sketch.boxes(cut.to_photo(winners), _SAMPLE.named("a bin's maximum"), 2 if cut.bins <= 3 else 1)


class AlignScene(_CutScene):
    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.0 if self.owner.step else 0.45

    def draw(self, sketch: Sketch) -> None:
        if (cut := self.owner.cut) is None:
            return
        step, sample, cells = self.owner.step, self.owner.sample, self.owner.cells
        if not step:
            assert cells is not None
            sketch.captions.title = f"The same on {cells.level.name}, channel {cells.channel}"
            sketch.boxes(cut.box, _BOX)
            return
        sketch.captions.title = self.owner.title_of("align")
        xs, ys = cut.to_photo(np.stack([cut.aligned.x.edges, cut.aligned.y.edges], axis=1)).T
        sketch.grid(xs, ys, BINS, 2 if cut.bins <= 3 else 1)
        if step is CutStep.SNAP:
            sketch.boxes(cut.box, _BOX)
            return
        sketch.boxes(cut.aligned_bin(*cut.bin_of(sample)), theme.SELECTED.named("one bin"), 1.5, fill=0.14)
        points = cut.sample_points()
        spacing = float(sizes(cut.box).min()) * sketch.scale / max(points.shape[:2])
        sketch.dots(points, _SAMPLE, float(np.clip(spacing / 5, 2, 7)))
        if step >= CutStep.VALUES:
            for each, ink in zip(cut.neighbours(*sample), NEIGHBOURS, strict=True):
                place = np.array([each.x, each.y])
                sketch.lines(
                    np.concatenate([points[sample], cut.to_photo(place)]), ink.named(""), 1 + 4 * each.weight, 0.8
                )
                sketch.boxes(cut.to_photo(np.tile(place, 2) + np.array([-0.44, -0.44, 0.44, 0.44])), ink.named(""), 1.5)
            sketch.dots(points[sample], theme.SELECTED.named(""), 9)
