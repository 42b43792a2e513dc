"""A detector at some settings, run over labelled photos."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import msgspec

from detviz.datasets.classes import ClassMapping, match_classes
from detviz.datasets.notes import listed
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError
from detviz.evaluation.comparison import DEFAULT_CONFIDENCE
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import Matches
from detviz.evaluation.metrics import Metrics
from detviz.explain.breakdown import CauseBreakdown
from detviz.explain.causes import Cause
from detviz.explain.coverage import LabelledBoxes
from detviz.explain.pool import CandidatePool, Postprocessed
from detviz.explain.summary import Summary, Upstream
from detviz.pipeline.head import Progress
from detviz.pipeline.model import ModelInfo
from detviz.pipeline.postprocess import Postprocess
from detviz.pipeline.settings import Settings
from detviz.pipeline.trace import Replay, Trace

INPUT_SETTINGS = ("input_size",)
"""The arguments of `Detector.trace`, which are settings too."""


class Tracer(Protocol):
    """As much of a `Detector` as a run needs."""

    @property
    def info(self) -> ModelInfo: ...

    def trace(self, image: Path, *arguments: Any, **options: Any) -> Trace: ...

    def tiled(self, tile: int | None) -> "Tracer": ...


def _converted(name: str, value: object, kind: type) -> Any:
    """From a command line, a setting is still text."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} cannot be {value!r}: {error}.") from error


@dataclass(frozen=True, eq=False)
class ModelRun:
    detector: Tracer
    settings: Settings
    inputs: dict[str, Any] = field(default_factory=dict)
    """Those of INPUT_SETTINGS that are not the detector's own."""
    _done: dict[Hashable, Summary] = field(default_factory=dict, repr=False)
    """Shared with its changed copies, so that work that was interrupted goes on where it stopped."""

    @classmethod
    def of(cls, detector: Tracer, **changes: Any) -> Self:
        return cls(detector, detector.info.defaults).changed(**changes)

    def changed(self, **changes: Any) -> Self:
        info = self.detector.info
        if "tile" in changes:  # which makes another detector, with other settings
            tiled = self.detector.tiled(_converted("tile", changes.pop("tile"), int))
            return replace(self, detector=tiled, settings=tiled.info.adopting(self.settings, info)).changed(**changes)
        names = dict.fromkeys([*INPUT_SETTINGS, "tile", *info.parameters, "nms", "nms_iou", "soft_sigma"])
        if unknown := changes.keys() - names:
            known = ", ".join(names)
            raise InputError(f"{info.title} has no setting {min(unknown)!r}. Its settings are {known}.")
        changes = {name: _converted(name, changes[name], type(getattr(self.settings, name, 0))) for name in changes}
        inputs = {name: changes.pop(name) for name in INPUT_SETTINGS if name in changes}
        return replace(self, settings=replace(self.settings, **changes), inputs=self.inputs | inputs)

    @property
    def input_size(self) -> int:
        return self.inputs.get("input_size") or self.detector.info.input_size

    def replay(self, photo: Path) -> Replay:
        return self.detector.trace(photo, **self.inputs).replay(self.settings)

    def over(self, labels: Labels, mapping: ClassMapping, progress: Progress | None = None) -> Postprocessed:
        """Every image must have its photo. What is kept also explains the misses."""
        model, summaries = self.detector.info, {}
        upstream = Upstream.of(model, None, self.input_size, self.settings)
        for number, image in enumerate(labels.images):
            assert image.path
            if progress:
                progress(number / len(labels.images))
            labelled = LabelledBoxes.of(labels, mapping, labels.rows_of(number))
            if (key := (image.path, model.tile, self.settings, *self.inputs.items())) not in self._done:
                self._done[key] = Summary.of(self.replay(image.path), upstream, labelled)
            summaries[image.key] = self._done[key]
        return CandidatePool(labels, mapping, model, summaries).postprocessed(Postprocess.of(self.settings))


class Run(NamedTuple):
    """Detections on some labelled photos, from a file or from a detector."""

    name: str
    results: Results
    confidence: float
    model: ModelRun | None = None
    made: Postprocessed | None = None
    """What gave the results, if a detector did."""

    @classmethod
    def of_file(cls, name: str, results: Results) -> "Run":
        return cls(name, results, DEFAULT_CONFIDENCE)

    @classmethod
    def of_model(cls, name: str, model: ModelRun, made: Postprocessed) -> "Run":
        return cls(name, made.results, model.detector.info.confidence, model, made)

    def at(self, confidence: float) -> "Run":
        if self.model and not self.model.detector.info.scores_are_margins and not 0 <= confidence <= 1:
            raise InputError(f"The confidence must be between 0 and 1 for {self.name}, not {confidence:g}.")
        return self._replace(confidence=confidence)

    def causes(self, matches: Matches) -> list[str]:
        """For each object: why it was missed, or that it was not. `matches` are of these results."""
        breakdown = CauseBreakdown.of(Metrics(matches, Curves(matches)), self.made)
        titles = [cause.title(breakdown.model) for cause in Cause]
        return [titles[cause] for cause in breakdown.causes(self.confidence).tolist()]


def run_detector(labels: Labels, detector: Tracer, **settings: Any) -> Results:
    """A detector's detections on the labels' photos, at its own settings but for those given."""
    return detector_run(labels, detector, **settings).results


def detector_run(labels: Labels, detector: Tracer, **settings: Any) -> Run:
    if absent := [image.name for image in labels.images if image.path is None]:
        raise InputError(f"{labels.source}: the photos {listed(absent)} were not found.")
    model, mapping = ModelRun.of(detector, **settings), match_classes(detector.info.class_names, labels.class_names)
    return Run.of_model(detector.info.title, model, model.over(labels, mapping))
