"""Any other graph that gives boxes and scores. Nothing is known of its inside."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from detviz.detectors.assumptions import label_names
from detviz.detectors.onnx import assumptions as words
from detviz.detectors.onnx.assumptions import GraphAssumptions
from detviz.detectors.onnx.base import LAP, GraphDetector, Outputs, TrialRun, names_for
from detviz.detectors.onnx.graph import Graph
from detviz.errors import InputError
from detviz.ops.boxes import corners_of
from detviz.ops.coding import CornerCoder
from detviz.ops.ordering import best_first
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.detections import Detections
from detviz.pipeline.listed import ListedOutput
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind, Priors
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import best_class_steps, listed_steps
from detviz.pipeline.transform import ImageTransform

_DEFAULTS = Settings(top_k=30_000, multi_label=False, score_floor=0.001, max_detections=300)
_PICKING = ("NonMaxSuppression", "TopK", "If", "Loop")  # torchvision hides its NMS in a branch
_UNNAMED_LABELS = 100  # a graph that gives labels does not say how many there are
UNDECODED = "Pass detviz.load_detector a function that decodes them, or open its results with --detections"


class Columns(NamedTuple):
    """A part of one output, which has a row for each box."""

    output: str
    rank: int
    """Of that output without its batch: 1 for a number a box."""
    part: slice = slice(None)
    transposed: bool = False

    def of(self, outputs: Outputs) -> np.ndarray:
        """N×C, of the first photo."""
        values = _unbatched(outputs[self.output], self.rank)
        return (values[:, None] if self.rank == 1 else values.T if self.transposed else values)[:, self.part]


@dataclass(frozen=True)
class BoxLayout:
    boxes: Columns
    scores: Columns
    labels: Columns | None = None
    """With them, a box has one score. Without, it has one for each class."""

    @classmethod
    def of(cls, graph: Graph, trial: TrialRun) -> Self:
        outputs = {name: values for name, values in trial.outputs.items() if isinstance(values, np.ndarray)}
        picks = bool(graph.in_tail(*_PICKING))
        if layout := cls._apart(outputs) or cls._together(outputs, picks):
            return layout
        shapes = ", ".join(f"{name} ({'×'.join(map(str, values.shape))})" for name, values in outputs.items())
        if len(outputs) == 1 and next(iter(outputs.values())).ndim == 2:
            raise InputError(f"it gives {shapes}, as a classifier does, and no boxes. detviz needs a detector")
        raise InputError(f"detviz finds no boxes and scores among its outputs: {shapes}. {UNDECODED}")

    @classmethod
    def _apart(cls, outputs: Outputs) -> Self | None:
        """Boxes, with or without their scores, in an output of their own."""
        tables = {name: _unbatched(values, 2) for name, values in outputs.items() if 2 <= values.ndim <= 4}
        found = [name for name, table in tables.items() if table.ndim == 2 and table.shape[1] in (4, 5)]
        if len(outputs) < 2 or not found:
            return None
        boxes = min(found, key=lambda name: ("box" not in name.lower(), "raw" in name.lower()))
        count, rank = len(tables[boxes]), min(outputs[boxes].ndim, 3)
        others = {name: values for name, values in outputs.items() if name != boxes and "num" not in name.lower()}
        lists = [name for name, values in others.items() if values.ndim == rank - 1 and values.shape[-1] == count]
        labels = [name for name in lists if outputs[name].dtype.kind in "iu" or _is_named(name, "label", "class")]
        labels.sort(key=lambda name: not _is_named(name, "label", "class"))
        scores = sorted((name for name in lists if name not in labels), key=lambda name: "score" not in name.lower())
        corners = Columns(boxes, 2, slice(4))
        if labels and tables[boxes].shape[1] == 5:
            return cls(corners, Columns(boxes, 2, slice(4, 5)), Columns(labels[0], 1))
        if scores:
            return cls(corners, Columns(scores[0], 1), Columns(labels[0], 1) if labels else None)
        for name, values in others.items():
            if values.ndim == rank and count in values.shape[-2:]:
                return cls(corners, Columns(name, 2, transposed=values.shape[-2] != count))
        return None

    @classmethod
    def _together(cls, outputs: Outputs, picks: bool) -> Self | None:
        """One table. `picks` is whether the graph chooses among its boxes itself."""
        name, values = next(iter(outputs.items()), ("", np.zeros(0)))
        if values.ndim != 3 and not (values.ndim == 2 and picks):
            return None
        table = _unbatched(values, 2)
        transposed = not picks and table.shape[0] < table.shape[1]
        table = table.T if transposed else table

        def part(start: int, stop: int | None) -> Columns:
            return Columns(name, 2, slice(start, stop), transposed)

        if picks and table.shape[1] in (6, 7):
            start = table.shape[1] - 6  # a seventh column, the first, numbers the photo
            is_whole = (table[:, start + 4 :] % 1 == 0).all(axis=0)
            label = 4 if is_whole[0] and (start or not is_whole[1]) else 5
            if is_whole[label - 4]:
                score, label = start + 9 - label, start + label
                return cls(part(start, start + 4), part(score, score + 1), part(label, label + 1))
        return cls(part(0, 4), part(4, None)) if table.shape[1] > 4 else None

    def guesses(self, graph: Graph, trial: TrialRun, class_count: int) -> dict[str, Any]:
        """The fields of `GraphAssumptions` that bear on these outputs, as the sample photo's numbers suggest them."""
        boxes, scores = self.boxes.of(trial.outputs), self.scores.of(trial.outputs)
        boxes = boxes[boxes.any(axis=1)]  # the rest is padding
        if self.labels is None and (boxes[:, 2:] < 0).sum() > 0.2 * len(boxes):
            raise InputError(f"its boxes are offsets that are yet to be decoded, as YOLOX's are. {UNDECODED}")
        are_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).sum() >= 0.95 * len(boxes)
        guessed: dict[str, Any] = {
            "boxes": ("yxyx" if self.boxes.output == "detection_boxes" else "xyxy") if are_corners else "cxcywh",
            "box_units": "fractions" if len(boxes) and np.median(boxes.max(axis=1)) < 1.5 else "pixels",
        }
        is_set = self.scores.output == "logits"  # Transformers' name for the output of DETR and its kin
        if self.labels is not None:
            # torchvision's exports take a photo with no batch round it. They and TensorFlow's count classes from 1.
            from_one = len(trial.feed.image.shape) == 3 or self.boxes.output == "detection_boxes"
            return guessed | {"background": from_one, "nms": "none" if graph.in_tail(*_PICKING) else "greedy"}
        if scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1:
            # In one table with a row for each box, the YOLOs that have an objectness put it first.
            is_rows = self.scores.output == self.boxes.output and not self.scores.transposed and len(scores) > 1000
            has_objectness = scores.shape[1] == class_count + 1 if class_count else is_rows and scores.shape[1] > 1
            kind = words.OBJECTNESS if has_objectness else words.SCORES
        else:  # most boxes are background, so that is where a softmax has most of its best logits
            best = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
            is_softmax = scores.shape[1] > 1 and np.median(scores.max(axis=1)) > 0
            ends = {words.BACKGROUND_FIRST: best[0], words.BACKGROUND_LAST: best[-1]}
            kind = next((name for name, share in ends.items() if is_softmax and share > 0.3), words.LOGITS)
        return guessed | {"scores": kind, "nms": "none" if is_set else "greedy"}


