"""A detection's lineage and a miss's evidence, drawn on the photo."""

import numpy as np

from detviz.explain.causes import Cause
from detviz.explain.lineage import Lineage
from detviz.explain.lines import Line
from detviz.explain.trail import Explanation
from detviz.ops.boxes import centres
from detviz.ui import theme
from detviz.ui.widgets.sketch import Sketch

_CELL = theme.SELECTED.named("")
_ANCHOR = theme.POSITIVE.named("its anchor")
_PROPOSAL = theme.CANDIDATE.named("its proposal")
_CANDIDATE = theme.CANDIDATE.named("candidate")
_LOST = theme.MISS.named("its lost candidate", dashed=False)
_CULPRIT = theme.POSITIVE.named("in its way")


def draw_lineage(sketch: Sketch, lineage: Lineage) -> None:
    sketch.boxes(lineage.victims.boxes, theme.SUPPRESSED.named("suppressed by it"), 1, 0.35)
    if lineage.anchor is not None:
        sketch.tagged(lineage.anchor, "anchor", _ANCHOR)
    if (proposal := lineage.proposal) is not None:
        if lineage.bins:
            edges = np.linspace(proposal[:2], proposal[2:], lineage.bins + 1)
            sketch.grid(edges[:, 0], edges[:, 1], _PROPOSAL.named(""), 1, 0.3)
        sketch.tagged(
            proposal, f"proposal, RoI {lineage.bins}×{lineage.bins}" if lineage.bins else "proposal", _PROPOSAL
        )
    if lineage.point is not None:
        (x, y), (x1, y1, x2, y2) = lineage.point, lineage.box
        for end in ((x1, y), (x, y1), (x2, y), (x, y2)):
            sketch.arrow(lineage.point, np.array(end), _ANCHOR.named("its point's four distances"))
    if lineage.tile is not None:
        sketch.tagged(*lineage.tile, _CELL.named("its tile", dashed=True))
    if lineage.cell is not None:
        sketch.boxes(lineage.cell, _CELL, 1, fill=0.3)
        sketch.label(lineage.cell, lineage.lines[0].text.split(",")[0] + " cell", _CELL, first=True)


def draw_line(sketch: Sketch, line: Line | None, fill: float = 0.0) -> None:
    """The candidate that a line of a trail speaks of."""
    if line is None or line.box is None:
        return
    text, ink = (f"lost at {line.title}", _LOST) if line.lost else (line.title, _CANDIDATE)
    if line.stage == "points":
        sketch.dots(centres(line.box), ink, 9)
        sketch.label(centres(line.box), text, ink, first=True)
    else:
        sketch.tagged(line.box, text, ink, fill=fill)


def draw_explanation(sketch: Sketch, explanation: Explanation) -> None:
    if explanation.culprit:
        sketch.tagged(*explanation.culprit, _CULPRIT)
    if explanation.cause.is_miss:
        draw_line(sketch, explanation.key_line)
    elif explanation.cause is Cause.FOUND and (hit := explanation.lines[-1].box) is not None:
        sketch.tagged(hit, "its hit", theme.HIT)
