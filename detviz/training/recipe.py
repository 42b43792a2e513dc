"""What `detviz train` does, from labels to weight files."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
import torchvision
from torch.torch_version import TorchVersion

from detviz.datasets.files import check_writable
from detviz.datasets.outputs import Output, check_output
from detviz.datasets.tables import Labels
from detviz.detectors.model_files import SHARED_TRUNK
from detviz.detectors.rcnn.network import RCNN
from detviz.detectors.torchvision.devices import choose_device
from detviz.detectors.weights import FAMILIES, Family, save_network, weights_path
from detviz.errors import InputError
from detviz.training.descent import Descent, Schedule
from detviz.training.photos import Progress, load_training_set
from detviz.training.start import starting_networks

DEFAULT_EPOCHS, LEAST_DEFAULT_STEPS = 12, 300
CANVAS = (512, 384)


def parse_families(text: str) -> list[Family]:
    """One family, several with commas between them, or "all"."""
    names = FAMILIES if text == "all" else [name.strip() for name in text.split(",")]
    for name in names:
        if name not in FAMILIES:
            raise InputError(f"unknown family {name!r}: choose from {', '.join(FAMILIES)} or all")
    return [family for family in FAMILIES if family in names]


def _prepare_output(out: Path, paths: Sequence[Path], checkpoint: Path, resume: bool) -> None:
    """Fail now rather than after hours of training."""
    is_folder = len(paths) > 1
    if out.exists() and out.is_dir() != is_folder:
        raise InputError(f"{out}: --out must name a {'folder for several families' if is_folder else 'file'}")
    if resume and not checkpoint.exists():
        raise InputError(f"{checkpoint}: there is no unfinished run to resume")
    if checkpoint.exists() and not resume:
        raise InputError(f"{checkpoint}: an unfinished run is saved here; add --resume, or delete it to start over")
    # In a folder, a new ResNet would also spoil the heads of families that this run does not write.
    for path in [out / SHARED_TRUNK, *paths] if is_folder else paths:
        if not resume and path.exists():
            raise InputError(f"{path}: already exists; choose another --out, or delete it")
    _check_own(out, paths)
    check_writable(checkpoint)


def _check_own(out: Path, paths: Sequence[Path]) -> None:
    """A resumed run may meet the files that it had begun to write, and any run a file that has arrived since."""
    for path in paths:
        check_output(path, Output.WEIGHTS)
    if len(paths) > 1:
        check_output(out / SHARED_TRUNK, Output.BACKBONE)


def train(
    families: Sequence[Family],
    labels: Labels,
    out: Path,
    *,
    epochs: int | None = None,
    batch_size: int = 8,
    seed: int = 0,
    start: str = "bundled",
    resume: bool = False,
    device: str | None = None,
    canvas: tuple[int, int] = CANVAS,
    progress: Progress = lambda *_: None,
) -> list[Path]:
    """Train `families` together on one ResNet and return their files.

    One family is saved as the self-contained file `out`; several go into the folder `out`, beside their ResNet.
    """
    several = len(families) > 1
    checkpoint = out / "training.checkpoint" if several else out.parent / f"{out.name}.checkpoint"
    paths = [weights_path(family, out) for family in families] if several else [out]
    target = training_device(device)
    _prepare_output(out, paths, checkpoint, resume)
    torch.manual_seed(seed)
    models = starting_networks(start, families, labels.class_names)
    with_regions = "rcnn" in families or "fast-rcnn" in families
    photos = load_training_set(labels, max(canvas), with_regions, target, checkpoint.parent, progress)

    steps = math.ceil((epochs or DEFAULT_EPOCHS) * len(photos.layouts) / batch_size)
    schedule = Schedule(steps if epochs else max(steps, LEAST_DEFAULT_STEPS), batch_size, seed, canvas)
    descent = Descent({family: network for family, (network, _) in models.items()}, photos, schedule, target)
    if resume:
        descent.restore(checkpoint)
    descent.run(checkpoint, progress)

    for path, (network, spec) in zip(paths, models.values(), strict=True):
        if isinstance(network, RCNN):
            from detviz.training.region_scorers import describe_regions, fit_scorers  # loads scikit-learn

            fit_scorers(network, describe_regions(network, photos, seed, progress), seed, progress)
        _check_own(out, paths)
        save_network(network, msgspec.structs.replace(spec, trunk_file=SHARED_TRUNK if several else None), path)
    checkpoint.unlink()
    return paths


def training_device(name: str | None) -> torch.device:
    """Before torchvision 0.29, the gradients of RoI pooling are wrong on MPS."""
    device = choose_device(name)
    if device.type != "mps" or TorchVersion(torchvision.__version__) >= "0.29":
        return device
    if name is not None:
        raise InputError(
            f"training on MPS needs torchvision 0.29 or later, and this is {torchvision.__version__}. "
            "Upgrade it, or use --device cpu"
        )
    return torch.device("cpu")
