"""Detections that the labels cannot call false alarms, because nobody looked for such an object there."""

import numpy as np

from detviz.datasets.tables import IGNORED_REGION, Labels, Results
from detviz.ops.boxes import area, intersection


def unjudged(labels: Labels, results: Results) -> np.ndarray:
    """The rows of the detections that count only if they hit an object."""
    return np.concatenate([_of_unchecked_classes(labels, results), _in_ignored_regions(labels, results)])


def _of_unchecked_classes(labels: Labels, results: Results) -> np.ndarray:
    """LVIS checks each photo for a few classes only, and labels some of those in part."""
    if not labels.is_federated:
        return np.zeros(0, np.intp)
    count, number_of = len(labels.class_names), {name: number for number, name in enumerate(labels.class_names)}
    absent, partial = (
        [
            image * count + number_of[name]
            for image, entry in enumerate(labels.images)
            for name in (entry.federated or ((), ()))[side]
        ]
        for side in (0, 1)
    )
    present = labels.image_index.astype(np.int64) * count + labels.classes
    checked = np.setdiff1d(np.concatenate([present, np.array(absent, np.int64)]), partial)
    is_federated = np.array([entry.federated is not None for entry in labels.images])[results.image_index]
    return np.flatnonzero(
        is_federated & ~np.isin(results.image_index.astype(np.int64) * count + results.classes, checked)
    )


def _in_ignored_regions(labels: Labels, results: Results) -> np.ndarray:
    """At least half inside one, as VisDrone's and KITTI's own tools have it."""
    if IGNORED_REGION not in labels.class_names:
        return np.zeros(0, np.intp)
    regions = labels.take(labels.crowd & (labels.classes == labels.class_names.index(IGNORED_REGION)))
    rows, own = regions.pairs_with(results.image_index)
    boxes = results.boxes[rows]
    return np.unique(rows[2 * area(intersection(boxes, regions.boxes[own])) >= np.maximum(area(boxes), 1e-30)])
