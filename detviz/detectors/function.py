"""A user's Python function as a detector. Imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from detviz.detectors.base import Detector, Stopwatch
from detviz.errors import InputError
from detviz.ops.ordering import best_first
from detviz.pipeline.architecture import Architecture, Block, final_blocks
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.pipeline.listed import ListedOutput
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import listed_steps
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

_PARTS = ("boxes", "scores", "labels")
_ARCHITECTURE = Architecture(
    (
        Block("Photo", (), "H×W×3 pixels", "input"),
        Block("Function", ("Photo",), "N boxes, scores and labels", "scores", "head"),
        *final_blocks("Function"),
    )
)


class FunctionDetector(Detector):
    def __init__(self, function: Callable[[np.ndarray], Any], class_names: Sequence[str] | None) -> None:
        if isinstance(class_names, str | Mapping) or class_names is None or not len(class_names):
            raise InputError(
                "a function needs a list of its labels' names, from label 0: "
                "detviz.load_detector(function, class_names=[...])"
            )
        self._function = function
        self.info = ModelInfo(
            title=getattr(function, "__name__", type(function).__name__),
            architecture=_ARCHITECTURE,
            prior=PriorKind.CANDIDATE,
            head_steps=listed_steps(),
            class_names=tuple(map(str, class_names)),
            defaults=Settings(score_floor=0.001),
            input_size=0,
            input_parameter=None,
        )

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        watch, size = Stopwatch(), (pixels.shape[1], pixels.shape[0])
        returned = self._function(pixels.copy())  # it may draw on the array, or normalise it in place
        try:
            found = _checked(returned, len(self.info.class_names), size)
        except InputError as error:
            raise InputError(f"{self.info.title} {error}") from error
        watch.lap("head")
        head = ListedOutput(found, len(self.info.class_names))
        return Trace(self.info, ImageTransform(size, size, size), pixels, (), watch.laps, head)


def _as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, which may be on a GPU, in bfloat16 or part of a graph
        values = values.detach().cpu().float()
        return values.numpy()
    try:
        return np.array(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"returned {name} that are not an array of numbers") from error


def _checked(returned: Any, class_count: int, size: tuple[int, int]) -> Detections:
    """An error's message follows the function's name."""
    if isinstance(returned, Mapping) and all(name in returned for name in _PARTS):
        returned = [returned[name] for name in _PARTS]
    if not isinstance(returned, tuple | list) or len(returned) != 3:
        raise InputError(f"must return a tuple or dict of boxes, scores and labels, not this {type(returned).__name__}")
    boxes, scores, labels = map(_as_array, returned, _PARTS)
    if not (boxes.size or scores.size or labels.size):
        boxes, scores, labels = boxes.reshape(0, 4), scores.ravel(), labels.ravel()
    if scores.ndim != 1 or labels.shape != scores.shape or boxes.shape != (len(scores), 4):
        shapes = f"{boxes.shape}, {scores.shape} and {labels.shape}"
        raise InputError(f"must return N×4 boxes, N scores and N labels, not the shapes {shapes}")
    if not np.isfinite(boxes).all():
        raise InputError("returned a box that is NaN or infinite")
    if (is_inverted := (boxes[:, 2:] < boxes[:, :2]).any(axis=1)).any():
        raise InputError(f"returned the box {boxes[is_inverted][0].tolist()}: boxes must be x1, y1, x2, y2")
    if 0 < boxes.max(initial=0) < 2 < min(size) / 8:
        raise InputError("returned boxes that look like fractions of the photo: they must be in its pixels")
    if len(wrong := scores[~((scores >= 0) & (scores <= 1))]):
        raise InputError(f"returned the score {wrong[0]:g}: scores must be from 0 to 1")
    if len(wrong := labels[~np.isin(labels, np.arange(class_count))]):
        raise InputError(f"returned the label {wrong[0]:g}, but class_names covers the labels 0 to {class_count - 1}")
    order = best_first(scores)
    return Detections(boxes[order], scores[order], labels[order].astype(np.int64), np.arange(len(order)))
