"""Changing some items of a JSON file's lists, while every other byte stays as it is."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detviz.datasets.files import decode_text
from detviz.errors import InputError

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass
class JsonList:
    start: int
    end: int = 0
    texts: list[str | None] = field(default_factory=list)  # None once deleted
    gaps: tuple[str, str, str] | None = None  # before the first item, between two, and after the last
    is_changed: bool = False

    def put(self, row: int | None, text: str | None) -> int:
        """Replace an item, or with a row of None add one. Gives its row."""
        if row is None:
            row = len(self.texts)
            self.texts.append(None)
        self.is_changed |= self.texts[row] != text
        self.texts[row] = text
        return row


class JsonText:
    """A JSON object, some of whose members are lists to be edited. Those that it lacks are added."""

    def __init__(self, content: bytes, path: Path, list_names: Collection[str]) -> None:
        self.encoding, self.text = json.detect_encoding(content), decode_text(content, path)
        self.lists: dict[str, JsonList] = {}
        self.others: dict[str, Any] = {}
        try:
            end = self._scan(list_names)
        except (ValueError, IndexError, RecursionError) as error:
            raise InputError(f"{path}: it is no longer the JSON file that was opened: {error}.") from error
        for name in [name for name in list_names if name not in self.lists]:
            member = f', "{name}": []'
            self.text, end = self.text[:end] + member + self.text[end:], end + len(member)
            self.lists[name] = JsonList(end - 2, end)
        layout = re.match(r"\s*\{[ \t]*(\r?\n)([ \t]*)", self.text)
        self._newline, self._indent = (layout[1], layout[2]) if layout else ("", "")
        sample = next((each.texts[0] for each in self.lists.values() if each.texts), None)
        self._is_indented = bool(layout) and "\n" in (sample or "\n")
        self._separators = (", ", ": ") if '": ' in (sample or self.text[:1000]) else (",", ":")
        self._is_ascii = self.text.isascii()

    def _skip(self, place: int) -> int:
        gap = _GAP.match(self.text, place)
        assert gap
        return gap.end()

    def _scan(self, list_names: Collection[str]) -> int:
        """Gives the end of the last member."""
        text, end = self.text, self._skip(0) + 1
        if text[end - 1] != "{":
            raise ValueError("it is not an object")
        while text[place := self._skip(end)] != "}":
            name, end = _DECODER.raw_decode(text, place)
            if name in list_names and text[self._skip(end)] == "[":
                self.lists[name] = self._scan_list(self._skip(end))
                end = self.lists[name].end
            else:
                self.others[name], end = _DECODER.raw_decode(text, self._skip(end))
        return end

    def _scan_list(self, start: int) -> JsonList:
        text, found, end, gaps = self.text, JsonList(start), start + 1, list[str]()
        while text[place := self._skip(end)] != "]":
            if len(gaps) < 2:
                gaps.append(text[end:place])
            end = _DECODER.raw_decode(text, place)[1]
            found.texts.append(text[place:end])
        found.end = place + 1
        if gaps:
            found.gaps = gaps[0], gaps[1] if len(gaps) > 1 else "," + (gaps[0] or " "), text[end:place]
        return found

    def dump(self, item: Any) -> str:
        """An item for one of the lists, laid out like the file's own."""
        if not self._is_indented:
            return json.dumps(item, ensure_ascii=self._is_ascii, separators=self._separators)
        text = json.dumps(item, ensure_ascii=self._is_ascii, indent=self._indent)
        return text.replace("\n", self._newline + 2 * self._indent)

    def content(self) -> bytes:
        pieces, done, inner = [], 0, self._newline + 2 * self._indent
        for each in sorted(self.lists.values(), key=lambda each: each.start):
            if each.is_changed:
                before, between, after = each.gaps or (inner, "," + inner, self._newline + self._indent)
                items = between.join(filter(None, each.texts))
                pieces += [self.text[done : each.start], "[", *((before, items, after) if items else ()), "]"]
                done = each.end
        return "".join([*pieces, self.text[done:]]).encode(self.encoding)
