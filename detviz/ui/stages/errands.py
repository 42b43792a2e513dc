"""Work that a stage's view sends to the background."""

from shiboken6 import isValid

from detviz.pipeline.targets import Targets
from detviz.pipeline.trace import Trace
from detviz.ui.stages.base import StageView
from detviz.workspace.jobs import Priority, Worker
from detviz.workspace.latest import Latest, Value
from detviz.workspace.photo_matching import Objects

NO_LABELS = "This photo has no labels. Open some, or draw boxes under Label, to see "


class Errand(Latest[Value]):
    """Gives way to the tracing of another photo, and keeps a failure as its `problem`."""

    def __init__(self, view: StageView, worker: Worker) -> None:
        # A view goes with its detector, perhaps before its work is done.
        super().__init__(worker, lambda: view.touched.emit() if isValid(view) else None, Priority.SOON, quiet=True)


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
