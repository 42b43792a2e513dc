"""Reading and writing users' files, within limits and with errors that name the place."""

import json
import math
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from detviz.errors import InputError

MAX_FILE_BYTES = 2 << 30
MAX_TEXT_BYTES = 256 << 20  # XML and text rows take many times their size once parsed
MAX_FOLDER_DEPTH = 32
MAX_COORDINATE = 1e9
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity')

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """Without following links: a linked photo belongs to the dataset that links to it."""
    return Path(os.path.abspath(path))  # noqa: PTH100


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn the system's errors about a file into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error


@contextmanager
def tolerating(problems: list[InputError] | None) -> Iterator[None]:
    """Collect an InputError in `problems` and carry on; with None, let it through."""
    try:
        yield
    except InputError as error:
        if problems is None:
            raise
        problems.append(error)


def check_file(path: Path, limit: int) -> None:
    """Refuse anything but a plain file of at most `limit` bytes."""
    with naming(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a file.")
    if status.st_size > limit:
        raise InputError(f"{path}: {status.st_size >> 20:,} MB is over the limit of {limit >> 20:,} MB.")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    check_file(path, limit)
    with naming(path):
        return path.read_bytes()


def decode_text(content: bytes, path: Path, errors: str = "strict") -> str:
    """UTF-8, unless a byte-order mark says otherwise."""
    try:
        return content.decode(json.detect_encoding(content), errors)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}, {_place(content, error.start)}: not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, limit), path)


def read_json_bytes(path: Path) -> bytes:
    """As plain UTF-8, which is all that msgspec reads."""
    content = read_bytes(path)
    return content if json.detect_encoding(content) == "utf-8" else decode_text(content, path).encode()


def read_json(path: Path, shape: Any) -> Any:
    return decode_json(read_json_bytes(path), shape, path)


def decode_json(content: bytes, shape: Any, path: Path) -> Any:
    """Decode JSON into `shape`, a msgspec type. NaN and Infinity, which Python writes, are read as null."""
    try:
        return msgspec.json.decode(content, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('got `null`', 'got `null` or NaN')}.") from error
    except msgspec.DecodeError as error:
        cause, offset = re.findall(r"^(.*?)(?: \(byte (\d+)\))?$", str(error))[0]
        if offset and content.startswith((b"NaN", b"Infinity"), int(offset)):
            nulled = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", content)
            if nulled != content:
                return decode_json(nulled, shape, path)
        cause = cause if content.strip() else "the file is empty"
        raise InputError(f"{path}, {_place(content, int(offset or len(content)))}: {cause}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path}: the JSON is nested too deeply.") from error


def parse_xml(content: bytes, path: Path) -> Any:
    """The root element. lxml opens no external entity, and limits how far the others may expand."""
    from lxml import etree

    try:
        return etree.fromstring(content.lstrip())
    except (etree.XMLSyntaxError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as XML: {str(error).replace(' (<string>, ', ' (')}.") from error


def read_xml(path: Path) -> Any:
    return parse_xml(read_bytes(path, MAX_TEXT_BYTES), path)


def _place(content: bytes, offset: int) -> str:
    line, line_start = content.count(b"\n", 0, offset) + 1, content.rfind(b"\n", 0, offset)
    return f"line {line}, column {offset - line_start}"


def parse_number(text: str | None, place: str, what: str) -> float:
    if text is None or not text.strip():
        raise InputError(f"{place}: {what} is missing.")
    with suppress(ValueError):
        if math.fabs(number := float(text)) <= MAX_COORDINATE:
            return number
    raise InputError(f"{place}: {what} is {text.strip()[:40]!r}, which is not a usable number.")


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """The visible files and sub-folders of a folder, each sorted by name."""
    files, folders = list[Path](), list[Path]()
    with naming(folder), os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not entry.name.startswith(".") and entry.name != "__MACOSX":
                # Asking a link that loops raises, where isdir says no.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
                (folders if is_folder else files).append(folder / entry.name)
    return files, folders


def walk(root: Path, problems: list[InputError] | None = None) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` with its visible files. Links are followed, each folder once."""
    pending, seen = [(root, 0)], set()
    while pending:
        folder, depth = pending.pop()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        with tolerating(problems):
            if depth > MAX_FOLDER_DEPTH:
                raise InputError(f"{folder}: folders are nested more than {MAX_FOLDER_DEPTH} deep.")
            files, folders = list_folder(folder)
            pending += [(child, depth + 1) for child in reversed(folders)]
            yield folder, files


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must not be replaced."""
    return path.is_char_device() or path.is_fifo()


def check_writable(path: Path) -> None:
    """Make a file's folder and try it, so that long work does not end with nowhere to go."""
    with naming(path):
        if not _is_stream(path):
            folder = path.resolve().parent
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()


def write_atomically(path: PathLike, content: bytes) -> None:
    """Write the whole file or leave the old one as it was, even on a full disk or a crash."""
    with naming(path):
        if _is_stream(Path(path)):
            Path(path).write_bytes(content)
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
