"""Editing one file of YOLO rows."""

import json
from collections.abc import Sequence
from copy import copy
from pathlib import Path

import numpy as np

from detviz.datasets.box_formats import to_corners
from detviz.datasets.classes import match_classes
from detviz.datasets.files import decode_text, list_folder, parse_number, tolerating
from detviz.datasets.formats.base import Document
from detviz.datasets.formats.builder import stretched
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.formats.rows import bare_fields, box_numbers, equal_rows, sample_rows, split_row
from detviz.datasets.formats.yolo_names import lists_with_classes
from detviz.datasets.marks import Mark
from detviz.datasets.names import MAX_CLASSES, distinct_names, key_point_fields, read_class_names
from detviz.datasets.tables import ImageEntry, LabelFile
from detviz.errors import InputError


class YoloDocument(Document):
    """A record is a row. Its repeats count as one object with it, and go when it is edited."""

    def __init__(self, content: bytes | None, file: LabelFile) -> None:
        self.file, self._encoding = file, json.detect_encoding(content or b"")
        text = decode_text(content or b"", file.path)
        self._lines, self._newline = text.splitlines(keepends=True), "\r\n" if "\r\n" in text else "\n"
        self._stated = () if file.classes is None else read_class_names(file.classes)
        self._names, self._key_fields = list(distinct_names(self._stated)), key_point_fields(file.classes)
        self._asks_neighbours = True

    def sibling(self, file: LabelFile) -> "YoloDocument":
        """A new file with the same classes, without reading them again."""
        other = copy(self)
        other.file, other._lines, other._asks_neighbours = file, [], False
        return other

    def _groups(self) -> list[list[int]]:
        """For each object, the lines that state it."""
        lines = content_lines("".join(self._lines))
        return [[lines[row][0] - 1 for row in group] for group in equal_rows([split_row(line) for _, line in lines])]

    def records(self, image: ImageEntry) -> list[str]:
        return [self._lines[group[0]].strip() for group in self._groups()]

    def parse(self, record: str) -> Mark:
        (word, fields), place = split_row(record), f"{self.file.path}, row {record[:40]!r}"
        number = int(parse_number(word, place, "the class"))
        numbers = box_numbers(bare_fields(fields, 4, self._key_fields), place, 4)
        name = self._names[number] if 0 <= number < len(self._names) else str(number)
        return Mark(name, tuple(to_corners(np.array([numbers]), "yolo")[0].tolist()))

    def revise(self, record: str | None, mark: Mark, image: ImageEntry) -> str:
        old, (x1, y1, x2, y2) = self.parse(record) if record else None, mark.box
        if old and record and (old.name, old.box) == (mark.name, mark.box):
            return record
        word, fields = split_row(record) if record else ("", ["0"] * (4 + self._key_fields))
        if old is None or old.name != mark.name:
            word = str(self._number_of(mark.name))
        length = len(bare_fields(fields, 4, self._key_fields))
        # Ultralytics refuses a file that mixes boxes with polygons.
        if old is None and self._holds_polygons():
            fields = _corners_written(mark.box)
        elif old and old.box != mark.box and length > 4:
            points = stretched(np.array(fields[:length], np.float64).reshape(-1, 2), old.box, mark.box)
            fields[:length] = _written(points.ravel().tolist())
        elif old is None or old.box != mark.box:
            fields[:4] = _written([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1])
        return " ".join([word, *fields])

    def _is_polygon(self, record: str) -> bool:
        return len(bare_fields(split_row(record)[1], 4, self._key_fields)) > 4

    def _as_polygon(self, record: str) -> str:
        return " ".join([split_row(record)[0], *_corners_written(self.parse(record).box)])

    def _holds_polygons(self) -> bool:
        """By this file's rows, or where it has none by its neighbours'."""
        if self._key_fields:
            return False
        if lines := content_lines("".join(self._lines)):
            return self._is_polygon(lines[0][1])
        with tolerating([]):
            for other in list_folder(self.file.path.parent)[0][:50] if self._asks_neighbours else ():
                if other.suffix.lower() == ".txt" and (rows := sample_rows(Probe(other))[0]):
                    return len(rows[0]) > 5
        return False

    def _number_of(self, name: str) -> int:
        if (number := int(match_classes([name], self._names).targets[0])) >= 0:
            return number
        if any(self._stated):
            self._names.append(name)
            return len(self._names) - 1
        if not name.isdecimal() or len(name) > 8 or int(name) >= MAX_CLASSES:
            raise InputError(f"{self.file.path}: its dataset only numbers its classes, so {name!r} must be a number.")
        self._names += map(str, range(len(self._names), int(name) + 1))
        return int(name)

    def replace(self, image: ImageEntry, records: Sequence[str | None], added: Sequence[str]) -> None:
        lines = self._lines
        if any(map(self._is_polygon, added)) and not records:  # boxes beside polygons, in a copy
            added = [each if self._is_polygon(each) else self._as_polygon(each) for each in added]
        for (first, *repeats), record in zip(self._groups(), records, strict=True):
            if record != lines[first].strip():
                ending = lines[first][len(lines[first].rstrip("\r\n")) :]
                lines[first] = "" if record is None else record + ending
                for line in repeats:
                    lines[line] = ""
        self._lines = lines = [line for line in lines if line]
        if added and lines and not lines[-1].endswith(("\n", "\r")):
            lines[-1] += self._newline
        lines += [record + self._newline for record in added]

    def contents(self) -> dict[Path, bytes]:
        new = self._names[len(self._stated) :]
        lists = lists_with_classes(self.file, new) if new and self.file.classes is not None else {}
        return lists | {self.file.path: "".join(self._lines).encode(self._encoding)}


def _corners_written(box: Sequence[float]) -> list[str]:
    x1, y1, x2, y2 = box
    return _written([x1, y1, x2, y1, x2, y2, x1, y2])


def _written(fractions: Sequence[float]) -> list[str]:
    """Six places are a hundredth of a pixel on a photo 20,000 pixels wide."""
    return [f"{round(fraction, 6) + 0:.6f}".rstrip("0").rstrip(".") for fraction in fractions]
