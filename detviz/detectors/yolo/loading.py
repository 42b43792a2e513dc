"""From an Ultralytics checkpoint or live model to a Detector."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from detviz.detectors.assumptions import Assumed
from detviz.detectors.checkpoints import reading
from detviz.detectors.yolo.checkpoint import read_model
from detviz.detectors.yolo.detector import HeadChoice, TwoHeadedDetector, YoloDetector
from detviz.detectors.yolo.model import Model, copy_of
from detviz.errors import InputError

_TRIAL_SIDE = 64


def is_live(model: object) -> bool:
    """Whether it is an `ultralytics.YOLO`, or the network inside one."""
    return any(kind.__module__.startswith("ultralytics.") for kind in type(model).__mro__)


def is_checkpoint(classes: Iterable[str]) -> bool:
    """From the classes that a pickle names."""
    return any(name.startswith("ultralytics.nn.") for name in classes)


def load(
    source: object, class_names: Sequence[str] | None, assumed: Assumed | None, device: torch.device
) -> YoloDetector:
    choice = assumed if isinstance(assumed, HeadChoice) else None
    if not isinstance(source, Path):
        title = type(source).__name__
        return _detector(_copy(source, title), title, class_names, choice or HeadChoice(), device)
    model = read_model(source)
    with reading(source):  # layers that do not fit one another show only when they run
        choice = choice or (HeadChoice().corrected_beside(source) if len(model.heads) > 1 else HeadChoice())
        detector = _detector(model, source.name, class_names, choice, device)
        detector.trace(np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8), _TRIAL_SIDE)
    return detector


def _detector(
    model: Model, title: str, class_names: Sequence[str] | None, choice: HeadChoice, device: torch.device
) -> YoloDetector:
    if class_names:
        if len(class_names) != len(model.class_names):
            raise InputError(f"{title} has {len(model.class_names)} classes, but {len(class_names)} names were given")
        model = replace(model, class_names=tuple(class_names))
    if len(model.heads) == 1:
        return YoloDetector(model, title, next(iter(model.heads)), device)
    detector = TwoHeadedDetector(model, title, choice.head, device)
    detector.assumptions = choice
    return detector


def _copy(live: object, title: str) -> Model:
    try:
        return copy_of(live)
    except InputError as error:
        raise InputError(f"{title}: {error}") from error
