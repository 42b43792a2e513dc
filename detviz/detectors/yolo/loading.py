"""From an Ultralytics checkpoint or live model to a Detector."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from detviz.detectors.assumptions import Assumed
from detviz.detectors.yolo.checkpoint import read_model
from detviz.detectors.yolo.detector import HeadChoice, TwoHeadedDetector, YoloDetector
from detviz.detectors.yolo.model import Model, copy_of
from detviz.errors import InputError


def is_live(model: object) -> bool:
    """Whether it is an `ultralytics.YOLO`, or the network inside one."""
    return any(kind.__module__.startswith("ultralytics.") for kind in type(model).__mro__)


def is_checkpoint(classes: Iterable[str]) -> bool:
    """From the classes that a pickle names."""
    return any(name.startswith("ultralytics.nn.") for name in classes)


def load(
    source: object, class_names: Sequence[str] | None, assumed: Assumed | None, device: torch.device
) -> YoloDetector:
    title = source.name if isinstance(source, Path) else type(source).__name__
    model = read_model(source) if isinstance(source, Path) else _copy(source, title)
    if class_names:
        if len(class_names) != len(model.class_names):
            raise InputError(f"{title} has {len(model.class_names)} classes, but {len(class_names)} names were given")
        model = replace(model, class_names=tuple(class_names))
    if len(model.heads) == 1:
        return YoloDetector(model, title, next(iter(model.heads)), device)
    if not isinstance(assumed, HeadChoice):
        assumed = HeadChoice().corrected_beside(source) if isinstance(source, Path) else HeadChoice()
    detector = TwoHeadedDetector(model, title, assumed.head, device)
    detector.assumptions = assumed
    return detector


def _copy(live: object, title: str) -> Model:
    try:
        return copy_of(live)
    except InputError as error:
        raise InputError(f"{title}: {error}") from error
