"""Loads the compiled loops that the window's thread calls, so that it never has to compile one."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from subprocess import DEVNULL

import numpy as np

from detviz.datasets.subprocess_io import start_module
from detviz.evaluation import warm_up as evaluation
from detviz.explain.covering import touching
from detviz.ops import raster
from detviz.ops.nms import first_covering, suppress
from detviz.process import making_lasting_objects

_BOX = np.array([[0, 0, 1, 1]], np.float32)


@cache
def warm_up() -> None:
    """Call from a worker."""
    with making_lasting_objects():
        suppress(_BOX, np.zeros(1, np.int64), 0.5)
        first_covering(_BOX, _BOX, 0.5)
        evaluation.warm_up()
        raster.warm_up()


@contextmanager
def warming_up() -> Iterator[None]:
    """After an install, a second process fills Numba's cache while this one compiles the detector's own loops."""
    if raster.paint_cells.is_ready:  # the last to be compiled
        yield
        return
    with making_lasting_objects():
        is_cold = raster.paint_cells.awaits_caching
    with start_module(__name__, stdout=DEVNULL, stderr=DEVNULL) if is_cold else nullcontext():
        yield
        # First detections call for it, and compiling it then would slow the pages that are being built ahead.
        touching(_BOX, _BOX)
    warm_up()


if __name__ == "__main__":
    warm_up()
