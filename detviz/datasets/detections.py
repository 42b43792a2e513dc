"""Reading detections, and numbering their images and classes as some labels do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.agreement import SAMPLE, nearest_objects, refuse_shifted
from detviz.datasets.apart import read_apart
from detviz.datasets.classes import is_placeholder, match_classes
from detviz.datasets.coco import IdColumn, ResultsList, ScoredFile, read_coco_detections
from detviz.datasets.files import list_folder
from detviz.datasets.image_places import images_by_id, images_by_name
from detviz.datasets.names import ClassList, find_class_names, read_class_names
from detviz.datasets.notes import counted, listed
from detviz.datasets.photos import turn_boxes
from detviz.datasets.sources import Survey, row_files, survey_folder
from detviz.datasets.tables import NOMINAL_SIDE, Labels, Results
from detviz.datasets.text_labels import names_of_numbers
from detviz.datasets.text_rows import Rows, fraction_boxes, pixel_boxes, read_rows, split_scores
from detviz.errors import InputError

Overrides = Mapping[str, str | None] | None


def read_detections(
    path: Path, labels: Labels, box_format: str | None, classes: ClassList | None, overrides: Overrides
) -> Results:
    if path.is_dir():
        path, files = _detections_under(path)
    else:
        files = [path]
    if not files or files[0].suffix.lower() == ".txt":
        return _from_rows(read_rows(files, path, scored=True, classes=classes), labels, box_format, classes, overrides)
    content = read_apart(read_coco_detections, path)
    if isinstance(content, ScoredFile):
        return from_scored_file(content, labels, overrides)
    return _from_results_list(content, path, labels, classes, overrides)


def _detections_under(folder: Path) -> tuple[Path, list[Path]]:
    survey = Survey()
    survey_folder(folder, survey, None)
    sources = [source for source in survey.sources if source.kind.is_detections]
    if len(sources) == 1:
        return sources[0].path, sources[0].files
    files, folders = list_folder(folder)
    if (texts := row_files(files)) or not (files or folders):  # no detections at all, or a fault for the reader
        return folder, texts
    if sources:
        names = listed(source.path.relative_to(folder) for source in sources)
        raise InputError(f"{folder}: holds several sets of detections ({names}). Name one.")
    raise InputError(f"{folder}: found no detections (COCO JSON, YOLO rows with a confidence, or text rows).")


def from_scored_file(file: ScoredFile, labels: Labels, overrides: Overrides = None) -> Results:
    """Match a file that names its own images and classes to the labels, by those names."""
    table = file.table
    results = Results(
        image_index=table.image_index,
        boxes=table.boxes.copy(),
        scores=file.scores,
        classes=table.classes,
        notes=table.notes,
        source=table.source,
        format="COCO",
    )
    names = [image.name for image in table.images]
    places = images_by_name(names, labels, table.source)
    if (places < 0).all() and all(image.name == str(image.id) for image in table.images):  # no file_name
        places = images_by_id([image.id or 0 for image in table.images], labels, table.source)
    resized = []
    for number, (image, place) in enumerate(zip(table.images, places.tolist(), strict=True)):
        if place < 0:
            continue
        labelled, rows = labels.images[place], table.rows_of(number)
        size = image.width, image.height
        if labels.unscaled[place] and all(size):
            results.boxes[rows] *= NOMINAL_SIDE / np.tile(size, 2)
        elif labels.unscaled[place]:
            raise _needs_photo(table.source, labelled.name)
        elif labelled.turned > 1 and size != (labelled.width, labelled.height):
            results.boxes[rows] = turn_boxes(results.boxes[rows], labelled.turned, labelled.width, labelled.height)
        elif all(size) and labelled.width and size != (labelled.width, labelled.height):
            resized.append(image.name)
    if resized:
        results = results.noting(
            f"The detections and the labels state different sizes for {counted(len(resized), 'photo')}: "
            f"{listed(resized)}."
        )
    if absent := len(labels.images) - len(set(places.tolist()) - {-1}):
        results = results.noting(f"The detections do not cover {counted(absent, 'labelled photo')}.")
    results = _on_labelled_images(results, places, names, strict=bool(names))
    return _in_labelled_classes(results, table.class_names, labels, overrides, file.lists_model_classes)


def _from_results_list(
    file: ResultsList, path: Path, labels: Labels, classes: ClassList | None, overrides: Overrides
) -> Results:
    results = Results(
        image_index=file.images.rows,
        boxes=file.boxes,
        scores=file.scores,
        classes=file.categories.rows,
        source=path,
        format="COCO results",
    )
    places = images_by_id(file.images.values, labels, path)
    results = _in_label_pixels(_on_labelled_images(results, places, file.images.values), labels)
    ids = file.categories.values
    if all(isinstance(value, str) and value not in (labels.category_ids or ()) for value in ids):
        return _in_labelled_classes(results, [str(value) for value in ids], labels, overrides)
    if labels.category_ids is not None:
        return _by_category_id(results, file.categories, labels, overrides)
    if classes is None:
        raise InputError(
            f"{path}: its classes are numbered, and the labels only name theirs. "
            "Give the names, from number 0 on, with --classes."
        )
    names = read_class_names(classes)
    if beyond := [value for value in ids if not (isinstance(value, int) and 0 <= value < len(names))]:
        raise InputError(
            f"{path}: category_id {listed(beyond)} is not in the given class list (0 to {len(names) - 1})."
        )
    results = _in_labelled_classes(results, [names[int(value)] for value in ids], labels, overrides)
    refuse_shifted(results, labels)
    return results


def _from_rows(
    rows: Rows, labels: Labels, box_format: str | None, classes: ClassList | None, overrides: Overrides
) -> Results:
    stems = [file.stem for file in rows.files]
    places = images_by_name(stems, labels, rows.source)
    images = places[rows.file_index]
    # The last entry serves the rows of unlabelled photos, whose place is -1.
    sizes = np.array([*((image.width, image.height) for image in labels.images), (0, 0)])[images]
    scale = np.tile(np.where(sizes, sizes, NOMINAL_SIDE), 2)

    def agreement(fractions: np.ndarray) -> float:
        sample = np.flatnonzero(images >= 0)
        sample = sample[:: len(sample) // SAMPLE + 1]
        overlaps, _ = nearest_objects(fractions[sample] * scale[sample], images[sample], labels)
        return float(np.sort(overlaps)[-(len(overlaps) // 10 + 1) :].mean()) if len(overlaps) else 0.0

    in_fractions = rows.in_fractions
    rows, scores = split_scores(rows, box_format, agreement)
    if in_fractions:
        boxes, notes = fraction_boxes(rows) * scale, tuple[str, ...]()
        unsized = images[(images >= 0) & ~sizes.all(axis=1)]
        if (in_pixels := unsized[~labels.unscaled[unsized]]).size:
            raise _needs_photo(rows.source, labels.images[in_pixels[0]].name)
    else:
        boxes, notes = pixel_boxes(rows, sizes, box_format)

    numbers = rows.class_numbers()
    distinct, inverse = np.unique(np.array(rows.words, object) if numbers is None else numbers, return_inverse=True)
    results = Results(
        image_index=rows.file_index,
        boxes=boxes,
        scores=scores,
        classes=inverse,
        notes=(*rows.notes, *notes),
        source=rows.source,
        format="YOLO" if in_fractions else "text",
    )
    results = _on_labelled_images(results, places, stems)
    if not in_fractions:
        results = _in_label_pixels(results, labels)
    if numbers is None or not len(numbers):
        return _in_labelled_classes(results, distinct.tolist(), labels, overrides)

    names, names_file = find_class_names(rows.files[0].parent, classes)
    if names is not None and labels.class_names != tuple(map(str, labels.category_ids or ())):
        names = names_of_numbers(rows, numbers, names, names_file)
        results = _in_labelled_classes(results, [names[number] for number in distinct], labels, overrides)
        refuse_shifted(results, labels)
        return results.noting(f"Took the detections' class names from {names_file}.") if names_file else results
    if labels.category_ids != tuple(range(len(labels.class_names))):
        raise InputError(
            f"{rows.source}: its classes are numbered from 0, and the labels' are not. Give their names with --classes."
        )
    return _by_category_id(results, IdColumn(distinct.tolist(), inverse), labels, overrides)


def _needs_photo(source: Path | None, name: str) -> InputError:
    return InputError(
        f"{source}: fractions and pixels cannot be compared without the size of {name}. Give the photos with --images."
    )


def _on_labelled_images(results: Results, places: np.ndarray, names: Sequence[object], strict: bool = False) -> Results:
    if (len(results) or strict) and (places < 0).all():
        raise InputError(f"{results.source}: none of its images ({listed(names, 3)}) is in the labels.")
    renumbered = replace(results, image_index=places[results.image_index])
    kept = renumbered.image_index >= 0
    if kept.all():
        return renumbered
    unknown = [names[number] for number in np.unique(results.image_index[~kept])]
    return renumbered.take(kept).noting(
        f"Skipped {counted(int((~kept).sum()), 'detection')} on {counted(len(unknown), 'photo')} "
        f"that the labels do not have: {listed(unknown)}."
    )


def _in_label_pixels(results: Results, labels: Labels) -> Results:
    """Boxes that state no photo size are in the pixels that the label file used, before any turn."""
    if labels.unscaled.any() and (unscaled := results.image_index[labels.unscaled[results.image_index]]).size:
        raise _needs_photo(results.source, labels.images[unscaled[0]].name)
    turned = [(place, image) for place, image in enumerate(labels.images) if image.turned > 1]
    for place, image in turned:
        rows = results.rows_of(place)
        results.boxes[rows] = turn_boxes(results.boxes[rows], image.turned, image.width, image.height)
    note = f"Turned the detections on {counted(len(turned), 'photo')} as their labels were turned."
    return results.noting(note) if turned else results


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


def _by_category_id(results: Results, column: IdColumn, labels: Labels, overrides: Overrides) -> Results:
    own = dict(zip(labels.category_ids or (), labels.class_names, strict=True))
    unknown = [value for value in column.values if value not in own]
    numbers = [value for value in column.values if isinstance(value, int)]
    # YOLO labels without names know only the numbers that they happen to use.
    numbered_only = labels.class_names == tuple(map(str, own))
    if unknown and not overrides and not numbered_only and len(numbers) == len(column.values):
        counted_through = min(numbers) >= 0 and max(numbers) <= len(own)
        if counted_through or any(all(value + shift in own for value in numbers) for shift in (-1, 1)):
            raise InputError(
                f"{results.source}: class number {listed(sorted(unknown))} is not in the labels, whose ids are "
                f"{listed(own)}. The ids look shifted: number the classes as the labels do."
            )
    names = [own.get(value, f"id {value}") for value in column.values]
    results = _in_labelled_classes(results, names, labels, overrides)
    if not overrides:
        refuse_shifted(results, labels)
    return results
