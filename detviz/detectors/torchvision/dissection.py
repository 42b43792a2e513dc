"""Runs a traced photo through the backbone again, to see inside its feature pyramid and to time the alternatives."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool, LastLevelP6P7

from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.torchvision.devices import frozen
from detviz.errors import InputError
from detviz.pipeline.head import Progress
from detviz.pipeline.level import Level
from detviz.pipeline.pyramid import Copy, Dissection, Merge, Stage
from detviz.pipeline.trace import Trace

MOST_COPY_PIXELS = 6_000_000
_TIMING_SECONDS, _MOST_TIMINGS = 0.15, 3
_EXTRA_STEPS = {LastLevelMaxPool: "every second cell", LastLevelP6P7: "3×3, stride 2"}
Result = TypeVar("Result")


@torch.inference_mode()
def dissect(detector: TorchDetector, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Dissection:
    """`pixels` is the photo that `trace` was made of."""
    body, pyramid = _parts(detector)
    batch = detector.prepare_at(pixels, trace.transform.resized)
    with _interruptible(body, progress, 0.0):
        stages, backbone_seconds = _timed(detector, lambda: body(batch))
    _, pyramid_seconds = _timed(detector, lambda: pyramid(stages))
    merges: list[Merge] = []
    merged = None
    for level, stage, block in reversed([*zip(trace.levels, stages.values(), pyramid.inner_blocks, strict=False)]):
        lateral = block(stage)
        merged = lateral if merged is None else lateral + functional.interpolate(merged, lateral.shape[-2:])
        # Channel by channel in memory, which is how they are shown.
        maps = (_like(level, lateral.contiguous()), _like(level, merged.contiguous()))
        merges.insert(0, Merge(_summary(level, stage), *maps, merges[0].merged if merges else None))
    extra = pyramid.extra_blocks
    step, from_stage = _EXTRA_STEPS.get(type(extra), ""), not getattr(extra, "use_P5", True)
    return Dissection(tuple(merges), step, from_stage, backbone_seconds, pyramid_seconds)


@torch.inference_mode()
def image_pyramid(
    detector: TorchDetector, trace: Trace, pixels: np.ndarray, progress: Progress | None = None
) -> tuple[Copy, ...]:
    """One copy for each level that the pyramid makes of a backbone stage, finest first. Equal strides share a copy."""
    body, pyramid = _parts(detector)
    levels = trace.levels[: len(pyramid.inner_blocks)]
    scales = [max(levels[-1].stride) / max(level.stride) for level in levels]
    copies: dict[float, Copy] = {}
    for scale in sorted(set(scales)):
        size = (round(trace.transform.resized[0] * scale), round(trace.transform.resized[1] * scale))
        if size[0] * size[1] > MOST_COPY_PIXELS:
            copies[scale] = Copy(scale, size)
            continue
        batch = detector.prepare_at(pixels, size)
        with _interruptible(body, progress, len(copies) / len(scales)):
            stages, seconds = _timed(detector, lambda batch=batch: body(batch))  # type: ignore[misc]
        extent = (batch.shape[-1] / scale, batch.shape[-2] / scale)
        copies[scale] = Copy(scale, size, _summary(levels[-1], [*stages.values()][-1]), seconds, extent)
    return tuple(copies[scale] for scale in scales)


def _parts(detector: TorchDetector) -> tuple[nn.Module, Any]:
    backbone = detector.network.backbone
    if not (hasattr(backbone, "body") and hasattr(getattr(backbone, "fpn", None), "inner_blocks")):
        raise InputError(
            f"{detector.info.title} has a backbone of its own design, without torchvision's feature pyramid, "
            "so there are no lateral or upsampled maps to show. Its own maps are under Features."
        )
    return backbone.body, backbone.fpn


def _like(level: Level, maps: Tensor) -> Level:
    made = Level(level.name, frozen(maps[0]), level.stride)
    made.strength  # noqa: B018 (worked out on this thread, not the window's)
    return made


def _summary(level: Level, maps: Tensor) -> Stage:
    return Stage(level.name.replace("P", "C"), maps.shape[1], _like(level, maps).strength)


def _timed(detector: TorchDetector, work: Callable[[], Result]) -> tuple[Result, float]:
    """The best of a few runs, where the work is quick."""
    times, start = [], time.perf_counter()
    while True:
        watch = detector.stopwatch()
        result = work()
        watch.lap("work")
        times.append(watch.laps["work"])
        if len(times) == _MOST_TIMINGS or time.perf_counter() - start > _TIMING_SECONDS:
            return result, min(times)


@contextmanager
def _interruptible(body: nn.Module, progress: Progress | None, share: float) -> Iterator[None]:
    """Report before each of the backbone's layers, where the job may be told to stop: a large copy takes seconds."""
    with ExitStack() as hooks:
        for layer in body.children():
            hooks.enter_context(layer.register_forward_pre_hook(lambda *_: progress(share) if progress else None))
        yield
