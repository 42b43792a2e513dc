"""The points that a task-aligned assigner picks for each labelled object."""

import numpy as np

from detviz.ops.boxes import area
from detviz.pipeline.aligned import AlignedLabels
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.points.description import point_title
from detviz.ui.stages.points.drawing import place_of, predicted_box
from detviz.ui.stages.points.mode import PointMode
from detviz.ui.stages.targets import NO_LABELS, left_out, targets_of
from detviz.ui.widgets.layout import column, configured, live_label
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, inked, join, note, paragraph, strong, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import Objects

_RUNNERS_UP = 4


def _assign(trace: Trace, objects: Objects, _progress: object) -> AlignedLabels:
    assert trace.dense is not None and trace.model.alignment_rule is not None
    return AlignedLabels.assign(trace.dense, targets_of(trace, objects), trace.model.alignment_rule)


class PicksMode(PointMode):
    name, tip = "Labels", "the points that training picks for each object"

    def __init__(self, view: StageView) -> None:
        super().__init__(view)
        self.labels: AlignedLabels | None = None
        self._assigning = view.derive(view.workspace.compute, _assign)
        self._listed = np.zeros(0, int)
        tip = "The object's best points by the metric. Click one to select it"
        self.bars, self._title = configured(Bars(name_width=92), toolTip=tip), live_label("heading")
        self.bars.picked.connect(lambda place: view.workspace.select_source(int(self._listed[place])))
        self.panel = column(self._title, (self.bars, 1))

    @property
    def bold(self) -> np.ndarray:
        return self.labels.positives if self.labels else super().bold

    def ask(self) -> None:
        subject = self.view.trace, self.view.workspace.objects
        self.labels = None if subject[1] is None else self._assigning.ask(*subject, subject=subject)

    def _target(self, point: int) -> int | None:
        """The object that has the point, or else the smallest that could have picked it."""
        if (labels := self.labels) is None:
            return None
        if labels.assignment[point] >= 0:
            return int(labels.assignment[point])
        around = (index for index, contest in enumerate(labels.contests) if point in contest.points)
        return min(around, key=lambda index: float(area(labels.targets.input_boxes[index])), default=None)

    def _name(self, target: int) -> str:
        assert self.labels is not None and self.view.workspace.objects is not None
        return self.view.workspace.objects.names[self.labels.targets.rows[target]]

    def refresh(self, point: int, level: int) -> None:
        labels, target, grid, bars = self.labels, self._target(point), self.view.grid, []
        if labels is None or target is None:
            self._title.setText("Hover a labelled object to see its best points" if labels else "")
            self.bars.show_bars([])
            return
        contest = labels.contests[target]
        self._title.setText(
            f"The best of the {len(contest.points):,} points in this {self._name(target)}, by the metric"
        )
        self._listed = contest.points[: labels.rule.picks + _RUNNERS_UP]
        for each, metric in zip(self._listed.tolist(), contest.metrics.tolist(), strict=False):
            cell, ink = grid.cell(each), theme.POSITIVE if labels.assignment[each] == target else theme.NEGATIVE
            name = f"{grid.levels[cell.level].name} ({cell.column}, {cell.row})"
            bars.append(
                Bar(
                    name,
                    metric,
                    f"{metric:.4f}",
                    theme.SELECTED if each == point else ink,
                )
            )
        self.bars.show_bars(bars)

    def draw(self, sketch: Sketch, point: int, level: int) -> None:
        dense, labels, target = self.view.dense, self.labels, self._target(point)
        self.view.draw_objects(sketch)
        if labels:
            sketch.dots(place_of(dense, labels.positives), theme.POSITIVE.named("picked"), 4)
        if labels and target is not None:
            points, to_photo = labels.contests[target].points, dense.transform.to_photo
            sketch.dots(place_of(dense, points[labels.assignment[points] < 0]), theme.NEGATIVE.named("passed over"), 4)
            sketch.dots(place_of(dense, points[labels.assignment[points] == target]), theme.POSITIVE.named("picked"), 7)
            sketch.label(to_photo(labels.targets.input_boxes[target]), self._name(target), theme.TRUTH)
            sketch.boxes(to_photo(predicted_box(dense, point)), theme.SELECTED.named("this point and its box"), 1.5)
        sketch.dots(place_of(dense, point), theme.SELECTED.named("this point and its box"), 8)

    def describe(self, point: int, prediction: Markup) -> Markup:
        objects, labels, target = self.view.workspace.objects, self.labels, self._target(point)
        if objects is None:
            return join(paragraph(NO_LABELS, "which points are trained on which object."), prediction)
        if labels is None:
            return join(paragraph(self._assigning.problem or "Assigning the points…"), prediction)
        rule = labels.rule
        kept = f", and keeps {rule.keeps}" * (rule.keeps < rule.picks)
        method = (
            f"Each object picks the {rule.picks} points inside it that already predict it best, on any level{kept}. "
            f"{len(labels.positives):,} of all {len(labels.assignment):,} points are positive. "
        )
        account = paragraph("It is in no labelled box, so every class should score 0.")
        return join(
            point_title(self.view.dense, point),
            account if target is None else self._account(labels, point, target),
            note(method, left_out(objects, labels.targets)),
        )

    def _account(self, labels: AlignedLabels, point: int, target: int) -> Markup:
        contest, rule, name = labels.contests[target], labels.rule, self._name(target)
        place = contest.place_of(point)
        assert place is not None
        score, overlap, metric = (float(values[place]) for values in contest[1:])
        powers = (Markup(f"<sup>{power:g}</sup>") for power in (rule.score_power, rule.overlap_power))
        rows: list[tuple[object, ...]] = [
            ("Score", f"{score:.3f} as {name}"),
            ("CIoU", f"{overlap:.3f} with the label"),
            (
                "Metric",
                join(f"{score:.3f}", next(powers), f" · {overlap:.3f}", next(powers), " = ", strong(f"{metric:.3g}")),
            ),
            ("Rank", f"{place + 1:,} of {len(contest.points):,}"),
        ]
        if labels.assignment[point] != target:
            return table([("Label", join(inked(theme.NEGATIVE, "negative"), ": every class should score 0")), *rows])
        own = labels.assignment[contest.points] == target
        share = f"{metric:.3g} / {contest.metrics[own].max():.3g} × {contest.overlaps[own].max():.3f} = "
        rows.append(("Target", join(share, strong(f"{labels.target_scores[point]:.3f}"))))
        disputed = sum(point in other.points[: rule.picks] for other in labels.contests) > 1
        return join(
            table([("Label", join(inked(theme.POSITIVE, "positive"), f" for {name}")), *rows]),
            note(
                "Its target score is its share of the picks' best metric, times their best CIoU.",
                " Several objects picked it, and its box overlaps this one most." * disputed,
            ),
        )
