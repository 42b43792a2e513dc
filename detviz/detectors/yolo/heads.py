"""What a YOLO says about itself and records of its head, for a checkpoint and an export alike. Imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from detviz.ops.alignment import AlignmentRule
from detviz.ops.coding import DistanceCoder
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.level import Level
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid, PriorKind
from detviz.pipeline.settings import INPUT_SIZE, Settings
from detviz.pipeline.steps import best_class_steps
from detviz.pipeline.transform import ImageTransform

ONE_TO_MANY, ONE_TO_ONE = "one-to-many", "one-to-one"
CONFIDENCE = 0.25
CLASS_SHIFT = 7680.0
"""`predict` keeps the classes apart in one pass of NMS by moving each one's boxes this many pixels further."""
# The floor is `val`'s, so that AP is computed as far down as there. All else is `predict`'s.
DEFAULTS = {
    ONE_TO_MANY: Settings(top_k=30_000, multi_label=False, score_floor=0.001, nms_iou=0.7, max_detections=300),
    ONE_TO_ONE: Settings(top_k=2048, score_floor=0.001, nms_iou=0.7, max_detections=300, nms="none"),
}
LONGER_SIDE = replace(
    INPUT_SIZE,
    tip="The length of the photo's longer side, rounded up to the largest stride. The network runs again",
    high=1920,
)
LETTERBOX = replace(RESIZE, name="Letterbox")
_RESULTS = "run it yourself, and open its results with --detections"
_OTHER_TASKS = {
    "Classify": "classifier",
    "SemanticSegment": "model for semantic segmentation",
    "Depth": "model for depth",
}


class Gains(NamedTuple):
    """What training multiplies its three terms by, and the class term's classes."""

    box: float = 7.5
    cls: float = 0.5
    dfl: float = 1.5
    class_weights: tuple[float, ...] | None = None


def refusal(head: str, file_name: str) -> str:
    """Why detviz does not open a model with this class of head, and what to do instead."""
    if head in _OTHER_TASKS:
        return f"it is an Ultralytics {_OTHER_TASKS[head]}, which gives no boxes. detviz needs a detector"
    if head.startswith("OBB"):
        return (
            f"it is an Ultralytics model of rotated boxes (OBB), and detviz shows upright ones. For those, {_RESULTS}"
        )
    export = f"yolo export model={file_name} format=onnx"
    if head == "RTDETRDecoder":
        return f"it is Ultralytics' RT-DETR, which detviz opens as ONNX. Export it: {export}"
    if head.startswith(("World", "YOLOE")):
        return f"it is a YOLO-World or YOLOE, which detviz opens as ONNX. Set its classes, and export it: {export}"
    return (
        f"its head, {head or 'which is its own'}, is not one that detviz replays. Export it ({export}), or {_RESULTS}"
    )


def describe(
    title: str,
    class_names: Sequence[str],
    strides: Sequence[int],
    input_size: int,
    head: str,
    body: Sequence[Block],
    bins: int,
    has_losses: bool,
) -> ModelInfo:
    """`body` are the blocks between the letterbox and the head. `bins` is 1 where the sides have no distribution."""
    last, lap = body[-1].name, "head" if len(body) > 1 else body[-1].lap
    output = "A×K scores and " + (f"A×4 distributions over {bins} distances" if bins > 1 else "A×4 distances")
    losses = ("Box", "Class", "DFL" if bins > 1 else "L1") * has_losses
    name = "Head" if head == ONE_TO_MANY else "One-to-one head"
    blocks = (
        LETTERBOX,
        *body,
        Block("Points", (last,), "A×2 points", "points", lap),
        Block(name, (last, "Points"), output, "scores", lap, losses=losses),
        *final_blocks(name, nms=head == ONE_TO_MANY),
    )
    picks = (10, 10) if head == ONE_TO_MANY else (7, 1)
    return ModelInfo(
        title=title,
        architecture=Architecture(blocks),
        prior=PriorKind.POINT,
        head_steps=best_class_steps(PriorKind.POINT),
        class_names=tuple(class_names),
        defaults=DEFAULTS[head],
        input_size=input_size,
        input_parameter=LONGER_SIDE,
        confidence=CONFIDENCE,
        alignment_rule=AlignmentRule(*picks, least_side=strides[:2][-1]) if has_losses else None,
    )


def rounded_up(size: int, strides: Sequence[int]) -> tuple[int, int]:
    """A size that the network can take, and the multiple that its input is padded to."""
    stride = max(*strides, 32)
    return -(-size // stride) * stride, stride


def levels_of(maps: Sequence[np.ndarray], strides: Sequence[int]) -> tuple[Level, ...]:
    """From C×H×W maps. Each level is named after how often the input was halved."""
    return tuple(
        Level(f"P{round(math.log2(stride))}", features, (stride, stride), centre=0.5)
        for features, stride in zip(maps, strides, strict=True)
    )


def bare_levels(transform: ImageTransform, strides: Sequence[int]) -> tuple[Level, ...]:
    """With no channels, for a graph whose maps are out of reach."""
    width, height = transform.padded
    return levels_of([np.zeros((0, height // stride, width // stride), np.float32) for stride in strides], strides)


def grid_of(levels: tuple[Level, ...]) -> PriorGrid:
    cells = _cells(tuple((level.shape, level.stride[0]) for level in levels))
    return PriorGrid(PriorKind.POINT, cells, levels, (1,) * len(levels))


@lru_cache(maxsize=8)
def _cells(levels: tuple[tuple[tuple[int, int], float], ...]) -> np.ndarray:
    corners = [(np.indices(shape)[::-1].reshape(2, -1).T * stride, stride) for shape, stride in levels]
    cells = np.concatenate([np.hstack([each, each + stride]) for each, stride in corners], dtype=np.float32)
    cells.flags.writeable = False
    return cells


def dense_output(
    transform: ImageTransform,
    grid: PriorGrid,
    logits: np.ndarray,
    distances: np.ndarray,
    side_logits: np.ndarray | None,
) -> DenseOutput:
    """From A×K logits and A×4 distances in cells."""
    return DenseOutput(
        transform,
        grid,
        logits,
        distances,
        DistanceCoder(),
        top_k_scope="photo",
        side_logits=side_logits,
        nms_shift=CLASS_SHIFT,
    )
