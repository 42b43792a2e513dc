"""The VGG Image Annotator's JSON, as an export or as a project, of versions 1 and 2."""

from pathlib import Path
from typing import Any

import msgspec

from detviz.datasets.files import decode_json, read_json
from detviz.datasets.formats.base import Content, Format
from detviz.datasets.formats.builder import PhotoShapes, build_labels, ellipse_corners, new_page
from detviz.datasets.formats.probe import Probe
from detviz.datasets.notes import listed
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_PROJECT_MEMBER = "_via_img_metadata"
_CLASS_ATTRIBUTES = ("class", "classes", "class_name", "label", "labels", "category", "name", "names", "type", "object")


class _Shape(msgspec.Struct):
    name: str
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    cx: float | None = None
    cy: float | None = None
    r: float | None = None
    rx: float | None = None
    ry: float | None = None
    theta: float = 0
    all_points_x: list[float] = []
    all_points_y: list[float] = []


class _Region(msgspec.Struct):
    shape_attributes: _Shape
    region_attributes: dict[str, Any] = {}


class _Image(msgspec.Struct):
    filename: str
    regions: list[_Region] | dict[str, _Region] = []


def _recognise(probe: Probe) -> Content | None:
    first = probe.member_head(next(iter(probe.members), ""))
    is_export = first.startswith("{") and '"filename"' in first and '"regions"' in first
    return Content.LABELS if is_export or _PROJECT_MEMBER in probe.members else None


def _class_attribute(regions: list[_Region], path: Path) -> str | None:
    """VIA has no classes, only attributes that the user names."""
    used = list(dict.fromkeys(name for each in regions for name, value in each.region_attributes.items() if value))
    usual = [name for wanted in _CLASS_ATTRIBUTES for name in used if name.lower() == wanted]
    if not usual and len(used) > 1:
        raise InputError(f"{path}: any of the attributes {listed(used)} may be the class. Rename that one to 'class'.")
    return next(iter(usual or used), None)


def _add_region(page: PhotoShapes, shape: _Shape, name: str, place: str) -> None:
    def numbers(*names: str) -> list[float]:
        values = [getattr(shape, name) for name in names]
        if None in values or not abs(shape.theta) < 1e9:
            raise InputError(f"{place}: one of {', '.join(names)} is missing.")
        return values

    if shape.name == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        page.add(name, [(x, y), (x + width, y + height)], place)
    elif shape.name in ("polygon", "polyline"):
        page.add_outline(name, list(zip(shape.all_points_x, shape.all_points_y, strict=False)), place, shape.name)
    elif shape.name in ("circle", "ellipse"):
        x, y, rx, ry = numbers("cx", "cy", *(("r", "r") if shape.name == "circle" else ("rx", "ry")))
        page.add_outline(name, ellipse_corners(x, y, rx, ry, shape.theta), place, shape.name)
    else:
        page.skip(shape.name)


def _read(path: Path, _: Reading) -> Labels:
    project = read_json(path, dict[str, msgspec.Raw]).get(_PROJECT_MEMBER)
    shape = dict[str, _Image]
    images = (read_json(path, shape) if project is None else decode_json(bytes(project), shape, path)).values()
    regions = [list(each.regions.values() if isinstance(each.regions, dict) else each.regions) for each in images]
    attribute, pages = _class_attribute([region for own in regions for region in own], path), []
    for image, own in zip(images, regions, strict=True):
        pages.append(page := new_page(image.filename, 0, 0, path))
        for count, region in enumerate(own, 1):
            value = "object" if attribute is None else region.region_attributes.get(attribute)
            if isinstance(value, dict):  # check boxes
                value = next((option for option, is_ticked in value.items() if is_ticked), None)
            if value is None or not str(value).strip():
                page.remarks.append(("Skipped {} without a class.", "region"))
            else:
                _add_region(page, region.shape_attributes, str(value), f"{path}, {image.filename}, region {count}")
    return build_labels(pages, path, "VIA")


FORMAT = Format("VIA", ".json", _recognise, read_file=_read)
