"""A labelled dataset in the form that training wants: decoded once, at one scale, with cached regions."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import platformdirs
import torch
from torch import Tensor

from detviz.datasets.images import read_image
from detviz.datasets.tables import Labels
from detviz.errors import InputError
from detviz.ops.boxes import area
from detviz.ops.selective_search import propose

Progress = Callable[[str, int, int, str], None]  # task, done, total, note
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Layout:
    """What is on one photo, in pixels of its resized copy."""

    size: np.ndarray  # width, height
    boxes: np.ndarray
    classes: np.ndarray
    regions: np.ndarray  # from selective search; empty if no network needs them


@dataclass(frozen=True)
class TrainingSet:
    pixels: Tensor  # N×S×S×3 bytes, each photo in the top left corner of its square
    layouts: list[Layout]
    class_names: tuple[str, ...]

    def photo(self, index: int) -> Tensor:
        """3×H×W, in 0 to 1."""
        width, height = self.layouts[index].size
        return self.pixels[index, :height, :width].permute(2, 0, 1) / 255

    def fingerprint(self) -> str:
        """Changes when the labels do, so that a run is never resumed on other data."""
        digest = hashlib.sha256(repr(self.class_names).encode())
        for layout in self.layouts:
            digest.update(layout.size.tobytes() + layout.boxes.tobytes() + layout.classes.tobytes())
        return digest.hexdigest()


def map_on_threads(work: Callable[[int], _Result], count: int, task: str, progress: Progress) -> list[_Result]:
    """`work(0)` to `work(count − 1)` on every core. An error or an interrupt drops the calls not yet started."""
    results = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            for result in pool.map(work, range(count)):
                results.append(result)
                progress(task, len(results), count, "")
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def cached_regions(rgb: np.ndarray) -> np.ndarray:
    """Selective search's regions, kept in the user's cache under a hash of the pixels."""
    key = hashlib.sha256(repr(rgb.shape).encode() + rgb.tobytes()).hexdigest()
    path = platformdirs.user_cache_path("detviz") / "regions-2" / f"{key}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):  # not there yet, or cut short by an interrupted run
        regions = propose(rgb)
    with suppress(OSError):  # without a cache, the next run searches again
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, regions)
    return regions


def _photo_paths(labels: Labels) -> Sequence[Path]:
    missing = [image.name for image in labels.images if image.path is None]
    if missing:
        raise InputError(
            f"{missing[0]}: photo not found ({len(missing)} of {len(labels.images)} are missing); "
            "name their folder with --images"
        )
    return [image.path for image in labels.images if image.path is not None]


def load_training_set(
    labels: Labels, side: int, with_regions: bool, device: torch.device, scratch: Path, progress: Progress
) -> TrainingSet:
    """Decode every photo with its longer side at `side`. Crowd regions and boxes without area are left out."""
    paths = _photo_paths(labels)
    if not (area(labels.boxes[~labels.crowd]) > 0).any():
        raise InputError(f"{labels.source}: has no box to learn from")
    # Backed by a file in `scratch`, so that a dataset may be larger than memory. A full disk under it kills Python.
    if (needed := len(paths) * side * side * 3) > shutil.disk_usage(scratch).free:
        raise InputError(f"{scratch}: the disk has no room for {needed >> 20:,} MB of decoded photos")
    with tempfile.TemporaryFile(dir=scratch) as file:
        squares = np.memmap(file, np.uint8, "w+", shape=(len(paths), side, side, 3))

    def load(index: int) -> Layout:
        rgb = read_image(paths[index])
        original = np.array(rgb.shape[1::-1])
        size = np.maximum(1, np.round(original * side / original.max())).astype(np.int64)
        method = cv2.INTER_AREA if original.max() > side else cv2.INTER_LINEAR
        squares[index, : size[1], : size[0]] = cv2.resize(rgb, size.tolist(), interpolation=method)
        scale = np.tile(size / original, 2)
        rows = labels.rows_of(index)
        rows = rows[~labels.crowd[rows]]
        boxes = np.clip(labels.boxes[rows] * scale, 0, np.tile(size, 2)).astype(np.float32)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        regions = cached_regions(rgb) * scale if with_regions else np.empty((0, 4))
        return Layout(
            size, boxes[has_area], labels.classes[rows][has_area].astype(np.int64), regions.astype(np.float32)
        )

    layouts = map_on_threads(load, len(paths), "Selective search" if with_regions else "Reading photos", progress)
    pixels = torch.from_numpy(squares)
    if device.type == "cuda" and pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
        pixels = pixels.to(device)
    return TrainingSet(pixels, layouts, tuple(labels.class_names))
