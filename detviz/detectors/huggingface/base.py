"""What DETR and OWL-ViT share: a private network, the processor that feeds it, and a fingerprint of both."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from detviz.detectors.base import Detector, Stopwatch
from detviz.detectors.torchvision.counting import count_weights
from detviz.errors import InputError
from detviz.pipeline.level import Level
from detviz.pipeline.transform import ImageTransform

_THIN = 10


class TransformersDetector(Detector):
    device: torch.device
    block_of_module: Mapping[str, str]
    """The block that each of the network's modules belongs to."""

    def __init__(self, network: Any, processor: Any, device: torch.device, is_from_files: bool) -> None:
        self.network = network.eval().requires_grad_(False).to(device, torch.float32)
        self.processor, self.device = processor, device
        self.digest = self._digest() if is_from_files else None
        """None for a live model, whose results also depend on its Python code."""

    def count_weights(self) -> dict[str, int]:
        return count_weights(self.network, self.block_of_module)

    def stopwatch(self) -> Stopwatch:
        on_cpu = self.device.type == "cpu"
        return Stopwatch() if on_cpu else Stopwatch(partial(torch.accelerator.synchronize, self.device))

    def prepare(self, pixels: np.ndarray, **options: Any) -> tuple[dict[str, Tensor], ImageTransform, np.ndarray]:
        """The processor's own work: the network's arguments, their geometry, and pixels to look at."""
        image = torch.tensor(np.ascontiguousarray(pixels)).permute(2, 0, 1)
        with running_on(pixels):
            inputs = self.processor(image, return_tensors="pt", input_data_format="channels_first", **options)
        values, mask = inputs["pixel_values"][0], inputs.get("pixel_mask")
        padded = values.shape[2], values.shape[1]
        resized = padded if mask is None else (int(mask[0, 0].sum()), int(mask[0, :, 0].sum()))
        transform = ImageTransform((pixels.shape[1], pixels.shape[0]), resized, padded)
        return {name: tensor.to(self.device) for name, tensor in inputs.items()}, transform, self._as_seen(values)

    def _as_seen(self, values: Tensor) -> np.ndarray:
        processor = self.processor
        unit = 1 / processor.rescale_factor if processor.do_rescale else 1
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        mean, std = (torch.tensor(numbers, dtype=torch.float32).reshape(-1, 1, 1) * unit for numbers in (mean, std))
        shown = (
            torch.addcmul(mean + 0.5, values.float(), std).clamp_(0, 255).byte().permute(1, 2, 0).contiguous().numpy()
        )
        shown.flags.writeable = False
        return shown

    def _digest(self) -> str:
        config = {name: value for name, value in self.network.config.to_dict().items() if name != "_name_or_path"}
        facts = config, self.processor.to_json_string(), self.device.type, torch.__version__, transformers.__version__
        digest = hashlib.sha256(repr(facts).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


@contextmanager
def running_on(pixels: np.ndarray) -> Iterator[None]:
    """Transformers has no check of its own for a photo that is too thin, or too large for a model's position table."""
    try:
        yield
    except (RuntimeError, ValueError, IndexError, ZeroDivisionError) as error:
        height, width = pixels.shape[:2]
        cause = (str(error) or type(error).__name__).splitlines()[0]
        if max(width, height) > _THIN * min(width, height):
            cause = "it is too thin, and resized for the model no row or column of cells is left"
        raise InputError(f"the model failed on this {width}×{height} photo: {cause}") from error


def level_of(name: str, cells: np.ndarray, stride: tuple[float, float]) -> Level:
    """From H×W×C tokens, each of which stands for the middle of its cell."""
    return Level(name, cells.transpose(2, 0, 1), stride, centre=0.5)
