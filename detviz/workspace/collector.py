"""Keeps Python's garbage collector, which stops every thread, from walking over libraries and large datasets."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_PAUSE = 0.008
_OLDEST = 2
_started = 0.0


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """For imports, which collections would only slow down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        _freeze()
        if was_enabled:
            gc.enable()


def keep_pauses_short() -> None:
    """What survives a slow full collection is left out of later ones. Reference counts still free it."""
    if _watch not in gc.callbacks:
        _freeze()
        gc.callbacks.append(_watch)


def _freeze() -> None:
    gc.freeze()
    gc.collect()  # of nothing: it stops the frozen objects from counting towards the wait for the next full one


def _watch(phase: str, details: dict[str, int]) -> None:
    global _started
    if phase == "start":
        _started = time.thread_time()
    elif details["generation"] == _OLDEST and time.thread_time() - _started > _LONGEST_PAUSE:
        gc.freeze()
