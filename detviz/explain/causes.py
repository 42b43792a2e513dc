"""The one cause of each miss. The same rule serves one clicked object and a whole dataset."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import Self

import numpy as np

from detviz.evaluation.matching import Matches
from detviz.explain.covering import ANY, OWN, RIVAL, best_covering
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import NmsResult, State
from detviz.pipeline.settings import Settings
from detviz.pipeline.steps import StepKind


class Cause(IntEnum):
    """From TOO_SMALL on, the causes of a miss, in pipeline order."""

    FOUND = 0
    IGNORED = auto()
    UNKNOWN_CLASS = auto()
    WAITING = auto()
    TOO_SMALL = auto()
    NOT_COVERED = auto()
    TOP_K = auto()
    PROPOSAL_NMS = auto()
    REGRESSION = auto()
    TILE_MERGE = auto()
    BACKGROUND = auto()
    NO_BOX = auto()
    WRONG_CLASS = auto()
    CONFIDENCE = auto()
    SUPPRESSED = auto()
    DETECTION_LIMIT = auto()
    TAKEN = auto()

    @property
    def is_miss(self) -> bool:
        return self >= Cause.TOO_SMALL

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")

    def title(self, model: ModelInfo | None = None) -> str:
        """In the words that suit a detector."""
        if self is Cause.NOT_COVERED and model:
            return f"No {model.prior.noun} covers it"
        if self is Cause.TOP_K and model and "proposal_floor" in model.parameters:
            return "Low objectness or top-k"
        if self is Cause.TOP_K and model and "multi_label" in model.parameters:
            return "Outscored by another class"
        return _TITLES[self]


_TITLES = {
    Cause.FOUND: "Found",
    Cause.IGNORED: "Not counted",
    Cause.UNKNOWN_CLASS: "No such class in the model",
    Cause.WAITING: "Not traced yet",
    Cause.TOO_SMALL: "Too small after resizing",
    Cause.NOT_COVERED: "Nothing covers it",
    Cause.TOP_K: "Cut by a top-k",
    Cause.PROPOSAL_NMS: "Removed by proposal NMS",
    Cause.REGRESSION: "Moved off by regression",
    Cause.TILE_MERGE: "Lost in the merge of tiles",
    Cause.BACKGROUND: "Taken for background",
    Cause.NO_BOX: "No box in the file covers it",
    Cause.WRONG_CLASS: "Given the wrong class",
    Cause.CONFIDENCE: "Under the confidence",
    Cause.SUPPRESSED: "Suppressed by another box",
    Cause.DETECTION_LIMIT: "Cut by the detection limit",
    Cause.TAKEN: "Box taken by a neighbour",
}


LOST_AT = {
    StepKind.REGRESSION: Cause.REGRESSION,
    StepKind.TOP_K: Cause.TOP_K,
    StepKind.NMS: Cause.PROPOSAL_NMS,
    StepKind.LIMIT: Cause.TOP_K,
    StepKind.MERGE: Cause.TILE_MERGE,
    StepKind.SCORES: Cause.BACKGROUND,
}
"""The cause of a miss whose last covering box goes at a step of each kind, up to the scores."""


def possible_causes(model: ModelInfo | None, settings: Settings | None = None) -> list[Cause]:
    """Those that a detector can have, in pipeline order; for None, those of a file of detections."""
    causes = {Cause.WRONG_CLASS, Cause.CONFIDENCE, Cause.DETECTION_LIMIT, Cause.TAKEN}
    if model is None:
        return sorted({*causes, Cause.NO_BOX})
    causes |= {Cause.NOT_COVERED, *(LOST_AT[step.kind] for step in model.head_steps[1:])}
    causes |= {Cause.TOO_SMALL} if model.prior.stage else set()
    causes |= {Cause.TOP_K} if {"top_k", "multi_label"} & model.parameters.keys() else set()
    return sorted({*causes, Cause.SUPPRESSED} if (settings or model.defaults).nms != "none" else causes)


# The first of these that holds a confident box decides. An object's own box goes before a neighbour's that also
# covers it: where two stand close, the finding is that its own was suppressed.
DECIDING = (
    (OWN + State.KEPT, Cause.TAKEN),
    (OWN + State.OVER_LIMIT, Cause.DETECTION_LIMIT),
    (OWN + State.SUPPRESSED, Cause.SUPPRESSED),
    (ANY + State.KEPT, Cause.TAKEN),
    (ANY + State.OVER_LIMIT, Cause.DETECTION_LIMIT),
    (ANY + State.SUPPRESSED, Cause.SUPPRESSED),
    (RIVAL, Cause.WRONG_CLASS),
)


@dataclass(frozen=True, eq=False)
class Endings:
    """What became of the scored boxes that cover each of N objects. It holds for any confidence."""

    matches: Matches
    offered: np.ndarray
    """The candidate behind each row of `matches.results`."""
    rows: np.ndarray
    """N×7 candidates, as `best_covering` gives them."""
    scores: np.ndarray
    """Their scores; NaN, which reaches no confidence, where there is none."""

    @classmethod
    def of(cls, matches: Matches, nms: NmsResult, classes: np.ndarray) -> Self:
        """`classes` are the candidates' as the labels number them. The kept ones of a labelled class were matched."""
        boxes, offered = nms.candidates.boxes, nms.kept_rows[classes[nms.kept_rows] >= 0]
        image_index = np.zeros(len(boxes), np.int32) if nms.image_index is None else nms.image_index
        endings = cls._of(matches, offered, image_index, boxes, nms.scores, classes, nms.states)
        if nms.decay:  # a box that Soft-NMS has lowered also counts as suppressed, at the score that it had before
            states = np.where(nms.scores < nms.candidates.scores, State.SUPPRESSED, State.UNDER_FLOOR)
            rows = best_covering(matches, image_index, boxes, nms.candidates.scores, classes, states)
            for column in (ANY + State.SUPPRESSED, OWN + State.SUPPRESSED):
                endings.rows[:, column] = rows[:, column]
                endings.scores[:, column] = np.append(nms.candidates.scores, np.nan)[rows[:, column]]
        return endings

    @classmethod
    def of_file(cls, matches: Matches) -> Self:
        """A file holds final boxes only."""
        found = matches.results
        columns = found.image_index, found.boxes, found.scores, found.classes, np.full(len(found), State.KEPT)
        return cls._of(matches, np.arange(len(found)), *columns)

    @classmethod
    def _of(cls, matches: Matches, offered: np.ndarray, *columns: np.ndarray) -> Self:
        image_index, boxes, scores, classes, states = columns
        assert len(offered) == len(matches.results)
        # A box that the matcher set against no object either touches none of its class, or lies past COCO's cap.
        states = states.copy()
        states[offered[matches.object < 0]] = State.OVER_LIMIT
        rows = best_covering(matches, image_index, boxes, scores, classes, states)
        best = np.full(rows.shape, np.nan, order="F")
        best[rows >= 0] = scores[rows[rows >= 0]]
        return cls(matches, offered, rows, best)

    @cached_property
    def best_scores(self) -> np.ndarray:
        """Per object: the best of the boxes of its class that cover it, or NaN."""
        return np.fmax.reduce(self.scores[:, ANY:OWN], axis=1)

    @property
    def scored(self) -> np.ndarray:
        """Per object: whether a box of its class covers it with a score above the floor."""
        return ~np.isnan(self.best_scores)

    @property
    def survived(self) -> np.ndarray:
        return self.rows[:, ANY + State.OVER_LIMIT : OWN].max(axis=1) >= 0

    def causes(self, confidence: float, earlier: np.ndarray | Cause) -> np.ndarray:
        """One Cause for each object. `earlier` is where it was lost if no box of its class was ever scored."""
        matches, confident = self.matches, self.scores >= np.reshape(self.matches.object_limits(confidence), (-1, 1))
        rules = [
            (matches.found(confidence), Cause.FOUND),
            (self._is_unknown, Cause.UNKNOWN_CLASS),
            (~matches.counted, Cause.IGNORED),
            *((confident[:, column], cause) for column, cause in DECIDING),
            (self.scored, Cause.CONFIDENCE),
        ]
        causes = np.full(len(confident), earlier, np.int8)
        for holds, cause in reversed(rules):
            causes += holds * (int(cause) - causes)  # several times as fast as assigning through a mask
        return causes

    @cached_property
    def _is_unknown(self) -> np.ndarray:
        return np.isin(self.matches.labels.classes, self.matches.results.lacking_classes)
