"""YOLO's rows, a file for each photo: `class cx cy w h` as fractions, or a polygon, or a box with key points."""

from dataclasses import dataclass, replace

import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, LARGEST_FRACTION, is_reversed, overhangs, to_corners
from detviz.datasets.files import tolerating
from detviz.datasets.formats.base import Content, Fit, Folder, Format, RawDetections
from detviz.datasets.formats.probe import Probe
from detviz.datasets.formats.rows import (
    RowDetections,
    class_list_of,
    class_list_of_detections,
    labels_of_rows,
    read_rows,
    sample_rows,
)
from detviz.datasets.formats.yolo_document import YoloDocument
from detviz.datasets.names import find_class_list, key_point_fields
from detviz.datasets.reading import ask_box_format
from detviz.datasets.tables import Labels

_NOT_FRACTIONS = "YOLO boxes are fractions, from 0 to 1."


def _recognise(probe: Probe) -> Content | None:
    rows, in_fractions = sample_rows(probe)
    if not in_fractions:
        return None
    count, key_fields = len(rows[0]), 0
    with tolerating([]):
        key_fields = key_point_fields(find_class_list(probe.path.parent, None)) if count > 5 else 0
    if key_fields and count >= 4 + key_fields:
        return Content.LABELS if count == 4 + key_fields else Content.DETECTIONS
    # A box with a score has an odd count of numbers, unless a track id follows.
    ends_in_ids = count > 4 and all(row[-1].is_integer() and row[-1] >= 1 for row in rows)
    has_track_id = ends_in_ids and (count == 6 or max(row[-1] for row in rows) > 2)
    return Content.DETECTIONS if count % 2 or has_track_id else Content.LABELS


def _read_labels(folder: Folder) -> Labels:
    classes = class_list_of(folder)
    key_fields = key_point_fields(classes) or key_point_fields(folder.reading.classes)
    rows = read_rows(folder, scored=False, key_fields=key_fields, without_repeats=True)
    rows.require((np.abs(rows.numbers) <= LARGEST_FRACTION).all(axis=1), _NOT_FRACTIONS)
    boxes = to_corners(rows.numbers, "yolo")
    rows.require(~is_reversed(boxes), "the box has a negative size.")
    outside = overhangs(boxes, 0.1)
    if outside.sum() > max(2, len(boxes) / 4):
        rows.require(~outside, "like many others, this box leaves the photo. Fractions must be YOLO's centre and size.")
    return labels_of_rows(rows, boxes, "YOLO", classes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Detections(RowDetections):
    def settled(self, box_format: str | None, sizes: np.ndarray, fit: Fit) -> RawDetections:
        given, name = box_format if box_format and BOX_FORMATS[box_format].in_fractions else None, self.rows.source.name
        is_track = given == "yolo-track" or (given != "score-yolo" and self._ends_in_track_ids(given))
        score_last = is_track or (given != "score-yolo" and self._has_score_last(given, fit))
        numbers = self.numbers[:, :4] if score_last else self.numbers[:, 1:]
        self.rows.require((np.abs(numbers) <= LARGEST_FRACTION).all(axis=1), _NOT_FRACTIONS)
        scores, notes, layout = self.numbers[:, 4 if score_last else 0], [], "yolo" if score_last else "score-yolo"
        if is_track:
            scores, layout = np.ones(len(scores)), "yolo-track"
            notes.append(
                f"The rows of {name} end in a track id and have no score, so every box scores 1. "
                "Ultralytics writes scores with save_conf=True."
            )
        elif not score_last and given != "score-yolo":
            notes.append(f"Read the rows of {name} as class, score, box: with the score last they do not fit.")
        layout = given if given and BOX_FORMATS[given].layout != "cxcywh" else layout
        return replace(self, numbers=numbers, scores=scores, box_format=layout, notes=(*self.notes, *notes))

    def _ends_in_track_ids(self, given: str | None) -> bool:
        """Whole numbers from 1, none of them twice on one photo. Scores in per cent can look the same."""
        last = self.numbers[:, 4]
        if not len(last) or last.min() < 1 or last.max() == 1 or (last != np.floor(last)).any():
            return False
        if len(np.unique(np.column_stack([self.image_index, last]), axis=0)) < len(last):
            return False
        if last.min() < 10 or last.max() > 100:
            return True
        if given is None:
            cause = "the last number of each row may be a track id, or a score in per cent."
            raise ask_box_format(self.source, "detection", cause, ["yolo-track", "yolo"])
        return False

    def _has_score_last(self, given: str | None, fit: Fit) -> bool:
        """By which reading lies on the labelled objects, or else by which fits the photo."""
        if not len(self.numbers):
            return True
        readings = self.numbers[:, :4], self.numbers[:, 1:]
        layouts = [given] if given else ["yolo", "xyxy-fractions", "xywh-fractions"]
        last_fit, first_fit = (max(fit(numbers, layout) for layout in layouts) for numbers in readings)
        corners = (to_corners(numbers, layouts[0]) for numbers in readings)
        last_misfit, first_misfit = ((overhangs(boxes, 0.05) | is_reversed(boxes)).mean() for boxes in corners)
        if abs(last_fit - first_fit) > 0.1 and max(last_fit, first_fit) > 2 * min(last_fit, first_fit):
            return last_fit > first_fit
        if abs(last_misfit - first_misfit) > 0.1:
            return last_misfit < first_misfit
        if given is None:
            cause = "the numbers do not tell whether the score comes first or last."
            raise ask_box_format(self.source, "detection", cause, ["yolo", "score-yolo"])
        return True


def _read_detections(folder: Folder, labels: Labels) -> RawDetections:
    classes = class_list_of_detections(folder, labels)
    # A run's folder has no data.yaml, so the labels' says how many key points its rows have.
    key_fields = next(filter(None, map(key_point_fields, [classes, folder.reading.classes, labels.class_list])), 0)
    return _Detections.of_rows(read_rows(folder, scored=True, key_fields=key_fields), "YOLO", class_list=classes)


FORMAT = Format(
    "YOLO",
    ".txt",
    _recognise,
    read_folder=_read_labels,
    read_detections=_read_detections,
    document=YoloDocument,
    omits_empty=True,
)
