"""LabelMe: a JSON file for each photo."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from detviz.datasets.classes import tidy_name
from detviz.datasets.files import decode_json, read_json
from detviz.datasets.formats.base import Content, Document, Folder, Format
from detviz.datasets.formats.builder import PhotoShapes, Point, ellipse_corners, new_page, read_pages, stretched
from detviz.datasets.formats.json_text import JsonText
from detviz.datasets.formats.probe import Probe
from detviz.datasets.marks import Mark
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.errors import InputError

_BETWEEN_SHAPES = "\0"  # in a record; JSON text never holds it


class _Shape(msgspec.Struct):
    label: str
    points: list[list[float]]
    shape_type: str | None = None
    group_id: int | str | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"

    @property
    def outline(self) -> list[Point] | None:
        """Points whose upright box is the shape's; None for a line or a point."""
        if self.kind == "circle" and [len(point) for point in self.points] == [2, 2]:
            radius = math.dist(*self.points)
            return ellipse_corners(self.points[0][0], self.points[0][1], radius, radius, 0)
        is_box = self.kind in ("rectangle", "mask") and len(self.points) >= 2
        return list(self.points) if is_box or self.kind in ("polygon", "rotation", "oriented_rectangle") else None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def _recognise(probe: Probe) -> Content | None:
    shapes = probe.member_head("shapes")
    return Content.LABELS if shapes and ("imagePath" in probe.members or '"points"' in shapes) else None


def _objects(shapes: Sequence[_Shape | None]) -> list[list[int]]:
    """For each object, its shapes. Those of one label and group_id are the parts of one object."""
    groups: dict[object, list[int]] = {}
    for row, shape in enumerate(shapes):
        if shape and shape.outline is not None:
            groups.setdefault(row if shape.group_id is None else (shape.label, shape.group_id), []).append(row)
    return list(groups.values())


def _add_object(page: PhotoShapes, parts: Sequence[_Shape], place: str) -> None:
    points, kind = [point for part in parts for point in part.outline or ()], parts[0].kind
    if len(parts) == 1 and kind in ("rectangle", "mask"):
        page.add(parts[0].label, points, place)
    else:
        noun = "group" if len(parts) > 1 else kind if kind in ("polygon", "circle") else "rotated box"
        page.add_outline(parts[0].label, points, place, noun)


def _read_page(path: Path) -> PhotoShapes:
    file = read_json(path, _File)
    page = new_page(file.image_path or path.stem, file.image_width, file.image_height, path)
    for rows in _objects(file.shapes):
        _add_object(page, [file.shapes[row] for row in rows], f"{path}, shape {rows[0] + 1}")
    for shape in file.shapes:
        if shape.outline is None:
            page.skip(shape.kind)
    return page


def _read(folder: Folder) -> Labels:
    return read_pages(folder, _read_page, "LabelMe")


class LabelMeDocument(Document):
    def __init__(self, content: bytes | None, file: LabelFile) -> None:
        if content is None:
            raise InputError(f"{file.path}: No such file or directory.")
        self.path, self._json = file.path, JsonText(content, file.path, ["shapes"])
        self._shapes = self._json.lists["shapes"]

    def _shape(self, text: str) -> _Shape:
        return decode_json(text.encode(), _Shape, self.path)

    def _rows(self) -> list[list[int]]:
        return _objects([self._shape(text) if text else None for text in self._shapes.texts])

    def records(self, image: ImageEntry) -> list[str]:
        return [_BETWEEN_SHAPES.join(self._shapes.texts[row] or "" for row in rows) for rows in self._rows()]

    def parse(self, record: str) -> Mark:
        texts, page = record.split(_BETWEEN_SHAPES), new_page("", 0, 0, self.path)
        _add_object(page, list(map(self._shape, texts)), str(self.path))
        flags = json.loads(texts[0]).get("flags")
        accepted = isinstance(flags, dict) and flags.get("model_labelled") is True
        return Mark(page.shapes[0].name, page.shapes[0].box, model_labelled=accepted)

    def revise(self, record: str | None, mark: Mark, image: ImageEntry) -> str:
        if record is None:
            points, flags = np.round(mark.box, 6).reshape(2, 2).tolist(), {"model_labelled": True}
            fresh = {"label": mark.name, "points": points, "group_id": None, "shape_type": "rectangle"}
            return self._json.dump(fresh | {"flags": flags if mark.model_labelled else {}})
        old, texts = self.parse(record), []
        for text in record.split(_BETWEEN_SHAPES):
            before, part = json.loads(text), self._shape(text)
            shape: dict[str, Any] = dict(before)
            if old.name != tidy_name(mark.name):
                shape["label"] = mark.name
                # Under its new label it must not become a part of another object.
                others = (self._shape(other) for other in self._shapes.texts if other)
                if part.group_id is not None and any(
                    (o.label, o.group_id) == (mark.name, part.group_id) for o in others
                ):
                    shape["group_id"] = self._free_group_id()
            if old.box != mark.box:
                points = stretched(np.array(part.outline), old.box, mark.box)
                if part.kind not in ("polygon", "rectangle"):  # a circle, a mask or a turned box cannot be stretched
                    points = np.array([points.min(axis=0), points.max(axis=0)])
                    shape |= {"shape_type": "rectangle"} | ({"mask": None} if "mask" in shape else {})
                shape["points"] = points.round(6).tolist()
            texts.append(text if shape == before else self._json.dump(shape))
        return _BETWEEN_SHAPES.join(texts)

    def _free_group_id(self) -> int:
        used = (self._shape(text).group_id for text in self._shapes.texts if text)
        return 1 + max((each for each in used if isinstance(each, int)), default=0)

    def replace(self, image: ImageEntry, records: Sequence[str | None], added: Sequence[str]) -> None:
        for rows, record in zip(self._rows(), records, strict=True):
            texts = record.split(_BETWEEN_SHAPES) if record else []
            for row in rows:
                self._shapes.put(row, texts.pop(0) if texts else None)
            added = [*texts, *added]
        for record in added:
            for text in record.split(_BETWEEN_SHAPES):
                self._shapes.put(None, text)

    def contents(self) -> dict[Path, bytes]:
        return {self.path: self._json.content()}


FORMAT = Format("LabelMe", ".json", _recognise, read_folder=_read, document=LabelMeDocument)
