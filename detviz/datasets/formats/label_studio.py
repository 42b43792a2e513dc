"""Label Studio's full JSON export."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from detviz.datasets.files import read_json
from detviz.datasets.formats.base import Content, Format
from detviz.datasets.formats.builder import PhotoShapes, build_labels, new_page, rotated_corners
from detviz.datasets.formats.probe import Probe
from detviz.datasets.images import IMAGE_SUFFIXES
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Labels
from detviz.errors import InputError


class _Value(msgspec.Struct):
    """Lengths are percentages of the photo."""

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float = 0
    points: list[list[float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    labels: list[str] = []


class _Region(msgspec.Struct):
    type: str = ""
    id: str | int | None = None
    value: _Value = msgspec.field(default_factory=_Value)
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Region] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    id: int | None = None


def _recognise(probe: Probe) -> Content | None:
    tasks = [probe.members.keys(), *(record.keys() for record in probe.records)]
    return Content.LABELS if any({"data", "annotations"} <= keys for keys in tasks) else None


def _read(path: Path, _: Reading) -> Labels:
    content = read_json(path, list[_Task] | _Task)
    pages, unlabelled = [], []
    for number, task in enumerate(content if isinstance(content, list) else [content], 1):
        place = f"{path}, task {task.id or number}"
        annotations = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if not annotations:
            unlabelled.append(("Skipped {} that nobody has labelled.", "task"))
            continue
        # Several people's work on one photo would count each object several times.
        regions = next((one for one in annotations if one.ground_truth), annotations[0]).result
        sized = next((region for region in regions if region.original_width), _Region())
        page = new_page(_photo_name(task, place), sized.original_width, sized.original_height, place, task.id)
        if len(annotations) > 1:
            page.remarks.append(("Kept one annotation (the ground truth, or the first) of {} with several.", "task"))
        # With separate <Rectangle> and <Labels> tags, a region comes as two results of one id.
        named = {region.id for region in regions if region.type == "labels"}
        for count, region in enumerate(regions, 1):
            if not (region.type in ("rectangle", "polygon") and region.id in named):
                _add_region(page, region, f"{place}, region {count}")
        pages.append(page)
    if not pages:
        raise InputError(f"{path}: none of the tasks has been labelled.")
    pages[0] = replace(pages[0], remarks=pages[0].remarks + unlabelled)
    return build_labels(pages, path, "Label Studio")


def _photo_name(task: _Task, place: str) -> str:
    for value in [task.data.get("image"), *task.data.values()]:
        if isinstance(value, str):
            address = unquote(value.partition("?d=")[2] or value.partition("?")[0])
            if address.lower().endswith(tuple(IMAGE_SUFFIXES)) or value is task.data.get("image"):
                if "/upload/" in address:  # its folder is only the project's number
                    return address.rpartition("/")[2]
                return re.sub(r"^\w+://[^/]*/", "", address)
    raise InputError(f"{place}: its data names no photo.")


def _add_region(page: PhotoShapes, region: _Region, place: str) -> None:
    value = region.value
    names = value.rectanglelabels or value.polygonlabels or value.labels
    is_box = bool(value.rectanglelabels) or value.height is not None
    if not is_box and not (names and value.points):
        page.skip(region.type)
        return
    if not names:
        page.remarks.append(("Skipped {} without a class.", "box"))
        return
    if not page.image.width:
        raise InputError(f"{place}: original_width and original_height are missing.")
    if len(names) > 1:
        page.remarks.append(("Kept the first class of {} with several.", "region"))
    x_scale, y_scale = page.image.width / 100, page.image.height / 100
    if not is_box:
        points = [[n * scale for n, scale in zip(point, (x_scale, y_scale), strict=False)] for point in value.points]
        page.add_outline(names[0], points, place, "polygon")
        return
    if (
        value.x is None
        or value.y is None
        or value.width is None
        or value.height is None
        or not abs(value.rotation) < 1e9
    ):
        raise InputError(f"{place}: x, y, width, height or rotation is missing or unusable.")
    box = value.x * x_scale, value.y * y_scale, (value.x + value.width) * x_scale, (value.y + value.height) * y_scale
    if value.rotation:
        page.add_outline(names[0], rotated_corners(box, value.rotation, box[:2]), place, "rotated box")
    else:
        page.add(names[0], [box[:2], box[2:]], place)


FORMAT = Format("Label Studio", ".json", _recognise, read_file=_read)
