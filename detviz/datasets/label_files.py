"""Reading labels from whatever an inventory found."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.data_yaml import DataYaml, label_folder_of
from detviz.datasets.files import tolerating
from detviz.datasets.fitting import in_upright_pixels, with_photos
from detviz.datasets.formats.base import Content, Folder
from detviz.datasets.formats.index import FORMATS
from detviz.datasets.merging import join_labels, merge_labels
from detviz.datasets.names import file_of, is_yaml
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import NameIndex
from detviz.datasets.photos import Listings, PhotoFinder
from detviz.datasets.reading import Reading
from detviz.datasets.sources import Inventory, Source, format_of, unknown_format
from detviz.datasets.splits import governing_datasets, with_splits_by_name, with_stated_splits
from detviz.datasets.subprocess_io import read_in_subprocess
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.errors import InputError


def read_labels(path: Path, given_photos: Sequence[Path], reading: Reading) -> Labels:
    """Those of a label file, a folder of them, a data.yaml or a dataset's root."""
    inventory = Inventory()
    if path.is_dir():
        inventory.add_folder(path, None)
    elif is_yaml(path):
        inventory.add_yaml(path, None)
    elif found := _format_of_labels(path):
        inventory.sources.append(Source(found, Content.LABELS, path, [path]))
    labels = read_inventory(inventory, given_photos, reading)
    if labels is None:
        hints = [f"{source.path} holds detections: its boxes have scores." for source in inventory.sources[:1]]
        hints += [note for dataset in inventory.datasets for note in dataset.notes]
        raise InputError(" ".join([str(unknown_format(path, Content.LABELS)), *hints]))
    return replace(labels, source=path)


def _format_of_labels(file: Path) -> str | None:
    """Whatever its boxes carry: labels that were accepted from a model keep their scores."""
    if found := format_of(file):
        return found[0] if FORMATS[found[0]].read_file or FORMATS[found[0]].read_folder else None
    if not file.is_file():
        raise InputError(f"{file}: No such file or directory.")
    return "YOLO" if file.suffix.lower() == ".txt" and not file.stat().st_size else None


def read_inventory(
    inventory: Inventory, given_photos: Sequence[Path], reading: Reading, problems: list[InputError] | None = None
) -> Labels | None:
    """The labels of all its sources as one table; None if none could be read."""
    sources = {(source.path, source.format): source for source in inventory.label_sources}.values()
    listings, parts = Listings(given_photos), []
    for source in sources:
        with tolerating(problems):
            part = _read_source(source, listings, reading, problems)
            if part.images or (len(sources) == 1 and not source.photos):
                parts.append(part)
    labels = None
    with tolerating(problems):
        labels = merge_labels(parts, reading.prefer) if parts else None
    if labels is None:
        return None
    with tolerating(problems):
        if len(labels.images) > 1 or len(inventory.photos) > 1 or inventory.datasets:
            datasets, doubt = governing_datasets(labels, inventory.datasets)
            labels = _with_listed_backgrounds(labels, datasets, inventory.photos, listings, reading)
            labels = replace(with_stated_splits(labels, datasets), split_doubt=doubt)
    labels = labels.noting(*(note for dataset in inventory.datasets for note in dataset.notes))
    if others := inventory.passed_over:
        names = listed(file.name for file in others)
        return labels.noting(f"Passed over {counted(len(others), 'file')} in no format that detviz reads: {names}.")
    return labels


def _read_source(source: Source, listings: Listings, reading: Reading, problems: list[InputError] | None) -> Labels:
    format = FORMATS[source.format]
    if format.read_file:
        finder = PhotoFinder(source.path, listings)
        labels = read_in_subprocess(format.read_file, source.path, reading)
        if labels.images and labels.images[0].label_file is None:
            own = LabelFile(source.path, format.name)
            labels = replace(labels, images=tuple(replace(image, label_file=own) for image in labels.images))
        labels = with_photos(labels, finder)
    else:
        assert format.read_folder
        finder = PhotoFinder(source.files[0].parent, listings, list(source.photos) if source.names else ())
        labels = format.read_folder(Folder(source.path, source.files, reading, finder, source.names, problems))
        labels = with_photos(
            labels, finder, [image.label_file.path.stem for image in labels.images if image.label_file]
        )
    if format.omits_empty:
        labels = _with_backgrounds(_without_orphans(labels), source, listings)
    if source.photos:
        wanted = set(source.photos)
        if len(images := np.flatnonzero([image.path in wanted for image in labels.images])) < len(labels.images):
            labels = labels.subset(images)
    labels = in_upright_pixels(labels, finder, reading.label_pixels)
    return with_splits_by_name(labels, source.root, is_per_photo=format.read_file is None)


