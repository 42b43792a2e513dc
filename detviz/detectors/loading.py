"""From a name, a file or a live module to a Detector."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from detviz.detectors import catalogue, foreign
from detviz.detectors.assumptions import Assumed, Assumptions, label_names, split_background
from detviz.detectors.base import Detector
from detviz.detectors.checkpoints import classes_named, is_safetensors, read_checkpoint
from detviz.detectors.download import fetch
from detviz.detectors.fast_rcnn.detector import FastRcnnDetector
from detviz.detectors.fast_rcnn.network import FastRCNN
from detviz.detectors.function import FunctionDetector
from detviz.detectors.huggingface import loading as huggingface
from detviz.detectors.prompts import prompted
from detviz.detectors.rcnn.detector import RcnnDetector
from detviz.detectors.rcnn.network import RCNN
from detviz.detectors.torchvision import builders, live
from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.torchvision.devices import choose_device
from detviz.detectors.weights import BUNDLED, load_network, read_spec
from detviz.detectors.yolo import loading as yolo
from detviz.errors import InputError
from detviz.pipeline.head import Progress


def load_detector(
    model: str | PathLike[str] | Callable[..., object] | Detector = catalogue.DEFAULT,
    device: str | torch.device | None = None,
    class_names: Sequence[str] | None = None,
    progress: Progress | None = None,
    *,
    assumptions: Assumed | None = None,
    precision: str = "float32",
    prompt: str | Sequence[str] | None = None,
    processor: object = None,
) -> Detector:
    """Load a catalogue name, a checkpoint, an ONNX file or a live model, which is copied and left unchanged.

    `class_names` names the labels of a live module or a torchvision checkpoint in order, with or without the
    background. `assumptions` replace those made about such a checkpoint. `progress` follows a download.
    A function takes an RGB array, returns its boxes, scores and labels before NMS, and needs `class_names`.
    A Transformers model comes as a Hugging Face name, a folder, or live with its `processor`. `prompt` gives the
    phrases to look for, to one that takes words.
    """
    if prompt is not None:
        options = {"assumptions": assumptions, "precision": precision, "processor": processor}
        return prompted(load_detector(model, device, class_names, progress, **options), prompt)  # type: ignore[arg-type]
    if precision not in catalogue.PRECISIONS:
        raise InputError(f"precision must be {' or '.join(catalogue.PRECISIONS)}, not {precision!r}")
    if isinstance(model, Detector):
        return model
    chosen = choose_device(device)
    if isinstance(model, str | PathLike) and (kind := foreign.named_by_path(Path(model))):
        raise InputError(f"{model}: {kind}")
    if huggingface.is_transformers_model(model):
        return huggingface.load(model, chosen, class_names, progress, processor)
    if yolo.is_live(model):
        detector: TorchDetector = yolo.load(model, class_names, assumptions, chosen)
    elif isinstance(model, nn.Module):
        detector = _load_live(model, class_names, chosen)
    elif isinstance(model, str) and model in catalogue.BUNDLED:
        detector = _load_trained(BUNDLED / f"{model}.safetensors", catalogue.BUNDLED[model].title, chosen)
    elif isinstance(model, str) and model in catalogue.TORCHVISION:
        detector = _load_pretrained(catalogue.TORCHVISION[model], progress, chosen)
    elif callable(model):
        return FunctionDetector(model, class_names)
    elif not isinstance(model, str | PathLike):
        raise InputError(f"a model is a name, a path, a function or a live detector, not a {type(model).__name__}")
    elif not (path := Path(model)).is_file():
        raise InputError(f"{model}: no such model or file; `detviz models` lists the names")
    elif path.suffix.lower() == ".onnx":
        return _load_graph(path, class_names, assumptions)
    elif is_safetensors(path) and read_spec(path):
        detector = _load_trained(path, path.name, chosen)
    elif yolo.is_checkpoint(classes_named(path)):
        detector = yolo.load(path, class_names, assumptions, chosen)
    else:
        assumed = assumptions if isinstance(assumptions, Assumptions) else None
        detector = _load_checkpoint(path, class_names, assumed, chosen)
    detector.is_from_file = not isinstance(model, nn.Module)
    if precision == "bfloat16":
        detector.use_bfloat16()
    return detector


def _load_graph(path: Path, class_names: Sequence[str] | None, assumed: Assumed | None) -> Detector:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(f"{path}: it is an ONNX graph, which needs two more packages: pip install 'detviz[onnx]'")
    from detviz.detectors.onnx.loading import load

    return load(path, class_names, assumed)


def _load_trained(path: Path, title: str, device: torch.device) -> TorchDetector:
    with builders.Uninitialised():
        network, spec = load_network(path)
    if isinstance(network, RCNN):
        return RcnnDetector(network, spec, title, device)
    if isinstance(network, FastRCNN):
        return FastRcnnDetector(network, spec, title, device)
    return _adapt(network, title, label_names(spec.class_names, bool(spec.first_label), 0), device)


def _load_pretrained(entry: catalogue.Pretrained, progress: Progress | None, device: torch.device) -> TorchDetector:
    path = fetch(entry, progress)
    try:
        checkpoint = read_checkpoint(path)
    except InputError as error:
        raise InputError(f"{path}: it is damaged; delete it, and detviz downloads it again") from error
    known = builders.assume(checkpoint)
    names = label_names(known.class_names, True, builders.label_count(checkpoint))
    return _adapt(builders.build(checkpoint, known), entry.title, names, device)


def _load_checkpoint(
    path: Path, class_names: Sequence[str] | None, assumed: Assumptions | None, device: torch.device
) -> TorchDetector:
    checkpoint = read_checkpoint(path)
    assumed, count = assumed or builders.assume(checkpoint).corrected_beside(path), builders.label_count(checkpoint)
    _require_a_class(path, count, assumed.family.has_background)
    if class_names:
        background, names = _read_names(class_names, count, assumed.family.has_background)
        assumed = replace(assumed, class_names=names, background=background)
    elif count == 1:
        assumed = replace(assumed, class_names=split_background(assumed.class_names)[1], background=False)
    elif assumed.background and len(assumed.class_names) == count:
        assumed = replace(assumed, class_names=split_background(assumed.class_names)[1])
    network = builders.build(checkpoint, assumed)
    detector = _adapt(network, path.name, label_names(assumed.class_names, assumed.background, count), device)
    detector.assumptions = assumed
    return detector


def _load_live(model: nn.Module, class_names: Sequence[str] | None, device: torch.device) -> TorchDetector:
    network, family = live.private_copy(model)
    title, count = type(network).__name__, builders.adapter_of(family).adopt(network)
    _require_a_class(title, count, family.has_background)
    if class_names:
        background, names = _read_names(class_names, count, family.has_background)
        if background + len(names) != count:
            raise InputError(
                f"{title} has {count} labels, background included, but {len(class_names)} names were given"
            )
    else:
        names = builders.usual_class_names(count)
        background = family.has_background or bool(names)
    return _adapt(network, title, label_names(names, background, count), device)


def _require_a_class(model: object, count: int, has_background: bool) -> None:
    if has_background and count == 1:
        raise InputError(
            f"{model}: its one label is the background, so it can detect nothing. "
            "Its num_classes counts the background: train it with one more"
        )


def _read_names(given: Sequence[str], count: int, has_background: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether label 0 is the background, and the other labels' names, from a list for `count` labels."""
    if has_background and len(given) == count:
        return True, tuple(given[1:])
    named_first, names = split_background(given)
    return count > 1 and (named_first or len(names) != count), names


def _adapt(network: nn.Module, title: str, names: tuple[str, ...], device: torch.device) -> TorchDetector:
    adapter = next(
        each for each in map(builders.adapter_of, catalogue.FAMILIES) if isinstance(network, each.network_class)
    )
    return adapter(network, adapter.describe(network, title, names), device)
