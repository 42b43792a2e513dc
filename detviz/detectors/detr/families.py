"""How DETR's kin differ: in their scores, their matching, and the way from each layer to its boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from detviz.pipeline.hungarian import MatchingCost

_USUAL_FOCUS = (0.25, 2.0)


class Answers(NamedTuple):
    """Those of L layers. Boxes are (cx, cy, w, h) and points (x, y), as fractions."""

    logits: Tensor
    """L×A×K"""
    boxes: Tensor
    """L×A×4"""
    starts: Tensor | None = None
    """A×4 or A×2"""


Read = Callable[[Any, Any, Tensor], Answers]
"""Takes the network, its output, and the L×A×D states that its layers gave the queries."""


def _through_shared_heads(network: Any, _output: Any, states: Tensor) -> Answers:
    norm = network.vit.layernorm if hasattr(network, "vit") else network.model.decoder.layernorm
    states = norm(states)
    return Answers(network.class_labels_classifier(states), network.bbox_predictor(states).sigmoid())


def _from_learned_points(network: Any, _output: Any, states: Tensor) -> Answers:
    decoder = network.model.decoder
    states = decoder.layernorm(states)
    points = decoder.ref_point_head(network.model.query_position_embeddings.weight).sigmoid()
    return Answers(network.class_labels_classifier(states), _moved(points, network.bbox_predictor(states)), points)


def _through_own_heads(network: Any, output: Any, states: Tensor) -> Answers:
    references = [output.init_reference_points[0], *output.intermediate_reference_points[0]]
    logits = [head(state) for head, state in zip(network.class_embed, states, strict=False)]
    moves = [head(state) for head, state in zip(network.bbox_embed, states, strict=False)]
    return Answers(torch.stack(logits), torch.stack(list(map(_moved, references, moves))), references[0])


def _as_refined(_network: Any, output: Any, states: Tensor) -> Answers:
    # D-FINE lists a rough answer of its first layer ahead of the others.
    logits, boxes = (
        each[0, -len(states) :] for each in (output.intermediate_logits, output.intermediate_reference_points)
    )
    return Answers(logits, boxes, output.init_reference_points[0].sigmoid())


def _from_one_reference(network: Any, output: Any, states: Tensor) -> Answers:
    states, starts = network.model.decoder.layernorm(states), output.init_reference_points[0]
    moves, sizes = network.bbox_embed(states), starts[:, 2:]
    boxes = torch.cat([starts[:, :2] + moves[..., :2] * sizes, moves[..., 2:].exp() * sizes], dim=-1)
    return Answers(network.class_embed(states), boxes, starts)


def _moved(references: Tensor, moves: Tensor) -> Tensor:
    """…×4 moves are added to the logits of a reference's two or four numbers."""
    logits = torch.log(references.clamp(1e-5, 1) / (1 - references).clamp(1e-5, 1))
    return (moves + torch.nn.functional.pad(logits, (0, 4 - logits.shape[-1]))).sigmoid()


@dataclass(frozen=True)
class Family:
    read: Read
    has_no_object: bool = False
    """Whether the last logit is that of "no object", in a softmax with the classes. Otherwise they are sigmoids."""
    samples: bool = False
    """Whether queries read a few points of each map, and not every cell."""
    takes_any_size: bool = False
    has_encoder: bool = True
    top_k: int | None = None
    """How many query-class pairs its post-processing keeps, if not one for each query."""

    def matching_cost(self, config: Any) -> MatchingCost:
        if hasattr(config, "matcher_class_cost"):
            weights = config.matcher_class_cost, config.matcher_bbox_cost, config.matcher_giou_cost
            return MatchingCost(*weights, (config.matcher_alpha, config.matcher_gamma))
        focus = None if self.has_no_object else _USUAL_FOCUS
        return MatchingCost(config.class_cost, config.bbox_cost, config.giou_cost, focus)


_DETR = Family(_through_shared_heads, has_no_object=True, takes_any_size=True)
_REAL_TIME = Family(_as_refined, samples=True)
FAMILIES = {
    "detr": _DETR,
    "table-transformer": _DETR,
    "yolos": _DETR,
    "conditional_detr": Family(_from_learned_points, takes_any_size=True, top_k=100),
    "deformable_detr": Family(_through_own_heads, samples=True, takes_any_size=True, top_k=100),
    "rt_detr": _REAL_TIME,
    "rt_detr_v2": _REAL_TIME,
    "d_fine": _REAL_TIME,
    "lw_detr": Family(_from_one_reference, samples=True, has_encoder=False, top_k=100),
    "rf_detr": Family(_from_one_reference, samples=True, has_encoder=False),
}
