"""Bringing dropped files into a dataset, in whatever order photos, labels and detections come."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detviz.datasets.detections import read_detections
from detviz.datasets.discovery import Discovery, discover
from detviz.datasets.files import absolute, tolerating, walk
from detviz.datasets.formats.index import SUFFIXES
from detviz.datasets.images import is_image, read_header
from detviz.datasets.label_files import read_labels
from detviz.datasets.merging import join_labels
from detviz.datasets.names import YAML_SUFFIXES, is_names_file
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import NameIndex
from detviz.datasets.reading import Alternative, Ambiguous, ClassList, Reading
from detviz.datasets.subprocess_io import sparing_other_threads
from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.workspace.labelling.journal import Journal
from detviz.workspace.labelling.restoring import restore
from detviz.workspace.open_dataset import Dataset, Origin
from detviz.workspace.questions import Question, ask_how_to_read, ask_which_detections
from detviz.workspace.request import DetectionsFile, Request
from detviz.workspace.warming import warm_up

__all__ = ["Opened", "Request", "open_into"]

_LABEL_SUFFIXES = (*SUFFIXES, *YAML_SUFFIXES)


@dataclass
class Opened:
    dataset: Dataset
    first: Hashable = None
    """The key of the first photo that came in."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """What to drop next. They hold until the next drop."""
    question: Question | None = None
    brought_detections: bool = False
    waiting: tuple[DetectionsFile, ...] = ()
    """Detections whose labels have yet to come."""
    lone_classes: ClassList | None = None
    """A names file that came by itself, and so describes what came before."""


@sparing_other_threads()
def open_into(
    dataset: Dataset,
    request: Request,
    progress: Progress,
    journal: Journal | None = None,
    waiting: Sequence[DetectionsFile] = (),
) -> Opened:
    """Whatever can be read is added; the rest becomes problems. `waiting` is what the last opening left."""
    dataset = Dataset() if request.is_alone else dataset
    opened, errors = Opened(dataset), list[InputError]()
    found = (
        _found(dataset, request, errors) if request.relabel is None else _found_again(dataset, request.relabel, errors)
    )
    opened.notes += [*(found.notes if found.labels is None else found.labels.notes), *_other_files(request.paths)]
    if found.questions:
        opened.question = _ask_about_labels(dataset, request, found.questions[0])
    elif found.classes and not (found.photos or found.labels is not None or found.detections or request.detections):
        opened.lone_classes = found.classes

    opened.dataset = _with_photos_and_labels(dataset, request, found, errors, progress)
    if request.relabel is not None:
        origins = {each: _changed(each, request.relabel) for each in set(dataset.origins.values())}
        opened.dataset = replace(opened.dataset, origins={key: origins[each] for key, each in dataset.origins.items()})
    keys = [*found.photos, *(() if found.labels is None else found.labels.image_of)]
    if request.relabel is None:
        opened.first = next((key for key in keys if key in opened.dataset.index_of), None)
    if journal:
        photos = [key for key in dict.fromkeys(keys) if isinstance(key, Path) and key in opened.dataset.index_of]
        photos = [photo for photo in photos if photo not in opened.dataset.drafts]
        opened.dataset, notes = restore(opened.dataset, photos, dataset.drafts, journal, errors)
        opened.notes += notes
    if found.labels is not None:
        opened.hints += _absent_photos(found.labels)
    elif found.photos and (absent := [entry.name for entry in opened.dataset.photos if entry.path is None]):
        opened.hints.append(f"Still without {counted(len(absent), 'labelled photo')}: {listed(absent)}.")

    paths = [absolute(request.detections)] if request.detections else found.detections
    offered = [
        DetectionsFile(path, replace(request.reading, classes=found.classes or request.reading.classes))
        for path in paths
    ]
    relabelled = opened.dataset.labels is not dataset.labels
    if offered or (waiting and (relabelled or opened.lone_classes)):
        again = [
            replace(file, reading=replace(file.reading, classes=found.classes or file.reading.classes))
            for file in waiting
        ]
        _add_detections(opened, offered or again, errors)
        opened.waiting = opened.waiting if offered or opened.dataset.labels is None else ()
    else:
        opened.waiting = tuple(waiting)
    if relabelled and not opened.brought_detections:
        _read_detections_again(opened, errors)
    if opened.brought_detections:
        _go_to_the_scored_split(opened)
    opened.problems = list(dict.fromkeys([*found.problems, *map(str, errors)]))
    opened.dataset.prepared()
    return opened


def _go_to_the_scored_split(opened: Opened) -> None:
    dataset = opened.dataset
    if dataset.labels is not None and (name := dataset.scored_split):
        members = dataset.labels.splits[name]
        if len(members) < len(dataset.labels.images):
            opened.notes.append(
                f"The detections all lie in the split {name}, so only its {counted(len(members), 'photo')} count."
            )
            opened.first = opened.first if dataset.is_in_file(opened.first) else dataset.labels.images[members[0]].key


def _found(dataset: Dataset, request: Request, errors: list[InputError], replaces: bool = False) -> Discovery:
    """What the request holds, with its labels set on any photos that are open already."""
    reading = request.reading
    found = discover(request.paths, reading)
    if request.labels:
        try:
            return _with_named_labels(found, absolute(request.labels), replace(reading, classes=found.classes))
        except Ambiguous as question:
            return replace(found, questions=[question])
        except InputError as error:
            errors.append(error)
    elif not replaces and not _names_labels(request.paths, found.labels):
        # Labels that merely lie near a photo do not replace the ones that it is open with.
        if found.labels is None:
            return replace(found, questions=[each for each in found.questions if each.photo not in dataset.origins])
        images = [n for n, entry in enumerate(found.labels.images) if entry.path not in dataset.origins]
        return replace(found, labels=found.labels.subset(images) if images else None)
    elif found.questions or (found.labels is not None and not all(entry.path for entry in found.labels.images)):
        # Photos also settle a box format, by their sizes.
        trial = found.questions[0].choices[0].applied(reading) if found.questions else None
        labels = discover(request.paths, trial).labels if trial else found.labels
        absent = [] if labels is None else [entry for entry in labels.images if entry.path is None]
        if photos := _namesakes([entry.path for entry in dataset.photos if entry.path], absent):
            return discover([*request.paths, *photos], reading)
    return found


def _changed(origin: Origin, changes: Mapping[str, Any]) -> Origin:
    return Origin(replace(origin.request, reading=replace(origin.request.reading, **changes)))


def _found_again(dataset: Dataset, changes: Mapping[str, Any], errors: list[InputError]) -> Discovery:
    """The open photos' labels, each from where it came."""
    parts = []
    for origin in dict.fromkeys(dataset.origins.values()):
        found = _found(dataset, _changed(origin, changes).request, errors, replaces=True)
        errors += [*found.questions, *map(InputError, found.problems if found.labels is None else ())]
        if found.labels is not None:
            own = [number for key, number in found.labels.image_of.items() if dataset.origins.get(key) is origin]
            parts.append(found.labels.subset(own))
    return Discovery([], join_labels(parts) if parts else None, [], [], [], None)


