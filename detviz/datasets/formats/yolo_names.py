"""Adding classes to a YOLO dataset's data.yaml and names files, with their comments and layout kept."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detviz.datasets.files import decode_text, read_bytes, tolerating
from detviz.datasets.names import dataset_folders, file_of, is_yaml, names_files_in, read_class_names
from detviz.datasets.tables import LabelFile
from detviz.errors import InputError


def lists_with_classes(file: LabelFile, new: Sequence[str]) -> dict[Path, bytes]:
    """The new content of the label file's class list, and of its copies in the dataset, which other tools read."""
    if (own := file_of(file.classes)) is None:
        raise InputError(f"{file.path}: the class {new[0]!r} is new, and there is no names file to add it to.")
    names, lists = read_class_names(own), [own]
    for folder in dict.fromkeys([own.parent, *dataset_folders(file.path.parent)]):
        with tolerating([]):
            lists += [other for other in names_files_in(folder) if read_class_names(other) == names]
    contents = {}
    for path in dict.fromkeys(lists):
        content = read_bytes(path)
        text = decode_text(content, path)
        newline = "\r\n" if "\r\n" in text else "\n"
        if is_yaml(path):
            text = _yaml_with(text, len(names), new, newline, path)
        else:
            newline *= 1 + (len(text.rstrip().splitlines()) > len(names))
            text = newline.join([text.rstrip(), *new]) + newline
        contents[path] = text.encode(json.detect_encoding(content))
    return contents


def yaml_text(name: str) -> str:
    """Bare where YAML would read it back as this very text."""
    is_plain = re.fullmatch(r"[A-Za-z][\w -]*\w|[A-Za-z]", name)
    is_word = name.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    return name if is_plain and not is_word else json.dumps(name, ensure_ascii=False)


def _yaml_with(text: str, count: int, new: Sequence[str], newline: str, path: Path) -> str:
    import yaml

    members: dict[str, Any] = {key.value: value for key, value in yaml.compose(text, yaml.BaseLoader).value}
    edits = []
    if (node := members.get("nc")) is not None:
        edits.append((node.start_mark.index, node.end_mark.index, str(count + len(new))))
    if (node := members.get("names")) is not None and node.value:
        is_numbered, items = isinstance(node, yaml.MappingNode), [yaml_text(name) for name in new]
        first, last = node.value[-1] if is_numbered else node.value[-1:] * 2
        if is_numbered:
            items = [f"{number}: {item}" for number, item in enumerate(items, count)]
        end = last.end_mark.index
        if node.flow_style:
            edits.append((end, end, "".join(f", {item}" for item in items)))
        else:
            lead = text[first.start_mark.index - first.start_mark.column : first.start_mark.index]
            end += len(re.split(r"\r?\n", text[end:], maxsplit=1)[0])
            edits.append((end, end, "".join(newline + lead + item for item in items)))
    for start, end, piece in sorted(edits, reverse=True):
        text = text[:start] + piece + text[end:]
    try:
        names = yaml.load(text, yaml.BaseLoader).get("names")
    except yaml.YAMLError:
        names = [""]
    if names and list(names.values() if isinstance(names, dict) else names)[-len(new) :] != list(new):
        raise InputError(f"{path}: its names are laid out in a way that detviz cannot add to. Add {new[0]!r} there.")
    return text
