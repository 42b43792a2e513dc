"""What it takes to score a detector's own boxes against labels."""

from typing import NamedTuple

import numpy as np

from detviz.datasets.classes import ClassMapping
from detviz.datasets.tables import Results
from detviz.pipeline.detections import Detections


class Scoring(NamedTuple):
    """The arguments of `match` that the user chooses."""

    protocol: str
    iou: float
    cap: int | None


def as_results(image_index: np.ndarray, found: Detections, mapping: ClassMapping) -> tuple[Results, np.ndarray]:
    """The detections of classes that the labels know, numbered as they are there; and the rows that they came from."""
    classes = mapping.apply(found.labels)
    rows = np.flatnonzero(classes >= 0)
    results = Results(
        image_index=image_index[rows],
        boxes=found.boxes[rows],
        scores=found.scores[rows],
        classes=classes[rows],
        lacking_classes=mapping.lacking,
    )
    return results, rows
