"""The open photos, with their labels and any file of detections."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from detviz.datasets.detections import read_detections
from detviz.datasets.discovery import Discovery
from detviz.datasets.files import naming
from detviz.datasets.images import read_image
from detviz.datasets.marks import Sheet, same, sheet_of
from detviz.datasets.merging import join_labels
from detviz.datasets.names import file_of
from detviz.datasets.reading import Reading
from detviz.datasets.tables import NOMINAL_SIDE, ImageEntry, LabelFile, Labels, Results
from detviz.ops.alteration import Alteration
from detviz.workspace.labelling.journal import Records
from detviz.workspace.labelling.moves import Fingerprint, fingerprint_of
from detviz.workspace.labelling.table import with_classes, with_sheets, without_unused
from detviz.workspace.request import DetectionsFile, Request

_LARGEST_PREVIEW = 4096
_SMALLEST_PREVIEW = 1024


def version_of(path: Path) -> Hashable:
    """Another once the file has been written again."""
    with naming(path):
        status = path.stat()
    return path, status.st_mtime_ns, status.st_size


@dataclass(frozen=True, eq=False)
class Origin:
    """One opening that brought labels."""

    request: Request
    """What reads them again."""


@dataclass(frozen=True)
class Draft:
    """The labels of a photo that has been edited."""

    size: tuple[int, int]
    fingerprint: Fingerprint | None
    saved: Sheet | None
    """As its label file has them."""
    sheet: Sheet | None
    past: tuple[Sheet | None, ...] = ()
    future: tuple[Sheet | None, ...] = ()
    records: Records = field(default_factory=dict)
    """The journal's way from `saved` to `sheet`."""

    @cached_property
    def unsaved(self) -> bool:
        return not same(self.sheet, self.saved)


