"""OWL-ViT: each patch gives a box and an embedding, and any phrase is a class."""

import copy
import hashlib
import threading
import uuid
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from detviz.detectors.huggingface.base import TransformersDetector, level_of, running_on
from detviz.detectors.owl.text import TextEncoder
from detviz.detectors.torchvision.devices import frozen
from detviz.ops.coding import FractionCoder
from detviz.pipeline.architecture import RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.head import Progress
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.phrases import PhraseOutput, phrases_of
from detviz.pipeline.priors import PriorGrid, PriorKind
from detviz.pipeline.settings import PARAMETERS, Settings
from detviz.pipeline.steps import best_class_steps, shown_at
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

USUAL_PROMPT = ("person", "cat", "dog", "car")
_KEPT_BYTES = 200 << 20
_ARCHITECTURE = Architecture(
    (
        RESIZE,
        Block("Image encoder", ("Resize",), "C×H×W patch embeddings", "features", "encoder"),
        Block("Match with the prompt", ("Image encoder",), "A×K similarities", "prompt", "head"),
        Block("Heads", ("Image encoder", "Match with the prompt"), "A×K scores and A×4 boxes", "scores", "head"),
        *final_blocks("Heads", nms=False),
    )
)


@dataclass(frozen=True, eq=False)
class _Seen:
    """All that the pass over one photo gave. None of it depends on the prompt."""

    transform: ImageTransform
    input_pixels: np.ndarray
    grid: PriorGrid
    embeddings: np.ndarray
    """A×D, of unit length."""
    fractions: np.ndarray
    coder: FractionCoder
    shifts: np.ndarray
    scales: np.ndarray
    timings: dict[str, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Output(PhraseOutput):
    seen: _Seen
    """Held so that a photo needs no new pass while any trace of it is in use."""


class OwlDetector(TransformersDetector):
    def __init__(
        self, network: Any, processor: Any, tokenizer: Any, title: str, device: torch.device, is_from_files: bool
    ) -> None:
        super().__init__(network, processor, device, is_from_files)
        self._identity = self.digest or uuid.uuid4()
        if self.digest:
            self._identity = (
                self.digest + hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()
            )
        self._text = TextEncoder(getattr(network, network.config.model_type), tokenizer, device)
        body, image, match = network.config.model_type, "Image encoder", "Match with the prompt"
        self.block_of_module = {"": "Heads", body: match, "class_head": match} | {
            f"{body}.vision_model": image,
            f"{body}.visual_projection": "",
            "layer_norm": image,
        }
        vision = network.config.vision_config
        patches = (vision.image_size // vision.patch_size) ** 2
        photo_bytes = 3 * vision.image_size**2 + 4 * patches * network.config.text_config.hidden_size
        # Shared with the copies that `with_prompt` makes.
        self._seen: WeakValueDictionary[bytes, _Seen] = WeakValueDictionary()
        self._recent: deque[_Seen] = deque(maxlen=max(1, _KEPT_BYTES // photo_bytes))
        self._lock = threading.Lock()
        limit = max(patches, int(PARAMETERS["max_detections"].high))  # Transformers has none
        self.info = ModelInfo(
            title=title,
            architecture=_ARCHITECTURE,
            prior=PriorKind.PATCH,
            head_steps=shown_at("prompt", "Patches", best_class_steps(PriorKind.PATCH)),
            class_names=USUAL_PROMPT,
            defaults=Settings(top_k=4 * limit, multi_label=False, score_floor=0.01, nms="none", max_detections=limit),
            input_size=vision.image_size,
            input_parameter=None,
            confidence=0.1,
        )
        self.is_prompted = False

    @property
    def fingerprint(self) -> Hashable:
        identity, phrases = self._identity, self.info.class_names
        return f"{identity} {phrases}" if isinstance(identity, str) else (identity, phrases)

    def with_prompt(self, prompt: str | Sequence[str]) -> Self:
        phrases = phrases_of(prompt)
        self._text.embed(phrases)  # so that a phrase that is too long is refused here
        other = copy.copy(self)
        other.info, other.is_prompted = replace(self.info, class_names=phrases), True
        return other

    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        seen, watch = self._look_up(pixels), self.stopwatch()
        # By einsum, since a product through BLAS would wake its threads to fight torch's.
        similarities = np.einsum("ad,kd->ak", seen.embeddings, self._text.embed(self.info.class_names))
        head = _Output(
            seen.transform,
            seen.grid,
            (similarities + seen.shifts[:, None]) * seen.scales[:, None],
            seen.fractions,
            seen.coder,
            top_k_scope="photo",
            similarities=similarities,
            shifts=seen.shifts,
            scales=seen.scales,
            seen=seen,
        )
        watch.lap("head")
        return Trace(self.info, seen.transform, seen.input_pixels, seen.grid.levels, seen.timings | watch.laps, head)

    def _look_up(self, pixels: np.ndarray) -> _Seen:
        key = hashlib.sha256(np.ascontiguousarray(pixels).data).digest() + repr(pixels.shape).encode()
        with self._lock:
            seen = self._seen.get(key)
        if seen is None:
            seen = self._see(pixels)
            with self._lock:
                self._seen[key] = seen
                self._recent.append(seen)
        return seen

    @torch.inference_mode()
    def _see(self, pixels: np.ndarray) -> _Seen:
        network, watch = self.network, self.stopwatch()
        inputs, transform, shown = self.prepare(pixels)
        frame = transform.padded
        if getattr(self.processor, "do_pad", False):  # OWLv2 pads the photo to a square, and then resizes that
            scale = transform.padded[0] / max(transform.photo)
            width, height = (max(1, round(side * scale)) for side in transform.photo)
            transform = replace(transform, resized=(width, height), fill="black")
            frame = tuple(transform.lengths_to_input(np.full(2, max(transform.photo))).tolist())
        watch.lap("resize")
        with running_on(pixels):
            maps = network.image_embedder(inputs["pixel_values"])[0]
        tokens, head = maps.flatten(1, 2), network.class_head
        embeddings = head.dense0(tokens[0])
        embeddings = frozen(embeddings / (embeddings.norm(dim=-1, keepdim=True) + 1e-6))
        shifts, scales = head.logit_shift(tokens)[0, :, 0], head.elu(head.logit_scale(tokens))[0, :, 0] + 1
        fractions = frozen(network.box_predictor(tokens, maps)[0])
        side = network.config.vision_config.patch_size
        level = level_of("Patches", embeddings.reshape(*maps.shape[1:3], -1), (side, side))
        corners = np.indices(level.shape)[::-1].reshape(2, -1).T * side
        grid = PriorGrid(PriorKind.PATCH, np.hstack([corners, corners + side], dtype=np.float32), (level,), (1,))
        watch.lap("encoder")
        coder = FractionCoder(frame)
        return _Seen(transform, shown, grid, embeddings, fractions, coder, frozen(shifts), frozen(scales), watch.laps)
