"""Runs a graph on ONNX Runtime, which is kept from calling out."""

import os
from functools import cache
from types import ModuleType

import numpy as np

from detviz.errors import InputError

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_FATAL_ONLY = 4


@cache
def runtime() -> ModuleType:
    """Its official builds report to Microsoft, unless this variable is set while the library starts."""
    before = os.environ.get(_NO_TELEMETRY)
    os.environ[_NO_TELEMETRY] = "1"
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for where the calling program has started it already
        return onnxruntime
    finally:
        if before is None:
            del os.environ[_NO_TELEMETRY]
        else:
            os.environ[_NO_TELEMETRY] = before


class Session:
    def __init__(self, serialised: bytes) -> None:
        options = runtime().SessionOptions()
        options.log_severity_level = _FATAL_ONLY  # errors arrive as exceptions too
        # Its threads would otherwise spin on after a run, against the replay and the window.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # The other provider of the usual build sends work to a server.
            self._session = runtime().InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower class
            raise InputError(f"ONNX Runtime cannot load it ({_cause(error)})") from error
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            return dict(zip(self._names, self._session.run(None, inputs), strict=True))
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot run the graph ({_cause(error)})") from error


def _cause(error: Exception) -> str:
    """Without the prefix of codes, and on one line."""
    return " ".join(str(error).split(" : ", 3)[-1].split())[:300]
