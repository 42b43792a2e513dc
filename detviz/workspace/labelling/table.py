"""Putting edited photos' labels back into the table of all photos."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.marks import Sheet
from detviz.datasets.tables import Labels


def with_classes(labels: Labels, names: Iterable[str]) -> Labels:
    """Append the names that are not yet there in any spelling."""
    for name in dict.fromkeys(names):
        if name not in labels.class_names and match_classes([name], labels.class_names).targets[0] < 0:
            ids = labels.category_ids
            following = max((number for number in ids or () if isinstance(number, int)), default=0) + 1
            ids = None if ids is None else (*ids, following)
            labels = replace(labels, class_names=(*labels.class_names, name), category_ids=ids)
    return labels


def without_unused(labels: Labels, names: Iterable[str]) -> Labels:
    """Drop those of these classes that no object has."""
    kept = ~np.isin(np.array(labels.class_names, object), list(names))
    kept[labels.classes] = True
    if kept.all():
        return labels
    numbers, ids = np.flatnonzero(kept), labels.category_ids
    return replace(
        labels,
        classes=np.searchsorted(numbers, labels.classes),
        class_names=tuple(labels.class_names[number] for number in numbers),
        category_ids=ids and tuple(ids[number] for number in numbers),
    )


def with_sheets(labels: Labels, sheets: Mapping[int, Sheet]) -> Labels:
    """Replace the objects of some images, given by number. Their classes must be in the table."""
    marks = [mark for sheet in sheets.values() for mark in sheet]
    fresh = Labels(
        images=labels.images,
        class_names=labels.class_names,
        image_index=np.array([image for image, sheet in sheets.items() for _ in sheet]),
        boxes=np.array([mark.box for mark in marks]),
        classes=match_classes([mark.name for mark in marks], labels.class_names).targets,
        difficult=np.array([mark.difficult for mark in marks]),
        crowd=np.array([mark.crowd for mark in marks]),
        areas=np.array([mark.stated_area for mark in marks]),
    )
    kept = np.flatnonzero(~np.isin(labels.image_index, list(sheets)))
    columns = {
        name: np.concatenate([getattr(labels, name).take(kept, axis=0), getattr(fresh, name)])
        for name in Labels._COLUMNS
    }
    return labels.take(kept[:0], **columns)
