"""Text files with a class and some numbers on each line, and one file for each photo."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detviz.datasets.box_formats import LARGEST_FRACTION
from detviz.datasets.files import MAX_COORDINATE, parse_number, read_text, tolerating
from detviz.datasets.formats.base import Folder, RawDetections
from detviz.datasets.formats.builder import number_classes
from detviz.datasets.formats.probe import Probe, content_lines
from detviz.datasets.images import is_image
from detviz.datasets.names import MAX_CLASSES, distinct_names, file_of, find_class_list, read_class_names
from detviz.datasets.notes import counted
from detviz.datasets.reading import ClassList
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.errors import InputError

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_FEWEST_POSES, _MOST_POSES_TESTED = 5, 1000


class _Row(NamedTuple):
    line: int
    word: str
    fields: list[str]


@dataclass(frozen=True)
class Rows:
    """Parsed lines, before their box format is known."""

    source: Path
    files: list[Path]
    file_index: np.ndarray
    lines: np.ndarray
    words: list[str]  # the class column
    numbers: np.ndarray  # N×4, or N×5 with a score
    difficult: np.ndarray
    notes: tuple[str, ...]

    def place(self, row: int | np.integer) -> str:
        return f"{self.files[self.file_index[row]]}, line {self.lines[row]}"

    def require(self, valid: np.ndarray, cause: str) -> None:
        if not valid.all():
            raise InputError(f"{self.place(np.argmin(valid))}: {cause}")

    def class_numbers(self) -> np.ndarray | None:
        """None where the classes are named rather than numbered."""
        distinct = set(self.words)
        if not all(NUMBER.fullmatch(word) for word in distinct):
            return None
        values = {word: float(word) for word in distinct}
        numbers = np.array([values[word] for word in self.words])
        valid = (numbers >= 0) & (numbers < MAX_CLASSES) & (numbers == np.floor(numbers))
        self.require(valid, f"the class must be a name or a whole number from 0 to {MAX_CLASSES - 1:,}.")
        return numbers.astype(np.intp)


def split_row(line: str) -> tuple[str, list[str]]:
    """The class, which may hold spaces, and the fields after it."""
    fields = line.split()
    if len(fields) < 5 or fields[0].endswith((",", ";")):
        parted = [field.strip() for field in re.split(";" if ";" in line else ",", line) if field.strip()]
        fields = parted if len(parted) > 1 and (len(fields) == 1 or not NUMBER.fullmatch(fields[0])) else fields
    if "," in line:  # a comma that is left inside a number is its decimal mark
        fields = [field.replace(",", ".") if _DECIMAL_COMMA.fullmatch(field) else field for field in fields]
    words = 1
    if not NUMBER.fullmatch(fields[0]):
        while words < len(fields) - 4 and not NUMBER.fullmatch(fields[words]):
            words += 1
    return " ".join(fields[:words]).strip('"'), fields[words:]


def row_numbers(line: str) -> list[float] | None:
    """Those after the class, if the line is a class and at least four numbers."""
    word, fields = split_row(line)
    fields = fields[:-1] if fields[-1:] == ["difficult"] else fields
    if len(fields) < 4 or is_image(Path(word.partition(" ")[0])) or not all(map(NUMBER.fullmatch, fields)):
        return None
    return [float(field) for field in fields]


def sample_rows(probe: Probe) -> tuple[list[list[float]], bool]:
    """The numbers of a file's first rows, and whether they are fractions. No rows unless half its lines are some."""
    rows = [numbers for line in probe.lines if (numbers := row_numbers(line))]
    if not rows or 2 * len(rows) < len(probe.lines):
        return [], False
    # One of the first five numbers may be a score or a track id of any size.
    small = [sum(abs(number) <= LARGEST_FRACTION for number in numbers[:5]) >= 4 for numbers in rows]
    return rows, 2 * sum(small) >= len(rows)


