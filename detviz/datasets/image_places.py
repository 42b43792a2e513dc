"""Finding the labelled image that a detections file means."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from detviz.datasets.formats.base import RawDetections
from detviz.datasets.notes import listed
from detviz.datasets.photo_names import NameIndex, PhotoName, folders_of, likeness, stem_of
from detviz.datasets.reading import Reading
from detviz.datasets.tables import FileId, ImageEntry, Labels
from detviz.errors import InputError


class SeveralFit(InputError):
    """A name or an id fits several labelled images."""


def place_images(raw: RawDetections, labels: Labels, reading: Reading) -> np.ndarray:
    """For each of the file's images, its number in the labels, or -1."""
    members = np.arange(len(labels.images)) if reading.split is None else labels.split_images(reading.split)
    images = [labels.images[member] for member in members.tolist()]
    places = None
    if raw.image_names is not None and not (reading.image_ids and raw.image_ids):
        places = _by_name(raw.image_names, images, raw, raw.names_are_stems)
    # Names outrank ids, unless the labels have none.
    has_no_names = all(image.name == str(image.id) for image in images)
    if raw.image_ids is not None and (places is None or (has_no_names and (places < 0).all())):
        places = _by_id(raw.image_ids, images, raw, reading.image_ids)
    assert places is not None
    if (len(raw.image_index) or (raw.lists_images and len(places))) and (places < 0).all():
        raise InputError(f"{raw.source}: none of its images ({listed(names_of(raw), 3)}) is in the labels.")
    return np.append(members, -1)[places].astype(np.int32)


def names_of(raw: RawDetections) -> Sequence[object]:
    return raw.image_names or raw.image_ids or ()


def _by_name(names: Sequence[str], images: Sequence[ImageEntry], raw: RawDetections, are_stems: bool) -> np.ndarray:
    index = NameIndex(str(image.path or image.name) for image in images)
    stated: dict[str, list[int]] = {}
    for place, image in enumerate(images):
        stated.setdefault(image.name, []).append(place)
    places, folders = np.full(len(names), -1, np.int32), folders_of(names)
    for number, name in enumerate(names):
        found = stated.get(name, [])
        if len(found) != 1 or are_stems:
            found = index.find(name, are_stems, folders) or found
        if len(found) > 1:
            raise SeveralFit(
                f"{raw.source}: {name} could be any of {len(found)} labelled photos. Load one split's labels."
            )
        places[number] = found[0] if found else -1

    # train/1.jpg and val/1.jpg must not both be scored against the one labelled 1.jpg.
    for place in np.flatnonzero(np.bincount(places[places >= 0]) > 1).tolist():
        rivals = np.flatnonzero(places == place)
        fits = [likeness(PhotoName.of(names[rival]), index.names[place], are_stems) for rival in rivals.tolist()]
        is_best = np.array([fit == max(fits) for fit in fits])
        if len({names[rival] for rival in rivals[is_best].tolist()}) != 1:
            own = listed(names[rival] for rival in rivals.tolist())
            raise InputError(f"{raw.source}: {own} could each be the labelled {images[place].name}.")
        places[rivals[~is_best]] = -1
    if (places < 0).all() and all(name.isdecimal() and len(name) < 19 for name in names):
        return _by_id([int(name) for name in names], images, raw, "names")  # spreadsheets drop leading zeros
    return places


def _by_id(ids: Sequence[FileId], images: Sequence[ImageEntry], raw: RawDetections, meaning: str | None) -> np.ndarray:
    """By the labels' own ids where they have any; otherwise an id is the photo's name, or the number in it."""
    keys: list[FileId | None] = [image.id for image in images]
    if meaning in ("from-0", "from-1"):
        keys = list(range(first := int(meaning[-1]), first + len(images)))
    elif meaning == "names" or all(key is None for key in keys):
        stems = (stem_of(image.name) for image in images)
        keys = [int(stem) if stem.isdecimal() and len(stem) < 19 else None for stem in stems]
    own = {key: place for place, key in enumerate(keys) if key is not None}
    if len(own) < len(keys) - keys.count(None):
        counts = Counter(keys)
        if repeated := [value for value in ids if counts[value] > 1]:
            raise SeveralFit(
                f"{raw.source}: several labelled photos have the image_id {repeated[0]}. Load one split's labels."
            )
    places = np.array([own.get(value, -1) for value in ids], np.int32)
    if named := [number for number, value in enumerate(ids) if isinstance(value, str) and places[number] < 0]:
        places[named] = _by_name([str(ids[number]) for number in named], images, raw, are_stems=True)
    if meaning is None and (places < 0).any() and (places >= 0).any():
        for shift in -1, 1:
            if all(isinstance(value, int) and value + shift in own for value in ids):
                raise InputError(
                    f"{raw.source}: image_id {listed(value for value in ids if value not in own)} is not in the "
                    "labels, and the ids look shifted by one. Say what they count with --image-ids."
                )
    return places
