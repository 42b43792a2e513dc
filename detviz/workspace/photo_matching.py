"""One photo's detections set against its labelled objects."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from detviz.datasets.classes import ClassMapping, match_classes
from detviz.datasets.tables import Labels
from detviz.evaluation.confidence import ClassConfidences, limits_of
from detviz.evaluation.matching import IGNORED, Matches, match
from detviz.evaluation.scoring import Scoring, as_results
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.trace import Replay
from detviz.workspace.open_dataset import Dataset


@dataclass(frozen=True, eq=False)
class Objects:
    """One photo's N labelled objects."""

    table: Labels
    labels: np.ndarray
    """Each one's class as the detector numbers it, or -1 where it has no such class."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def boxes(self) -> np.ndarray:
        return self.table.boxes

    @cached_property
    def names(self) -> list[str]:
        return [self.table.class_names[number] for number in self.table.classes]


@dataclass(frozen=True, eq=False)
class MatchedDetections:
    """Arrays go by the rows of `found`, or by object. Without labels, every detection is IGNORED."""

    found: Detections
    names: tuple[str, ...]
    """By the labels in `found`."""
    outcome: np.ndarray
    object: np.ndarray
    """The object that a detection hit, else the one of its class that it overlaps most, or -1."""
    iou: np.ndarray
    taken_by: np.ndarray
    """Per object: the detection that hits it at any confidence, or -1."""
    counted: np.ndarray
    """Per object: false for one that the protocol ignores, or that the detector has no class for."""
    fixed_count: int | None = None
    """How many are shown, where each class has its own confidence."""

    def shown(self, confidence: float) -> int:
        return self.found.reaching(confidence) if self.fixed_count is None else self.fixed_count

    def missed(self, confidence: float) -> np.ndarray:
        return self.counted & ((self.taken_by < 0) | (self.taken_by >= self.shown(confidence)))

    def name(self, row: int) -> str:
        return f"{self.names[self.found.labels[row]]} {self.found.scores[row]:.2f}"


def class_mapping(dataset: Dataset, model: ModelInfo) -> ClassMapping:
    names = () if dataset.labels is None else dataset.labels.class_names
    return _matched(model.class_names, names, tuple(dataset.valid_overrides.items()))


@lru_cache(maxsize=8)
def _matched(
    source_names: tuple[str, ...], label_names: tuple[str, ...], overrides: tuple[tuple[str, str | None], ...]
) -> ClassMapping:
    return match_classes(source_names, label_names, dict(overrides))


class PhotoMatcher:
    """Remembers its last answers, so that views may ask as often as they like."""

    @remember_last
    def objects(self, dataset: Dataset, key: Hashable, model: ModelInfo | None) -> Objects | None:
        if dataset.labels is None or key not in dataset.image_of:
            return None
        table = dataset.labels.subset([dataset.image_of[key]])
        if model is None:
            return Objects(table, table.classes)
        is_source = table.classes[:, None] == class_mapping(dataset, model).targets
        return Objects(table, np.where(is_source.any(axis=1), is_source.argmax(axis=1), -1))

    @remember_last
    def matched(
        self,
        dataset: Dataset,
        key: Hashable,
        replay: Replay | None,
        scoring: Scoring,
        own: ClassConfidences | None = None,
    ) -> MatchedDetections | None:
        """With each class's `own` confidence, the boxes that reach theirs come first."""
        model = replay.trace.model if replay else None
        objects, matches = self.objects(dataset, key, model), None
        if replay and model:
            found, names, rows = replay.detections, model.class_names, np.zeros(0, np.int64)
            if objects is not None:
                results, rows = as_results(np.zeros(len(found), np.int32), found, class_mapping(dataset, model))
                matches = match(objects.table, results, *scoring)
        elif dataset.results is not None and objects is not None and dataset.is_in_file(key):
            results = dataset.results.subset([dataset.image_of[key]])
            results, rows = results.take(np.argsort(-results.scores, kind="stable")), np.arange(len(results))
            found, names = Detections(results.boxes, results.scores, results.classes, rows), objects.table.class_names
            matches = match(objects.table, results, *scoring)
        else:
            return None
        matched = _spread(found, names, rows, matches)
        if own is None:
            return matched
        labelled = class_mapping(dataset, model).by_name() if model else dict(zip(names, names, strict=True))
        return _shown_first(matched, found.scores >= limits_of(own, list(map(labelled.get, names)), found.labels))


def _shown_first(matched: MatchedDetections, is_shown: np.ndarray) -> MatchedDetections:
    order = np.argsort(~is_shown, kind="stable")
    columns = {name: getattr(matched, name)[order] for name in ("found", "outcome", "object", "iou")}
    taken_by = np.append(np.argsort(order), -1)[matched.taken_by]
    return replace(matched, **columns, taken_by=taken_by, fixed_count=int(is_shown.sum()))


def _spread(found: Detections, names: tuple[str, ...], rows: np.ndarray, matches: Matches | None) -> MatchedDetections:
    """Lay the matches of some rows out over all of them."""
    outcome, nearest, overlap = np.full(len(found), IGNORED), np.full(len(found), -1), np.zeros(len(found))
    if matches is None:
        return MatchedDetections(found, names, outcome, nearest, overlap, np.zeros(0, np.int64), np.zeros(0, bool))
    outcome[rows], nearest[rows], overlap[rows] = matches.outcome, matches.object, matches.iou
    return MatchedDetections(
        found, names, outcome, nearest, overlap, np.append(rows, -1)[matches.taken_by], matches.counted
    )
