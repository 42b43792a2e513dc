"""CVAT for images: one XML file."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detviz.datasets.files import parse_number, read_xml
from detviz.datasets.formats.base import Content, Format
from detviz.datasets.formats.builder import (
    PhotoShapes,
    build_labels,
    ellipse_corners,
    new_page,
    parse_flag,
    rotated_corners,
)
from detviz.datasets.formats.probe import Probe
from detviz.datasets.reading import Reading
from detviz.datasets.split_names import role_of
from detviz.datasets.tables import Labels
from detviz.errors import InputError


def _recognise(probe: Probe) -> Content | None:
    has_its_tags = any(tag in probe.head for tag in ("<image ", "<track ", "<meta>"))
    return Content.LABELS if probe.root_tag == "annotations" and has_its_tags else None


def _read(path: Path, _: Reading) -> Labels:
    root = read_xml(path)
    if root.find("track") is not None:
        raise InputError(f"{path}: holds video tracks. Export the task as 'CVAT for images'.")
    pages, subsets = [], []
    for number, image in sorted(enumerate(root.findall("image"), 1), key=lambda pair: pair[1].get("name", "")):
        name = image.get("name")
        if not name:
            raise InputError(f"{path}, image {number}: the name is missing.")
        place = f"{path}, image {name}"
        width, height = (parse_number(image.get(side, "0"), place, side) for side in ("width", "height"))
        subsets.append(image.get("subset", ""))
        # A project's export keeps each subset's photos in a folder of that name.
        pages.append(new_page(f"{subsets[-1]}/{name}" if subsets[-1] else name, width, height, place))
        for count, shape in enumerate(image.iterchildren("*"), 1):
            _add_shape(pages[-1], shape, f"{place}, shape {count}")
    declared = [name for label in root.iterfind("meta/*/labels/label") if (name := label.findtext("name", "").strip())]
    named = [name for name in dict.fromkeys(subsets) if name and (role_of(name) or len(set(subsets)) > 1)]
    splits = {name.lower(): np.flatnonzero(np.array(subsets) == name) for name in named}
    return replace(build_labels(pages, path, "CVAT", declared), splits=splits)


def _add_shape(page: PhotoShapes, shape: Any, place: str) -> None:
    def numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name), place, name) for name in names]

    name = shape.get("label")
    if shape.tag == "box":
        box = x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        if degrees := parse_number(shape.get("rotation", "0"), place, "rotation"):
            page.add_outline(name, rotated_corners(box, degrees, ((x1 + x2) / 2, (y1 + y2) / 2)), place, "rotated box")
        else:
            difficult = parse_flag(shape.findtext("attribute[@name='difficult']"), place)
            page.add(name, [(x1, y1), (x2, y2)], place, difficult=difficult)
    elif shape.tag == "polygon":
        pairs = [pair.split(",") for pair in shape.get("points", "").split(";")]
        page.add_outline(name, [[parse_number(n, place, "a point") for n in pair] for pair in pairs], place, "polygon")
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        page.add_outline(name, [(x, y), (x + width, y + height)], place, "mask")
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        angle = math.radians(parse_number(shape.get("rotation", "0"), place, "rotation"))
        page.add_outline(name, ellipse_corners(x, y, rx, ry, angle), place, "ellipse")
    else:
        page.skip(shape.tag)


FORMAT = Format("CVAT", ".xml", _recognise, read_file=_read)
