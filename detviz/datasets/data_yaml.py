"""Which photos a YOLO dataset's data.yaml puts in each split."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from detviz.datasets.files import MAX_FOLDER_DEPTH, absolute, read_text, walk
from detviz.datasets.images import is_image
from detviz.datasets.names import read_yaml
from detviz.datasets.notes import counted, listed
from detviz.datasets.photos import PHOTO_FOLDERS, counterpart_folders
from detviz.errors import InputError

_SPLIT_OF_KEY = {
    "train": "train",
    "val": "val",
    "validation": "val",
    "valid": "val",
    "test": "test",
    "minival": "minival",
    "trainval": "trainval",
}


@dataclass
class Split:
    photos: list[Path] = field(default_factory=list)
    # Where the photos are absent, their label files still tell the split.
    label_files: list[Path] = field(default_factory=list)
    label_folders: list[Path] = field(default_factory=list)


@dataclass
class DataYaml:
    path: Path
    splits: dict[str, Split]
    notes: list[str]
    lost: list[str]  # the splits that it states and that were not found


def label_folder_of(photo_folder: Path) -> Path:
    """As Ultralytics has it: the last `images` in the path becomes `labels`. Else the labels lie with the photos."""
    parts = photo_folder.parts
    depth = next((depth for depth in range(len(parts))[::-1] if parts[depth] == "images"), None)
    twins = [] if depth is None else [Path(*parts[:depth], "labels", *parts[depth + 1 :])]
    twins += counterpart_folders(photo_folder, PHOTO_FOLDERS, ["labels"])
    existing = [twin for twin in twins if _is_folder(twin)]
    if not existing and depth is not None and _is_folder(Path(*parts[:depth], "labels")):
        return twins[0]
    return next(iter(existing), photo_folder)


def read_data_yaml(path: Path, problems: list[InputError] | None) -> DataYaml:
    content = read_yaml(path)
    if "names" not in content and "nc" not in content:
        raise InputError(f"{path}: not a YOLO dataset file: it has neither 'names' nor 'nc'.")
    base = content["path"] if isinstance(content.get("path"), str) else ""
    dataset = DataYaml(path, {}, [], [])
    for key, name in _SPLIT_OF_KEY.items():
        entries = content.get(key) if isinstance(content.get(key), list) else [content.get(key)]
        for entry in entries or ():
            if not isinstance(entry, str) or entry in ("", "null", "~"):
                continue
            if (place := _stated_place(path.parent, base, entry)) is None:
                dataset.lost.append(name)
                dataset.notes.append(f"Did not find {entry}, which {path.name} gives as {key}.")
            elif os.path.isfile(place):  # noqa: PTH113 (never raises)
                _add_list(dataset, dataset.splits.setdefault(name, Split()), place, base)
            else:
                split = dataset.splits.setdefault(name, Split())
                if _is_folder(place):
                    split.photos += [file for _, files in walk(place, problems) for file in files if is_image(file)]
                split.label_folders.append(label_folder_of(place))
    return dataset


def listed_photos(path: Path, base: str = "") -> list[Path]:
    """The photos that a text file lists, a path on each line, whether or not they are there."""
    photos, folders = [], dict[str, Path]()
    for line in read_text(path).splitlines():
        folder, _, name = line.strip().strip('"').replace("\\", "/").rpartition("/")
        if is_image(Path(name)):
            if folder not in folders:
                found = _stated_place(path.parent, "", folder or ".", 1) or _stated_place(
                    path.parent.parent, base, folder
                )
                folders[folder] = found or absolute(path.parent / folder.lstrip("/"))
            photos.append(folders[folder] / name)
    return photos


def _add_list(dataset: DataYaml, split: Split, path: Path, base: str) -> None:
    photos = listed_photos(path, base)
    if not photos:
        raise InputError(f"{path}: {dataset.path.name} gives it as a split, but it lists no photos.")
    absent = dict.fromkeys(photo for photo in photos if not os.path.isfile(photo))  # noqa: PTH113
    split.photos += [photo for photo in photos if photo not in absent]
    folders = {folder: label_folder_of(folder) for folder in {photo.parent for photo in absent}}
    split.label_files += [folders[photo.parent] / f"{photo.stem}.txt" for photo in absent]
    if absent and split.photos:
        names = listed(photo.name for photo in absent)
        dataset.notes.append(f"Did not find {counted(len(absent), 'photo')} that {path.name} lists: {names}.")


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (unlike Path.is_dir, it never raises)


def _stated_place(home: Path, base: str, entry: str, shortest: int = 2) -> Path | None:
    """A folder or a list of photos. Paths are often from another machine, so the longest ending that exists counts."""
    entry = entry.rstrip("\\/") or "/"
    is_whole = bool(re.match(r"[\\/]|\w:", entry)) or not base
    parts = re.split(r"[\\/]+", entry if is_whole else f"{base}/{entry}")
    own = min(shortest, len(re.findall(r"[^\\/]+", entry)))
    places = []
    if not parts[0] and not (entry if is_whole else base).startswith(("//", "\\\\")):
        places.append(Path("/", *parts))
    elif re.fullmatch(r"\w:", parts[0]) and os.name == "nt":
        places.append(Path(parts[0] + "/", *parts[1:]))
    for start in range(len(parts) - own + 1)[-MAX_FOLDER_DEPTH:]:
        places.append(home.joinpath(*parts[start:]))
        if not is_whole and start < len(parts) - len(re.split(r"[\\/]+", entry)):
            # Ultralytics looks for a relative `path` in a folder of datasets.
            places += [folder.joinpath(*parts[start:]) for folder in (home / "datasets", home.parent / "datasets")]
            places.append(home.parent.joinpath(*parts[start:]))
    # A folder above the dataset would bring in everything around it.
    usable = [place for place in map(absolute, places) if place not in home.parents and _holds_data(place)]
    if is_whole and entry.startswith(".."):  # Roboflow's ../valid/images means the dataset's own
        usable.sort(key=lambda place: not place.is_relative_to(home))
    return next(iter(usable), None)


def _holds_data(place: Path) -> bool:
    if "\0" in str(place):
        return False
    if place.suffix.lower() == ".txt":
        return os.path.isfile(place)  # noqa: PTH113
    return _is_folder(place) or _is_folder(label_folder_of(place))
