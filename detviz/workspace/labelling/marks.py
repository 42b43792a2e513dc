"""One photo's labels as values that can be edited, compared and put back into the table of all photos."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import zip_longest

import msgspec
import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.tables import Labels
from detviz.ops.boxes import area

Corners = tuple[float, float, float, float]
Place = tuple[str, Corners]


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """One labelled object. The journal stores these, so fields may be added but never renamed."""

    name: str
    box: Corners
    difficult: bool = False
    crowd: bool = False
    area: float | None = None
    """As a file states it; None for the box's own."""
    model_labelled: bool = False
    was: Place | None = None
    """Where it stood before it was first edited, by which saving finds its id."""

    @property
    def place(self) -> Place:
        # In single precision, which hides the rounding of a round trip through [x, y, width, height].
        return self.name, tuple(np.array(self.box, np.float32).tolist())

    @property
    def stated_area(self) -> float:
        return round(float(area(np.array(self.box))), 6) if self.area is None else self.area

    def changed(self, **changes: object) -> "Mark":
        stale = {"area": None} if "box" in changes else {}
        return msgspec.structs.replace(self, **stale, **changes, was=self.was or self.place)


Sheet = tuple[Mark, ...]
"""All the objects of one photo. Where None may stand instead, it is a photo without labels."""


def corners(box: np.ndarray) -> Corners:
    """To a hundredth of a pixel."""
    return tuple(np.asarray(box, np.float64).round(2).tolist())


def sheet_of(labels: Labels, image: int) -> Sheet:
    rows = labels.rows_of(image)
    columns = labels.classes, labels.boxes, labels.difficult, labels.crowd, labels.areas
    return tuple(
        Mark(labels.class_names[number], tuple(box), difficult, crowd, stated)
        for number, box, difficult, crowd, stated in zip(*(column[rows].tolist() for column in columns), strict=True)
    )


def _meaning(mark: Mark) -> tuple[Place, bool, bool]:
    return mark.place, mark.difficult, mark.crowd


def without(sheet: Sheet | None, other: Sheet | None) -> Sheet:
    """The marks of one sheet that the other lacks."""
    spare, lacking = Counter(map(_meaning, other or ())), []
    for mark in sheet or ():
        spare[meaning := _meaning(mark)] -= 1
        if spare[meaning] < 0:
            lacking.append(mark)
    return tuple(lacking)


def same(sheet: Sheet | None, other: Sheet | None) -> bool:
    if sheet is None or other is None:
        return sheet is other
    return len(sheet) == len(other) and not without(sheet, other)


def patched(sheet: Sheet | None, removed: Sheet, added: Sheet) -> Sheet:
    """Make an edit again, on labels that may have changed since. Making it twice does no harm."""
    marks = list(sheet or ())
    for old, new in zip_longest(removed, without(added, sheet)):
        meanings = [*map(_meaning, marks)]
        row = meanings.index(_meaning(old)) if old and _meaning(old) in meanings else len(marks)
        marks[row : row + 1] = [new] if new else []
    return tuple(marks)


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
