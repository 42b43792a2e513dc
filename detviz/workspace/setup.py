"""All that decides a dataset's hits and false alarms, as one value."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from detviz.evaluation.scoring import Scoring
from detviz.explain.pool import CandidatePool
from detviz.explain.remedies import Remedy
from detviz.explain.summary import Summary, Upstream
from detviz.pipeline.settings import Settings
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_filter import PhotoFilter
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.runner import Runner


class Setup(NamedTuple):
    dataset: Dataset
    runner: Runner | None
    """None where the detections come from the dataset's file."""
    input_size: int | None
    settings: Settings
    scoring: Scoring
    confidence: float
    filter: PhotoFilter = PhotoFilter()

    @property
    def upstream(self) -> Upstream | None:
        if (runner := self.runner) is None:
            return None
        return Upstream.of(runner.detector.info, runner.fingerprint, self.input_size, self.settings)

    def taking(self, remedy: Remedy) -> "Setup":
        if remedy.setting == "tile":
            assert self.runner is not None
            tiled = self.runner.tiled(remedy.value)
            settings = tiled.detector.info.adopting(self.settings, self.runner.detector.info)
            return self._replace(runner=tiled, settings=settings)
        change = {remedy.setting: remedy.value}
        if remedy.setting in self._fields:
            return self._replace(**change)
        return self._replace(settings=replace(self.settings, **change))

    def counted(self, summaries: Mapping[Hashable, Summary]) -> dict[Hashable, Summary]:
        """Those of the photos that pass the filter."""
        labels = self.dataset.labels
        if labels is None or (images := self.filter.images(labels)) is None:
            return dict(summaries)
        return {key: summaries[key] for image in images.tolist() if (key := labels.image_keys[image]) in summaries}

    def pool(self, summaries: Mapping[Hashable, Summary]) -> CandidatePool:
        assert self.runner is not None and self.dataset.labels is not None
        model = self.runner.detector.info
        return CandidatePool(self.dataset.labels, class_mapping(self.dataset, model), model, summaries)
