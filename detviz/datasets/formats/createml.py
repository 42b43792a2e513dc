"""Apple's Create ML: a JSON list of photos whose boxes are a centre and a size."""

from pathlib import Path

import msgspec

from detviz.datasets.files import read_json
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import PhotoShapes, build_detections, build_labels, new_page
from detviz.datasets.formats.probe import Probe
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Labels
from detviz.errors import InputError


class _Box(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float


class _Object(msgspec.Struct):
    label: str | int
    coordinates: _Box
    confidence: float | None = None


class _Image(msgspec.Struct):
    """Apple's own examples spell both members in two ways."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[_Object] = []
    annotation: list[_Object] = []


def _recognise(probe: Probe) -> Content | None:
    named = [record for record in probe.records if isinstance(record.get("image", record.get("imagefilename")), str)]
    lists = [each for record in named if isinstance(each := record.get("annotations", record.get("annotation")), list)]
    objects = [each for own in lists for each in own]
    if not lists or not all(isinstance(each, dict) and "coordinates" in each for each in objects):
        return None
    return Content.DETECTIONS if objects and all("confidence" in each for each in objects) else Content.LABELS


def _pages(path: Path) -> list[PhotoShapes]:
    pages = []
    for number, image in enumerate(read_json(path, list[_Image]), 1):
        if not (name := image.image or image.imagefilename):
            raise InputError(f"{path}, image {number}: the name is missing.")
        pages.append(page := new_page(name, 0, 0, path))
        for count, each in enumerate(image.annotations or image.annotation, 1):
            x, y, width, height = msgspec.structs.astuple(each.coordinates)
            corners = [(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)]
            page.add(str(each.label), corners, f"{path}, image {name}, box {count}", score=each.confidence)
    return pages


def _read_labels(path: Path, _: Reading) -> Labels:
    return build_labels(_pages(path), path, "CreateML")


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return build_detections(_pages(folder.path), folder.path, "CreateML")


FORMAT = Format("CreateML", ".json", _recognise, read_file=_read_labels, read_detections=_read_detections)
