"""Taking stock of folders: which files hold labels or detections, and in which format."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from detviz.datasets.data_yaml import DataYaml, label_folder_of, read_data_yaml
from detviz.datasets.files import list_folder, tolerating, walk
from detviz.datasets.formats.base import Content
from detviz.datasets.formats.index import FORMATS, READABLE, SUFFIXES, recognise
from detviz.datasets.formats.probe import Probe
from detviz.datasets.formats.rows import row_numbers
from detviz.datasets.images import is_image
from detviz.datasets.names import dataset_folders, is_names_file
from detviz.datasets.photo_names import NameIndex
from detviz.datasets.split_names import split_named_in
from detviz.datasets.subprocess_io import read_in_subprocess
from detviz.errors import InputError

_OTHER_TEXTS = ("readme", "license", "licence", "notes.")
_MOST_PROBED = 20  # text files of one folder that have content, before it is given up
# Looking for one photo's labels must not read a whole training set's.
MAX_NEARBY_BYTES = 64 << 20
_MAX_NEARBY_FILES = 20


@dataclass(frozen=True)
class Source:
    """One file, or the files of one folder that each speak of a photo or a class."""

    format: str
    content: Content
    path: Path
    files: list[Path]
    root: Path | None = None  # the folder that was opened, where this lies in one
    names: Path | None = None  # the data.yaml that led here
    photos: Collection[Path] = ()  # where there are any, it is read for these photos only

    @property
    def holds_labels(self) -> bool:
        return self.content is Content.LABELS


@dataclass
class Inventory:
    sources: list[Source] = field(default_factory=list)
    photos: list[Path] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # files of the right suffixes that no format claims
    datasets: list[DataYaml] = field(default_factory=list)  # those that were opened

    @property
    def label_sources(self) -> list[Source]:
        return [source for source in self.sources if source.holds_labels]

    @property
    def detection_sources(self) -> list[Source]:
        return [source for source in self.sources if not source.holds_labels]

    def add_folder(self, root: Path, problems: list[InputError] | None) -> None:
        for folder, files in walk(root, problems):
            self.add_files(folder, files, problems, root)

    def add_files(
        self, folder: Path, files: list[Path], problems: list[InputError] | None, root: Path | None = None
    ) -> None:
        """Add what some files of one folder hold."""
        groups: dict[tuple[str, Content] | None, list[Path]] = {}
        for file in files:
            if is_image(file):
                self.photos.append(file)
            elif (suffix := file.suffix.lower()) in SUFFIXES and suffix != ".txt" and not _is_beside_instances(file):
                with tolerating(problems):
                    groups.setdefault(format_of(file), []).append(file)
        if (texts := row_files(files)) and "imagesets" not in (folder.name.lower(), folder.parent.name.lower()):
            found = _format_of_rows(texts)
            if found is None and _is_yolo_folder(folder, files):
                found = "YOLO", Content.LABELS  # whose reader places any fault, so that none passes for no objects
            groups.setdefault(found, []).extend(texts)
        self.passed_over += groups.pop(None, [])
        for found, members in groups.items():
            assert found
            if FORMATS[found[0]].read_folder or found[0] == "VOC results":
                self.sources.append(Source(*found, folder, members, root))
            else:
                self.sources += [Source(*found, file, [file], root) for file in members]

    def add_yaml(self, path: Path, problems: list[InputError] | None) -> None:
        """Add the photos and the labels of the splits that a data.yaml names."""
        self.datasets.append(dataset := read_data_yaml(path, problems))
        photos = list(dict.fromkeys(photo for split in dataset.splits.values() for photo in split.photos))
        self.photos += photos
        if sources := _yolo_sources(dataset, photos, problems):
            self.sources += sources
            # An earlier release saved its edits as a COCO copy near the photos.
            homes = dict.fromkeys(
                [path.parent, *(up for photo in photos for up in (photo.parent, photo.parent.parent))]
            )
            copies = (file for home in homes for file in _saved_copies(home))
            self.sources += [Source("COCO", Content.LABELS, file, [file], photos=photos) for file in copies]
            return
        # Its paths lead nowhere, or to labels of another format. Only what lies in its own layout is then its own.
        (nearby := Inventory()).add_folder(path.parent, [])
        for source in nearby.label_sources:
            if photos or path.parent in dataset_folders(source.files[0].parent):
                self.sources.append(replace(source, names=path, photos=photos))


def format_of(file: Path) -> tuple[str, Content] | None:
    return read_in_subprocess(recognise, file) if file.suffix.lower() == ".json" else recognise(file)


def unknown_format(path: Path, content: Content) -> InputError:
    advice = " Save the sheet as CSV." * (path.suffix.lower() in (".xlsx", ".xls", ".ods"))
    return InputError(f"{path}: found no {content.value} in a format that detviz reads: {READABLE[content]}.{advice}")


def _is_beside_instances(file: Path) -> bool:
    """COCO's own download also holds key points and stuff, for the same photos as its instances."""
    kind = next((kind for kind in ("person_keypoints_", "stuff_") if file.name.startswith(kind)), None)
    return bool(kind) and os.path.isfile(file.with_name(file.name.replace(kind or "", "instances_", 1)))  # noqa: PTH113


