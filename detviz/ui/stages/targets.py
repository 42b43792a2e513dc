"""A photo's labels as the targets of training, for the stages that show them."""

from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace
from detviz.workspace.photo_matching import Objects

NO_LABELS = "This photo has no labels. Open some, or draw boxes under Label, to see "


def targets_of(trace: Trace, objects: Objects) -> Targets:
    return Targets.among(trace.transform, objects.boxes, objects.labels, objects.table.crowd)


def left_out(objects: Objects, targets: Targets) -> str:
    """Says which objects training could not use, if any."""
    count = len(objects) - len(targets)
    if not count:
        return "" if len(objects) else "This photo has no objects, so all of it is background."
    return (
        f"{count} of the {len(objects)} labelled boxes cannot be trained on, and count as background: "
        "crowd regions, empty boxes, and classes that this model lacks."
    )
