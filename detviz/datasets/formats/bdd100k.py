"""BDD100K and Scalabel: a JSON list of frames, each with its labels."""

from pathlib import Path
from typing import Any

import msgspec

from detviz.datasets.files import read_json
from detviz.datasets.formats.base import Content, Folder, Format, RawDetections
from detviz.datasets.formats.builder import PhotoShapes, build_detections, build_labels, new_page
from detviz.datasets.formats.probe import Probe, first_objects
from detviz.datasets.reading import Reading
from detviz.datasets.tables import Labels


class _Box(msgspec.Struct):
    x1: float
    y1: float
    x2: float
    y2: float


class _Label(msgspec.Struct):
    category: str | None = None
    box2d: _Box | None = None
    score: float | None = None
    attributes: dict[str, Any] | None = None


class _Frame(msgspec.Struct):
    name: str
    labels: list[_Label] | None = None


class _Dataset(msgspec.Struct):
    frames: list[_Frame]


def _recognise(probe: Probe) -> Content | None:
    frames = [frame for frame in probe.records or first_objects(probe.member_head("frames")) if "name" in frame]
    labels = [label for frame in frames if isinstance(frame.get("labels"), list) for label in frame["labels"]]
    boxes = [label for label in labels if isinstance(label, dict) and label.get("box2d")]
    if not boxes:
        return None
    return Content.DETECTIONS if all(box.get("score") is not None for box in boxes) else Content.LABELS


def _pages(path: Path) -> list[PhotoShapes]:
    content, pages = read_json(path, list[_Frame] | _Dataset), []
    for frame in content if isinstance(content, list) else content.frames:
        pages.append(page := new_page(frame.name, 0, 0, path))
        for count, label in enumerate(frame.labels or (), 1):
            if (box := label.box2d) is None:
                page.skip(label.category or "unnamed")
                continue
            crowd = any((label.attributes or {}).get(flag) is True for flag in ("crowd", "ignored"))
            place = f"{path}, frame {frame.name}, label {count}"
            page.add(label.category, [(box.x1, box.y1), (box.x2, box.y2)], place, crowd=crowd, score=label.score)
    return pages


def _read_labels(path: Path, _: Reading) -> Labels:
    return build_labels(_pages(path), path, "BDD100K")


def _read_detections(folder: Folder, _: Labels) -> RawDetections:
    return build_detections(_pages(folder.path), folder.path, "BDD100K")


FORMAT = Format("BDD100K", ".json", _recognise, read_file=_read_labels, read_detections=_read_detections)
