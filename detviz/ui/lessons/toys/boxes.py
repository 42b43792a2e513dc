"""Toys of a few boxes: overlap, regression, NMS and one-to-one matching."""

from typing import Any

import numpy as np

from detviz.ops.boxes import area, centres, intersection, iou, iou_matrix, sizes
from detviz.ops.coding import DeltaCoder
from detviz.ops.losses import overlap_loss
from detviz.ops.nms import SURVIVED, suppress
from detviz.ui import theme
from detviz.ui.lessons.toys.base import FAINT, Toy, short, write
from detviz.ui.stages.formulas import iou_formula
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula, Term, frac, words
from detviz.ui.widgets.sketch import Sketch

_FIRST, _SECOND = theme.SELECTED.named(""), theme.CANDIDATE.named("")


class OverlapToy(Toy):
    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array([[3.0, 2, 7, 6], [5, 2, 9, 6]])

    def facts(self) -> dict[str, Any]:
        a, b = self.boxes
        shared, union = area(intersection(a, b)), area(a) + area(b) - area(intersection(a, b))
        areas = {"a": int(area(a)), "b": int(area(b)), "shared": int(shared), "union": int(union)}
        return areas | {"iou": iou(a, b), "share_of_a": shared / area(a), "share_of_sum": shared / (union + shared)}

    def formula(self) -> Formula | None:
        if self.is_veiled:
            return Formula([words("IoU") + " = " + frac(r"A \cap B", r"A \cup B") + " = ?"])
        return iou_formula(Term("box A", _FIRST, self.boxes[0]), Term("box B", _SECOND, self.boxes[1]))

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch)
        if area(shared := intersection(*self.boxes)):
            sketch.boxes(shared, theme.HIT.named("intersection"), 0, fill=0.4)
            write(sketch, centres(shared), short(area(shared)), size=20, bold=True)
        for box, name, ink in zip(self.boxes, "AB", (_FIRST, _SECOND), strict=True):
            self.draw_box(sketch, box, "{}: {:g}×{:g} = {:g}".format(name, *sizes(box), float(area(box))), ink)


class RegressionToy(Toy):
    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array([[2.0, 1, 6, 5], [3, 4, 11, 6]])

    def facts(self) -> dict[str, Any]:
        proposal, target = self.boxes
        offsets = dict(zip(("tx", "ty", "tw", "th"), DeltaCoder().encode(target, proposal), strict=True))
        shift, (width, wanted) = centres(target)[0] - centres(proposal)[0], sizes(self.boxes)[:, 0]
        return offsets | {"shift": shift, "width": int(width), "shift_over_target": shift / wanted}

    def formula(self) -> Formula:
        p, g = Term("the proposal", _SECOND, self.boxes[0]), Term("the target", _FIRST, self.boxes[1])
        starts, ends = (np.concatenate([centres(box), sizes(box)]) for box in self.boxes)
        lines, offsets = [], DeltaCoder().encode(self.boxes[1], self.boxes[0])
        for at, name in enumerate("xywh"):
            start, end = p(short(starts[at])), g(short(ends[at]))
            if at < 2:
                symbols = frac(f"{g(f'G_{name}')} - {p(f'P_{name}')}", p(f"P_{'wh'[at]}"))
                numbers = frac(f"{end} - {start}", p(short(starts[at + 2])))
            else:
                symbols, numbers = r"\ln" + frac(g(f"G_{name}"), p(f"P_{name}")), r"\ln" + frac(end, start)
            lines.append(f"t_{name} = {symbols}" + ("" if self.is_veiled else f" = {numbers} = {offsets[at]:z.2f}"))
        return Formula(lines, [p, g])

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch)
        for box, name, ink in zip(self.boxes, "PG", (_SECOND, _FIRST), strict=True):
            self.draw_box(sketch, box, "{}: {:g}×{:g} at ({:g}, {:g})".format(name, *sizes(box), *centres(box)), ink)
            sketch.dots(centres(box), ink, 8)
        sketch.arrow(centres(self.boxes[0]), centres(self.boxes[1]), theme.Ink("the centre's shift", "#ffffff"))


