"""From a Hugging Face name, a folder or a live Transformers model to a Detector."""

import copy
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from detviz.detectors import catalogue
from detviz.detectors.base import Detector
from detviz.detectors.checkpoints import require_finite
from detviz.detectors.huggingface import files
from detviz.errors import InputError
from detviz.pipeline.head import Progress


def is_transformers_model(model: object) -> bool:
    if isinstance(model, nn.Module):
        return any(kind.__module__.startswith("transformers.") for kind in type(_unwrapped(model)).__mro__)
    return isinstance(model, str | PathLike) and bool(files.is_hub_name(model) or files.model_folder(model))


def load(
    model: Any, device: torch.device, class_names: Sequence[str] | None, progress: Progress | None, processor: Any
) -> Detector:
    """`processor` takes the place of the one that was saved with the model."""
    is_live = isinstance(model, nn.Module)
    source = type(_unwrapped(model)).__name__ if is_live else model
    files.require_transformers(source)
    from detviz.detectors.huggingface import download, reading

    if is_live:
        network = _private_copy(_unwrapped(model))
        title = (files.QUERY_TYPES | files.PROMPTED_TYPES)[network.config.model_type]
        origin = network.name_or_path  # an empty one would be the current folder
        folder = files.cached_folder(origin) if files.is_hub_name(origin) else Path(origin) if origin else None
    else:
        folder = download.fetch(model, progress) if files.is_hub_name(model) else files.model_folder(model)
        assert folder is not None
        network, title = reading.read_network(folder, source), _title(model, folder)
    require_finite(network.named_parameters(), source)

    model_type, notes, is_from_files = network.config.model_type, [], not is_live and processor is None
    images = getattr(processor, "image_processor", processor) or reading.read_processor(folder, model_type)
    if images is None:
        images = reading.usual_processor(model_type)
        notes.append(
            f"{title} came without its image processor, so detviz assumes {type(images).__name__}'s defaults. "
            "If it was trained with others, save the processor in its folder, or pass it to load_detector."
        )
    detector: Detector
    if model_type in files.PROMPTED_TYPES:
        from detviz.detectors.owl.detector import OwlDetector

        if (tokenizer := getattr(processor, "tokenizer", None) or reading.read_tokenizer(folder)) is None:
            raise InputError(
                f"{source}: it came without its tokenizer. Save its processor with it, or pass that to load_detector"
            )
        detector = OwlDetector(network, images, tokenizer, title, device, is_from_files)
    else:
        from detviz.detectors.detr.detector import DetrDetector

        detector = DetrDetector(network, images, title, _names(network, class_names, source), device, is_from_files)
    detector.notes = tuple(notes)
    return detector


def _title(model: str | PathLike[str], folder: Path) -> str:
    if files.is_hub_name(model):
        entry = catalogue.HUGGING_FACE.get(str(model))
        return entry.title if entry else str(model).partition("/")[2]
    return folder.resolve().name


def _unwrapped(model: nn.Module) -> nn.Module:
    while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in model._modules:
        model = next(model.children())
    return model


def _private_copy(model: Any) -> Any:
    from detviz.detectors.huggingface.reading import network_class

    title, model_type = type(model).__name__, getattr(getattr(model, "config", None), "model_type", "")
    files.require_known(model_type, title)
    if not isinstance(model, wanted := network_class(model_type)):
        raise InputError(f"{title}: detviz traces this family's {wanted.__name__}, so load the model as that")
    network = copy.deepcopy(model)
    network.zero_grad()
    return network


def _names(network: Any, given: Sequence[str] | None, source: object) -> tuple[str, ...]:
    names = network.config.id2label
    if given and len(given) != len(names):
        raise InputError(f"{source} has {len(names)} labels, but {len(given)} names were given")
    return tuple(given or (str(names.get(label) or f"class {label}") for label in range(len(names))))
