"""Saving, in a COCO file that the user picks, the labels that have no file to go back to."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from detviz.datasets.files import read_bytes, tolerating
from detviz.datasets.formats.base import Content
from detviz.datasets.formats.coco_document import CocoDocument, json_name
from detviz.datasets.label_files import read_labels
from detviz.datasets.marks import Sheet, sheet_of
from detviz.datasets.reading import Reading
from detviz.datasets.sources import format_of
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.datasets.write_back import Answers, Edits, Saved, SaveResult, Write, commit, document_of, revised
from detviz.errors import InputError, Occupied


def check_target(path: Path) -> None:
    """A new file, or COCO labels, which are added to."""
    if path.suffix.lower() != ".json" or path.is_dir() or not document_of(LabelFile(path, "COCO")):
        raise InputError(f"{path}: is no place for a JSON file of labels. Choose another name.")
    with tolerating([]):
        if not path.exists() or not path.stat().st_size or format_of(path) == ("COCO", Content.LABELS):
            return
    raise Occupied(f"{path}: is not a file of COCO labels, and would be lost. Choose another name.")


def write_new(
    path: Path,
    labels: Labels,
    sheets: Mapping[Hashable, Sheet],
    edits: Mapping[Hashable, Edits],
    answers: Answers,
    write: Write,
) -> SaveResult:
    """Add these labels to the file. On a photo that it has already, only the edits are made.

    `sheets` and `edits` are those of the edited photos, by their keys.
    """
    outcome = SaveResult()
    with tolerating(outcome.problems):
        check_target(path)
        content = read_bytes(path) if path.exists() else None
        present = read_labels(path, (), Reading()) if content else None
        file = LabelFile(path, "COCO", is_copy=True)
        splits = {name: (members + 1).tolist() for name, members in labels.splits.items()}
        document = CocoDocument(content or CocoDocument.blank(**({"splits": splits} if splits else {})), file)
        for name, key in zip(labels.class_names, labels.category_ids or [None] * len(labels.class_names), strict=True):
            if not content:
                document.category_id(name, key)
        known, added = [], []
        for number, image in enumerate(labels.images):
            if present is not None and image.key in present.image_of:
                there = present.images[present.image_of[image.key]]
                known += [edits[image.key]._replace(image=there)] if image.key in edits else []
            elif not labels.unscaled[number] and not (content and image.path is None and document.lists(image.name)):
                entry = ImageEntry(_name_from(path, image), image.path, image.width, image.height, number + 1)
                entry = replace(entry, orientation=image.orientation, label_file=file)
                entry = replace(entry, id=document.add_image(entry))
                sheet = sheets[image.key] if image.key in sheets else sheet_of(labels, number)
                document.replace(entry, [], [revised(document, entry, None, mark) for mark in sheet])
                added.append(Saved(entry, sheet, []))
        commit(document, content, known, answers, write, outcome)
        outcome.saved += [] if outcome.clashes else added
    return outcome


def _name_from(path: Path, image: ImageEntry) -> str:
    """The photo's own name where it lies beside the file, and else the way to it."""
    if image.path is None:
        return json_name(image.name)
    is_near = image.path.drive == path.drive
    return json_name(Path(os.path.relpath(image.path, path.parent) if is_near else image.path).as_posix())
