"""Turning the ids and numbers of very many JSON objects into arrays, quickly."""

import re
from collections import defaultdict
from itertools import count
from typing import Any

import msgspec
import numpy as np

from detviz.datasets.tables import FileId

Id = int | float | str
_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])
_PACKED_BOX = np.dtype([("tag", "u1"), ("numbers", _PACKED_FLOAT, 4)])


def numbering() -> dict[Any, float]:
    """Gives each new key the next number, as a float for `floats_array`."""
    return defaultdict(count(0.0).__next__)


def plain_id(value: Id) -> FileId:
    """7, 7.0 and "7" are one id."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else value
    return int(value) if isinstance(value, int) or value.is_integer() else str(value)


def _unpacked(values: list[Any], layout: np.dtype) -> np.ndarray:
    """MessagePack writes floats at a fixed width, which is a far quicker way into an array than NumPy's own."""
    packed = msgspec.msgpack.encode(values)
    return np.frombuffer(packed, layout, offset=len(packed) - len(values) * layout.itemsize)


def floats_array(values: list[float], dtype: type) -> np.ndarray:
    return _unpacked(values, _PACKED_FLOAT)["value"].astype(dtype)


def boxes_array(boxes: list[tuple[float, ...]]) -> np.ndarray:
    """N×4, of boxes that hold exactly four floats each."""
    return _unpacked(boxes, _PACKED_BOX)["numbers"]["value"].astype(np.float64)