def bare_fields(fields: list[str], width: int, key_fields: int) -> list[str]:
    """Without key points, and without a track id that follows a row of fractions."""
    if key_fields and 0 <= len(fields) - key_fields - width <= 1:
        fields = fields[:4] + fields[4 + key_fields :]
    is_one_over = len(fields) > width and (len(fields) - width) % 2 == 1
    if is_one_over and fields[-1].isdecimal() and NUMBER.fullmatch(fields[2]) and float(fields[2]) <= LARGEST_FRACTION:
        return fields[:-1]
    return fields


def read_rows(folder: Folder, scored: bool, key_fields: int = 0, without_repeats: bool = False) -> Rows:
    width, repeats = 5 if scored else 4, 0
    kept, lines, words, counts, blocks = list[Path](), list[int](), list[str](), list[int](), [np.empty((0, width))]
    outline_lengths, first_outlines, difficult = Counter[int](), list[list[str]](), list[bool]()
    for file in folder.files:
        with tolerating(folder.problems):
            rows = [_Row(number, *split_row(line)) for number, line in content_lines(read_text(file))]
            flags = [row.fields[-1:] == ["difficult"] and bool(row.fields.pop()) for row in rows]
            bare = [
                row.fields if len(row.fields) == width else bare_fields(row.fields, width, key_fields) for row in rows
            ]
            block = _numbers(rows, bare, file, width)
            if without_repeats and len(set(block[:, 0].tolist())) < len(rows):
                firsts = [group[0] for group in equal_rows([(row.word, row.fields) for row in rows])]
                repeats += len(rows) - len(firsts)
                block, rows, flags = block[firsts], [rows[n] for n in firsts], [flags[n] for n in firsts]
            blocks.append(block)
            kept.append(file)
            counts.append(len(rows))
            lines += [row.line for row in rows]
            words += [row.word for row in rows]
            difficult += flags
            outlines = [fields[: len(fields) - scored] for fields in bare if len(fields) > width]
            outline_lengths.update(map(len, outlines))
            first_outlines += outlines[: _MOST_POSES_TESTED - len(first_outlines)]
    if len(outline_lengths) == 1 and _look_like_poses(first_outlines):
        raise InputError(
            f"{folder.path}: its rows look like boxes with key points, which would be misread as polygons. "
            "State their kpt_shape in the dataset's data.yaml."
        )
    notes = [f"Took the upright box around {counted(outline_lengths.total(), 'polygon')}."] * bool(outline_lengths)
    notes += [f"Left out {counted(repeats, 'repeated row')}, as Ultralytics does."] * bool(repeats)
    file_index = np.repeat(np.arange(len(kept)), np.array(counts, np.intp))
    numbers = np.concatenate(blocks)
    return Rows(folder.path, kept, file_index, np.array(lines), words, numbers, np.array(difficult, bool), tuple(notes))


def equal_rows(rows: Sequence[tuple[str, list[str]]]) -> list[list[int]]:
    """The rows' numbers, with those that say the same in one group."""
    groups: dict[tuple[float | str, ...], list[int]] = {}
    for number, (word, fields) in enumerate(rows):
        key = tuple(float(field) if NUMBER.fullmatch(field) else field for field in (word, *fields))
        groups.setdefault(key, []).append(number)
    return list(groups.values())


