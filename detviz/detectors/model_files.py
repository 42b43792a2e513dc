"""The files that a model is loaded from. Imports no torch."""

from os import PathLike
from pathlib import Path

from detviz.detectors import catalogue
from detviz.detectors.assumptions import path_beside
from detviz.detectors.huggingface.files import files_of
from detviz.paths import RESOURCES

SHARED_TRUNK = "resnet18.safetensors"


def model_files(model: object) -> list[Path]:
    """Its weights, and the files beside them that loading reads if they are there. A live model has none."""
    if isinstance(model, str) and model in catalogue.BUNDLED:
        weights = RESOURCES / "weights" / f"{model}.safetensors"
    elif isinstance(model, str) and model in catalogue.TORCHVISION:
        weights = catalogue.TORCHVISION[model].path
    elif isinstance(model, str | PathLike):
        if saved := files_of(model):
            return saved
        weights = Path(model).absolute()
    else:
        return []
    shared = [weights.with_name(SHARED_TRUNK)] if weights.suffix == ".safetensors" else []
    return [weights, path_beside(weights), *shared] if weights.name else []
