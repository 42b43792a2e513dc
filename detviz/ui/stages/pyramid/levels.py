"""Which level of the pyramid each object, region and anchor belongs to, and why."""

import math
from dataclasses import dataclass

import numpy as np

from detviz.ops.boxes import area, sizes
from detviz.ops.roi import pyramid_level
from detviz.pipeline.points import ranges_of
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.pyramid import best_anchors, home_levels
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.stages.points.description import range_text
from detviz.ui.widgets.formula import Formula, Term, frac, sqrt, worked
from detviz.ui.widgets.prose import Markup, heading, join, link, note, strong, table
from detviz.workspace.photo_matching import Objects

OBJECTS, ANCHORS, REGIONS = range(3)


@dataclass(frozen=True, eq=False)
class Members:
    """N boxes on the photo with their levels. `sources` is None for labelled objects."""

    noun: str
    boxes: np.ndarray
    levels: np.ndarray
    names: list[str]
    sources: np.ndarray | None = None


def labelled_members(trace: Trace, objects: Objects) -> Members:
    levels = home_levels(trace, trace.transform.to_input(objects.boxes))
    return Members("labelled objects", objects.boxes, levels, objects.names)


def members(replay: Replay, kind: int, confidence: float) -> Members:
    """Without labels, the objects are the confident detections. Anchors are those behind the kept boxes."""
    trace, found = replay.trace, replay.detections
    assert trace.dense is not None

    def homes(boxes: np.ndarray) -> np.ndarray:
        return home_levels(trace, trace.transform.to_input(boxes))

    if kind == OBJECTS:
        found = found[: found.reaching(confidence)]
        names = [trace.model.class_names[label] for label in found.labels]
        return Members("detections", found.boxes, homes(found.boxes), names, found.sources)
    kept = replay.proposals.kept if replay.proposals else found
    if kind == REGIONS:
        levels = home_levels(trace, trace.dense.input_boxes(kept.sources))
        return Members("RoIs", kept.boxes, levels, [], kept.sources)
    grid, noun = trace.dense.grid, trace.priors.kind.plural
    noun += " of the proposals" if replay.proposals else " of the detections"
    return Members(
        noun, trace.transform.to_photo(grid.input_boxes[kept.sources]), grid.level_of(kept.sources), [], kept.sources
    )


def _anchor_sizes(trace: Trace, level: int) -> str:
    assert trace.dense is not None
    grid = trace.dense.grid
    sides = np.sqrt(area(grid.input_boxes[grid.span(level)][: grid.per_cell[level]]))
    return f"{sides.min():.0f}–{sides.max():.0f}" if sides.max() > 1.09 * sides.min() else f"{sides.mean():.0f}"


def level_rule(trace: Trace, level: int, kind: int) -> str:
    """The sizes, in input pixels, that a level takes."""
    assert trace.dense is not None
    if trace.dense.grid.ranges is not None:
        return f"reach {range_text(ranges_of(trace.dense.grid)[level])}"
    if (pooling := trace.pooling) is None or kind == ANCHORS:
        return f"anchors of {_anchor_sizes(trace, level)}"
    if level not in pooling.levels:
        return "for the RPN only"
    place = pooling.levels.index(level)
    least = [pooling.canonical_size * 2.0**-pooling.canonical_level / scale for scale in pooling.scales]
    return f"√area {range_text(np.array([[0, *least[1:]], [*least[1:], np.inf]])[:, place])}"


def describe_box(trace: Trace, title: str, input_box: np.ndarray) -> Markup:
    """The rule that sends a box to its level."""
    assert trace.dense is not None
    grid, (width, height) = trace.dense.grid, sizes(input_box)
    level = int(home_levels(trace, input_box[None])[0])
    home = strong(trace.levels[level].name)
    rows: list[tuple[str, object]] = [("Size", f"{width:.0f}×{height:.0f} input px")]
    if pooling := trace.pooling:
        span = "–".join(trace.levels[pooling.levels[end]].name for end in (0, -1))
        rows.append(("Level", join(home, f", after clamping to {span}")))
        remark = note("A region is pooled from this level, whichever level proposed it.")
    elif grid.ranges is not None:
        rows.append(("Reach", f"max(L, T, R, B) = {max(width, height) / 2:.0f} from its centre"))
        rows.append(("Level", join(home, f", whose range is {range_text(ranges_of(grid)[level])}")))
        remark = note("Off-centre ", link("points", "points"), " reach farther, so the next level may take it too.")
    else:
        (anchor,), (overlap,) = best_anchors(grid, input_box[None])
        rows.append(("Best anchor", "{:.0f}×{:.0f}, at IoU {:.2f}".format(*sizes(grid.input_boxes[anchor]), overlap)))
        rows.append(("Level", join(home, f", with {level_rule(trace, level, ANCHORS)}")))
        remark = note("Any level's ", link("anchors", "anchors"), " that overlap it enough are trained on it too.")
    return join(heading(title), table(rows), remark)


def level_formula(trace: Trace, input_box: np.ndarray) -> Formula | None:
    if (pooling := trace.pooling) is None or not area(input_box):
        return None
    size, first = pooling.canonical_size, pooling.canonical_level
    box = Term("the box's width and height, in input pixels", theme.SELECTED, trace.transform.to_photo(input_box))
    exact = float(pyramid_level(input_box, size, first))
    places = 2 if round(exact, 2) < math.floor(exact) + 1 else 6  # 3.998 is not 4.00 under a floor
    width, height, wanted = worked(
        lambda w, h: float(pyramid_level(np.array([0, 0, w, h]), size, first)),
        *sizes(input_box),
        places=places,
        least=0,
    )
    forms = (frac(sqrt(box(inside)), f"{size:g}") for inside in ("w h", rf"{width} \cdot {height}"))
    symbols, numbers = (rf"\left\lfloor {first} + \log_2 {form} \right\rfloor" for form in forms)
    level = trace.levels[int(home_levels(trace, input_box[None])[0])].name
    lines = [f"k = {symbols}", f"= {numbers}", rf"= \lfloor {wanted} \rfloor = {math.floor(exact)}"]
    return Formula(
        lines, [box], f"The level that it is pooled from: {level}", "Clamped to the levels that the head reads."
    )


def describe_source(trace: Trace, source: int) -> Markup:
    assert trace.dense is not None
    grid = trace.dense.grid
    level, box = grid.cell(source).level, grid.input_boxes[source]
    rows = [("Level", join(strong(trace.levels[level].name), f", with {level_rule(trace, level, ANCHORS)}"))]
    if grid.kind is PriorKind.POINT:
        return join(heading("The point"), table(rows))
    size = "{:.0f}×{:.0f} input px, √area {:.0f}".format(*sizes(box), np.sqrt(area(box)))
    return join(heading("The anchor"), table([("Size", size), *rows]))
