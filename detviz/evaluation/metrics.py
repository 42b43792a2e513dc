"""A dataset's matches and curves, whether its results come from a detector or from a file."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import FALSE_ALARM, HIT, Matches, match
from detviz.evaluation.scoring import Scoring


@dataclass(frozen=True, eq=False)
class Metrics:
    """Over the labelled photos that have results so far: `matches.labels` holds just those."""

    matches: Matches
    curves: Curves

    @classmethod
    def of(cls, labels: Labels, results: Results, scoring: Scoring, after: "Metrics | None" = None) -> "Metrics":
        """`after` are earlier metrics, of which whatever still holds is taken over."""
        matches = match(labels, results, *scoring, after=after.matches if after else None)
        metrics = cls(matches, Curves(matches))
        # Worked out here, on a worker, for the window to find ready.
        _ = metrics.curves.mean_ap, metrics.curves.overall.best_f1(), metrics.image_of, matches.hit_scores
        _ = matches.image_counts(np.inf), matches.class_counts(np.inf)
        return metrics

    @property
    def image_of(self) -> dict[Hashable, int]:
        return self.matches.labels.image_of

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.matches.protocol.name, self.matches.threshold, self.matches.cap)

    def on_photos_of(self, other: "Metrics") -> "Metrics":
        """These metrics over just the photos that `other` has too."""
        images = [image for key, image in self.image_of.items() if key in other.image_of]
        if len(images) == len(self.image_of):
            return self
        return Metrics.of(self.matches.labels.subset(images), self.matches.results.subset(images), self.scoring)

    def tally(self, key: Hashable, confidence: float) -> tuple[int, int, int] | None:
        """One photo's hits, false alarms and misses."""
        if (image := self.image_of.get(key)) is None:
            return None
        matches = self.matches
        rows, objects = matches.results.rows_of(image), matches.labels.rows_of(image)
        outcomes = matches.outcome[rows[matches.shown(confidence, rows)]]
        hits = int(np.count_nonzero(outcomes == HIT))
        return hits, int(np.count_nonzero(outcomes == FALSE_ALARM)), int(matches.counted[objects].sum()) - hits
