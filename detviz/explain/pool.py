"""The candidates of many photos as one table, so that NMS over a dataset is one pass."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from detviz.datasets.classes import ClassMapping
from detviz.datasets.tables import Labels, Results
from detviz.evaluation.scoring import as_results
from detviz.explain.coverage import Coverage, keys_by_image
from detviz.explain.summary import Summary
from detviz.pipeline.detections import Detections
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import NmsResult, Postprocess


class CandidatePool:
    def __init__(
        self, labels: Labels, mapping: ClassMapping, model: ModelInfo, summaries: Mapping[Hashable, Summary]
    ) -> None:
        """Of the photos of `labels` that have a summary under their key. There must be at least one."""
        images = {key: image for key, image in labels.image_of.items() if key in summaries}
        self.labels = labels.subset(list(images.values()))
        self.summaries = [summaries[key] for key in images]
        self.model, self.mapping = model, mapping
        parts = [summary.candidates for summary in self.summaries]
        self.candidates = Detections.joined(parts)
        self.image_index = np.repeat(np.arange(len(parts)), [len(part) for part in parts])

    @cached_property
    def coverage(self) -> tuple[Coverage | None, np.ndarray]:
        """That of all photos whose summaries know their present labels, and the objects behind its rows."""
        known = np.array(list(map(Summary.knows, self.summaries, keys_by_image(self.labels, self.mapping))))
        parts = [summary.coverage for summary in compress(self.summaries, known) if summary.coverage]
        return Coverage.joined(parts) if parts else None, np.flatnonzero(known[self.labels.image_index])

    def postprocessed(self, postprocess: Postprocess) -> "Postprocessed":
        nms = postprocess.apply(self.candidates, self.image_index)
        results, _ = as_results(self.image_index[nms.kept_rows], nms.kept, self.mapping)
        return Postprocessed(self, postprocess, nms, results)


@dataclass(frozen=True, eq=False)
class Postprocessed:
    """What replaying each photo of a pool would give."""

    pool: CandidatePool
    postprocess: Postprocess
    nms: NmsResult
    results: Results
