"""Labels and detections for a set of photos, as parallel arrays.

Shapes: N boxes. Boxes are float64 `xyxy`, in pixels of the upright photo.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from detviz.datasets.reading import ClassList, Reading
from detviz.datasets.split_names import ALL, splits_meant
from detviz.errors import InputError
from detviz.ops.boxes import area
from detviz.ops.ordering import rising_order

FileId = int | str

# Where a file gives fractions of a photo that is absent, they are laid on a square of this side.
NOMINAL_SIDE = 1000
# The class of a crowd region in which no detection of any class is a false alarm.
IGNORED_REGION = "ignored region"


@dataclass(frozen=True, slots=True)
class LabelFile:
    """The file that a photo's labels came from, and so the one that edits go back to."""

    path: Path
    format: str
    classes: ClassList | None = None  # the names of its class numbers
    is_copy: bool = False  # detviz wrote it
    is_implied: bool = False  # it does not exist, which in YOLO means that the photo holds no objects
    is_standard: bool = True  # False if its boxes are not written as its format prescribes


@dataclass(frozen=True, slots=True)
class ImageEntry:
    """One photo that a label file speaks of."""

    name: str
    path: Path | None = None  # None where the photo was not found
    width: int = 0  # upright; 0 where unknown
    height: int = 0
    id: FileId | None = None  # as the file numbers it
    orientation: int = 1  # the photo's EXIF orientation
    turned: int = 1  # that orientation if the file's boxes are on the stored pixels, and so were turned; else 1
    in_fractions: bool = False  # the file gives its boxes as fractions of the photo
    label_file: LabelFile | None = None
    # LVIS looks for only some classes on each photo: those known to be absent, and those labelled in part.
    federated: tuple[frozenset[str], frozenset[str]] | None = None

    @property
    def key(self) -> Hashable:
        """The same for a photo in whatever list it stands."""
        return self.path or (self.name, self.id, self.label_file and self.label_file.path)


