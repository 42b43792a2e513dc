"""CSV with a row for each box: Roboflow's, TensorFlow's, keras-retinanet's, DeepForest's and Open Images' columns."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detviz.datasets.box_formats import are_fractions
from detviz.datasets.files import parse_number, read_text
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import PhotoShapes, build_detections, build_labels, new_page, parse_flag
from detviz.datasets.formats.probe import Probe
from detviz.datasets.images import is_image
from detviz.datasets.names import MAX_CLASSES, distinct_names, read_class_names
from detviz.datasets.notes import counted
from detviz.datasets.reading import ClassList, Reading
from detviz.datasets.tables import Labels
from detviz.errors import InputError

# What a column may be called, without case and punctuation. Of several that are there, the first counts.
_HEADINGS = {
    "image": "filename imagepath imagename filepath imgpath imgname imagefile image path file imageid img",
    "class": "classname labelname class label categoryname category name classid categoryid",
    "xmin": "xmin x1 left xtl bboxx bboxxmin x",
    "ymin": "ymin y1 top ytl bboxy bboxymin y",
    "xmax": "xmax x2 right xbr bboxxmax",
    "ymax": "ymax y2 bottom ybr bboxymax",
    "box width": "bboxwidth boxwidth bboxw w",
    "box height": "bboxheight boxheight bboxh h",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "score": "score confidence conf probability",
    "crowd": "iscrowd isgroupof",
    "difficult": "difficult",
    "split": "split subset set",
}
_KERAS_COLUMNS = {"image": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "class": 5}
_NUMERIC = ("xmin", "ymin", "xmax", "ymax", "box width", "box height", "width", "height", "score")
_MOST_TITLE_ROWS = 20


class _Layout(NamedTuple):
    delimiter: str
    header_rows: int
    columns: dict[str, int]


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t")


def _columns(header: list[str]) -> dict[str, int] | None:
    keys = [re.sub(r"[\W_]+", "", cell.lower()) for cell in header]
    found = {role: [keys.index(key) for key in names.split() if key in keys] for role, names in _HEADINGS.items()}
    columns = {role: places[0] for role, places in found.items() if places}
    if {"labelname", "source"} <= set(keys) and "score" not in keys:
        columns.pop("score", None)  # Open Images' labels have a Confidence, which is always 1
    if "xmax" not in columns and "box width" not in columns and {"width", "height"} <= set(keys):
        columns |= {"box width": keys.index("width"), "box height": keys.index("height")}
        columns = {role: at for role, at in columns.items() if role not in ("width", "height") or keys[at] != role}
    has_box = {"xmax", "ymax"} <= columns.keys() or {"box width", "box height"} <= columns.keys()
    return columns if has_box and {"image", "class", "xmin", "ymin"} <= columns.keys() else None


def _layout(text: str) -> _Layout | None:
    """Spreadsheets choose the delimiter by the user's language, and people put titles above the header."""
    for delimiter in ",;\t|":
        try:
            rows = list(islice(_rows(text, delimiter), _MOST_TITLE_ROWS))
        except csv.Error:
            continue
        for count, row in enumerate(rows, 1):
            if columns := _columns(row):
                return _Layout(delimiter, count, columns)
        # keras-retinanet writes no header.
        first = next((row for row in rows if len(row) == 6 and row[1].strip()), None)
        if first and is_image(Path(first[0])) and all(re.fullmatch(r"[\d.,]+", cell.strip()) for cell in first[1:5]):
            return _Layout(delimiter, 0, _KERAS_COLUMNS)
    return None


def _recognise(probe: Probe) -> Content | None:
    layout = _layout(probe.head)
    return layout and (Content.DETECTIONS if "score" in layout.columns else Content.LABELS)


def _has_decimal_commas(cells: list[tuple[int, str]], path: Path) -> bool:
    """Where every comma stands before just three digits, it may group thousands. Other cells must then tell."""
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if not commas or any(not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell) for _, cell in commas):
        return bool(commas)
    if any("." in cell for _, cell in cells) or all(re.fullmatch(r"-?\d{1,3}(,\d{3})?", cell) for _, cell in cells):
        return False
    raise InputError(
        f"{path}, line {commas[0][0]}: {commas[0][1]!r} may have a decimal comma or group thousands. "
        "Save the numbers with a decimal point and no grouping."
    )


