"""Reading or writing a large file in a process of its own, since JSON and XML libraries stop every thread meanwhile."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from detviz.datasets.files import naming
from detviz.errors import InputError

Content = TypeVar("Content")
LARGE_BYTES = 12 << 20
MANY_BOXES = 10_000
_is_wanted = ContextVar("is_wanted", default=False)


@contextmanager
def sparing_other_threads() -> Iterator[None]:
    token = _is_wanted.set(True)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def start_module(name: str, **streams: Any) -> subprocess.Popen[bytes]:
    """Not with multiprocessing, which would run the caller's script again."""
    # With -P it imports from where this process does, and not from a working folder that may be a dataset's.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-P", "-m", name], env=environment, **streams)


def read_in_subprocess(read: Callable[..., Content], path: Path, *arguments: object) -> Content:
    """`read(path, *arguments)`."""
    with naming(path):
        if not _is_wanted.get() or path.stat().st_size < LARGE_BYTES:
            return read(path, *arguments)
    return _run_in_subprocess(partial(read, path, *arguments), f"{path}: reading it")


def write_in_subprocess(write: Callable[[], Content], path: Path, boxes: int) -> Content:
    """`write()`, which goes through this many boxes. It must be a partial of a module's function."""
    return write() if boxes < MANY_BOXES else _run_in_subprocess(write, f"{path}: writing it")


def _run_in_subprocess(work: Callable[[], Content], subject: str) -> Content:
    with start_module(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                pickle.dump(work, process.stdin, pickle.HIGHEST_PROTOCOL)
            outcome = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{subject} was cut short, perhaps for lack of memory.") from error
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve() -> None:
    work = pickle.load(sys.stdin.buffer)
    try:
        outcome = work()
    except Exception as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _serve()
