"""What an ONNX graph may leave unsaid about its input and its outputs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from detviz.detectors.assumptions import Assumed, FieldInfo, written
from detviz.errors import InputError

LETTERBOX, TOP_LEFT, STRETCH, AS_IT_IS = "letterbox", "letterbox at the top left", "stretch", "none"
SCORES, LOGITS, OBJECTNESS = "scores", "logits of sigmoids", "objectness, then scores"
BACKGROUND_FIRST, BACKGROUND_LAST = "logits of a softmax, background first", "logits of a softmax, background last"
_LARGEST_INPUT = 8192


@dataclass(frozen=True)
class GraphAssumptions(Assumed):
    class_names: tuple[str, ...] = ()
    """In label order, without any background. With none, the classes go by their numbers."""
    background: bool = False
    """Whether label 0 is the background, in a graph that gives labels."""
    input_size: int = 640
    resize: str = LETTERBOX
    channels: str = "RGB"
    pixel_range: str = "0 to 1"
    image_mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    image_std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    boxes: str = "xyxy"
    box_units: str = "pixels"
    scores: str = SCORES
    nms: str = "none"
    asked: tuple[str, ...] = ()
    """The fields above that this graph leaves open."""

    about: ClassVar = "This graph does not record these. Make them what they are where you run it."
    fields: ClassVar = {
        "input_size": FieldInfo("Input size", "The photo's longer side is resized to this; a stretch resizes both"),
        "resize": FieldInfo(
            "Resize",
            "A letterbox keeps the photo's shape and pads it with grey 114. None needs an input of any size",
            (LETTERBOX, TOP_LEFT, STRETCH, AS_IT_IS),
        ),
        "channels": FieldInfo("Channels", "Their order in the input", ("RGB", "BGR")),
        "pixel_range": FieldInfo("Pixel range", "Before the mean and the deviation", ("0 to 1", "0 to 255")),
        "image_mean": FieldInfo("Pixel mean", "Taken from each channel, in the input's order and range"),
        "image_std": FieldInfo("Pixel deviation", "What each channel is then divided by"),
        "boxes": FieldInfo(
            "Boxes",
            "Two corners, the centre and the size, or a corner and the size",
            ("xyxy", "cxcywh", "xywh", "yxyx"),
        ),
        "box_units": FieldInfo("Box units", "Pixels of the input, or fractions of its size", ("pixels", "fractions")),
        "scores": FieldInfo(
            "Scores",
            "What the numbers beside each box are",
            (SCORES, LOGITS, OBJECTNESS, BACKGROUND_FIRST, BACKGROUND_LAST),
        ),
        "nms": FieldInfo("NMS", "What still has to run after the graph", ("greedy", "agnostic", "none")),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 32 <= self.input_size <= _LARGEST_INPUT:
            raise InputError(f"input_size must be between 32 and {_LARGEST_INPUT}, not {self.input_size}")
        if not all(0 < number < math.inf for number in self.image_std) or not all(map(math.isfinite, self.image_mean)):
            raise InputError("image_mean needs finite numbers, and image_std numbers above 0")

    def asking(self, names: Iterable[str]) -> Self:
        """With these fields open as well."""
        return replace(self, asked=tuple(dict.fromkeys([*self.asked, *names])))

    def _before(self, fields: dict[str, Any]) -> Self:
        return self.asking(fields)

    @property
    def values(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.asked}

    @property
    def stored(self) -> dict[str, object]:
        return self.values

    @property
    def summary(self) -> str:
        words = {
            "class_names": f"{len(self.class_names)} named classes" if self.class_names else "unnamed classes",
            "background": f"label 0 {'is' if self.background else 'is not'} the background",
            "input_size": f"input {self.input_size} px" * (self.resize != AS_IT_IS),
            "resize": "no resizing" if self.resize == AS_IT_IS else f"a {self.resize}",
            "channels": self.channels,
            "pixel_range": f"pixels from {self.pixel_range}",
            "image_mean": f"pixel mean {written(self.image_mean)}" * any(self.image_mean),
            "image_std": f"pixel deviation {written(self.image_std)}" * (set(self.image_std) != {1}),
            "boxes": f"{self.boxes} boxes in {self.box_units}",
            "scores": f"{self.scores} beside them",
            "nms": f"{'no' if self.nms == 'none' else self.nms} NMS after the graph",
        }
        return ", ".join(text for name, text in words.items() if text and name in self.asked)