@dataclass(frozen=True, eq=False, kw_only=True)
class _BoxTable:
    image_index: np.ndarray  # N, into Labels.images
    boxes: np.ndarray  # N×4
    classes: np.ndarray  # N, into Labels.class_names
    notes: tuple[str, ...] = ()  # whatever was skipped or assumed, in plain sentences
    source: Path | None = None
    format: str = ""

    _COLUMNS: ClassVar[dict[str, type]] = {"image_index": np.int32, "boxes": np.float64, "classes": np.int32}

    def __post_init__(self) -> None:
        for name, dtype in self._COLUMNS.items():
            column: np.ndarray = np.ascontiguousarray(getattr(self, name), dtype=dtype)
            object.__setattr__(self, name, column.reshape(-1, 4) if name == "boxes" else column)
        if len({len(getattr(self, name)) for name in self._COLUMNS}) > 1:
            raise ValueError(f"the columns {', '.join(self._COLUMNS)} differ in length")

    def __len__(self) -> int:
        return len(self.image_index)

    @cached_property
    def _by_image(self) -> tuple[np.ndarray, np.ndarray]:
        order = rising_order(self.image_index)
        return order, np.concatenate([[0], np.cumsum(np.bincount(self.image_index))])

    def rows_of(self, image: int) -> np.ndarray:
        """The rows that lie on one image, in order."""
        order, starts = self._by_image
        return order[starts[image] : starts[image + 1]] if image + 1 < len(starts) else order[:0]

    def take(self, rows: np.ndarray, **changes: Any) -> Self:
        """Only these rows (numbers or a mask), on the same images."""
        return replace(self, **({name: getattr(self, name)[rows] for name in self._COLUMNS} | changes))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def _on_images(self, images: Sequence[int] | np.ndarray, /, **changes: Any) -> Self:
        rows = [self.rows_of(image) for image in images]
        renumbered = np.repeat(np.arange(len(rows)), [len(part) for part in rows])
        return self.take(np.concatenate([np.empty(0, np.intp), *rows]), image_index=renumbered, **changes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels(_BoxTable):
    """The true objects. `difficult`, `crowd` and `areas` may be left out."""

    images: tuple[ImageEntry, ...]
    class_names: tuple[str, ...]
    category_ids: tuple[FileId, ...] | None = None  # per class, where the file numbers its classes
    difficult: np.ndarray = None  # type: ignore[assignment]
    crowd: np.ndarray = None  # type: ignore[assignment]
    areas: np.ndarray = None  # type: ignore[assignment]  # COCO states the mask's area; otherwise the box's
    splits: Mapping[str, np.ndarray] = field(default_factory=dict)  # a split's name → its image numbers
    split_doubt: str = ""  # why the splits cannot be told, where the dataset contradicts itself

    _COLUMNS: ClassVar[dict[str, type]] = _BoxTable._COLUMNS | {"difficult": bool, "crowd": bool, "areas": np.float64}

    def __post_init__(self) -> None:
        boxes = np.asarray(self.boxes, np.float64).reshape(-1, 4)
        for name in "difficult", "crowd", "areas":
            if getattr(self, name) is None:
                object.__setattr__(self, name, area(boxes) if name == "areas" else np.zeros(len(boxes), bool))
        super().__post_init__()

    @cached_property
    def image_keys(self) -> list[Hashable]:
        return [entry.key for entry in self.images]

    @cached_property
    def image_of(self) -> dict[Hashable, int]:
        """An image's number, by its key."""
        return {key: image for image, key in enumerate(self.image_keys)}

    @cached_property
    def unscaled(self) -> np.ndarray:
        """Per image: whether its boxes lie on the nominal square rather than in pixels."""
        return np.array([image.in_fractions and not image.width for image in self.images], bool)

    @cached_property
    def is_federated(self) -> bool:
        return any(image.federated for image in self.images)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Per image: its upright width and height, or 0 where unknown."""
        return np.array([(image.width, image.height) for image in self.images], np.float64).reshape(-1, 2)

    def pairs_with(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of some boxes, given by their images, with each object of its image: the box's number and the row."""
        order, starts = self._by_image
        first, end = (starts[np.minimum(images + step, len(starts) - 1)] for step in (0, 1))
        boxes = np.repeat(np.arange(len(images)), end - first)
        return boxes, order[np.arange(len(boxes)) + (end - np.cumsum(end - first))[boxes]]

    @property
    def class_list(self) -> ClassList | None:
        """What named the classes, where the label files only number them."""
        return next((image.label_file.classes for image in self.images if image.label_file), None)

    @property
    def usual_protocol(self) -> str:
        """The rules that labels of this format are scored by, unless the user chooses."""
        return "voc" if "VOC" in self.format else "coco"

    def split_holding(self, images: np.ndarray) -> str | None:
        """The smallest split that holds all these image numbers, if there are any."""
        holding = [name for name, members in self.splits.items() if len(images) and np.isin(images, members).all()]
        return min(holding, key=lambda name: len(self.splits[name]), default=None)

    def split_images(self, name: str) -> np.ndarray:
        """The image numbers of a split. `val` also finds `valid` and `val2017`, and `all` is every image."""
        if name == ALL and name not in self.splits:
            return np.arange(len(self.images))
        if not (meant := splits_meant(name, self.splits)):
            known = ", ".join(self.splits) or "none"
            raise InputError(f"{self.source}: has no split {name!r}. Its splits are: {known}.")
        return np.unique(np.concatenate([self.splits[each] for each in meant]))

    def split(self, name: str) -> "Labels":
        """Only the images of one split, which is then the only split."""
        part = self.subset(self.split_images(name))
        return replace(part, splits={name: np.arange(len(part.images))}, split_doubt="")

    def subset(self, images: Sequence[int] | np.ndarray) -> "Labels":
        """Only these images, renumbered in the order given."""
        splits = {name: np.flatnonzero(np.isin(images, members)) for name, members in self.splits.items()}
        return self._on_images(
            images,
            images=tuple(self.images[image] for image in images),
            splits={name: members for name, members in splits.items() if len(members)},
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Results(_BoxTable):
    """Scored detections, with images and classes numbered as in one Labels."""

    scores: np.ndarray
    lacking_classes: tuple[int, ...] = ()  # labelled classes that the model cannot name: left out of its mAP
    class_mapping: Mapping[str, str | None] = field(default_factory=dict)  # the source's names → the labels'
    reading: Reading | None = None  # with all that was inferred filled in, to read the file again in the same way

    _COLUMNS: ClassVar[dict[str, type]] = _BoxTable._COLUMNS | {"scores": np.float64}

    def subset(self, images: Sequence[int] | np.ndarray) -> "Results":
        """The counterpart of `Labels.subset`."""
        return self._on_images(images)

    @classmethod
    def stack(cls, per_image: Iterable[tuple[int, ArrayLike, ArrayLike, ArrayLike]], **details: Any) -> "Results":
        """Join (image number, boxes, scores, classes) of many images."""
        images, boxes, scores, classes = zip((0, np.empty((0, 4)), [], []), *per_image, strict=True)
        return cls(
            image_index=np.repeat(images, [len(part) for part in scores]),
            boxes=np.concatenate([np.reshape(part, (-1, 4)) for part in boxes]),
            scores=np.concatenate(scores),
            classes=np.concatenate(classes),
            **details,
        )
