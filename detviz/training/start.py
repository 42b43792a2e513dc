"""The weights that a run starts from."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from detviz.detectors.torchvision.resnet import build_trunk
from detviz.detectors.weights import BUNDLED, Family, ModelSpec, build_network, default_spec, load_network, weights_path
from detviz.errors import InputError

IMAGENET_REPOSITORY = "timm/resnet18.a1_in1k"
CLASS_LAYERS = ("predictor.", ".cls_logits.", "softmax_head.", "svm.", "regressor.")  # shaped by the list of classes


def _imagenet_tensors() -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors")
    except Exception as error:  # each of the client's transports has errors of its own, with no common base
        raise InputError(
            f"cannot download {IMAGENET_REPOSITORY} from Hugging Face: {error}. "
            "Try again, or start from the bundled weights with --start bundled"
        ) from error
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: it is damaged or cut short; delete it, and detviz downloads it again") from error


def _earlier_networks(start: str, families: Sequence[Family]) -> dict[Family, tuple[nn.Module, ModelSpec]]:
    source = BUNDLED if start == "bundled" else Path(start)
    paths = [weights_path(family, source) for family in families] if source.is_dir() else [source]
    loaded = [load_network(path) for path in paths if path.exists()]
    found = {spec.family: (network, spec) for network, spec in loaded if spec.family in families}
    if not found:
        raise InputError(f"{source}: no {' or '.join(families)} weights to start from")
    return found


def starting_networks(
    start: str, families: Sequence[Family], class_names: Sequence[str]
) -> dict[Family, tuple[nn.Module, ModelSpec]]:
    """Networks on one shared ResNet. `start` is "imagenet", "bundled", or a file or folder from an earlier run.

    Whatever `start` lacks is random, and so are the last layers unless the classes are the same.
    """
    trunk = build_trunk()
    earlier = {}
    if start == "imagenet":
        trunk.load_state_dict(_imagenet_tensors())
    else:
        earlier = _earlier_networks(start, families)
    networks = {}
    for family in families:
        spec, kept = default_spec(family, class_names), {}
        if family in earlier:
            source, source_spec = earlier[family]
            spec = msgspec.structs.replace(source_spec, class_names=spec.class_names)
            dropped = () if source_spec.class_names == spec.class_names else CLASS_LAYERS
            kept = {name: value for name, value in source.state_dict().items() if not any(d in name for d in dropped)}
        network = build_network(spec, trunk)
        network.load_state_dict(kept, strict=False)
        networks[family] = network, spec
    return networks
