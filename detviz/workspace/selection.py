"""The one selection that every view shares."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from detviz.ops.boxes import iou
from detviz.pipeline.trace import Replay
from detviz.workspace.photo_matching import MatchedDetections, Objects

_SAME_BOX_IOU, _SAME_OBJECT_IOU = 0.999, 0.5


@dataclass(frozen=True, eq=False)
class Selection:
    source: int | None = None
    """An anchor, point or region of the trace; for a detections file, a row of the photo's detections."""
    label: int | None = None
    """None until the head has scored the source."""
    truth: int | None = None
    """One of the photo's labelled objects."""
    drawn: np.ndarray | None = None
    """A box that the user dragged."""

    def box(self, objects: Objects | None, results: Replay | MatchedDetections | None) -> np.ndarray | None:
        """Where it ends up on the photo: the drawn box, the labelled object, or the final box."""
        if self.drawn is not None:
            return self.drawn
        if self.truth is not None and objects:
            return objects.boxes[self.truth]
        if self.source is None or self.label is None or results is None:
            return None
        if isinstance(results, MatchedDetections):
            return None if (row := results.found.row_of(self.source)) is None else results.found.boxes[row]
        return results.box(self.source, self.label) if results.trace.head.is_scored(self.source) else None

    def region(self, replay: Replay | None) -> np.ndarray | None:
        """What a second stage would cut out for it: the drawn box, or the source's proposal."""
        if self.drawn is None and self.source is not None and replay and (head := replay.trace.region_head):
            return head.regions(np.array([self.source]))[0]
        return self.drawn


def opening_selection(replay: Replay, near: np.ndarray | None) -> tuple[int | None, int | None]:
    """The source and label most worth looking at: the box at `near`, else the best on that object, else of all."""
    if near is not None:
        for least, found in product((_SAME_BOX_IOU, _SAME_OBJECT_IOU), (replay.detections, replay.nms.candidates)):
            if len(rows := np.flatnonzero(iou(found.boxes, near) >= least)):
                return int(found.sources[rows[0]]), int(found.labels[rows[0]])
    if len(found := replay.nms.candidates):
        return int(found.sources[0]), int(found.labels[0])
    if replay.trace.dense is not None and len(replay.trace.priors):
        return int(replay.trace.dense.best_keys.argmax()), None
    return (0 if replay.proposals and len(replay.proposals.kept) else None), None


def best_label(replay: Replay, source: int) -> int | None:
    trace = replay.trace
    if not trace.head.is_scored(source):
        return None
    first = trace.model.first_label
    return first + int(replay.scores(source)[first:].argmax())
