"""What each anchor, point or region should predict, for a whole batch at once.

torchvision does this photo by photo, which leaves a GPU waiting on Python. Here every shape is fixed beforehand:
B canvases, G padded objects, K candidates. The rules are torchvision's, and the tests hold them to that.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_area

_MOST_PAIRS = 2**26  # object-candidate pairs in memory at once


class BatchTargets(NamedTuple):
    boxes: Tensor  # B×K×4, each candidate's object; meaningful for positives only
    classes: Tensor  # B×K
    positive: Tensor  # B×K
    negative: Tensor  # B×K


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows B×K of B×N or B×N×D `values`."""
    return values.gather(1, index if values.ndim == 2 else index[..., None].expand(-1, -1, values.shape[2]))


def area(boxes: Tensor) -> Tensor:
    return box_area(boxes.flatten(0, -2)).view(boxes.shape[:-1])


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """B×M×N IoUs of B×M×4 and B×N×4 boxes. Padding, having no area, overlaps nothing."""
    a, b = first[:, :, None], second[:, None]
    width = (a[..., 2].minimum(b[..., 2]) - a[..., 0].maximum(b[..., 0])).clamp_(min=0)
    height = (a[..., 3].minimum(b[..., 3]) - a[..., 1].maximum(b[..., 1])).clamp_(min=0)
    shared = width.mul_(height)
    return shared / (area(a) + area(b)).sub_(shared).clamp_(min=1e-6)


def encode(boxes: Tensor, references: Tensor, weights: tuple[float, ...]) -> Tensor:
    """The deltas that move `references` onto `boxes`; finite for padding too."""
    size, reference_size = ((b[..., 2:] - b[..., :2]).clamp(min=1e-3) for b in (boxes, references))
    shift = (boxes[..., :2] + size / 2 - references[..., :2] - reference_size / 2) / reference_size
    return torch.cat([shift * weights[0], (size / reference_size).log() * weights[2]], dim=-1)


def _canvases_at_once(boxes: Tensor, candidates: int) -> int:
    return max(1, _MOST_PAIRS // (boxes.shape[1] * candidates))


def match_anchors(boxes: Tensor, classes: Tensor, anchors: Tensor, high: float, low: float) -> BatchTargets:
    """Positive from IoU `high` and for each object's best anchors, negative under `low`."""
    parts = []
    for objects in boxes.split(_canvases_at_once(boxes, len(anchors))):
        iou = overlaps(objects, anchors[None])
        best_of_object = iou.amax(dim=2, keepdim=True).clamp_(min=1e-9)
        parts.append((*iou.max(dim=1), (iou == best_of_object).any(dim=1)))
    best, index, favourite = map(torch.cat, zip(*parts, strict=True))
    positive = (best >= high) | favourite
    return BatchTargets(take(boxes, index), take(classes, index), positive, (best < low) & ~positive)


def match_points(boxes: Tensor, classes: Tensor, cells: Tensor, radius: float) -> BatchTargets:
    """FCOS: a point takes the smallest object whose centre is near and whose reach is in its level's range."""
    x, y = ((cells[:, :2] + cells[:, 2:]) / 2).unbind(1)
    stride = cells[:, 2] - cells[:, 0]
    lower, upper = (4 * stride).where(stride > stride[0], 0), (8 * stride).where(stride < stride[-1], torch.inf)
    parts = []
    for objects in boxes.split(_canvases_at_once(boxes, len(cells))):
        x1, y1, x2, y2 = objects[:, :, None].unbind(-1)
        across, down = (x - (x1 + x2) / 2).abs(), (y - (y1 + y2) / 2).abs()
        half_width, half_height = (x2 - x1) / 2, (y2 - y1) / 2
        reach = (across + half_width).maximum(down + half_height)
        fits = (across < half_width) & (down < half_height) & (across.maximum(down) < radius * stride)
        fits &= (reach > lower) & (reach < upper)
        parts.append(area(objects)[..., None].where(fits, torch.inf).min(dim=1))
    smallest, index = map(torch.cat, zip(*parts, strict=True))
    positive = smallest < torch.inf
    return BatchTargets(take(boxes, index), take(classes, index), positive, ~positive)


def sample(positive: Tensor, negative_weight: Tensor, count: int, positive_share: float) -> tuple[Tensor, Tensor]:
    """Draw B×`count` candidates, positives up to their share and then negatives; and say which draws are real."""
    luck = torch.rand(positive.shape, device=positive.device)
    chosen = luck.where(positive, -1).topk(min(int(count * positive_share), luck.shape[1]), dim=1).indices
    # The largest values of u^(1/w) are a draw in proportion to w, without replacement.
    priority = (luck ** (1 / negative_weight)).where(negative_weight > 0, -1)
    priority.scatter_(1, chosen, take(priority, chosen).where(~take(positive, chosen), 2))
    priority, index = priority.topk(min(count, luck.shape[1]), dim=1)
    return index, priority >= 0


def sample_regions(boxes: Tensor, classes: Tensor, regions: Tensor, count: int) -> tuple[Tensor, BatchTargets]:
    """A quarter positives (IoU from 0.5, the objects themselves included), the rest negatives, near misses favoured."""
    regions = torch.cat([boxes, regions], dim=1)
    best, owner = overlaps(boxes, regions).max(dim=1)
    positive = best >= 0.5
    negative_weight = (~positive & (area(regions) > 0)) * (1.0 + 2.0 * (best >= 0.1))
    index, real = sample(positive, negative_weight, count, 0.25)
    owner, positive = take(owner, index), take(positive, index)
    return take(regions, index), BatchTargets(
        take(boxes, owner), take(classes, owner), real & positive, real & ~positive
    )
