"""Reading detections, and numbering their images and classes as some labels do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, is_reversed
from detviz.datasets.class_numbers import names_of_numbers
from detviz.datasets.classes import is_placeholder, match_classes
from detviz.datasets.files import MAX_COORDINATE, list_folder
from detviz.datasets.formats.base import Content, Folder, RawDetections
from detviz.datasets.formats.index import FORMATS
from detviz.datasets.formats.probe import Probe
from detviz.datasets.image_places import names_of
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import stem_of
from detviz.datasets.photos import PhotoFinder
from detviz.datasets.placing import Placement
from detviz.datasets.plausibility import check_plausible, place_or_ask
from detviz.datasets.reading import Reading
from detviz.datasets.sources import Inventory, Source, format_of, row_files, unknown_format
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError

Overrides = Mapping[str, str | None] | None


def read_detections(
    path: Path, labels: Labels, reading: Reading, overrides: Overrides = None, keeps_numbers: bool = False
) -> Results:
    """With `keeps_numbers`, class numbers mean what they usually do, since `overrides` are to mend them."""
    source = _source_under(path) if path.is_dir() else _source_of(path)
    format = FORMATS["VOC results" if _is_by_class(source, labels) else source.format]
    if format.read_detections is None:
        raise InputError(f"{source.path}: holds {format.name} labels, which have no scores.")
    raw = format.read_detections(Folder(source.path, source.files, reading, PhotoFinder(source.path)), labels)
    return match_detections(raw, labels, reading, overrides, keeps_numbers)


def _source_of(file: Path) -> Source:
    if not file.exists():
        raise InputError(f"{file}: No such file or directory.")
    if found := format_of(file):
        return Source(*found, file, [file])
    if file.suffix.lower() == ".txt" and not Probe(file).lines:
        return Source("YOLO", Content.DETECTIONS, file, [file])
    raise unknown_format(file, Content.DETECTIONS)


def _source_under(folder: Path) -> Source:
    (inventory := Inventory()).add_folder(folder, None)
    if len(sources := inventory.detection_sources) == 1:
        return sources[0]
    files, folders = list_folder(folder)
    if own := [source for source in inventory.sources if source.path == folder and source.files[0].suffix == ".txt"]:
        return own[0]  # if it holds labels, its reader says what they lack
    if sources:
        names = listed(source.path.relative_to(folder) for source in sources)
        raise InputError(f"{folder}: holds several sets of detections ({names}). Name one.")
    texts = row_files(files)
    if (texts or not (files or folders)) and not any(Probe(file).lines for file in texts):  # a run that found nothing
        return Source("YOLO", Content.DETECTIONS, folder, texts)
    raise unknown_format(folder, Content.DETECTIONS)


def _is_by_class(source: Source, labels: Labels) -> bool:
    """The devkit's rows look like a photo's, but their files are named after classes."""
    stems = [file.stem for file in source.files]
    if source.format != "text" or (match_classes(stems, labels.class_names).targets >= 0).mean() < 0.5:
        return False
    return set(stems).isdisjoint(stem_of(image.name) for image in labels.images)


def match_detections(
    raw: RawDetections, labels: Labels, reading: Reading, overrides: Overrides = None, keeps_numbers: bool = False
) -> Results:
    """Lay a file's detections on the labels, and ask where another reading of either would score far higher."""
    placement = place_or_ask(raw, labels, reading)
    given = reading.detection_box_format or reading.box_format
    raw = raw.settled(given, placement.sizes, lambda numbers, name: placement.best.fit_of(numbers, name))
    placement = placement.with_raw(raw)
    # Beside labels in rows, the shared option may have been meant for those alone.
    is_given = reading.detection_box_format is not None or (raw.box_format == given and "text" not in labels.format)
    check_plausible(placement, is_given)

    names, class_of_number, notes = [str(name) for name in raw.classes], None, list[str]()
    if raw.are_numbered:
        class_of_number, notes = names_of_numbers(placement, keeps_usual=keeps_numbers)
        names = list(class_of_number.values())
    settled = replace(reading, detection_box_format=raw.box_format, class_of_number=class_of_number, as_is=True)
    results = replace(_on_labelled_images(placement), reading=settled).noting(*notes)
    return _in_labelled_classes(results, names, labels, overrides, raw.lists_model_classes)


