"""Hard negative mining on the open photos: the CNN describes them one by one, and the SVM is fitted as they come."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels
from detviz.evaluation.scoring import Scoring
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.training.region_labels import learnable
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.experiments.mining_rounds import MiningResult, Recipe, choose_photos, mine
from detviz.workspace.experiments.region_features import Described, describe, make_room
from detviz.workspace.jobs import Priority
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import REST, Workspace

_JOB = "mining"


class _Wanted(NamedTuple):
    image: int
    path: Path
    held_out: bool
    objects: np.ndarray


def _fit(
    labels: Labels,
    photos: list[tuple[int, bool, Described]],
    recipe: Recipe,
    nms_iou: float,
    scoring: Scoring,
    progress: Progress,
) -> MiningResult:
    images, held_out, described = map(list, zip(*photos, strict=True))
    return mine(labels.subset(images), described, np.array(held_out), recipe, nms_iou, scoring, progress)


class Mining:
    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self.described: dict[Path, Described] = {}
        self.ready = self.wanted = 0
        """How many photos have their features, and how many should."""
        self._workspace, self._changed = workspace, changed
        self._fit = Derived(workspace.compute, _fit, changed, Priority.NOW, reports=True)
        self._runner: Runner | None = None
        self._unreadable: set[Path] = set()
        self._submitted: object = None
        """The last step that was started. If it is still the next and is not running, it was stopped."""
        self._was_paused = False
        workspace.subscribe(self._drop_outdated)

    @property
    def outcome(self) -> MiningResult | None:
        return self._fit.value

    @property
    def running(self) -> bool:
        return self._workspace.network.has(_JOB)

    def stop(self) -> None:
        self._workspace.network.cancel(_JOB)
        self._changed()

    def resume(self) -> None:
        self._submitted = None
        self._changed()

    def update(self, recipe: Recipe | None) -> None:
        """Take the next step towards a recipe, unless that step was stopped."""
        workspace = self._workspace
        runner, labels = workspace.runner, workspace.dataset.labels
        if self._was_paused and not workspace.dataset_run.paused:
            self._submitted = None
        self._was_paused = workspace.dataset_run.paused
        if runner is not self._runner:
            self._runner, self.described, self._unreadable = runner, {}, set()
        if recipe is None or runner is None or labels is None:
            workspace.network.cancel(_JOB)
            self._fit.forget()
            self.ready = self.wanted = 0
            self._submitted = None
            return
        wanted = [each for each in self._plan(labels, recipe) if each.path not in self._unreadable]
        ready, waiting = list[_Wanted](), list[_Wanted]()
        for each in wanted:
            known = self.described.get(each.path)
            (ready if known and known.covers(recipe.regions, each.objects) else waiting).append(each)
        self.ready, self.wanted = len(ready), len(wanted)
        make_room(self.described, {each.path for each in wanted})
        if waiting:
            self._describe(runner, waiting[0], recipe.regions)
        else:
            workspace.network.cancel(_JOB)
            self._submitted = None
        if not ready:
            self._fit.forget()
            return
        photos = [(each.image, each.held_out, self.described[each.path]) for each in ready]
        inputs = labels, photos, recipe, workspace.settings.nms_iou, workspace.scoring
        self._fit.ask(*inputs, subject=(runner, labels, recipe.class_number), rest=REST if self.outcome else 0)

    def _drop_outdated(self, change: Change) -> None:
        if Change.FILES in change:
            self._unreadable.difference_update(self._workspace.versions)
            for path, described in list(self.described.items()):
                if self._workspace.is_outdated(path, described.version):
                    del self.described[path]

    @remember_last
    def _plan(self, labels: Labels, recipe: Recipe) -> list[_Wanted]:
        used, plan = learnable(labels), []
        for image, held_out in choose_photos(labels, recipe):
            rows, path = labels.rows_of(image), labels.images[image].path
            assert path is not None
            plan.append(_Wanted(image, path, held_out, labels.boxes[rows[used[rows]]].astype(np.float32)))
        return plan

    def _describe(self, runner: Runner, photo: _Wanted, count: int) -> None:
        step = runner, photo.path, count, photo.objects.tobytes()
        if step != self._submitted:
            self._submitted = step
            self._workspace.network.submit(
                _JOB,
                partial(describe, runner.detector, photo.path, photo.objects, count, self.described.get(photo.path)),
                partial(self._take, self.described, photo.path),
                f"Mining: features of photo {self.ready + 1} of {self.wanted}",
                Priority.SOON,
                partial(self._skip, photo.path),
                delay=REST,
            )

    def _take(self, kept: dict[Path, Described], path: Path, described: Described) -> None:
        kept[path] = described
        self._changed()

    def _skip(self, path: Path, message: str) -> None:
        self._unreadable.add(path)
        self._workspace.notify(f"Left out of mining: {message}")
