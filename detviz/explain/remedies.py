"""The one setting that would bring a missed object back. A candidate's fate suggests the value; a replay checks it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from detviz.explain.case import Case
from detviz.explain.causes import Cause
from detviz.explain.coverage import NearbyBoxes
from detviz.explain.lines import plain
from detviz.explain.trail import Trail
from detviz.ops.boxes import area
from detviz.pipeline.fate import Outcome
from detviz.pipeline.head import Progress
from detviz.pipeline.postprocess import State
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import NMS_NAMES, PARAMETERS, TILE, NmsMethod, Parameter
from detviz.pipeline.trace import Replay, Trace


class Retrace(Protocol):
    def __call__(self, input_size: int | None, *, tile: int | None = None) -> Trace:
        """Run the network on the same photo at another input size, or in tiles."""


_PROBED = 12  # lost regions of each step that the box head is asked about
_TRIES = 4  # candidates for each setting
_PUSHES = 12  # a box that escapes one suppressor may meet another
_SMALL_SIDE = 32  # input pixels, under which a larger input is worth trying
_ENLARGEMENTS = (1.5, 2)
TILES = (640, 320)
LARGE_PHOTO = 960  # pixels on the longer side, from which tiles are worth trying
_SMALL_SHARE = 1 / 16  # of that side, where the input is out of sight


@dataclass(frozen=True)
class Remedy:
    setting: str
    """A field of Settings, `confidence`, `input_size` or `tile`."""
    value: Any
    current: Any
    noun: str
    """What to call the setting."""
    added_boxes: int = field(default=0, compare=False)
    """How many more boxes this photo would show."""

    @property
    def advice(self) -> str:
        if self.setting == "nms":
            return f"use {NMS_NAMES[self.value]}"
        if self.setting == "multi_label":
            return "let every class of a box go on, and not only its best"
        if self.setting == "tile":
            return f"run it on tiles of {self.value:,} px"
        before, after = (f"{n:,}" if isinstance(n, int) else plain(n) for n in (self.current, self.value))
        return f"{'raise' if self.value > self.current else 'lower'} the {self.noun} from {before} to {after}"


def find_remedies(
    trail: Trail, progress: Progress | None = None, retrace: Retrace | None = None, input_size: int | None = None
) -> list[Remedy]:
    """At most one for each setting. This may run the box head, and through `retrace` the whole network."""
    if not trail.cause.is_miss:
        return []
    case, remedies = trail.case, []
    if (taken_by := case.matches.taken_by[trail.index]) >= 0:
        value = _below(case.matches.results.scores[taken_by])
        added = _shown(case, value) - _shown(case, trail.confidence)
        remedies.append(Remedy("confidence", value, trail.confidence, "confidence", added))
    if case.replay is None:
        return remedies
    suggestions: dict[Parameter, list[tuple[float, int, int]]] = {}
    for source, label in _hopefuls(trail, case.replay, progress):
        if suggestion := _suggest(case.replay, source, label):
            suggestions.setdefault(suggestion[0], []).append((suggestion[1], source, label))
    # The later a setting comes in the pipeline, the less else it changes.
    parameters = [parameter for step in case.replay.steps for parameter in step.info.parameters]
    for setting in (parameter for parameter in reversed(parameters) if parameter in suggestions):
        mildest = sorted(suggestions[setting], reverse=setting.drops is Outcome.BELOW_FLOOR)[:_TRIES]
        pushed = (_push(trail, case.replay, setting, source, label, progress) for _, source, label in mildest)
        remedies += [remedy] if (remedy := next(filter(None, pushed), None)) else []
    if trail.cause is Cause.SUPPRESSED:
        remedies += _spare(trail, case.replay, progress)
    if (every := case.replay.trace.model.parameters.get("multi_label")) and not case.replay.settings.multi_label:
        opened = case.replay.trace.replay(case.replay.settings, after=case.replay, multi_label=True)
        remedies += [remedy] if (remedy := _checked(trail, opened, every, True, False)) else []
    if retrace and not remedies:
        remedies += _enlarge(trail, case.replay, retrace, input_size or case.replay.trace.model.input_size, progress)
        remedies += _tile(trail, case.replay, retrace, input_size, progress)
    return remedies


def _below(score: float) -> float:
    """A round number just under a score."""
    decimals = 2 if not 0 < score <= 0.01 else 1 - math.floor(math.log10(score))
    rounded = round(float(score), decimals)
    return rounded if np.float32(rounded) < np.float32(score) else round(rounded - 10.0**-decimals, decimals)


def _shown(case: Case, confidence: float) -> int:
    return int(np.count_nonzero(case.final_scores[case.states == State.KEPT] >= confidence))


def _checked(trail: Trail, replay: Replay, setting: Parameter, value: object, current: object) -> Remedy | None:
    """The remedy, if the matcher finds the object in the replay that it leads to."""
    case = trail.case.at(replay)
    if not case.matches.found(trail.confidence)[trail.index]:
        return None
    added = _shown(case, trail.confidence) - _shown(trail.case, trail.confidence)
    return Remedy(setting.name, value, current, setting.noun, added)


def _hopefuls(trail: Trail, replay: Replay, progress: Progress | None) -> Iterator[tuple[int, int]]:
    """The sources and labels whose final box would cover the object with enough of a score, if only it got there."""
    early = trail.early
    assert early is not None
    finals = [early.seen[-1]]
    if (head := replay.trace.region_head) and replay.proposals is not None:
        lost: list[int] = []
        for step in reversed(range(early.final)):
            if early.info(step + 1).parameters:  # only a step with a setting can be made to let them by
                sources = early.seen[step].sources[early.covering(step)]
                lost += sources[~np.isin(sources, [*lost, *replay.proposals.kept.sources])][:_PROBED].tolist()
        if lost:
            head.run(np.array(lost), progress)
            finals.append(NearbyBoxes.of(trail.box, head.labelled(np.array(lost), trail.case.wanted(trail.index))))
    for seen in finals:
        rows = np.flatnonzero(seen.overlaps[:, trail.pad] >= trail.least)
        scores = seen.scores(replay, rows).astype(np.float64)
        rows = rows[np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores >= trail.confidence), 50)]]
        yield from zip(seen.sources[rows].tolist(), seen.labels[rows].tolist(), strict=True)


def _suggest(replay: Replay, source: int, label: int) -> tuple[Parameter, float] | None:
    """The setting that stops a box, and the nearest value that lets it by."""
    step, fate = replay.last_step(source, label)
    if (setting := next((each for each in step.info.parameters if each.drops is fate.outcome), None)) is None:
        return None
    value: float
    match fate.outcome:
        case Outcome.BELOW_FLOOR:
            value = _below(fate.value)
        case Outcome.SUPPRESSED:
            value = min(1.0, math.ceil(fate.value * 100) / 100)
        case _:
            value = int(max(fate.value, fate.limit + 1))  # equal scores share a rank
    return (setting, value) if value <= setting.high else None


def _push(
    trail: Trail, replay: Replay, setting: Parameter, source: int, label: int, progress: Progress | None
) -> Remedy | None:
    """Move one setting until it no longer stops a box, and see whether the object is found."""
    moved, current = replay, getattr(replay.settings, setting.name)
    for _ in range(_PUSHES):
        if progress:
            progress(0)
        suggestion = _suggest(moved, source, label)
        if suggestion is None or suggestion[0] != setting:
            break
        settings = replace(moved.settings, **{setting.name: suggestion[1]})  # type: ignore[arg-type]
        moved = replay.trace.replay(settings, after=moved, wait=False)
        # New proposals are worth the box head's time only once this one is among them.
        if (fate := moved.proposal_fate(source)) is None or fate.outcome is Outcome.KEPT:
            moved = replay.trace.replay(settings, after=moved, progress=progress)
            if remedy := _checked(trail, moved, setting, suggestion[1], current):
                return remedy
    return None


def _spare(trail: Trail, replay: Replay, progress: Progress | None) -> list[Remedy]:
    """The next gentler kind of NMS that finds the object."""
    methods: list[NmsMethod] = ["agnostic", "greedy", "soft"]
    for method in methods[methods.index(replay.settings.nms) + 1 :]:
        gentler = replay.trace.replay(replay.settings, after=replay, progress=progress, nms=method)
        if remedy := _checked(trail, gentler, PARAMETERS["nms"], method, replay.settings.nms):
            return [remedy]
    return []


def _is_small(trail: Trail, trace: Trace) -> bool:
    if tiling := trace.tiling:
        return bool(area(tiling.transforms[0].lengths_to_input(trail.box)) < _SMALL_SIDE**2)
    side = max(_SMALL_SIDE, _SMALL_SHARE * max(trace.transform.photo)) if trace.listed else _SMALL_SIDE
    return bool(area(trace.transform.to_input(trail.box)) < side**2) or trail.cause is Cause.TOO_SMALL


def _tile(trail: Trail, replay: Replay, retrace: Retrace, size: int | None, progress: Progress | None) -> list[Remedy]:
    trace, model = replay.trace, replay.trace.model
    if not _is_small(trail, trace) or max(trace.transform.photo) < LARGE_PHOTO:
        return []
    for tile in (tile for tile in TILES if model.tile is None or tile < model.tile):
        tiled = retrace(size, tile=tile)
        moved = tiled.replay(tiled.model.adopting(replay.settings, model), progress=progress)
        if remedy := _checked(trail, moved, TILE, tile, model.tile):
            return [remedy]
    return []


def _enlarge(trail: Trail, replay: Replay, retrace: Retrace, current: int, progress: Progress | None) -> list[Remedy]:
    trace, parameter = replay.trace, replay.trace.model.input_parameter
    # Selective search looks at the photo itself, so a larger input gives it no new regions.
    if not _is_small(trail, trace) or parameter is None or trace.priors.kind is PriorKind.REGION:
        return []
    for size in dict.fromkeys(min(round(current * factor), int(parameter.high)) for factor in _ENLARGEMENTS):
        if size > current:
            enlarged = retrace(size).replay(replay.settings, progress=progress)
            if remedy := _checked(trail, enlarged, parameter, size, current):
                return [remedy]
    return []
