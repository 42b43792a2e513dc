"""Collects labels photo by photo, for the formats that name their classes in place."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detviz.datasets.classes import class_key, tidy_name
from detviz.datasets.files import MAX_COORDINATE, tolerating
from detviz.datasets.formats.base import Folder, RawDetections
from detviz.datasets.notes import counted, listed
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.errors import InputError

Point = Sequence[float]


class Shape(NamedTuple):
    name: str
    box: tuple[float, float, float, float]
    difficult: bool = False
    crowd: bool = False
    score: float | None = None
    written: tuple[float, ...] = ()  # the corners in the file's own order


@dataclass
class PhotoShapes:
    """What a file says of one photo."""

    image: ImageEntry
    shapes: list[Shape]
    remarks: list[tuple[str, str]]  # (a sentence with {} for the count, the noun to count)

    def add(self, name: str | None, points: Sequence[Point], place: str, **details: Any) -> None:
        """Add the upright box around some points. `details` are the other fields of its Shape."""
        if not name or not name.strip():
            raise InputError(f"{place}: the class name is missing.")
        if not points or any(len(point) != 2 or not math.hypot(*point) <= MAX_COORDINATE for point in points):
            raise InputError(f"{place}: the points are not pairs of usable numbers.")
        xs, ys = zip(*points, strict=True)
        box = min(xs), min(ys), max(xs), max(ys)
        written = (xs[0], ys[0], xs[1], ys[1]) if len(points) == 2 else box
        self.shapes.append(Shape(tidy_name(name), box, written=written, **details))

    def add_outline(self, name: str | None, points: Sequence[Point], place: str, kind: str, **details: Any) -> None:
        self.add(name, points, place, **details)
        self.remarks.append(("Took the upright box around {}.", kind))

    def skip(self, kind: str) -> None:
        self.remarks.append(("Skipped {} without a box.", f"{kind!r} shape"))


def new_page(name: str, width: float | None, height: float | None, place: object, id: int | None = None) -> PhotoShapes:
    return PhotoShapes(ImageEntry(name, None, *checked_size(width, height, place), id), [], [])


def checked_size(width: float | None, height: float | None, place: object) -> tuple[int, int]:
    if not width or not height:
        return 0, 0
    if not (1 <= width <= MAX_COORDINATE and 1 <= height <= MAX_COORDINATE):
        raise InputError(f"{place}: {width:g}×{height:g} is not the size of a photo.")
    return round(width), round(height)


def parse_flag(text: str | None, place: str, what: str = "difficult") -> bool:
    word = (text or "").strip().lower().removesuffix(".0")
    if word not in ("", "0", "false", "no", "unspecified", "1", "true", "yes"):
        raise InputError(f"{place}: {what} is {word[:40]!r}, not 0 or 1.")
    return word in ("1", "true", "yes")


def rotated_corners(box: Sequence[float], degrees: float, pivot: Point) -> list[Point]:
    """The corners of an `xyxy` box after a clockwise turn about `pivot`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot[0], y - pivot[1]) for x in box[0::2] for y in box[1::2]]
    return [(pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets]


def ellipse_corners(x: float, y: float, rx: float, ry: float, radians: float) -> list[Point]:
    """Two corners of the upright box around a turned ellipse."""
    cos, sin = math.cos(radians), math.sin(radians)
    dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    return [(x - dx, y - dy), (x + dx, y + dy)]


def number_classes(
    names: Iterable[str], declared: Sequence[str] = ()
) -> tuple[tuple[str, ...], dict[str, int], list[str]]:
    """The class list (declared names, then the others sorted), each name's number, and a note on joined spellings."""
    class_names = list(dict.fromkeys(map(tidy_name, declared)))
    numbers = {name: number for number, name in enumerate(class_names)}
    by_key = {class_key(name): number for name, number in numbers.items()}
    counts = Counter(names)
    joined = []
    for name in sorted(counts.keys() - numbers.keys(), key=lambda name: (name.casefold(), -counts[name], name)):
        numbers[name] = by_key.setdefault(class_key(name), len(class_names))
        if numbers[name] == len(class_names):
            class_names.append(name)
        else:
            joined.append(f"{name!r} as {class_names[numbers[name]]!r}")
    return tuple(class_names), numbers, [f"Read the class {listed(joined)}."] if joined else []


def build_labels(pages: Sequence[PhotoShapes], source: Path, format: str, declared: Sequence[str] = ()) -> Labels:
    shapes = [shape for page in pages for shape in page.shapes]
    class_names, numbers, notes = number_classes((shape.name for shape in shapes), declared)
    remarks = Counter(remark for page in pages for remark in page.remarks)
    notes += [sentence.format(counted(count, noun)) for (sentence, noun), count in remarks.items()]
    return Labels(
        images=tuple(page.image for page in pages),
        class_names=class_names,
        image_index=np.repeat(np.arange(len(pages)), np.array([len(page.shapes) for page in pages], np.intp)),
        boxes=np.array([shape.box for shape in shapes]),
        classes=np.array([numbers[shape.name] for shape in shapes]),
        difficult=np.array([shape.difficult for shape in shapes]),
        crowd=np.array([shape.crowd for shape in shapes]),
        notes=tuple(notes),
        source=source,
        format=format,
    )


def read_pages(
    folder: Folder, read: Callable[[Path], PhotoShapes], format: str, declared: Sequence[str] = ()
) -> Labels:
    """The labels of a folder with a file for each photo."""
    pages = []
    for file in folder.files:
        with tolerating(folder.problems):
            pages.append(page := read(file))
            page.image = replace(page.image, label_file=LabelFile(file, format))
    return build_labels(pages, folder.path, format, declared)


def read_scored_pages(folder: Folder, read: Callable[[Path], PhotoShapes], format: str) -> RawDetections:
    return build_detections([read(file) for file in folder.files], folder.path, format, names_are_stems=True)


def build_detections(pages: Sequence[PhotoShapes], source: Path, format: str, **details: Any) -> RawDetections:
    """Of pages whose shapes have scores. `details` are further fields of the result."""
    scores = [shape.score for page in pages for shape in page.shapes]
    if None in scores:
        raise InputError(f"{source}: some of its boxes have no score. Are these labels rather than detections?")
    found = RawDetections.of(build_labels(pages, source, format), np.array(scores, np.float64), **details)
    # Sizes get written where corners belong, whatever the columns are called. The overlaps can show it.
    written = np.array([shape.written for page in pages for shape in page.shapes], np.float64).reshape(-1, 4)
    return replace(found, numbers=written, names_its_numbers=False)


def stretched(points: np.ndarray, old: Sequence[float], new: Sequence[float]) -> np.ndarray:
    """N×2 points of an outline, carried along as the box around them becomes another."""
    (low, high), (new_low, new_high) = np.reshape(old, (2, 2)), np.reshape(new, (2, 2))
    # A flat outline has no extent to stretch, so its points go to either side in turn.
    either_side = np.tile((np.arange(len(points)) % 2)[:, None], 2).astype(np.float64)
    return new_low + np.divide(points - low, high - low, out=either_side, where=high > low) * (new_high - new_low)