@dataclass(frozen=True, eq=False)
class Dataset:
    photos: tuple[ImageEntry, ...] = ()
    labels: Labels | None = None
    """Of some of the photos, in an order of its own. Edits are already in it."""
    detections_file: DetectionsFile | None = None
    results: Results | None = None
    """That file's detections, numbered like `labels`."""
    class_overrides: Mapping[str, str | None] = field(default_factory=dict)
    """The user's corrections to the match of the detector's class names with the labels'."""
    detection_sets: tuple[DetectionsFile, ...] = ()
    """Every file of detections that came in, to choose from."""
    origins: Mapping[Hashable, Origin] = field(default_factory=dict)
    drafts: Mapping[Path, Draft] = field(default_factory=dict)
    typed_classes: frozenset[str] = frozenset()
    """Classes that edits brought in. They go again with their last object, so a misspelling leaves no trace."""

    @cached_property
    def index_of(self) -> dict[Hashable, int]:
        return {entry.key: index for index, entry in enumerate(self.photos)}

    @cached_property
    def image_of(self) -> dict[Hashable, int]:
        """A labelled photo's number in `labels`, by its key."""
        return {} if self.labels is None else self.labels.image_of

    @cached_property
    def labelled_photos(self) -> tuple[ImageEntry, ...]:
        """Those that are there, for a detector to run on."""
        return tuple(entry for entry in self.photos if entry.path and entry.path in self.image_of)

    @cached_property
    def scored_split(self) -> str | None:
        """The split that holds all of the file's detections, if one does. The file says nothing of the others."""
        return (
            None if self.labels is None or self.results is None else self.labels.split_holding(self.results.image_index)
        )

    def is_in_file(self, key: Hashable) -> bool:
        """Whether the detections file speaks of this photo."""
        if self.labels is None or self.results is None or key not in self.image_of:
            return False
        return self.scored_split is None or self.image_of[key] in self.labels.splits[self.scored_split]

    @property
    def unsaved(self) -> list[Path]:
        return [photo for photo, draft in self.drafts.items() if draft.unsaved]

    @property
    def sheets(self) -> dict[Hashable, Sheet]:
        """Those of the photos that have been edited."""
        return {photo: draft.sheet for photo, draft in self.drafts.items() if draft.sheet is not None}

    def entry(self, photo: Path) -> ImageEntry:
        """As the labels have it, if they do."""
        if self.labels is not None and photo in self.image_of:
            return self.labels.images[self.image_of[photo]]
        return ImageEntry(photo.name, photo)

    def label_file(self, photo: Path) -> LabelFile | None:
        return self.entry(photo).label_file

    def label_files(self) -> list[LabelFile]:
        """One for each photo that has one."""
        return [] if self.labels is None else [image.label_file for image in self.labels.images if image.label_file]

    @property
    def valid_overrides(self) -> dict[str, str | None]:
        """Those whose class the labels have at present."""
        names = (None, *(() if self.labels is None else self.labels.class_names))
        return {source: target for source, target in self.class_overrides.items() if target in names}

    def prepared(self) -> Self:
        """With its look-ups worked out, which for a large one would hold up the window's thread."""
        _ = self.index_of, self.labelled_photos, self.scored_split
        for table in (self.labels, self.results):
            if table is not None:
                table.rows_of(0)
        return self

    def blank_photo(self, entry: ImageEntry) -> "Photo":
        """For a photo that is absent. Where no size is stated either, it is just large enough for its boxes."""
        image = self.image_of[entry.key]
        tables = [table for table in (self.labels, self.results) if table is not None]
        if not entry.width and self.labels is not None and not self.labels.unscaled[image]:
            corners = np.concatenate([table.boxes[table.rows_of(image), 2:] for table in tables])
            width, height = np.ceil(1.05 * corners.max(axis=0, initial=0)).astype(int).tolist()
            return replace(Photo.blank(replace(entry, width=width, height=height)), entry=entry)
        return Photo.blank(entry)

    def sheet(self, key: Hashable) -> Sheet | None:
        """One photo's labelled objects, in the order of their rows."""
        if isinstance(key, Path) and key in self.drafts:
            return self.drafts[key].sheet
        if self.labels is None or key not in self.image_of:
            return None
        if key not in self._sheets:
            self._sheets[key] = sheet_of(self.labels, self.image_of[key])
        return self._sheets[key]

    @cached_property
    def _sheets(self) -> dict[Hashable, Sheet]:
        return {}

    def adding(self, found: Discovery, origin: Origin) -> Self:
        """Labels that arrive for an open photo replace those it had. Any detections must then be read again."""
        dataset, labels = self, found.labels
        if labels is not None:
            typed = self.typed_classes.difference(labels.class_names)
            fresh = dict.fromkeys(labels.image_of, origin)
            if self.labels is not None and (others := [n for key, n in self.image_of.items() if key not in fresh]):
                parts = [self.labels.subset(others), labels]
                # A file's class numbers outrank those of labels that were only drawn.
                labels = join_labels(parts[::-1] if self.labels.source is None else parts)
            dataset = replace(
                self,
                labels=labels,
                results=None,
                origins={**self.origins, **fresh},
                drafts={photo: draft for photo, draft in self.drafts.items() if photo not in fresh},
                typed_classes=typed,
            )
        entries = (
            *self.photos,
            *(ImageEntry(path.name, path) for path in found.photos),
            *(() if dataset.labels is None else dataset.labels.images),
        )
        return replace(dataset, photos=tuple({entry.key: entry for entry in entries}.values()))

    def with_detections(self, file: DetectionsFile | None) -> Self:
        if file is None or self.labels is None:
            return replace(self, detections_file=file, results=None)
        results = read_detections(file.path, self.labels, file.reading, self.valid_overrides)
        return replace(self, detections_file=file, results=results)

    def with_detections_again(self) -> Self:
        """After an edit to the labels or the class mapping, which must not change how the file is read."""
        file = self.detections_file
        if file is None or self.results is None or self.results.reading is None:
            return self.with_detections(file)
        return replace(self.with_detections(replace(file, reading=self.results.reading)), detections_file=file)

    def with_entries(self, entries: Mapping[Path, ImageEntry], origin: Origin) -> Self:
        """These labelled photos have another label file now."""
        dataset = self._mapping_entries(lambda entry: entries.get(entry.path, entry) if entry.path else entry)
        return replace(dataset, origins={**self.origins, **dict.fromkeys(entries, origin)})

    def moved(self, old: Path, new: Path) -> Self:
        """With a folder under its new name."""

        def path(each: Any) -> Any:
            return new / each.relative_to(old) if isinstance(each, Path) and each.is_relative_to(old) else each

        def entry(each: ImageEntry) -> ImageEntry:
            file = each.label_file
            file = file and replace(file, path=path(file.path), classes=path(file_of(file.classes)) or file.classes)
            return replace(each, path=path(each.path), label_file=file)

        def reading(each: Reading) -> Reading:
            return replace(each, classes=path(each.classes), prefer=tuple(map(path, each.prefer)))

        def detections(each: DetectionsFile) -> DetectionsFile:
            return DetectionsFile(path(each.path), reading(each.reading))

        @cache
        def origin(each: Origin) -> Origin:
            own = each.request
            return Origin(Request([*map(path, own.paths)], path(own.labels), reading=reading(own.reading)))

        dataset = self._mapping_entries(entry)
        return replace(
            dataset,
            labels=None if dataset.labels is None else replace(dataset.labels, source=path(dataset.labels.source)),
            origins={
                entry(each).key: origin(self.origins[each.key]) for each in self.photos if each.key in self.origins
            },
            drafts={path(photo): draft for photo, draft in self.drafts.items()},
            detections_file=self.detections_file and detections(self.detections_file),
            detection_sets=tuple(map(detections, self.detection_sets)),
        )

    def _mapping_entries(self, change: Callable[[ImageEntry], ImageEntry]) -> Self:
        labels = None if self.labels is None else replace(self.labels, images=tuple(map(change, self.labels.images)))
        return replace(self, photos=tuple(map(change, self.photos)), labels=labels)

    def with_drafts(self, drafts: Mapping[Path, Draft], classes: Sequence[str] = ()) -> Self:
        """Put edits into the labels. `classes` are the list to start from, where there are no labels yet."""
        labels, results, empty = self.labels, self.results, np.zeros(0)
        if labels is None:
            labels = Labels(images=(), class_names=tuple(classes), image_index=empty, boxes=empty, classes=empty)
        sheets = {photo: draft.sheet for photo, draft in drafts.items() if draft.sheet is not None}
        image_of, known = self.image_of, labels.class_names
        if new := [photo for photo in sheets if photo not in image_of]:
            image_of = image_of | {photo: number for number, photo in enumerate(new, len(labels.images))}
            entries = (ImageEntry(photo.name, photo, *drafts[photo].size) for photo in new)
            labels = replace(labels, images=(*labels.images, *entries))
        labels = with_classes(labels, (mark.name for sheet in sheets.values() for mark in sheet))
        typed = self.typed_classes.union(labels.class_names[len(known) :])
        labels = with_sheets(labels, {image_of[photo]: sheet for photo, sheet in sheets.items()})
        if gone := {image_of[photo] for photo in drafts if photo not in sheets and photo in image_of}:
            images = [image for image in range(len(labels.images)) if image not in gone]
            labels, results = labels.subset(images), None if results is None else results.subset(images)
        if typed and results is None:  # results go by the class numbers
            labels = without_unused(labels, typed)
        dataset = replace(
            self,
            labels=labels if labels.images else None,
            results=results if labels.images else None,
            drafts={**self.drafts, **drafts},
            typed_classes=typed,
        )
        # Handed on, as working them out for thousands of photos would take longer than the edit.
        vars(dataset).update({"index_of": self.index_of} | ({} if gone else {"image_of": image_of}))
        if not (new or gone):
            vars(dataset).update(labelled_photos=self.labelled_photos, scored_split=self.scored_split)
        return dataset

    def without(self, keys: Collection[Hashable]) -> Self:
        return self.only([key for key in self.index_of if key not in keys])

    def only(self, keys: Sequence[Hashable]) -> Self:
        """The journal still has the edits of the photos that are left out."""
        kept = set(keys)
        dataset = replace(
            self,
            photos=tuple(self.photos[self.index_of[key]] for key in keys),
            origins={key: origin for key, origin in self.origins.items() if key in kept},
            drafts={photo: draft for photo, draft in self.drafts.items() if photo in kept},
        )
        images = [self.image_of[key] for key in keys if key in self.image_of]
        if self.labels is None or not images:
            return replace(dataset, labels=None, results=None, detections_file=None, detection_sets=())
        results = None if self.results is None else self.results.subset(images)
        return replace(dataset, labels=self.labels.subset(images), results=results)


