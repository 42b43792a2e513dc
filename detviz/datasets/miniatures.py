"""Tiny grey copies of a dataset's photos, which tell their brightness and which of them are alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from detviz.datasets.files import tolerating
from detviz.datasets.images import read_thumbnail

SIDE = 32
Miniatures = dict[Path | None, np.ndarray]


def _miniature(path: Path | None) -> np.ndarray:
    with tolerating([]):
        if path:
            grey = Image.fromarray(read_thumbnail(path, 3 * SIDE)).convert("L")
            return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32) / 255
    return np.full((SIDE, SIDE), np.nan, np.float32)


def read_miniatures(
    paths: Sequence[Path | None],
    progress: Callable[[float], object] | None = None,
    known: Miniatures | None = None,
) -> np.ndarray:
    """N×32×32 float32 from 0 to 1; NaN for a photo that is absent or cannot be read.

    `known` keeps those that were read, so that work that was interrupted goes on where it stopped.
    """
    known = {} if known is None else known
    wanted = [path for path in dict.fromkeys(paths) if path not in known]
    with ThreadPoolExecutor(2) as pool:
        for start in range(0, len(wanted), 16):
            if progress:
                progress(1 - (len(wanted) - start) / len(paths))
            known.update(zip(some := wanted[start : start + 16], pool.map(_miniature, some), strict=True))
    return np.array([known[path] for path in paths], np.float32).reshape(-1, SIDE, SIDE)
