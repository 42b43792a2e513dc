"""Toys on a small feature map: interpolation, RoIPool, RoIAlign, anchors and centerness."""

from typing import Any

import numpy as np

from detviz.ops.assignment import IGNORED, IouRule, centerness, side_distances
from detviz.ops.boxes import centres, iou, sizes
from detviz.ops.roi import Aligned, Pooled, roi_align, roi_pool
from detviz.ui import theme
from detviz.ui.lessons.toys.base import FAINT, RULING, Toy, short, write
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula, Term, frac, sqrt, words
from detviz.ui.widgets.sketch import Sketch

ROWS, COLUMNS = 5, 6
_VALUES = np.array(
    [[1.0, 3, 2, 0, 1, 2], [0, 2, 6, 1, 3, 4], [8, 1, 4, 9, 2, 0], [3, 7, 2, 5, 1, 6], [2, 0, 3, 8, 4, 1]]
)
_BINS = 2
_SAMPLE = theme.Ink("sample", "#ffffff")


class InterpolationToy(Toy):
    """Cells (6, 5) to (7, 6). Each is drawn as a square round the point at which its value lies."""

    size, snap, hint = (2, 2), 0.1, "Drag the point"
    FIRST, VALUES = np.array([6, 5]), np.array([[10.0, 20], [30, 40]])

    def __init__(self) -> None:
        super().__init__()
        self.points, self.limits = np.array([[1.0, 1.3]]), np.array([0.5, 0.5, 1.5, 1.5])

    def bounds(self) -> np.ndarray:
        return np.array([-0.12, -0.12, 2.03, 2.03])

    def _sampled(self) -> tuple[np.ndarray, float]:
        """The 2×2 weights and the value, as RoIAlign gets them for one bin of one sample round the point."""
        box = np.concatenate([self.points[0] - 1, self.points[0]])
        weights = roi_align(np.eye(4).reshape(4, 2, 2), box, 1, 1).output.reshape(2, 2)
        return weights, float(roi_align(self.VALUES, box, 1, 1).output[0, 0])

    def facts(self) -> dict[str, Any]:
        (weights, value), (x, y) = self._sampled(), self.points[0] - 0.5 + self.FIRST
        listed = ", ".join(map(short, weights.ravel()))
        last = {"last_weight": weights[1, 1], "last_x": weights[:, 1].sum(), "last_y": weights[1].sum()}
        return last | {"x": x, "y": y, "weights": listed, "value": value}

    def formula(self) -> Formula:
        weights, value = self._sampled()
        lines = [r"w_i = \max(0, 1 - |x - x_i|) \cdot \max(0, 1 - |y - y_i|)"]
        pairs = zip(weights.flat, self.VALUES.flat, strict=True)
        total = " + ".join(rf"{weight:.2f} \cdot {each:g}" for weight, each in pairs) + f" = {value:.1f}"
        return Formula(lines if self.is_veiled else [*lines, total])

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch, (6, 5), of_cells=True)
        (weights, _), point = self._sampled(), self.points[0]
        for (row, column), value in np.ndenumerate(self.VALUES):
            at, outward = np.array([column, row]) + 0.5, 2 * row - 1
            if not self.is_veiled:
                sketch.boxes(
                    np.concatenate([at - 0.5, at + 0.5]), theme.CANDIDATE.named(""), 0, 1, 0.6 * weights[row, column]
                )
                write(sketch, at + np.array([0, 0.32 * outward]), f"weight {weights[row, column]:.2f}", size=15)
            sketch.lines(np.concatenate([at, point]), RULING, 1, 0.4)
            sketch.dots(at, theme.CANDIDATE.named("a cell's value"), 10)
            write(sketch, at + np.array([0, 0.15 * outward]), short(value), size=24, bold=True)
        sketch.dots(point, theme.SELECTED.named("the point"), 14)
        sketch.label(point, "({:.1f}, {:.1f})".format(*point - 0.5 + self.FIRST), theme.SELECTED, first=True)


class _CutToy(Toy):
    """A region on the map, and its 2×2 output beside it. The paper is half a square off the map's own coordinates."""

    size, snap, has_textbook = (COLUMNS, ROWS), 0.1, True

    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array([[0.7, 1.4, 4.6, 3.4]]) + 0.5
        self.limits = np.array([0.5, 0.5, COLUMNS - 0.5, ROWS - 0.5])

    def bounds(self) -> np.ndarray:
        return np.array([-0.3, -0.3, COLUMNS + 2.7, ROWS + 0.05])

    @property
    def region(self) -> np.ndarray:
        return (self.boxes[0] - 0.5).round(6)

    def draw_map(self, sketch: Sketch, output: np.ndarray, winners: Any = ()) -> None:
        for (row, column), value in np.ndenumerate(_VALUES):
            wins = [column, row] in winners
            write(sketch, (column + 0.5, row + 0.5), short(value), theme.HIT.colour if wins else FAINT, 22, wins)
        self.draw_box(
            sketch,
            self.boxes[0],
            "",
            theme.SELECTED.named("region"),
            0,
        )
        corner = np.array([COLUMNS + 0.6, 1.5])
        sketch.boxes(np.concatenate([corner, corner + _BINS]), theme.Ink("", "#1e232e"), 0, fill=1)
        sketch.grid(corner[0] + np.arange(_BINS + 1), corner[1] + np.arange(_BINS + 1), theme.HIT.named(""), 2)
        write(sketch, corner + np.array([1, -0.25]), "output", theme.colours().muted)
        for (row, column), value in np.ndenumerate(output):
            text = "?" if self.is_veiled else short(value, 2)
            write(sketch, corner + np.array([column, row]) + 0.5, text, theme.HIT.colour, 22, True)