def previews_of(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    previews = [pixels] if max(pixels.shape[:2]) <= _LARGEST_PREVIEW else []
    image = Image.fromarray(pixels)
    while max(image.size) > _SMALLEST_PREVIEW:
        image = image.reduce(2)
        if max(image.size) <= _LARGEST_PREVIEW:
            previews.append(np.asarray(image))
    return tuple(previews)


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo. `previews` halve in size, for drawing at any zoom."""

    key: Hashable
    entry: ImageEntry
    size: tuple[int, int]
    pixels: np.ndarray | None
    """None where the labels speak of a photo that is absent."""
    previews: tuple[np.ndarray, ...]
    version: Hashable = None
    """Of the file that the pixels came from."""
    fingerprint: Fingerprint | None = None
    alterations: tuple[Alteration, ...] = ()
    """How its pixels differ from the file's."""

    @classmethod
    def blank(cls, entry: ImageEntry) -> Self:
        size = (entry.width or NOMINAL_SIDE, entry.height or NOMINAL_SIDE)
        return cls(entry.key, entry, size, None, (np.full((1, 1, 3), 56, np.uint8),))

    @classmethod
    def read(cls, entry: ImageEntry) -> Self:
        if entry.path is None:
            return cls.blank(entry)
        version, pixels = version_of(entry.path), read_image(entry.path)
        height, width = pixels.shape[:2]
        return cls(entry.key, entry, (width, height), pixels, previews_of(pixels), version, fingerprint_of(entry.path))
