"""One photo's labels as values that can be edited and compared."""

from collections import Counter

import msgspec
import numpy as np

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
    """Where it stood before it was first edited, by which its versions are known as one object."""
    record: tuple[str, str, str] | None = None
    """A format's name, and this object's text before and after a save. Undoing the save brings back its id and mask."""

    @property
    def place(self) -> Place:
        # In single precision, which hides the rounding of a round trip through [x, y, width, height].
        return self.name, tuple(np.array(self.box, np.float32).tolist())

    @property
    def identity(self) -> Place:
        return self.was or self.place

    @property
    def meaning(self) -> tuple[Place, bool, bool]:
        """All that evaluation sees of it, but for the area."""
        return self.place, self.difficult, self.crowd

    @property
    def stated_area(self) -> float:
        return round(float(area(np.array(self.box))), 6) if self.area is None else self.area

    def but(self, **fields: object) -> "Mark":
        return msgspec.structs.replace(self, **fields)

    def changed(self, **changes: object) -> "Mark":
        """As the user's edit of this object."""
        return self.but(**({"area": None} if "box" in changes else {}), **changes, was=self.identity)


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


def without(sheet: Sheet | None, other: Sheet | None) -> Sheet:
    """The marks of one sheet that the other lacks."""
    spare, lacking = Counter(mark.meaning for mark in other or ()), []
    for mark in sheet or ():
        spare[meaning := mark.meaning] -= 1
        if spare[meaning] < 0:
            lacking.append(mark)
    return tuple(lacking)


def same(sheet: Sheet | None, other: Sheet | None) -> bool:
    if sheet is None or other is None:
        return sheet is other
    return len(sheet) == len(other) and not without(sheet, other)
