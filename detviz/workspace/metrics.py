"""A dataset's matches and curves, from its photos' summaries or from a file of detections."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import FALSE_ALARM, HIT, Counts, Matches, match
from detviz.evaluation.scoring import Scoring, as_results
from detviz.explain.coverage import Coverage, keys_by_image
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import NmsResult, Postprocess
from detviz.pipeline.settings import Settings
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.summaries import Summary


@dataclass(frozen=True, eq=False)
class Metrics:
    """Over the labelled photos that have results so far: `matches.labels` holds just those."""

    matches: Matches
    curves: Curves
    settings: Settings | None = None
    """Those at which a pool gave the results."""

    @classmethod
    def of(cls, labels: Labels, results: Results, scoring: Scoring, settings: Settings | None = None) -> "Metrics":
        matches = match(labels, results, *scoring)
        metrics = cls(matches, Curves(matches), settings)
        # Worked out here, on a worker, for the window to find ready.
        _ = metrics.curves.mean_ap, metrics.curves.overall.best_f1(), metrics.image_of, matches.hit_scores
        _ = matches.image_counts(np.inf), matches.class_counts(np.inf)
        return metrics

    @property
    def image_of(self) -> dict[Hashable, int]:
        return self.matches.labels.image_of

    @remember_last
    def image_counts(self, confidence: float) -> Counts:
        return self.matches.image_counts(confidence)

    def tally(self, key: Hashable, confidence: float) -> tuple[int, int, int] | None:
        """One photo's hits, false alarms and misses."""
        if (image := self.image_of.get(key)) is None:
            return None
        matches = self.matches
        rows, objects = matches.results.rows_of(image), matches.labels.rows_of(image)
        outcomes = matches.outcome[rows[matches.results.scores[rows] >= confidence]]
        hits = int(np.count_nonzero(outcomes == HIT))
        return hits, int(np.count_nonzero(outcomes == FALSE_ALARM)), int(matches.counted[objects].sum()) - hits


class CandidatePool:
    """The candidates of many photos as one table, so that NMS over a dataset is one pass."""

    def __init__(self, dataset: Dataset, model: ModelInfo, summaries: dict[Hashable, Summary]) -> None:
        assert dataset.labels is not None
        images = {key: image for key, image in dataset.image_of.items() if key in summaries}
        self.labels = dataset.labels.subset(list(images.values()))
        self.summaries = [summaries[key] for key in images]
        self.model, self.mapping = model, class_mapping(dataset, model)
        parts = [summary.candidates for summary in self.summaries]
        self.candidates = Detections.joined(parts)
        self.image_index = np.repeat(np.arange(len(parts)), [len(part) for part in parts])

    @cached_property
    def coverage(self) -> tuple[Coverage | None, np.ndarray]:
        """That of all photos whose summaries know their present labels, and the objects behind its rows."""
        known = np.array(list(map(Summary.knows, self.summaries, keys_by_image(self.labels, self.mapping))))
        parts = [summary.coverage for summary in compress(self.summaries, known) if summary.coverage]
        return Coverage.joined(parts) if parts else None, np.flatnonzero(known[self.labels.image_index])

    def results(self, settings: Settings) -> Results:
        """What replaying each photo would give."""
        return self._postprocessed(Postprocess.of(settings))[0]

    def states(self, settings: Settings) -> np.ndarray:
        """The State in which each candidate ends."""
        return self._postprocessed(Postprocess.of(settings))[1].states

    @remember_last
    def _postprocessed(self, postprocess: Postprocess) -> tuple[Results, NmsResult]:
        nms = postprocess.apply(self.candidates, self.image_index)
        return as_results(self.image_index[nms.kept_rows], nms.kept, self.mapping)[0], nms
