"""The detector's run over photos that have no labels."""

from collections.abc import Callable

import numpy as np

from detviz.datasets.classes import is_placeholder
from detviz.datasets.tables import ImageEntry, Labels
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.workspace.dataset_run import DatasetRun
from detviz.workspace.events import Change
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.setup import Setup
from detviz.workspace.workspace import Workspace


class UnlabelledRun:
    """As if every photo were labelled as empty, in the detector's classes. It works only while `update` is called."""

    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self._workspace, cache = workspace, workspace.dataset_run.cache
        self.run = DatasetRun(
            self._setup, workspace.network, workspace.compute, cache, changed, workspace.notify, False
        )

    def update(self, change: Change) -> Metrics | None:
        if Change.MODEL in change:
            self.run.forget()
        if Change.FILES in change:
            self.run.drop_outdated(self._workspace.versions)
        if self._workspace.dataset_run.paused:
            self.run.pause()
        else:
            self.run.resume()
        return self.run.metrics

    def _setup(self) -> Setup:
        workspace = self._workspace
        assert workspace.model
        return workspace.setup._replace(dataset=self._as_empty(workspace.dataset.photos, workspace.model))

    @remember_last
    def _as_empty(self, photos: tuple[ImageEntry, ...], model: ModelInfo) -> Dataset:
        names, empty = tuple(dict.fromkeys(name for name in model.class_names if not is_placeholder(name))), np.zeros(0)
        return Dataset(photos, Labels(images=photos, class_names=names, image_index=empty, boxes=empty, classes=empty))
