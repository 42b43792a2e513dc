"""What changed from the workspace's run to the second. The boxes come first, and whether it is noise follows."""

from collections.abc import Callable
from typing import Any

from detviz.evaluation.comparison import Comparison, compare
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.scoring import Scoring
from detviz.explain.case import Case
from detviz.explain.parting import first_parting
from detviz.explain.two_trails import TwoTrails
from detviz.pipeline.head import Progress
from detviz.pipeline.trace import Replay
from detviz.workspace.dataset.analysis import rest_for
from detviz.workspace.derived import Derived
from detviz.workspace.experiments.second_run import SecondRun
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Dataset
from detviz.workspace.photo_matching import class_mapping
from detviz.workspace.workspace import Workspace

_REST_BEFORE_RESAMPLING = 0.3


def _compared(first: Metrics, second: Metrics, progress: Progress) -> Comparison | None:
    if not (first.matches.counted & second.matches.counted).any():
        return None
    changed = compare(first.matches.labels, first.matches.results, second.matches.results, *first.scoring)
    _ = changed.mean_ap  # here, for the window to find ready
    return changed


def _at(changed: Comparison, confidences: tuple[float, float], progress: Progress) -> Comparison:
    own = changed.at(confidences)
    _ = own.lost_rows, own.gained_rows, own.new_false_rows
    return own


def _parting(first: Replay, second: Replay, least: float, progress: Progress) -> str:
    return str(first_parting(first, second, least=least) or "Nowhere: both give the same detections on this photo.")


class Changes:
    def __init__(self, workspace: Workspace, second: SecondRun, changed: Callable[[], object]) -> None:
        self._workspace, self._second, compute = workspace, second, workspace.compute
        self._compared: Derived[Comparison | None] = Derived(compute, _compared, changed, reports=True)
        self._boxes: Derived[Comparison] = Derived(compute, _at, changed, Priority.NOW)
        self._resampled: Derived[Comparison] = Derived(compute, Comparison.resampled, changed, Priority.LATER, False)
        self._trails: Derived[TwoTrails] = Derived(compute, self._follow, changed, Priority.FIRST)
        self._parting: Derived[str] = Derived(compute, _parting, changed)

    @property
    def _confidences(self) -> tuple[float, float]:
        return self._workspace.confidence, self._second.confidence

    def over_the_dataset(self) -> tuple[Comparison | None, bool]:
        """At the present confidences, and whether its intervals are there yet."""
        if (both := self._second.metrics) is None:
            return None, False
        subject = self._workspace.runner, self._second.source
        if (changed := self._compared.ask(*both, subject=subject, rest=rest_for(both[0].matches))) is None:
            return None, False
        self._resampled.ask(changed, subject=subject, rest=_REST_BEFORE_RESAMPLING)
        known = self._resampled.value if self._resampled.fresh else None
        shown = self._boxes.ask(known or changed, self._confidences, subject=subject)
        return shown, shown is not None and shown.is_resampled

    def on_the_photo(self) -> str | None:
        """The first step at which two detectors part."""
        workspace, first, second = self._workspace, self._workspace.replay, self._second.replay
        if not (first and second):
            return None
        subject = first.trace, second.trace
        return self._parting.ask(first, second, min(self._confidences), subject=subject, rest=workspace.until_rest)

    def of_selected_object(self) -> TwoTrails | None:
        workspace, sides = self._workspace, self._second.sides
        index, replays = workspace.selection.truth, (workspace.replay, self._second.replay)
        if index is None or not all(side.matched and side.objects for side in sides):
            return None
        if any(replay and not replay.complete for replay in replays):
            return self._trails.value
        datasets = workspace.dataset, self._second.dataset
        subject = workspace.photo, index, workspace.runner, self._second.source
        return self._trails.ask(datasets, replays, subject, workspace.scoring, self._confidences, subject=subject)

    @staticmethod
    def _follow(
        datasets: tuple[Dataset, Dataset],
        replays: tuple[Replay | None, Replay | None],
        subject: tuple[Any, ...],
        scoring: Scoring,
        confidences: tuple[float, float],
        _: Progress,
    ) -> TwoTrails:
        (photo, index, *_others), cases = subject, []
        for dataset, replay in zip(datasets, replays, strict=True):
            assert dataset.labels is not None
            objects = dataset.labels.subset(image := [dataset.image_of[photo.key]])
            if replay:
                cases.append(Case(objects, class_mapping(dataset, replay.trace.model), scoring, replay))
            elif dataset.results is not None:
                cases.append(Case.of_file(objects, dataset.results.subset(image), scoring))
        return TwoTrails.of(cases, index, confidences)
