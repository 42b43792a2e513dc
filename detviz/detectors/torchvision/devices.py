"""Choosing a device, and moving arrays to and from it."""

import numpy as np
import torch
from torch import Tensor

from detviz.errors import InputError


def as_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """3×H×W in 0 to 1."""
    return torch.tensor(np.ascontiguousarray(pixels), device=device).permute(2, 0, 1).float().div_(255)


def frozen(tensor: Tensor) -> np.ndarray:
    """A read-only array, sharing the tensor's memory on a CPU."""
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()
    array.flags.writeable = False
    return array


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # torch 2.6 has no public form


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else CUDA or MPS where present."""
    if name is None:
        accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        return accelerator or torch.device("cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # a device such as "meta" holds no values
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name} cannot be used: {str(error).splitlines()[0]}") from error