def _names_labels(paths: Sequence[Path], labels: Labels | None) -> bool:
    source = (None if labels is None else labels.source) or Path()
    is_folder = labels is None and any(map(os.path.isdir, paths))
    return is_folder or any(p.suffix.lower() in _LABEL_SUFFIXES or source.is_relative_to(absolute(p)) for p in paths)


def _namesakes(photos: Sequence[Path], entries: Sequence[ImageEntry]) -> list[Path]:
    """The photos that these entries may speak of."""
    names = NameIndex(entry.name for entry in entries)
    return [photo for photo in photos if names.find(str(photo))] if entries else []


def _with_named_labels(found: Discovery, path: Path, reading: Reading) -> Discovery:
    """Where photos were named as well, the labels of other photos stay closed."""
    labels = read_labels(path, found.photos, reading)
    if wanted := set(found.photos):
        images = [image for image, entry in enumerate(labels.images) if entry.path in wanted]
        if not images:
            raise InputError(f"{path}: labels none of the photos that were opened.")
        labels = labels.subset(images)
    photos = found.photos or [entry.path for entry in labels.images if entry.path]
    return replace(found, labels=labels, photos=photos, questions=[])


def _with_photos_and_labels(
    dataset: Dataset, request: Request, found: Discovery, errors: list[InputError], progress: Progress
) -> Dataset:
    unreadable = set()
    for number, photo in enumerate(found.photos):
        progress(number / len(found.photos))
        try:
            read_header(photo)
        except InputError as error:
            errors.append(error)
            unreadable.add(photo)
    if not found.photos and found.labels is None:
        return dataset
    paths, labels = [*map(absolute, request.paths)], request.labels and absolute(request.labels)
    origin = Origin(Request(paths, labels, reading=replace(request.reading, classes=found.classes)))
    dataset = _reunited(dataset.adding(found, origin), found.photos, origin, errors)
    return dataset.without(unreadable) if unreadable else dataset