class BoxDetector(GraphDetector):
    def __init__(self, trial: TrialRun, layout: BoxLayout, assumed: GraphAssumptions) -> None:
        self._layout, is_listed = layout, layout.labels is not None
        self._uses_softmax = assumed.scores in (words.BACKGROUND_FIRST, words.BACKGROUND_LAST)
        if is_listed:
            names = label_names(assumed.class_names, assumed.background, _UNNAMED_LABELS)
        else:
            others = self._uses_softmax or assumed.scores == words.OBJECTNESS
            if (count := layout.scores.of(trial.outputs).shape[1] - others) < 1:
                raise InputError(f"it gives one number beside each box, too few for {assumed.scores}")
            names = names_for(count, trial.path, assumed, self._uses_softmax)
        output = "N boxes, scores and labels" if is_listed else "A×K scores and A×4 boxes"
        graph = Block("Graph", (RESIZE.name,), output, "scores", LAP)
        info = ModelInfo(
            title=trial.path.name,
            architecture=Architecture((RESIZE, graph, *final_blocks(graph.name, assumed.nms != "none"))),
            prior=PriorKind.CANDIDATE if is_listed else PriorKind.BOX,
            head_steps=listed_steps() if is_listed else best_class_steps(PriorKind.BOX),
            class_names=names,
            first_label=int(assumed.background if is_listed else self._uses_softmax),
            defaults=replace(_DEFAULTS, nms=assumed.nms),  # type: ignore[arg-type]
            input_size=0,
        )
        super().__init__(trial, assumed, info)

    def read(self, outputs: Outputs, transform: ImageTransform) -> DenseOutput | ListedOutput:
        layout, assumed, size = self._layout, self._assumed, np.array(transform.padded * 2, np.float32)
        boxes = corners_of(layout.boxes.of(outputs).astype(np.float32), assumed.boxes)
        boxes = boxes * size if assumed.box_units == "fractions" else boxes
        scores, objectness = layout.scores.of(outputs).astype(np.float32), None
        if layout.labels is not None:
            labels = layout.labels.of(outputs)[:, 0].astype(np.int64)
            return self._listed(transform.to_photo(transform.clip(boxes)), scores[:, 0], labels)
        if assumed.scores == words.OBJECTNESS:
            objectness, scores = scores[:, 0], scores[:, 1:]
        elif assumed.scores == words.BACKGROUND_LAST:
            scores = np.roll(scores, 1, axis=1)
        return DenseOutput(
            transform,
            Priors(PriorKind.BOX, np.tile(np.append(size[:2] * 0, size[2:]), (len(boxes), 1))),
            np.ascontiguousarray(scores),
            boxes,
            CornerCoder(),
            uses_softmax=self._uses_softmax,
            top_k_scope="photo",
            gives_scores=assumed.scores in (words.SCORES, words.OBJECTNESS),
            objectness=objectness,
        )

    def _listed(self, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> ListedOutput:
        """Without the padding, which has a score of 0 or a label of −1."""
        rows, count = np.flatnonzero((labels >= self.info.first_label) & (scores > 0)), len(self.info.class_names)
        if (last := labels[rows].max(initial=0)) >= count:
            raise InputError(
                f"{self.info.title} gives label {last}, and its class names end at {count - 1}. "
                f"Correct class_names or background, in Model › Assumptions or in {self.info.title}.detviz.json"
            )
        rows = rows[best_first(scores[rows])]
        return ListedOutput(Detections(boxes[rows], scores[rows], labels[rows], np.arange(len(rows))), count)


def _is_named(name: str, *parts: str) -> bool:
    return any(part in name.lower() for part in parts) and "score" not in name.lower()


def _unbatched(values: np.ndarray, rank: int) -> np.ndarray:
    if values.ndim == 4 and values.shape[2] == 1:  # one box for all classes, on an axis of its own
        values = values[:, :, 0]
    return values[0] if values.ndim > rank else values
