"""Making one table of the labels from several sources."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detviz.datasets.classes import class_key, match_classes
from detviz.datasets.notes import counted
from detviz.datasets.photo_names import PhotoName, shared_length
from detviz.datasets.reading import Alternative, Ambiguous
from detviz.datasets.tables import FileId, LabelFile, Labels

# Converters round to whole pixels and shift the origin. A copy by detviz does neither, so any difference is an edit.
_CONVERSION_PIXELS, _COPY_PIXELS = 1.51, 0.02


def join_labels(parts: Sequence[Labels]) -> Labels:
    """Labels of different photos, one after the other. Classes are matched by name."""
    if len(parts) == 1:
        return parts[0]
    names, ids, ids_agree = list[str](), list[FileId | None](), True
    tables, splits, first = [], dict[str, list[np.ndarray]](), 0
    for part in parts:
        class_numbers = match_classes(part.class_names, names).targets.copy()
        for own, (name, number) in enumerate(zip(part.class_names, class_numbers, strict=True)):
            category_id = part.category_ids[own] if part.category_ids else None
            if number < 0:
                class_numbers[own] = len(names)
                names.append(name)
                ids.append(category_id)
            ids_agree &= category_id is not None and ids[class_numbers[own]] == category_id
        tables.append(replace(part, image_index=part.image_index + first, classes=class_numbers[part.classes]))
        for name, members in part.splits.items():
            splits.setdefault(name, []).append(members + first)
        first += len(part.images)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(table, name) for table in tables]) for name in Labels._COLUMNS
    }
    return Labels(
        images=tuple(image for part in parts for image in part.images),
        class_names=tuple(names),
        category_ids=tuple(i for i in ids if i is not None) if ids_agree and len(set(ids)) == len(ids) else None,
        splits={name: np.concatenate(members) for name, members in splits.items()},
        split_doubt=next(filter(None, (part.split_doubt for part in parts)), ""),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        source=parts[0].source,
        format=", ".join(dict.fromkeys(name for part in parts for name in part.format.split(", ") if name)),
        **columns,
    )


class _Claim(NamedTuple):
    """One source's labels for one photo. The least one is used."""

    is_implied: bool
    preference: int
    is_copy: bool
    part: int
    image: int
    file: LabelFile


def merge_labels(parts: Sequence[Labels], prefer: Sequence[Path] = ()) -> Labels:
    """Where sources label one photo differently, the first of `prefer` wins. Without one, the user is asked."""
    if len(parts) == 1:
        return parts[0]
    split_names = [_split_names(part) for part in parts]
    claims = _claims(parts, split_names, prefer)
    disputes, repeats, kept = list[list[_Claim]](), dict[tuple[int, int], int](), [list[int]() for _ in parts]
    for winner, *others in claims:
        kept[winner.part].append(winner.image)
        stated = [other for other in others if not other.is_implied]
        rivals = [other for other in stated if other.preference == winner.preference]
        if differing := [other for other in rivals if not _agree(parts, winner, other)]:
            disputes.append([winner, *differing])
        for other in stated:
            repeats[winner.part, other.part] = repeats.get((winner.part, other.part), 0) + 1
        # A copy holds all that was open, so where it lies says nothing of a photo's split.
        if stating := [claim for claim in (winner, *stated) if not claim.is_copy]:
            names = (name for claim in stating for name in split_names[claim.part][claim.image])
            split_names[winner.part][winner.image] = list(dict.fromkeys(names))
    if disputes:
        raise _question(parts, disputes)

    tables = []
    for number, (part, images) in enumerate(zip(parts, map(sorted, kept), strict=True)):
        members: dict[str, list[int]] = {}
        for place, image in enumerate(images):
            for name in split_names[number][image]:
                members.setdefault(name, []).append(place)
        if images:
            table = part if len(images) == len(part.images) else part.subset(images)
            tables.append(replace(table, splits={name: np.array(places) for name, places in members.items()}))
    notes = [
        f"Took the labels of {counted(count, 'photo')} from {_title(parts[winner])}, and not {_title(parts[loser])}."
        for (winner, loser), count in repeats.items()
    ]
    return join_labels(tables or parts[:1]).noting(*notes)


