"""Labels from a folder of text rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.builder import number_classes
from detviz.datasets.files import list_folder
from detviz.datasets.images import is_image
from detviz.datasets.names import ClassList, find_class_names
from detviz.datasets.notes import counted
from detviz.datasets.photos import PhotoFinder, attach_photos, stem_of
from detviz.datasets.tables import NOMINAL_SIDE, ImageEntry, Labels
from detviz.datasets.text_rows import Rows, fraction_boxes, pixel_boxes, read_rows
from detviz.errors import InputError


def read_text_labels(
    files: list[Path],
    source: Path,
    photos: Sequence[Path],
    box_format: str | None,
    classes: ClassList | None,
    problems: list[InputError] | None,
) -> Labels:
    rows = read_rows(files, source, scored=False, classes=classes, problems=problems)
    class_names, category_ids, class_numbers, notes = _classes(rows, files[0].parent, classes)
    labels = Labels(
        images=tuple(ImageEntry(file.stem) for file in rows.files),
        class_names=class_names,
        category_ids=category_ids,
        image_index=rows.file_index,
        boxes=rows.numbers,
        classes=class_numbers,
        notes=(*rows.notes, *notes),
        source=source,
        format="YOLO" if rows.in_fractions else "text",
    )
    finder = PhotoFinder(files[0].parent, photos)
    labels = attach_photos(labels, finder)
    sizes = np.array([(image.width, image.height) for image in labels.images]).reshape(-1, 2)[rows.file_index]
    if rows.in_fractions:
        boxes = fraction_boxes(rows) * np.tile(np.where(sizes, sizes, NOMINAL_SIDE), 2)
        if unscaled := int(labels.unscaled.sum()):
            labels = labels.noting(
                f"Without {counted(unscaled, 'photo')}, the size is unknown and taken as {NOMINAL_SIDE}×{NOMINAL_SIDE}."
            )
    else:
        boxes, format_notes = pixel_boxes(rows, sizes, box_format)
        labels = labels.noting(*format_notes)
    labels = replace(labels, boxes=boxes, areas=None)  # type: ignore[arg-type]
    return _with_backgrounds(labels, files, finder) if source.is_dir() else labels


def _with_backgrounds(labels: Labels, files: list[Path], finder: PhotoFinder) -> Labels:
    """By YOLO's convention, a photo without a label file has no objects."""
    labelled = {stem_of(file.stem).casefold() for file in files}
    folders = dict.fromkeys(image.path.parent for image in labels.images if image.path)
    photos = [file for folder in folders for file in list_folder(folder)[0] if is_image(file)]
    empty = tuple(ImageEntry(photo.name) for photo in photos if stem_of(photo.name).casefold() not in labelled)
    if not empty:
        return labels
    found = attach_photos(replace(labels.take(labels.classes[:0]), images=empty, notes=()), finder)
    note = f"Took {counted(len(empty), 'photo')} without a label file to hold no objects."
    return replace(labels, images=labels.images + found.images).noting(note, *found.notes)


def names_of_numbers(rows: Rows, numbers: np.ndarray, names: Sequence[str], names_file: Path | None) -> tuple[str, ...]:
    """The class list, checked to reach every row's number. A gap in it is named by its number."""
    where = names_file or "the given class list"
    rows.require(numbers < len(names), f"the class number is past the end of {where} (0 to {len(names) - 1}).")
    return tuple(name or str(number) for number, name in enumerate(names))


def _classes(
    rows: Rows, folder: Path, given: ClassList | None
) -> tuple[tuple[str, ...], tuple[int, ...] | None, np.ndarray, list[str]]:
    numbers = rows.class_numbers()
    if numbers is None:
        class_names, by_name, notes = number_classes(rows.words)
        return class_names, None, np.array([by_name[word] for word in rows.words]), notes
    names, names_file = find_class_names(folder, given)
    if names is None:
        names = ("",) * (int(numbers.max(initial=-1)) + 1)
        notes = [f"{rows.source.name} has no class names, so its classes go by number. Name them with --classes."]
    else:
        notes = []
    names = names_of_numbers(rows, numbers, names, names_file)
    distinct = (
        tuple(name if name not in names[:number] else f"{name} (id {number})" for number, name in enumerate(names))
        if len(set(names)) < len(names)
        else names
    )
    return distinct, tuple(range(len(names))), numbers, notes if rows.words else []
