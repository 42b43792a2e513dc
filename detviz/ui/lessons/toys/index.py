"""The toys by the names that lessons use."""

from detviz.errors import InputError
from detviz.ui.lessons.toys.base import Toy
from detviz.ui.lessons.toys.boxes import MatchingToy, OverlapToy, RegressionToy, SuppressionToy
from detviz.ui.lessons.toys.charts import DistributionToy, FocalToy, PrecisionToy
from detviz.ui.lessons.toys.maps import AlignToy, AnchorToy, CenternessToy, InterpolationToy, PoolToy
from detviz.workspace.lessons.lesson import TOY, Lesson

TOYS: dict[str, type[Toy]] = {
    "iou": OverlapToy,
    "nms": SuppressionToy,
    "ap": PrecisionToy,
    "regression": RegressionToy,
    "roi-pool": PoolToy,
    "interpolation": InterpolationToy,
    "roi-align": AlignToy,
    "anchors": AnchorToy,
    "focal": FocalToy,
    "centerness": CenternessToy,
    "distribution": DistributionToy,
    "matching": MatchingToy,
}


def check_toys(lesson: Lesson) -> None:
    """Raises an InputError for a toy, or a fact of one, that is not there."""
    for number, step in enumerate(lesson.steps, 1):
        where = f"{lesson.name}: step {number}"
        if step.toy is not None and step.toy not in TOYS:
            raise InputError(f"{where} names the toy “{step.toy}”. The toys are {', '.join(TOYS)}.")
        if quoted := {name.removeprefix(TOY) for name in step.facts() if name.startswith(TOY)}:
            known = TOYS[step.toy or ""]().facts()
            if unknown := quoted - known.keys():
                raise InputError(f"{where} quotes {TOY}{min(unknown)}. That toy has {', '.join(known)}.")
