"""Loads torch's shared libraries ahead of its import. Imports no torch."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def open_torchs_libraries() -> None:
    """Python holds its lock while it loads a library, which would stop the window for 0.3 s. A C call does not."""
    if sys.platform != "linux" or "torch" in sys.modules or not hasattr(process := ctypes.CDLL(None), "dlopen"):
        return
    if (spec := find_spec("torch")) and spec.origin:
        dlopen, folder = process.dlopen, Path(spec.origin).with_name("lib")
        dlopen.restype = ctypes.c_void_p
        if dlopen(bytes(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL):
            dlopen(bytes(folder / "libtorch.so"), os.RTLD_NOW)