def _on_labelled_images(placement: Placement) -> Results:
    raw, labels, places = placement.raw, placement.labels, placement.places
    turns = placement.turns(raw.box_format)
    used = np.bincount(raw.image_index, minlength=len(places)) > 0
    unscalable = used & (places >= 0) & np.isnan(placement.scales(raw.box_format, turns)).any(axis=1)
    if unscalable.any():
        raise InputError(
            f"{raw.source}: fractions and pixels cannot be compared without the size of "
            f"{labels.images[places[unscalable.argmax()]].name}. Give the photos with --images."
        )
    with np.errstate(all="ignore"):
        boxes = placement.boxes(raw.numbers, raw.image_index, raw.box_format)
    results = Results(
        image_index=places[raw.image_index],
        boxes=boxes,
        scores=raw.scores,
        classes=raw.class_index,
        notes=(*raw.notes, *_notes_on_photos(placement, used & (turns > 1))),
        source=raw.source,
        format=raw.format,
    )
    is_known = results.image_index >= 0
    is_faulty = _faulty(raw, boxes, is_known)
    if is_faulty.any():
        skipped, first = counted(int(is_faulty.sum()), "detection"), raw.place(int(is_faulty.argmax()))
        results = results.noting(f"Skipped {skipped} with a negative size or an unusable number. The first is {first}.")
    if not is_known.all():
        unknown = [names_of(raw)[number] for number in np.flatnonzero(used & (places < 0)).tolist()]
        where = "the labels do not have" if placement.reading.split is None else "are not in the split"
        results = results.noting(
            f"Skipped {counted(int((~is_known).sum()), 'detection')} on {counted(len(unknown), 'photo')} "
            f"that {where}: {listed(unknown)}."
        )
    kept = is_known & ~is_faulty
    return results if kept.all() else results.take(kept)


def _faulty(raw: RawDetections, boxes: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Clipping leaves a model's odd box inside out. Many such boxes are another box format."""
    is_faulty = is_reversed(boxes) | ~np.isfinite(raw.scores)
    if len(boxes) and not -MAX_COORDINATE <= boxes.min() <= boxes.max() <= MAX_COORDINATE:
        is_faulty |= ~(np.abs(boxes) <= MAX_COORDINATE).all(axis=1)
    is_faulty &= is_known
    if is_faulty.sum() > max(1, 0.05 * len(boxes)) or (len(boxes) and is_faulty.all()):
        layout = BOX_FORMATS[raw.box_format].layout
        raise InputError(
            f"{raw.place(int(is_faulty.argmax()))}: as {layout}, the box has a negative size or an unusable number, "
            f"like {is_faulty.mean():.0%} of the file's. Is --box-format right?"
        )
    return is_faulty


def _notes_on_photos(placement: Placement, is_turned: np.ndarray) -> list[str]:
    raw, labels, places, split = placement.raw, placement.labels, placement.places, placement.reading.split
    stated, sizes, notes = placement.stated_sizes, placement.sizes, []
    if is_turned.any():
        notes.append(f"Turned the detections on {counted(int(is_turned.sum()), 'photo')} from the stored pixels.")
    differs = stated.all(axis=1) & sizes.all(axis=1) & (np.sort(stated) != np.sort(sizes)).any(axis=1)
    if resized := [names_of(raw)[number] for number in np.flatnonzero(differs).tolist()]:
        photos = counted(len(resized), "photo")
        notes.append(f"The detections and the labels state different sizes for {photos}: {listed(resized)}.")
    if raw.lists_images:
        split = split or labels.split_holding(places[places >= 0])
        wanted = np.arange(len(labels.images)) if split is None else labels.split_images(split)
        if absent := len(np.setdiff1d(wanted, places)):
            notes.append(f"The detections do not cover {counted(absent, 'labelled photo')}.")
    return notes


def _in_labelled_classes(
    results: Results, names: Sequence[str], labels: Labels, overrides: Overrides, whole_class_list: bool = False
) -> Results:
    mapping = match_classes(names, labels.class_names, overrides)
    classes = mapping.apply(results.classes)
    kept = classes >= 0
    mapped = replace(
        results,
        classes=classes,
        class_mapping=mapping.by_name(),
        lacking_classes=mapping.lacking if whole_class_list else (),
    )
    if len(labels) and len(results) and (mapping.targets < 0).all():
        own = listed(name for name in names if not is_placeholder(name))
        fault = (
            f"{results.source or 'The model'}: none of its classes ({own}) is among the labels' "
            f"({listed(labels.class_names)})."
        )
        if overrides is None:  # a caller that passes a mapping, even an empty one, can mend it
            raise InputError(fault)
        return mapped.take(kept).noting(f"{fault} In the window, match them on the Dataset page (D), under Mapping.")
    if kept.all():
        return mapped
    unknown = listed(names[number] for number in np.unique(results.classes[~kept]))
    skipped = counted(int((~kept).sum()), "detection")
    return mapped.take(kept).noting(f"Skipped {skipped} of classes that the labels do not have: {unknown}.")