class SuppressionToy(Toy):
    """C overlaps B enough to go, but B has gone by then."""

    size = (14, 8)
    _BLUES = theme.CANDIDATE.colour, "#d6efff", "#5d86f5"
    NAMES, SCORES = "ABCDE", (0.9, 0.8, 0.7, 0.6, 0.5)

    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array([[1.0, 1, 6, 5], [2, 1, 7, 6], [2, 2, 7, 7], [9, 2, 13, 6], [9, 3, 13, 7]])
        self.player = self.add_player(0, 3)
        self.limit = self.add_slider(Slider("Limit", "A box goes if its IoU with a kept one is above this", 0, 1, 0.5))

    def _outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """Each box's suppressor, and the survivors."""
        by, _ = suppress(self.boxes, np.zeros(len(self.boxes), np.int64), self.limit.value)
        return by, np.flatnonzero(by == SURVIVED)

    def facts(self) -> dict[str, Any]:
        (by, kept), overlaps = self._outcome(), iou_matrix(self.boxes, self.boxes)
        pairs = {"iou_ab": overlaps[0, 1], "iou_ac": overlaps[0, 2], "iou_bc": overlaps[1, 2], "iou_de": overlaps[3, 4]}
        names = ", ".join(self.NAMES[row] for row in kept)
        return pairs | {
            "limit": self.limit.value,
            "kept": names,
            "count": len(kept),
            "keeps_c": bool(by[2] == SURVIVED),
        }

    def formula(self) -> Formula:
        by, kept = self._outcome()
        self.player.show_step(0 if self.is_veiled else self.player.step, len(kept))
        if not self.player.step:
            return Formula([words("drop a box if IoU") + f" > {self.limit.value:.2f}"])
        best, lines = kept[self.player.step - 1], []
        for row in range(best + 1, len(by)):
            if by[row] == SURVIVED or by[row] >= best:
                overlap = f"{words('IoU')}({self.NAMES[best]}, {self.NAMES[row]}) = {iou(*self.boxes[[best, row]]):.2f}"
                lines.append(overlap + r"\quad " + words("drop" if by[row] == best else "stays"))
        return Formula(
            lines or [words("no box is left to compare")], title=f"Round {self.player.step}: keep {self.NAMES[best]}"
        )

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch)
        by, kept = self._outcome()
        kept = kept[: self.player.step]
        for row, box in reversed(list(enumerate(self.boxes))):
            ink = theme.HIT.named("kept") if row in kept else theme.Ink("waiting", self._BLUES[row % 3])
            ink = theme.SUPPRESSED.named("dropped", dashed=True) if by[row] in kept else ink
            # Boxes that share a line are set a hair apart, so that each outline can be followed.
            shown = box + (row % 3) * 4 / sketch.scale * np.array([1, 1, -1, -1])
            self.draw_box(sketch, shown, f"{self.NAMES[row]} {self.SCORES[row]}", ink, 0.2 if row in kept else 0.05)


class MatchingToy(Toy):
    """Both objects like query 1 best, and only one can have it."""

    size = (14, 8)

    def __init__(self) -> None:
        super().__init__()
        self.boxes = np.array([[2.0, 2, 7, 6], [1, 1, 4, 6], [7, 4, 9, 7]])
        self.objects = np.array([[1.0, 2, 6, 6], [4, 2, 8, 6]])
        self.limits[2] = 10

    def _match(self) -> tuple[np.ndarray, np.ndarray]:
        """The queries×objects costs, and each object's query."""
        from scipy.optimize import linear_sum_assignment  # slow to import

        costs = overlap_loss("giou", self.boxes[:, None], self.objects[None])
        return costs, linear_sum_assignment(costs.T)[1]

    def facts(self) -> dict[str, Any]:
        costs, queries = self._match()
        return {
            "query_of_x": int(queries[0]) + 1,
            "query_of_y": int(queries[1]) + 1,
            "total": costs[queries, [0, 1]].sum(),
        }

    def formula(self) -> Formula:
        costs, queries = self._match()
        lines = [words("cost") + " = 1 - " + words("GIoU")]
        first, second = costs[queries, [0, 1]].round(2)
        total = f"{words('least total')} = {first:.2f} + {second:.2f} = {first + second:.2f}"
        return Formula(lines if self.is_veiled else [*lines, total])

    def draw(self, sketch: Sketch) -> None:
        self.rule(sketch)
        costs, queries = self._match()
        sketch.boxes(np.array([10, 0, 14, 8]), theme.Ink("", "#1e232e"), 0, fill=1)
        for column, (box, name) in enumerate(zip(self.objects, "XY", strict=True)):
            sketch.tagged(box + np.array([1, 1, -1, -1]) * 5 / sketch.scale, name, theme.TRUTH, 2, 0.08)
            write(sketch, (12 + 1.2 * column, 2.2), name, FAINT, 16, True)
        write(sketch, (10.9, 2.2), "cost", FAINT)
        for row, box in enumerate(self.boxes):
            is_matched = row in queries and not self.is_veiled
            ink = theme.POSITIVE.named("matched query") if is_matched else theme.CANDIDATE.named("query")
            self.draw_box(sketch, box, f"Q{row + 1}", ink, 0.05)
            write(sketch, (10.9, 3.2 + row), f"Q{row + 1}", FAINT, 16, True)
            for column, cost in enumerate(costs[row]):
                at = np.array([12 + 1.2 * column, 3.2 + row])
                if is_matched and queries[column] == row:
                    sketch.boxes(np.tile(at, 2) + np.array([-0.55, -0.4, 0.55, 0.4]), ink, 1.5, fill=0.3)
                write(sketch, at, f"{cost:.2f}", size=16)
