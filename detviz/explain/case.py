"""One photo's replay set against its labels: all that an explanation looks things up in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from detviz.datasets.classes import ClassMapping, is_placeholder
from detviz.datasets.tables import Labels, Results
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.scoring import Scoring, as_results
from detviz.explain.causes import Endings
from detviz.explain.covering import touching
from detviz.pipeline.detections import Detections
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import State
from detviz.pipeline.trace import Replay

_SAME_THING_IOU = 0.5


def unchanged(names: tuple[str, ...]) -> ClassMapping:
    return ClassMapping(names, names, np.arange(len(names)))


@dataclass(frozen=True, eq=False)
class Case:
    labels: Labels
    """One photo's."""
    mapping: ClassMapping
    scoring: Scoring
    replay: Replay | None
    file_results: Results | None = None
    """The photo's boxes in a file of detections, where there is no replay."""

    @classmethod
    def of_file(cls, labels: Labels, results: Results, scoring: Scoring) -> Self:
        return cls(labels, unchanged(labels.class_names), scoring, None, results)

    def at(self, replay: Replay) -> Self:
        return replace(self, replay=replay)

    @cached_property
    def matches(self) -> Matches:
        results = self.file_results
        if self.replay:
            found = self.replay.detections
            results, _ = as_results(np.zeros(len(found), np.int32), found, self.mapping)
        assert results is not None
        return match(self.labels, results, *self.scoring)

    @property
    def model(self) -> ModelInfo | None:
        return self.replay.trace.model if self.replay else None

    @cached_property
    def candidates(self) -> Detections:
        if self.replay:
            return self.replay.nms.candidates
        results = self.matches.results
        return Detections(results.boxes, results.scores, results.classes, np.arange(len(results)))

    @cached_property
    def classes(self) -> np.ndarray:
        """The candidates' classes as the labels number them, or -1."""
        return self.mapping.apply(self.candidates.labels) if self.replay else self.candidates.labels

    @cached_property
    def states(self) -> np.ndarray:
        return self.replay.nms.states if self.replay else np.full(len(self.candidates), State.KEPT, np.int8)

    @cached_property
    def endings(self) -> Endings:
        return Endings.of(self.matches, self.replay.nms, self.classes) if self.replay else Endings.of_file(self.matches)

    @cached_property
    def final_scores(self) -> np.ndarray:
        """The candidates' after NMS, in float64, as they are held against the confidence."""
        return (self.replay.nms.scores if self.replay else self.candidates.scores).astype(np.float64)

    def wanted(self, index: int) -> np.ndarray:
        """The detector's labels that count as an object's class."""
        return np.flatnonzero(self.mapping.targets == self.matches.labels.classes[index])

    def label_name(self, row: int) -> str:
        return self.mapping.source_names[self.candidates.labels[row]]


def likeliest_label(replay: Replay, box: np.ndarray) -> int:
    """The class that scores best among the detector's boxes on a drawn one, or failing those the nearest box."""
    trace, model = replay.trace, replay.trace.model
    # Boxes that have a score for every class: the proposals, or else the head's one box for each prior.
    scored = replay.proposals.kept if replay.proposals else replay.box_steps[-1].kept(np.array([model.first_label]))
    names = model.class_names
    labels = [label for label in range(model.first_label, len(names)) if not is_placeholder(names[label])]
    labels = labels or list(range(model.first_label, len(names)))
    rows, overlaps = touching(box, replay.nms.candidates.boxes)
    if len(rows := rows[overlaps[:, 0] >= _SAME_THING_IOU]):
        return int(replay.nms.candidates.labels[rows[0]])
    rows, overlaps = touching(box, scored.boxes)
    rows = rows[overlaps[:, 0] >= min(_SAME_THING_IOU, overlaps[:, 0].max(initial=0))]
    return labels[
        trace.head.scores(scored.sources[rows], replay.settings)[:, labels].max(axis=0, initial=-np.inf).argmax()
    ]
