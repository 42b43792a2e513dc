"""Average precision."""

import numpy as np

from detviz.ops.compiled import compiled


@compiled()
def average_precision(hit_precisions: np.ndarray, objects: int, recall_points: np.ndarray) -> float:
    """The area under a curve, from the precision at each of its hits. NaN without objects.

    Precision at a recall is the best at that recall or beyond, and only a hit can raise it: the false alarms'
    points are never needed. With `recall_points` the result is the mean of the precisions there.
    """
    if objects == 0:
        return np.nan
    total = best = 0.0
    hit = len(hit_precisions)
    if len(recall_points) == 0:
        for precision in hit_precisions[::-1]:
            best = max(best, precision)
            total += best
        return total / objects
    for recall in recall_points[::-1]:
        while hit and hit / objects >= recall:
            hit -= 1
            best = max(best, hit_precisions[hit])
        total += best
    return total / len(recall_points)


def mean_of_known(values: np.ndarray, default: float = np.nan) -> float:
    """The mean without the NaNs that stand for classes with no objects."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else default
