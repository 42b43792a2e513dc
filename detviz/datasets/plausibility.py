"""Stopping to ask where another reading of the files would score far higher. A poor model passes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np

from detviz.datasets.box_formats import BOX_FORMATS, are_fractions
from detviz.datasets.files import list_folder, tolerating
from detviz.datasets.formats.base import RawDetections
from detviz.datasets.image_places import SeveralFit
from detviz.datasets.label_files import read_labels
from detviz.datasets.orientation import stored_sizes, to_stored, to_upright
from detviz.datasets.placing import Placement, Sample
from detviz.datasets.reading import Alternative, Ambiguous, Pixels, Reading, ask_box_format
from detviz.datasets.sources import MAX_NEARBY_BYTES
from detviz.datasets.split_names import split_named_in
from detviz.datasets.tables import Labels
from detviz.errors import InputError

_GOOD_FIT = 0.5  # above it, no other reading is tried that would take another look at the files
_AS_IS = Alternative.of("Take the files as they are", as_is=True)
_IMAGE_IDS = {
    "names": "An image_id is the number in the photo's name",
    "from-0": "An image_id counts the photos from 0",
    "from-1": "An image_id counts the photos from 1",
}


def _is_far_better(fit: float, present: float, sample: Sample) -> bool:
    return fit > 1.5 * present + 0.08 and (fit - present) * len(sample.rows) > 0.6


def _evidence(sample: Sample, other: Sample | None = None, boxes: np.ndarray | None = None) -> str:
    other = other or sample
    now, then = (
        each.nearest(own)[0] >= 0.5
        for each, own in ((sample, sample.boxes()), (other, other.boxes() if boxes is None else boxes))
    )
    if then.mean() > 1.3 * now.mean():
        return f"{then.mean():.0%} of the best detections would lie on an object, and now {now.mean():.0%} do."
    return "the best detections would lie far more closely on the objects."


def place_or_ask(raw: RawDetections, labels: Labels, reading: Reading) -> Placement:
    """Where the file's images cannot be found in the labels as they stand, ask about the ways in which they can."""
    try:
        return Placement.of(raw, labels, reading)
    except InputError as fault:
        is_tied = isinstance(fault, SeveralFit)
        others = sorted(_other_placements(raw, labels, reading), key=lambda pair: -_fit(pair[1]))
        choices = [choice for choice, other in others if _fit(other) > 0.25 or (is_tied and "split" in choice.changes)]
        if not choices:
            raise
        cause = str(fault).removeprefix(f"{raw.source}: ").partition(". ")[0].rstrip(".") + "."
        raise Ambiguous(raw.source, "Which photos are the detections of?", cause, choices) from fault


def _fit(placement: Placement) -> float:
    raw = placement.raw
    if raw.numbers.shape[1] == 4:
        return placement.best.fit()
    with tolerating([]):
        return placement.with_raw(
            raw.settled(placement.reading.detection_box_format, placement.sizes, placement.best.fit_of)
        ).best.fit()
    return 0.0


def _other_placements(raw: RawDetections, labels: Labels, reading: Reading) -> Iterator[tuple[Alternative, Placement]]:
    choices = [
        Alternative.of(f"They are of the split {name}", split=name) for name in labels.splits if name != reading.split
    ]
    choices = choices if len(labels.splits) > 1 else []
    if raw.image_names is None and reading.image_ids is None:
        choices += [Alternative.of(title, image_ids=name) for name, title in _IMAGE_IDS.items()]
    for choice in choices:
        with tolerating([]):
            yield choice, Placement.of(raw, labels, choice.applied(reading))


def _placements_on_other_labels(placement: Placement) -> Iterator[tuple[Alternative, Placement]]:
    """Exports often number each split's photos from 0, so one split's detections fit another's labels by mistake."""
    for path in _sibling_splits(placement.labels):
        with tolerating([]):
            reading = replace(placement.reading, split=None)
            other = Placement.of(placement.raw, read_labels(path, (), reading), reading)
            yield Alternative.of(f"They are of the labels in {path.parent.name}/{path.name}", labels=path), other


def _sibling_splits(labels: Labels) -> list[Path]:
    source, file = labels.source, labels.images[0].label_file if labels.images else None
    part = next((each for each in (source, *source.parents[:2]) if split_named_in(each.name)), None) if source else None
    if not source or not part or not file or not file.path.is_relative_to(source):
        return []
    found = []
    with tolerating([]):
        pattern = part.name.lower().replace(split_named_in(part.name) or "", "")
        for sibling in (each for group in list_folder(part.parent) for each in group if each != part):
            if (name := split_named_in(sibling.name)) and sibling.name.lower().replace(name, "") == pattern:
                # Only where it has a file of the same name, so that a whole training set is not read in vain.
                twin = sibling / file.path.relative_to(part)
                if twin.is_file() and twin.stat().st_size <= MAX_NEARBY_BYTES:
                    found.append(sibling / source.relative_to(part))
    return found


