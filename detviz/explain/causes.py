"""The one cause of each miss. The same rule serves one clicked object and a whole dataset."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import Self

import numpy as np

from detviz.evaluation.matching import Matches
from detviz.explain.covering import ANY, OWN, RIVAL, State, best_covering
from detviz.pipeline.sieve import Detections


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

    def title(self, stages: tuple[str, ...] = ()) -> str:
        """In the words that suit a detector with these stages."""
        if self is Cause.NOT_COVERED:
            return f"No {reference_name(stages)} covers it"
        if self is Cause.TOP_K and {"anchors", "proposals"} <= set(stages):
            return "Low objectness or top-k"
        return _TITLES[self]


_TITLES = {
    Cause.FOUND: "Found",
    Cause.IGNORED: "Not counted",
    Cause.UNKNOWN_CLASS: "No such class in the model",
    Cause.WAITING: "Not traced yet",
    Cause.TOO_SMALL: "Too small after resizing",
    Cause.TOP_K: "Cut by a top-k",
    Cause.PROPOSAL_NMS: "Removed by proposal NMS",
    Cause.REGRESSION: "Moved off by regression",
    Cause.BACKGROUND: "Taken for background",
    Cause.NO_BOX: "No box in the file covers it",
    Cause.WRONG_CLASS: "Given the wrong class",
    Cause.CONFIDENCE: "Under the confidence",
    Cause.SUPPRESSED: "Suppressed by another box",
    Cause.DETECTION_LIMIT: "Cut by the detection limit",
    Cause.TAKEN: "Box taken by a neighbour",
}


def reference_name(stages: tuple[str, ...]) -> str:
    """What a detector's boxes start from."""
    return "anchor" if "anchors" in stages else "point" if "points" in stages else "region"


def possible_causes(stages: tuple[str, ...]) -> list[Cause]:
    """Those that a detector with these stages can have. A file of detections has no stages."""
    if not stages:
        return [Cause.NO_BOX, Cause.WRONG_CLASS, Cause.CONFIDENCE, Cause.DETECTION_LIMIT, Cause.TAKEN]
    has_rpn = {"anchors", "proposals"} <= set(stages)
    lacking = (Cause.NO_BOX,) if has_rpn else (Cause.NO_BOX, Cause.PROPOSAL_NMS)
    return [cause for cause in Cause if cause.is_miss and cause not in lacking]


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
    def of(
        cls, matches: Matches, image_index: np.ndarray, candidates: Detections, classes: np.ndarray, states: np.ndarray
    ) -> Self:
        """`classes` are the candidates' as the labels number them. The kept ones of a labelled class were matched."""
        offered = np.flatnonzero((states == State.KEPT) & (classes >= 0))
        assert len(offered) == len(matches.results)
        # A box that the matcher set against no object either touches none of its class, or lies past COCO's cap.
        states = states.copy()
        states[offered[matches.object < 0]] = State.OVER_LIMIT
        rows = best_covering(matches, image_index, candidates.boxes, candidates.scores, classes, states)
        scores = np.full(rows.shape, np.nan, order="F")
        scores[rows >= 0] = candidates.scores[rows[rows >= 0]]
        return cls(matches, offered, rows, scores)

    @classmethod
    def of_file(cls, matches: Matches) -> Self:
        """A file holds final boxes only."""
        results = matches.results
        found = Detections(results.boxes, results.scores, results.classes, np.arange(len(results)))
        return cls.of(matches, results.image_index, found, results.classes, np.full(len(found), State.KEPT))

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
        matches, confident = self.matches, self.scores >= confidence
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
