"""The VOC devkit's results: a text file for each class, with `image score x1 y1 x2 y2`. DOTA's have the same form."""

import re
from pathlib import Path

import numpy as np

from detviz.datasets.files import read_text
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.json_columns import numbering
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.formats.rows import NUMBER
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_FILE_NAME = re.compile(r"(?:(?:comp\d[\w-]*?_)?det_[^_]+|Task[12])_(.+)")


def class_of(file: Path) -> str:
    """Detectron2 names the file after the class alone."""
    found = _FILE_NAME.fullmatch(file.stem)
    return found[1] if found else file.stem


def _is_row(fields: list[str]) -> bool:
    return len(fields) in (6, 10) and all(map(NUMBER.fullmatch, fields[1:]))


def _recognise(probe: Probe) -> Content | None:
    return Content.DETECTIONS if _FILE_NAME.fullmatch(probe.path.stem) and _is_row(probe.lines[0].split()) else None


def _read(folder: Folder, _: Labels) -> RawDetections:
    classes, images = [class_of(file) for file in folder.files], numbering()
    if len(set(classes)) < len(classes):
        raise InputError(f"{folder.path}: holds several files for one class. Keep each run in a folder of its own.")
    image_index, class_index, rows = [], [], []
    for number, file in enumerate(folder.files):
        for line_number, line in content_lines(read_text(file)):
            if not _is_row(fields := line.split()):
                raise InputError(f"{file}, line {line_number}: not an image, a score and the corners of a box.")
            score, *sides = map(float, fields[1:])
            if len(sides) == 8:
                sides = [min(sides[::2]), min(sides[1::2]), max(sides[::2]), max(sides[1::2])]
            image_index.append(images[fields[0]])
            class_index.append(number)
            rows.append([score, *sides])
    table = np.array(rows, np.float64).reshape(-1, 5)
    return RawDetections(
        source=folder.path,
        format="VOC results",
        image_index=np.array(image_index, np.int32),
        image_names=list(images),
        names_are_stems=True,
        class_index=np.array(class_index, np.int32),
        classes=classes,
        numbers=table[:, 1:],
        scores=table[:, 0],
    )


FORMAT = Format("VOC results", ".txt", _recognise, read_detections=_read)
