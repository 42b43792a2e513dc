"""How a changed setting costs only the steps after it."""

from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Reuse:
    """The calls that one replay made. It takes over an earlier replay's result wherever the arguments are equal.

    Nothing is shared but results, so replays on other threads, at other settings, displace none of them.
    """

    def __init__(self, earlier: "Reuse | None" = None) -> None:
        self._calls: dict[Callable[..., Any], tuple[tuple[object, ...], Any]] = dict(earlier._calls) if earlier else {}

    def __call__(self, function: Callable[..., Result], *arguments: object) -> Result:
        last = self._calls.get(function)
        if last is None or last[0] != arguments:
            last = self._calls[function] = (arguments, function(*arguments))
        return last[1]

    def adopt(self, other: "Reuse") -> None:
        self._calls = dict(other._calls)
