"""Settings for a whole process. Only the `detviz` command makes them: a program that imports detviz keeps its own."""

import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_INTERVAL = 2e-4
_LONGEST_PAUSE = 0.008
_OLDEST = 2
_started = 0.0


def tune_for_torch() -> None:
    """Call before torch is imported, which is when GNU's OpenMP reads this.

    After each operator torch's threads spin for milliseconds. When anything else wants a core, the window included,
    that makes a trace several times slower.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def tune_for_photos() -> None:
    from PIL import Image

    from detviz.datasets.images import allow_large_photos

    allow_large_photos()
    # Blocks this large come straight from the system. Smaller ones are cleared while all other threads wait.
    Image.core.set_block_size(max(Image.core.get_block_size(), 256 << 20))


def tune_for_window() -> None:
    """Keep the other threads and the garbage collector from holding up the window's thread."""
    # Qt lets go of the interpreter in many calls, and would wait 5 ms for a busy worker after each.
    sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_INTERVAL))
    # A collection stops every thread, so what survives a slow one is left out of later ones.
    if _watch not in gc.callbacks:
        _freeze()
        gc.callbacks.append(_watch)


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """For imports, which collections would only slow down. Does nothing unless `tune_for_window` was called."""
    if _watch not in gc.callbacks:
        yield
        return
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        _freeze()
        if was_enabled:
            gc.enable()


def _freeze() -> None:
    gc.freeze()
    gc.collect()  # of nothing: it stops the frozen objects from counting towards the wait for the next full one


def _watch(phase: str, details: dict[str, int]) -> None:
    global _started
    if phase == "start":
        _started = time.thread_time()
    elif details["generation"] == _OLDEST and time.thread_time() - _started > _LONGEST_PAUSE:
        gc.freeze()
