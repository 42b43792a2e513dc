"""How near each step before the scores came to an object: the part of an explanation that needs the full trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from detviz.datasets.classes import ClassMapping
from detviz.datasets.tables import Labels
from detviz.explain.causes import LOST_AT, Cause
from detviz.explain.covering import touching
from detviz.ops.boxes import area, centres
from detviz.pipeline.detections import Detections
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.steps import StepKind
from detviz.pipeline.trace import Replay


class LabelledBoxes(NamedTuple):
    """N labelled objects: their boxes, and N×K for whether each of the detector's labels counts as their class."""

    boxes: np.ndarray
    wanted: np.ndarray

    @classmethod
    def of(cls, labels: Labels, mapping: ClassMapping, rows: np.ndarray | slice = slice(None)) -> Self:
        return cls(labels.boxes[rows], labels.classes[rows, None] == mapping.targets)

    @property
    def packed(self) -> np.ndarray:
        """N rows of bytes, equal only for the same box and class."""
        return np.hstack([np.ascontiguousarray(self.boxes).view(np.uint8), np.packbits(self.wanted, axis=1)])


def keys_by_image(labels: Labels, mapping: ClassMapping) -> list[bytes]:
    """The `Coverage.key` that each photo needs."""
    packed = LabelledBoxes.of(labels, mapping, np.argsort(labels.image_index, kind="stable")).packed
    ends = (np.bincount(labels.image_index, minlength=len(labels.images)).cumsum() * packed.shape[1]).tolist()
    content = packed.tobytes()
    return [content[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@dataclass(frozen=True, eq=False)
class NearbyBoxes:
    """The M boxes of one step that touch an object."""

    sources: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    overlaps: np.ndarray
    """M×2: without and with VOC's inclusive pixels. A point inside the object counts as 1."""

    @classmethod
    def of(cls, box: np.ndarray, found: Detections) -> Self:
        rows, overlaps = touching(box, found.boxes)
        return cls(found.sources[rows], found.boxes[rows], found.labels[rows], overlaps)

    def scores(self, replay: Replay, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The class scores of some rows, where these are final boxes."""
        return replay.trace.head.pair_scores(self.sources[rows], self.labels[rows], replay.settings)


def follow(replay: Replay, box: np.ndarray, wanted: np.ndarray) -> list[NearbyBoxes]:
    """What touches an object at each of `replay.box_steps`. `wanted` lists the labels of its class."""
    seen = [NearbyBoxes.of(box, step.kept(wanted)) for step in replay.box_steps]
    if replay.trace.priors.kind is PriorKind.POINT:
        cells, points = seen[0], centres(seen[0].boxes)
        rows = np.flatnonzero(((box[:2] < points) & (points < box[2:])).all(axis=1))
        seen[0] = NearbyBoxes(cells.sources[rows], cells.boxes[rows], cells.labels[rows], np.ones((len(rows), 2)))
    return seen


def _size_limit(replay: Replay, input_boxes: np.ndarray) -> np.ndarray:
    priors = replay.trace.priors
    if priors.kind.stage is None:  # such a prior has no size
        return np.ones(len(input_boxes))
    limit = np.minimum(area(input_boxes) / priors.smallest_area, 1)
    return np.floor(limit) if priors.kind is PriorKind.POINT else limit


def _cut_by_top_k(replay: Replay, seen: NearbyBoxes) -> np.ndarray:
    """Score and two IoUs of a one-stage detector's boxes that pass the floor, but for those that another beats in all.

    They matter only where none of them became a candidate.
    """
    if replay.proposals is not None:
        return np.zeros((0, 3))
    scores = seen.scores(replay)
    rows = np.flatnonzero(scores > replay.settings.score_floor)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    overlaps = seen.overlaps[rows]
    return np.column_stack([scores[rows], overlaps])[(overlaps == np.maximum.accumulate(overlaps)).any(axis=1)]


@dataclass(frozen=True, eq=False)
class Coverage:
    """The summary of N objects, from which their early causes follow at any match IoU and raised floor."""

    packed: np.ndarray
    """Which objects these are, as `LabelledBoxes.packed`."""
    overlaps: np.ndarray
    """N×steps×2: the best IoU at each step before the scores, without and with VOC's inclusive pixels."""
    size_limit: np.ndarray
    """N: the best IoU that an object's size allows with the smallest prior."""
    passing: np.ndarray
    """Rows of score and two IoUs: a one-stage detector's best boxes above the floor, within the top-k or not."""
    passing_counts: np.ndarray
    input_boxes: np.ndarray
    grids: np.ndarray
    """N×levels×4: the columns, rows and two strides of the anchor grids of each object's photo."""

    @classmethod
    def of(cls, replay: Replay, labelled: LabelledBoxes, seen: Sequence[list[NearbyBoxes]] | None = None) -> Self:
        """`seen` is what `follow` gave for each object, where that is at hand."""
        trace, count = replay.trace, len(labelled.boxes)
        overlaps, passing = np.zeros((count, len(replay.box_steps), 2)), []
        for index, (box, wanted) in enumerate(zip(*labelled, strict=True)):
            by_step = seen[index] if seen else follow(replay, box, np.flatnonzero(wanted))
            overlaps[index] = [nearby.overlaps.max(axis=0, initial=0) for nearby in by_step]
            passing.append(_cut_by_top_k(replay, by_step[-1]))
        levels, input_boxes = trace.grid.levels if trace.grid else (), trace.transform.to_input(labelled.boxes)
        grids = np.array([(*level.shape[::-1], *level.stride) for level in levels], np.float64).reshape(-1, 4)
        return cls(
            labelled.packed,
            overlaps,
            _size_limit(replay, input_boxes),
            np.concatenate([np.zeros((0, 3)), *passing]),
            np.array([len(part) for part in passing], np.int32),
            input_boxes,
            np.repeat(grids[None], count, axis=0),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))

    @cached_property
    def key(self) -> bytes:
        return self.packed.tobytes()

    def causes(self, model: ModelInfo, pad: int, least: float, floor: float) -> np.ndarray:
        """Where each object's last cover was lost, supposing that none became a candidate for the final NMS."""
        covers, is_too_small = self.overlaps[:, :, pad] >= least, self.size_limit < least
        causes = np.where(is_too_small, Cause.TOO_SMALL, Cause.NOT_COVERED)
        for index, (step, following) in enumerate(pairwise(model.head_steps)):
            # Where only a prior that has yet to be moved covers so small an object, its size is the finding.
            is_start = (step.kind, following.kind) == (StepKind.PRIORS, StepKind.REGRESSION)
            causes[covers[:, index] & ~(is_too_small & is_start)] = LOST_AT[following.kind]
        # As float32, in which the replay holds a score against the floor.
        passes = (self.passing[:, 0].astype(np.float32) > floor) & (self.passing[:, 1 + pad] >= least)
        causes[np.repeat(np.arange(len(causes)), self.passing_counts)[passes]] = Cause.TOP_K
        return causes
