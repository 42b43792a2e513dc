"""The steps from a detector's priors to its detections: what each is, and what it did on one photo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from detviz.pipeline.detections import Detections
from detviz.pipeline.fate import Fate
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.settings import MARGIN_RANGE, PARAMETERS, Parameter

TopKScope = Literal["level", "class", "photo"]


class StepKind(Enum):
    PRIORS = auto()
    REGRESSION = auto()
    """Moves boxes, and drops none."""
    TOP_K = auto()
    MERGE = auto()
    """Completes or drops the boxes that a tile's edge has cut."""
    SCORES = auto()
    """Gives boxes their classes, and passes on the candidates."""
    NMS = auto()
    LIMIT = auto()


@dataclass(frozen=True)
class StepInfo:
    kind: StepKind
    title: str
    stage: str
    """The stage whose view shows it."""
    noun: str
    """For one of the boxes that it passes on."""
    parameters: tuple[Parameter, ...] = ()


@dataclass(frozen=True, eq=False)
class Step:
    """One step of one replay. Both callables work on demand."""

    info: StepInfo
    kept: Callable[[np.ndarray], Detections]
    """The boxes that it passes on. The last regression gives those of the labels passed in; the others ignore them."""
    fate: Callable[[int, int], Fate | None] = lambda _source, _label: None
    """Why it dropped a source's box of one label. A limit also gives the rank of a box that it keeps."""


def _step(kind: StepKind, title: str, stage: str, noun: str, *settings: str) -> StepInfo:
    return StepInfo(kind, title, stage, noun, tuple(PARAMETERS[name] for name in settings))


REGRESSION = _step(StepKind.REGRESSION, "Regression", "scores", "box")
SCORES = _step(StepKind.SCORES, "Scores", "scores", "candidate", "score_floor")
NMS = _step(StepKind.NMS, "NMS", "nms", "box", "nms_iou")
DETECTIONS = _step(StepKind.LIMIT, "Detections", "detections", "detection", "max_detections")
_PROPOSALS = _step(StepKind.LIMIT, "Proposals", "proposals", "proposal", "max_proposals")
_TOP_K = {
    "level": PARAMETERS["top_k"],
    "class": replace(PARAMETERS["top_k"], title="Top-k per class", tip="How many of each class's best scores go on"),
    "photo": replace(PARAMETERS["top_k"], title="Top-k", tip="How many of the best scores go on"),
}


def _priors(kind: PriorKind) -> tuple[StepInfo, ...]:
    return (_step(StepKind.PRIORS, kind.plural.capitalize(), kind.stage, kind.noun),) if kind.stage else ()


def dense_steps(kind: PriorKind, top_k_scope: TopKScope = "level", centerness: bool = False) -> tuple[StepInfo, ...]:
    """Those of a detector whose head is a `DenseOutput`."""
    parameters = (_TOP_K[top_k_scope], *[PARAMETERS["use_centerness"]] * centerness, *SCORES.parameters)
    return *_priors(kind), REGRESSION, replace(SCORES, parameters=parameters)


def best_class_steps(kind: PriorKind) -> tuple[StepInfo, ...]:
    """Those of a `DenseOutput` with no top-k to tune, which may pass on only each prior's best class."""
    return *_priors(kind), REGRESSION, replace(SCORES, parameters=(PARAMETERS["multi_label"], *SCORES.parameters))


def shown_at(stage: str, title: str, steps: tuple[StepInfo, ...]) -> tuple[StepInfo, ...]:
    """For priors that give their boxes outright: the first step, which gives them, gets their name and their stage."""
    return replace(steps[0], title=title, stage=stage), *steps[1:]


def listed_steps() -> tuple[StepInfo, ...]:
    """Those of a `ListedOutput`."""
    return _step(StepKind.REGRESSION, "Candidates", "scores", "box"), SCORES


def tiled_steps(floor: Parameter) -> tuple[StepInfo, ...]:
    """Those of a `ListedOutput` with a tiling."""
    merge = _step(StepKind.MERGE, "Merge", "merge", "box")
    return _step(StepKind.REGRESSION, "Tiles", "input", "box"), merge, replace(SCORES, parameters=(floor,))


def rpn_steps() -> tuple[StepInfo, ...]:
    """Those of a `RegionHead` behind a `NetworkProposer`."""
    return (
        *_priors(PriorKind.ANCHOR),
        _step(StepKind.REGRESSION, "RPN boxes", "proposals", "RPN box"),
        _step(StepKind.TOP_K, "Top-k", "proposals", "RPN box", "top_k", "proposal_floor"),
        _step(StepKind.NMS, "RPN NMS", "proposals", "RPN box", "proposal_nms_iou"),
        _PROPOSALS,
        REGRESSION,
        SCORES,
    )


def search_steps(margins: bool = False) -> tuple[StepInfo, ...]:
    """Those of a `RegionHead` behind a `SearchProposer`."""
    low, high = MARGIN_RANGE
    floor = replace(PARAMETERS["score_floor"], low=low, high=high, decimals=2, logarithmic=False)
    scores = replace(SCORES, parameters=(floor,)) if margins else SCORES
    return *_priors(PriorKind.REGION), _PROPOSALS, REGRESSION, scores