class PoolToy(_CutToy):
    def _pooled(self) -> Pooled:
        return roi_pool(_VALUES, self.region, _BINS, self.textbook)

    def facts(self) -> dict[str, Any]:
        pooled = self._pooled()
        (left, right), (top, bottom) = pooled.x[1], pooled.y[1]
        cells = _VALUES[top:bottom, left:right]
        widths = " + ".join(str(stop - start) for start, stop in pooled.x)
        rounded = "({}, {})–({}, {})".format(*pooled.rounded)
        return {"last": int(pooled.output[1, 1]), "last_mean": cells.mean(), "last_sum": int(cells.sum())} | {
            "widths": widths,
            "rounded": rounded,
            "snap": np.abs(pooled.rounded - self.region).max(),
        }

    def formula(self) -> Formula:
        pooled = self._pooled()
        lines = [r"({:g}, {:g}, {:g}, {:g}) \to ({}, {}, {}, {})".format(*self.region, *pooled.rounded)]
        (left, right), (top, bottom) = pooled.x[1], pooled.y[1]
        cells = Term("the bottom right bin", theme.HIT, np.array([left, top, right, bottom]))
        listed = ", ".join(map(short, _VALUES[top:bottom, left:right].ravel()))
        lines += [] if self.is_veiled else [rf"\max({cells(listed)}) = {pooled.output[1, 1]:g}"]
        return Formula(lines, [cells], "RoIPool, " + ("as in the textbook" if self.textbook else "as in torchvision"))

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch, of_cells=True)
        pooled, inset = self._pooled(), np.array([1, 1, -1, -1]) * 3 / sketch.scale
        bins = np.array([[left, top, right, bottom] for top, bottom in pooled.y for left, right in pooled.x])
        sketch.boxes(bins + inset, theme.CANDIDATE.named("bin"), 2, fill=0.13)
        self.draw_map(sketch, pooled.output, () if self.is_veiled else pooled.winners.reshape(-1, 2).tolist())


class AlignToy(_CutToy):
    def _aligned(self) -> Aligned:
        return roi_align(_VALUES, self.region, _BINS, 2, maximum=self.textbook)

    def facts(self) -> dict[str, Any]:
        return {"bin_width": np.diff(self._aligned().x.edges)[0], "first": self._aligned().output[0, 0]}

    def formula(self) -> Formula:
        aligned = self._aligned()
        places = np.stack(np.meshgrid(aligned.x.points[:2], aligned.y.points[:2]), axis=-1).reshape(-1, 2) + 0.5
        samples = Term("the first bin's samples", None, places)
        listed = ", ".join(f"{value:.3f}" for value in aligned.samples[:2, :2].flat)
        line = f"{words('max' if self.textbook else 'mean')}({samples(listed)}) = {aligned.output[0, 0]:.2f}"
        return Formula(
            [r"({:g}, {:g}, {:g}, {:g})".format(*self.region) + words(" stays as it is"), line],
            [samples],
            "RoIAlign, " + ("as in the textbook" if self.textbook else "as in torchvision"),
        )

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch, of_cells=True)
        aligned = self._aligned()
        sketch.grid(aligned.x.edges + 0.5, aligned.y.edges + 0.5, theme.CANDIDATE.named("bin"), 2)
        self.draw_map(sketch, aligned.output)
        sketch.dots(np.stack(np.meshgrid(aligned.x.points, aligned.y.points), axis=-1) + 0.5, _SAMPLE, 7)


