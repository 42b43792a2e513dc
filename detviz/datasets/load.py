"""Opening labels and detections in any supported format."""

from collections.abc import Iterable, Mapping

from detviz.datasets.detections import read_detections
from detviz.datasets.files import PathLike, absolute
from detviz.datasets.label_files import read_labels
from detviz.datasets.photos import given_photos
from detviz.datasets.reading import ClassList, ImageIds, Pixels, Reading
from detviz.datasets.tables import Labels, Results


def load_labels(
    path: PathLike,
    images: PathLike | Iterable[PathLike] | None = None,
    box_format: str | None = None,
    classes: ClassList | None = None,
    *,
    label_pixels: Pixels | None = None,
    prefer: PathLike | Iterable[PathLike] = (),
) -> Labels:
    """Read a label file, a folder of them, a data.yaml or a dataset's root.

    `images` is where the photos are, if not in the usual places. `box_format` and `classes` (a names file or a
    list) describe only files that do not say for themselves. `label_pixels` is whether the boxes were drawn on the
    upright photo or on its stored pixels. `prefer` names the source that wins where two label one photo differently.
    """
    preferred = prefer if isinstance(prefer, Iterable) and not isinstance(prefer, str) else [prefer]
    reading = Reading(box_format, classes=classes, label_pixels=label_pixels, prefer=tuple(map(absolute, preferred)))
    return read_labels(absolute(path), given_photos(images), reading)


def load_detections(
    path: PathLike,
    labels: Labels,
    box_format: str | None = None,
    classes: ClassList | None = None,
    class_mapping: Mapping[str, str | None] | None = None,
    *,
    first_class_id: int | None = None,
    detection_pixels: Pixels | None = None,
    image_ids: ImageIds | None = None,
    split: str | None = None,
    as_is: bool = False,
) -> Results:
    """Read a detections file or a folder of text rows, numbered like `labels`.

    `class_mapping` overrides the match by name: the file's class → a labelled class, or None to leave it out.
    The keywords after it answer the questions that an InputError asks, and are named like the command's options.
    """
    reading = Reading(
        detection_box_format=box_format,
        classes=classes,
        first_class_id=first_class_id,
        detection_pixels=detection_pixels,
        image_ids=image_ids,
        split=split,
        as_is=as_is,
    )
    return read_detections(absolute(path), labels, reading, class_mapping, keeps_numbers=bool(class_mapping))
