"""What the two families that start from selective search share."""

import numpy as np

from detviz.detectors.base import Stopwatch
from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.weights import ModelSpec
from detviz.ops import selective_search
from detviz.ops.coding import DeltaCoder
from detviz.pipeline.architecture import Block
from detviz.pipeline.head import Progress
from detviz.pipeline.level import Level
from detviz.pipeline.proposals import SearchProposer
from detviz.pipeline.region_head import BoxHead, HeadCache, Pooling, RegionHead, Warping
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

SEARCH = Block("Selective search", (), "R regions", "proposals", "proposals")
_REGIONS = 2000


def search_defaults(spec: ModelSpec) -> Settings:
    return Settings(max_proposals=_REGIONS, score_floor=spec.score_floor, nms_iou=spec.nms_iou)


def search_trace(
    detector: TorchDetector,
    pixels: np.ndarray,
    transform: ImageTransform,
    input_pixels: np.ndarray,
    levels: tuple[Level, ...],
    box_head: BoxHead,
    cutting: Pooling | Warping,
    watch: Stopwatch,
    progress: Progress | None,
) -> Trace:
    """Search the photo, and score the regions that the model's own settings keep."""
    info, search = detector.info, selective_search.search(pixels)
    watch.lap("proposals")
    head = RegionHead(
        transform,
        SearchProposer(transform, search),
        HeadCache(box_head, len(search.boxes), len(info.class_names)),
        DeltaCoder(detector.network.box_weights),
        cutting,
        info.defaults.score_floor,
        info.scores_are_margins,
    )
    trace = Trace(info, transform, input_pixels, levels, watch.laps, head)
    trace.replay(progress=progress)
    watch.lap("head")
    return trace
