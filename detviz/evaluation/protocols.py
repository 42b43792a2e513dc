"""The rules by which each benchmark matches boxes and measures a curve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detviz.errors import InputError

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREA_RANGES = np.array([(0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10)])  # all, small, medium, large
COCO_MAX_DETECTIONS = 100


@dataclass(frozen=True, eq=False)
class Protocol:
    name: str
    recall_points: np.ndarray  # where precision is read off; empty for the whole area

    @property
    def is_voc(self) -> bool:
        """VOC counts pixels inclusively, ignores `difficult`, and offers a detection only its best-overlapping box."""
        return self.name != "coco"


PROTOCOLS = {
    "coco": Protocol("coco", np.linspace(0, 1, 101)),
    "voc": Protocol("voc", np.empty(0)),
    "voc07": Protocol("voc07", np.linspace(0, 1, 11)),
}


class Rules(NamedTuple):
    """All that a mAP is computed by."""

    protocol: Protocol
    thresholds: np.ndarray  # the match IoUs that it is averaged over
    cap: int | None

    @classmethod
    def of(cls, protocol: str, iou: float | None, max_detections: int | None) -> "Rules":
        """Without an `iou`, the protocol's own."""
        own = check_settings(protocol, iou, max_detections)
        return cls(
            own, COCO_THRESHOLDS if iou is None and not own.is_voc else np.array([iou or 0.5], float), max_detections
        )

    @property
    def matching(self) -> tuple[str, float, int | None]:
        """The arguments of `match` that tell hits from misses: the lowest IoU."""
        return self.protocol.name, float(self.thresholds[0]), self.cap

    @property
    def arguments(self) -> tuple[str, float | None, int | None]:
        """Those of `evaluate`."""
        return self.protocol.name, float(self.thresholds[0]) if len(self.thresholds) == 1 else None, self.cap

    def __str__(self) -> str:
        ious = " to ".join(f"{iou:g}" for iou in sorted({self.thresholds[0], self.thresholds[-1]}))
        return f"{self.protocol.name}, IoU {ious}"


def check_settings(protocol: str, iou: float | None, max_detections: int | None) -> Protocol:
    """The protocol of this name. Raises an InputError for a bad name, IoU or cap."""
    if protocol not in PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    if iou is not None and not 0 < iou <= 1:
        raise InputError(f"The match IoU must be above 0 and at most 1, not {iou:g}.")
    if max_detections is not None and max_detections < 1:
        raise InputError(f"The cap on detections must be at least 1, not {max_detections}.")
    return PROTOCOLS[protocol]
