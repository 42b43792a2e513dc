"""A first look at a file, from which a format tells whether it is its own."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from detviz.datasets.files import decode_text, naming, read_json
from detviz.errors import InputError

_HEAD_BYTES = 1 << 16
_MOST_RECORDS = _MOST_LINES = 20
_NEXT_ITEM = re.compile(r"\s*[\[,]\s*")


_CELL_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A)")  # a spreadsheet's, which is a broken row and no comment


def content_lines(text: str) -> list[tuple[int, str]]:
    """Numbered from 1, without blank lines and comments."""
    stripped = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, line) for number, line in stripped if line and (line[0] != "#" or _CELL_ERROR.match(line))]


def first_objects(head: str) -> list[dict[str, Any]]:
    """The first objects of a JSON list, of which `head` may be only the start."""

    def items() -> Iterator[Any]:
        decoder, end = json.JSONDecoder(), 0
        with suppress(ValueError, RecursionError):
            while gap := _NEXT_ITEM.match(head, end):
                item, end = decoder.raw_decode(head, gap.end())
                yield item

    return [item for item in islice(items(), _MOST_RECORDS) if isinstance(item, dict)]


class Probe:
    """Each view of the file is made when a format first asks for it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def head(self) -> str:
        with naming(self.path):
            if not self.path.is_file():
                self.path.stat()
                raise InputError(f"{self.path}: not a file.")
            with self.path.open("rb") as file:
                return decode_text(file.read(_HEAD_BYTES), self.path, "replace")

    @cached_property
    def lines(self) -> list[str]:
        return [line for _, line in content_lines("\n".join(self.head.splitlines()[:200]))[:_MOST_LINES]]

    @cached_property
    def root_tag(self) -> str | None:
        found = re.search(r"<([A-Za-z_][\w.-]*)", re.sub(r"<!--.*?(-->|$)", "", self.head, flags=re.DOTALL))
        return found[1] if found else None

    @cached_property
    def is_list(self) -> bool:
        return self.head.lstrip().startswith("[")

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The first objects of a file that is a JSON list."""
        if not self.is_list:
            return []
        if found := first_objects(self.head):
            return found
        return [item for item in read_json(self.path, list)[:_MOST_RECORDS] if isinstance(item, dict)]

    @cached_property
    def members(self) -> dict[str, msgspec.Raw]:
        """Those of a file that is a JSON object, left undecoded."""
        if self.is_list or re.match(r'\s*(["\d-]|null|true|false)', self.head):
            return {}
        return read_json(self.path, dict[str, msgspec.Raw])

    def member_head(self, name: str) -> str:
        return bytes(memoryview(self.members.get(name, b""))[:_HEAD_BYTES]).decode(errors="replace")
