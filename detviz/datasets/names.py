"""Class lists for files that only number their classes: data.yaml and names files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detviz.datasets.classes import tidy_name
from detviz.datasets.files import PathLike, list_folder, read_text, tolerating
from detviz.errors import InputError

MAX_CLASSES = 100_000
MAX_NAMES_BYTES = 4 << 20
YAML_SUFFIXES = (".yaml", ".yml")
_NAMES_FILES = {"classes.txt", "labels.txt", "names.txt", "class_names.txt", "_classes.txt", "predefined_classes.txt"}

ClassList = PathLike | Sequence[str]


def is_names_file(path: Path) -> bool:
    return path.suffix.lower() in (".names", ".labels") or path.name.lower() in _NAMES_FILES


def read_yaml(path: Path) -> dict[Any, Any]:
    """Every value stays text, so a class called `no` or `007` keeps its name."""
    import yaml

    try:
        content = yaml.load(read_text(path, MAX_NAMES_BYTES), yaml.BaseLoader)  # builds only str, list and dict
    except yaml.YAMLError as error:
        raise InputError(f"{path}: cannot be read as YAML: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise InputError(f"{path}: the YAML is nested too deeply.") from error
    return content if isinstance(content, dict) else {}


def read_class_names(source: ClassList) -> tuple[str, ...]:
    """Names by class number, from a list, a data.yaml or a file with a name on each line. A gap is ''."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        return tuple(source)
    path = Path(source)
    if path.suffix.lower() in YAML_SUFFIXES:
        return _yaml_names(path)
    names = [tidy_name(line) for line in read_text(path, MAX_NAMES_BYTES).splitlines() if line.strip()]
    if not names:
        raise InputError(f"{path}: holds no class names.")
    return tuple(names)


def _yaml_names(path: Path) -> tuple[str, ...]:
    names = read_yaml(path).get("names")
    if isinstance(names, dict):
        if not all(key.isdecimal() and len(key) < 9 and int(key) < MAX_CLASSES for key in names):
            raise InputError(f"{path}: the keys under 'names' must be class numbers below {MAX_CLASSES:,}.")
        numbered = {int(key): name for key, name in names.items()}
        names = [numbered.get(number, "") for number in range(max(numbered, default=-1) + 1)]
    if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: 'names' must list the class names.")
    return tuple(map(tidy_name, names))


def _names_file_in(folder: Path) -> Path | None:
    files = []
    with tolerating([]):
        files = list_folder(folder)[0]
    for file in sorted((f for f in files if f.suffix.lower() in YAML_SUFFIXES), key=lambda f: f.stem != "data"):
        with tolerating(None if file.stem in ("data", "dataset") else []):  # other YAML files may be anything
            if "names" in read_yaml(file):
                return file
    return next(filter(is_names_file, files), None)


def _own_names_file(folder: Path) -> Path | None:
    own = [folder]
    for depth, ancestor in enumerate([folder, *folder.parents[:2]]):
        if ancestor.name.lower() == "labels" or ancestor.name.lower().startswith("obj_"):
            own += folder.parents[: depth + 2]  # root/labels/val and root/valid/labels
    if folder.name.lower() in ("train", "val", "valid", "test"):
        own.append(folder.parent)
    return next(filter(None, map(_names_file_in, own)), None)


def key_point_fields(folder: Path, given: ClassList | None = None) -> int:
    """How many numbers follow the box in the rows of a YOLO pose dataset, by its data.yaml; 0 for any other."""
    file = _own_names_file(folder) or (Path(given) if isinstance(given, str | os.PathLike) else None)
    shape = read_yaml(file).get("kpt_shape") if file and file.suffix.lower() in YAML_SUFFIXES else None
    match shape:
        case None:
            return 0
        case [str(points), "2" | "3" as numbers] if points.isdecimal() and len(points) < 6:
            return int(points) * int(numbers)
    raise InputError(f"{file}: 'kpt_shape' must give the number of key points, and then 2 or 3.")


def find_class_names(folder: Path, given: ClassList | None) -> tuple[tuple[str, ...] | None, Path | None]:
    """The names for a folder of numbered rows and the file they were found in.

    A YOLO dataset's own names win, then the given ones, then a list that merely lies one folder up.
    """
    if file := _own_names_file(folder):
        return read_class_names(file), file
    if given is not None:
        return read_class_names(given), None
    if file := _names_file_in(folder.parent):
        return read_class_names(file), file
    return None, None
