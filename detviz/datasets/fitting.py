"""Fitting labels to their photos: which photo each image is, and which pixels its boxes were drawn on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.box_formats import overhangs
from detviz.datasets.files import tolerating
from detviz.datasets.notes import counted, listed
from detviz.datasets.orientation import stored_sizes, to_upright
from detviz.datasets.photo_names import PhotoName, folders_of, likeness, stem_of
from detviz.datasets.photos import PhotoFinder
from detviz.datasets.reading import Pixels
from detviz.datasets.tables import NOMINAL_SIDE, Labels
from detviz.errors import InputError

EXIF_ADVICE = "If their boxes lie beside the objects, give --label-pixels"


def with_photos(labels: Labels, finder: PhotoFinder, stems: Sequence[str] = ()) -> Labels:
    """Give each image its photo's path. No photo goes to two images.

    `stems` are the label files' own names, for formats with a file for each photo. They are tried first: a file's
    name outlives a renaming, and the name written in it does not.
    """
    folders = folders_of(image.name for image in labels.images)
    claims: dict[Path, list[tuple[int, str, bool]]] = {}
    for number, image in enumerate(labels.images):
        tries = [(image.name, False)]
        if stems and (image.name == stems[number] or stem_of(image.name) != stems[number]):
            tries.insert(0, (stems[number], True))
        for name, is_stem in tries:
            if found := finder.find(name, is_stem, folders):
                claims.setdefault(found[0], []).append((number, name, is_stem))
                break

    paths, repeated = dict[int, Path](), []
    for path, rivals in claims.items():
        if len(rivals) > 1:
            own = PhotoName.of(str(path))
            fits = [(is_stem, likeness(PhotoName.of(name), own, is_stem)) for _, name, is_stem in rivals]
            rivals = [rival for rival, fit in zip(rivals, fits, strict=True) if fit == max(fits)]
        if len({name for _, name, _ in rivals}) == 1:  # else nothing tells which of them it is
            paths[rivals[0][0]] = path
            repeated += [path.name] * (len(rivals) > 1)

    images = []
    for number, image in enumerate(labels.images):
        name, photo = image.name, paths.get(number)
        if stems and photo and (name == stems[number] or stem_of(name) != stem_of(photo.name)):
            name = photo.name
        elif stems and not photo and stems[number] not in (stem_of(name), PhotoName.of(name).whole):
            name = stems[number]
        images.append(image if photo is None and name is image.name else replace(image, name=name, path=photo))

    notes = []
    if paths and (missing := [image.name for image in images if image.path is None]):
        notes.append(f"Did not find {counted(len(missing), 'labelled photo')}: {listed(missing)}.")
    if repeated:
        notes.append(
            f"The labels list {counted(len(repeated), 'photo')} more than once: {listed(repeated)}. "
            "The first entry has the photo, and the others count as absent photos."
        )
    return replace(labels, images=tuple(images)).noting(*notes)


def in_upright_pixels(labels: Labels, finder: PhotoFinder, pixels: Pixels | None) -> Labels:
    """Give each image its photo's real size, and move its boxes from the file's space to the upright photo."""
    images, stated, unreadable = list(labels.images), labels.sizes, list[InputError]()
    for number, image in enumerate(images):
        if image.path:
            with tolerating(unreadable):
                width, height, orientation = finder.listings.header(image.path)
                if (width, height, orientation) != (image.width, image.height, 1):
                    images[number] = replace(image, width=width, height=height, orientation=orientation)
    labels = replace(labels, images=tuple(images))
    sizes, orientations = labels.sizes, np.array([image.orientation for image in images], np.intp)
    in_fractions = np.array([image.in_fractions for image in images], bool)

    is_stored, is_assumed = _drawn_on_stored_pixels(labels, stated, orientations, in_fractions, pixels)
    turns, boxes, rows = np.where(is_stored, orientations, 1), labels.boxes, labels.image_index
    if in_fractions.any():
        scales = np.where(in_fractions[:, None], np.where(sizes, stored_sizes(sizes, turns), NOMINAL_SIDE), 1)
        boxes = boxes * np.tile(scales, 2)[rows]
        labels = replace(labels, boxes=boxes, areas=None)  # type: ignore[arg-type]
    if is_stored.any():
        turned = (replace(image, turned=turn) for image, turn in zip(images, turns.tolist(), strict=True))
        labels = replace(labels, images=tuple(turned), boxes=to_upright(boxes, turns[rows], sizes[rows]))

    notes = []
    if unreadable:
        notes.append(f"Could not read {counted(len(unreadable), 'labelled photo')}. {unreadable[0]}")
    if count := int(is_stored.sum()):
        advice = "" if pixels else f" {EXIF_ADVICE} upright."
        notes.append(f"Turned the boxes of {counted(count, 'photo')} labelled before EXIF rotation.{advice}")
    if count := int(is_assumed.sum()):
        notes.append(
            f"Took the labels of {counted(count, 'photo')} with EXIF rotation as upright. {EXIF_ADVICE} stored."
        )
    differs = stated.all(axis=1) & (stated != sizes).any(axis=1) & (stated != stored_sizes(sizes, orientations)).any(1)
    if differs.any():
        examples = [
            "{} is {:.0f}×{:.0f}, not {:.0f}×{:.0f}".format(images[number].name, *sizes[number], *stated[number])
            for number in np.flatnonzero(differs)
        ]
        notes.append(
            f"The labels state another size for {counted(len(examples), 'photo')} ({listed(examples, 2)}). "
            "Their boxes are taken as they stand."
        )
    if count := int(labels.unscaled.sum()):
        side = NOMINAL_SIDE
        notes.append(f"Without {counted(count, 'photo')}, the size is unknown and taken as {side}×{side}.")
    return labels.noting(*notes)


def _drawn_on_stored_pixels(
    labels: Labels, stated: np.ndarray, orientations: np.ndarray, in_fractions: np.ndarray, pixels: Pixels | None
) -> tuple[np.ndarray, np.ndarray]:
    """Per image: whether they were, and whether they are taken as upright with nothing to show it."""
    has_turn, none = orientations > 1, np.zeros(len(orientations), bool)
    if pixels or not has_turn.any():
        return has_turn & (pixels == "stored"), none
    sizes = labels.sizes
    other = stored_sizes(sizes, orientations)
    tells = (sizes != other).any(axis=1)
    says_stored, says_upright = (tells & (stated == size).all(axis=1) for size in (other, sizes))

    def leaves(size: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero((tells & ~in_fractions)[labels.image_index])
        images = labels.image_index[rows]
        return np.isin(np.arange(len(sizes)), images[overhangs(labels.boxes[rows] / np.tile(size[images], 2), 0.02)])

    # Some tools state the stored size and draw upright, so boxes that fit only one way outrank the size.
    leaves_upright, leaves_stored = leaves(sizes), leaves(other)
    fits_stored, fits_upright = leaves_upright & ~leaves_stored & ~says_upright, leaves_stored & ~leaves_upright
    against = (fits_upright & ~says_upright).sum() - fits_stored.sum()
    # One tool wrote the file, so what some photos show goes for those that show nothing, such as half turns.
    is_usual = against < 0 or (against == 0 and says_stored.any() and not says_upright.any())
    is_stored = has_turn & ~fits_upright & ~says_upright & (fits_stored | is_usual | says_stored & (against <= 0))
    is_shown = fits_upright.any() or says_upright.any()
    has_boxes = np.isin(np.arange(len(sizes)), labels.image_index)
    return is_stored, none if is_shown else has_turn & ~is_stored & has_boxes
