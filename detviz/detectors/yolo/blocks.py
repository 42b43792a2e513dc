"""The installed Ultralytics' layer classes, without importing Ultralytics.

Importing the package probes the network, writes a settings file, replaces `torch.save` and `Image.open`, and changes
thread counts, print options and the environment. Its layers need none of that. So the few files that define them are
run as private modules, which no other code sees, and the rest of the package is never reached.
"""

import builtins
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from torch import nn

from detviz.errors import InputError

_FILES = ("conv", "block", "transformer", "activation")


def layer_class(name: str) -> type[nn.Module] | None:
    """By its name alone, since the layers have moved between files from release to release."""
    found = (getattr(_module(file), name, None) for file in _FILES if (_folder() / f"{file}.py").is_file())
    return next((each for each in found if isinstance(each, type) and issubclass(each, nn.Module)), None)


def _folder() -> Path:
    if (spec := find_spec("ultralytics")) is None or spec.origin is None:
        raise InputError("it is an Ultralytics YOLO, which needs one more package: pip install 'detviz[yolo]'")
    return Path(spec.origin).parent / "nn" / "modules"


@cache
def _module(file: str) -> ModuleType:
    module = ModuleType(f"ultralytics.nn.modules.{file}")
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    SourceFileLoader(module.__name__, str(_folder() / f"{file}.py")).exec_module(module)
    return module


def _import(name: str, scope: Any = None, inner: Any = None, wanted: tuple[str, ...] = (), level: int = 0) -> object:
    """What `import` means inside those files."""
    if level == 1 and name:
        return _module(name)
    if level or name.partition(".")[0] == "ultralytics":
        return SimpleNamespace(**{each: _OutOfReach(each) for each in wanted or ()})
    return builtins.__import__(name, scope, inner, wanted, level)


class _OutOfReach:
    """Stands for a helper from the rest of the package. A layer that uses one fails, and so gives no wrong result."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise InputError(f"one of its layers needs Ultralytics' {self._name}, which detviz does not load")

    __bool__ = __call__
