"""From an ONNX file to the Detector that sees furthest into it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detviz.datasets.images import read_image
from detviz.detectors.assumptions import Assumed, Contradiction
from detviz.detectors.onnx import assumptions as words
from detviz.detectors.onnx.anchors import AnchorDetector, AnchorLayout, anchor_taps
from detviz.detectors.onnx.assumptions import GraphAssumptions
from detviz.detectors.onnx.base import GraphDetector, TrialRun
from detviz.detectors.onnx.boxes import UNDECODED, BoxDetector, BoxLayout
from detviz.detectors.onnx.feeding import Feed
from detviz.detectors.onnx.graph import Graph
from detviz.detectors.onnx.points import LOGITS, PointDetector, PointLayout, PointTaps
from detviz.detectors.onnx.runtime import Session
from detviz.detectors.yolo.heads import refusal
from detviz.errors import InputError
from detviz.paths import RESOURCES

_HEAD_OF_TASK = {"classify": "Classify", "obb": "OBB", "semantic": "SemanticSegment", "depth": "Depth"}
_IMAGENET: dict[str, Any] = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


def load(path: Path, class_names: Sequence[str] | None, corrected: Assumed | None) -> GraphDetector:
    try:
        return _Opening(path, class_names, corrected).detector()
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except (IndexError, TypeError, ValueError) as error:  # from tensors of shapes that no known layout has
        raise InputError(f"{path}: detviz cannot make out its boxes ({error}). {UNDECODED}") from error


class _Opening:
    def __init__(self, path: Path, class_names: Sequence[str] | None, corrected: Assumed | None) -> None:
        self.path, self.graph, self._names, self._corrected = path, Graph(path), class_names, corrected
        if (task := self.graph.metadata.get("task")) in _HEAD_OF_TASK:
            raise InputError(refusal(_HEAD_OF_TASK[task], path.name))
        self.feed = Feed.of(self.graph)
        self._is_ultralytics = self.graph.metadata.get("author") == "Ultralytics"
        self._sample = read_image(RESOURCES / "samples" / "all-together.jpg")

    def detector(self) -> GraphDetector:
        graph, as_yolo = self.graph, self._usual(is_yolo=True)
        if taps := anchor_taps(graph):
            trial = self._trial(graph.serialised(taps), as_yolo)
            if anchors := AnchorLayout.of(trial):
                return AnchorDetector(graph, trial, anchors, self._settled(as_yolo))
        if point_taps := PointTaps.of(graph):
            trial = self._faithful_trial(point_taps.choices(), as_yolo)
            if points := PointLayout.of(point_taps, trial):
                return PointDetector(graph, trial, points, self._settled(as_yolo))
        usual = self._usual(is_yolo=False)
        trial = self._trial(graph.serialised(), usual)
        layout = BoxLayout.of(graph, trial)
        if graph.metadata.get("head") == "RTDETRDecoder" or "RT-DETR" in graph.metadata.get("description", ""):
            usual = replace(usual, resize=words.STRETCH, boxes="cxcywh", box_units="fractions")
        else:
            guesses = layout.guesses(graph, trial, len(self._names or usual.class_names))
            usual = replace(usual, asked=(*usual.asked, *guesses), **guesses)
        return BoxDetector(trial, layout, self._settled(usual))

    def _usual(self, is_yolo: bool) -> GraphAssumptions:
        """What the metadata says about the classes and the input, and what is most likely where it is silent."""
        feed, names, size = self.feed, self.graph.noted("names"), self.graph.noted("imgsz")
        names = (
            [names.get(label, f"class {label}") for label in range(len(names))] if isinstance(names, dict) else names
        )
        known: dict[str, Any] = {"class_names": tuple(map(str, names))} if isinstance(names, list) and names else {}
        if isinstance(size, list) and size and all(isinstance(side, int) for side in size):
            known["input_size"] = max(size)
        asked = ["class_names", *["input_size"] * (feed.fixed is None)]
        if not (self._is_ultralytics or (is_yolo and "stride" in self.graph.metadata)):
            asked += [
                "resize",
                "channels",
                *["pixel_range", "image_mean", "image_std"] * (feed.image.dtype.kind == "f"),
            ]
        usual = GraphAssumptions(asked=tuple(name for name in asked if name not in known), **known)
        if is_yolo or self._is_ultralytics:
            return usual
        if feed.fixed is None and (len(feed.image.shape) == 3 or feed.image.dtype.kind != "f"):
            return replace(usual, resize=words.AS_IT_IS)  # torchvision's and TensorFlow's resize inside the graph
        if feed.image.name == "pixel_values":  # Transformers' name
            return replace(usual, resize=words.STRETCH, **_IMAGENET)
        return replace(usual, resize=words.STRETCH) if feed.others else usual

    def _trial(self, serialised: bytes, usual: GraphAssumptions) -> TrialRun:
        session, (transform, _, inputs) = Session(serialised), self.feed(self._sample, usual.input_size, usual)
        return TrialRun(
            self.path, self.feed, session, hashlib.sha256(serialised).hexdigest(), transform, session(inputs)
        )

    def _faithful_trial(self, choices: list[dict[str, str]], usual: GraphAssumptions) -> TrialRun:
        """With the first choice of tensors that leaves the results as the last choice gives them.

        To hand out a tensor of a quantised graph, ONNX Runtime may leave its integer kernels, which round otherwise.
        """
        trials = (self._trial(self.graph.serialised(taps, transposed=(LOGITS,)), usual) for taps in choices)
        if not self.graph.is_quantised:
            return next(trials)
        *fuller, bare = trials
        return next(
            each
            for each in (*fuller, bare)
            if each is bare or all(np.array_equal(values, each.outputs[name]) for name, values in bare.outputs.items())
        )

    def _settled(self, usual: GraphAssumptions) -> GraphAssumptions:
        """With the user's corrections."""
        if isinstance(self._corrected, GraphAssumptions):
            asked = usual.asking(self._corrected.asked).asked
            assumed = replace(usual, asked=asked, **{name: getattr(self._corrected, name) for name in asked})
        else:
            assumed = usual.corrected_beside(self.path)
        if assumed.resize == words.AS_IT_IS and self.feed.fixed:
            raise Contradiction(self.path, assumed, "resize", "it takes {}×{} pixels only".format(*self.feed.fixed))
        return replace(assumed, class_names=tuple(self._names)) if self._names else assumed
