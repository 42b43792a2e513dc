"""The rules by which each benchmark matches boxes and measures a curve."""

from dataclasses import dataclass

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


def check_settings(protocol: str, iou: float | None, max_detections: int | None) -> Protocol:
    """The protocol of this name. Raises an InputError for a bad name, IoU or cap."""
    if protocol not in PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    if iou is not None and not 0 < iou <= 1:
        raise InputError(f"The match IoU must be above 0 and at most 1, not {iou:g}.")
    if max_detections is not None and max_detections < 1:
        raise InputError(f"The cap on detections must be at least 1, not {max_detections}.")
    return PROTOCOLS[protocol]