def _read_table(path: Path) -> tuple[list[PhotoShapes], list[str], dict[str, int]]:
    """A page for each photo, each one's split where the file has that column, and the columns."""
    text = read_text(path)
    if (layout := _layout(text)) is None:
        raise InputError(f"{path}: found no header with columns for the photo, the class and the box.")
    try:
        table = list(enumerate(_rows(text, layout.delimiter), 1))
    except csv.Error as error:
        raise InputError(f"{path}: cannot be read as CSV: {error}.") from error
    header = table[layout.header_rows - 1][1] if layout.header_rows else None
    rows = [
        (line, {role: row[at].strip() if at < len(row) else "" for role, at in layout.columns.items()})
        for line, row in table[layout.header_rows :]
        if any(cell.strip() for cell in row) and row != header  # files that were joined repeat it
    ]
    decimal_commas = _has_decimal_commas(
        [(line, row[role]) for line, row in rows for role in _NUMERIC if role in row], path
    )

    def number(row: dict[str, str], role: str, place: str) -> float:
        cell = re.sub(r"[\s']", "", row[role])
        if decimal_commas:
            cell = (cell.replace(".", "") if re.fullmatch(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", cell) else cell).replace(
                ",", "."
            )
        return parse_number(cell.replace(",", "").removesuffix("%"), place, role) / (100 if cell.endswith("%") else 1)

    pages, splits = dict[str, PhotoShapes](), []
    names_files = bool(rows) and is_image(Path(rows[0][1]["image"]))
    for line, row in rows:
        place = f"{path}, line {line}"
        if names_files and not is_image(Path(row["image"])) and sum(map(bool, row.values())) == bool(row["image"]):
            continue  # a remark below the table
        if not row["image"]:
            raise InputError(f"{place}: the photo's name is missing.")
        if row["image"] not in pages:
            width, height = (number(row, side, place) if row.get(side) else 0 for side in ("width", "height"))
            pages[row["image"]] = new_page(row["image"], width, height, place)
            splits.append(row.get("split", "").lower())
        if not (row["xmin"] or row["ymin"] or row["class"]):  # how a photo without objects is listed
            continue
        x, y = number(row, "xmin", place), number(row, "ymin", place)
        if "xmax" in row and "ymax" in row:
            far = number(row, "xmax", place), number(row, "ymax", place)
        else:
            far = x + number(row, "box width", place), y + number(row, "box height", place)
        # Open Images writes -1 for a flag that nobody checked.
        flags = {
            flag: row.get(flag) != "-1" and parse_flag(row.get(flag), place, flag) for flag in ("crowd", "difficult")
        }
        score = number(row, "score", place) if row.get("score") else None
        pages[row["image"]].add(row["class"], [(x, y), far], place, score=score, **flags)
    return list(pages.values()), splits, layout.columns


def _class_numbers(names: tuple[str, ...]) -> list[int] | None:
    if names and all(re.fullmatch(r"\d{1,5}(\.0)?", name) and float(name) < MAX_CLASSES for name in names):
        return [int(float(name)) for name in names]
    return None


def _numbered(labels: Labels, numbers: list[int], classes: ClassList | None) -> Labels:
    names = ("",) * (max(numbers) + 1) if classes is None else read_class_names(classes)
    if max(numbers) >= len(names):
        raise InputError(f"{labels.source}: class {max(numbers)} is past the given class list (0 to {len(names) - 1}).")
    own = np.array(numbers)[labels.classes]
    return replace(labels, classes=own, class_names=distinct_names(names), category_ids=tuple(range(len(names))))


def _read_labels(path: Path, reading: Reading) -> Labels:
    pages, splits, _ = _read_table(path)
    labels = build_labels(pages, path, "CSV")
    if count := sum(shape.written != shape.box for page in pages for shape in page.shapes):
        if count > 2 and count > 0.2 * len(labels):
            raise InputError(
                f"{path}: {count:,} of {len(labels):,} boxes have reversed corners. "
                "If the last two numbers are sizes, call their columns box_width and box_height."
            )
        labels = labels.noting(f"Swapped the reversed corners of {counted(count, 'box')}.")
    if are_fractions(labels.boxes):
        labels = replace(labels, images=tuple(replace(image, in_fractions=True) for image in labels.images))
    if numbers := _class_numbers(labels.class_names):
        labels = _numbered(labels, numbers, reading.classes)
    column = np.array(splits, object)
    return replace(labels, splits={name: np.flatnonzero(column == name) for name in dict.fromkeys(splits) if name})


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    pages, _splits, columns = _read_table(folder.path)
    found = build_detections(pages, folder.path, "CSV")
    if "xmax" not in columns:  # x and y may as well be the centre, which the overlaps can show
        xywh = np.hstack([found.numbers[:, :2], found.numbers[:, 2:] - found.numbers[:, :2]])
        found = replace(found, numbers=xywh, box_format="xywh")
    if are_fractions(found.numbers):
        found = replace(found, box_format=f"{found.box_format}-fractions")
    numbers = _class_numbers(tuple(map(str, found.classes)))
    return replace(found, classes=numbers, are_numbered=True) if numbers else found


FORMAT = Format("CSV", ".csv", _recognise, read_file=_read_labels, read_detections=_read_detections)
