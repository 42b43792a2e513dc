"""Writing edits into the files that the labels came from, as those files are on disk now."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detviz.datasets.changes import BoxChange, Conflict, merge
from detviz.datasets.files import read_bytes, tolerating
from detviz.datasets.formats.base import Document
from detviz.datasets.formats.index import FORMATS
from detviz.datasets.marks import Mark, Sheet
from detviz.datasets.orientation import stored_sizes, to_stored, to_upright
from detviz.datasets.tables import ImageEntry, LabelFile
from detviz.errors import InputError
from detviz.paths import RESOURCES

Write = Callable[[Path, bytes | None, bytes], None]
"""Replaces a file, given what it held when it was read (None if it was not there) and its new content."""
_SAME_PIXELS = 0.005


class Edits(NamedTuple):
    """To one photo."""

    image: ImageEntry
    base: Sheet  # the labels that they were made to
    changes: Sequence[BoxChange]


class Retired(NamedTuple):
    """An object's text in the file, before and after it was saved. A deleted one has no text after."""

    mark: Mark
    before: str
    after: str


class Saved(NamedTuple):
    image: ImageEntry
    sheet: Sheet  # as the file has it now, with whatever others changed
    retired: list[Retired]


class Clash(NamedTuple):
    """A conflict, with its place."""

    image: ImageEntry
    conflict: Conflict

    @property
    def key(self) -> Hashable:
        """An answer holds only while all three boxes stay as they were when it was given."""
        return self.image.path, *(mark and mark.meaning for mark in self.conflict)


Answers = Mapping[Hashable, bool]
"""By a clash's key: whether the edit wins over the file."""


@dataclass
class SaveResult:
    saved: list[Saved] = field(default_factory=list)
    clashes: list[Clash] = field(default_factory=list)  # their files were left as they are
    problems: list[InputError] = field(default_factory=list)


def document_of(file: LabelFile | None) -> type[Document] | None:
    """What edits this file, if they can go back into it. The samples are part of the program."""
    is_open = file and file.is_standard and not file.path.is_relative_to(RESOURCES)
    return FORMATS[file.format].document if file and is_open else None


def write_back(edits: Sequence[Edits], answers: Answers, write: Write) -> SaveResult:
    """Each file is written whole or not at all, whatever becomes of the others."""
    by_file, outcome = dict[Path, list[Edits]](), SaveResult()
    for each in edits:
        assert each.image.label_file
        by_file.setdefault(each.image.label_file.path, []).append(each)
    for own in by_file.values():
        with tolerating(outcome.problems):
            content, document = open_document(own[0].image)
            commit(document, content, own, answers, write, outcome)
    return outcome


def open_document(image: ImageEntry) -> tuple[bytes | None, Document]:
    file = image.label_file
    kind = FORMATS[file.format].document if file else None
    assert file and kind
    if os.path.lexists(file.path):
        return (content := read_bytes(file.path)), kind(content, file)
    has_home = file.is_implied or file.path.parent.is_dir()
    if FORMATS[file.format].omits_empty and has_home and image.path and image.path.is_file():
        return None, kind(None, file)
    raise InputError(f"{file.path}: is no longer there. If its folder has moved, open it from there: the edits follow.")


def commit(
    document: Document,
    content: bytes | None,
    edits: Sequence[Edits],
    answers: Answers,
    write: Write,
    outcome: SaveResult,
) -> None:
    """Make the edits in a document that was read as `content`, and write it unless there is something to ask."""
    clashes: list[Clash] = []
    saved = [_edit(document, each, answers, clashes) for each in edits]
    outcome.clashes += clashes
    if not clashes:
        *lists, (path, new) = document.contents().items()
        for other, text in lists:
            write(other, read_bytes(other), text)
        if new != content:
            write(path, content, new)
        outcome.saved += saved


def _edit(document: Document, edits: Edits, answers: Answers, clashes: list[Clash]) -> Saved:
    image = edits.image

    def keeps_mine(conflict: Conflict) -> bool:
        if (clash := Clash(image, conflict)).key not in answers:
            clashes.append(clash)
        return answers.get(clash.key, False)

    def as_held(mark: Mark | None) -> Mark | None:
        return mark and mark.but(**dict.fromkeys({"difficult", "crowd"} - document.flags, False))

    before = document.records(image)
    theirs = marks_in(document, before, image)
    changes = [BoxChange(*map(as_held, change)) for change in edits.changes]
    records, added, retired = list[str | None](before), [], []
    for row, (old, new) in merge(edits.base, changes, theirs, keeps_mine):
        record = None if new is None else revised(document, image, None if row is None else before[row], new)
        if row is None:
            added += [record] if record else []
        else:
            records[row] = record
            retired.append(Retired(theirs[row].but(was=(old or theirs[row]).identity), before[row], record or ""))
    document.replace(image, records, added)
    return Saved(image, marks_in(document, document.records(image), image), retired)


def marks_in(document: Document, records: Sequence[str], image: ImageEntry) -> Sheet:
    """On the upright photo."""
    marks = [document.parse(record) for record in records]
    if not marks or not (image.in_fractions or image.turned > 1):
        return tuple(marks)
    boxes = to_upright(
        np.array([mark.box for mark in marks]) * _scale(image), image.turned, (image.width, image.height)
    )
    return tuple(mark.but(box=tuple(box)) for mark, box in zip(marks, boxes.tolist(), strict=True))


def _scale(image: ImageEntry) -> np.ndarray:
    return (
        np.tile(stored_sizes(np.array([[image.width, image.height]]), image.turned), 2)
        if image.in_fractions
        else np.ones(4)
    )


def is_same_box(one: Mark, other: Mark) -> bool:
    return max(abs(a - b) for a, b in zip(one.box, other.box, strict=True)) <= _SAME_PIXELS


def revised(document: Document, image: ImageEntry, record: str | None, mark: Mark) -> str:
    """The record for a mark on the upright photo, made from the one that the file has for it, if any."""
    assert image.label_file
    if mark.record and mark.record[0] == image.label_file.format:
        # A saved edit is being undone. Its earlier text comes back, unless someone has touched the object since.
        _, earlier, written = mark.record
        if record is None or (record == written and is_same_box(marks_in(document, [earlier], image)[0], mark)):
            record = earlier
    box = mark.box
    if record and is_same_box(marks_in(document, [record], image)[0], mark):
        box = document.parse(record).box
    elif image.in_fractions or image.turned > 1:
        stored = to_stored(np.array([box]), image.turned, (image.width, image.height))
        box = tuple((stored / _scale(image))[0].tolist())
    return document.revise(record, mark.but(box=box), image)
