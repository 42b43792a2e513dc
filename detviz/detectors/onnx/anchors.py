"""An export of classic YOLOv5: a box, an objectness and class scores for each anchor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detviz.detectors.onnx import inside
from detviz.detectors.onnx.assumptions import GraphAssumptions
from detviz.detectors.onnx.base import LAP, GraphDetector, Outputs, TrialRun, names_for
from detviz.detectors.onnx.graph import Graph
from detviz.detectors.yolo import heads
from detviz.ops.boxes import centres, corners_of, sizes
from detviz.pipeline.architecture import Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid, PriorKind
from detviz.pipeline.steps import best_class_steps
from detviz.pipeline.transform import ImageTransform

_ROWS, _MAP, _SIZES = "boxes and scores", "neck map {}", "anchor sizes {}"
_BODY = "Backbone and neck"
_ARCHITECTURE = Architecture(
    (
        heads.LETTERBOX,
        Block(_BODY, (heads.LETTERBOX.name,), "a C×H×W map for each level", "features", LAP),
        Block("Anchors", (_BODY,), "A×4 anchors", "anchors", LAP),
        Block("Head", (_BODY, "Anchors"), "A×K scores, A objectnesses and A×4 boxes", "scores", LAP),
        *final_blocks("Head"),
    )
)
_DEFAULTS = replace(heads.DEFAULTS[heads.ONE_TO_MANY], nms_iou=0.45, max_detections=1000)  # as in its detect.py


@dataclass(frozen=True)
class StretchCoder:
    """A shift of the anchor's centre in input pixels, and the factors by which its width and height grow."""

    def encode(self, targets: np.ndarray, references: np.ndarray) -> np.ndarray:
        return np.concatenate([centres(targets) - centres(references), sizes(targets) / sizes(references)], axis=-1)

    def decode(self, offsets: np.ndarray, references: np.ndarray) -> np.ndarray:
        middles, extents = centres(references) + offsets[..., :2], sizes(references) * offsets[..., 2:]
        return np.concatenate([middles - extents / 2, middles + extents / 2], axis=-1)


def anchor_taps(graph: Graph) -> dict[str, str] | None:
    """The tensors to draw from a graph, by the names under which they come out. None for another kind of graph."""
    products = inside.anchor_products(graph)
    if not products or graph.in_tail("NonMaxSuppression", "TopK"):
        return None
    taps = {_ROWS: graph.outputs[0].name}
    for level, product in enumerate(products):
        last = [node for node in graph.upstream(product.input[:1]) if node.op_type in ("Conv", "ConvInteger")]
        if len(last) != 1:
            return None
        taps |= {_MAP.format(level): inside.map_read_by(graph, last[0]), _SIZES.format(level): product.input[1]}
    return taps


@dataclass(frozen=True, eq=False)
class AnchorLayout:
    maps: tuple[str, ...]
    """Finest first, as in the graph's output."""
    strides: tuple[int, ...]
    sizes: tuple[np.ndarray, ...]
    """For each level, the k×2 widths and heights of its anchors."""

    @classmethod
    def of(cls, trial: TrialRun) -> Self | None:
        """None where the rows of the output are not those anchors'."""
        outputs = trial.outputs
        order = sorted(range(len(outputs) // 2), key=lambda level: -outputs[_MAP.format(level)].shape[-1])
        maps, shapes = ([outputs[name.format(level)] for level in order] for name in (_MAP, _SIZES))
        if outputs[_ROWS].ndim != 3 or any(each.ndim != 5 or each.shape[4] != 2 for each in shapes):
            return None
        count = sum(each[0, 0].size * anchors.shape[1] for each, anchors in zip(maps, shapes, strict=True))
        if outputs[_ROWS].shape[1] != count or outputs[_ROWS].shape[2] < 6:
            return None
        strides = tuple(trial.transform.padded[0] // each.shape[-1] for each in maps)
        return cls(tuple(map(_MAP.format, order)), strides, tuple(each[0, :, 0, 0] for each in shapes))


class AnchorDetector(GraphDetector):
    rival = "retinanet"

    def __init__(self, graph: Graph, trial: TrialRun, layout: AnchorLayout, assumed: GraphAssumptions) -> None:
        # A segmentation model's second output holds the masks, whose weights follow the classes.
        masks = graph.outputs[1].shape if len(graph.outputs) == 2 else ()
        count = trial.outputs[_ROWS].shape[2] - 5 - ((masks[1] or 0) if len(masks) == 4 else 0)
        info = ModelInfo(
            title=trial.path.name,
            architecture=_ARCHITECTURE,
            prior=PriorKind.ANCHOR,
            head_steps=best_class_steps(PriorKind.ANCHOR),
            class_names=names_for(count, trial.path, assumed),
            defaults=_DEFAULTS,
            input_size=0,
            confidence=heads.CONFIDENCE,
        )
        super().__init__(trial, assumed, info)
        self._layout = layout

    def read(self, outputs: Outputs, transform: ImageTransform) -> DenseOutput:
        layout, anchors, order, start = self._layout, [], [], 0
        cells = heads.grid_of(heads.levels_of([outputs[name][0] for name in layout.maps], layout.strides))
        for level, extents in enumerate(layout.sizes):
            middles = centres(cells.input_boxes[cells.span(level)])[:, None]
            anchors.append(np.concatenate([middles - extents / 2, middles + extents / 2], axis=2).reshape(-1, 4))
            # The graph goes through a level once for each of its anchors, and detviz goes cell by cell.
            order.append(start + np.arange(len(anchors[-1])).reshape(len(extents), -1).T.ravel())
            start += len(anchors[-1])
        grid = PriorGrid(PriorKind.ANCHOR, np.concatenate(anchors), cells.levels, tuple(map(len, layout.sizes)))
        rows, coder = outputs[_ROWS][0].take(np.concatenate(order), axis=0), StretchCoder()
        return DenseOutput(
            transform,
            grid,
            rows[:, 5 : 5 + len(self.info.class_names)],
            coder.encode(corners_of(rows[:, :4], "cxcywh"), grid.input_boxes),
            coder,
            top_k_scope="photo",
            gives_scores=True,
            objectness=rows[:, 4],
            nms_shift=heads.CLASS_SHIFT,
        )
