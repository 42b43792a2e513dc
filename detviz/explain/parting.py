"""The first step at which two runs on one photo part. It needs no labels."""

from typing import NamedTuple

import numpy as np

from detviz.datasets.classes import class_key
from detviz.explain.lines import plain
from detviz.ops.boxes import iou, iou_matrix
from detviz.pipeline.postprocess import State
from detviz.pipeline.trace import Replay

# Two runtimes, or two devices, agree more closely than this on one network.
_SAME_SCORE, _SAME_BOX_IOU, _SAME_PIXEL = 0.005, 0.98, 2
_TWIN_IOU, _NEAR_IOU = 0.7, 0.3
_ORDER = ("the scores", "the boxes", "the score floor", "NMS", "the detection limit")


class Parting(NamedTuple):
    step: str  # such as "the padding", "the scores" or "NMS"
    detail: str

    def __str__(self) -> str:
        return f"They first differ at {self.step}: {self.detail}."


def first_parting(
    first: Replay, second: Replay, box: np.ndarray | None = None, least: float = -np.inf
) -> Parting | None:
    """None if both give the same detections: of those that score at least `least`, and near `box` if there is one."""
    found = [*_outputs(first, second, "AB", box, least), *_outputs(second, first, "BA", box, least)]
    if not found:
        return None
    earliest = min(found, key=lambda each: _ORDER.index(each.step))
    # What the networks were given matters only if what they gave back differs.
    cause = earliest.step in _ORDER[:2] and _before_the_scores(first, second)
    return Parting(cause.step, f"{cause.detail}. Further on, {earliest.detail}") if cause else earliest


def _before_the_scores(first: Replay, second: Replay) -> Parting | None:
    traces = first.trace, second.trace
    a, b = (trace.transform for trace in traces)
    channels = [[len(level.features) for level in trace.levels] for trace in traces]
    kinds = {trace.model.prior for trace in traces if trace.model.prior.stage}
    if len(kinds) > 1 or (all(channels) and channels[0] != channels[1]):
        return Parting("the network", f"A is {traces[0].model.title}, and B is {traces[1].model.title}")
    if np.abs(np.subtract(a.resized, b.resized)).max() > 1:
        return Parting("the input size", "A resizes the photo to {}×{}, and B to {}×{}".format(*a.resized, *b.resized))
    if (a.padded, a.offset) != (b.padded, b.offset):
        return Parting("the padding", "A pads the photo to {}×{}, and B to {}×{}".format(*a.padded, *b.padded))
    pixels = [trace.input_pixels for trace in traces]
    if (
        pixels[0].shape == pixels[1].shape
        and (most := np.abs(pixels[0].astype(np.int16) - pixels[1]).max()) > _SAME_PIXEL
    ):
        return Parting("the resizing", f"the inputs' pixels differ by up to {most} of 255")
    for name, parameter in traces[0].model.parameters.items():
        values = getattr(first.settings, name), getattr(second.settings, name)
        if parameter.reruns and name in traces[1].model.parameters and values[0] != values[1]:
            return Parting(f"the setting “{parameter.title}”", "A has {}, and B {}".format(*values))
    return None


def _outputs(own: Replay, other: Replay, sides: str, box: np.ndarray | None, least: float) -> list[Parting]:
    """For each of one run's detections that the other lacks: where the other's twin of it went."""
    kept, candidates = own.detections, other.nms.candidates
    is_wanted = kept.scores >= least
    kept = kept[is_wanted if box is None else is_wanted & (iou(kept.boxes, box) >= _NEAR_IOU)]
    names = [own.trace.model.class_names[label] for label in kept.labels]
    keys = np.array([class_key(name) for name in other.trace.model.class_names], object)[candidates.labels]
    partings, mine, theirs = [], sides[0], sides[1]
    for name, score, overlaps in zip(
        names, kept.scores.tolist(), iou_matrix(kept.boxes, candidates.boxes), strict=True
    ):
        what, overlaps = f"{mine}'s {name} at {score:.2f}", np.where(keys == class_key(name), overlaps, 0)
        if overlaps.max(initial=0) < _TWIN_IOU:
            if score <= (floor := other.settings.score_floor) + _SAME_SCORE:
                is_floor = floor != own.settings.score_floor
                partings += [
                    Parting("the score floor", f"{what} is under {theirs}'s floor of {plain(floor)}")
                ] * is_floor
            else:
                partings.append(Parting("the scores", f"{theirs} has no box like {what}"))
            continue
        # Neighbouring priors give nearly one box, so of the closest ones the twin is the one with the nearest score.
        close = np.flatnonzero(overlaps >= min(overlaps.max(), _SAME_BOX_IOU))
        twin = int(close[np.abs(candidates.scores[close] - score).argmin()])
        if abs(candidates.scores[twin] - score) > _SAME_SCORE:
            partings.append(Parting("the scores", f"{what} scores {candidates.scores[twin]:.2f} in {theirs}"))
        elif overlaps[twin] < _SAME_BOX_IOU:
            partings.append(Parting("the boxes", f"{what} has IoU {overlaps[twin]:.2f} with {theirs}'s"))
        elif other.nms.states[twin] == State.SUPPRESSED and not _is_a_tie(other, twin):
            partings.append(Parting("NMS", f"{theirs} suppresses {what} ({_nms_of(other)}, against {_nms_of(own)})"))
        elif other.nms.states[twin] == State.OVER_LIMIT:
            limit = other.settings.max_detections
            partings.append(Parting("the detection limit", f"{what} is past the {limit:,} that {theirs} keeps"))
    return partings


def _is_a_tie(replay: Replay, row: int) -> bool:
    """Whether the box that suppressed it is as good as the same box."""
    found, by = replay.nms.candidates, replay.nms.suppressor[row]
    is_alike = found.labels[by] == found.labels[row] and found.scores[by] - found.scores[row] <= _SAME_SCORE
    return bool(is_alike and replay.nms.overlap[row] >= _SAME_BOX_IOU)


def _nms_of(replay: Replay) -> str:
    settings = replay.settings
    return "no NMS" if settings.nms == "none" else f"{settings.nms} at IoU {plain(settings.nms_iou)}"
