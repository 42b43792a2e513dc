"""Loading the model that a command names, with no guess left unsaid."""

from pathlib import Path
from typing import TYPE_CHECKING

from detviz.cli.terminal import print_notes
from detviz.detectors.assumptions import path_beside
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.tables import Labels
    from detviz.detectors.base import Detector


def load_model(
    model: str, device: str | None, labels: "Labels | None" = None, prompt: str | None = None, tile: int | None = None
) -> "Detector":
    """One that can name none of the classes of `labels` is refused here, before it runs."""
    from detviz.datasets.classes import match_classes
    from detviz.datasets.notes import listed
    from detviz.detectors.huggingface.files import cached_folder, is_hub_name
    from detviz.detectors.loading import load_detector

    if is_hub_name(model) and not cached_folder(model):
        print_notes([f"Downloading {model} from Hugging Face."])
    detector = _with_words(load_detector(model, device), prompt, labels)
    info, assumed = detector.info, detector.assumptions
    print_notes([*assumption_notes(detector, model), *detector.notes])
    if labels is not None and len(labels) and (match_classes(info.class_names, labels.class_names).targets < 0).all():
        advice = (
            f' Set "class_names" in {path_beside(Path(model))}.' if assumed and "class_names" in assumed.values else ""
        )
        raise InputError(
            f"{model}: none of its classes ({listed(info.class_names[info.first_label :])}) is among the labels' "
            f"({listed(labels.class_names)}).{advice}"
        )
    return detector.tiled(tile) if tile else detector


def _with_words(detector: "Detector", prompt: str | None, labels: "Labels | None") -> "Detector":
    from detviz.datasets.notes import listed
    from detviz.detectors.capabilities import HasPrompt
    from detviz.detectors.prompts import labelled_classes, prompted

    if prompt is not None:
        return prompted(detector, prompt)
    if isinstance(detector, HasPrompt) and not detector.is_prompted:
        phrases = labelled_classes(labels) or detector.info.class_names
        print_notes([f"Looking for {listed(phrases)}. --prompt gives other words."])
        return prompted(detector, phrases)
    return detector


def assumed_values(detector: "Detector") -> dict[str, object]:
    """Everything that a checkpoint did not record, ready for JSON. `settings` holds the builder's thresholds."""
    if detector.assumptions is None:
        return {}
    defaults = detector.info.defaults
    return {
        **detector.assumptions.values,
        "settings": {name: getattr(defaults, name) for name in detector.info.parameters},
    }


def assumption_notes(detector: "Detector", model: str) -> list[str]:
    """The same in a sentence. `load_model` has already printed it."""
    if (assumed := detector.assumptions) is None:
        return []
    return [f"Assumed for {detector.info.title}: {assumed.summary}. {path_beside(Path(model))} corrects them."]
