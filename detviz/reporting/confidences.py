"""Each class's confidence, as a file for the user's own code."""

import json
from collections.abc import Mapping
from pathlib import Path

from detviz.datasets.outputs import Output, write_output


def write_confidences(path: Path, confidences: Mapping[str, float]) -> None:
    content = {"detviz": "class confidences", "version": 1, "confidences": dict(confidences)}
    write_output(path, Output.THRESHOLDS, json.dumps(content, indent=2).encode())