def _reunited(dataset: Dataset, photos: Sequence[Path], newest: Origin, errors: list[InputError]) -> Dataset:
    """Read labels again whose photos were absent and have now come."""
    absent: dict[Origin, list[ImageEntry]] = {}
    for entry in dataset.photos if photos else ():
        if entry.path is None and (origin := dataset.origins[entry.key]) is not newest:
            absent.setdefault(origin, []).append(entry)
    for origin, entries in absent.items():
        if not (arrived := set(_namesakes(photos, entries))):
            continue
        with tolerating(errors):
            own = origin.request
            found = discover([*([own.labels] if own.labels else own.paths), *sorted(arrived)], own.reading)
            if found.labels is None:
                continue
            labels = found.labels.subset([n for n, entry in enumerate(found.labels.images) if entry.path in arrived])
            still_absent = found.labels.image_of.keys()
            met = {entry.key for entry in entries} - still_absent
            dataset = dataset.adding(replace(found, photos=[], labels=labels), origin)
            dataset = dataset.without(met)
    return dataset


def _absent_photos(labels: Labels) -> list[str]:
    if any(entry.path for entry in labels.images):
        return []
    name = labels.source.name if labels.source else "The labels"
    return [f"{name} came without its {counted(len(labels.images), 'photo')}. Drop the photos here to see them."]


def _other_files(paths: Sequence[Path]) -> list[str]:
    """Count the files in dropped folders that are of no kind that is read."""
    others = [
        file.name
        for path in paths
        if os.path.isdir(path)  # noqa: PTH112 (never raises)
        for _, files in walk(path, [])
        for file in files
        if not (is_image(file) or file.suffix.lower() in (*_LABEL_SUFFIXES, ".md") or is_names_file(file))
    ]
    what = "neither photos, labels nor detections"
    return [f"Passed over {counted(len(others), 'file')} ({what}): {listed(others)}."] if others else []


def _ask_about_labels(dataset: Dataset, request: Request, error: Ambiguous) -> Question:
    def answer(choice: Alternative) -> Request:
        return replace(request, reading=choice.applied(request.reading))

    def read(choice: Alternative) -> tuple[Labels, None]:
        if error.samples:
            return error.samples[error.choices.index(choice)], None
        errors = list[InputError]()
        found = _found(dataset, answer(choice), errors)
        if found.labels is None:
            raise next(iter([*found.questions, *errors, *map(InputError, found.problems)]), error)
        return found.labels, None

    return ask_how_to_read(error, "labels", read, answer)


def _ask_about_detections(dataset: Dataset, file: DetectionsFile, error: Ambiguous) -> Question:
    def answer(choice: Alternative) -> Request:
        request = replace(file, reading=choice.applied(file.reading)).request
        if "labels" in choice.changes:
            return replace(request, labels=choice.changes["labels"], is_alone=True)
        return replace(
            request, relabel={"label_pixels": pixels} if (pixels := choice.changes.get("label_pixels")) else None
        )

    def read(choice: Alternative) -> tuple[Labels, Results]:
        request, labels = answer(choice), dataset.labels
        if request.labels:
            labels = read_labels(request.labels, (), request.reading)
        elif request.relabel:
            labels = _found_again(dataset, request.relabel, []).labels
        if labels is None:
            raise InputError("The labels cannot be read again.")
        return labels, read_detections(file.path, labels, request.reading, {})

    return ask_how_to_read(error, "detections", read, answer)


def _add_detections(opened: Opened, offered: Sequence[DetectionsFile], errors: list[InputError]) -> None:
    """Show the first set that fits the labels. If none does, they wait for other labels."""
    dataset, labels, faults = opened.dataset, opened.dataset.labels, list[InputError]()
    if labels is None:
        opened.waiting = tuple(offered)
        if opened.question is None:
            names = listed(file.path.name for file in offered)
            opened.hints.append(f"The detections in {names} wait for the labels of their photos. Drop those here.")
        return
    for file in offered:
        with tolerating(faults):
            dataset = dataset.with_detections(file)
            opened.brought_detections = True
            opened.notes += () if dataset.results is None else dataset.results.notes
            warm_up()
            break
    sets = {file.path: file for file in (*dataset.detection_sets, *offered)}
    if opened.brought_detections or len(offered) > 1:
        opened.dataset = replace(dataset, detection_sets=tuple(sets.values()))
    if len(offered) > 1:
        opened.question = opened.question or ask_which_detections(offered, dataset.detections_file)
    elif faults and isinstance(faults[0], Ambiguous):
        opened.question = opened.question or _ask_about_detections(dataset, file, faults[0])
    elif faults:
        errors += faults
        opened.waiting = tuple(offered)


def _read_detections_again(opened: Opened, errors: list[InputError]) -> None:
    """The detections on show, for the labels as they are now."""
    dataset = opened.dataset
    try:
        opened.dataset = dataset.with_detections(dataset.detections_file)
    except Ambiguous as error:
        assert dataset.detections_file
        opened.question = opened.question or _ask_about_detections(dataset, dataset.detections_file, error)
        opened.dataset = dataset.with_detections(None)
    except InputError as error:
        errors.append(InputError(f"Closed the detections, which no longer fit the labels. {error}"))
        opened.dataset = dataset.with_detections(None)
