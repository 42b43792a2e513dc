"""Editing a COCO file, and the rules that reading and editing share."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from detviz.datasets.classes import match_classes, tidy_name
from detviz.datasets.formats.base import Document
from detviz.datasets.formats.builder import rotated_corners
from detviz.datasets.formats.json_columns import plain_id
from detviz.datasets.formats.json_text import JsonText
from detviz.datasets.marks import Mark
from detviz.datasets.photo_names import stem_of
from detviz.datasets.tables import FileId, ImageEntry, LabelFile
from detviz.errors import InputError

FORMAT_VERSION = 1  # of the "detviz" member that detviz adds to the files it writes
Json = dict[str, Any]


def image_name(file_name: str | None, coco_url: str | None, id: FileId) -> str:
    """LVIS has no file_name, and its address ends in the photo's folder and name."""
    return file_name or "/".join((coco_url or str(id)).split("/")[-2:])


def json_name(name: str) -> str:
    """A file name that is not valid Unicode cannot stand in JSON as it is."""
    return name.encode(errors="replace").decode()


def class_names_of(stated: Mapping[FileId, object], counts: Mapping[FileId, int]) -> dict[FileId, str]:
    """Roboflow repeats a class's name for its empty parent category. The one with most objects keeps the name."""
    names = {key: tidy_name(str(key if name in (None, "") else name)) for key, name in stated.items()}
    taken = set()
    for key in sorted(names, key=lambda key: (-counts.get(key, 0), isinstance(key, str), key)):
        if names[key] in taken:
            names[key] += f" (id {key})"
        taken.add(names[key])
    return names


def outline_bbox(polygons: Any, place: str) -> tuple[float, ...]:
    try:
        points = np.concatenate(polygons, dtype=np.float64).reshape(-1, 2)
        return (*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist())
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{place}: it has no bbox.") from error


def turned_bbox(bbox: Sequence[float], attributes: Any) -> tuple[float, ...] | None:
    """CVAT writes a turned box as it was before the turn, and the angle beside it. None if there is no turn."""
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    if not isinstance(degrees, int | float) or not 0 < abs(degrees) < 1e9:
        return None
    x, y, width, height = bbox
    return outline_bbox([rotated_corners((x, y, x + width, y + height), degrees, (x + width / 2, y + height / 2))], "")


def _is_set(flag: object) -> bool:
    return str(flag).lower() not in ("none", "0", "0.0", "false")


def _fresh_ids(used: Sequence[object]) -> "count[int]":
    return count(1 + max((each for each in used if isinstance(each, int)), default=0))


