"""COCO JSON: label files, results lists, and whole files whose annotations carry a score."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from detviz.datasets.builder import checked_size
from detviz.datasets.classes import tidy_name
from detviz.datasets.files import MAX_COORDINATE, decode_json, read_bytes
from detviz.datasets.notes import counted, listed
from detviz.datasets.tables import FileId, ImageEntry, Labels
from detviz.errors import InputError

FORMAT_VERSION = 1  # of the "detviz" member that detviz adds to the files it writes

_PIECE_BYTES = 1 << 17
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")

_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_PACKED_BOX = np.dtype([("tag", "u1"), ("numbers", _PACKED_FLOAT, 4)])

_Id = int | float | str
_Flag = bool | Annotated[float, msgspec.Meta(ge=0, le=1)] | None  # data frames write 0.0


class _Detection(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]
    score: float


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: _Flag = None
    difficult: _Flag = None
    score: float | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str | None = None
    coco_url: str | None = None  # LVIS has no file_name
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str | int | None = None


class _Stamp(msgspec.Struct):
    version: int
    lists_model_classes: bool = False


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []
    detviz: _Stamp | None = None


class _BareFile(msgspec.Struct):
    annotations: msgspec.Raw
    images: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class IdColumn:
    """A column of ids as its distinct values, and each row's place among them."""

    values: list[FileId]
    rows: np.ndarray


@dataclass(frozen=True)
class ResultsList:
    """Detections that only number their images and classes."""

    images: IdColumn
    categories: IdColumn
    boxes: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class ScoredFile:
    """Detections that name their images and classes themselves."""

    table: Labels
    scores: np.ndarray
    lists_model_classes: bool


def _numbering() -> dict[_Id, float]:
    """Gives each new key the next number, as a float for `_floats`."""
    return defaultdict(count(0.0).__next__)


def plain_id(value: _Id) -> FileId:
    """7, 7.0 and "7" are one id."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else value
    return int(value) if isinstance(value, int) or value.is_integer() else str(value)


def read_coco_labels(path: Path) -> Labels:
    file = decode_json(read_bytes(path), _File, path)
    labels, annotations = _table(file, path)
    if scored := sum(annotation.score is not None for annotation in annotations):
        return labels.noting(f"Read {counted(scored, 'annotation')} with a score as true objects.")
    return labels


def read_coco_detections(path: Path) -> ResultsList | ScoredFile:
    content = read_bytes(path)
    if not re.match(rb"\s*\{", content):
        return _results_list(content, path)
    bare = decode_json(content, _BareFile, path)
    if not len(bare.images):
        return _results_list(bytes(bare.annotations), path)
    file = decode_json(content, _File, path)
    table, annotations = _table(file, path)
    scores = np.array([annotation.score for annotation in annotations], np.float64)
    _require(np.isfinite(scores), path, "annotation", "it has no score. Are these labels rather than detections?")
    return ScoredFile(table, scores, bool(file.detviz and file.detviz.lists_model_classes))


def _results_list(content: bytes, path: Path) -> ResultsList:
    def columns(rows: list[_Detection]) -> tuple[np.ndarray, ...]:
        return (
            _floats([images[row.image_id] for row in rows], np.int32),
            _floats([categories[row.category_id] for row in rows], np.int32),
            _unpacked([row.bbox for row in rows], _PACKED_BOX)["numbers"]["value"].astype(np.float64),
            _floats([row.score for row in rows], np.float64),
        )

    images, categories = _numbering(), _numbering()
    try:
        pieces = _in_pieces(content, columns)
    except (ValueError, RecursionError, msgspec.DecodeError):
        # A fault, which only the whole file can place, or a cut through a nested object.
        pieces = [columns(decode_json(content, list[_Detection], path))]
    image_rows, category_rows, xywh, scores = map(np.concatenate, zip(*pieces, strict=True))
    _require(np.isfinite(scores), path, "detection", "its score is not a number.")
    return ResultsList(
        IdColumn([plain_id(value) for value in images], image_rows),
        IdColumn([plain_id(value) for value in categories], category_rows),
        _corners(xywh, path, "detection"),
        scores,
    )


def _unpacked(values: list[Any], layout: np.dtype) -> np.ndarray:
    """MessagePack writes floats at a fixed width, which is a far quicker way into an array than NumPy's own."""
    packed = msgspec.msgpack.encode(values)
    return np.frombuffer(packed, layout, offset=len(packed) - len(values) * layout.itemsize)


def _floats(values: list[float], dtype: type) -> np.ndarray:
    return _unpacked(values, _PACKED_FLOAT)["value"].astype(dtype)


def _in_pieces(content: bytes, columns: Callable[[list[_Detection]], Any]) -> list[Any]:
    """Decode a long list a piece at a time, so that its objects stay in the processor's cache and memory stays low."""
    decoder = msgspec.json.Decoder(list[_Detection], strict=False)
    pieces, start, opening = [], 0, b""
    while cut := _BETWEEN_OBJECTS.search(content, start + _PIECE_BYTES):
        pieces.append(columns(decoder.decode(opening + content[start : cut.start() + 1] + b"]")))
        start, opening = cut.end() - 1, b"["
    return [*pieces, columns(decoder.decode(opening + content[start:]))]


