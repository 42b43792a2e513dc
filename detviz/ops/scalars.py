"""For compiled loops, where Numba leaves `min` and `max` as calls that rule out vector instructions."""

from typing import Any

from detviz.ops.compiled import compiled


@compiled(inline="always")
def smaller(first: Any, second: Any) -> Any:
    return second if second < first else first


@compiled(inline="always")
def larger(first: Any, second: Any) -> Any:
    return second if second > first else first
