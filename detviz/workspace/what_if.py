"""What the detector makes of the open photo with a part of it changed. Only the photo in memory changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detviz.ops.alteration import Alteration, altered
from detviz.ops.boxes import area, intersection, iou
from detviz.pipeline.detections import Detections
from detviz.pipeline.head import Progress
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Replay, Trace
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Photo, previews_of
from detviz.workspace.runner import Runner
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace

_SAME_OBJECT_IOU = 0.5
_MOSTLY = 0.7


class WhatIfResult(NamedTuple):
    """The best score of one class among the boxes on one object. None where none is above the floor."""

    name: str
    before: float | None
    after: float | None
    floor: float


def _alter(photo: Photo, alterations: tuple[Alteration, ...], _: Progress) -> Photo:
    assert photo.pixels is not None
    pixels = altered(photo.pixels, alterations)
    return replace(photo, pixels=pixels, previews=previews_of(pixels), alterations=alterations)


def _replay_original(runner: Runner, photo: Photo, size: int | None, settings: Settings, progress: Progress) -> Replay:
    return runner.trace(photo.entry, size, progress, photo).replay(settings, progress=progress)


class WhatIf:
    """The dataset's figures read each photo from its file, so they never see these."""

    def __init__(self, workspace: Workspace) -> None:
        self.alterations: tuple[Alteration, ...] = ()
        self._workspace = workspace
        self._original: Photo | None = None
        self._object: tuple[np.ndarray, str] | None = None
        """The selection's box on the original photo, and its class."""
        self._trace: Trace | None = None
        self._kept: Selection | None = None
        """The last selection that was made here, and not by the user."""
        self._altering = Derived(workspace.files, _alter, self._take_photo, Priority.FIRST, reports=True)
        self._before = Derived(workspace.network, _replay_original, lambda: workspace.announce(Change.RESULTS))
        workspace.subscribe(self._follow)

    @property
    def is_possible(self) -> bool:
        photo = self._workspace.photo
        return self._workspace.runner is not None and photo is not None and photo.pixels is not None

    @property
    def has_object(self) -> bool:
        return self._object is not None

    def set(self, *alterations: Alteration) -> None:
        workspace = self._workspace
        if alterations == self.alterations or (alterations and not self.is_possible):
            return
        if not self.alterations:
            self._original, self._trace = workspace.photo, workspace.trace
            self._take_selection()
        self.alterations = alterations
        if alterations:
            self._altering.ask(self._original, alterations)
            workspace.announce(Change.RESULTS)
        elif original := self._original:
            self._altering.forget()
            workspace.swap_photo(original)

    def outcome(self) -> WhatIfResult | None:
        """None while it is being worked out, or where nothing is selected."""
        workspace, runner, photo = self._workspace, self._workspace.runner, self._workspace.photo
        if not (self.alterations and self._object and runner and photo and (after := workspace.replay)):
            return None
        subject = runner, self._original, workspace.input_size
        before = self._before.ask(*subject, workspace.settings, subject=subject)
        is_current = photo.alterations == self.alterations and runner.cached(photo, workspace.input_size) is after.trace
        if not (before and self._before.fresh and is_current and after.complete):
            return None
        box, name = self._object
        scores = [
            None if row is None else float(replay.nms.candidates.scores[row])
            for replay, row in (
                (before, _best_on(before, box, name)),
                (after, _best_on(after, _carried(box, self.alterations), name)),
            )
        ]
        return WhatIfResult(name, scores[0], scores[1], workspace.settings.score_floor)

    def _take_photo(self) -> None:
        if self._altering.value:
            self._workspace.swap_photo(self._altering.value)

    def _follow(self, change: Change) -> None:
        workspace = self._workspace
        if Change.PHOTO in change:
            self.alterations, self._original, self._object = (), None, None
            self._altering.forget()
            self._before.forget()
        elif Change.MODEL in change and workspace.runner is None:
            self.set()  # a file's detections are of the photo as it is
        elif Change.SELECTION in change and self._original and (replay := workspace.replay):
            if replay.trace is not self._trace:
                self._trace = replay.trace
                self._stay_on_object(replay)
                if workspace.photo is self._original and not self.alterations:
                    self._original = None
            elif self.alterations and workspace.selection is not self._kept:
                self._take_selection()

    def _take_selection(self) -> None:
        workspace, label, self._object = self._workspace, self._workspace.selection.label, None
        if (box := workspace.selected_box()) is None or (model := workspace.model) is None:
            return
        if (truth := workspace.selection.truth) is not None and (objects := workspace.objects):
            label = int(objects.labels[truth])
        elif workspace.photo:
            box = _carried(box, workspace.photo.alterations[::-1], back=True)
        if label is not None and label >= 0:
            self._object = box, model.class_names[label]

    def _stay_on_object(self, replay: Replay) -> None:
        """A new trace would open on its best box, which may be another object's once this one is hidden."""
        workspace, candidates = self._workspace, replay.nms.candidates
        if self._object is None or workspace.photo is None:
            return
        box, name = _carried(self._object[0], workspace.photo.alterations), self._object[1]
        names = replay.trace.model.class_names
        if (row := _best_on(replay, box, name)) is not None:
            source, label = int(candidates.sources[row]), int(candidates.labels[row])
        elif name in names and len(boxes := _all_boxes(replay)):
            source, label = int(boxes.sources[iou(boxes.boxes, box).argmax()]), names.index(name)
        else:
            return
        self._kept = replace(workspace.selection, source=source, label=label)
        workspace.select(self._kept)


def _carried(box: np.ndarray, alterations: tuple[Alteration, ...], back: bool = False) -> np.ndarray:
    """A box goes with each shrunk or moved part that holds most of it."""
    for each in alterations:
        part = each.place if back else np.array(each.box)
        if each.carries_pixels and area(intersection(box, part)) >= _MOSTLY * area(box):
            box = each.carry(box, back)
    return box


def _all_boxes(replay: Replay) -> Detections:
    """Those that the head has scored, however low."""
    if replay.proposals:
        return replay.proposals.kept
    return replay.trace.dense.moved_priors if replay.trace.dense else replay.nms.candidates


def _best_on(replay: Replay, box: np.ndarray, name: str) -> int | None:
    """The row of the best candidate of a class that lies on a box."""
    names, candidates = replay.trace.model.class_names, replay.nms.candidates
    is_of_class = np.isin(candidates.labels, [label for label, each in enumerate(names) if each == name])
    rows = np.flatnonzero(is_of_class & (iou(candidates.boxes, box) >= _SAME_OBJECT_IOU))
    return int(rows[0]) if len(rows) else None
