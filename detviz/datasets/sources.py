"""Telling which files hold labels or detections, and in which format, from a look at each."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import msgspec

from detviz.datasets.apart import read_apart
from detviz.datasets.files import (
    MAX_FOLDER_DEPTH,
    absolute,
    decode_json,
    naming,
    read_bytes,
    read_text,
    tolerating,
    walk,
)
from detviz.datasets.images import is_image
from detviz.datasets.names import YAML_SUFFIXES, is_names_file, key_point_fields, read_yaml
from detviz.datasets.text_rows import content_lines, is_row, split_row
from detviz.errors import InputError

SPLIT_KEYS = ("train", "val", "test")
_HEAD_BYTES = 1 << 16
_OTHER_TEXTS = ("readme", "license", "licence", "notes.", "train.", "val.", "valid.", "test.", "trainval.")


class Kind(Enum):
    COCO = "COCO"
    VOC = "VOC"
    CVAT = "CVAT"
    LABELME = "LabelMe"
    LABEL_STUDIO = "Label Studio"
    TEXT = "text"
    COCO_DETECTIONS = "COCO detections"
    TEXT_DETECTIONS = "text detections"

    @property
    def is_detections(self) -> bool:
        return self in (Kind.COCO_DETECTIONS, Kind.TEXT_DETECTIONS)

    @property
    def is_per_photo(self) -> bool:
        return self in (Kind.VOC, Kind.LABELME, Kind.TEXT, Kind.TEXT_DETECTIONS)


@dataclass(frozen=True)
class Source:
    """One file, or the files of one folder that each speak of a photo."""

    kind: Kind
    path: Path
    files: list[Path]


@dataclass
class Survey:
    sources: list[Source] = field(default_factory=list)
    photos: list[Path] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # JSON, XML and text files that hold something else


class _Members(msgspec.Struct):
    """The members that tell the JSON formats apart, left undecoded."""

    images: msgspec.Raw = msgspec.Raw()
    categories: msgspec.Raw = msgspec.Raw()
    annotations: msgspec.Raw = msgspec.Raw()
    shapes: msgspec.Raw = msgspec.Raw()
    data: msgspec.Raw = msgspec.Raw()
    detviz: msgspec.Raw = msgspec.Raw()


def _head(path: Path) -> bytes:
    with naming(path):
        if not path.is_file():
            path.stat()
            raise InputError(f"{path}: not a file.")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)


def _json_kind(path: Path) -> Kind | None:
    head = _head(path)
    if re.match(rb"(\xef\xbb\xbf)?\s*\[", head):
        if b'"annotations"' in head and b'"data"' in head:  # a task's data may hold an image_id too
            return Kind.LABEL_STUDIO
        if b'"image_id"' in head or re.fullmatch(rb"(\xef\xbb\xbf)?\s*\[\s*\]\s*", head):
            return Kind.COCO_DETECTIONS if b'"caption"' not in head else None
        return Kind.LABEL_STUDIO if b'"annotations"' in head or b'"data"' in head else None
    return read_apart(_kind_by_members, path)


def _kind_by_members(path: Path) -> Kind | None:
    members = decode_json(read_bytes(path), _Members, path)
    if len(members.shapes):
        return Kind.LABELME
    if len(members.annotations) and len(members.data):
        return Kind.LABEL_STUDIO
    start = bytes(memoryview(members.annotations)[:_HEAD_BYTES])
    if re.search(rb'"score"\s*:\s*[-\d"]', start) or b"lists_model_classes" in bytes(members.detviz):
        return Kind.COCO_DETECTIONS
    is_coco = len(members.images) and (len(members.categories) or b'"bbox"' in start)
    return Kind.COCO if is_coco and b'"segments_info"' not in start else None


def _xml_kind(path: Path) -> Kind | None:
    head = re.sub(rb"<!--.*?(-->|$)", b"", _head(path).replace(b"\0", b""), flags=re.DOTALL)
    root = re.search(rb"<([A-Za-z_][\w.-]*)", head)
    # With no root at all the file is broken, and the reader will say where.
    return {b"annotation": Kind.VOC, b"annotations": Kind.CVAT}.get(root[1]) if root else Kind.VOC


def _text_kind(files: list[Path]) -> Kind | None:
    """By the first row that is found: a box with a score has an odd count of numbers."""
    empty = True
    for file in files:
        lines = [(0, "unreadable")]
        with tolerating([]):
            lines = content_lines(read_text(file))
        empty &= not lines
        if row := next((line for _, line in lines[:20] if is_row(line)), None):
            count = len(split_row(row)[1])
            with tolerating([]):
                count -= key_point_fields(file.parent) if count > 5 else 0
            return Kind.TEXT_DETECTIONS if count % 2 else Kind.TEXT
    return Kind.TEXT if empty and files[0].parent.name.lower() == "labels" else None


def row_files(files: Iterable[Path]) -> list[Path]:
    """The text files that may hold boxes, without the ones that datasets keep beside them."""
    texts = (file for file in files if file.suffix.lower() == ".txt" and not is_names_file(file))
    return [file for file in texts if not file.name.lower().startswith(_OTHER_TEXTS) or _starts_with_a_box(file)]


def _starts_with_a_box(file: Path) -> bool:
    """test.txt may list a split, or label test.jpg."""
    with tolerating([]):
        return any(is_row(line) for _, line in content_lines(_head(file).decode("utf-8-sig", "replace"))[:1])
    return False


def kind_of(file: Path) -> Kind | None:
    """The format of one file, or None if it holds neither labels nor detections."""
    look = {".json": _json_kind, ".xml": _xml_kind, ".txt": lambda file: _text_kind([file])}.get(file.suffix.lower())
    return look(file) if look else None


def survey_files(folder: Path, files: list[Path], survey: Survey, problems: list[InputError] | None) -> None:
    """Add what some files of one folder hold."""
    groups: dict[Kind | None, list[Path]] = {}
    for file in files:
        if is_image(file):
            survey.photos.append(file)
        elif file.suffix.lower() in (".json", ".xml"):
            with tolerating(problems):
                groups.setdefault(kind_of(file), []).append(file)
    if (texts := row_files(files)) and "imagesets" not in (folder.name.lower(), folder.parent.name.lower()):
        groups.setdefault(_text_kind(texts), []).extend(texts)
    for kind, members in groups.items():
        if kind is None:
            survey.passed_over += members
        elif kind.is_per_photo:
            survey.sources.append(Source(kind, folder, members))
        else:  # COCO's own download also holds key points, for the same photos: let the instances come first
            members.sort(key=lambda file: not file.name.startswith("instances"))
            survey.sources += [Source(kind, file, [file]) for file in members]


def survey_folder(root: Path, survey: Survey, problems: list[InputError] | None) -> None:
    for folder, files in walk(root, problems):
        survey_files(folder, files, survey, problems)


def is_dataset_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def yaml_photo_folders(path: Path) -> list[Path]:
    """The folders that a data.yaml names, else the one that it lies in."""
    content = read_yaml(path)
    if "names" not in content:
        raise InputError(f"{path}: not a YOLO dataset file: it has no 'names'.")
    base = content["path"] if isinstance(content.get("path"), str) else ""
    stated = [content.get(key) for key in SPLIT_KEYS]
    entries = [entry for value in stated for entry in (value if isinstance(value, list) else [value])]
    folders = [_stated_folder(path.parent, base, entry) for entry in entries if entry and isinstance(entry, str)]
    return [folder for folder in folders if folder] or [path.parent]


def _stated_folder(home: Path, base: str, entry: str) -> Path | None:
    """Paths are often from another machine: take the longest ending that exists, inside the dataset if any does."""
    entry = entry.rstrip("\\/") or "/"
    parts = re.split(r"[\\/]+", entry if re.match(r"[\\/]|\w:", entry) or not base else f"{base}/{entry}")
    shortest = min(2, len(re.findall(r"[^\\/]+", entry)))
    starts = range(len(parts) - shortest + 1)
    endings = [absolute(home.joinpath(*parts[start:])) for start in starts[-MAX_FOLDER_DEPTH:]]
    if not parts[0]:
        endings.append(absolute(Path("/", *parts)))
    # A folder above the dataset would bring in everything around it. Unlike Path.is_dir, os.path.isdir never raises.
    usable = [ending for ending in endings if ending not in home.parents and os.path.isdir(ending)]  # noqa: PTH112
    return min(usable, key=lambda folder: not folder.is_relative_to(home), default=None)
