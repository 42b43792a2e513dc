"""Plain rows in pixels, a file for each photo: `class x x x x`, with a score first or last for detections."""

from dataclasses import dataclass, replace

import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, is_reversed, overhangs, to_corners
from detviz.datasets.files import tolerating
from detviz.datasets.formats.base import Content, Fit, Folder, Format, RawDetections
from detviz.datasets.formats.probe import Probe
from detviz.datasets.formats.rows import (
    RowDetections,
    Rows,
    class_list_of,
    class_list_of_detections,
    labels_of_rows,
    read_rows,
    sample_rows,
)
from detviz.datasets.reading import ask_box_format
from detviz.datasets.tables import Labels

_UNDECIDED = "the numbers do not tell how the boxes are written."


def _recognise(probe: Probe) -> Content | None:
    rows, in_fractions = sample_rows(probe)
    if not rows or in_fractions:
        return None
    return {4: Content.LABELS, 5: Content.DETECTIONS}.get(len(rows[0]))


def _layout(rows: Rows, numbers: np.ndarray, sizes: np.ndarray, given: str | None) -> tuple[str | None, list[str]]:
    """The box format, if it is given or the numbers tell, and a note. `sizes` is N×2, with 0 where unknown."""
    if given and not BOX_FORMATS[given].in_fractions:
        return given, []
    if not len(numbers):
        return "xyxy", []
    sized = sizes.all(axis=1)
    # A stray box is a fault to report; only a good share of them rules a format out.
    xyxy_fits = is_reversed(numbers).mean() <= 0.05
    as_xywh = to_corners(numbers[sized], "xywh") / np.tile(sizes[sized], 2)
    xywh_fits = not sized.any() or overhangs(as_xywh, 0.1).mean() <= 0.15
    if xyxy_fits == xywh_fits:
        return None, []
    box_format = "xyxy" if xyxy_fits else "xywh"
    reason = "as xywh they would leave the photos" if xyxy_fits else "as xyxy their corners would be reversed"
    return box_format, [f"Read the boxes of {rows.source.name} as {box_format}: {reason}."]


def _read_labels(folder: Folder) -> Labels:
    rows, reading = read_rows(folder, scored=False), folder.reading
    _refuse_class_last(rows)
    sizes = np.zeros((len(rows.files), 2))
    for number, file in enumerate(rows.files):
        with tolerating([]):
            if photos := folder.finder.find(file.stem, is_stem=True):
                sizes[number] = folder.finder.listings.header(photos[0])[:2]
    given = reading.label_box_format or reading.box_format
    box_format, notes = _layout(rows, rows.numbers, sizes[rows.file_index], given)
    if box_format is None:
        raise ask_box_format(rows.source, "label", _UNDECIDED, ["xyxy", "xywh"])
    boxes = to_corners(rows.numbers, box_format)
    rows.require(~is_reversed(boxes), f"as {box_format}, the box has a negative size. Is --box-format right?")
    return labels_of_rows(rows, boxes, "text", class_list_of(folder)).noting(*notes)


def _refuse_class_last(rows: Rows) -> None:
    """`x1 y1 x2 y2 class` is five numbers too, and would pass for flat boxes of very many classes."""
    words, last = set(rows.words), rows.numbers[:, 3]
    if len(words) > 2 and all(word.replace(".", "").isdecimal() for word in words):
        has_fewer_values = len(np.unique(last)) < len(words) / 2 + 1
        is_flat = np.median(last) < 0.1 * np.median(rows.numbers[:, :3])
        rows.require(np.array([not (has_fewer_values and is_flat)]), "the class seems to come last, and not first.")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Detections(RowDetections):
    def settled(self, box_format: str | None, sizes: np.ndarray, fit: Fit) -> RawDetections:
        first, last = self.numbers[:, 0], self.numbers[:, 4]
        score_last = bool(len(last)) and np.abs(last).max() <= 1 < np.abs(first).max()
        numbers, scores = (self.numbers[:, :4], last) if score_last else (self.numbers[:, 1:], first)
        layout, notes = _layout(self.rows, numbers, sizes[self.image_index], box_format)
        if layout is None:
            raise ask_box_format(self.source, "detection", _UNDECIDED, ["xyxy", "xywh"])
        return replace(self, numbers=numbers, scores=scores, box_format=layout, notes=(*self.notes, *notes))


def _read_detections(folder: Folder, labels: Labels) -> RawDetections:
    rows = read_rows(folder, scored=True)
    return _Detections.of_rows(rows, "text", class_list=class_list_of_detections(folder, labels))


FORMAT = Format(
    "text", ".txt", _recognise, read_folder=_read_labels, read_detections=_read_detections, omits_empty=True
)
