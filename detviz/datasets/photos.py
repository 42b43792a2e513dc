"""Finding the photos that a label file speaks of."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from detviz.datasets.files import PathLike, absolute, list_folder, tolerating
from detviz.datasets.images import ImageHeader, find_images, is_image, read_header
from detviz.datasets.photo_names import NameIndex, PhotoName
from detviz.datasets.split_names import split_named_in
from detviz.errors import InputError

PHOTO_FOLDERS = ("images", "jpegimages", "img", "imgs", "photos", "data", "image_2")
LABEL_FOLDERS = ("labels", "annotations", "labeltxt", "label_2")


def subfolders_named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The sub-folders with one of these lower-case names, in the names' order."""
    with tolerating([]):
        children = list_folder(folder)[1]
        return [child for name in names for child in children if child.name.lower() == name]
    return []


def counterpart_folders(folder: Path, own: Sequence[str], other: Sequence[str]) -> list[Path]:
    """`root/images/val` for `root/labels/val`, and the like."""
    for ancestor in [folder, *folder.parents[:3]]:
        if ancestor.name.lower() in own:
            return [twin / folder.relative_to(ancestor) for twin in subfolders_named(ancestor.parent, other)]
    return []


class Listings:
    """The photos of folders and their headers, each read once however many label files ask."""

    def __init__(self, given: Sequence[Path] = ()) -> None:
        self._photos: dict[Path | None, tuple[Sequence[Path], NameIndex]] = {None: (given, NameIndex(map(str, given)))}
        self._subfolders: dict[Path, list[Path]] = {}
        self._headers: dict[Path, ImageHeader] = {}

    def photos_in(self, folder: Path | None) -> tuple[Sequence[Path], NameIndex]:
        """For None, those that the user gave."""
        if folder is not None and folder not in self._photos:
            files, self._subfolders[folder] = list[Path](), []
            if "\0" not in str(folder):
                with tolerating([]):
                    files, self._subfolders[folder] = list_folder(folder)
            photos = [file for file in files if is_image(file)]
            self._photos[folder] = photos, NameIndex(map(str, photos))
        return self._photos[folder]

    def subfolders(self, folder: Path, names: Sequence[str]) -> list[Path]:
        self.photos_in(folder)
        return [child for name in names for child in self._subfolders[folder] if child.name.lower() == name]

    def header(self, photo: Path) -> ImageHeader:
        if photo not in self._headers:
            self._headers[photo] = read_header(photo)
        return self._headers[photo]


class PhotoFinder:
    """Looks for photos among those that the user gave, then in the usual places near the labels."""

    def __init__(self, source: Path, listings: Listings | None = None, known: Sequence[Path] = ()) -> None:
        """`known` are the photos that the dataset lists for these labels, if it does."""
        self.source, self.listings = source, listings or Listings()
        self._known = known, NameIndex(map(str, known))
        self._places: dict[str, list[Path | None]] = {}

    @cached_property
    def _folders(self) -> list[Path]:
        """Where datasets keep the photos of a label file or a folder of them, likeliest first."""
        source, below = self.source, self.listings.subfolders
        folder = source if source.is_dir() else source.parent
        folders = [folder, *counterpart_folders(folder, LABEL_FOLDERS, PHOTO_FOLDERS)]
        homes = [*below(folder, PHOTO_FOLDERS), *below(folder.parent, PHOTO_FOLDERS), folder.parent]
        if source != folder:  # instances_val2017.json → val2017
            stem = source.stem.lower()
            names = [stem, split_named_in(stem) or stem, *re.split(r"[_.-]", stem)[::-1]]
            folders += [split for home in [folder, *homes] for split in below(home, names)]
        return list(dict.fromkeys(folders + homes))

    def _places_for(self, name: str) -> list[Path | None]:
        inner = name.replace("\\", "/").rpartition("/")[0]
        if inner not in self._places:
            # A name such as \\host\share must not make the system call another machine.
            ways = [inner] if inner and not inner.startswith("//") else []
            # A path from another machine still tells its last folders.
            parts = [part for part in inner.split("/") if part not in ("", ".", "..") and ":" not in part]
            ways += ["/".join(parts[-count:]) for count in (3, 2, 1) if len(parts) >= count]
            stated = [absolute(folder / way) for way in ways for folder in self._folders]
            self._places[inner] = [None, *dict.fromkeys([*stated, *self._folders])]
        return self._places[inner]

    def find(self, name: str, is_stem: bool = False, other_folders: frozenset[str] = frozenset()) -> list[Path]:
        """The photo; or several of one folder that differ only in extension; or none. See `NameIndex.find`."""
        photos, index = self._known
        if found := index.find(name, is_stem):
            return [photos[number] for number in found]
        for folder in self._places_for(name):
            photos, index = self.listings.photos_in(folder)
            fits = [photos[number] for number in index.find(name, is_stem, other_folders)] if photos else []
            if len(fits) > 1 and len({photo.parent for photo in fits}) > 1:
                fits = self._nearest(fits)
            if fits and not (folder is None and self._lies_next_door(name, fits[0])):
                return fits
        return []

    def _nearest(self, photos: list[Path]) -> list[Path]:
        """Of namesakes in several folders, those whose folder is named like the labels' own."""
        own = {self.source.name.lower(), self.source.parent.name.lower()} - {*PHOTO_FOLDERS, *LABEL_FOLDERS}
        near = [photo for photo in photos if own & {photo.parent.name.lower(), photo.parent.parent.name.lower()}]
        return near if len({photo.parent for photo in near}) == 1 else []

    def _lies_next_door(self, name: str, photo: Path) -> bool:
        """Whether `cam2/1.jpg` is there beside the given `cam1/1.jpg`, which is then another photo."""
        folders = PhotoName.of(name).folders
        if not folders or folders[0] in (photo.parent.name.casefold(), *PHOTO_FOLDERS):
            return False
        siblings = self.listings.subfolders(photo.parent.parent, folders[:1])
        return any(os.path.isfile(sibling / photo.name) for sibling in siblings)  # noqa: PTH113 (never raises)


def given_photos(images: PathLike | Iterable[PathLike] | None) -> list[Path]:
    if images is None:
        return []
    photos = find_images(images)
    if not photos:
        raise InputError(f"{images}: holds no photos.")
    return photos
