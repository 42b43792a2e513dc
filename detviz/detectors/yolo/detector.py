"""Records an Ultralytics YOLO that runs on torch."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from detviz.detectors.assumptions import Assumed, FieldInfo
from detviz.detectors.checkpoints import require_finite
from detviz.detectors.torchvision.base import TorchDetector
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.layers import record_backbone
from detviz.detectors.yolo import heads
from detviz.detectors.yolo.heads import ONE_TO_MANY, ONE_TO_ONE
from detviz.detectors.yolo.letterbox import as_grey, as_undone, letterbox
from detviz.detectors.yolo.losses import YoloLosses
from detviz.detectors.yolo.model import Model
from detviz.detectors.yolo.network import Network
from detviz.errors import InputError
from detviz.pipeline.architecture import Block
from detviz.pipeline.dense import DenseOutput
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Backbone
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorGrid
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

_BODY = (
    Block("Backbone", (heads.LETTERBOX.name,), "C×H×W maps", "features", "backbone"),
    Block("Neck", ("Backbone",), "a C×H×W map for each level", "features", "neck"),
)


@dataclass(frozen=True)
class HeadChoice(Assumed):
    """A YOLO with two heads does not record which of them is put to use."""

    head: str = ONE_TO_MANY

    about: ClassVar = "This model has two heads. Choose the one that you run it with."
    fields: ClassVar = {
        "head": FieldInfo(
            "Head",
            "Ultralytics uses the one-to-many head and NMS, unless it is given nms=False",
            (ONE_TO_MANY, ONE_TO_ONE),
        )
    }

    @property
    def summary(self) -> str:
        other = ONE_TO_ONE if self.head == ONE_TO_MANY else ONE_TO_MANY
        return f"you run its {self.head} head, and not its {other} head"


class YoloDetector(YoloLosses, TorchDetector):
    network: Network
    rival = "fcos"

    def __init__(self, model: Model, title: str, head: str, device: torch.device) -> None:
        if model.channels not in (1, 3):
            raise InputError(f"{title}: it takes images of {model.channels} channels, and detviz opens only photos")
        network = Network(model)
        require_finite(network.state_dict().items(), title)
        self.network, self.device = network.to(device), device
        self.head, self._strides, self._channels = head, model.strides, model.channels
        self.gains = model.gains or heads.Gains()
        size = heads.rounded_up(model.input_size, model.strides)[0]
        self._infos: dict[str, ModelInfo] = {
            name: heads.describe(
                title, model.class_names, model.strides, size, name, _BODY, network.bins, model.gains is not None
            )
            for name in model.heads
        }
        self.info = self._infos[head]
        self.block_of_module = {
            **{f"layers.{place}": "Backbone" for place in range(model.backbone_length)},
            "layers": "Neck",
            f"heads.{head}": next(block.name for block in self.info.architecture.blocks if block.stage == "scores"),
        }

    def use_bfloat16(self) -> None:
        """It stays in float32: three digits are too few for distances in pixels."""

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        watch, (size, stride) = self.stopwatch(), heads.rounded_up(input_size, self._strides)
        transform, seen = letterbox(as_grey(pixels) if self._channels == 1 else pixels, (size, size), stride)
        image = torch.from_numpy(seen[None, :, :, : self._channels]).to(self.device).permute(0, 3, 1, 2)
        image = image.float().div_(255)
        watch.lap("resize")
        outputs = self.network.backbone(image)
        watch.lap("backbone")
        maps = self.network.neck(outputs)
        watch.lap("neck")
        grid = heads.grid_of(heads.levels_of([frozen(each[0]) for each in maps], self._strides))
        trace = Trace(
            self.info, transform, seen, grid.levels, watch.laps, self._output(self.head, transform, grid, maps)
        )
        trace.replay()
        watch.lap("head")
        return trace

    def backbone(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Backbone:
        image = torch.tensor(trace.input_pixels[None, :, :, : self._channels], device=self.device).permute(0, 3, 1, 2)
        return record_backbone(self.network.layers, lambda: self.network.backbone(image.float() / 255), progress)

    def _output(self, head: str, transform: ImageTransform, grid: PriorGrid, maps: list[Tensor]) -> DenseOutput:
        logits, distances, sides = self.network.head(head, maps)
        side_logits = frozen(sides) if self.network.bins > 1 else None
        return heads.dense_output(as_undone(transform), grid, frozen(logits), frozen(distances), side_logits)

    def settings_code(self, settings: Settings, input_size: int) -> str:
        is_one_to_one = self.head == ONE_TO_ONE
        if settings.nms not in (("none",) if is_one_to_one else ("greedy", "agnostic")):
            raise InputError("Ultralytics' predict has no such NMS for this head. Reset it first.")
        if settings.multi_label and not is_one_to_one:
            raise InputError("Ultralytics' predict keeps only a box's best class. Switch the others back off first.")
        keywords: dict[str, object] = {"imgsz": heads.rounded_up(input_size, self._strides)[0]}
        keywords |= {"conf": settings.score_floor, "max_det": settings.max_detections}
        keywords |= {"nms": False} if is_one_to_one else {"iou": settings.nms_iou}
        # On the one-to-one head, that argument means each point's best class only.
        if settings.nms == "agnostic" or (is_one_to_one and not settings.multi_label):
            keywords["agnostic_nms"] = True
        return ", ".join(
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}" for name, value in keywords.items()
        )


class TwoHeadedDetector(YoloDetector):
    @torch.inference_mode()
    def both_heads(self, trace: Trace) -> dict[str, Trace]:
        grid, traces = trace.grid, {}
        assert grid is not None
        maps = [torch.tensor(level.features[None], device=self.device) for level in grid.levels]
        for name, info in self._infos.items():
            output = trace.head if name == self.head else self._output(name, trace.transform, grid, maps)
            traces[name] = Trace(info, trace.transform, trace.input_pixels, grid.levels, trace.timings, output)
        return traces | {self.head: trace}
