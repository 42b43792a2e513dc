"""Saving an album's labels as COCO JSON, with everything that their COCO files held beside the boxes."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from detviz.datasets.apart import write_apart
from detviz.datasets.classes import match_classes
from detviz.datasets.coco import FORMAT_VERSION, plain_id
from detviz.datasets.coco_writer import json_name
from detviz.datasets.files import absolute, decode_json, read_bytes, tolerating, walk, write_atomically
from detviz.datasets.load import load_labels
from detviz.datasets.photos import PhotoFinder
from detviz.datasets.sources import Kind, kind_of
from detviz.datasets.tables import FileId, ImageEntry, Labels
from detviz.workspace.album import Album, Origin
from detviz.workspace.labelling.marks import Mark, Place, sheet_of

Json = dict[str, Any]
_BYTES_PER_BOX = 150
_OF_THE_SHAPE = ("segmentation", "keypoints", "num_keypoints")


@dataclass
class _Page:
    """What a file holds on one photo."""

    image: Json = field(default_factory=dict)
    annotations: list[tuple[Place, Json]] = field(default_factory=list)
    turned: bool = False

    def claim(self, mark: Mark) -> tuple[Json, bool]:
        """Take out the annotation that a mark began as, if any; and whether its numbers still hold."""
        for wanted in (mark.place, mark.was):
            for row, (place, annotation) in enumerate(self.annotations):
                if place == wanted:
                    del self.annotations[row]
                    return annotation, place[1] == mark.place[1] and not self.turned
        return {}, False


class _File:
    """A COCO file as it stands on disk, or else an empty one."""

    def __init__(self, path: Path | None, album: Album) -> None:
        self.content: Json = {"info": {"description": "Written by detviz"}, "images": [], "categories": []}
        self.pages: dict[Hashable, _Page] = {}
        if path is None or not path.is_file() or path.suffix.lower() != ".json" or kind_of(path) is not Kind.COCO:
            return
        labels, self.content = load_labels(path), decode_json(read_bytes(path), dict, path)
        images: dict[FileId | None, Json] = {plain_id(image["id"]): image for image in self.content["images"]}
        annotations: dict[FileId | None, list[Json]] = {}
        for annotation in self.content.get("annotations", ()):
            annotations.setdefault(plain_id(annotation["image_id"]), []).append(annotation)
        # Photos that were dropped from afar are not found from the file.
        opened = {(entry.name, entry.id): entry for entry in album.photos}
        for number, entry in enumerate(labels.images):
            entry = entry if entry.path else opened.get((entry.name, entry.id), entry)
            places = [mark.place for mark in sheet_of(labels, number)]
            image = images[entry.id]
            turned = entry.turned > 1 and image.get("width") != entry.width
            self.pages[entry.key] = _Page(image, [*zip(places, annotations.get(entry.id, ()), strict=True)], turned)


class _Ids:
    """Hands out the id that is asked for if it is free, and else one that no file has used."""

    def __init__(self, taken: Iterable[Any], used: Iterable[Any]) -> None:
        self._taken = set(taken)
        self._fresh = count(1 + max((each for each in (*self._taken, *used) if isinstance(each, int)), default=0))

    def take(self, wanted: Any) -> Any:
        chosen = next(self._fresh) if wanted is None or wanted in self._taken else wanted
        self._taken.add(chosen)
        return chosen


def save_album(album: Album, target: Path) -> int:
    """Write the labels of the open photos, and return how many photos had to be left out for want of a size.

    A COCO file that has some of these photos is updated: its other photos, and its boxes from other windows, stay.
    """
    assert album.labels is not None
    files = {target, *(origin.file for origin in set(album.origins.values()))}
    stored_bytes = 0
    for path in filter(None, files):
        with suppress(OSError):  # the saving itself says what is wrong with a file
            stored_bytes += path.stat().st_size
    write = partial(_save, replace(album, results=None), target)
    return write_apart(write, target, max(len(album.labels), stored_bytes // _BYTES_PER_BOX))


def _save(album: Album, target: Path) -> int:
    labels = album.labels
    assert labels is not None
    file_of = {key: origin.file for key, origin in album.origins.items()}

    @cache
    def read(path: Path | None) -> _File:
        with tolerating(None if path == target and target in file_of.values() else []):
            return _File(path, album)
        return _File(None, album)

    @cache
    def files_of(origin: Origin | None) -> list[_File]:
        """One drop may have brought several files, such as one for each split."""
        return [file for path in _json_files(origin) if (file := read(path)).pages] if origin else []

    updating = any(key in album.image_of for key in read(target).pages)
    old = read(target if updating else None)
    sources = [file for origin in dict.fromkeys(album.origins.values()) for file in files_of(origin)]
    unsaved = set(album.unsaved)
    images = {
        key: image
        for key, image in album.image_of.items()
        if not labels.unscaled[image] and (key in unsaved or key not in old.pages or file_of.get(key) != target)
    }
    content = dict(next((file for file in (old, *sources) if file.pages), old).content)
    categories = content["categories"] = list(content["categories"])
    category_of = dict(zip(labels.class_names, _category_ids(labels, categories), strict=True))
    rewritten = {plain_id(old.pages[key].image["id"]) for key in images if key in old.pages}
    entries = [image for image in old.content["images"] if plain_id(image["id"]) not in rewritten]
    annotations = [each for each in old.content.get("annotations", ()) if plain_id(each["image_id"]) not in rewritten]
    image_ids = _Ids((image["id"] for image in old.content["images"]), (entry.id for entry in labels.images))
    ids = _Ids(
        (each.get("id") for each in annotations),
        (each.get("id") for file in (old, *sources) for each in file.content.get("annotations", ())),
    )
    finder = PhotoFinder(target)
    for key, image in images.items():
        entry, there = labels.images[image], old.pages.get(key)
        pages = (file.pages[key] for file in files_of(album.origins.get(key)) if key in file.pages)
        page = next(pages, there or _Page())
        identity = there.image if there else {"id": image_ids.take(entry.id), "file_name": _name(entry, finder, target)}
        entries.append(page.image | identity | {"width": entry.width, "height": entry.height})
        written = [_annotation(mark, *page.claim(mark), category_of) for mark in album.sheet(key) or ()]
        if page is there and isinstance(key, Path) and key in album.drafts:
            seen = {mark.place for mark in album.drafts[key].saved or ()}
            written += [annotation for place, annotation in page.annotations if place not in seen]
        annotations += [each | {"id": ids.take(each.get("id")), "image_id": identity["id"]} for each in written]
    content |= {"detviz": {"version": FORMAT_VERSION}, "images": entries, "annotations": annotations}
    write_atomically(target, msgspec.json.encode(content))
    return int(labels.unscaled.sum())


def _json_files(origin: Origin) -> list[Path]:
    dropped = [absolute(path) for path in origin.dropped]
    within = (file for path in dropped if path.is_dir() for _, files in walk(path, []) for file in files)
    paths = dict.fromkeys([origin.file, *dropped, *within])
    return [path for path in paths if path and path.suffix.lower() == ".json"]


def _category_ids(labels: Labels, categories: list[Json]) -> Iterator[Any]:
    """Each class's id among a file's categories, which gain the ones they lack."""
    names = [str(category.get("name", category["id"])).strip() for category in categories]
    by_id = {plain_id(category["id"]): number for number, category in enumerate(categories)}
    ids = _Ids(by_id, labels.category_ids or ())
    for number, place in enumerate(match_classes(labels.class_names, names).targets.tolist()):
        name, wanted = labels.class_names[number], labels.category_ids[number] if labels.category_ids else None
        if wanted in by_id and name.removesuffix(f" (id {wanted})") == names[by_id[wanted]]:
            place = by_id[wanted]
        elif place < 0:
            categories.append({"id": ids.take(wanted), "name": name})
        yield categories[place]["id"]


def _name(entry: ImageEntry, finder: PhotoFinder, target: Path) -> str:
    """The photo's own name if that finds it from the file, and else the path to it."""
    name = entry.name
    if entry.path and finder.find(name) != entry.path:
        same_drive = entry.path.drive == target.drive
        name = Path(os.path.relpath(entry.path, target.parent) if same_drive else entry.path).as_posix()
    return json_name(name)


def _annotation(mark: Mark, earlier: Json, unmoved: bool, category_of: dict[str, Any]) -> Json:
    x1, y1, x2, y2 = mark.box
    annotation = {"id": None, "image_id": None, **earlier}
    if not unmoved:  # a mask would no longer be this box's
        annotation = {name: value for name, value in annotation.items() if name not in _OF_THE_SHAPE}
        annotation |= {"bbox": [x1, y1, round(x2 - x1, 10), round(y2 - y1, 10)], "area": mark.stated_area}
    name = mark.name
    if name not in category_of:  # a draft keeps its spelling when labels with another are opened
        name = list(category_of)[match_classes([name], list(category_of)).targets[0]]
    annotation |= {"category_id": category_of[name], "iscrowd": int(mark.crowd)}
    annotation.setdefault("area", mark.stated_area)
    if mark.difficult or "difficult" in annotation:
        annotation["difficult"] = int(mark.difficult)
    if mark.model_labelled:
        annotation["model_labelled"] = True
    return annotation