def _look_like_poses(outlines: list[list[str]]) -> bool:
    """Whether, in rows of one length, the first four numbers are a box that holds the points after them."""
    if len(outlines) < _FEWEST_POSES or len(outlines[0]) <= 8:
        return False
    pairs = np.array(outlines, np.float64).reshape(-1, len(outlines[0]) // 2, 2)
    centres, sizes, points = pairs[:, :1], pairs[:, 1:2], pairs[:, 2:]
    is_held = (np.abs(points - centres) <= 0.6 * sizes) | (points == 0)
    # A polygon's second corner lies beside its first, so the "box" of one is about as large as it is far out.
    is_own_size = np.abs(sizes - centres).max(axis=(1, 2)) > 0.25 * np.ptp(points, axis=1).max(axis=1)
    return bool(is_held.all(axis=(1, 2)).mean() >= 0.9 and is_own_size.mean() >= 0.5)


def _numbers(rows: list[_Row], bare: list[list[str]], file: Path, width: int) -> np.ndarray:
    try:
        block = np.array(bare, np.float64).reshape(len(rows), width)
        if (np.abs(block) <= MAX_COORDINATE).all():
            return block
    except ValueError:
        pass  # polygons, or a fault to be placed: go line by line
    places = (f"{file}, line {row.line}" for row in rows)
    return np.array([box_numbers(fields, place, width) for fields, place in zip(bare, places, strict=True)])


def box_numbers(fields: list[str], place: str, width: int) -> list[float]:
    """The `width` numbers of a box, or of the box around a polygon in fractions."""
    numbers = [parse_number(field, place, f"value {count}") for count, field in enumerate(fields, 2)]
    if len(numbers) == width:
        return numbers
    score = numbers[-1:] if width == 5 else []
    outline = numbers[: len(numbers) - len(score)]
    if len(outline) < 6 or len(outline) % 2 or max(map(abs, outline)) > LARGEST_FRACTION:
        wanted = "a score and the box's four" if width == 5 else "the box's four"
        hint = {
            4: " Are these labels? Ultralytics writes scores with save_conf=True.",
            5: " Are these detections rather than labels?",
        }
        raise InputError(
            f"{place}: {counted(len(numbers), 'number')} after the class, where {wanted} belong."
            + hint.get(len(numbers), "")
        )
    x1, y1, x2, y2 = min(outline[0::2]), min(outline[1::2]), max(outline[0::2]), max(outline[1::2])
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *score]


def class_list_of(folder: Folder) -> ClassList | None:
    return folder.names or find_class_list(folder.files[0].parent, folder.reading.classes)


def labels_of_rows(rows: Rows, boxes: np.ndarray, format: str, classes: ClassList | None) -> Labels:
    category_ids, numbers = None, rows.class_numbers()
    if numbers is None:
        class_names, by_name, notes = number_classes(rows.words)
        numbers, classes = np.array([by_name[word] for word in rows.words]), None
    else:
        names = ("",) * (int(numbers.max(initial=-1)) + 1) if classes is None else read_class_names(classes)
        where = file_of(classes) or "the given class list"
        rows.require(numbers < len(names), f"the class number is past the end of {where} (0 to {len(names) - 1}).")
        class_names, category_ids = distinct_names(names), tuple(range(len(names)))
        notes = [f"{rows.source.name} has no class names, so its classes go by number. Name them with --classes."]
        notes *= bool(rows.words) and classes is None
    files = (LabelFile(file, format, classes, is_standard=category_ids is not None) for file in rows.files)
    return Labels(
        images=tuple(ImageEntry(file.path.stem, in_fractions=format == "YOLO", label_file=file) for file in files),
        class_names=class_names,
        category_ids=category_ids,
        image_index=rows.file_index,
        boxes=boxes,
        classes=numbers,
        difficult=rows.difficult,
        notes=(*rows.notes, *notes),
        source=rows.source,
        format=format,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class RowDetections(RawDetections):
    """Until they are settled, `numbers` has five columns, of which the first or the last is the score."""

    rows: Rows

    @classmethod
    def of_rows(cls, rows: Rows, format: str, **details: Any) -> RawDetections:
        numbers = rows.class_numbers()
        classes, index = np.unique(np.array(rows.words, object) if numbers is None else numbers, return_inverse=True)
        return cls(
            rows=rows,
            source=rows.source,
            format=format,
            image_index=rows.file_index,
            image_names=[file.stem for file in rows.files],
            names_are_stems=True,
            class_index=index,
            classes=classes.tolist(),
            are_numbered=numbers is not None,
            counts_from_zero=True,
            numbers=rows.numbers,
            scores=rows.numbers[:, 4],
            notes=rows.notes,
            **details,
        )

    def place(self, row: int) -> str:
        return self.rows.place(row)


def class_list_of_detections(folder: Folder, labels: Labels) -> ClassList | None:
    """A list that merely lies beside the labels' own gives way to that one, which the user may have chosen."""
    found = find_class_list(folder.files[0].parent, folder.reading.classes) if folder.files else None
    found_file, own_file = file_of(found), file_of(labels.class_list)
    is_beside = found_file and own_file and found_file.parent == own_file.parent
    return own_file if is_beside and found is not folder.reading.classes else found