def check_plausible(placement: Placement, is_format_given: bool) -> None:
    """Raise the question, if there is one."""
    if placement.reading.as_is or not len(placement.raw.scores):
        return
    present = placement.best.fit()
    if not is_format_given and not placement.raw.names_its_numbers:
        _check_box_format(placement, present)
    if (placement.orientations > 1).any():
        _check_turns(placement)
    if present < _GOOD_FIT and not placement.raw.lists_model_classes:
        _check_photos(placement, present)


def _check_box_format(placement: Placement, present: float) -> None:
    raw, sample = placement.raw, placement.best
    own, in_fractions = (
        BOX_FORMATS[raw.box_format],
        are_fractions(raw.numbers[sample.rows] if len(sample.rows) else raw.numbers),
    )
    others = {
        (each.layout, each.in_fractions): name
        for name, each in reversed(BOX_FORMATS.items())
        if each.in_fractions == in_fractions
    }
    others.pop((own.layout, own.in_fractions), None)
    fits = {name: sample.fit(sample.boxes(name)) for name in others.values()}
    better = sorted(
        (name for name in fits if _is_far_better(fits[name], present, sample)), key=lambda name: -fits[name]
    )
    better = [name for name in better if fits[name] > 0.7 * fits[better[0]]]
    if better:
        cause = f"read as {BOX_FORMATS[better[0]].title.lower().partition(':')[0].partition(', then')[0]}, "
        cause += _evidence(sample, boxes=sample.boxes(better[0]))
    elif in_fractions and not own.in_fractions and present == 0 and raw.numbers.any():
        cause, better = (
            "its boxes are fractions of the photo, where pixels belong.",
            sorted(fits, key=lambda name: "xywh" not in name),
        )
    else:
        return
    is_free = placement.reading.box_format is None and "text" not in placement.labels.format
    raise ask_box_format(raw.source, "detection", cause, [*better, raw.box_format], is_free)


def _check_turns(placement: Placement) -> None:
    """On the photos with an EXIF orientation alone, which may be few."""
    sample, reading = placement.sample(placement.orientations > 1), placement.reading
    present, both = sample.fit(), get_args(Pixels)
    of_labels = [reading.label_pixels] if reading.label_pixels else both
    of_detections = [reading.detection_pixels] if reading.detection_pixels else both
    better = []
    for labels, detections in product(of_labels, ["upright"] if placement.raw.lists_model_classes else of_detections):
        boxes = _as_if_labels_were(labels, sample, sample.boxes(pixels=detections))
        if _is_far_better(sample.fit(boxes), present, sample):
            title = f"The labels are on the {labels} pixels, and the detections on the {detections} ones"
            title = f"Labels and detections are on the {labels} pixels" if labels == detections else title
            changes = {"label_pixels": labels} | (
                {} if placement.raw.lists_model_classes else {"detection_pixels": detections}
            )
            better.append((Alternative.of(title, **changes), boxes))
    if better:
        cause = "some photos have an EXIF orientation. With one side's boxes turned by it, "
        choices = [*(choice for choice, _ in better), _AS_IS]
        question = Ambiguous(
            placement.raw.source, "Which way up are the boxes?", cause + _evidence(sample, boxes=better[0][1]), choices
        )
        question.photo = placement.labels.images[placement.places[np.bincount(sample.images).argmax()]].path
        raise question


def _as_if_labels_were(pixels: Pixels, sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """The boxes, moved so that they lie to the present labels as they would to labels read on these pixels."""
    placement, images = sample.placement, sample.images
    now, sizes = placement.label_turns[images], placement.sizes[images]
    then = placement.orientations[images] if pixels == "stored" else np.ones_like(now)
    in_fractions = np.array([placement.labels.images[place].in_fractions for place in placement.places[images]], bool)
    scales = np.where(in_fractions[:, None], stored_sizes(sizes, now) / stored_sizes(sizes, then), 1)
    return to_upright(to_stored(boxes, then, sizes) * np.tile(scales, 2), now, sizes)


def _check_photos(placement: Placement, present: float) -> None:
    others = [
        *_other_placements(placement.raw, placement.labels, placement.reading),
        *_placements_on_other_labels(placement),
    ]
    better = [
        pair
        for pair in others
        if len(pair[1].best.rows) >= 3 and _is_far_better(pair[1].best.fit(), present, pair[1].best)
    ]
    # A model may simply do better on one split, whose photos are then the same in both readings.
    better = [
        (choice, other)
        for choice, other in better
        if other.labels is not placement.labels or ((other.places >= 0) & (other.places != placement.places)).any()
    ]
    if better:
        better.sort(key=lambda pair: -pair[1].best.fit())
        cause = f"its detections seem to be of other photos. On those, {_evidence(placement.best, better[0][1].best)}"
        raise Ambiguous(
            placement.raw.source, "Which photos are the detections of?", cause, [*(c for c, _ in better), _AS_IS]
        )