class CocoDocument(Document):
    flags = frozenset({"difficult", "crowd"})

    def __init__(self, content: bytes | None, file: LabelFile) -> None:
        self.path = file.path
        self.json = JsonText(content or self.blank(), file.path, ("images", "categories", "annotations"))
        self._images, self._categories, self._annotations = (
            self.json.lists[name] for name in ("images", "categories", "annotations")
        )
        try:
            self._index()
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file.path}: it no longer holds COCO labels.") from error

    @staticmethod
    def blank(members: Mapping[str, Any] | None = None, **stamp: Any) -> bytes:
        """A file without images, which says that detviz wrote it."""
        own = {"detviz": {"version": FORMAT_VERSION, **stamp}, "images": [], "annotations": []}
        return json.dumps(
            {"info": {"description": "Written by detviz"}, "categories": [], **(members or {}), **own}
        ).encode()

    def _index(self) -> None:
        self.images: dict[FileId, Json] = {}
        self._by_name: dict[str, list[FileId]] = {}
        for text in filter(None, self._images.texts):
            self._index_image(json.loads(text))
        self._rows: dict[FileId, list[int]] = {}
        self._ids, counts = Counter[FileId](), Counter[FileId]()
        for row, record in enumerate(self._annotations.texts):
            annotation = json.loads(record or "")
            self._rows.setdefault(plain_id(annotation["image_id"]), []).append(row)
            counts[plain_id(annotation["category_id"])] += 1
            if annotation.get("id") is not None:
                self._ids[plain_id(annotation["id"])] += 1
        self.categories = {plain_id(each["id"]): each for each in map(json.loads, filter(None, self._categories.texts))}
        self._names = class_names_of({key: each.get("name") for key, each in self.categories.items()}, counts)
        self._id_of = {name: key for key, name in self._names.items()}
        self._new_ids, self._new_image_ids = _fresh_ids(list(self._ids)), _fresh_ids(list(self.images))

    def _index_image(self, entry: Json) -> None:
        key = plain_id(entry["id"])
        if self.images.setdefault(key, entry) is entry:
            self._by_name.setdefault(image_name(entry.get("file_name"), entry.get("coco_url"), key), []).append(key)

    def id_of(self, image: ImageEntry) -> FileId:
        """By its name first, since another tool may have numbered the images anew."""
        named = self._by_name.get(image.name, [])
        if image.id in named or len(named) == 1:
            return image.id if image.id in named else named[0]
        entry = self.images.get(image.id) if image.id is not None else None
        if entry and stem_of(image_name(entry.get("file_name"), entry.get("coco_url"), entry["id"])) == stem_of(
            image.name
        ):
            return plain_id(entry["id"])
        raise InputError(f"{self.path}: it no longer lists {image.name}.")

    def lists(self, name: str) -> bool:
        return name in self._by_name

    def header(self) -> Json:
        """The members that a copy of the file starts from: all but its images and annotations."""
        return self.json.others | {"categories": list(self.categories.values())}

    def add_image(self, image: ImageEntry, members: Mapping[str, Any] | None = None) -> FileId:
        """Under its own id if that is free. Gives the id."""
        key = image.id
        while key is None or key in self.images:
            key = next(self._new_image_ids)
        own = {"id": key, "file_name": json_name(image.name), "width": image.width, "height": image.height}
        entry = own | dict(members or {}) | own
        self._images.put(None, self.json.dump(entry))
        self._index_image(entry)
        return key

    def category_id(self, name: str, wanted: FileId | None = None) -> Any:
        """That of the class, which is added if the file lacks it."""
        if name not in self._id_of and (place := match_classes([name], list(self._id_of)).targets[0]) >= 0:
            name = list(self._id_of)[place]
        if name in self._id_of:
            return self.categories[self._id_of[name]]["id"]
        key = next(_fresh_ids(list(self.categories))) if wanted is None or wanted in self.categories else wanted
        self.categories[key], self._names[key], self._id_of[name] = {"id": key, "name": name}, name, key
        self._categories.put(None, self.json.dump(self.categories[key]))
        return key

    def records(self, image: ImageEntry) -> list[str]:
        return [self._annotations.texts[row] or "" for row in self._rows.get(self.id_of(image), ())]

    def parse(self, record: str) -> Mark:
        try:
            each = json.loads(record)
            bbox = [float(side) for side in each.get("bbox") or outline_bbox(each.get("segmentation"), str(self.path))]
            x, y, width, height = turned_bbox(bbox, each.get("attributes")) or bbox
            area = float(-1 if each.get("area") is None else each["area"])
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path}: an annotation has no usable bbox: {record[:80]}") from error
        return Mark(
            self._names.get(plain_id(each["category_id"]), ""),
            (x, y, x + width, y + height),
            _is_set(each.get("difficult")),
            _is_set(each.get("iscrowd")),
            area if area >= 0 else None,
            each.get("model_labelled") is True,
        )

    def revise(self, record: str | None, mark: Mark, image: ImageEntry) -> str:
        before: Json = json.loads(record) if record else {"id": None}
        old, each, key = self.parse(record) if record else None, dict(before), self.id_of(image)
        if old is None or plain_id(each["image_id"]) != key:
            each["image_id"] = self.images[key]["id"]
        if old is None or old.name != mark.name:
            each["category_id"] = self.category_id(mark.name)
        if old is None or old.box != mark.box:
            x1, y1, x2, y2 = mark.box
            each["bbox"] = [_plain(side) for side in (x1, y1, x2 - x1, y2 - y1)]
            if not each.get("segmentation"):  # otherwise the area is the mask's, which stays as it is
                each["area"] = _plain(mark.stated_area)
            if turned_bbox(each["bbox"], each.get("attributes")):
                each["attributes"] = each["attributes"] | {"rotation": 0.0}
        if old is None or old.crowd != mark.crowd:
            each["iscrowd"] = int(mark.crowd)
        if mark.difficult != (old is not None and old.difficult):
            each["difficult"] = int(mark.difficult)
        if mark.model_labelled:
            each["model_labelled"] = True
        return record if record and each == before else self.json.dump(each)

    def replace(self, image: ImageEntry, records: Sequence[str | None], added: Sequence[str]) -> None:
        key, kept = self.id_of(image), []
        for row, record in zip(self._rows.get(key, ()), records, strict=True):
            if record is None and (own := json.loads(self._annotations.texts[row] or "").get("id")) is not None:
                self._ids[plain_id(own)] -= 1
            self._annotations.put(row, record)
            kept += [row] * (record is not None)
        self._rows[key] = kept + [self._annotations.put(None, self._with_free_id(record)) for record in added]

    def _with_free_id(self, record: str) -> str:
        each = json.loads(record)
        own = key = None if each.get("id") is None else plain_id(each["id"])
        while key is None or self._ids[key] > 0:
            key = next(self._new_ids)
        self._ids[key] += 1
        return record if key == own else self.json.dump(each | {"id": key})

    def contents(self) -> dict[Path, bytes]:
        return {self.path: self.json.content()}


def _plain(number: float) -> float:
    """Without the noise of a subtraction, and whole where it can be."""
    number = round(number, 6)
    return int(number) if number == int(number) else number
