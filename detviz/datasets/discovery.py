"""What a drop of files and folders holds."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from detviz.datasets.files import PathLike, absolute, check_file, list_folder, tolerating
from detviz.datasets.formats.base import Content
from detviz.datasets.formats.index import FORMATS, READABLE, SUFFIXES
from detviz.datasets.images import MAX_IMAGE_BYTES, is_image
from detviz.datasets.label_files import read_inventory
from detviz.datasets.names import is_names_file, is_yaml
from detviz.datasets.notes import listed
from detviz.datasets.photo_names import NameIndex
from detviz.datasets.photos import LABEL_FOLDERS, PHOTO_FOLDERS, counterpart_folders, subfolders_named
from detviz.datasets.reading import Ambiguous, ClassList, Reading
from detviz.datasets.sources import Inventory, Source, row_files, shared_files
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_FORMATS = f"Labels may be {READABLE[Content.LABELS]}; detections {READABLE[Content.DETECTIONS]}."


@dataclass(frozen=True)
class Discovery:
    photos: list[Path]  # absolute; the dropped ones, and those that dropped labels speak of
    labels: Labels | None  # everything labelled, as one table
    detections: list[Path]  # for `load_detections`; several are alternatives, not parts
    problems: list[str]  # one message for each file that could not be used
    questions: list[Ambiguous]  # about labels that wait for an answer
    classes: ClassList | None  # a dropped names file, for `load_detections`
    notes: Sequence[str] = ()  # on files that were passed over, where there are no labels to carry the note


def discover(paths: Iterable[PathLike], reading: Reading | None = None) -> Discovery:
    """Sort out photos, labels and detections. A broken file becomes a problem, and the rest still loads."""
    reading, inventory, problems = reading or Reading(), Inventory(), list[InputError]()
    loose: dict[Path, list[Path]] = {}
    classes = reading.classes
    for path in dict.fromkeys(map(absolute, paths)):
        with tolerating(problems):
            before = len(inventory.photos), len(inventory.sources), len(problems)
            if path.is_dir():
                inventory.add_folder(path, problems)
            elif is_yaml(path):
                inventory.add_yaml(path, problems)
                classes = classes or path
                continue
            elif is_names_file(path):
                classes = classes or path
                continue
            elif is_image(path) or path.suffix.lower() in SUFFIXES:
                check_file(path, MAX_IMAGE_BYTES if is_image(path) else 1 << 62)
                loose.setdefault(path.parent, []).append(path)
                continue
            elif not path.exists():
                raise InputError(f"{path}: No such file or directory.")
            if before == (len(inventory.photos), len(inventory.sources), len(problems)):
                raise InputError(f"{path}: holds no photos, labels or detections that detviz reads. {_FORMATS}")
    for folder, files in loose.items():
        (dropped := Inventory()).add_files(folder, files, problems)
        inventory.photos += dropped.photos
        inventory.sources += map(_as_dropped, dropped.sources)
        problems += [
            InputError(f"{file}: is in no format that detviz reads. {_FORMATS}") for file in dropped.passed_over
        ]

    photos, reading = list(dict.fromkeys(inventory.photos)), replace(reading, classes=classes)
    # A dataset's own photos are found from its labels. Only those left over are offered, where one is wanting.
    labels = read_inventory(inventory, [], reading, label_problems := list[InputError]())
    if inventory.label_sources and (spare := _spare_photos(photos, labels, label_problems)):
        labels = read_inventory(inventory, spare, reading, label_problems := [])
    problems += label_problems
    if labels is not None:
        photos = list(dict.fromkeys([*photos, *(image.path for image in labels.images if image.path)]))
    elif not inventory.label_sources:
        labels = read_inventory(_near(photos, problems), [], reading, near_problems := list[InputError]())
        problems += near_problems
    notes = [note for dataset in inventory.datasets for note in dataset.notes]
    if inventory.passed_over:
        notes.append(f"Passed over {listed(file.name for file in inventory.passed_over)}. {_FORMATS}")
    return Discovery(
        photos=photos,
        labels=labels if labels is not None and labels.images else None,
        detections=list(dict.fromkeys(source.path for source in inventory.detection_sources)),
        problems=[str(problem) for problem in problems if not isinstance(problem, Ambiguous)],
        questions=[problem for problem in problems if isinstance(problem, Ambiguous)],
        classes=classes,
        notes=notes if labels is None else (),
    )


def _spare_photos(photos: list[Path], labels: Labels | None, problems: list[InputError]) -> list[Path]:
    if labels is None:  # photos also settle a box format, by their sizes
        return [] if any(isinstance(each, Ambiguous) and each.samples for each in problems) else photos
    claimed = {image.path for image in labels.images}
    wanting = NameIndex(image.name for image in labels.images if image.path is None)
    return [photo for photo in photos if photo not in claimed and wanting.find(photo.name)]


def _as_dropped(source: Source) -> Source:
    """Some files of a folder are not the folder: the photos of the others are not known to be empty."""
    return source if not source.holds_labels and len(source.files) > 1 else replace(source, path=source.files[0])


def _own_files(files: list[Path], stems: set[str]) -> list[Path]:
    """Those named after the photos. Where none has any rows, others tell whether that means no objects."""
    own = [file for file in files if file.stem in stems]
    if not any(os.path.isfile(file) and file.stat().st_size for file in own):  # noqa: PTH113
        own += [file for file in row_files(files[:20]) if file.stem not in stems][:5]
    return own


def _near(photos: Sequence[Path], problems: list[InputError]) -> Inventory:
    """The label files that the photos' own dataset has for them, where only photos were dropped."""
    by_folder: dict[Path, list[Path]] = {}
    for photo in photos:
        by_folder.setdefault(photo.parent, []).append(photo)
    sources: dict[tuple[Path, str], Source] = {}
    for folder, members in by_folder.items():
        stems = {name for photo in members for name in (photo.stem, photo.name)}
        homes = [folder, *counterpart_folders(folder, PHOTO_FOLDERS, LABEL_FOLDERS)]
        homes += [home for up in folder.parents[:2] for home in subfolders_named(up, ["annotations"])]
        homes += [folder.parent] if folder.name.lower() in PHOTO_FOLDERS else []
        for home in dict.fromkeys(homes):
            own, shared = Inventory(), Inventory()
            with tolerating([]):
                files = [file for file in list_folder(home)[0] if not is_image(file)]
                own.add_files(home, _own_files(files, stems), problems)
                shared.add_files(home, shared_files(files, stems, folder), [])
            for source in own.label_sources + [each for each in shared.label_sources if FORMATS[each.format].read_file]:
                # Photos are not offered to the reader: a label file that would not find them itself is about others.
                earlier = sources.get(key := (source.path, source.format), replace(source, files=[]))
                files = list(dict.fromkeys([*earlier.files, *source.files]))
                sources[key] = replace(source, files=files, photos=[*earlier.photos, *members])
    return Inventory(list(sources.values()))
