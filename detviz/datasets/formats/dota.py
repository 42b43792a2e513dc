"""DOTA: a text file for each photo, with four corners, a class and a difficult flag on each line."""

from pathlib import Path

from detviz.datasets.files import parse_number, read_text
from detviz.datasets.formats.base import Content, Folder, Format
from detviz.datasets.formats.builder import PhotoShapes, new_page, read_pages
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.formats.rows import NUMBER
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_HEADERS = ("imagesource:", "gsd:")


def _recognise(probe: Probe) -> Content | None:
    fields = probe.lines[0].split()
    is_row = len(fields) in (9, 10) and all(map(NUMBER.fullmatch, fields[:8])) and not NUMBER.fullmatch(fields[8])
    return Content.LABELS if is_row or probe.lines[0].startswith(_HEADERS) else None


def _read_page(path: Path) -> PhotoShapes:
    page = new_page(path.stem, 0, 0, path)
    for number, line in content_lines(read_text(path)):
        place, fields = f"{path}, line {number}", line.split()
        if line.startswith(_HEADERS):
            continue
        if len(fields) not in (9, 10):
            raise InputError(f"{place}: {len(fields)} fields, where DOTA has eight numbers, a class and a flag.")
        numbers = [parse_number(field, place, "a corner") for field in fields[:8]]
        # DOTA's own tool marks with 2 the objects that it cut at the edge of a tile.
        difficult = len(fields) == 10 and parse_number(fields[9], place, "difficult") != 0
        corners = list(zip(numbers[::2], numbers[1::2], strict=True))
        page.add_outline(fields[8], corners, place, "rotated box", difficult=difficult)
    return page


def _read(folder: Folder) -> Labels:
    return read_pages(folder, _read_page, "DOTA")


FORMAT = Format("DOTA", ".txt", _recognise, read_folder=_read)
