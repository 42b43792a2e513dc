"""The parts of a view that the workspace holds: its photo, detector and selection."""

import os
from os import PathLike
from pathlib import Path

import numpy as np

from detviz.detectors import catalogue
from detviz.detectors.huggingface.files import cached_folder, is_hub_name
from detviz.detectors.model_files import model_files
from detviz.ops.boxes import iou
from detviz.workspace.labelling.moves import fingerprint_of
from detviz.workspace.selection import Selection, best_label, opening_selection
from detviz.workspace.views.view import Box, Selected, View
from detviz.workspace.workspace import Workspace

_SAME_PLACE_IOU = 0.98


def as_box(box: np.ndarray | None) -> Box | None:
    if box is None:
        return None
    x1, y1, x2, y2 = (round(value, 3) for value in box.tolist())
    return x1, y1, x2, y2


def named(model: object) -> tuple[str | None, str | None]:
    """A view's `model` and `weights` for what a detector was loaded from. A live model has neither."""
    if isinstance(model, str) and (model in catalogue.ENTRIES or is_hub_name(model)):
        return model, None
    return None, str(Path(model).absolute()) if isinstance(model, str | PathLike) else None


def digests(photo: str | None, weights: str | None) -> dict[str, str]:
    files = {"photo": [Path(photo)] if photo else [], "weights": model_files(weights) if weights else []}
    prints = {what: [fingerprint_of(file) for file in own if file.is_file()] for what, own in files.items()}
    return {what: "".join(each.digest[:16] for each in own if each) for what, own in prints.items() if any(own)}


def changes(view: View) -> list[str]:
    """Sentences on the files that are no longer what they were."""
    now = digests(view.photo, view.weights)
    changed = [what for what, digest in view.digests.items() if now.get(what, digest) != digest]
    return [f"{getattr(view, what)} has changed since this was saved." for what in changed]


def why_absent(view: View) -> str:
    """Why its detector cannot be loaded without a download. Empty if it can."""
    if view.weights:
        return "" if os.path.exists(view.weights) else f"{view.weights} is missing."  # noqa: PTH110
    if not (name := view.model) or name in catalogue.BUNDLED:
        return ""
    if isinstance(entry := catalogue.ENTRIES.get(name), catalogue.Pretrained | catalogue.Hosted):
        remedy = f"Choosing it from the detectors' menu downloads {entry.megabytes:.0f} MB."
        return "" if entry.downloaded else f"{entry.title} is not on this computer. {remedy}"
    if is_hub_name(name):
        return "" if cached_folder(name) else f"{name} is not on this computer. `detviz --model {name}` downloads it."
    return f"{name} is no detector that `detviz models` lists."


def selected(workspace: Workspace) -> Selected:
    own = workspace.selection
    box = Selection(own.source, own.label).box(None, workspace.replay or workspace.matched)
    return Selected(as_box(box), own.source, own.label, own.truth, as_box(own.drawn))


def select(workspace: Workspace, wanted: Selected) -> None:
    """By its numbers where those still give its box, and else whatever is best at that place."""
    replay, matched, source, label = workspace.replay, workspace.matched, wanted.source, wanted.label
    box = None if wanted.box is None else np.array(wanted.box, np.float32)
    if replay:
        trace = replay.trace
        if source is not None and source >= len(trace.priors):
            source = None
        if source is not None and (label is None or label >= len(trace.model.class_names)):
            label = best_label(replay, source)
        now = Selection(source, label).box(None, replay)
        if source is None or (box is not None and now is not None and _has_moved(now, box)):
            source, label = opening_selection(replay, box)
            label = best_label(replay, source) if label is None and source is not None else label
    elif matched is None or source is None or matched.found.row_of(source, label) is None:
        source, label = workspace.selection.source, workspace.selection.label
    truth = wanted.truth if wanted.truth is not None and wanted.truth < len(workspace.objects or ()) else None
    drawn = None if wanted.drawn is None else np.array(wanted.drawn, np.float32)
    workspace.select(Selection(source, label, truth, drawn if drawn is None or all(drawn[2:] > drawn[:2]) else None))


def _has_moved(now: np.ndarray, before: np.ndarray) -> bool:
    return not np.allclose(now, before, atol=0.5) and float(iou(now, before)) < _SAME_PLACE_IOU