def _require(valid: np.ndarray, path: Path, row_noun: str, cause: str) -> None:
    if not valid.all():
        raise InputError(f"{path}, {row_noun} {np.nonzero(~valid)[0][0] + 1}: {cause}")


def _corners(xywh: np.ndarray, path: Path, row_noun: str) -> np.ndarray:
    """Converts in place."""
    if len(xywh) and not -MAX_COORDINATE <= xywh.min() <= xywh.max() <= MAX_COORDINATE:
        _require(np.abs(xywh) <= MAX_COORDINATE, path, row_noun, "its bbox holds an unusable number.")
    for axis in 0, 1:
        cause = "its bbox has a negative size. COCO boxes are [x, y, width, height]."
        _require(xywh[:, axis + 2] >= 0, path, row_noun, cause)
        xywh[:, axis + 2] += xywh[:, axis]
    return xywh


def _by_id(entries: list[Any], path: Path, what: str) -> dict[FileId, Any]:
    """In the order of the ids, which is how COCO breaks ties between scores."""
    found: dict[FileId, Any] = {}
    for entry in entries:
        if found.setdefault(plain_id(entry.id), entry) != entry:
            raise InputError(f"{path}: two different {what} have the id {entry.id!r}.")
    return dict(sorted(found.items(), key=lambda item: (isinstance(item[1].id, str), item[1].id)))


def _places(annotations: list[_Annotation], name: str, known: dict[FileId, Any]) -> tuple[np.ndarray, list[FileId]]:
    """Each annotation's place among the known ids (or -1), and the unknown ids."""
    numbering, places = _numbering(), {key: place for place, key in enumerate(known)}
    rows = _floats([numbering[getattr(annotation, name)] for annotation in annotations], np.int32)
    ids = [plain_id(value) for value in numbering]
    return np.array([places.get(key, -1) for key in ids], np.int32)[rows], [key for key in ids if key not in places]


def _outline_box(annotation: _Annotation, place: str) -> tuple[float, ...]:
    try:
        polygons = msgspec.json.decode(annotation.segmentation, type=list[list[float]])
        points = np.concatenate(polygons).reshape(-1, 2)
        return (*points.min(axis=0), *np.ptp(points, axis=0))
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{place}: it has no bbox.") from error


def _table(file: _File, path: Path) -> tuple[Labels, list[_Annotation]]:
    if file.detviz and file.detviz.version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer detviz. Upgrade to open it.")
    images, categories = _by_id(file.images, path, "images"), _by_id(file.categories, path, "categories")
    # "10" comes after "9" here, so that classes have one order however their ids are spelled.
    categories = dict(sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0])))
    annotations, notes = file.annotations, []

    outlined = 0
    for number, annotation in enumerate(annotations, 1):
        if not annotation.bbox:
            annotation.bbox = _outline_box(annotation, f"{path}, annotation {number}")
            outlined += 1
        elif len(annotation.bbox) != 4:
            raise InputError(f"{path}, annotation {number}: its bbox has {len(annotation.bbox)} numbers, not 4.")
    if outlined:
        notes.append(f"Took the upright box around {counted(outlined, 'polygon')}.")
    xywh = np.array([annotation.bbox for annotation in annotations], np.float64).reshape(-1, 4)
    boxes = _corners(xywh.copy(), path, "annotation")
    areas = np.array([annotation.area for annotation in annotations], np.float64)

    classes, unknown = _places(annotations, "category_id", categories)
    _require(classes >= 0, path, "annotation", f"its category_id is not among the categories ({listed(unknown)}).")
    image_index, unknown = _places(annotations, "image_id", images)
    names = [tidy_name(str(key if entry.name in (None, "") else entry.name)) for key, entry in categories.items()]
    table = Labels(
        images=tuple(
            ImageEntry(
                entry.file_name or (entry.coco_url or str(key)).rpartition("/")[2],
                None,
                *checked_size(entry.width, entry.height, f"{path}, image {key}"),
                key,
            )
            for key, entry in images.items()
        ),
        class_names=_distinct(names, list(categories), classes),
        category_ids=tuple(categories),
        image_index=image_index,
        boxes=boxes,
        classes=classes,
        crowd=np.array([bool(annotation.iscrowd) for annotation in annotations]),
        difficult=np.array([bool(annotation.difficult) for annotation in annotations]),
        areas=np.where(areas >= 0, areas, xywh[:, 2] * xywh[:, 3]),
        notes=tuple(notes),
        source=path,
        format="COCO",
    )
    if not unknown:
        return table, annotations
    kept = image_index >= 0
    if not kept.any():
        raise InputError(f"{path}: no annotation's image_id is among the images ({listed(unknown)}).")
    note = f"Skipped {counted(int((~kept).sum()), 'annotation')} whose image is not listed (id {listed(unknown)})."
    return replace(table.take(kept), notes=(*notes, note)), [annotations[row] for row in np.flatnonzero(kept)]


def _distinct(names: list[str], ids: list[FileId], classes: np.ndarray) -> tuple[str, ...]:
    """Roboflow repeats a class's name for its empty parent category. The one with most objects keeps the name."""
    counts, taken = np.bincount(classes, minlength=len(names)), set()
    for number in np.argsort(-counts, kind="stable"):
        if names[number] in taken:
            names[number] += f" (id {ids[number]})"
        taken.add(names[number])
    return tuple(names)
