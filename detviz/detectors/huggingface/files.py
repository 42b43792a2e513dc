"""Where a Transformers model's files are: in a folder, or in Hugging Face's cache. Imports no torch."""

import json
import re
from contextlib import suppress
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from detviz.errors import InputError

CONFIG = "config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
VOCABULARIES = ("tokenizer.json", "vocab.json")
SMALL_FILES = (
    CONFIG,
    *PROCESSOR_FILES,
    *VOCABULARIES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
)
QUERY_TYPES = {
    "detr": "DETR",
    "conditional_detr": "Conditional DETR",
    "deformable_detr": "Deformable DETR",
    "table-transformer": "Table Transformer",
    "rt_detr": "RT-DETR",
    "rt_detr_v2": "RT-DETRv2",
    "d_fine": "D-FINE",
    "lw_detr": "LW-DETR",
    "rf_detr": "RF-DETR",
    "yolos": "YOLOS",
}
PROMPTED_TYPES = {"owlvit": "OWL-ViT", "owlv2": "OWLv2"}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".json")
_LARGEST_CONFIG = 16 << 20


def is_hub_name(model: object) -> bool:
    """`owner/name`, unless it could be a path, mistyped or not: a path is never sent anywhere."""
    if not isinstance(model, str) or not _HUB_NAME.fullmatch(model):
        return False
    return not (model.lower().endswith(_FILE_SUFFIXES) or Path(model).parent.exists())


def model_folder(path: str | PathLike[str]) -> Path | None:
    """The folder that `save_pretrained` wrote, given it or one of its two main files."""
    with suppress(OSError):  # whoever opens the path says what is wrong with it
        is_inside = Path(path).name in (CONFIG, *WEIGHTS) and Path(path).is_file()
        folder = Path(path).parent if is_inside else Path(path)
        # Other programs also keep a config.json beside their weights.
        if (folder / CONFIG).is_file() and _has_weights(folder) and (not is_inside or _is_transformers(folder)):
            return folder
    return None


def cached_folder(name: str) -> Path | None:
    """A model's folder in the cache, if all that loading needs is there."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text("ascii").strip()
        needs_words = read_config(folder).get("model_type") in PROMPTED_TYPES
    except (OSError, ValueError, InputError):
        return None
    needed = (PROCESSOR_FILES, *[VOCABULARIES] * needs_words)
    is_whole = _has_weights(folder) and all(any((folder / name).is_file() for name in names) for names in needed)
    return folder if is_whole else None


def files_of(model: str | PathLike[str]) -> list[Path]:
    """Those that loading may read. None unless this is a model's folder, or a name that has been downloaded."""
    folder = cached_folder(str(model)) if is_hub_name(model) else model_folder(model)
    return [folder.absolute() / name for name in (*WEIGHTS, *SMALL_FILES)] if folder else []


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if path.stat().st_size > _LARGEST_CONFIG:
        raise InputError(f"{path}: at over {_LARGEST_CONFIG >> 20} MB it is too large for a model's configuration")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not valid JSON ({error})") from error
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise InputError(f'{path}: it has no "model_type", so Transformers did not write it')
    return config


def require_transformers(source: object) -> None:
    if not find_spec("transformers"):
        raise InputError(f'{source}: it needs Transformers. Install it with: pip install "detviz[transformers]"')


def require_known(model_type: str, source: object) -> None:
    if model_type not in QUERY_TYPES | PROMPTED_TYPES:
        raise InputError(
            f"{source}: it is a Transformers model of type {model_type!r}, and detviz traces "
            f"{', '.join((QUERY_TYPES | PROMPTED_TYPES).values())}. "
            "If it is a detector, save its boxes and open them with --detections"
        )


def _is_transformers(folder: Path) -> bool:
    with (folder / CONFIG).open("rb") as file:
        return b'"transformers_version"' in file.read(_LARGEST_CONFIG)


def _has_weights(folder: Path) -> bool:
    return any((folder / f"{name}{index}").is_file() for name in WEIGHTS for index in ("", ".index.json"))
