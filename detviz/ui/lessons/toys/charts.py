"""Toys that draw a chart: average precision, focal loss, and a distance as a distribution."""

from typing import Any

import numpy as np

from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.matching import HIT, match
from detviz.evaluation.precision import average_precision
from detviz.ops.coding import softmax
from detviz.ops.losses import focal
from detviz.ui import theme
from detviz.ui.lessons.toys.base import FAINT, RULING, Toy, short, write
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula, frac, words, worked
from detviz.ui.widgets.sketch import Sketch


def _polyline(points: np.ndarray) -> np.ndarray:
    return np.hstack([points[:-1], points[1:]])


class PrecisionToy(Toy):
    """Hit, hit, false alarm, duplicate, hit."""

    size, snap = (17, 9), 0.5
    SCORES = np.array([0.9, 0.8, 0.7, 0.6, 0.5])
    OBJECTS = np.array([[0.5, 1, 3.5, 4], [5, 1, 8, 4], [0.5, 5.5, 3.5, 8.5]])
    _ORIGIN, _AXES = np.array([10.4, 7.6]), np.array([6, -6.6])

    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array(
            [[1, 1.5, 3.5, 4.5], [5, 0.5, 8.5, 4], [5.5, 6, 8, 8], [4.5, 1.5, 7.5, 4.5], [1, 5.5, 4, 8]]
        )
        self.limits[2] = 9
        self.player = self.add_player(3, len(self.boxes))

    def _run(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Up to the player's step: whether each is a hit, the recall and precision after each, and the AP."""
        count, objects = self.player.step, len(self.OBJECTS)
        zeros = np.zeros(max(count, objects))
        labels = Labels(
            image_index=zeros[:objects],
            boxes=self.OBJECTS,
            classes=zeros[:objects],
            images=(ImageEntry("toy"),),
            class_names=("object",),
        )
        results = Results(
            image_index=zeros[:count], boxes=self.boxes[:count], classes=zeros[:count], scores=self.SCORES[:count]
        )
        hits = match(labels, results).outcome == HIT
        precisions = hits.cumsum() / np.arange(1, count + 1)
        return hits, hits.cumsum() / objects, precisions, average_precision(precisions[hits], objects, np.zeros(0))

    def facts(self) -> dict[str, Any]:
        hits, recalls, precisions, ap = self._run()
        last = {"recall": recalls[-1], "precision": precisions[-1]} if len(hits) else {"recall": 0, "precision": 0}
        all_points = ", ".join(f"({r:.2f}, {p:.2f})" for r, p in zip(recalls, precisions, strict=True))
        return last | {"hits": int(hits.sum()), "seen": len(hits), "points": all_points, "ap": ap}

    def formula(self) -> Formula | None:
        hits, _, precisions, ap = self._run()
        if not len(hits):
            return None
        count = int(hits.sum())
        lines = [
            f"{words('precision')} = {frac(count, len(hits))}" + rf"\qquad {words('recall')} = {frac(count, 3)}",
        ]
        if count and not self.is_veiled:
            heights = np.maximum.accumulate(precisions[hits][::-1])[::-1]
            lines.append(f"{words('AP')} = {frac(' + '.join(short(each) for each in heights), 3)} = {ap:.2f}")
        return Formula(lines)

    def draw(self, sketch: Sketch) -> None:
        hits, recalls, precisions, _ = self._run()
        sketch.boxes(self.OBJECTS, theme.TRUTH, 2, fill=0.08)
        for row, box in enumerate(self.boxes):
            ink = (
                theme.SUPPRESSED.named("waiting") if row >= len(hits) else theme.HIT if hits[row] else theme.FALSE_ALARM
            )
            if row <= len(hits):
                self.draw_box(sketch, box, f"{row + 1}: score {self.SCORES[row]}", ink, 0.05)

        def place(*point: float) -> np.ndarray:
            return self._ORIGIN + self._AXES * np.array(point)

        thirds = np.arange(4) / 3
        sketch.grid(
            place(0, 0)[0] + self._AXES[0] * thirds, (place(0, 0)[1] + self._AXES[1] * thirds)[::-1], RULING, 1, 0.2
        )
        for share, name in zip(thirds, ("0", "1/3", "2/3", "1"), strict=True):
            write(sketch, place(share, -0.05), name, FAINT, 12)
            write(sketch, place(-0.07, share), name, FAINT, 12)
        write(sketch, place(0.5, -0.13), "recall", FAINT)
        write(sketch, place(0, 1.08), "precision", FAINT)
        heights = np.maximum.accumulate(precisions[hits][::-1])[::-1]
        for third, height in enumerate(() if self.is_veiled else heights):
            strip = np.concatenate([place(third / 3, height), place((third + 1) / 3, 0)])
            sketch.boxes(strip, theme.CANDIDATE.named("the area: AP"), 1, fill=0.25)
        points = self._ORIGIN + self._AXES * np.column_stack([recalls, precisions])
        sketch.lines(_polyline(points), RULING, 2)
        for row, point in enumerate(points):
            sketch.dots(point, theme.HIT if hits[row] else theme.FALSE_ALARM, 11)
            write(sketch, point + np.array([0.3, -0.3]), str(row + 1), bold=True)


class FocalToy(Toy):
    """Many easy negatives against a few hard positives."""

    size, hint = (14, 8), "Move the sliders"
    NEGATIVES, POSITIVES, HARD = 10_000, 10, 0.3
    _ORIGIN, _AXES = np.array([1.0, 7]), np.array([7, -2])

    def __init__(self) -> None:
        super().__init__()
        self.gamma = self.add_slider(Slider("Focus γ", "At 0, focal loss is cross-entropy", 0, 5, 0, 1))
        tip = "The probability that each easy negative gives to the right answer"
        self.easy = self.add_slider(Slider("Easy p", tip, 0.5, 0.99, 0.99))

    def _loss(self, p: Any, gamma: float | None = None) -> Any:
        return focal(np.log(p / (1 - np.asarray(p))), self.gamma.value if gamma is None else gamma)

    def facts(self) -> dict[str, Any]:
        easy, hard = self.NEGATIVES * self._loss(self.easy.value), self.POSITIVES * self._loss(self.HARD)
        each = {"p": self.easy.value, "easy_each": self._loss(self.easy.value), "hard_each": self._loss(self.HARD)}
        return each | {"gamma": self.gamma.value, "easy": easy, "hard": hard, "easy_share": easy / (easy + hard)}

    def formula(self) -> Formula:
        lines, gamma = [words("loss") + r" = -(1 - p)^{\gamma} \ln p"], self.gamma.value
        for count, p in () if self.is_veiled else ((self.NEGATIVES, self.easy.value), (self.POSITIVES, self.HARD)):
            total = count * self._loss(p)
            lines.append(rf"-{count} \cdot {1 - p:.2f}^{{{gamma:.1f}}} \ln {p:.2f} = {total:.2f}")
        return Formula(lines)

    def draw(self, sketch: Sketch) -> None:
        xs, ys = self._ORIGIN[0] + np.linspace(0, 7, 6), np.arange(1.0, 8, 2)
        sketch.grid(xs, ys, RULING, 1, 0.14)
        for x, share in zip(xs, np.linspace(0, 1, 6), strict=True):
            write(sketch, (x, 7.25), short(share), FAINT, 12)
        for loss, y in enumerate(ys[::-1]):
            write(sketch, (0.7, y), str(loss), FAINT, 12)
        write(sketch, (4.5, 7.65), "p, the probability given to the right answer", FAINT, 13)
        write(sketch, (1.9, 0.6), "one example's loss", FAINT, 13)
        ps = np.linspace(0.05, 0.999, 80)
        for gamma, ink in ((0.0, theme.SUPPRESSED.named("cross-entropy")), (None, theme.SELECTED.named("this γ"))):
            sketch.lines(_polyline(self._ORIGIN + self._AXES * np.column_stack([ps, self._loss(ps, gamma)])), ink, 2)
        share = self.facts()["easy_share"]
        groups = (
            (self.easy.value, share, f"{self.NEGATIVES:,} easy\nnegatives", theme.CANDIDATE.named("")),
            (self.HARD, 1 - share, f"{self.POSITIVES} hard\npositives", theme.POSITIVE.named("")),
        )
        write(sketch, (11.3, 0.6), "share of the total", FAINT, 13)
        for column, (p, part, name, ink) in enumerate(groups):
            sketch.dots(self._ORIGIN + self._AXES * np.array([p, self._loss(p)]), ink, 12)
            x, top = 10.2 + 2.2 * column, 7 - 5.4 * part * (not self.is_veiled)
            sketch.boxes(np.array([x - 0.6, top, x + 0.6, 7]), ink, 1, fill=0.7)
            write(sketch, (x, top - 0.3), "?" if self.is_veiled else f"{part:.1%}", size=18, bold=True)
            write(sketch, (x, 7.5), name, ink.colour, 13)


class DistributionToy(Toy):
    """Two likely places for one side of a box."""

    size, snap, hint = (16, 8), 0.1, "Drag the top of a bar"
    _BASE, _HEIGHT = 6.6, 6.0

    def __init__(self) -> None:
        super().__init__()
        self.weights = np.zeros(16)
        self.weights[[4, 8]] = 0.75, 0.25

    def _shares(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return softmax(np.log(self.weights))

    def facts(self) -> dict[str, Any]:
        shares = self._shares()
        return {"mean": shares @ np.arange(16), "peak": int(shares.argmax()), "middle": np.flatnonzero(shares).mean()}

    def formula(self) -> Formula:
        shares, line = self._shares(), r"d = \sum_i i \cdot p_i"
        if self.is_veiled:
            return Formula([line])
        bins = np.flatnonzero(shares)
        *shown, mean = worked(lambda *each: float(bins @ each), *shares[bins], places=2)
        terms = " + ".join(rf"{at} \cdot {share}" for at, share in zip(bins, shown, strict=True))
        return Formula([f"{line} = {terms} = {mean}" if len(bins) <= 5 else f"{line} = {mean}"])

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        weights = self.weights.copy()
        weights[int(np.clip(start[0], 0, 15))] = (
            np.round(20 * np.clip((self._BASE - point[1]) / self._HEIGHT, 0, 1)) / 20
        )
        self.weights = weights if weights.any() else self.weights
        self.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.drag(point, point, True)

    def draw(self, sketch: Sketch) -> None:
        for at, (weight, share) in enumerate(zip(self.weights, self._shares(), strict=True)):
            top = self._BASE - self._HEIGHT * weight
            sketch.boxes(np.array([at + 0.1, top, at + 0.9, self._BASE]), theme.CANDIDATE.named(""), 1, fill=0.6)
            write(sketch, (at + 0.5, self._BASE + 0.3), str(at), FAINT, 13)
            write(sketch, (at + 0.5, top - 0.25), f"{share:.2f}" if share else "", size=15, bold=True)
        write(sketch, (8, 7.5), "distance from the point to one side, in cells", FAINT, 13)
        if not self.is_veiled:
            x = self.facts()["mean"] + 0.5
            sketch.lines(np.array([x, 0.4, x, self._BASE]), theme.SELECTED.named("the mean"), 3)
