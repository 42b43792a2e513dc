"""DETR and its kin: a fixed set of queries, each of which gives one box, and no NMS."""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detviz.detectors.detr.backbone import fuse_backbone
from detviz.detectors.detr.families import FAMILIES, Answers
from detviz.detectors.detr.recording import Look, Recording
from detviz.detectors.huggingface.base import TransformersDetector, level_of, running_on
from detviz.detectors.torchvision.devices import frozen
from detviz.detectors.torchvision.layers import record_backbone
from detviz.errors import InputError
from detviz.ops.coding import FractionCoder
from detviz.pipeline.architecture import BACKBONE, RESIZE, Architecture, Block, final_blocks
from detviz.pipeline.head import Progress
from detviz.pipeline.hungarian import QueryMatching
from detviz.pipeline.layers import Backbone
from detviz.pipeline.level import Level
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.priors import PriorKind, Priors
from detviz.pipeline.queries import Attention, QueryOutput, Sampling
from detviz.pipeline.settings import INPUT_SIZE, PARAMETERS, Settings
from detviz.pipeline.steps import best_class_steps, dense_steps, shown_at
from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform

_FLOOR = 0.01  # Transformers' own threshold, 0.5, is an operating point: AP needs the boxes under it
_PROGRESS = {"resize": 0.02, "backbone": 0.75, "encoder": 0.95, "decoder": 1.0}


