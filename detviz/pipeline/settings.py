"""The thresholds that replay can move, each with all that a slider or a piece of advice needs to know."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

from detviz.errors import InputError
from detviz.pipeline.fate import Outcome

NmsMethod = Literal["greedy", "agnostic", "soft", "none"]
NMS_NAMES = {"greedy": "NMS per class", "agnostic": "NMS across classes", "soft": "Soft-NMS", "none": "no NMS"}


@dataclass(frozen=True)
class Parameter:
    title: str
    tip: str
    low: float = 0
    high: float = 1
    """The range of its slider. Beyond it, a value is no longer worth advising."""
    decimals: int = 2
    logarithmic: bool = False
    drops: Outcome | None = None
    """The fate of the boxes that it stops."""
    reruns: bool = False
    """Whether it changes the candidates, so that a dataset's photos must go through the network again."""
    name: str = ""
    """Its field in `Settings`."""

    @property
    def noun(self) -> str:
        """The title, for the middle of a sentence."""
        return self.title if self.title[:2].isupper() else self.title[0].lower() + self.title[1:]


def _count(title: str, tip: str, most: int, drops: Outcome, reruns: bool = False) -> Parameter:
    return Parameter(title, tip, 1, most, 0, True, drops, reruns)


@dataclass(frozen=True)
class Settings:
    """In pipeline order. A detector ignores those that none of its steps lists."""

    top_k: Annotated[
        int,
        _count(
            "Top-k per level", "How many of each level's best scores go on to NMS", 5000, Outcome.OUTSIDE_TOP_K, True
        ),
    ] = 1000
    use_centerness: Annotated[
        bool,
        Parameter(
            "Rank with centerness",
            "Off, boxes are ranked by class score alone, in every stage and in the precision-recall curve",
            reruns=True,
        ),
    ] = True
    multi_label: Annotated[
        bool,
        Parameter(
            "Every class of a box",
            "Off, a box becomes a candidate for its best class only. On, for every class that passes the floor",
            reruns=True,
        ),
    ] = True
    proposal_floor: Annotated[
        float,
        Parameter(
            "Objectness floor", "Anchors with less objectness make no proposal", drops=Outcome.BELOW_FLOOR, reruns=True
        ),
    ] = 0.0
    proposal_nms_iou: Annotated[
        float,
        Parameter(
            "RPN NMS IoU",
            "A proposal goes if it overlaps a better one of its level by more",
            drops=Outcome.SUPPRESSED,
            reruns=True,
        ),
    ] = 0.7
    max_proposals: Annotated[
        int, _count("Proposals kept", "How many proposals go on to the second stage", 4000, Outcome.OVER_LIMIT, True)
    ] = 1000
    score_floor: Annotated[
        float,
        Parameter(
            "Score floor",
            "The model's own low cut. AP is computed from everything above it",
            low=0.001,
            decimals=3,
            logarithmic=True,
            drops=Outcome.BELOW_FLOOR,
        ),
    ] = 0.05
    nms_iou: Annotated[
        float,
        Parameter(
            "NMS IoU", "A box goes if it overlaps a better one of its class by more than this", drops=Outcome.SUPPRESSED
        ),
    ] = 0.5
    max_detections: Annotated[
        int, _count("Detections kept", "The most boxes that the model returns for a photo", 1000, Outcome.OVER_LIMIT)
    ] = 100
    nms: Annotated[NmsMethod, Parameter("NMS", "Within each class, across classes, Soft-NMS, or none")] = "greedy"
    soft_sigma: Annotated[
        float,
        Parameter("Soft-NMS σ", "Overlaps cost exp(−IoU²/σ): a larger σ is gentler", 0.02, 4, logarithmic=True),
    ] = 0.5
    soft_origin: Annotated[
        float, Parameter("Soft-NMS origin", "What scores decay towards. Margins can be negative, and go lower than 0")
    ] = 0.0

    def __post_init__(self) -> None:
        for name, parameter in PARAMETERS.items():
            value = getattr(self, name)
            if parameter.drops is Outcome.SUPPRESSED and not 0 <= value <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {value}")
            if parameter.drops in (Outcome.OUTSIDE_TOP_K, Outcome.OVER_LIMIT) and value < 0:
                raise InputError(f"{name} cannot be negative ({value})")
            if parameter.drops is Outcome.BELOW_FLOOR and math.isnan(value):
                raise InputError(f"{name} must be a number")
        if not self.soft_sigma > 0:
            raise InputError(f"soft_sigma must be above 0, not {self.soft_sigma}")
        if not math.isfinite(self.soft_origin):
            raise InputError("soft_origin must be a number")
        if self.nms not in get_args(NmsMethod):
            raise InputError(f"nms must be one of {', '.join(get_args(NmsMethod))}, not {self.nms!r}")


PARAMETERS: dict[str, Parameter] = {
    name: replace(annotation.__metadata__[0], name=name) for name, annotation in Settings.__annotations__.items()
}
"""As most detectors have them. A detector's own are in `ModelInfo.parameters`."""
MARGIN_RANGE = (-2.0, 3.0)
"""Of scores that are SVM margins, where 0 is the decision boundary."""
INPUT_SIZE = Parameter(
    "Input size",
    "The length of the photo's shorter side, unless the longer would pass its limit. The network runs again",
    low=96,
    high=1280,
    decimals=0,
    reruns=True,
    name="input_size",
)
TILE = Parameter(
    "Tiles",
    "Runs the detector on overlapping squares of this many photo pixels, where small objects stay large enough",
    decimals=0,
    reruns=True,
    name="tile",
)
