"""No output replaces a file that detviz did not write for the same purpose."""

import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

import msgspec

from detviz.datasets.files import naming, read_bytes, write_atomically
from detviz.datasets.images import is_image
from detviz.errors import InputError, Occupied

_HEAD_BYTES = 4096


class Output(Enum):
    """What detviz writes, by purpose."""

    DETECTIONS = "detections"
    VIEW = "a view"
    ANIMATION = "an animation"
    SCREENSHOT = "a screenshot"
    METRICS = "figures"
    REPORT = "a report"
    THRESHOLDS = "confidences"
    WORKSPACE = "a workspace"
    WEIGHTS = "weights"
    BACKBONE = "a backbone"

    @property
    def marker(self) -> str:
        """What a picture carries among its metadata."""
        return f"detviz {self.name.lower()}"


def _marked_picture(output: Output) -> bytes:
    return rb"(\x89PNG|\xff\xd8|GIF89a).*" + output.marker.encode()


# How each output begins. The stamp on detections is on labels too, so those files are read to the end as well.
_BEGINNINGS = {
    Output.DETECTIONS: rb'\s*\{.*"detviz"\s*:\s*\{',
    Output.VIEW: _marked_picture(Output.VIEW) + rb"|<\?xml[^>]*>\s*<svg[^>]*>\s*<title>detviz</title>",
    Output.ANIMATION: _marked_picture(Output.ANIMATION),
    Output.SCREENSHOT: _marked_picture(Output.SCREENSHOT),
    Output.METRICS: rb'\xef\xbb\xbf"section","name","figure","value"\r\n"setting",',
    Output.REPORT: rb'<!doctype html>.*<meta name="generator" content="detviz">',
    Output.THRESHOLDS: rb'\{\s*"detviz": "class confidences"',
    Output.WORKSPACE: rb'(\xef\xbb\xbf)?\s*\{\s*"detviz_workspace"\s*:\s*1\b',
    Output.WEIGHTS: rb'.{8}\{"__metadata__":\{"detviz":',
    Output.BACKBONE: rb'.{8}\{"backbone\.body\.',
}
_KINDS = {
    "a checkpoint": (".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".checkpoint"),
    "a YAML file": (".yaml", ".yml"),
    "an XML file": (".xml",),
    "a text file": (".txt", ".names"),
    "a table": (".csv",),
    "a web page": (".html", ".htm"),
    "a drawing": (".svg",),
    "a JSON file": (".json",),
}


class _Annotation(msgspec.Struct, gc=False):
    score: float | None = None


class _Stamp(msgspec.Struct):
    lists_model_classes: bool = False


class _Coco(msgspec.Struct):
    annotations: list[_Annotation]
    detviz: _Stamp | None = None

    @property
    def holds_labels(self) -> bool:
        if not self.annotations:
            return not (self.detviz and self.detviz.lists_model_classes)
        return any(annotation.score is None for annotation in self.annotations)


def check_output(path: Path, output: Output, inputs: Iterable[Path] = (), force: bool = False) -> None:
    """Raise unless `path` is free, a stream, or an earlier `output`. Not even `force` replaces one of the `inputs`."""
    with naming(path):
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Name the file to write.")
        if not path.is_file():
            return
        is_input = any(each.exists() and path.samefile(each) for each in inputs)
        if force and not is_input:
            return
        written, what = _identify(path)
    if is_input:
        raise InputError(f"{path}: {what}, and is one of the files being read. Choose another name.")
    # Scripts make an empty file to hold a name. An empty .txt is the label of a photo without objects.
    if written is not output and (path.stat().st_size or path.suffix.lower() == ".txt"):
        raise Occupied(f"{path}: {what}, not {output.value} that detviz saved. Choose another name.")


def write_output(path: Path, output: Output, content: bytes, force: bool = False) -> None:
    """Checks again, since a file may have arrived while the content was being made."""
    check_output(path, output, force=force)
    write_atomically(path, content)


def _identify(path: Path) -> tuple[Output | None, str]:
    """Which output the file is, if any, and the words for it."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    suffix = path.suffix.lower()
    written = next((each for each, start in _BEGINNINGS.items() if re.match(start, head, re.DOTALL)), None)
    if written is Output.DETECTIONS or (written is None and suffix == ".json"):
        coco = _read_coco(path)
        if coco and coco.holds_labels:
            return None, "holds COCO labels"
        written = written if coco and coco.detviz else None
    if written and written is not Output.BACKBONE:  # any torchvision detector begins as a backbone does
        return written, f"holds {written.value}"
    kind = "a photo" if is_image(path) else next((kind for kind in _KINDS if suffix in _KINDS[kind]), "another file")
    return written, f"is {kind}"


def _read_coco(path: Path) -> _Coco | None:
    try:
        return msgspec.json.decode(read_bytes(path), type=_Coco)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