class DetrDetector(TransformersDetector):
    def __init__(
        self,
        network: Any,
        processor: Any,
        title: str,
        class_names: Sequence[str],
        device: torch.device,
        is_from_files: bool,
    ) -> None:
        super().__init__(network, processor, device, is_from_files)
        config = network.config
        self._family, self._has_decoder = FAMILIES[config.model_type], not hasattr(network, "vit")
        if not getattr(config, "use_focal_loss", True):
            raise InputError(f"{title}: it has use_focal_loss off, and detviz replays this family's sigmoids only")
        self._queries = config.num_queries if self._has_decoder else config.num_detection_tokens
        if getattr(config, "two_stage", False) and hasattr(config, "two_stage_num_proposals"):
            self._queries = config.two_stage_num_proposals
        if network._supports_sdpa and not self._family.samples:
            network.set_attn_implementation({"": "sdpa"})  # whose operands are recorded. The backbone keeps its own
        if self._has_decoder:
            _answer_at_every_layer(network.model.decoder)
            if self._family.takes_any_size:
                fuse_backbone(network.model.backbone)
        self._one_at_a_time = threading.Lock()
        self.info = self._describe(title, tuple(class_names))
        middle = self.info.architecture.blocks[2].name
        self.block_of_module = {
            "": "Heads",
            "vit": "Encoder",
            "vit.embeddings.detection_tokens": "Queries",
            "model": middle,
            "model.backbone": "Backbone",
            "model.query_position_embeddings": "Decoder",
            "model.decoder": "Decoder",
            "model.decoder.class_embed": "Heads",
            "model.decoder.bbox_embed": "Heads",
        }

    @cached_property
    def fingerprint(self) -> Hashable:
        return f"{self.digest} {self.info.class_names}" if self.digest else super().fingerprint

    def match_queries(self, output: QueryOutput, targets: Targets) -> QueryMatching:
        return QueryMatching.of(output, targets, self._family.matching_cost(self.network.config))

    def _describe(self, title: str, class_names: tuple[str, ...]) -> ModelInfo:
        family, size = self._family, self.processor.size
        if family.has_no_object:
            steps = best_class_steps(PriorKind.QUERY)
            defaults = Settings(top_k=self._queries * len(class_names), multi_label=False)
        else:
            steps, defaults = dense_steps(PriorKind.QUERY, "photo"), Settings(top_k=family.top_k or self._queries)
        limit = max(self._queries, int(PARAMETERS["max_detections"].high))  # Transformers has none
        is_resizable = size.get("shortest_edge") and self.processor.do_resize and not self.processor.pad_size
        return ModelInfo(
            title=title,
            architecture=self._architecture(),
            prior=PriorKind.QUERY,
            head_steps=shown_at("queries", "Queries", steps),
            class_names=class_names,
            defaults=replace(defaults, score_floor=_FLOOR, nms="none", max_detections=limit),
            input_size=size.get("shortest_edge") or size.get("height") or size.get("max_height"),
            input_parameter=INPUT_SIZE if family.takes_any_size and is_resizable else None,
        )

    def _architecture(self) -> Architecture:
        if not self._has_decoder:
            blocks = [Block("Encoder", ("Resize",), "C×H×W patch tokens", "features", "encoder")]
            blocks.append(Block("Queries", ("Encoder",), "A×D detection tokens", "queries", "encoder"))
        else:
            middle = "Encoder" if self._family.has_encoder else "Query selection"
            gives = ("C×H×W maps", "features") if self._family.has_encoder else ("A×4 boxes to start from", "queries")
            blocks = [BACKBONE, Block(middle, ("Backbone",), *gives, "encoder")]
            blocks.append(Block("Decoder", (middle,), "A×D queries", "queries", "decoder"))
        heads = Block("Heads", (blocks[-1].name,), "A×K scores and A×4 boxes", "scores", blocks[-1].lap)
        return Architecture((RESIZE, *blocks, heads, *final_blocks("Heads", nms=False)))

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, input_size: int, progress: Progress | None) -> Trace:
        with self._one_at_a_time:  # the hooks are on the one network
            watch = self.stopwatch()

            def lap(name: str) -> None:
                watch.lap(name)
                if progress:
                    progress(_PROGRESS[name])

            inputs, transform, shown = self.prepare(pixels, **self._resizing(input_size))
            lap("resize")
            recording = Recording(self.network, self._queries, lap)
            with recording.attached(), running_on(pixels):
                output = self.network(**inputs if self._has_decoder else {"pixel_values": inputs["pixel_values"]})
        answers = self._family.read(self.network, output, torch.stack(recording.states))
        answers.logits[-1], answers.boxes[-1] = output.logits[0], output.pred_boxes[0]
        levels, read = self._levels(recording, output, transform)
        head = self._head(answers, [self._looks(look, read, transform) for look in recording.looks], transform)
        watch.lap("decoder" if self._has_decoder else "encoder")
        return Trace(self.info, transform, shown, levels, watch.laps, head)

    def backbone(self, trace: Trace, pixels: np.ndarray, progress: Progress | None = None) -> Backbone:
        """Empty where patches go straight into a transformer."""
        if not self._has_decoder:
            return Backbone((), (), (), True)
        (width, height), body = trace.transform.resized, self.network.model.backbone
        with self._one_at_a_time:
            values = self.prepare(pixels, size={"height": height, "width": width})[0]["pixel_values"]
            return record_backbone([body], lambda: body(values, torch.ones_like(values[:, 0])), progress)

    def _resizing(self, input_size: int) -> dict[str, Any]:
        if input_size == self.info.input_size:
            return {}
        longest = round((self.processor.size.get("longest_edge") or 0) * input_size / self.info.input_size)
        return {"size": {"shortest_edge": input_size, "longest_edge": longest}}

    def _levels(
        self, recording: Recording, output: Any, transform: ImageTransform
    ) -> tuple[tuple[Level, ...], tuple[Level, ...]]:
        """All the maps to show, and those of them that the queries read."""
        width, height = transform.padded
        if not self._has_decoder:
            side = self.network.config.patch_size
            cells = frozen(output.last_hidden_state[0, 1 : -self._queries]).reshape(height // side, width // side, -1)
            return (patches := (level_of("Patches", cells, (side, side)),)), patches

        def level(letter: str, cells: np.ndarray) -> Level:
            stride = width / cells.shape[1], height / cells.shape[0]
            return level_of(f"{letter}{round(math.log2(max(stride)))}", cells, stride)

        arguments, backbone = recording.decoder_arguments, recording.backbone_map
        shapes = arguments["spatial_shapes_list"] if backbone is None else [backbone.shape[1:]]
        tokens = arguments["encoder_hidden_states"][0].split([rows * columns for rows, columns in shapes])
        letter = "E" if self._family.has_encoder else "P"
        read = tuple(
            level(letter, frozen(part).reshape(*shape, -1)) for part, shape in zip(tokens, shapes, strict=True)
        )
        return (read if backbone is None else (level("C", frozen(backbone.permute(1, 2, 0))), *read)), read

    def _looks(self, look: Look, levels: tuple[Level, ...], transform: ImageTransform) -> Attention | Sampling | None:
        if look.shares is not None:
            grid = frozen(torch.cat(look.grids, dim=2).transpose(0, 1))
            read = tuple(level for level, part in zip(levels, look.grids, strict=True) for _ in range(part.shape[2]))
            points = (grid + 1) / 2 * np.array(transform.padded, np.float32)
            return Sampling(points, frozen(look.shares).reshape(grid.shape[:3]), read)
        if look.queries is None or look.keys is None:
            return None
        allowed = None if look.mask is None else frozen(_allowed(look.mask[0, 0, 0]))
        return Attention(frozen(look.queries), frozen(look.keys), levels[0], int(not self._has_decoder), allowed)

    def _head(
        self, answers: Answers, looks: list[Attention | Sampling | None], transform: ImageTransform
    ) -> QueryOutput:
        # As in Transformers' post-processing, the fractions are of the photo, whatever padding follows it.
        coder, whole = FractionCoder(transform.resized), np.array([0, 0, *transform.resized], np.float32)
        priors, classes = Priors(PriorKind.QUERY, np.tile(whole, (self._queries, 1))), len(self.info.class_names)
        *earlier, last = (
            QueryOutput(
                transform,
                priors,
                logits[:, :classes],
                boxes,
                coder,
                top_k_scope="photo",
                no_object_logits=logits[:, -1] if self._family.has_no_object else None,
                looks=look,
            )
            for logits, boxes, look in zip(frozen(answers.logits), frozen(answers.boxes), looks, strict=True)
        )
        starts = None if answers.starts is None else frozen(answers.starts)
        if starts is not None:
            starts = coder.decode(starts, whole) if starts.shape[1] == 4 else starts * whole[2:]
        return replace(last, earlier=tuple(earlier), input_starts=starts)


def _allowed(mask: Tensor) -> Tensor:
    return mask if mask.dtype == torch.bool else mask == 0


def _answer_at_every_layer(decoder: Any) -> None:
    """D-FINE answers at one chosen layer, unless its decoder is told that it trains. That flag changes nothing else."""
    if hasattr(decoder, "eval_idx"):
        decoder.layers = decoder.layers[: decoder.eval_idx + 1]
        decoder.training = True
