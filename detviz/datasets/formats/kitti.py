"""KITTI: a text file for each photo, with a class, 14 numbers and, for detections, a score."""

from pathlib import Path

from detviz.datasets.files import parse_number, read_text
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import PhotoShapes, new_page, read_pages, read_scored_pages
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.formats.rows import NUMBER
from detviz.datasets.tables import IGNORED_REGION, Labels
from detviz.errors import InputError

_CONTENT_BY_FIELDS = {15: Content.LABELS, 16: Content.DETECTIONS}


def _recognise(probe: Probe) -> Content | None:
    fields = probe.lines[0].split()
    is_own = not NUMBER.fullmatch(fields[0]) and all(map(NUMBER.fullmatch, fields[1:]))
    return _CONTENT_BY_FIELDS.get(len(fields)) if is_own and "." not in fields[0] else None


def _read_page(path: Path) -> PhotoShapes:
    page = new_page(path.stem, 0, 0, path)
    for number, line in content_lines(read_text(path)):
        place, fields = f"{path}, line {number}", line.split()
        if len(fields) not in _CONTENT_BY_FIELDS:
            raise InputError(f"{place}: {len(fields)} fields, where KITTI has 15, or 16 with a score.")
        x1, y1, x2, y2 = (parse_number(field, place, "a side of the box") for field in fields[4:8])
        score = parse_number(fields[15], place, "the score") if len(fields) == 16 else None
        is_ignored = fields[0].lower() == "dontcare"
        page.add(
            IGNORED_REGION if is_ignored else fields[0], [(x1, y1), (x2, y2)], place, crowd=is_ignored, score=score
        )
    return page


def _read_labels(folder: Folder) -> Labels:
    return read_pages(folder, _read_page, "KITTI")


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return read_scored_pages(folder, _read_page, "KITTI")


FORMAT = Format("KITTI", ".txt", _recognise, read_folder=_read_labels, read_detections=_read_detections)
