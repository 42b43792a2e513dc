"""detviz's own weight files: safetensors, with a `ModelSpec` in the metadata that says how to build the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torchvision.models import ResNet

from detviz.datasets.files import write_atomically
from detviz.detectors.checkpoints import require_finite
from detviz.detectors.fast_rcnn.network import FastRCNN
from detviz.detectors.faster_rcnn.network import build_faster_rcnn
from detviz.detectors.fcos.network import build_fcos
from detviz.detectors.rcnn.network import RCNN
from detviz.detectors.retinanet.network import build_retinanet
from detviz.detectors.torchvision.resnet import build_trunk
from detviz.errors import InputError
from detviz.paths import RESOURCES

Family = Literal["faster-rcnn", "retinanet", "fcos", "fast-rcnn", "rcnn"]
FAMILIES: tuple[Family, ...] = get_args(Family)
BUNDLED = RESOURCES / "weights"
FORMAT_VERSION = 1
TRUNK_PREFIX = "backbone.body."  # where every family keeps its ResNet
_METADATA_KEY = "detviz"

_Pixels = Annotated[int, msgspec.Meta(ge=32, le=4096)]


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """Everything about a network but its numbers."""

    format: int = FORMAT_VERSION
    family: Family
    class_names: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]  # without background
    min_size: _Pixels = 352  # the shorter side is resized to this, unless the longer would pass max_size
    max_size: _Pixels = 512
    channels: Annotated[int, msgspec.Meta(ge=32, le=512, multiple_of=32)] = 96  # of the maps that heads read
    hidden: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 512  # width of the fully connected layers, if any
    score_floor: float = 0.05
    confidence: float = 0.5  # the operating point to open at
    nms_iou: float = 0.5
    crop_size: Annotated[int, msgspec.Meta(ge=32, le=256)] = 128  # R-CNN only
    ridge_lambda: float = 1000.0  # R-CNN only
    trunk_file: str | None = None  # the file beside this one that holds the ResNet; None if this one does

    @property
    def first_label(self) -> int:
        """The network's number for `class_names[0]`: 1 where a softmax keeps 0 for background, else 0."""
        return int(self.family in ("faster-rcnn", "fast-rcnn"))


_FAMILY_DEFAULTS: dict[Family, dict[str, Any]] = {
    "faster-rcnn": {"channels": 128},
    "retinanet": {},
    "fcos": {"score_floor": 0.2},  # a square root: 0.2 is a product of 0.04
    "fast-rcnn": {"channels": 128, "min_size": 384, "max_size": 576, "score_floor": 0.02, "nms_iou": 0.4},
    # Scores are SVM margins: 0 is the decision boundary, and −1 the edge of the negatives' margin.
    "rcnn": {"channels": 128, "score_floor": -1.0, "confidence": 0.4, "nms_iou": 0.3},
}


def default_spec(family: Family, class_names: Sequence[str]) -> ModelSpec:
    """The sizes and thresholds that `detviz train` gives a family."""
    return ModelSpec(family=family, class_names=tuple(class_names), **_FAMILY_DEFAULTS[family])


def weights_path(family: Family, folder: Path = BUNDLED) -> Path:
    return folder / f"{family}.safetensors"


def build_network(spec: ModelSpec, trunk: ResNet | None = None) -> nn.Module:
    """The network that `spec` describes, with random weights, in evaluation mode."""
    common = (trunk or build_trunk(), len(spec.class_names), spec.channels)
    sizes = {"min_size": spec.min_size, "max_size": spec.max_size}
    match spec.family:
        case "faster-rcnn":
            network = build_faster_rcnn(
                *common, spec.hidden, box_score_thresh=spec.score_floor, box_nms_thresh=spec.nms_iou, **sizes
            )
        case "retinanet" | "fcos":
            build = build_fcos if spec.family == "fcos" else build_retinanet
            network = build(*common, score_thresh=spec.score_floor, nms_thresh=spec.nms_iou, **sizes)
        case "fast-rcnn":
            network = FastRCNN(*common, spec.hidden, **sizes)
        case "rcnn":
            network = RCNN(*common, spec.hidden, spec.crop_size, spec.max_size, spec.ridge_lambda)
    return network.to(memory_format=torch.channels_last).eval()


def read_spec(path: Path) -> ModelSpec | None:
    """The spec in a safetensors file's header, or None if detviz did not write the file."""
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
        if text is None:
            return None
        fields = msgspec.json.decode(text, type=dict)
        if fields.get("format") != FORMAT_VERSION:
            raise InputError(f"{path}: weights format {fields.get('format')} needs a later release of detviz")
        return msgspec.convert(fields, ModelSpec)
    except (OSError, SafetensorError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read the weights: {error}") from error


def load_network(path: Path | str) -> tuple[nn.Module, ModelSpec]:
    """The network in a weights file, in float32 and evaluation mode."""
    path = Path(path)
    spec = read_spec(path)
    if spec is None:
        raise InputError(f"{path}: not a detector saved by `detviz train`: its header has no model description")
    tensors = load_file(path)
    if spec.trunk_file is not None:
        trunk_path = path.parent / Path(spec.trunk_file).name
        try:
            tensors |= load_file(trunk_path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path}: cannot read its backbone, {trunk_path}: {error}") from error
    network = build_network(spec)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path}: the tensors do not fit a {spec.family} network: {error}") from error
    require_finite(network.state_dict().items(), path)
    return network, spec


def save_network(network: nn.Module, spec: ModelSpec, path: Path) -> None:
    """Write a network in half precision. Its ResNet goes to `spec.trunk_file` if that is set."""
    tensors = network.state_dict()
    if spec.trunk_file is not None:
        trunk = {name: tensors.pop(name) for name in list(tensors) if name.startswith(TRUNK_PREFIX)}
        _write(trunk, None, path.parent / spec.trunk_file)
    _write(tensors, {_METADATA_KEY: msgspec.json.encode(spec).decode()}, path)


def _write(tensors: dict[str, Tensor], metadata: dict[str, str] | None, path: Path) -> None:
    # Vectors stay as they are: they are small, and batch norm's variances overrun half precision's range.
    stored = {name: (value.half() if value.ndim > 1 else value).cpu().contiguous() for name, value in tensors.items()}
    write_atomically(path, save(stored, metadata))
