"""Class lists for files that only number their classes: data.yaml and names files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from detviz.datasets.classes import tidy_name
from detviz.datasets.files import list_folder, read_text, tolerating
from detviz.datasets.reading import ClassList
from detviz.datasets.split_names import is_split_name
from detviz.errors import InputError

MAX_CLASSES = 100_000
MAX_NAMES_BYTES = 4 << 20
YAML_SUFFIXES = (".yaml", ".yml")
USUAL_YAMLS = ("data", "dataset")
_NAMES_FILES = {"classes.txt", "labels.txt", "names.txt", "class_names.txt", "_classes.txt", "predefined_classes.txt"}


def is_names_file(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith((".names", ".labels")) or name in _NAMES_FILES


def is_yaml(path: Path) -> bool:
    return path.name.lower().endswith(YAML_SUFFIXES)


def file_of(classes: ClassList | None) -> Path | None:
    return Path(classes) if isinstance(classes, str | os.PathLike) else None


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
    if (path := file_of(source)) is None:
        assert isinstance(source, Sequence)
        return tuple(source)
    if is_yaml(path):
        return _yaml_names(path)
    names = [tidy_name(line) for line in read_text(path, MAX_NAMES_BYTES).rstrip().splitlines()]
    if not names:
        raise InputError(f"{path}: holds no class names.")
    # A line's number is its class, blank or not. Only a file that doubled every line end has no gaps in it.
    return tuple(names[::2] if len(names) > 3 and all(names[::2]) and not any(names[1::2]) else names)


def _yaml_names(path: Path) -> tuple[str, ...]:
    content = read_yaml(path)
    names, count = content.get("names"), content.get("nc")
    if not names and isinstance(count, str) and _is_class_number(count) and int(count):
        return ("",) * int(count)
    if isinstance(names, dict):
        if not all(map(_is_class_number, names)):
            raise InputError(f"{path}: the keys under 'names' must be class numbers below {MAX_CLASSES:,}.")
        numbered = {int(key): name for key, name in names.items()}
        names = [numbered.get(number, "") for number in range(max(numbered, default=-1) + 1)]
    if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: 'names' must list the class names, or 'nc' count them.")
    return tuple(map(tidy_name, names))


def _is_class_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 9 and int(text) < MAX_CLASSES


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """One name for each number: a gap is named by its number, and a repeated name gets its number added."""
    first = {name: number for number, name in reversed(list(enumerate(names)))}
    return tuple(
        (name if first[name] == number else f"{name} (id {number})") if name else str(number)
        for number, name in enumerate(names)
    )


def dataset_yamls(files: Sequence[Path]) -> list[Path]:
    """Those of a folder's files that describe a YOLO dataset, with data.yaml first."""
    found = []
    for file in sorted(filter(is_yaml, files), key=lambda file: file.stem.lower() not in USUAL_YAMLS):
        with tolerating(None if file.stem.lower() in USUAL_YAMLS else []):  # other YAML files may be anything
            content = read_yaml(file)
            if "names" in content or ("nc" in content and ("train" in content or "val" in content)):
                found.append(file)
    return found


def names_files_in(folder: Path) -> list[Path]:
    files = []
    with tolerating([]):
        files = list_folder(folder)[0]
    return [*dataset_yamls(files), *filter(is_names_file, files)]


def _names_file_in(folder: Path) -> Path | None:
    files = names_files_in(folder)
    yamls = list(filter(is_yaml, files))
    if len(yamls) > 1 and yamls[0].stem.lower() not in USUAL_YAMLS:
        for other in yamls[1:]:
            if read_class_names(other) != read_class_names(yamls[0]):
                raise InputError(
                    f"{yamls[0]} and {other.name} name the classes differently. Open the one that applies."
                )
    # A data.yaml that only counts its classes gives way to a list of their names.
    return next((file for file in files if len(files) == 1 or any(read_class_names(file))), next(iter(files), None))


def dataset_folders(folder: Path) -> Iterator[Path]:
    """Where a YOLO dataset keeps the names for a folder of rows, nearest first."""
    yield folder
    for depth, ancestor in enumerate([folder, *folder.parents[:4]]):
        if ancestor.name.lower() == "labels" or ancestor.name.lower().startswith("obj_"):
            yield from folder.parents[: depth + 2]  # root/labels/val and root/valid/labels
            return
    if is_split_name(folder.name):
        yield folder.parent


def find_class_list(folder: Path, given: ClassList | None) -> ClassList | None:
    """For a folder of numbered rows: a YOLO dataset's own names, then the given ones, then a list one folder up."""
    own = next(filter(None, map(_names_file_in, dataset_folders(folder))), None)
    return own or (_names_file_in(folder.parent) if given is None else given)


def key_point_fields(classes: ClassList | None) -> int:
    """How many numbers follow the box in the rows of a YOLO pose dataset, by its data.yaml; 0 for any other."""
    file = file_of(classes)
    match read_yaml(file).get("kpt_shape") if file and is_yaml(file) else None:
        case None:
            return 0
        case [str(points), "2" | "3" as numbers] if points.isdecimal() and len(points) < 6:
            return int(points) * int(numbers)
    raise InputError(f"{file}: 'kpt_shape' must give the number of key points, and then 2 or 3.")
