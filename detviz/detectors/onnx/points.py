"""An export of Ultralytics' YOLO. It is cut ahead of any NMS or top-k, which replay then runs with live thresholds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detviz.detectors.onnx import inside
from detviz.detectors.onnx.assumptions import LETTERBOX, GraphAssumptions
from detviz.detectors.onnx.base import LAP, GraphDetector, Outputs, TrialRun, names_for
from detviz.detectors.onnx.graph import Graph, attribute
from detviz.detectors.yolo import heads
from detviz.detectors.yolo.heads import ONE_TO_MANY, ONE_TO_ONE
from detviz.detectors.yolo.letterbox import as_undone
from detviz.detectors.yolo.losses import YoloLosses
from detviz.ops.boxes import centres, corners_of
from detviz.ops.coding import DistanceCoder
from detviz.pipeline.architecture import Block
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.settings import Settings
from detviz.pipeline.transform import ImageTransform

_USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_BODY = Block("Backbone and neck", (heads.LETTERBOX.name,), "a C×H×W map for each level", "features", LAP)
LOGITS, ROWS, _BOXES, _SIDES, _MAP = "class logits", "boxes and scores", "point boxes", "side logits", "neck map"


@dataclass(frozen=True)
class PointTaps:
    """The tensors to draw from a graph, by the names under which they come out."""

    tensors: dict[str, str]
    bins_axis: int

    @classmethod
    def of(cls, graph: Graph) -> Self | None:
        """None where the graph cannot be such an export."""
        first, join = graph.outputs[0], inside.joining(graph)
        picks = bool(graph.in_tail("NonMaxSuppression", "TopK"))
        # Only Ultralytics' own last steps are known to be those that replay runs.
        if join and (join.output[0] == first.name or (picks and graph.metadata.get("author") == "Ultralytics")):
            tensors = {_BOXES: join.input[0], LOGITS: graph.maker(join.input[1]).input[0]}
        elif not picks and len(first.shape) == 3 and (len(graph.outputs) == 1 or "task" in graph.metadata):
            tensors = {ROWS: first.name}  # rounded or quantised on the way out, so the tensors inside would flatter it
        else:
            return None
        softmax = inside.side_softmax(graph, next(iter(tensors.values())))
        maps = {f"{_MAP} {n}": name for n, name in enumerate(inside.neck_maps(graph, [*tensors.values()]))}
        sides = {_SIDES: softmax.input[0]} if softmax else {}
        return cls(tensors | maps | sides, attribute(softmax, "axis", -1) if softmax else 0)

    def choices(self) -> list[dict[str, str]]:
        """All the tensors, then those without the sides, and last only those that the detections come from."""
        return [
            {name: tensor for name, tensor in self.tensors.items() if not name.startswith(left_out)}
            for left_out in ((), (_SIDES,), (_SIDES, _MAP))
        ]


@dataclass(frozen=True)
class PointLayout:
    """What a trial run shows of those tensors."""

    taps: PointTaps
    strides: tuple[int, ...]
    maps: tuple[str, ...]
    """Finest first. Empty where they were not found."""
    box_format: str
    bins: int
    """1 where the sides' distributions were not found."""
    columns: int
    """Beside each box: the classes, and in the graph's own output any masks' weights or key points."""

    @classmethod
    def of(cls, taps: PointTaps, trial: TrialRun) -> Self | None:
        """None where the boxes do not lie on a grid of points."""
        outputs, (width, height) = trial.outputs, trial.transform.padded
        rows = outputs[_BOXES if _BOXES in outputs else ROWS]
        if rows.ndim != 3 or rows.shape[1] < 4 + (ROWS in outputs):
            return None
        maps = [name for name, values in outputs.items() if name.startswith(_MAP) and values.ndim == 4]
        maps.sort(key=lambda name: -outputs[name].shape[3])
        found, count = tuple(max(1, width // outputs[name].shape[3]) for name in maps), rows.shape[2]
        fitting = (
            s for s in (found, *_USUAL_STRIDES) if sum((width // each) * (height // each) for each in s) == count
        )
        if (strides := next(fitting, None)) is None:
            return None
        # A box's first number follows its point across the input. So does the third, unless it is a width.
        xs = centres(heads.grid_of(heads.bare_levels(trial.transform, strides[:1])).input_boxes)[:, 0]
        first, third = (np.cov(xs, rows[0, column, : len(xs)])[0, 1] / xs.var() for column in (0, 2))
        if not first > 0.5:
            return None
        sides = outputs.get(_SIDES, np.zeros(0))
        has_bins = sides.ndim == 4 and sides[0].size == 4 * count * sides.shape[taps.bins_axis]
        return cls(
            taps,
            strides,
            tuple(maps) * (strides == found),
            "xyxy" if third > 0.5 else "cxcywh",
            sides.shape[taps.bins_axis] if has_bins else 1,
            outputs[LOGITS].shape[2] if LOGITS in outputs else rows.shape[1] - 4,
        )


class PointDetector(YoloLosses, GraphDetector):
    about_losses = (
        "Training lowers the sum of these terms, shown where on the photo they arise. "
        "An export does not record the terms' gains, so these are Ultralytics' defaults."
    )

    def __init__(self, graph: Graph, trial: TrialRun, layout: PointLayout, assumed: GraphAssumptions) -> None:
        task, has_logits, self._layout = graph.metadata.get("task"), LOGITS in trial.outputs, layout
        has_extras = not has_logits and task in ("segment", "pose") and 0 < len(assumed.class_names) < layout.columns
        names = names_for(len(assumed.class_names) if has_extras else layout.columns, trial.path, assumed)
        self._has_nms = bool(graph.in_tail("NonMaxSuppression"))
        head = ONE_TO_ONE if graph.in_tail("TopK") and not self._has_nms else ONE_TO_MANY
        is_plain = task == "detect" and graph.metadata.get("head", "Detect") in ("Detect", "v10Detect")
        # Without its distributions, a DFL term would pass for an L1 term.
        has_sides = layout.bins > 1 or _SIDES not in layout.taps.tensors
        has_losses = is_plain and has_logits and has_sides and bool(layout.maps)
        body = (_BODY,) if layout.maps else (replace(_BODY, stage="points"),)
        info = heads.describe(trial.path.name, names, layout.strides, 0, head, body, layout.bins, has_losses)
        defaults = _own_settings(graph, info.defaults)
        super().__init__(trial, assumed, replace(info, defaults=defaults))

    def read(self, outputs: Outputs, transform: ImageTransform) -> DenseOutput:
        layout, has_logits = self._layout, LOGITS in outputs
        if layout.maps:
            grid = heads.grid_of(heads.levels_of([outputs[name][0] for name in layout.maps], layout.strides))
        else:
            grid = heads.grid_of(heads.bare_levels(transform, layout.strides))
        rows = outputs[_BOXES if has_logits else ROWS][0].T
        distances = DistanceCoder().encode(corners_of(rows[:, :4], layout.box_format), grid.input_boxes)
        classes = (
            outputs[LOGITS][0] if has_logits else np.ascontiguousarray(rows[:, 4 : 4 + len(self.info.class_names)])
        )
        sides = None
        if layout.bins > 1:  # releases order these axes differently
            sides = np.moveaxis(outputs[_SIDES], layout.taps.bins_axis, -1)[0]
            sides = sides if len(sides) == len(grid) else sides.swapaxes(0, 1)
        transform = as_undone(transform) if self._assumed.resize == LETTERBOX else transform
        output = heads.dense_output(transform, grid, classes, distances, sides)
        # The graph's own NMS shifts its classes apart by too little to round the boxes.
        return replace(output, gives_scores=not has_logits, nms_shift=0.0 if self._has_nms else output.nms_shift)


def _own_settings(graph: Graph, usual: Settings) -> Settings:
    """The thresholds that were built into the steps that are cut off."""
    if not graph.in_tail("NonMaxSuppression", "TopK"):
        return usual
    shape = graph.outputs[0].shape
    usual = replace(usual, max_detections=(shape[1] if len(shape) == 3 else None) or usual.max_detections)
    if not (found := graph.in_tail("NonMaxSuppression")):
        return replace(usual, multi_label=not graph.in_tail("ArgMax"))
    boxes, overlap = found[0].input[0], "".join(found[0].input[3:4])
    floors = (graph.number(node.input[1]) for node in graph.in_tail("Greater"))
    floor, iou = next((each for each in floors if each is not None), usual.score_floor), graph.number(overlap)
    # It keeps the classes apart, if at all, by adding their labels to the boxes.
    by_class = any(node.op_type == "ArgMax" for node in graph.upstream([boxes]))
    iou = usual.nms_iou if iou is None else iou
    return replace(usual, score_floor=floor, nms_iou=iou, nms="greedy" if by_class else "agnostic")