class AnchorToy(Toy):
    size, snap, hint = (COLUMNS, ROWS), 0.5, "Drag the dot to another cell, or drag the object"
    _SHAPES = np.array([[side * wide, side / wide] for side in (2, 1, 3) for wide in (1, 2**0.5, 2**-0.5)])
    _RULE = IouRule(0.3, 0.7)

    def __init__(self) -> None:
        super().__init__()
        self.boxes, self.points = np.array([[2.0, 2, 5, 3.5]]), np.array([[3.5, 2.5]])
        self.count = self.add_slider(Slider("Anchors k", "How many anchors each cell holds", 1, 9, 3, 0))

    def _anchors(self) -> np.ndarray:
        """rows×columns×k×4"""
        middles = np.indices((ROWS, COLUMNS))[::-1].transpose(1, 2, 0)[:, :, None] + 0.5
        half = self._SHAPES[: int(self.count.value)] / 2
        return np.concatenate([middles - half, middles + half], axis=-1)

    def _assignment(self) -> np.ndarray:
        return self._RULE.assign(self._anchors().reshape(-1, 4), self.boxes).reshape(ROWS, COLUMNS, -1)

    def facts(self) -> dict[str, Any]:
        k = int(self.count.value)
        counts = {"anchors": k * ROWS * COLUMNS, "scores": 2 * k * ROWS * COLUMNS, "offsets": 4 * k * ROWS * COLUMNS}
        return counts | {"k": k, "positives": np.count_nonzero(self._assignment() >= 0)}

    def formula(self) -> Formula:
        k, lines = int(self.count.value), []
        for name, factor in (("anchors", 1), ("scores", 2), ("offsets", 4))[: 1 if self.is_veiled else 3]:
            symbols = rf"{factor if factor > 1 else ''}k \times H \times W"
            lines.append(rf"{words(name + ': ')}\; {symbols} = {factor * k} \times 5 \times 6 = {factor * k * 30}")
        return Formula(lines)

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch, of_cells=True)
        anchors, assignment = self._anchors(), self._assignment()
        column, row = np.minimum(self.points[0].astype(int), [COLUMNS - 1, ROWS - 1])
        sketch.dots(centres(anchors[:, :, 0]), theme.SUPPRESSED.named(""), 4)
        self.draw_box(sketch, self.boxes[0], "object", theme.TRUTH.named(""))
        for anchor, label in zip(anchors[row, column], assignment[row, column], strict=True):
            ink = theme.POSITIVE if label >= 0 else theme.IGNORED if label == IGNORED else theme.NEGATIVE
            sketch.boxes(anchor, ink, 2.5)
            sketch.label(anchor, f"IoU {iou(anchor, self.boxes[0]):.2f}", ink)
        sketch.dots(np.array([column, row]) + 0.5, theme.SELECTED.named("the cell"), 13)


class CenternessToy(Toy):
    size, snap, hint = (COLUMNS, ROWS), 1, "Drag the point to another cell, or drag the box"

    def __init__(self) -> None:
        super().__init__()
        self.boxes, self.points = np.array([[0.5, 0.5, 5.5, 4.5]]), np.array([[1.5, 2.5]])
        self.limits = np.array([0.5, 0.5, COLUMNS - 0.5, ROWS - 0.5])

    def _at(self, point: np.ndarray) -> float | None:
        """None for a point that is not inside the box."""
        distances = side_distances(point, self.boxes[0])
        return float(centerness(distances)) if distances.min() > 0 else None

    def facts(self) -> dict[str, Any]:
        left, top, right, bottom = side_distances(self.points[0], self.boxes[0]).astype(int).tolist()
        value = self._at(self.points[0]) or 0.0
        return {"left": left, "top": top, "right": right, "bottom": bottom, "centerness": value, "squared": value**2}

    def formula(self) -> Formula:
        symbols = sqrt(frac(r"\min(L, R)", r"\max(L, R)") + r" \cdot " + frac(r"\min(T, B)", r"\max(T, B)"))
        line, value = f"{words('centerness')} = {symbols}", self._at(self.points[0])
        if self.is_veiled or value is None:
            return Formula([line], note="" if value else "This point is not inside the box, so it is background.")
        pairs = side_distances(self.points[0], self.boxes[0]).reshape(2, 2).T
        numbers = r" \cdot ".join(frac(short(pair.min()), short(pair.max())) for pair in pairs)
        return Formula([f"{line} = {sqrt(numbers)} = {value:.2f}"])

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch, of_cells=True)
        box, point = self.boxes[0], self.points[0]
        for row, column in np.ndindex(ROWS, COLUMNS):
            at = np.array([column, row]) + 0.5
            if (value := self._at(at)) and not self.is_veiled:
                sketch.boxes(np.concatenate([at - 0.5, at + 0.5]), theme.POSITIVE.named(""), 0, fill=0.55 * value**2)
                write(sketch, at + np.array([0.25, 0.33]), f"{value:.2f}", size=12)
            sketch.dots(at, theme.POSITIVE.named("inside: positive") if value else theme.NEGATIVE, 6)
        self.draw_box(sketch, box, "object: {:g}×{:g}".format(*sizes(box)), theme.TRUTH.named(""), 0)
        for side, distance in enumerate(side_distances(point, box) if self._at(point) else ()):
            end = np.where(np.arange(2) == side % 2, box[side], point)
            sketch.arrow(point, end, theme.SELECTED.named(""))
            sketch.label((point + end) / 2, f"{'LTRB'[side]} = {distance:g}", theme.SELECTED, first=True)
        sketch.dots(point, theme.SELECTED.named("the point"), 13)
