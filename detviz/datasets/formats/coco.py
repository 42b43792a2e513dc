"""COCO JSON, with LVIS's additions: label files, and whole files whose annotations carry a score."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, are_fractions, is_reversed, overhangs, to_corners
from detviz.datasets.files import MAX_COORDINATE, decode_json, read_json
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import checked_size
from detviz.datasets.formats.coco_document import (
    FORMAT_VERSION,
    CocoDocument,
    class_names_of,
    image_name,
    outline_bbox,
    turned_bbox,
)
from detviz.datasets.formats.json_columns import Id, boxes_array, floats_array, numbering, plain_id
from detviz.datasets.formats.probe import Probe, first_objects
from detviz.datasets.notes import counted, listed
from detviz.datasets.reading import Reading, ask_box_format
from detviz.datasets.subprocess_io import read_in_subprocess
from detviz.datasets.tables import FileId, ImageEntry, LabelFile, Labels
from detviz.errors import InputError

_Flag = bool | Annotated[float, msgspec.Meta(ge=0, le=1)] | None  # data frames write 0.0
_NOTHING = msgspec.Raw(b"null")


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: _Flag = None
    difficult: _Flag = None
    ignore: Any = None
    score: float | None = None
    segmentation: msgspec.Raw = _NOTHING
    attributes: msgspec.Raw = _NOTHING


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] = []


class _Category(msgspec.Struct):
    id: Id
    name: str | int | None = None


class _Stamp(msgspec.Struct):
    version: int
    lists_model_classes: bool = False
    splits: dict[str, list[Id]] = {}


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []
    detviz: _Stamp | None = None


class _Scored(msgspec.Struct, gc=False):
    score: Any = None


def _recognise(probe: Probe) -> Content | None:
    members, start = probe.members, probe.member_head("annotations")
    if "images" not in members or not ("categories" in members or '"bbox"' in start) or '"segments_info"' in start:
        return None
    if "lists_model_classes" in probe.member_head("detviz"):
        return Content.DETECTIONS
    # Labels that were accepted from a model keep their scores, so only a score on every box means detections.
    if '"score"' in start and all("score" in first for first in first_objects(start)):
        scored = decode_json(bytes(members["annotations"]), list[_Scored], probe.path)
        return Content.LABELS if any(each.score is None for each in scored) else Content.DETECTIONS
    return Content.LABELS


def _read_labels(path: Path, reading: Reading) -> Labels:
    table, file = _table(path)
    xywh, annotations = table.boxes, file.annotations
    _require(np.abs(xywh) <= MAX_COORDINATE, path, "its bbox holds an unusable number.")
    _require(xywh[:, 2:] >= 0, path, "its bbox has a negative size. COCO boxes are [x, y, width, height].")
    box_format = _box_format(table, reading)
    boxes, areas = to_corners(xywh, box_format), np.array([each.area for each in annotations], np.float64)
    labels = replace(table, boxes=boxes, areas=np.where(areas >= 0, areas, xywh[:, 2] * xywh[:, 3]))
    if box_format != "xywh":
        _require(~is_reversed(boxes), path, f"as {box_format}, its bbox has a negative size.")
        own = LabelFile(path, "COCO", is_copy=file.detviz is not None, is_standard=False)
        fractions = BOX_FORMATS[box_format].in_fractions
        images = tuple(replace(image, label_file=own, in_fractions=fractions) for image in labels.images)
        labels = replace(labels, images=images, areas=None)  # type: ignore[arg-type]
    if scored := sum(annotation.score is not None for annotation in annotations):
        labels = labels.noting(f"Read {counted(scored, 'annotation')} with a score as true objects.")
    if ignored := sum(each.ignore in (1, "1") and not each.iscrowd for each in annotations):
        labels = labels.noting(
            f"Counted {counted(ignored, 'object')} marked ignore, as pycocotools does. Only iscrowd leaves one out."
        )
    if file.detviz and file.detviz.splits:
        place = {image.id: number for number, image in enumerate(labels.images)}
        members = {
            name: [place[i] for i in map(plain_id, ids) if i in place] for name, ids in file.detviz.splits.items()
        }
        labels = replace(labels, splits={name: np.unique(images) for name, images in members.items() if images})
    return labels.take(labels.image_index >= 0)


def _box_format(table: Labels, reading: Reading) -> str:
    """COCO's own, unless the boxes make no sense that way. Then the user says."""
    numbers, sizes = table.boxes, table.sizes[table.image_index] if table.images else np.zeros((0, 2))
    if are_fractions(numbers) and numbers.any() and not 0 < sizes.max(initial=0) < 16:
        cause, candidates = (
            "its boxes are fractions, where COCO has pixels.",
            ["xywh-fractions", "xyxy-fractions", "yolo"],
        )
    else:
        sample = np.flatnonzero(sizes.all(axis=1))[:2000]
        scaled = numbers[sample] / np.tile(sizes[sample], 2)
        leaving = int(overhangs(to_corners(scaled, "xywh"), 0.05).sum())
        if leaving < max(2, len(sample) / 5) or (is_reversed(scaled) | overhangs(scaled, 0.05)).mean() > 0.02:
            return reading.label_box_format or "xywh"
        cause, candidates = "many of its boxes leave their photos, and as two corners they would not.", ["xyxy"]
    if given := reading.label_box_format or reading.box_format:
        return given
    raise ask_box_format(table.source, "label", cause, [*candidates, "xywh"])


