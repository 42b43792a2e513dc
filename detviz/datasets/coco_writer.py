"""Saving detections as COCO JSON."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from detviz.datasets.classes import is_placeholder
from detviz.datasets.files import PathLike, absolute, write_atomically
from detviz.datasets.formats.base import RawDetections
from detviz.datasets.formats.coco_document import FORMAT_VERSION, json_name
from detviz.datasets.images import image_size
from detviz.datasets.photo_names import shared_length
from detviz.datasets.tables import ImageEntry, Labels, Results


class Scored(Protocol):
    """One photo's detections, with classes as the model numbers them."""

    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def scores(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...


def as_if_saved(photos: Sequence[Path], class_names: Sequence[str], found: Sequence[Scored]) -> RawDetections:
    """A model's detections on some photos, as they would be read from the file of `save_detections`."""
    table, scores = _table(photos, class_names, found)
    return RawDetections.of(table, scores, format="COCO", lists_images=True, lists_model_classes=True)


def _table(photos: Sequence[Path], class_names: Sequence[str], found: Sequence[Scored]) -> tuple[Labels, np.ndarray]:
    """With the scores. A category's id is the model's number."""
    stacked = Results.stack((n, one.boxes, one.scores, one.labels) for n, one in enumerate(found))
    used = set(np.unique(stacked.classes).tolist())
    ids = [number for number, name in enumerate(class_names) if not is_placeholder(name) or number in used]
    photos = [absolute(photo) for photo in photos]
    table = Labels(
        images=tuple(
            ImageEntry(name, photo, *image_size(photo))
            for name, photo in zip(_distinct_names(photos), photos, strict=True)
        ),
        class_names=tuple(class_names[number] for number in ids),
        category_ids=tuple(ids),
        image_index=stacked.image_index,
        boxes=stacked.boxes,
        classes=np.searchsorted(ids, stacked.classes),
    )
    return table, stacked.scores


def save_detections(
    path: PathLike, photos: Sequence[Path], class_names: Sequence[str], found: Sequence[Scored]
) -> None:
    """Write a model's detections, one entry of `found` for each photo. `class_names` go by the model's numbers."""
    _save(path, *_table(photos, class_names, found), lists_model_classes=True)


def save_results(path: PathLike, labels: Labels, results: Results) -> None:
    """Write detections that are numbered like `labels`."""
    table = Labels(
        images=labels.images,
        class_names=labels.class_names,
        category_ids=labels.category_ids,
        image_index=results.image_index,
        boxes=results.boxes,
        classes=results.classes,
    )
    _save(path, table, results.scores)


def _distinct_names(photos: Sequence[Path]) -> list[str]:
    """Paths from the folder that holds them all: for one folder, the bare file names."""
    shared = shared_length([photo.parent.parts for photo in photos])
    return [Path(*photo.parts[shared:]).as_posix() for photo in photos]


def _save(path: PathLike, table: Labels, scores: np.ndarray, **stamp: bool) -> None:
    image_ids: Sequence[object] = [image.id for image in table.images]
    if None in image_ids or len(set(image_ids)) < len(image_ids):
        image_ids = range(1, len(image_ids) + 1)
    category_ids = table.category_ids
    if category_ids is None or len(category_ids) != len(table.class_names):
        category_ids = tuple(range(1, len(table.class_names) + 1))

    xywh = np.hstack([table.boxes[:, :2], table.boxes[:, 2:] - table.boxes[:, :2]])
    columns = table.image_index, table.classes, xywh, table.areas, scores
    annotations: list[dict[str, Any]] = [
        {
            "id": number,
            "image_id": image_ids[image],
            "category_id": category_ids[category],
            "bbox": box,
            "area": area,
            "iscrowd": 0,
            "score": score,
        }
        for number, (image, category, box, area, score) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True), 1
        )
    ]
    content = {
        "info": {"description": "Written by detviz"},
        "detviz": {"version": FORMAT_VERSION, **stamp},
        "images": [
            {"id": image_id, "file_name": json_name(image.name), "width": image.width, "height": image.height}
            for image_id, image in zip(image_ids, table.images, strict=True)
        ],
        "categories": [{"id": i, "name": name} for i, name in zip(category_ids, table.class_names, strict=True)],
        "annotations": annotations,
    }
    write_atomically(path, msgspec.json.encode(content))
