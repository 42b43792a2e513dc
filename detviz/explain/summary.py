"""What is kept of each photo's run across a dataset."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detviz.explain.coverage import Coverage, LabelledBoxes
from detviz.pipeline.detections import Detections
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Replay


@dataclass(frozen=True)
class Upstream:
    """Everything that decides a photo's candidates. NMS, the detection limit and a raised floor come after it."""

    fingerprint: Hashable
    input_size: int
    settings: Settings

    @classmethod
    def of(cls, model: ModelInfo, fingerprint: Hashable, input_size: int | None, settings: Settings) -> Self:
        usual = model.defaults
        changes = {name: getattr(settings, name) for name, parameter in model.parameters.items() if parameter.reruns}
        settings = replace(usual, score_floor=min(settings.score_floor, usual.score_floor), **changes)
        return cls(fingerprint, input_size or model.input_size, settings)


@dataclass(frozen=True, eq=False)
class Summary:
    upstream: Upstream
    candidates: Detections
    proposals: np.ndarray
    """R×4, best first; none for a one-stage detector."""
    coverage: Coverage | None = None
    """How near the earlier stages came to each object that the photo was labelled with."""
    version: Hashable = None
    """Of the photo's file. It is not stored."""

    @classmethod
    def of(cls, replay: Replay, upstream: Upstream, labelled: LabelledBoxes | None = None) -> Self:
        proposals = replay.proposals.kept.boxes if replay.proposals else np.zeros((0, 4), np.float32)
        candidates = replay.nms.candidates[np.arange(len(replay.nms.candidates))]  # a copy lets the trace's ranking go
        return cls(upstream, candidates, proposals, None if labelled is None else Coverage.of(replay, labelled))

    def knows(self, key: bytes) -> bool:
        """Whether `coverage` is of the objects with this `Coverage.key`. It is not once the labels are edited."""
        return self.coverage is not None and self.coverage.key == key