def _read_scored(path: Path) -> RawDetections:
    table, file = _table(path)
    scores = np.array([annotation.score for annotation in file.annotations], np.float64)
    if len(scores) and np.isnan(scores).mean() > 0.5:
        _require(~np.isnan(scores), path, "it has no score. Are these labels rather than detections?")
    kept = table.image_index >= 0
    has_names = any(image.name != str(image.id) for image in table.images)
    return RawDetections.of(
        table.take(kept),
        scores[kept],
        image_ids=[image.id for image in table.images],
        box_format="xywh",
        names_its_numbers=False,
        lists_images=True,
        lists_model_classes=bool(file.detviz and file.detviz.lists_model_classes),
        **({} if has_names else {"image_names": None}),
    )


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return read_in_subprocess(_read_scored, folder.path)


def _require(valid: np.ndarray, path: Path, cause: str) -> None:
    if not valid.all():
        raise InputError(f"{path}, annotation {np.nonzero(~valid)[0][0] + 1}: {cause}")


def _by_id(entries: list[Any], path: Path, what: str) -> dict[FileId, Any]:
    """In the order of the ids, which is how COCO breaks ties between scores."""
    found: dict[FileId, Any] = {}
    for entry in entries:
        if found.setdefault(plain_id(entry.id), entry) != entry:
            raise InputError(f"{path}: two different {what} have the id {entry.id!r}.")
    return dict(sorted(found.items(), key=lambda item: (isinstance(item[1].id, str), item[1].id)))


def _places(annotations: list[_Annotation], name: str, known: dict[FileId, Any]) -> tuple[np.ndarray, list[FileId]]:
    """Each annotation's place among the known ids (or -1), and the unknown ids."""
    numbers, places = numbering(), {key: place for place, key in enumerate(known)}
    rows = floats_array([numbers[getattr(annotation, name)] for annotation in annotations], np.int32)
    ids = [plain_id(value) for value in numbers]
    return np.array([places.get(key, -1) for key in ids], np.int32)[rows], [key for key in ids if key not in places]


def _upright_bboxes(annotations: list[_Annotation], path: Path) -> list[str]:
    """Give a bbox to the annotations that have only a polygon, and stand CVAT's turned ones upright. Gives notes."""
    outlined = turned = 0
    for number, annotation in enumerate(annotations, 1):
        if not annotation.bbox:
            annotation.bbox = outline_bbox(msgspec.json.decode(annotation.segmentation), f"{path}, annotation {number}")
            outlined += 1
        elif len(annotation.bbox) != 4:
            raise InputError(f"{path}, annotation {number}: its bbox has {len(annotation.bbox)} numbers, not 4.")
        if annotation.attributes is not _NOTHING and b'"rotation"' in bytes(annotation.attributes):
            upright = turned_bbox(annotation.bbox, decode_json(bytes(annotation.attributes), Any, path))
            annotation.bbox, turned = upright or annotation.bbox, turned + bool(upright)
    counts = {"polygon": outlined, "rotated box": turned}
    return [f"Took the upright box around {counted(count, noun)}." for noun, count in counts.items() if count]


def _table(path: Path) -> tuple[Labels, _File]:
    """A row for each annotation. Its box is the bbox as written, and its image is -1 if that is not listed."""
    file = read_json(path, _File)
    if file.detviz and file.detviz.version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer detviz. Upgrade to open it.")
    images, categories = _by_id(file.images, path, "images"), _by_id(file.categories, path, "categories")
    # "10" comes after "9" here, so that classes have one order however their ids are spelled.
    categories = dict(sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0])))
    annotations = file.annotations
    notes = _upright_bboxes(annotations, path)

    classes, unknown = _places(annotations, "category_id", categories)
    _require(classes >= 0, path, f"its category_id is not among the categories ({listed(unknown)}).")
    image_index, unknown = _places(annotations, "image_id", images)
    if unknown and (image_index < 0).all():
        raise InputError(f"{path}: no annotation's image_id is among the images ({listed(unknown)}).")
    if unknown:
        skipped = counted(int((image_index < 0).sum()), "annotation")
        notes.append(f"Skipped {skipped} whose image is not listed (id {listed(unknown)}).")
    counts = dict(zip(categories, np.bincount(classes, minlength=len(categories)).tolist(), strict=True))
    names = class_names_of({key: entry.name for key, entry in categories.items()}, counts)

    def named(ids: list[Id]) -> frozenset[str]:
        return frozenset(names[key] for key in map(plain_id, ids) if key in names)

    own = LabelFile(path, "COCO", is_copy=file.detviz is not None)
    entries = tuple(
        ImageEntry(
            image_name(entry.file_name, entry.coco_url, key),
            None,
            *checked_size(entry.width, entry.height, f"{path}, image {key}"),
            key,
            label_file=own,
            federated=None
            if entry.neg_category_ids is None
            else (named(entry.neg_category_ids), named(entry.not_exhaustive_category_ids)),
        )
        for key, entry in images.items()
    )
    if any(entry.federated for entry in entries):
        notes.append("As in LVIS, a class has false alarms only on the photos that were fully checked for it.")
    table = Labels(
        images=entries,
        class_names=tuple(names.values()),
        category_ids=tuple(categories),
        image_index=image_index,
        boxes=boxes_array([annotation.bbox for annotation in annotations]),
        classes=classes,
        crowd=np.array([bool(annotation.iscrowd) for annotation in annotations]),
        difficult=np.array([bool(annotation.difficult) for annotation in annotations]),
        notes=tuple(notes),
        source=path,
        format="COCO",
    )
    return table, file


FORMAT = Format(
    "COCO", ".json", _recognise, read_file=_read_labels, read_detections=_read_detections, document=CocoDocument
)