def _title(part: Labels) -> str:
    return f"{part.source.name if part.source else 'the labels'} ({part.format})"


def _split_names(part: Labels) -> list[list[str]]:
    names: list[list[str]] = [[] for _ in part.images]
    for name, members in part.splits.items():
        for image in members.tolist():
            names[image].append(name)
    return names


def _claims(parts: Sequence[Labels], split_names: list[list[list[str]]], prefer: Sequence[Path]) -> list[list[_Claim]]:
    """For each photo, those on it, least first."""
    by_photo: dict[Hashable, list[_Claim]] = {}
    for number, part in enumerate(parts):
        own = {part.source, *(image.label_file.path for image in part.images if image.label_file and prefer)}
        fits = (any(path and path.is_relative_to(each) for path in own) for each in prefer)
        preference = next((place for place, fit in enumerate(fits) if fit), len(prefer))
        for place, image in enumerate(part.images):
            file = image.label_file
            assert file
            key: Hashable = image.path
            if key is None:  # an absent photo is known only by its name, which another split or folder may use too
                name = PhotoName.of(image.name)
                key = name.folders, name.stem, tuple(split_names[number][place])
                earlier = by_photo.get(key, ())
                is_folder = file.path != part.source
                if any(each.part == number or (is_folder and each.file.format == file.format) for each in earlier):
                    key = number, place
            by_photo.setdefault(key, []).append(_Claim(file.is_implied, preference, file.is_copy, number, place, file))
    return [sorted(claims, key=lambda claim: claim[:5]) if len(claims) > 1 else claims for claims in by_photo.values()]


def _agree(parts: Sequence[Labels], *claims: _Claim) -> bool:
    sides = []
    for claim in claims:
        part = parts[claim.part]
        rows = part.rows_of(claim.image)
        names = np.array([class_key(part.class_names[number]) for number in part.classes[rows]], object)
        sides.append((names, part.boxes[rows], part.difficult[rows] + 2 * part.crowd[rows]))
    (names, boxes, flags), (other_names, other_boxes, other_flags) = sides
    is_copy = any(claim.is_copy for claim in claims)
    near = np.abs(boxes[:, None] - other_boxes).max(axis=2) <= (_COPY_PIXELS if is_copy else _CONVERSION_PIXELS)
    equal = near & (names[:, None] == other_names)
    if is_copy or claims[0].file.format == claims[1].file.format:  # not every format can hold the flags
        equal &= flags[:, None] == other_flags
    return len(boxes) == len(other_boxes) and bool(equal.any(axis=0).all() and equal.any(axis=1).all())


def _question(parts: Sequence[Labels], disputes: list[list[_Claim]]) -> Ambiguous:
    claims = disputes[0]
    first = claims[0]
    image = parts[first.part].images[first.image]
    more = f" and {counted(len(disputes) - 1, 'other photo')}" if len(disputes) > 1 else ""
    choices = []
    for claim in claims:
        part, file = parts[claim.part], claim.file
        is_shared = sum(other.source == part.source for other in parts) > 1  # two formats in one folder
        path = file.path if is_shared or part.source is None else part.source
        title = "The copy that detviz saved" if file.is_copy else f"The {file.format} labels"
        choices.append(Alternative.of(f"{title} in {path.name}", prefer=path))
    names = " and ".join(f"{claim.file.path.parent.name}/{claim.file.path.name}" for claim in claims)
    cause = f"{names} label {image.name}{more} differently."
    shared = Path(*first.file.path.parts[: shared_length([claim.file.path.parent.parts for claim in claims])])
    question = Ambiguous(shared, "Which labels are right?", cause, choices)
    question.photo, question.samples = image.path, [parts[claim.part].subset([claim.image]) for claim in claims]
    return question
