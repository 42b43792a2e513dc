"""A copy of a dataset as COCO, YOLO or VOC, in a new folder, with its photos and its splits."""

import os
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from detviz.datasets.changes import counterparts
from detviz.datasets.files import naming, tolerating
from detviz.datasets.formats.base import Document
from detviz.datasets.formats.coco_document import CocoDocument, json_name
from detviz.datasets.formats.voc import VocDocument
from detviz.datasets.formats.yolo_document import YoloDocument
from detviz.datasets.formats.yolo_names import yaml_text
from detviz.datasets.marks import Mark, Sheet, sheet_of
from detviz.datasets.names import file_of, is_yaml, read_yaml
from detviz.datasets.notes import counted
from detviz.datasets.split_names import role_of
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.datasets.write_back import marks_in, open_document, revised
from detviz.errors import Occupied

EXPORT_FORMATS = ("COCO", "YOLO", "VOC")


def check_folder(folder: Path) -> None:
    with naming(folder):
        if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
            raise Occupied(f"{folder}: is there already. A copy goes into a new folder, so choose another name.")


def export_dataset(labels: Labels, sheets: Mapping[Hashable, Sheet], format: str, folder: Path) -> list[str]:
    """The folder appears whole or not at all. `sheets` are those of the edited photos. Gives notes."""
    check_folder(folder)
    draft = folder.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with naming(folder):
            draft.mkdir(parents=True)
            export = _Export(labels, sheets, format, draft)
            {"COCO": _write_coco, "YOLO": _write_yolo, "VOC": _write_voc}[format](export)
            check_folder(folder)
            if folder.is_dir():
                folder.rmdir()
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return [sentence.format(counted(count, noun)) for (sentence, noun), count in export.remarks.items() if count]


class _Export:
    """What the three layouts share."""

    def __init__(self, labels: Labels, sheets: Mapping[Hashable, Sheet], format: str, folder: Path) -> None:
        self.labels, self.sheets, self.format, self.folder = labels, sheets, format, folder
        self.remarks = Counter[tuple[str, str]]()
        # YOLO needs a size to make fractions, and the others need one to make pixels.
        is_usable = [bool(image.width) or (format != "YOLO" and not image.in_fractions) for image in labels.images]
        self.remarks["Left out {} of unknown size.", "absent photo"] = is_usable.count(False)
        self.names = _distinct_names(labels.images)
        self.splits = {
            _safe(name): [image for image in members.tolist() if is_usable[image]]
            for name, members in labels.splits.items()
        }
        self.images = [number for number in range(len(labels.images)) if is_usable[number]]
        self.unsplit = sorted(set(self.images).difference(*self.splits.values()))
        self._sources: dict[Path, Document | None] = {}

    def source(self, number: int) -> Document | None:
        """The photo's label file if it has the copy's format, so that masks and attributes can come along."""
        image = self.labels.images[number]
        if not (file := image.label_file) or file.format != self.format or not file.is_standard or image.turned > 1:
            return None
        if file.path not in self._sources:
            self._sources = {file.path: None}
            with tolerating([] if file.is_implied else None):
                self._sources[file.path] = open_document(image)[1]
        return self._sources[file.path]

    def entry(self, number: int, file: LabelFile) -> ImageEntry:
        image = self.labels.images[number]
        return replace(image, name=self.names[number], turned=1, in_fractions=self.format == "YOLO", label_file=file)

    def fill(self, document: Document, number: int, entry: ImageEntry, adapt: Callable[[Mark], Mark | None]) -> None:
        image, source = self.labels.images[number], self.source(number)
        sheet = self.sheets[image.key] if image.key in self.sheets else sheet_of(self.labels, number)
        records: list[str | None] = [None] * len(sheet)
        if source:
            texts = source.records(image)
            held = tuple(
                mark.but(record=("", text, ""))
                for mark, text in zip(marks_in(source, texts, image), texts, strict=True)
            )
            unedited = tuple(mark.but(name=mark.identity[0], box=mark.identity[1]) for mark in sheet)
            plain = [tuple(mark.but(difficult=False, crowd=False) for mark in each) for each in (sheet, unedited, held)]
            found = zip(counterparts(plain[0], plain[2]), counterparts(plain[1], plain[2]), strict=True)
            records = [each.record[1] if (each := now or then) and each.record else None for now, then in found]
        marks = zip(map(adapt, sheet), records, strict=True)
        document.replace(entry, [], [revised(document, entry, record, mark) for mark, record in marks if mark])

    def copy_photo(self, number: int, folder: str) -> None:
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        if path := self.labels.images[number].path:
            with naming(path):
                shutil.copyfile(path, self.folder / folder / self.names[number])

    def write(self, contents: Mapping[Path, bytes]) -> None:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _safe(name: str) -> str:
    """As one part of a path, on any system."""
    return (
        "".join("_" if letter in '/\\:*?"<>|' or not letter.isprintable() else letter for letter in name).lstrip(".")
        or "_"
    )


