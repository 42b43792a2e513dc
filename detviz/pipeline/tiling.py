"""Any detector, run on the tiles of a large photo: how it then describes itself, and how its passes are recorded."""

import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np

from detviz.errors import InputError
from detviz.ops import tiles
from detviz.ops.ordering import best_first
from detviz.pipeline.architecture import Architecture, Block, final_blocks
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.pipeline.listed import ListedOutput, Tiling
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.steps import tiled_steps
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

SMALLEST_TILE = 32
MOST_TILES = 10_000
_LEAST_KEPT = 1000  # detections: a limit that suits one tile would cut a whole photo's short
_ARCHITECTURE = Architecture(
    (
        Block("Tiles", (), "N tiles, and the whole photo", "input"),
        Block("Detector", ("Tiles",), "boxes from N passes", "input", "tiles"),
        Block("Merge", ("Detector",), "N boxes, the cut ones mended", "merge", "merge"),
        Block("Scores", ("Merge",), "N boxes above the floor", "scores"),
        *final_blocks("Scores"),
    )
)


def tiled_model(model: ModelInfo, tile: int) -> ModelInfo:
    if not isinstance(tile, Integral) or tile < SMALLEST_TILE:
        raise InputError(f"a tile's side must be a whole number of pixels from {SMALLEST_TILE} up, not {tile!r}")
    usual = model.defaults
    nms = "greedy" if usual.nms == "none" else usual.nms  # tiles overlap, so any detector finds an object twice
    return ModelInfo(
        title=model.title,
        architecture=_ARCHITECTURE,
        prior=PriorKind.CANDIDATE,
        head_steps=tiled_steps(model.parameters["score_floor"]),
        class_names=model.class_names,
        first_label=model.first_label,
        defaults=replace(usual, nms=nms, max_detections=max(usual.max_detections, _LEAST_KEPT)),
        input_size=model.input_size,
        input_parameter=model.input_parameter,
        confidence=model.confidence,
        scores_are_margins=model.scores_are_margins,
        tile=int(tile),
    )


def trace_tiles(
    model: ModelInfo, pixels: np.ndarray, run: Callable[[np.ndarray, Progress], Trace], progress: Progress | None
) -> Trace:
    """`model` is a `tiled_model`. Only each pass's boxes are kept, so that memory does not hold every tile's maps."""
    assert model.tile is not None
    size, began = (pixels.shape[1], pixels.shape[0]), time.perf_counter()
    windows = tiles.windows(size, model.tile)
    if len(windows) - 1 > MOST_TILES:
        raise InputError(f"that makes {len(windows) - 1:,} tiles, and the limit is {MOST_TILES:,}: use larger ones")
    # Down to the end of the floor's slider, which then needs no new pass.
    floor = model.defaults.score_floor
    lowest, transforms = min(floor, model.parameters["score_floor"].low), []
    parts: list[Detections] = []

    def report(share: float) -> None:
        if progress:
            progress((len(parts) + share) / len(windows))

    for x1, y1, x2, y2 in windows.tolist():
        report(0)
        trace = run(np.ascontiguousarray(pixels[y1:y2, x1:x2]), report)
        found = trace.replay(score_floor=lowest, nms="none", progress=report).nms.candidates
        moved = found.boxes + np.array([x1, y1, x1, y1], np.float32)
        parts.append(Detections(moved, found.scores, found.labels, np.full(len(found), len(parts))))
        transforms.append(trace.transform)
    ran, found = time.perf_counter(), Detections.joined(parts)
    found = found[best_first(found.scores)]
    # The model's own floor decides which boxes may mend others, so that no threshold changes the merge.
    mending = tiles.mend(
        found.boxes, found.labels, found.scores - floor, found.sources, windows, tiles.EDGE * model.tile
    )
    tiling = Tiling(windows, tuple(transforms), found.sources, mending)
    head = ListedOutput(replace(found, sources=np.arange(len(found))), len(model.class_names), tiling)
    timings = {"tiles": ran - began, "merge": time.perf_counter() - ran}
    return Trace(model, ImageTransform(size, size, size), pixels, (), timings, head)
