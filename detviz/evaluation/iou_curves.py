"""COCO's ten precision-recall curves, one for each match IoU. Their mean height is its mAP."""

from collections.abc import Callable

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import match
from detviz.evaluation.protocols import COCO_THRESHOLDS, PROTOCOLS

RECALLS = PROTOCOLS["coco"].recall_points


def iou_curves(labels: Labels, results: Results, cap: int | None, progress: Callable[[float], None]) -> np.ndarray:
    """10 × classes × 101: the best precision from each recall on. NaN for a class without objects."""
    heights, matches = np.full((len(COCO_THRESHOLDS), len(labels.class_names), len(RECALLS)), np.nan), None
    for row, threshold in enumerate(COCO_THRESHOLDS.tolist()):
        progress(row / len(COCO_THRESHOLDS))
        matches = match(labels, results, "coco", threshold, cap, after=matches)
        curves = Curves(matches)
        for number in np.flatnonzero(matches.objects_per_class).tolist():
            curve = curves.of_class(number)
            best = np.append(np.maximum.accumulate(curve.precision[::-1])[::-1], 0)
            heights[row, number] = best[np.searchsorted(curve.recall, RECALLS)]
    return heights
