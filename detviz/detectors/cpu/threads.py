"""What lets Numba's loops work beside torch's operators: its threads, and maps in NumPy's memory."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

_Task = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_ELEMENTS_WORTH_SHARING = 200_000


@cache
def _torch_parallel_for() -> Callable[..., int] | None:
    """From torch's stable C interface. Builds that keep the library elsewhere get one thread."""
    for library in Path(torch.__file__).parent.glob("lib/*torch_cpu.*"):
        if library.suffix in (".so", ".dylib", ".dll"):
            return getattr(ctypes.CDLL(str(library)), "torch_parallel_for", None)
    return None


def in_parallel(kernel: Callable[..., None], count: int, elements: int, *arguments: Any) -> None:
    """Share `kernel(start, stop, *arguments)` over 0 to `count` among torch's threads, if `elements` repay that.

    Threads of Numba's own would fight torch's, which spin for milliseconds after every operator.
    """
    parallel_for = _torch_parallel_for()
    if parallel_for is None or elements < _ELEMENTS_WORTH_SHARING:
        kernel(0, count, *arguments)
        return
    kernel(0, 0, *arguments)  # any compiling happens here, and not while threads spin
    finished: list[int] = []
    errors: list[BaseException] = []

    def task(start: int, stop: int, _context: int) -> None:
        try:
            kernel(start, stop, *arguments)
            finished.append(stop - start)
        except BaseException as error:  # ctypes would swallow it, Ctrl+C included
            errors.append(error)

    parallel_for(ctypes.c_int64(0), ctypes.c_int64(count), ctypes.c_int64(1), _Task(task), None)
    if errors or sum(finished) != count:
        raise errors[0] if errors else RuntimeError(f"{kernel.__name__} was interrupted")


def new_map(like: Tensor, channels: int, height: int, width: int, count: int | None = None) -> Tensor:
    """An uninitialised channels-last N×C×H×W map, of the type, device and (by default) N of `like`.

    NumPy asks for huge pages and torch does not, which makes the first write to a large map nine times as fast.
    """
    shape = (len(like) if count is None else count, height, width, channels)
    if not like.is_cpu or 0 in shape:
        return like.new_empty(shape).permute(0, 3, 1, 2)
    memory = np.empty(np.prod(shape) * like.itemsize + 64, dtype=np.uint8)
    start = -memory.ctypes.data % 64
    return torch.from_numpy(memory[start : start - 64]).view(like.dtype).view(shape).permute(0, 3, 1, 2)


def cells(maps: Tensor) -> np.ndarray:
    """N×C×H×W as a contiguous N×H×W×C array, which shares the memory of a channels-last map."""
    return maps.permute(0, 2, 3, 1).contiguous().numpy()
