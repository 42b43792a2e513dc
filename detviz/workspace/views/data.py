"""From what is open to a description of it, and back."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_type_hints

import msgspec
import numpy as np

from detviz.datasets.files import absolute, list_folder
from detviz.datasets.images import is_image
from detviz.datasets.names import file_of
from detviz.datasets.notes import counted
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.workspace.labelling.journal import Journal
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.opening import open_into
from detviz.workspace.request import Request
from detviz.workspace.views.view import Data, Opening

_APART = ("classes", "prefer", "class_of_number")


def describe(dataset: Dataset, progress: Progress) -> Data:
    """Opens the labels once more, to learn which of their photos were closed and which came by themselves."""
    openings = [_opening_of(origin.request) for origin in dict.fromkeys(dataset.origins.values()) if origin.request]
    again, _ = _open_all(Dataset(), openings, progress)
    if loose := [entry.path for entry in dataset.photos if entry.path and entry.path not in again.index_of]:
        openings.append(Opening(tuple(map(str, _as_folders(loose)))))
        again, _ = _open_all(again, openings[-1:], progress)
    closed = tuple(str(key) for key in again.index_of if isinstance(key, Path) and key not in dataset.index_of)
    if dataset.detections_file:
        openings.append(_opening_of(dataset.detections_file.request))
    return Data(tuple(openings), closed, dict(dataset.class_overrides), _photo_count(dataset), *_digests(dataset))


def reopen(data: Data, journal: Journal | None, progress: Progress) -> tuple[Dataset, list[str]]:
    """As much as is there, and sentences on what is missing or has changed."""
    missing = {file for each in data.openings for file in each.files if not os.path.exists(file)}  # noqa: PTH110
    there = [
        msgspec.structs.replace(each, paths=tuple(path for path in each.paths if path not in missing))
        for each in data.openings
        if missing.isdisjoint((each.labels, each.detections, each.classes))
    ]
    start = Dataset(class_overrides=data.class_mapping)
    dataset, problems = _open_all(start, [each for each in there if not each.detections], progress, journal)
    if data.closed:
        dataset = dataset.without(set(map(Path, data.closed)))
    dataset, more = _open_all(dataset, [each for each in there if each.detections], progress)
    problems = [*(f"{file} is missing." for file in sorted(missing)), *problems, *more]
    if data.photos is not None and data.photos != (count := _photo_count(dataset)):
        problems.append(f"This was saved with {counted(data.photos, 'photo')}, and now has {count}.")
    for what, before, now, table in zip(
        ("labels", "detections"),
        (data.labels, data.detections),
        _digests(dataset),
        (dataset.labels, dataset.results),
        strict=True,
    ):
        if before and table is not None and before != now:
            where = f" in {table.source}" if table.source else ""
            problems.append(f"The {what}{where} have changed since this was saved.")
    return dataset.prepared(), problems


def _open_all(
    dataset: Dataset, openings: Iterable[Opening], progress: Progress, journal: Journal | None = None
) -> tuple[Dataset, list[str]]:
    problems: list[str] = []
    for opening in openings:
        if request := _request_of(opening):
            opened = open_into(dataset, request, progress, journal)
            dataset = opened.dataset
            problems += [*opened.problems, *([str(opened.question)] if opened.question else [])]
    return dataset, problems


def _opening_of(request: Request) -> Opening:
    reading, usual = request.reading, vars(Reading())
    answers = {name: value for name, value in vars(reading).items() if value != usual[name] and name not in _APART}
    file = file_of(reading.classes)
    return Opening(
        tuple(str(absolute(path)) for path in request.paths),
        str(absolute(request.labels)) if request.labels else None,
        str(absolute(request.detections)) if request.detections else None,
        answers,
        str(absolute(file)) if file else tuple(reading.classes) if isinstance(reading.classes, Sequence) else None,
        tuple(str(absolute(path)) for path in reading.prefer),
    )


def _request_of(opening: Opening) -> Request:
    kinds = {name: kind for name, kind in get_type_hints(Reading).items() if name not in _APART}
    try:
        reading = Reading(**{name: msgspec.convert(value, kinds[name]) for name, value in opening.reading.items()})
    except (KeyError, msgspec.ValidationError) as error:
        raise InputError(f"{opening.reading} is no way to read files that this release knows.") from error
    classes = Path(opening.classes) if isinstance(opening.classes, str) else opening.classes
    return Request(
        [*map(Path, opening.paths)],
        Path(opening.labels) if opening.labels else None,
        Path(opening.detections) if opening.detections else None,
        replace(reading, classes=classes, prefer=tuple(map(Path, opening.prefer))),
    )


def _as_folders(photos: Iterable[Path]) -> list[Path]:
    """A folder stands for its photos where it holds nothing else, which keeps the file small."""
    by_folder = defaultdict(list)
    for photo in photos:
        by_folder[photo.parent].append(photo)
    paths = []
    for folder, own in by_folder.items():
        files, folders = list_folder(folder) if len(own) > 1 and folder.is_dir() else ([], [])
        paths += [folder] if not folders and len(files) == len(own) and all(map(is_image, files)) else own
    return paths


def _photo_count(dataset: Dataset) -> int:
    return sum(entry.path is not None for entry in dataset.photos)


def _digests(dataset: Dataset) -> tuple[str, str]:
    labels = dataset.labels
    return ("", "") if labels is None else (_digest(labels, labels), _digest(dataset.results, labels))


def _digest(table: Labels | Results | None, labels: Labels) -> str:
    """Of the rows in any order, to a hundredth of a pixel."""
    if table is None:
        return ""
    used = np.unique(table.classes)
    names = np.array(labels.class_names, str)[used]
    classes = np.argsort(np.argsort(names))[np.searchsorted(used, table.classes)]
    more = [table.scores * 1e4] if isinstance(table, Results) else [table.difficult, table.crowd]
    rows = np.column_stack([table.boxes * 100, classes, *more]).round().astype("<i8")
    return hashlib.sha256(rows[np.lexsort(rows.T)].tobytes() + ascii(sorted(names.tolist())).encode()).hexdigest()[:32]
