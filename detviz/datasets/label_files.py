"""Reading labels from whatever a survey found."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.apart import read_apart
from detviz.datasets.builder import build_labels
from detviz.datasets.coco import read_coco_labels
from detviz.datasets.files import tolerating
from detviz.datasets.names import ClassList
from detviz.datasets.notes import counted, listed
from detviz.datasets.photos import (
    LABEL_FOLDERS,
    PHOTO_FOLDERS,
    PhotoFinder,
    attach_photos,
    counterpart_folders,
    stem_of,
)
from detviz.datasets.sources import Kind, Source, Survey, survey_folder, yaml_photo_folders
from detviz.datasets.tables import Labels, merge_labels
from detviz.datasets.text_labels import read_text_labels
from detviz.datasets.tool_formats import read_label_studio, read_labelme_page
from detviz.datasets.xml_formats import read_cvat, read_voc_page, voc_splits
from detviz.errors import InputError

_WHOLE_FILE_READERS = {Kind.COCO: read_coco_labels, Kind.CVAT: read_cvat, Kind.LABEL_STUDIO: read_label_studio}
_PAGE_READERS = {Kind.VOC: read_voc_page, Kind.LABELME: read_labelme_page}
_SPLIT_NAME = re.compile(r"(?<![a-z])(trainval|train|validation|valid|val|test)\d*(?![a-z])")


def survey_yaml(path: Path, survey: Survey, problems: list[InputError] | None) -> None:
    """Add the photos and the labels of the splits that a data.yaml names."""
    photo_folders = yaml_photo_folders(path)
    label_folders = [twin for f in photo_folders for twin in counterpart_folders(f, PHOTO_FOLDERS, LABEL_FOLDERS[:1])]
    for folder in dict.fromkeys(photo_folders + label_folders):
        if folder.is_dir():
            survey_folder(folder, survey, problems)


def read_sources(
    sources: Sequence[Source],
    photos: Sequence[Path],
    box_format: str | None,
    classes: ClassList | None,
    problems: list[InputError] | None = None,
) -> Labels | None:
    """The labels of all these sources as one table; None if none could be read."""
    parts = []
    for source in {(source.path, source.kind): source for source in sources}.values():
        with tolerating(problems):
            labels = _read_source(source, photos, box_format, classes, problems)
            if len(sources) > 1 and not labels.splits and (split := _split_name(source.path)):
                labels = replace(labels, splits={split: np.arange(len(labels.images))})
            if labels.images or len(sources) == 1:
                parts.append(labels)
    return merge_labels(parts) if parts else None


def noting_passed_over(labels: Labels, survey: Survey) -> Labels:
    if not survey.passed_over:
        return labels
    names = listed(file.name for file in survey.passed_over)
    return labels.noting(f"Passed over {counted(len(survey.passed_over), 'file')} holding no boxes: {names}.")


def _split_name(path: Path) -> str | None:
    return next((found[0] for part in path.parts[:-4:-1] if (found := _SPLIT_NAME.search(part.lower()))), None)


def _read_source(
    source: Source,
    photos: Sequence[Path],
    box_format: str | None,
    classes: ClassList | None,
    problems: list[InputError] | None,
) -> Labels:
    if source.kind is Kind.TEXT:
        return read_text_labels(source.files, source.path, photos, box_format, classes, problems)
    if source.kind in _WHOLE_FILE_READERS:
        labels = read_apart(_WHOLE_FILE_READERS[source.kind], source.path)
        return attach_photos(labels, PhotoFinder(source.path, photos))

    pages = {}
    for file in source.files:
        with tolerating(problems):
            pages[file] = _PAGE_READERS[source.kind](file)
    # Copied and renamed label files keep a stale photo name inside, often the same one.
    stated = Counter(page.image.name for page in pages.values())
    for file, page in pages.items():
        if stated[page.image.name] > 1 and stem_of(page.image.name) != file.stem:
            page.image = replace(page.image, name=file.stem)
    folder = source.files[0].parent
    labels = build_labels(list(pages.values()), source.path, source.kind.value)
    if source.kind is Kind.VOC and source.path == folder:
        labels = replace(labels, splits=voc_splits(folder, list(pages)))
    return attach_photos(labels, PhotoFinder(folder, photos), [file.stem for file in pages])
