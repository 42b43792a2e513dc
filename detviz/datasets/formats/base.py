"""What a format's module provides, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from detviz.datasets.formats.probe import Probe
from detviz.datasets.marks import Mark
from detviz.datasets.photos import PhotoFinder
from detviz.datasets.reading import ClassList, Reading
from detviz.datasets.tables import FileId, ImageEntry, LabelFile, Labels
from detviz.errors import InputError

Fit = Callable[[np.ndarray, str], float]
"""How well a file's N×4 numbers, in some box format, lie on the labelled objects: from 0 to 1."""


class Content(Enum):
    LABELS = "labels"
    DETECTIONS = "detections"


@dataclass(frozen=True)
class Folder:
    """Files of one folder that are read together."""

    path: Path  # what messages name: the folder, or the one file that was asked for
    files: list[Path]
    reading: Reading
    finder: PhotoFinder
    names: Path | None = None  # the data.yaml that was opened, which outranks any other list of classes
    problems: list[InputError] | None = None  # collects the faults of single files; with None they are raised


@dataclass(frozen=True, eq=False, kw_only=True)
class RawDetections:
    """N detections as their file gives them, before they are matched with any labels."""

    source: Path | None
    format: str
    image_index: np.ndarray  # N, into whichever of the next three the file has
    image_names: Sequence[str] | None = None
    image_ids: Sequence[FileId] | None = None
    image_sizes: np.ndarray | None = None  # a width and height for each image, 0 where not stated
    class_index: np.ndarray  # N, into `classes`
    classes: Sequence[FileId]
    are_numbered: bool = False  # `classes` are ids or numbers, and not names
    numbers: np.ndarray  # N×4
    scores: np.ndarray
    box_format: str = "xyxy"
    names_its_numbers: bool = False  # the file says which number is which side, so no other layout is tried
    names_are_stems: bool = False  # the images are named by text files, which leave out the photo's extension
    counts_from_zero: bool = False  # the format prescribes that the first class is number 0
    class_list: ClassList | None = None  # that lies with the file
    lists_images: bool = False  # also those without detections
    lists_model_classes: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Labels, scores: np.ndarray, **details: Any) -> Self:
        """From a table of boxes whose images and classes have names."""
        fields: dict[str, Any] = {
            "source": table.source,
            "format": table.format,
            "image_index": table.image_index,
            "image_names": [image.name for image in table.images],
            "image_sizes": table.sizes,
            "class_index": table.classes,
            "classes": table.class_names,
            "numbers": table.boxes,
            "scores": scores,
            "names_its_numbers": True,
            "notes": table.notes,
        }
        return cls(**(fields | details))

    def settled(self, box_format: str | None, sizes: np.ndarray, fit: Fit) -> "RawDetections":
        """With `numbers`, `scores` and `box_format` as the file means them. `sizes` has a row for each image."""
        if box_format is None or self.names_its_numbers or box_format == self.box_format:
            return self
        # The option may have been meant for rows of labels, and a file that keeps to its standard needs none.
        if fit(self.numbers, self.box_format) > 2 * fit(self.numbers, box_format):
            return replace(self, notes=(*self.notes, f"Read the detections as {self.box_format}, not {box_format}."))
        return replace(self, box_format=box_format)

    def place(self, row: int) -> str:
        return f"{self.source}, detection {row + 1}"


class Document(ABC):
    """A label file that is open for editing. All that is not edited stays as it is.

    A *record* is the text that stands for one object. Boxes are in the file's own space: on the stored pixels or
    in fractions, where it has them so.
    """

    flags: ClassVar[frozenset[str]] = frozenset()
    """Which of `difficult` and `crowd` the format can hold."""

    @abstractmethod
    def __init__(self, content: bytes | None, file: LabelFile) -> None:
        """None starts a new file."""

    @abstractmethod
    def records(self, image: ImageEntry) -> list[str]: ...

    @abstractmethod
    def parse(self, record: str) -> Mark: ...

    @abstractmethod
    def revise(self, record: str | None, mark: Mark, image: ImageEntry) -> str:
        """The record, changed only where it differs from the mark. Without one, a new record."""

    @abstractmethod
    def replace(self, image: ImageEntry, records: Sequence[str | None], added: Sequence[str]) -> None:
        """`records` take the places of the image's present ones, one for one. None deletes."""

    @abstractmethod
    def contents(self) -> dict[Path, bytes]:
        """What to write, in this order: any class list that grew, and then the file itself."""


@dataclass(frozen=True)
class Format:
    """A reader's boxes are `xyxy` in the file's own space, and its images have the sizes that the file states."""

    name: str
    suffix: str
    recognise: Callable[[Probe], Content | None]
    read_file: Callable[[Path, Reading], Labels] | None = None
    """For a format whose one file labels many photos."""
    read_folder: Callable[[Folder], Labels] | None = None
    """For a format with a file for each photo. It sets each image's `label_file`."""
    read_detections: Callable[[Folder, Labels], RawDetections] | None = None
    document: type[Document] | None = None
    omits_empty: bool = False
    """Whether a photo without a label file holds no objects."""
