"""Edits to one photo's labels, and making them on labels that someone else has changed meanwhile."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from detviz.datasets.classes import class_key
from detviz.datasets.marks import Mark, Sheet, without
from detviz.ops.boxes import iou

_ROUNDING = 0.51  # pixels; a file of whole numbers moves a side by up to half of one
_SAME_OBJECT = 0.5  # the IoU at which two new boxes of one class are taken for one object


class BoxChange(NamedTuple):
    old: Mark | None  # None for a box that was added
    new: Mark | None  # None for one that was deleted


class Conflict(NamedTuple):
    """Both sides changed one box. None stands for a side that deleted it, or for a box that both drew."""

    old: Mark | None
    mine: Mark | None
    theirs: Mark | None


class RowChange(NamedTuple):
    """What to do to the other side's sheet."""

    row: int | None  # None adds
    change: BoxChange


def changes_between(before: Sheet | None, after: Sheet | None) -> list[BoxChange]:
    added, changes = list(without(after, before)), []
    for old in without(before, after):
        row = next((row for row, new in enumerate(added) if new.identity == old.identity), None)
        changes.append(BoxChange(old, None if row is None else added.pop(row)))
    return changes + [BoxChange(None, new) for new in added]


def net_changes(changes: Iterable[BoxChange]) -> list[BoxChange]:
    """One change for each box that a series of them touched."""
    net: list[BoxChange] = []
    for old, new in changes:
        if old:
            rows = (row for row, each in enumerate(net) if each.new and each.new.meaning == old.meaning)
        else:  # it may undo a deletion
            rows = (
                row for row, (was, now) in enumerate(net) if was and new and not now and was.identity == new.identity
            )
        if (row := next(rows, None)) is not None:
            old = net.pop(row).old
        if (old and old.meaning) != (new and new.meaning):
            net.append(BoxChange(old, new))
    return net


def merge(
    base: Sheet, changes: Sequence[BoxChange], theirs: Sheet, keeps_mine: Callable[[Conflict], bool]
) -> list[RowChange]:
    """The steps that make changes to `base` on `theirs`. Making them a second time takes no steps."""
    unclaimed = _Rows(theirs)
    untouched = without(base, tuple(change.old for change in changes if change.old))
    vanished = [mark for mark in untouched if unclaimed.take(mark) is None]
    rows = [None if change.old is None else unclaimed.take(change.old) for change in changes]
    steps = [RowChange(row, change) for row, change in zip(rows, changes, strict=True) if row is not None]
    # What is still unclaimed, the other side added or changed. Some of that may be these very changes.
    rest = [each for row, each in zip(rows, changes, strict=True) if row is None]
    rest = [each for each in rest if each.new is None or unclaimed.take(each.new) is None]
    for mark in vanished:
        unclaimed.take_overlapping(mark, _SAME_OBJECT)
    for change in rest:
        old, new = change
        if old:
            row = unclaimed.take_overlapping(old, 0)
            if row is None and len(rest) == 1 and not vanished:  # moved right away, or deleted and drawn anew
                row = unclaimed.take_only(old)
        else:
            assert new
            row = unclaimed.take_overlapping(new, _SAME_OBJECT, of_its_class=True)
        if row is None and (old is None or new is None):
            steps += [RowChange(None, change)] * (old is None)
        elif keeps_mine(Conflict(old, new, None if row is None else theirs[row])):
            steps.append(RowChange(row, change))
    return steps


def merged(base: Sheet, changes: Sequence[BoxChange], theirs: Sheet) -> Sheet:
    """The other side's sheet with the changes made, and winning wherever both changed one box."""
    marks, added = list[Mark | None](theirs), []
    for row, (_, new) in merge(base, changes, theirs, lambda _: True):
        if row is None:
            added.append(new)
        else:
            marks[row] = new
    return tuple(filter(None, [*marks, *added]))


def counterparts(sheet: Sheet, other: Sheet) -> list[Mark | None]:
    """For each mark of a sheet, the one of another that is the same but for rounding."""
    unclaimed = _Rows(other)
    return [None if (row := unclaimed.take(mark)) is None else other[row] for mark in sheet]


def row_of(mark: Mark, sheet: Sheet) -> int | None:
    """Where a sheet has this mark, but for rounding."""
    return _Rows(sheet).take(mark)


class _Rows:
    """The rows of a sheet, each of which can be taken once."""

    def __init__(self, sheet: Sheet) -> None:
        self._boxes = np.array([mark.box for mark in sheet], np.float64).reshape(-1, 4)
        self._keys = {name: class_key(name) for name in {mark.name for mark in sheet}}
        self._classes = np.array([self._keys[mark.name] for mark in sheet], object)
        self._flags = np.array([mark.difficult + 2 * mark.crowd for mark in sheet], np.int8)
        self._is_free = np.ones(len(sheet), bool)

    def _of_class(self, mark: Mark) -> np.ndarray:
        return self._is_free & (self._classes == (self._keys.get(mark.name) or class_key(mark.name)))

    def _take_best(self, among: np.ndarray, merit: np.ndarray) -> int | None:
        if not among.any():
            return None
        row = int(np.where(among, merit, -np.inf).argmax())
        self._is_free[row] = False
        return row

    def take(self, mark: Mark) -> int | None:
        distances = np.abs(self._boxes - mark.box).max(axis=1)
        has_flags = self._flags == mark.difficult + 2 * mark.crowd
        return self._take_best(self._of_class(mark) & has_flags & (distances <= _ROUNDING), -distances)

    def take_overlapping(self, mark: Mark, least: float, of_its_class: bool = False) -> int | None:
        overlaps = iou(self._boxes, np.array(mark.box))
        return self._take_best((self._of_class(mark) if of_its_class else self._is_free) & (overlaps > least), overlaps)

    def take_only(self, mark: Mark) -> int | None:
        among = self._of_class(mark)
        return self._take_best(among, among) if among.sum() == 1 else None