def _without_orphans(labels: Labels) -> Labels:
    """Ultralytics goes from photos to labels, so in its datasets a label file without a photo does not count."""
    names, found = file_of(labels.class_list), [number for number, image in enumerate(labels.images) if image.path]
    if not (names and is_yaml(names)) or len(found) in (0, len(labels.images)):
        return labels
    return labels.subset(found).noting("Left out the label files whose photos were not found, as Ultralytics does.")


def _with_backgrounds(labels: Labels, source: Source, listings: Listings) -> Labels:
    """By YOLO's convention, a photo without a label file has no objects."""
    folders = dict.fromkeys(image.path.parent for image in labels.images if image.path)
    if not folders or not (source.photos or source.path.is_dir()):
        return labels
    photos = source.photos or [photo for folder in folders for photo in listings.photos_in(folder)[0]]
    taken = {image.path for image in labels.images}
    spare, files = [photo for photo in photos if photo not in taken], NameIndex(file.name[:-4] for file in source.files)
    # A file that could not be read is no empty one. Nor is one that a namesake with another extension took.
    unread = {photo for photo in spare if files.find(photo.name)}
    stems = {photo.with_suffix("") for photo in taken if photo} if unread else set()
    if twins := [photo.name for photo in unread if photo.with_suffix("") in stems]:
        labels = labels.noting(f"Left {listed(sorted(twins))} without labels: another photo has the same label file.")
    return _adding_backgrounds(labels, [(photo, source.files[0].parent) for photo in spare if photo not in unread])


def _adding_backgrounds(labels: Labels, photos: Sequence[tuple[Path, Path]]) -> Labels:
    """Each photo comes with the folder that its label file would be in."""
    if not photos:
        return labels
    model = next(image for image in labels.images if image.label_file and FORMATS[image.label_file.format].omits_empty)
    assert model.label_file
    files = (replace(model.label_file, path=folder / f"{photo.stem}.txt", is_implied=True) for photo, folder in photos)
    entries = (
        ImageEntry(photo.name, photo, in_fractions=model.in_fractions, label_file=file)
        for (photo, _), file in zip(photos, files, strict=True)
    )
    note = f"Took {counted(len(photos), 'photo')} without a label file to hold no objects."
    return replace(labels, images=(*labels.images, *entries)).noting(note)


def _with_listed_backgrounds(
    labels: Labels, datasets: Iterable[DataYaml], opened: Sequence[Path], listings: Listings, reading: Reading
) -> Labels:
    """Add the photos of a labelled split that lie in folders of their own, without any label file."""
    spare, parts = set(opened) - labels.image_of.keys(), [labels]
    for dataset in datasets if spare else ():
        for name, split in dataset.splits.items():
            own = [labels.image_of[photo] for photo in split.photos if photo in labels.image_of]
            own = [image for image in own if (file := labels.images[image].label_file) and file.format == "YOLO"]
            folders = {labels.images[image].path.parent for image in own}  # type: ignore[union-attr]
            photos = [photo for photo in split.photos if photo in spare and photo.parent not in folders]
            homes = {folder: label_folder_of(folder) for folder in {photo.parent for photo in photos}}
            photos = [photo for photo in photos if not (homes[photo.parent] / f"{photo.stem}.txt").exists()]
            spare.difference_update(photos)
            if photos and not own:
                parts[0] = parts[0].noting(f"The split {name} has no labels.")
            elif photos:
                seeded = _adding_backgrounds(labels.subset(own[:1]), [(photo, homes[photo.parent]) for photo in photos])
                added = replace(seeded.subset(range(1, len(seeded.images))), notes=seeded.notes[-1:])
                parts.append(in_upright_pixels(added, PhotoFinder(dataset.path, listings), reading.label_pixels))
    return join_labels(parts)
