"""The inspector's account of one point."""

import numpy as np

from detviz.ops.assignment import centerness, side_distances
from detviz.ops.boxes import area, centres
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.points import PointLabels, best_fits, cell_sides, ranges_of
from detviz.pipeline.trace import Replay
from detviz.ui import theme
from detviz.ui.stages.formulas import class_score, fate_line
from detviz.ui.widgets.prose import Markup, heading, inked, join, muted, note, paragraph, strong, table
from detviz.workspace.photo_matching import Objects

_MOST_RIVALS = 6


def range_text(span: np.ndarray) -> str:
    return f"over {span[0]:.0f}" if np.isinf(span[1]) else f"{span[0]:.0f}–{span[1]:.0f}"


def distances(dense: DenseOutput, point: int, input_box: np.ndarray) -> np.ndarray:
    return side_distances(centres(dense.grid.input_boxes[point]), input_box)


def point_title(dense: DenseOutput, point: int) -> Markup:
    cell = dense.grid.cell(point)
    return heading(f"Point ({cell.column}, {cell.row}) of {dense.grid.levels[cell.level].name}")


def _listed(values: np.ndarray, decimals: int = 0) -> str:
    return ", ".join(f"{value:.{decimals}f}" for value in values)


def prediction(replay: Replay, dense: DenseOutput, point: int, label: int) -> Markup:
    sides = distances(dense, point, dense.coder.decode(dense.offsets[point], dense.grid.input_boxes[point]))
    unit = cell_sides(dense.grid)[dense.grid.cell(point).level]
    rows = [
        ("L, T, R, B", join(strong(_listed(sides)), " input px")),
        ("", f"({_listed(dense.offsets[point], 2)}) × {unit:.0f}"),
        ("Class score", join(class_score(dense, point, label), f" {replay.trace.model.class_names[label]}")),
    ]
    if dense.centerness_logits is not None:
        rows += [
            (
                "Centerness",
                join(f"σ({dense.centerness_logits[point]:.3f}) = ", strong(f"{dense.centerness(point):.3f}")),
            ),
            ("Confidence", strong(f"{replay.scores(point)[label]:.3f}")),
        ]
    return join(point_title(dense, point), table(rows), fate_line(replay.fate(point, label), replay.nms))


def training_label(dense: DenseOutput, labels: PointLabels, objects: Objects, point: int) -> Markup:
    targets, chosen, level = labels.targets, labels.assignment[point], dense.grid.cell(point).level
    names, rows = objects.names, []
    if chosen >= 0:
        sides = distances(dense, point, targets.input_boxes[chosen])
        rows += [
            ("Label", join(inked(theme.POSITIVE, "positive"), f" for {names[targets.rows[chosen]]}")),
            ("L, T, R, B", f"{_listed(sides)} input px"),
            ("Centerness", join("true ", strong(f"{centerness(sides):.3f}"))),
            ("", join("predicted ", strong(f"{dense.centerness(point):.3f}"))),
        ]
    else:
        rows.append(("Label", join(inked(theme.NEGATIVE, "negative"), ": every class should score 0")))
    rule = f"The smallest box wins whose largest distance is {range_text(ranges_of(dense.grid)[level])}"
    if np.isfinite(labels.radius):
        reach = labels.radius * cell_sides(dense.grid)[level]
        rule += f" and whose centre is within {labels.radius:g} cells ({reach:.0f} px)"
    counts = f". {len(labels.positives):,} of all {len(labels.assignment):,} points are positive."
    return join(point_title(dense, point), table(rows), _rivals(dense, labels, names, point), note(rule, counts))


def _rivals(dense: DenseOutput, labels: PointLabels, names: list[str], point: int) -> Markup:
    """Every box round the point, smallest first, with the test that it fails."""
    tests, boxes = labels.tests(point), labels.targets.input_boxes
    around, low = np.flatnonzero(tests.inside), ranges_of(dense.grid)[dense.grid.cell(point).level, 0]
    if not len(around):
        return paragraph("It is in no labelled box.")
    rows: list[tuple[object, ...]] = [("Boxes round it", muted("largest"), "")]
    for target in sorted(around, key=lambda each: (not tests.passed[each], area(boxes[each])))[:_MOST_RIVALS]:
        largest = distances(dense, point, boxes[target]).max()
        matched: str = inked(theme.POSITIVE, "wins") if target == labels.assignment[point] else "a smaller box wins"
        if not tests.in_range[target]:
            matched = f"too {'small' if largest <= low else 'large'} for this level"
        elif not tests.near_centre[target]:
            matched = "centre too far"
        rows.append((names[labels.targets.rows[target]], f"{largest:.0f}", matched))
    return table(rows)


def rankings(dense: DenseOutput, confident: list[Detections], objects: Objects | None, confidence: float) -> Markup:
    def means(name: str, columns: list[np.ndarray]) -> list[object]:
        return [name, *(strong(f"{values.mean():.2f}") if len(values) else "–" for values in columns)]

    # Scores are higher without centerness, so the means are over equally many boxes of each ranking.
    best = [found[: min(map(len, confident))] for found in confident]
    rows: list[list[object]] = [
        ["", muted("with"), muted("without")],
        [f"Boxes from {confidence:.2f} up", *(strong(len(found)) for found in confident)],
        means(f"Best {len(best[0])}: mean centerness", [dense.centerness(found.sources) for found in best]),
    ]
    if objects:
        rows.append(
            means(
                f"Best {len(best[0])}: mean true IoU", [best_fits(each, objects.boxes, objects.labels) for each in best]
            )
        )
    return join(heading("What centerness buys on this photo"), table(rows))