def _distinct_names(images: tuple[ImageEntry, ...]) -> list[str]:
    """Photos from several folders meet in one, and YOLO and VOC tell them apart by their stems alone."""
    paths = [image.path or Path(image.name.replace("\\", "/")) for image in images]
    counts, taken, names = Counter(path.stem.casefold() for path in paths), set(), []
    for path in paths:
        stem = wanted = _safe(f"{path.parent.name}-{path.stem}" if counts[path.stem.casefold()] > 1 else path.stem)
        number = 1
        while stem.casefold() in taken:
            stem = f"{wanted}-{(number := number + 1)}"
        taken.add(stem.casefold())
        names.append(json_name(stem + path.suffix))
    return names


def _write_coco(export: _Export) -> None:
    labels, splits = export.labels, dict(export.splits)
    # Each file brings its own photos, so VOC's trainval would give every one of them twice.
    for name in sorted(splits, key=lambda name: -len(splits[name])):
        parts = [other for key, other in splits.items() if key != name and set(other) < set(splits[name])]
        if splits[name] and set().union(*parts) == set(splits[name]):
            del splits[name]
    for name, images in (splits | ({"default": export.unsplit} if export.unsplit else {})).items():
        file = LabelFile(export.folder / "annotations" / f"instances_{name}.json", "COCO")
        first = export.source(images[0]) if images else None
        members = first.header() if isinstance(first, CocoDocument) else {}
        ids = [labels.images[number].id for number in images]
        ids = list(range(1, len(ids) + 1)) if None in ids or len(set(ids)) < len(ids) else ids
        document = CocoDocument(
            CocoDocument.blank(members, splits={} if images is export.unsplit else {name: ids}), file
        )
        for class_name, key in zip(
            labels.class_names, labels.category_ids or [None] * len(labels.class_names), strict=True
        ):
            document.category_id(class_name, key)
        for number, key in zip(images, ids, strict=True):
            source, entry = export.source(number), replace(export.entry(number, file), id=key)
            own = source.images[source.id_of(labels.images[number])] if isinstance(source, CocoDocument) else None
            document.add_image(entry, own)
            export.fill(document, number, entry, lambda mark: mark)
            export.copy_photo(number, name)
        export.write(document.contents())


def _write_yolo(export: _Export) -> None:
    labels, homes = export.labels, dict.fromkeys(export.unsplit, "default")
    for name, images in sorted(export.splits.items(), key=lambda item: -len(item[1])):
        homes |= dict.fromkeys(images, name)  # a photo of both trainval and val lies in val
    lines, by_key = [], dict[str, list[str]]()
    for name, images in export.splits.items():
        is_folder = all(homes[image] == name for image in images)
        if not is_folder:
            listing = "".join(f"./images/{homes[image]}/{export.names[image]}\n" for image in images)
            export.write({export.folder / f"{name}.txt": listing.encode()})
        role = role_of(name)
        if role == "trainval" and "train" not in map(role_of, export.splits):
            role = "train"
        by_key.setdefault(role or name, []).append(yaml_text(f"images/{name}" if is_folder else f"{name}.txt"))
    for key, places in by_key.items() or [("train", [yaml_text("images/default")])]:
        lines.append(f"{yaml_text(key)}: {places[0] if len(places) == 1 else '[' + ', '.join(places) + ']'}")
    export.remarks["Ultralytics also needs a val split, which these {} lack.", "photo"] = len(export.images) * (
        "val" not in by_key
    )
    own = file_of(labels.class_list)
    for key, value in read_yaml(own).items() if own and is_yaml(own) else ():
        if key in ("kpt_shape", "flip_idx") and isinstance(value, list):
            lines.append(f"{key}: [{', '.join(map(str, value))}]")
    lines += ["names:", *(f"  {number}: {yaml_text(name)}" for number, name in enumerate(labels.class_names))]
    export.write({(names := export.folder / "data.yaml"): "\n".join([*lines, ""]).encode()})

    def adapt(mark: Mark) -> Mark | None:
        export.remarks["Left out {}, which YOLO has no place for.", "crowd region"] += mark.crowd
        export.remarks["YOLO has no difficult flag, so {} with it became ordinary.", "object"] += mark.difficult
        return None if mark.crowd else mark

    blank = YoloDocument(None, LabelFile(names, "YOLO", names))
    for number in export.images:
        file = LabelFile(
            export.folder / "labels" / homes[number] / f"{Path(export.names[number]).stem}.txt", "YOLO", names
        )
        export.fill(document := blank.sibling(file), number, export.entry(number, file), adapt)
        export.write(document.contents())
        export.copy_photo(number, f"images/{homes[number]}")


def _write_voc(export: _Export) -> None:
    def adapt(mark: Mark) -> Mark:
        export.remarks["VOC has no crowd flag, so {} became difficult.", "crowd region"] += mark.crowd
        return mark.but(difficult=mark.difficult or mark.crowd)

    stems = [Path(name).stem for name in export.names]
    for number in export.images:
        file = LabelFile(export.folder / "Annotations" / f"{stems[number]}.xml", "VOC")
        document, source = VocDocument(None, file), export.source(number)
        export.fill(document, number, export.entry(number, file), adapt)
        if isinstance(source, VocDocument):
            document.take_details(source)
        export.write(document.contents())
        export.copy_photo(number, "JPEGImages")
    lists = export.folder / "ImageSets" / "Main"
    for name, images in export.splits.items():
        export.write(
            {lists / f"{name.replace('_', '-')}.txt": "".join(f"{stems[image]}\n" for image in images).encode()}
        )
