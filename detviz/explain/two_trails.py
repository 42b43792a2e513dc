"""Why one run finds an object that another misses."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from detviz.datasets.classes import match_classes
from detviz.datasets.tables import Labels
from detviz.evaluation.scoring import Scoring
from detviz.explain.case import Case
from detviz.explain.lines import Line
from detviz.explain.parting import Parting, first_parting
from detviz.explain.runs import Run
from detviz.explain.trail import Explanation, Trail


class TwoTrails(NamedTuple):
    """One object's way through run A and run B."""

    explanations: tuple[Explanation, ...]
    parting: Parting | None
    """The first difference between the runs near the object, where both are detectors."""

    @classmethod
    def of(cls, cases: Sequence[Case], index: int, confidences: Sequence[float]) -> "TwoTrails":
        trails = [Trail(case, index, confidence) for case, confidence in zip(cases, confidences, strict=True)]
        (first, second), parting = (case.replay for case in cases), None
        if first and second:
            parting = first_parting(first, second, trails[0].box, min(confidences))
        return cls(tuple(trail.explanation() for trail in trails), parting)

    @property
    def steps(self) -> list[tuple[str, Line | None, Line | None]]:
        """Each step's title with A's line and B's. Steps that both have stand side by side."""
        first, second = (list(each.lines) for each in self.explanations)
        steps: list[tuple[Line | None, Line | None]] = []
        while first or second:
            titles = [line.title for line in second]
            own = next((n for n, line in enumerate(first) if line.title in titles), len(first))
            other = titles.index(first[own].title) if own < len(first) else len(second)
            steps += [(line, None) for line in first[:own]] + [(None, line) for line in second[:other]]
            steps += zip_longest(first[own : own + 1], second[other : other + 1])
            first, second = first[own + 1 :], second[other + 1 :]
        return [(line.title, a, b) for a, b in steps if (line := a or b)]

    def __str__(self) -> str:
        sentences = [str(self.parting)] if self.parting else []
        for side, each in zip("AB", self.explanations, strict=True):
            if each.cause.is_miss:
                step = next((f" at {line.title}" for line in each.lines if line.lost), "")
                sentences.append(f"{side} loses it{step}. {each.text}")
        return " ".join(sentences)


def trails_of(labels: Labels, runs: Sequence[Run], rows: Sequence[int], scoring: Scoring) -> dict[int, TwoTrails]:
    """For some objects. A detector is run again on their photos."""
    trails = {}
    for image in dict.fromkeys(labels.image_index[list(rows)].tolist()):
        own, path, cases = labels.subset([image]), labels.images[image].path, []
        for run in runs:
            if run.model and path:
                mapping = match_classes(run.model.detector.info.class_names, labels.class_names)
                cases.append(Case(own, mapping, scoring, run.model.replay(path)))
            else:
                cases.append(Case.of_file(own, run.results.subset([image]), scoring))
        for index, row in enumerate(labels.rows_of(image).tolist()):
            if row in rows:
                trails[row] = TwoTrails.of(cases, index, [run.confidence for run in runs])
    return trails
