"""VisDrone's detection task: a text file for each photo, with `x,y,w,h,score,class,truncation,occlusion`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from detviz.datasets.files import parse_number, read_text
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import PhotoShapes, new_page, read_pages, read_scored_pages
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.formats.rows import NUMBER
from detviz.datasets.tables import IGNORED_REGION, Labels
from detviz.errors import InputError

_CLASSES = (
    *(IGNORED_REGION, "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle"),
    *("bus", "motor", "others"),
)


def _fields(line: str) -> list[str]:
    return [field.strip() for field in line.rstrip(",").split(",")]


def _recognise(probe: Probe) -> Content | None:
    fields = _fields(probe.lines[0])
    if len(fields) != 8 or not all(map(NUMBER.fullmatch, fields)):
        return None
    score, number, truncation, occlusion = map(float, fields[4:])
    if number not in range(len(_CLASSES)) or truncation not in range(-1, 3) or occlusion not in range(-1, 3):
        return None
    return Content.LABELS if score in (0, 1) and truncation >= 0 else Content.DETECTIONS


def _read_page(path: Path, scored: bool) -> PhotoShapes:
    page = new_page(path.stem, 0, 0, path)
    for line_number, line in content_lines(read_text(path)):
        place, fields = f"{path}, line {line_number}", _fields(line)
        if len(fields) != 8:
            raise InputError(f"{place}: {len(fields)} fields, where VisDrone has 8.")
        x, y, width, height, score, number = (parse_number(field, place, "a value") for field in fields[:6])
        if number not in range(len(_CLASSES)):
            raise InputError(f"{place}: the class is {number:g}, where VisDrone has 0 to {len(_CLASSES) - 1}.")
        # In labels, a score of 0 says that the box is left out of evaluation.
        crowd = not scored and (score == 0 or number == 0)
        page.add(_CLASSES[int(number)], [(x, y), (x + width, y + height)], place, crowd=crowd, score=score)
    return page


def _read_labels(folder: Folder) -> Labels:
    labels = read_pages(folder, partial(_read_page, scored=False), "VisDrone", _CLASSES)
    return replace(labels, category_ids=tuple(range(len(_CLASSES))))


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return read_scored_pages(folder, partial(_read_page, scored=True), "VisDrone")


FORMAT = Format("VisDrone", ".txt", _recognise, read_folder=_read_labels, read_detections=_read_detections)
