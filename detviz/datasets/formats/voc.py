"""PASCAL VOC: an XML file for each photo."""

import codecs
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detviz.datasets.classes import tidy_name
from detviz.datasets.files import list_folder, parse_number, parse_xml, read_text, read_xml, tolerating
from detviz.datasets.formats.base import Content, Document, Folder, Format
from detviz.datasets.formats.builder import PhotoShapes, new_page, parse_flag, read_pages
from detviz.datasets.formats.probe import Probe
from detviz.datasets.marks import Mark
from detviz.datasets.photo_names import NameIndex
from detviz.datasets.photos import subfolders_named
from detviz.datasets.split_names import is_split_name
from detviz.datasets.tables import ImageEntry, LabelFile, Labels
from detviz.errors import InputError

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_MARKED = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}  # lxml reports only what is declared


def _recognise(probe: Probe) -> Content | None:
    # With no root at all the file is broken, and the reader will say where. The first LabelMe used this root too.
    is_old_labelme = "<polygon>" in probe.head and "<bndbox>" not in probe.head
    return Content.LABELS if probe.root_tag in ("annotation", None) and not is_old_labelme else None


def _children(element: Any) -> dict[str, Any]:
    """The first of each tag. Several times as quick as lxml's `find`."""
    return {child.tag: child for child in reversed(element)}


def _text(children: dict[str, Any], tag: str) -> str:
    return (children[tag].text or "").strip() if tag in children else ""


def _add_object(page: PhotoShapes, element: Any, place: str) -> None:
    children = _children(element)
    if "bndbox" not in children:
        raise InputError(f"{place}: <bndbox> is missing.")
    sides = _children(children["bndbox"])
    x1, y1, x2, y2 = (parse_number(_text(sides, tag), place, tag) for tag in _SIDES)
    if x2 < x1 or y2 < y1:
        page.remarks.append(("Swapped the reversed corners of {}.", "box"))
    difficult = parse_flag(_text(children, "difficult"), place)
    page.add(_text(children, "name"), [(x1, y1), (x2, y2)], place, difficult=difficult)


def _read_page(path: Path) -> PhotoShapes:
    root = read_xml(path)
    children = _children(root)
    size = _children(children["size"]) if "size" in children else {}
    width, height = (parse_number(_text(size, side) or "0", str(path), side) for side in ("width", "height"))
    page = new_page(_text(children, "filename") or path.stem, width, height, path)
    for number, element in enumerate(root.iterchildren("object"), 1):  # direct children only: a <part> is no object
        _add_object(page, element, f"{path}, object {number}")
    return page


def _read(folder: Folder) -> Labels:
    labels = read_pages(folder, _read_page, "VOC")
    stems = [image.label_file.path.stem for image in labels.images if image.label_file]
    return replace(labels, splits=_splits(folder, stems))


def _splits(folder: Folder, stems: list[str]) -> dict[str, np.ndarray]:
    """The lists in ImageSets/Main beside a folder of annotations. Per-class lists (cat_val.txt) are no splits."""
    homes = [
        home
        for sets in subfolders_named(folder.files[0].parent.parent, ["imagesets"])
        for home in subfolders_named(sets, ["main"]) or [sets]
    ]
    lists = [file for home in homes for file in list_folder(home)[0] if file.suffix.lower() == ".txt"]
    index, splits = NameIndex(stems if lists else ()), {}
    for file in lists:
        if "_" not in file.stem or is_split_name(file.stem.partition("_")[0]):
            with tolerating(folder.problems):
                lines = read_text(file).splitlines()
                if members := [number for line in lines for number in index.find(line.strip(), is_stem=True)]:
                    splits[file.stem] = np.unique(members)
    return splits


