"""A network and its processor from a folder, with none of the folder's code run and no request made."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from transformers.utils import logging

from detviz.detectors.huggingface import files
from detviz.errors import InputError

# These take a bare `backbone` for one of timm's. The others first ask Hugging Face whether it has one of that name.
_ASSUMING_TIMM = ("detr", "conditional_detr", "deformable_detr", "table-transformer")
_KERNEL_CHOICES = ("attn_implementation", "experts_implementation")  # which may name code to download
_PROCESSORS = {
    "detr": "DetrImageProcessor",
    "conditional_detr": "ConditionalDetrImageProcessor",
    "deformable_detr": "DeformableDetrImageProcessor",
    "table-transformer": "DetrImageProcessor",
    "rt_detr": "RTDetrImageProcessor",
    "rt_detr_v2": "RTDetrImageProcessor",
    "d_fine": "RTDetrImageProcessor",
    "lw_detr": "DeformableDetrImageProcessor",
    "rf_detr": "RfDetrImageProcessor",
    "yolos": "YolosImageProcessor",
    "owlvit": "OwlViTImageProcessor",
    "owlv2": "Owlv2ImageProcessor",
}


def network_class(model_type: str) -> Any:
    name = transformers.CONFIG_MAPPING[model_type].__name__.removesuffix("Config")
    return getattr(transformers, f"{name}ForObjectDetection")


def read_network(folder: Path, source: object) -> Any:
    """`source` is what messages call it."""
    values = files.read_config(folder)
    files.require_known(model_type := values["model_type"], source)
    if "quantization_config" in values:
        raise InputError(
            f"{source}: it is quantised. Open the model that it was made from, or load it and pass it live"
        )
    with _reading(source):
        network, report = network_class(model_type).from_pretrained(
            folder,
            config=transformers.CONFIG_MAPPING[model_type].from_dict(_self_contained(values, source)),
            dtype=torch.float32,
            local_files_only=True,
            weights_only=True,
            ignore_mismatched_sizes=True,  # so that they are reported below, by name
            output_loading_info=True,
        )
    # Transformers fills such gaps with random numbers, which would pass for a model that finds nothing.
    if unfit := sorted({*report["missing_keys"], *(key[0] for key in report["mismatched_keys"])}):
        raise InputError(
            f"{source}: its weights do not fit the detector that its {files.CONFIG} describes: "
            f"{unfit[0]} is missing or of another shape ({len(unfit)} in all)"
        )
    return network


def read_processor(folder: Path | None, model_type: str) -> Any | None:
    """The image processor that was saved with a model, if any."""
    if folder is None or not any((folder / name).is_file() for name in files.PROCESSOR_FILES):
        return None
    with _reading(folder):
        usual = getattr(transformers, _PROCESSORS[model_type])
        values, _ = usual.get_image_processor_dict(folder, local_files_only=True)
        name = str(values.get("image_processor_type", usual.__name__)).removesuffix("Fast").removesuffix("Pil")
        if name not in _PROCESSORS.values():
            raise InputError(
                f"{folder}: its image processor is a {name}, which detviz does not load. "
                "Load the model and the processor in Python, and pass both to load_detector"
            )
        return getattr(transformers, name).from_dict(values)


def usual_processor(model_type: str) -> Any:
    return getattr(transformers, _PROCESSORS[model_type])()


def read_tokenizer(folder: Path | None) -> Any | None:
    if folder is None or not any((folder / name).is_file() for name in files.VOCABULARIES):
        return None
    with _reading(folder):
        return transformers.CLIPTokenizer.from_pretrained(folder, local_files_only=True)


def _self_contained(values: dict[str, Any], source: object) -> dict[str, Any]:
    """A configuration, at any depth, with nothing left that would send Transformers or timm to the network."""
    values = {
        key: _self_contained(value, source) if isinstance(value, dict) else value
        for key, value in values.items()
        if not key.lstrip("_").startswith(_KERNEL_CHOICES)
    }
    if "model_type" not in values:
        return values
    is_timms = values["model_type"] in ("timm_backbone", "timm_wrapper")
    name = values.get("backbone") or (values.get("architecture") if is_timms else None)
    if name is None or values.get("backbone_config") is not None:
        return values
    if not isinstance(name, str) or {"/", ":"} & set(name) or not (is_timms or values.get("use_timm_backbone", True)):
        raise InputError(
            f"{source}: its {files.CONFIG} only names its backbone, {name}, whose description would have to be "
            "downloaded. Load the model in Transformers once and save it again with save_pretrained"
        )
    options = values.get("backbone_kwargs") or {}
    if not is_timms and (options or values["model_type"] not in _ASSUMING_TIMM):
        values["backbone_config"] = {**options, "model_type": "timm_backbone", "backbone": name}
    return values


@contextmanager
def _reading(source: object) -> Iterator[None]:
    """Without Transformers' progress bars and reports, and with its failures as messages."""
    verbosity, has_bars, hub_has_bars = (
        logging.get_verbosity(),
        logging.is_progress_bar_enabled(),
        not are_progress_bars_disabled(),
    )
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in whichever library reads it
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{source}: Transformers cannot read it: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
        (enable_progress_bars if hub_has_bars else disable_progress_bars)()
