"""Reads a detector's tensors from the files that training scripts write, without running anything in them."""

import argparse
import pickle
import pickletools
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from detviz.datasets.files import naming
from detviz.detectors import foreign
from detviz.detectors.catalogue import FAMILIES, family_titles
from detviz.errors import InputError

USE_LIVE = "For a network of your own design, build it in Python and pass it to detviz.load_detector"
_CLASS_LAYERS = {layer for family in FAMILIES for layer in family.class_layers}
_USUAL_WRAPPERS = {"model", "module", "state_dict", "model_state_dict"}
# Training scripts store these packages' objects beside the weights. They are skipped, never imported.
_BOOKKEEPING = (
    *("collections.", "datetime.", "decimal.", "fractions.", "pathlib.", "types.SimpleNamespace", "typing.", "uuid."),
    *("torch.amp.", "torch.nn.", "torch.optim.", "torch.torch_version.", "torchvision."),
    *("lightning.", "lightning_fabric.", "numpy.", "omegaconf.", "pytorch_lightning."),
)
_PLAIN_TYPES = {f"builtins.{kind.__name__}" for kind in (bool, dict, float, frozenset, int, list, range, str, tuple)}
_LEGACY_PICKLES = (
    4  # before torch 1.6: a magic number, the format's version, the writer's platform, and then the content
)
_HOW_TO_SAVE = "Save the weights alone, with torch.save(model.state_dict(), path)"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: dict[str, Tensor]
    """Under the names that the detector itself gives them."""
    arguments: dict[str, Any]
    """The command line, where torchvision's reference script wrote the file."""

    def outputs(self, name: str) -> int:
        """How many outputs the layer with this weight has."""
        tensor = self.tensors.get(name)
        if tensor is None or not tensor.ndim or not len(tensor):
            raise InputError(f"{self.path}: it lacks {name}. {USE_LIVE}")
        return len(tensor)


def is_safetensors(path: Path) -> bool:
    """By content, since the suffix is the user's choice: a length of eight bytes, then JSON."""
    with naming(path), path.open("rb") as file:
        return file.read(9)[8:] == b"{"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file raises into a message."""
    try:
        yield
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(f"{path}: it is no checkpoint, or holds more than weights. {_HOW_TO_SAVE}") from error
    except Exception as error:  # damaged bytes surface from torch as errors of nearly every type
        cause = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise InputError(f"{path}: it is damaged, cut short or no checkpoint ({cause})") from error


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        content = load_file(path) if is_safetensors(path) else unpickle(path, bookkeeping, _HOW_TO_SAVE)
        tensors = dict(_named_tensors(content))
    if not _detector_prefixes(tensors) and (kind := foreign.named_by_content(tensors)):
        raise InputError(f"{path}: {kind}")
    if _holds_module(content) and not _detector_prefixes(tensors):
        raise InputError(f"{path}: it holds a whole pickled model, which only running code rebuilds. {_HOW_TO_SAVE}")
    arguments = content.get("args") if isinstance(content, Mapping) else None
    prefix = _detector_prefix(path, tensors)
    return Checkpoint(
        path,
        {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)},
        vars(arguments) if isinstance(arguments, argparse.Namespace) else {},
    )


def require_finite(tensors: Iterable[tuple[str, Tensor]], source: object) -> None:
    """Refuse weights with a NaN or an infinity, which would pass for a model that finds nothing."""
    for name, tensor in tensors:
        if not torch.isfinite(tensor.sum(dtype=torch.float32)):
            raise InputError(f"{source}: {name} is not finite, as happens when training diverges")


class _Skipped:
    def __init__(self, *_arguments: object) -> None: ...

    def __setstate__(self, _state: object) -> None: ...


class _SkippedModule(_Skipped): ...


# torch's reader fills no containers but its own few.
class _SkippedMapping:
    def __new__(cls, *_arguments: object) -> Any:
        return OrderedDict()


class _SkippedSequence:
    def __new__(cls, *_arguments: object) -> Any:
        return []


def bookkeeping(name: str) -> type | None:
    """What to build in place of a class that a file names. None for one that is not known as bookkeeping."""
    if name == "argparse.Namespace":
        return argparse.Namespace
    if not name.startswith(_BOOKKEEPING) and name not in _PLAIN_TYPES:
        return None
    if name.startswith(("torch.nn.", "torchvision.models.")):
        return _SkippedModule
    if name == "collections.deque":
        return _SkippedSequence
    return _SkippedMapping if name.lower().endswith("dict") else _Skipped


def classes_named(path: Path) -> set[str]:
    """The classes and functions that a file of `torch.save` asks for. Nothing is built."""
    with reading(path):
        if is_safetensors(path):
            return set()
        if not zipfile.is_zipfile(path):
            with path.open("rb") as file:
                return {name for _ in range(_LEGACY_PICKLES) for name in _globals(file)}
        with zipfile.ZipFile(path) as archive:
            members = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in members:
                raise InputError(f"{path}: {foreign.TORCHSCRIPT}")
            return set(_globals(archive.read(members["data.pkl"]))) if "data.pkl" in members else set()


def unpickle(path: Path, stand_in_for: Callable[[str], type | None], advice: str) -> object:
    """With torch's `weights_only` reader. A class that has no stand-in is refused, with `advice`."""
    if zipfile.is_zipfile(path):
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    else:  # torch's reader refuses any other name by itself
        named = [name for name in classes_named(path) if stand_in_for(name)]
    allowed: list[Any] = []
    for name in sorted(set(named)):
        if (stand_in := stand_in_for(name)) is None:
            cause = f"it asks for {name}, and detviz runs no code from a file. {advice}"
            raise InputError(f"{path}: {foreign.named_by_content(named) or cause}")
        allowed.append((stand_in, name))
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def _globals(pickled: bytes | IO[bytes]) -> Iterator[str]:
    for operation, argument, _ in pickletools.genops(pickled):
        if operation.name == "GLOBAL":
            yield str(argument).replace("__builtin__ ", "builtins ").replace(" ", ".")


def _holds_module(content: object) -> bool:
    return isinstance(content, _SkippedModule) or (
        isinstance(content, Mapping) and any(isinstance(value, _SkippedModule) for value in content.values())
    )


def _named_tensors(content: object, prefix: str = "", depth: int = 3) -> Iterator[tuple[str, Tensor]]:
    """Wrappers become prefixes: {"model": {"module.x": t}} gives "model.module.x"."""
    if isinstance(content, Mapping) and depth:
        for key, value in content.items():
            name = f"{prefix}{key}".replace("_orig_mod.", "")  # torch.compile's wrapper
            if isinstance(value, Tensor):
                yield name, value
            else:
                yield from _named_tensors(value, f"{name}.", depth - 1)


def _detector_prefixes(tensors: dict[str, Tensor]) -> list[str]:
    return [name.removesuffix(end) for name in tensors for end in _CLASS_LAYERS if f".{name}".endswith(f".{end}")]


def _detector_prefix(path: Path, tensors: dict[str, Tensor]) -> str:
    found = _detector_prefixes(tensors)
    if not found:
        content = f"its tensors start with {next(iter(tensors))}" if tensors else "it has no named tensors"
        raise InputError(f"{path}: it holds no torchvision {family_titles()}: {content}")
    if len(found) > 1:
        usual = [prefix for prefix in found if set(prefix.split(".")[:-1]) <= _USUAL_WRAPPERS]
        if len(usual) != 1:
            raise InputError(f"{path}: it holds several detectors, under {' and '.join(found)} {_HOW_TO_SAVE}")
        found = usual
    return found[0]
