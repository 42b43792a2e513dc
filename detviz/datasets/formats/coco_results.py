"""COCO's results list: a JSON list of detections that number their images and classes."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from detviz.datasets.files import decode_json, read_json_bytes
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.json_columns import Id, boxes_array, floats_array, numbering, plain_id
from detviz.datasets.formats.probe import Probe, first_objects
from detviz.datasets.subprocess_io import read_in_subprocess
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_PIECE_BYTES = 1 << 17
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_Number = float | None  # None where Python wrote NaN


class _Detection(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None  # Ultralytics adds it


class _DetectionWithNan(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[_Number, _Number, _Number, _Number]
    score: _Number
    file_name: str | None = None


class _Wrapped(msgspec.Struct):
    annotations: msgspec.Raw


def _recognise(probe: Probe) -> Content | None:
    if re.fullmatch(r"\s*\[\s*\]\s*", probe.head):
        return Content.DETECTIONS
    records = probe.records if "images" in probe.members else probe.records or _wrapped_records(probe)
    return Content.DETECTIONS if any({"image_id", "bbox"} <= record.keys() for record in records) else None


def _wrapped_records(probe: Probe) -> list[dict[str, Any]]:
    return [record for record in first_objects(probe.member_head("annotations")) if "score" in record]


def _read(path: Path) -> RawDetections:
    content = read_json_bytes(path)
    if re.match(rb"\s*\{", content):
        content = bytes(decode_json(content, _Wrapped, path).annotations)
    has_names = b'"file_name"' in content[:4096]

    def columns(rows: list[Any]) -> tuple[np.ndarray, ...]:
        if has_names:
            image_rows = [images[row.image_id, row.file_name] for row in rows]
        else:
            image_rows = [images[row.image_id] for row in rows]
        boxes, scores = [row.bbox for row in rows], [row.score for row in rows]
        is_plain = not rows or isinstance(rows[0], _Detection)
        return (
            floats_array(image_rows, np.int32),
            floats_array([categories[row.category_id] for row in rows], np.int32),
            boxes_array(boxes) if is_plain else np.array(boxes, np.float64),
            floats_array(scores, np.float64) if is_plain else np.array(scores, np.float64),
        )

    images, categories = numbering(), numbering()
    try:
        pieces = _in_pieces(content, columns)
    except (ValueError, RecursionError, msgspec.DecodeError):
        # NaN, a cut through a nested object, or a fault, which only the whole file can place.
        pieces = [columns(decode_json(content, list[_DetectionWithNan], path))]
    image_index, class_index, numbers, scores = map(np.concatenate, zip(*pieces, strict=True))
    if has_names and not all(name for _, name in images):
        raise InputError(f"{path}: only some of its detections have a file_name.")
    return RawDetections(
        source=path,
        format="COCO results",
        image_index=image_index,
        image_ids=[plain_id(key[0] if has_names else key) for key in images],
        image_names=[name for _, name in images] if has_names else None,
        class_index=class_index,
        classes=[plain_id(value) for value in categories],
        are_numbered=True,
        numbers=numbers,
        scores=scores,
        box_format="xywh",
    )


def _in_pieces(content: bytes, columns: Callable[[list[_Detection]], Any]) -> list[Any]:
    """Decode a long list a piece at a time, so that its objects stay in the processor's cache and memory stays low."""
    decoder = msgspec.json.Decoder(list[_Detection], strict=False)
    pieces, start, opening = [], 0, b""
    while cut := _BETWEEN_OBJECTS.search(content, start + _PIECE_BYTES):
        pieces.append(columns(decoder.decode(opening + content[start : cut.start() + 1] + b"]")))
        start, opening = cut.end() - 1, b"["
    return [*pieces, columns(decoder.decode(opening + content[start:]))]


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return read_in_subprocess(_read, folder.path)


FORMAT = Format("COCO results", ".json", _recognise, read_detections=_read_detections)
