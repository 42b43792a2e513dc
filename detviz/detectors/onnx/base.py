"""What the detectors that run a graph share."""

import hashlib
from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from detviz.datasets.notes import counted
from detviz.detectors.assumptions import Contradiction, label_names
from detviz.detectors.base import Detector, Stopwatch
from detviz.detectors.onnx.assumptions import AS_IT_IS, GraphAssumptions
from detviz.detectors.onnx.feeding import Feed
from detviz.detectors.onnx.runtime import Session, runtime
from detviz.detectors.yolo.heads import LONGER_SIDE
from detviz.pipeline.head import Head, Progress
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

LAP = "network"
Outputs = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class TrialRun:
    """A graph that has run on a sample photo, which shows the shapes that the file may not state."""

    path: Path
    feed: Feed
    session: Session
    digest: str
    transform: ImageTransform
    outputs: Outputs


class GraphDetector(Detector):
    rival = "fcos"

    def __init__(self, trial: TrialRun, assumed: GraphAssumptions, info: ModelInfo) -> None:
        self._feed, self._session, self._digest = trial.feed, trial.session, trial.digest
        self._assumed, self.assumptions = assumed, assumed if assumed.asked else None
        is_free = self._feed.fixed is None and assumed.resize != AS_IT_IS
        size = max(self._feed.fixed or [assumed.input_size])
        self.info = replace(info, input_size=size, input_parameter=LONGER_SIDE if is_free else None)

    @cached_property
    def fingerprint(self) -> Hashable:
        return hashlib.sha256(
            repr((self._digest, self._assumed, self.info, runtime().__version__)).encode()
        ).hexdigest()

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        watch = Stopwatch()
        transform, seen, inputs = self._feed(pixels, input_size, self._assumed)
        watch.lap("resize")
        head = self.read(self._session(inputs), transform)
        levels = head.priors.levels if isinstance(head.priors, PriorGrid) and "features" in self.info.stages else ()
        trace = Trace(self.info, transform, seen, levels, watch.laps, head)
        trace.replay()
        watch.lap(LAP)
        return trace

    @abstractmethod
    def read(self, outputs: Outputs, transform: ImageTransform) -> Head: ...


def names_for(count: int, path: Path, assumed: GraphAssumptions, background: bool = False) -> tuple[str, ...]:
    """By label number, for a graph that scores `count` classes beside any background."""
    if assumed.class_names and len(assumed.class_names) != count:
        reason = f"it scores {counted(count, 'class')}, but has {counted(len(assumed.class_names), 'name')}"
        raise Contradiction(path, assumed.asking(["class_names"]), "class_names", reason)
    return label_names(assumed.class_names, background, count + background)
