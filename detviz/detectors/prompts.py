"""Giving words to a detector that takes them. Imports no torch."""

from collections.abc import Sequence

import numpy as np

from detviz.datasets.tables import Labels
from detviz.detectors.base import Detector
from detviz.detectors.capabilities import HasPrompt
from detviz.errors import InputError
from detviz.pipeline.phrases import MOST_PHRASES


def prompted(detector: Detector, prompt: str | Sequence[str]) -> Detector:
    if not isinstance(detector, HasPrompt):
        raise InputError(
            f"{detector.info.title} has fixed classes, so it takes no prompt. google/owlvit-base-patch32 takes one"
        )
    return detector.with_prompt(prompt)


def labelled_classes(labels: Labels | None) -> tuple[str, ...]:
    """The prompt for when none was given: the classes that have a labelled box."""
    if labels is None:
        return ()
    return tuple(labels.class_names[each] for each in np.unique(labels.classes)[:MOST_PHRASES])
