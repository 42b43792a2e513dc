"""How detviz compiles the loops that cannot be vectorised. They release the GIL, so the window runs meanwhile."""

import hashlib
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


class _Kernel:
    """Stands in for Numba's function until first use, since importing Numba would add a quarter to the launch."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._cached(*arguments)
        except OSError:  # the disk is full: Numba has compiled the loop, and failed only to store it
            return self._cached(*arguments)

    def __getattr__(self, name: str) -> Any:
        """Numba reads these when another kernel calls this one. The machine code is then stored with that kernel's."""
        return getattr(self._uncached, name)

    @property
    def is_ready(self) -> bool:
        """Whether a call would run without compiling or loading."""
        return "_cached" in vars(self) and bool(self._cached.signatures)

    @property
    def awaits_caching(self) -> bool:
        """Whether first use would compile it, and leave the machine code for other processes."""
        folder = self._cached.stats.cache_path
        return folder is not None and not any(Path(folder).glob(f"*{self._digest}*.nbc"))

    @cached_property
    def _uncached(self) -> Any:
        return self._jit(self._function)

    @cached_property
    def _cached(self) -> Any:
        # Numba names its cache files after the function, and watches only the function's own source file. With the
        # digest in the name, a change to a callee or a constant in any other file leads to other cache files.
        function = self._function
        renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        renamed.__defaults__, renamed.__qualname__ = function.__defaults__, f"{function.__qualname__}_{self._digest}"
        kernel = self._jit(renamed)
        with suppress(RuntimeError):  # no folder can be written
            kernel.enable_caching()
        return kernel

    def _jit(self, function: Any) -> Any:
        import numba

        return numba.njit(nogil=True, **self._options)(function)

    @cached_property
    def _digest(self) -> str:
        """Of all that the machine code is made from: the source, the callees and the constants, in whichever file."""
        code = self._function.__code__
        digest = hashlib.sha256(Path(code.co_filename).read_bytes() + f"{code.co_firstlineno}".encode())
        for value in _values_named(sorted(_names_in(code)), self._function.__globals__, set()):
            digest.update(value._digest.encode() if isinstance(value, _Kernel) else pickle.dumps(value))
        return digest.hexdigest()[:16]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _values_named(names: list[str], namespace: Mapping[str, Any], seen: set[int]) -> Iterator[object]:
    """The kernels and constants that these names reach, directly or as attributes of a module or a class."""
    for value in (namespace[name] for name in names if name in namespace):
        if isinstance(value, ModuleType | type):
            if id(value) not in seen:
                seen.add(id(value))
                yield from _values_named(names, vars(value), seen)
        elif isinstance(value, _Kernel) or not (callable(value) or hasattr(value, "__get__")):
            yield value


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` that lets other threads run, and keeps its machine code wherever it can be written."""
    return lambda function: _Kernel(function, options)