def _is_yolo_folder(folder: Path, files: list[Path]) -> bool:
    is_named_so = "labels" in (part.lower() for part in folder.parts[-2:])
    return is_named_so or (any(map(is_names_file, files)) and _are_namesakes(files))


def _are_namesakes(files: list[Path]) -> bool:
    photos = NameIndex(file.name for file in files if is_image(file))
    return any(photos.find(file.stem, is_stem=True) for file in row_files(files))


def _format_of_rows(files: list[Path]) -> tuple[str, Content] | None:
    """That of the first file that a format claims."""
    probed = 0
    for file in files:
        with tolerating([]):
            if found := recognise(file):
                return found
            probed += bool(Probe(file).lines)
        if probed > _MOST_PROBED:
            break
    return None


def row_files(files: Iterable[Path]) -> list[Path]:
    """The text files that may hold boxes, without the ones that datasets keep beside them."""
    texts = (file for file in files if file.suffix.lower() == ".txt" and not is_names_file(file))
    return [file for file in texts if not _may_be_other_text(file) or _starts_like_a_box(file)]


def _may_be_other_text(file: Path) -> bool:
    stem = file.stem.lower()
    return file.name.lower().startswith(_OTHER_TEXTS) or stem.endswith(split_named_in(stem) or "/")


def _starts_like_a_box(file: Path) -> bool:
    """test.txt may list a split, or label test.jpg."""
    try:
        lines = Probe(file).lines
        is_list = not lines or is_image(Path(lines[0]))
        is_broken_row = not is_list and len(lines[0].split()) > 1 and lines[0][0].isdecimal()
        return not is_list and bool(is_broken_row or row_numbers(lines[0]) or recognise(file))
    except InputError:
        return not file.name.lower().startswith(_OTHER_TEXTS)


def _yolo_sources(dataset: DataYaml, photos: list[Path], problems: list[InputError] | None) -> list[Source]:
    """A source for each folder of label files."""
    photos_of, files_of = dict[Path, list[Path]](), dict[Path, list[Path]]()
    folder_of = {folder: label_folder_of(folder) for folder in {photo.parent for photo in photos}}
    for photo in photos:
        photos_of.setdefault(folder_of[photo.parent], []).append(photo)
    for split in dataset.splits.values():
        for top in filter(os.path.isdir, split.label_folders):
            files_of |= {folder: row_files(files) for folder, files in walk(top, problems)}
    for folder in filter(os.path.isdir, photos_of.keys() - files_of.keys()):
        with tolerating(problems):
            listed = NameIndex(photo.name for photo in photos_of[folder])
            files_of[folder] = [file for file in row_files(list_folder(folder)[0]) if listed.find(file.stem, True)]
    if not photos:
        for file in dict.fromkeys(file for split in dataset.splits.values() for file in split.label_files):
            files_of.setdefault(file.parent, []).extend([file] * os.path.isfile(file))  # noqa: PTH113
    sources = []
    for folder, files in sorted(files_of.items()):
        if files:
            found = _format_of_rows(files)
            format = found[0] if found and FORMATS[found[0]].read_folder else "YOLO"
            own = photos_of.get(folder, ())
            sources.append(Source(format, Content.LABELS, folder, files, dataset.path.parent, dataset.path, own))
    return sources


def shared_files(files: list[Path], stems: Collection[str], photo_folder: Path) -> list[Path]:
    """Those of a folder's files that may label many photos at once, and are few and small enough to look into."""
    others = [file for file in files if file.suffix.lower() in (".json", ".xml", ".csv") and file.stem not in stems]
    copies = [file for file in others if file.stem.lower().startswith("labels") or "-edited" in file.stem]
    if of_this_split := [file for file in others if photo_folder.name.lower() in file.stem.lower()]:
        others = of_this_split
    elif len(others) > _MAX_NEARBY_FILES:
        others = [file for file in others if "annotations" in file.stem.lower()]
    others = list(dict.fromkeys([*others, *copies[:_MAX_NEARBY_FILES]]))
    return [file for file in others if os.path.isfile(file) and file.stat().st_size <= MAX_NEARBY_BYTES]  # noqa: PTH113


def _saved_copies(folder: Path) -> list[Path]:
    copies = []
    with tolerating([]):
        for file in shared_files([file for file in list_folder(folder)[0] if file.suffix == ".json"], (), Path("-")):
            copies += [file] * is_saved_copy(file)
    return copies


def is_saved_copy(file: Path) -> bool:
    """Whether these are COCO labels that detviz wrote."""
    with tolerating([]):
        return "detviz" in Probe(file).members and format_of(file) == ("COCO", Content.LABELS)
    return False
