"""How detviz compiles the loops that cannot be vectorised."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any


class _Kernel:
    """Stands in for Numba's function until first use, since importing Numba would add a quarter to the launch."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    def __getattr__(self, name: str) -> Any:
        """Which is how Numba recognises it inside another kernel."""
        return getattr(self._dispatcher, name)

    @property
    def is_ready(self) -> bool:
        return "_dispatcher" in vars(self) and bool(self._dispatcher.signatures)

    @property
    def awaits_caching(self) -> bool:
        """Whether first use would compile it, and leave the machine code for other processes."""
        file = getattr(self._dispatcher._cache, "_cache_file", None)
        return file is not None and not file._load_index()

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        kernel: Any = numba.njit(nogil=True, **self._options)(self._function)
        with suppress(RuntimeError):  # no folder can be written
            kernel.enable_caching()
        save = kernel._cache.save_overload

        def save_if_there_is_room(*result: object) -> None:
            with suppress(OSError):
                save(*result)

        kernel._cache.save_overload = save_if_there_is_room
        return kernel


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` that lets other threads run, and keeps its machine code wherever it can be written."""
    return lambda function: _Kernel(function, options)
