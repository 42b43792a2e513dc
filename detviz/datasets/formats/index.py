"""Every format that detviz reads, and telling which one a file is in."""

from collections.abc import Iterable
from pathlib import Path

from detviz.datasets.formats import (
    bdd100k,
    coco,
    coco_results,
    createml,
    csv_table,
    cvat,
    dota,
    kitti,
    label_studio,
    labelme,
    text,
    via,
    visdrone,
    voc,
    voc_results,
    yolo,
)
from detviz.datasets.formats.base import Content, Format
from detviz.datasets.formats.probe import Probe

# Where two could claim one file, the more particular comes first.
_MODULES = (coco, coco_results, voc, voc_results, kitti, dota, visdrone, yolo, csv_table, cvat, labelme, label_studio)
FORMATS: dict[str, Format] = {each.FORMAT.name: each.FORMAT for each in (*_MODULES, via, createml, bdd100k, text)}
SUFFIXES = (*dict.fromkeys(format.suffix for format in FORMATS.values()), ".tsv")


def _listed(formats: Iterable[Format]) -> str:
    *names, last = ("text rows" if each is text.FORMAT else each.name for each in formats)
    return f"{', '.join(names)} and {last}"


READABLE = {
    Content.LABELS: _listed(each for each in FORMATS.values() if each.read_file or each.read_folder),
    Content.DETECTIONS: _listed(each for each in FORMATS.values() if each.read_detections),
}


def recognise(path: Path) -> tuple[str, Content] | None:
    """The name of the file's format and what it holds, or None if no format claims it."""
    probe, suffix = Probe(path), path.suffix.lower().replace(".tsv", ".csv")
    if suffix == ".txt" and not probe.lines:
        return None
    for format in FORMATS.values():
        if format.suffix == suffix and (content := format.recognise(probe)):
            return format.name, content
    # A spreadsheet saves its tab-separated table as .txt.
    content = csv_table.FORMAT.recognise(probe) if suffix == ".txt" else None
    return (csv_table.FORMAT.name, content) if content else None
