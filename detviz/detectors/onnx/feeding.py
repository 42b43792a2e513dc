"""From a photo to a graph's inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from detviz.detectors.onnx.assumptions import AS_IT_IS, LETTERBOX, STRETCH, GraphAssumptions
from detviz.detectors.onnx.graph import Graph, Port
from detviz.detectors.yolo.heads import rounded_up
from detviz.detectors.yolo.letterbox import as_grey, letterbox, stretch
from detviz.errors import InputError
from detviz.pipeline.transform import ImageTransform

_LARGEST_SIDE = 8192
_LARGEST_BATCH = 256


@dataclass(frozen=True)
class Feed:
    image: Port
    others: tuple[Port, ...]
    """Inputs that only tell the graph the image's size, or which of its pixels count."""
    channels_first: bool
    channels: int
    fixed: tuple[int, int] | None
    """The width and height, where the graph takes no other."""
    stride: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        image = max(graph.inputs, key=lambda port: len(port.shape))
        others, axes = tuple(port for port in graph.inputs if port is not image), image.shape[-3:]
        if len(image.shape) not in (3, 4) or not {axes[0], axes[2]} & {1, 3}:
            shape = "×".join(str(length or "?") for length in image.shape) or "of no stated shape"
            raise InputError(f"its input, {image.name}, is {shape}, and so no photo of one or three channels")
        if unknown := [port.name for port in others if not (_is_size(port) or _is_mask(port))]:
            raise InputError(f"beside the photo it takes {', '.join(unknown)}, which detviz cannot fill in")
        first = axes[0] in (1, 3)
        channels, (height, width) = (axes[0], axes[1:]) if first else (axes[2], axes[:2])
        if max(width or 0, height or 0) > _LARGEST_SIDE or (image.shape[0] or 1) > _LARGEST_BATCH:
            raise InputError(f"its input is past the limit of {_LARGEST_BATCH} images of {_LARGEST_SIDE} pixels a side")
        stride = graph.noted("stride")
        fixed = (width, height) if width and height else None
        return cls(image, others, first, channels or 3, fixed, stride if stride in (64, 128) else 32)

    def __call__(
        self, pixels: np.ndarray, input_size: int, assumed: GraphAssumptions
    ) -> tuple[ImageTransform, np.ndarray, dict[str, np.ndarray]]:
        """The geometry, the input as H×W×3 RGB to look at, and the tensors."""
        transform, seen = self._fitted(as_grey(pixels) if self.channels == 1 else pixels, input_size, assumed)
        image = seen[..., ::-1] if assumed.channels == "BGR" else seen
        image = image[..., : self.channels].transpose(2, 0, 1)
        if self.image.dtype.kind == "f":
            image = np.divide(image, np.float32(255 if assumed.pixel_range == "0 to 1" else 1), order="C")
            if any(assumed.image_mean) or set(assumed.image_std) != {1}:
                mean, deviation = np.array([assumed.image_mean, assumed.image_std], "f4")[
                    :, : self.channels, None, None
                ]
                image = (image - mean) / deviation
        tensors = {self.image: image if self.channels_first else image.transpose(1, 2, 0)}
        for port in self.others:
            # Told that the photo is as large as the input, a graph gives its boxes in the input's pixels.
            sides = zip(port.shape[1:], seen.shape, strict=False)
            tensors[port] = np.array(seen.shape[:2]) if _is_size(port) else np.ones([a or b for a, b in sides])
        return transform, seen, {port.name: _batched(values, port) for port, values in tensors.items()}

    def _fitted(self, pixels: np.ndarray, size: int, assumed: GraphAssumptions) -> tuple[ImageTransform, np.ndarray]:
        room = self.fixed or (rounded_up(size, [self.stride])[0],) * 2
        if assumed.resize == AS_IT_IS:
            return stretch(pixels, (pixels.shape[1], pixels.shape[0]))
        if assumed.resize == STRETCH:
            return stretch(pixels, self.fixed or (size, size))
        # Graphs disagree on whether a size is height first, which a square makes all one.
        stride = None if self.fixed or any(map(_is_size, self.others)) else self.stride
        return letterbox(pixels, room, stride, centred=assumed.resize == LETTERBOX)


def _is_size(port: Port) -> bool:
    return len(port.shape) == 2 and port.shape[1] == 2 and any(word in port.name.lower() for word in ("size", "shape"))


def _is_mask(port: Port) -> bool:
    return port.name == "pixel_mask" and len(port.shape) == 3


def _batched(values: np.ndarray, port: Port) -> np.ndarray:
    """A graph that was exported for a batch of several gets as many copies."""
    shape = (port.shape[0] or 1, *values.shape) if len(port.shape) > values.ndim else values.shape
    return np.ascontiguousarray(np.broadcast_to(values, shape), port.dtype)
