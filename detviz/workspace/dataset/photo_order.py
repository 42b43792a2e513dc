"""Which of the open photos the list shows, and in what order."""

from enum import Enum
from itertools import repeat

import numpy as np

from detviz.datasets.tables import Labels
from detviz.evaluation.matching import Counts
from detviz.evaluation.metrics import Metrics
from detviz.ops.ordering import rising_order
from detviz.pipeline.memo import remember_last
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_filter import PhotoFilter


class Sorting(Enum):
    OPENED = "As opened"
    ERRORS = "Most errors first"
    FALSE_ALARMS = "Most false alarms first"
    MISSES = "Most misses first"


class PhotoOrder:
    def __init__(self) -> None:
        self.sorting = Sorting.OPENED

    def of(self, dataset: Dataset, filter: PhotoFilter, metrics: Metrics | None, confidence: float) -> np.ndarray:
        """Numbers in `dataset.photos`. Sorted by errors, the photos without results come last."""
        shown = self._filtered(dataset, filter)
        if self.sorting is Sorting.OPENED or metrics is None:
            return shown
        _, false_alarms, misses = self._counts(metrics, confidence)
        counts = {Sorting.FALSE_ALARMS: false_alarms, Sorting.MISSES: misses}.get(self.sorting, false_alarms + misses)
        errors = np.full(len(dataset.photos) + 1, -1)  # the spare place takes the photos that have just been closed
        errors[self._evaluated(dataset, metrics.matches.labels)] = counts
        return shown[rising_order(-errors[shown])]

    @remember_last
    def _counts(self, metrics: Metrics, confidence: float) -> Counts:
        return metrics.matches.image_counts(confidence)

    @remember_last
    def _filtered(self, dataset: Dataset, filter: PhotoFilter) -> np.ndarray:
        shown, labels = np.arange(len(dataset.photos)), dataset.labels
        if labels is None or (images := filter.images(labels)) is None:
            return shown
        return np.intersect1d(shown, _places(dataset, labels)[images])

    @remember_last
    def _evaluated(self, dataset: Dataset, labels: Labels) -> np.ndarray:
        return _places(dataset, labels)


def _places(dataset: Dataset, labels: Labels) -> np.ndarray:
    """Each labelled image's number in the dataset, or -1."""
    return np.fromiter(map(dataset.index_of.get, labels.image_keys, repeat(-1)), np.intp)
