"""Putting live numbers into a lesson's sentences. A name is only ever looked up: nothing is evaluated."""

import re
from collections.abc import Callable
from typing import Any, Literal

_SLOT = re.compile(r"\{([a-z][a-z0-9_.]*)(?::([0-9]|%|[^{}/]+/[^{}/]+))?\}")
Lookup = Callable[[str], Any]
Lack = Literal["time", "object", "labels", "detector", "example"]


class Lacking(Exception):
    """This photo or detector has no such number."""

    def __init__(self, what: Lack) -> None:
        self.what = what


def names_in(template: str) -> list[str]:
    return [slot[1] for slot in _SLOT.finditer(template)]


def filled(template: str, lookup: Lookup) -> str:
    """`{name}`, `{name:3}` for three decimals, `{name:%}` for a share, or `{name:box/boxes}` for a count of things."""
    return _SLOT.sub(lambda slot: _printed(lookup(slot[1]), slot[2] or ""), template)


def _printed(value: Any, form: str) -> str:
    if not isinstance(value, int | float):
        return str(value)
    if "/" in form:
        return f"{value:,} {form.split('/')[value != 1]}"
    if form == "%":  # a share that is nearly all or nothing is not rounded to either
        places = next((each for each in range(4) if 0 < round(100 * value, each) < 100), 0)
        return f"{value:.{places}%}"
    return f"{value:z,.{form or (0 if isinstance(value, int) else 2)}f}".replace("-", "−")
