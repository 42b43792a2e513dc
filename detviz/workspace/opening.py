"""Bringing dropped files into an album, in whatever order photos, labels and detections come."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from detviz.datasets.apart import sparing_other_threads
from detviz.datasets.files import absolute, tolerating, walk
from detviz.datasets.images import is_image, read_header
from detviz.datasets.load import AmbiguousBoxFormat, Discovery, discover, load_detections, load_labels
from detviz.datasets.names import YAML_SUFFIXES, ClassList, is_names_file
from detviz.datasets.notes import counted, listed
from detviz.datasets.photos import NameIndex
from detviz.datasets.tables import ImageEntry, Labels
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.workspace.album import Album, DetectionsFile, Origin
from detviz.workspace.labelling.journal import Journal
from detviz.workspace.labelling.restoring import restore
from detviz.workspace.questions import Question, Request, ask_box_format, ask_which_detections
from detviz.workspace.warming import warm_up

__all__ = ["Opened", "Request", "open_into"]

_LABEL_SUFFIXES = (".json", ".xml", ".txt", *YAML_SUFFIXES)


@dataclass
class Opened:
    album: Album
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
    album: Album,
    request: Request,
    progress: Progress,
    journal: Journal | None = None,
    waiting: Sequence[DetectionsFile] = (),
) -> Opened:
    """Whatever can be read is added; the rest becomes problems. `waiting` is what the last opening left."""
    opened, errors = Opened(album), list[InputError]()
    found = _found(album, request, errors)
    opened.notes += [*(() if found.labels is None else found.labels.notes), *_other_files(request.paths)]
    if found.questions:
        opened.question = _ask_about_labels(album, request, found.questions[0])
    elif found.classes and not (found.photos or found.labels is not None or found.detections or request.detections):
        opened.lone_classes = found.classes

    opened.album = _with_photos_and_labels(album, request, found, errors, progress)
    keys = [*found.photos, *(() if found.labels is None else found.labels.image_of)]
    opened.first = next((key for key in keys if key in opened.album.index_of), None)
    if journal:
        photos = [key for key in dict.fromkeys(keys) if isinstance(key, Path) and key in opened.album.index_of]
        photos = [photo for photo in photos if photo not in opened.album.drafts]
        opened.album, notes = restore(opened.album, photos, album.drafts, journal, errors)
        opened.notes += notes
    if found.labels is not None:
        opened.hints += _absent_photos(found.labels)
    elif found.photos and (absent := [entry.name for entry in opened.album.photos if entry.path is None]):
        opened.hints.append(f"Still without {counted(len(absent), 'labelled photo')}: {listed(absent)}.")

    box_format = request.detections_format or request.box_format
    paths = [absolute(request.detections)] if request.detections else found.detections
    offered = [DetectionsFile(path, box_format, found.classes) for path in paths]
    relabelled = opened.album.labels is not album.labels
    if offered or (waiting and (relabelled or opened.lone_classes)):
        again = [replace(file, classes=found.classes or file.classes) for file in waiting]
        _add_detections(opened, offered or again, errors)
        opened.waiting = opened.waiting if offered or opened.album.labels is None else ()
    else:
        opened.waiting = tuple(waiting)
    if relabelled and not opened.brought_detections:
        _read_detections_again(opened, errors)
    opened.problems = list(dict.fromkeys([*found.problems, *map(str, errors)]))
    opened.album.prepared()
    return opened


def _found(album: Album, request: Request, errors: list[InputError]) -> Discovery:
    """What the request holds, with its labels set on any photos that are open already."""
    box_format = request.labels_format or request.box_format
    found = discover(request.paths, box_format, request.classes)
    if request.labels:
        try:
            return _with_named_labels(found, request.labels, box_format)
        except AmbiguousBoxFormat as question:
            return replace(found, questions=[question])
        except InputError as error:
            errors.append(error)
    elif found.labels is not None and not _names_labels(request.paths, found.labels):
        # Labels that merely lie near a photo do not replace the ones that it is open with.
        images = [n for n, entry in enumerate(found.labels.images) if entry.path not in album.origins]
        return replace(found, labels=found.labels.subset(images) if images else None)
    elif found.questions or (found.labels is not None and not all(entry.path for entry in found.labels.images)):
        # Photos also settle a box format, by their sizes.
        labels = discover(request.paths, found.questions[0].candidates[0]).labels if found.questions else found.labels
        absent = [] if labels is None else [entry for entry in labels.images if entry.path is None]
        if photos := _namesakes([entry.path for entry in album.photos if entry.path], absent):
            return discover([*request.paths, *photos], box_format, request.classes)
    return found


def _names_labels(paths: Sequence[Path], labels: Labels) -> bool:
    source = labels.source or Path()
    return any(path.suffix.lower() in _LABEL_SUFFIXES or source.is_relative_to(absolute(path)) for path in paths)


def _namesakes(photos: Sequence[Path], entries: Sequence[ImageEntry]) -> list[Path]:
    """The photos that these entries may speak of."""
    names = NameIndex(entry.name for entry in entries)
    return [photo for photo in photos if names.find(str(photo))] if entries else []


def _with_named_labels(found: Discovery, path: Path, box_format: str | None) -> Discovery:
    """Where photos were named as well, the labels of other photos stay closed."""
    labels = load_labels(path, found.photos or None, box_format, found.classes)
    if wanted := set(found.photos):
        images = [image for image, entry in enumerate(labels.images) if entry.path in wanted]
        if not images:
            raise InputError(f"{path}: labels none of the photos that were opened.")
        labels = labels.subset(images)
    photos = found.photos or [entry.path for entry in labels.images if entry.path]
    return replace(found, labels=labels, photos=photos, questions=[])


def _with_photos_and_labels(
    album: Album, request: Request, found: Discovery, errors: list[InputError], progress: Progress
) -> Album:
    unreadable = set()
    for number, photo in enumerate(found.photos):
        progress(number / len(found.photos))
        try:
            read_header(photo)
        except InputError as error:
            errors.append(error)
            unreadable.add(photo)
    if not found.photos and found.labels is None:
        return album
    dropped = (request.labels,) if request.labels else tuple(request.paths)
    source = None if found.labels is None else found.labels.source
    origin = Origin(source, dropped, request.labels_format or request.box_format, found.classes)
    album = _reunited(album.adding(found, origin), found.photos, origin, errors)
    return album.without(unreadable) if unreadable else album


def _reunited(album: Album, photos: Sequence[Path], newest: Origin, errors: list[InputError]) -> Album:
    """Read labels again whose photos were absent and have now come."""
    absent: dict[Origin, list[ImageEntry]] = {}
    for entry in album.photos if photos else ():
        if entry.path is None and (origin := album.origins[entry.key]) is not newest:
            absent.setdefault(origin, []).append(entry)
    for origin, entries in absent.items():
        if not (arrived := set(_namesakes(photos, entries))):
            continue
        with tolerating(errors):
            found = discover([*origin.dropped, *sorted(arrived)], origin.box_format, origin.classes)
            if found.labels is None:
                continue
            labels = found.labels.subset([n for n, entry in enumerate(found.labels.images) if entry.path in arrived])
            still_absent = found.labels.image_of.keys()
            met = {entry.key for entry in entries} - still_absent
            album = album.adding(replace(found, photos=[], labels=labels), origin)
            album = album.without(met)
    return album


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


def _ask_about_labels(album: Album, request: Request, error: AmbiguousBoxFormat) -> Question:
    def answer(box_format: str) -> Request:
        return replace(request, labels_format=box_format)

    def read(box_format: str) -> tuple[Labels, None]:
        errors = list[InputError]()
        found = _found(album, answer(box_format), errors)
        if found.labels is None:
            raise InputError(next(iter([*errors, *found.problems]), error))
        return found.labels, None

    return ask_box_format(error, "labels", read, answer)


def _add_detections(opened: Opened, offered: Sequence[DetectionsFile], errors: list[InputError]) -> None:
    """Show the first set that fits the labels. If none does, they wait for other labels."""
    album, labels, faults = opened.album, opened.album.labels, list[InputError]()
    if labels is None:
        opened.waiting = tuple(offered)
        if opened.question is None:
            names = listed(file.path.name for file in offered)
            opened.hints.append(f"The detections in {names} wait for the labels of their photos. Drop those here.")
        return
    for file in offered:
        with tolerating(faults):
            album = album.with_detections(file)
            opened.brought_detections = True
            opened.notes += () if album.results is None else album.results.notes
            warm_up()
            break
    sets = {file.path: file for file in (*album.detection_sets, *offered)}
    if opened.brought_detections or len(offered) > 1:
        opened.album = replace(album, detection_sets=tuple(sets.values()))
    if len(offered) > 1:
        opened.question = opened.question or ask_which_detections(offered, album.detections_file)
    elif faults and isinstance(faults[0], AmbiguousBoxFormat):
        opened.question = opened.question or ask_box_format(
            faults[0],
            "detections",
            lambda box_format: (labels, load_detections(file.path, labels, box_format, file.classes)),
            lambda box_format: Request.for_detections(file, box_format),
        )
    elif faults:
        errors += faults
        opened.waiting = tuple(offered)


def _read_detections_again(opened: Opened, errors: list[InputError]) -> None:
    """The detections on show, for the labels as they are now."""
    album = opened.album
    try:
        opened.album = album.with_detections(album.detections_file)
    except InputError as error:
        errors.append(InputError(f"Closed the detections, which no longer fit the labels. {error}"))
        opened.album = album.with_detections(None)
