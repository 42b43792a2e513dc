"""Boxes as named columns, for `pandas.DataFrame` and for JSON."""

from typing import Any

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.errors import KINDS, Errors
from detviz.evaluation.matching import FALSE_ALARM, HIT, Matches

Columns = dict[str, np.ndarray]
_SIDES = ("x1", "y1", "x2", "y2")


def _named(names: Any, numbers: np.ndarray) -> np.ndarray:
    """A number of -1 gives None."""
    return np.array([*names, None], object)[numbers]


def box_columns(labels: Labels, table: Labels | Results, rows: np.ndarray | slice) -> Columns:
    """`image`, `class`, `x1`, `y1`, `x2` and `y2` of some objects or detections."""
    return {
        "image": _named((image.name for image in labels.images), table.image_index[rows]),
        "class": _named(labels.class_names, table.classes[rows]),
        **dict(zip(_SIDES, table.boxes[rows].T, strict=True)),
    }


def object_columns(matches: Matches) -> Columns:
    """With the row, the score and the IoU of the detection that hit each: -1 and NaN where none did."""
    labels, taken_by = matches.labels, matches.taken_by
    return box_columns(labels, labels, slice(None)) | {
        "counted": matches.counted,
        "found": taken_by >= 0,
        "detection": taken_by,
        "score": matches.hit_scores,
        "iou": np.append(matches.iou, np.nan)[taken_by],
    }


def detection_columns(matches: Matches) -> Columns:
    """With the row of the object that each hit, or that its error is about, or -1."""
    errors, outcomes = Errors(matches), {HIT: "true positive", FALSE_ALARM: "false positive"}
    return box_columns(matches.labels, matches.results, slice(None)) | {
        "score": matches.results.scores,
        "outcome": _named((outcomes.get(number, "ignored") for number in range(3)), matches.outcome),
        "error": _named(KINDS, errors.kind),
        "object": np.where(matches.outcome == FALSE_ALARM, errors.object, matches.object),
    }


def as_records(columns: Columns) -> list[dict[str, Any]]:
    """An object for each row, with the four sides as one `box`."""
    lists = {name: column.tolist() for name, column in columns.items() if name not in _SIDES}
    lists["box"] = np.column_stack([columns[side] for side in _SIDES]).tolist()
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
