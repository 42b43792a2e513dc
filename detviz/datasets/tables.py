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

from detviz.datasets.classes import match_classes
from detviz.datasets.notes import counted
from detviz.errors import InputError
from detviz.ops.boxes import area
from detviz.ops.ordering import rising_order

FileId = int | str

# YOLO rows are fractions of the photo. Where the photo is absent they are laid on a square of this side.
NOMINAL_SIDE = 1000


@dataclass(frozen=True, slots=True)
class ImageEntry:
    """One photo that a label file speaks of."""

    name: str
    path: Path | None = None  # None where the photo was not found
    width: int = 0  # upright; 0 where unknown
    height: int = 0
    id: FileId | None = None  # as the file numbers it
    turned: int = 1  # the EXIF orientation that was applied to its boxes, if they were drawn before rotation

    @property
    def key(self) -> Hashable:
        """The same for a photo in whatever list it stands."""
        return self.path or (self.name, self.id)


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
        return np.array(["YOLO" in self.format and not image.width for image in self.images], bool)

    @property
    def usual_protocol(self) -> str:
        """The rules that labels of this format are scored by, unless the user chooses."""
        return "voc" if "VOC" in self.format else "coco"

    def split_holding(self, images: np.ndarray) -> str | None:
        """The smallest split that holds all these image numbers, if there are any."""
        holding = [name for name, members in self.splits.items() if len(images) and np.isin(images, members).all()]
        return min(holding, key=lambda name: len(self.splits[name]), default=None)

    def split(self, name: str) -> "Labels":
        """Only the images of one split."""
        if name not in self.splits:
            known = ", ".join(self.splits) or "none"
            raise InputError(f"{self.source}: has no split {name!r}. Its splits are: {known}.")
        return self.subset(self.splits[name])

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


def one_split(labels: Labels, results: Results) -> tuple[Labels, Results]:
    """Only the split that holds every detection, if one does: it is not to blame for the others' objects."""
    split = labels.split_holding(results.image_index)
    if split and len(members := labels.splits[split]) < len(labels.images):
        share = f"{len(members):,} of {len(labels.images):,} images"
        note = f"Scored only the split {split}, where all the detections lie: {share}."
        return labels.subset(members).noting(note), results.subset(members)
    return labels, results


def merge_labels(parts: Sequence[Labels]) -> Labels:
    """Join several sets of labels. Classes are matched by name; a photo labelled twice keeps its first labels."""
    if len(parts) == 1:
        return parts[0]
    images: list[ImageEntry] = []
    known: dict[object, int] = {}
    names: list[str] = []
    ids: list[FileId | None] = []
    ids_agree = True
    tables, splits = [], dict[str, np.ndarray]()
    notes = [note for part in parts for note in part.notes]
    for part in parts:
        class_numbers = match_classes(part.class_names, names).targets.copy()
        for own, (name, number) in enumerate(zip(part.class_names, class_numbers, strict=True)):
            category_id = part.category_ids[own] if part.category_ids else None
            if number < 0:
                class_numbers[own] = len(names)
                names.append(name)
                ids.append(category_id)
            ids_agree &= category_id is not None and ids[class_numbers[own]] == category_id

        first_new = len(images)
        keys = [image.path or image.name for image in part.images]
        image_numbers = np.array([known.get(key, -1) for key in keys], np.intp)
        for own in np.flatnonzero(image_numbers < 0).tolist():
            image_numbers[own] = known[keys[own]] = len(images)
            images.append(part.images[own])
        if repeated := int((image_numbers < first_new).sum()):
            notes.append(f"Kept the earlier labels of {counted(repeated, 'photo')} that {part.source} labels again.")
        table = part.take(image_numbers[part.image_index] >= first_new)
        tables.append(
            replace(table, image_index=image_numbers[table.image_index], classes=class_numbers[table.classes])
        )
        for name, members in part.splits.items():
            splits[name] = np.union1d(splits.get(name, image_numbers[:0]), image_numbers[members])

    columns: dict[str, Any] = {
        name: np.concatenate([getattr(table, name) for table in tables]) for name in Labels._COLUMNS
    }
    return Labels(
        images=tuple(images),
        class_names=tuple(names),
        category_ids=tuple(i for i in ids if i is not None) if ids_agree and len(set(ids)) == len(ids) else None,
        splits=splits,
        notes=tuple(dict.fromkeys(notes)),
        source=parts[0].source,
        format=", ".join(dict.fromkeys(part.format for part in parts)),
        **columns,
    )
