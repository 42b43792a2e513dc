"""What can be said of detections that have no labels to be judged by."""

import numpy as np

from detviz.datasets.tables import Results
from detviz.evaluation.pairs import best_of_each


def doubt_by_photo(results: Results, confidence: float, photos: int) -> tuple[np.ndarray, np.ndarray]:
    """How much of each photo's outcome hangs on the confidence, and the row of its most doubtful box, or -1.

    A box at the confidence counts 1, and one that lies a third of the scores' range from it, on either side, counts 0.
    """
    span = max(results.scores.max(initial=1) - results.scores.min(initial=0), 1e-9)
    doubt = np.maximum(1 - 3 * np.abs(results.scores - confidence) / span, 0)
    return np.bincount(results.image_index, doubt, photos), best_of_each(results.image_index, doubt, photos)