class VocDocument(Document):
    flags = frozenset({"difficult"})

    def __init__(self, content: bytes | None, file: LabelFile) -> None:
        self.path, self._is_new = file.path, content is None
        content = b"<annotation>\n\t</annotation>\n" if content is None else content
        self._root = parse_xml(content, file.path)
        self._encoding = _MARKED.get(content[:2]) or self._root.getroottree().docinfo.encoding
        try:
            text = content.decode(self._encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{file.path}: its encoding, {self._encoding}, cannot be written.") from error
        # What stands around the root element stays as it is, the declaration and any byte-order mark included.
        body = re.search(r"<annotation\s*/>|<annotation[\s>].*</annotation\s*>", text, re.DOTALL)
        if self._root.tag != "annotation" or body is None:
            raise InputError(f"{file.path}: it no longer holds VOC labels.")
        self._before, self._after = text[: body.start()], text[body.end() :]
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._spells_out_empty = "/>" not in text
        # Many programs read VOC's corners with int().
        self._has_decimals = any("." in (side.text or "") for side in self._root.iterfind("object/bndbox/*"))

    def _parsed(self, record: str) -> Any:
        return parse_xml(record.encode(), self.path)

    def _written(self, element: Any) -> str:
        from lxml import etree

        for each in element.iter("*") if self._spells_out_empty else ():
            each.text = each.text or ""
        return etree.tostring(element, encoding=str, with_tail=False)

    def _laid_out(self, element: Any) -> Any:
        from lxml import etree

        if "\n" in (self._root.text or ""):
            etree.indent(element, self._root.text.rpartition("\n")[2] or " ", level=1)
        return element

    def records(self, image: ImageEntry) -> list[str]:
        return [self._written(element) for element in self._root.iterchildren("object")]

    def parse(self, record: str) -> Mark:
        _add_object(page := new_page("", 0, 0, self.path), element := self._parsed(record), str(self.path))
        name, box, difficult, *_ = page.shapes[0]
        return Mark(name, box, difficult, model_labelled=element.findtext("model_labelled") == "1")

    def revise(self, record: str | None, mark: Mark, image: ImageEntry) -> str:
        element, old = self._parsed(record or "<object/>"), self.parse(record) if record else None
        if old is None or old.name != tidy_name(mark.name):
            _set(element, "name", mark.name)
        if old is None:
            for tag, text in ("pose", "Unspecified"), ("truncated", "0"), ("difficult", "0"), ("bndbox", None):
                _set(element, tag, text)
        if old is None or old.box != mark.box:
            box = np.round(mark.box, 2 if self._has_decimals else 0)
            box[2:] = np.maximum(box[2:], box[:2] + (not self._has_decimals))
            for tag, side in zip(_SIDES, box.tolist(), strict=True):
                _set(element.find("bndbox"), tag, f"{side + 0:.12g}")
        if mark.difficult != (old is not None and old.difficult):
            _set(element, "difficult", str(int(mark.difficult)))
        if mark.model_labelled:
            _set(element, "model_labelled", "1")
        return self._written(element if record else self._laid_out(element))

    def replace(self, image: ImageEntry, records: Sequence[str | None], added: Sequence[str]) -> None:
        root = self._root
        if self._is_new and not len(root):
            _set(root, "filename", image.name).tail = root.text
            size = _set(root, "size", None)
            for tag, value in ("width", image.width), ("height", image.height), ("depth", 3):
                _set(size, tag, str(value))
            self._laid_out(size).tail = "\n"
        # The white space after the last child closes the root, so it stays last.
        closing, gap = root[-1].tail if len(root) else root.text, root[-2].tail if len(root) > 1 else root.text
        if len(root):
            root[-1].tail = gap
        for element, record in zip(list(root.iterchildren("object")), records, strict=True):
            if record is None:
                root.remove(element)
            elif record != self._written(element):
                (fresh := self._parsed(record)).tail = element.tail
                root.replace(element, fresh)
        for record in added:
            root.append(fresh := self._parsed(record))
            fresh.tail = gap
        if len(root):
            root[-1].tail = closing

    def take_details(self, other: "VocDocument") -> None:
        """For a copy: what the other file says of its photo, such as who took it."""
        details = [
            each for each in other._root.iterchildren("*") if each.tag not in ("object", "filename", "size", "path")
        ]
        for element in reversed(details):
            self._root.insert(1, copy := deepcopy(element))
            copy.tail = self._root.text

    def contents(self) -> dict[Path, bytes]:
        text = self._before + self._written(self._root).replace("\n", self._newline) + self._after
        return {self.path: text.encode(self._encoding, "xmlcharrefreplace")}


def _set(parent: Any, tag: str, text: str | None) -> Any:
    """Give a child this text, and add the child if there is none."""
    if (child := parent.find(tag)) is None:
        parent.append(child := parent.makeelement(tag))
        if len(parent) > 1:  # indented like its siblings
            child.tail, parent[-2].tail = parent[-2].tail, parent.text
    try:
        child.text = text
    except ValueError as error:
        raise InputError(f"XML cannot hold the text {text!r}.") from error
    return child


FORMAT = Format("VOC", ".xml", _recognise, read_folder=_read, document=VocDocument)
