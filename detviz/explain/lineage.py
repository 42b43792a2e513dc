"""Where one box came from: its level and cell, anchor, proposal, RoI and scores, and the boxes that it suppressed."""

from dataclasses import dataclass

import numpy as np

from detviz.datasets.notes import counted
from detviz.explain.lines import Line, apart, fate_text, size_text
from detviz.ops.assignment import side_distances
from detviz.ops.boxes import centres, iou
from detviz.pipeline.detections import Detections
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.trace import Replay

_SCORES_LISTED = 3


@dataclass(frozen=True, eq=False)
class Lineage:
    """Boxes are in photo pixels; a part that the detector lacks is None."""

    lines: tuple[Line, ...]
    cell: np.ndarray | None
    anchor: np.ndarray | None
    point: np.ndarray | None
    proposal: np.ndarray | None
    bins: int
    """The RoI's bins along each side; 0 where nothing is pooled."""
    box: np.ndarray
    victims: Detections
    victim_overlaps: np.ndarray
    tile: tuple[np.ndarray, str] | None = None
    """The part of the photo that its pass saw, and what to call that."""


def lineage_of(replay: Replay, source: int, label: int) -> Lineage:
    """For a source that the head has scored."""
    trace, sources, nms, box = replay.trace, np.array([source]), replay.nms, replay.box(source, label)
    steps: list[tuple[str, str, str, np.ndarray]] = []
    cell = anchor = point = proposal = tile = None
    kind, bins, stages = trace.priors.kind, trace.pooling.bins if trace.pooling else 0, trace.model.stages
    prior = trace.transform.to_photo(trace.priors.input_boxes[source])
    if grid := trace.grid:
        place, cell = grid.cell(source), trace.transform.to_photo(grid.cell_box(source))
        level = grid.levels[place.level]
        text = f"{level.name}, stride {level.stride[0]:.4g}, cell ({place.column}, {place.row})"
        steps.append(("Level", next(each for each in ("pyramid", "features", "scores") if each in stages), text, cell))
    if kind is PriorKind.ANCHOR:
        anchor, size = prior, size_text(trace.priors.input_boxes[source])
        steps.append(("Anchor", "anchors", f"{size} input px, IoU {iou(prior, box):.2f} with the final box", prior))
    elif kind is PriorKind.POINT:
        point = centres(prior)
        text = "({:.0f}, {:.0f})".format(*point)
        if (dense := trace.dense) and dense.centerness_logits is not None:
            text += f", centerness {dense.centerness(source):.2f}"
        steps.append(("Point", "points", text, prior))
    elif kind is PriorKind.QUERY:
        text = f"number {source:,} of {len(trace.priors):,}"
        if trace.queries and trace.queries.earlier:
            first, last = (
                layer.pair_scores(sources, np.array([label]), replay.settings)[0]
                for layer in (trace.queries.earlier[0], trace.queries)
            )
            text += f", scoring {first:.2f} after the first layer and {last:.2f} after the last"
        steps.append(("Query", "queries" if "queries" in stages else "scores", text, box))
    elif kind is PriorKind.BOX:
        steps.append((kind.noun.capitalize(), "scores", f"number {source:,} of {len(trace.priors):,}", box))
    if phrases := trace.phrases:
        text = f"similarity {phrases.similarities[source, label]:.3f} with “{trace.model.class_names[label]}”"
        steps.append(("Patch", "prompt", text, prior))
    if (head := trace.region_head) and (fate := replay.proposal_fate(source)):
        proposal, origin = head.regions(sources)[0], "a region"
        if rpn := trace.dense:
            origin = f"objectness {apart(float(rpn.class_scores(rpn.best_keys[source])), 1)}"
        steps.append(("Proposal", "proposals", f"{size_text(proposal)}, {origin}; {fate_text(fate)}", proposal))
        if pooling := trace.pooling:
            level = trace.levels[pooling.levels[pooling.choose(head.proposer.input_boxes(sources))[0]]]
            method = "RoIAlign" if pooling.method == "align" else "RoIPool"
            text = f"{bins}×{bins} by {method} from {level.name}, stride {level.stride[0]:.4g}"
            steps.append(("RoI", "roi", text, proposal))
        elif warping := trace.warping:
            steps.append(
                ("Warp", "warp", f"cut from the photo to {warping.crop_size}×{warping.crop_size} px", proposal)
            )
    if tiling := trace.tiling:
        number = int(tiling.passes[source])
        tile = tiling.windows[number], tiling.name(number)
        steps.append(("Tile", "input", f"found in {tiling.name(number)}, as {size_text(prior)}", prior))
        steps.append(("Merge", "merge", tiling.ending(source).removeprefix("is "), box))
    scores = replay.scores(source)
    listed = dict.fromkeys([label, *np.argsort(-scores, kind="stable")[:_SCORES_LISTED].tolist()])
    known = [each for each in listed if scores[each] > -np.inf][:_SCORES_LISTED]
    text = ", ".join(f"{trace.model.class_names[each]} {scores[each]:.2f}" for each in known)
    steps.append(("Scores", "scores", text, box))
    if (start := anchor if proposal is None else proposal) is not None:
        text = f"{size_text(start)} becomes {size_text(box)}, IoU {iou(start, box):.2f} between them"
    elif point is not None:
        distances = side_distances(point, box)
        text = "{:.0f}, {:.0f}, {:.0f} and {:.0f} px to the left, top, right and bottom".format(*distances.tolist())
    else:
        text = f"it gives a box of {size_text(box)} outright"
    if kind is not PriorKind.CANDIDATE:
        steps.append(("Regression", "scores", text, box))
    row = nms.candidates.row_of(source, label)
    victims = np.zeros(0, np.int64) if row is None else nms.victims(row)
    text = fate_text(replay.fate(source, label)).removeprefix("is ")
    if row is not None and nms.decay and nms.scores[row] < nms.candidates.scores[row] and nms.suppressor[row] < 0:
        text = f"lowered from {nms.candidates.scores[row]:.2f} to {nms.scores[row]:.2f}; {text}"
    if len(victims):
        text += f"; it suppressed {counted(len(victims), 'box')}"
    ending = replay.steps[len(replay.box_steps) + 1].info  # NMS, or the limit where there is none
    steps.append((ending.title, ending.stage, text, box))
    lines = tuple(Line(title, stage, text, None, source, label, shown) for title, stage, text, shown in steps)
    removed = nms.candidates[victims], nms.overlap[victims]
    return Lineage(lines, cell, anchor, point, proposal, bins, box, *removed, tile)
