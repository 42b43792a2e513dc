"""Loads the compiled routines that a window's own thread calls, ahead of their first use."""

import numpy as np

from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import match


def warm_up() -> None:
    """Call from a worker thread. After an install the routines are compiled, which takes some seconds, once."""
    zero, box = np.zeros(1), np.array([[0, 0, 1, 1]])
    labels = Labels(images=(ImageEntry(""),), class_names=("",), image_index=zero, boxes=box, classes=zero)
    results = Results(image_index=zero, boxes=box, classes=zero, scores=np.array([0.1]))
    curves = Curves(match(labels, results))
    _ = curves.mean_ap, curves.overall.step(0), curves.matches.image_counts()
