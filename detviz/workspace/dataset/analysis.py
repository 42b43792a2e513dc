"""The metrics beyond the matches. Each is worked out in the background, and only while a view asks for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels, Results
from detviz.evaluation.class_table import confused_first
from detviz.evaluation.curves import Curve, Curves
from detviz.evaluation.errors import Errors
from detviz.evaluation.iou_curves import iou_curves
from detviz.evaluation.matching import Matches, match
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.report import Report, evaluate
from detviz.evaluation.scoring import Scoring
from detviz.explain.pool import CandidatePool
from detviz.pipeline.head import Progress
from detviz.pipeline.postprocess import Postprocess
from detviz.pipeline.settings import Settings
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority
from detviz.workspace.workspace import Workspace

NMS_IOUS = np.arange(1, 21) / 20
MOST_CLASS_CURVES = 80
_POINTS_OF_ALL_CLASSES = 1600
_SWEEP_GROWTH = 1.5
_FIRST_FRAME = 0.08  # seconds


@dataclass(frozen=True, eq=False)
class Sweep:
    mean_aps: np.ndarray
    """At each of NMS_IOUS."""
    photos: int
    match_iou: float
    protocol: str


class Costs(NamedTuple):
    of_kind: dict[str, float]
    match_iou: float
    protocol: str


def sweep_nms(pool: CandidatePool, settings: Settings, scoring: Scoring, progress: Progress) -> Sweep:
    mean_aps: list[float] = []
    for limit in NMS_IOUS.tolist():
        progress(len(mean_aps) / len(NMS_IOUS))
        results = pool.postprocessed(Postprocess.of(replace(settings, nms_iou=limit))).results
        mean_aps.append(Curves(match(pool.labels, results, *scoring)).mean_ap)
    return Sweep(np.array(mean_aps), len(pool.summaries), scoring.iou, scoring.protocol)


def rest_for(matches: Matches) -> float:
    """Work on a large dataset starts only once a slider has come to rest: it would hold up the next move."""
    return min(0.6, len(matches.results) * 3e-7)


def staircase(curve: Curve, most: int) -> np.ndarray:
    """Recall and precision, 2×P, of about `most` steps at the best precision from each recall on: what AP measures."""
    _, recall, precision = curve.outline(most)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    corners = np.flatnonzero(np.diff(best, append=0))
    return np.stack([np.repeat(np.append(0, recall[corners]), 2)[1:-1], np.repeat(best[corners], 2)])


def _class_outlines(curves: Curves, progress: Progress) -> np.ndarray:
    """The staircases of the classes with most objects. NaN parts one class from the next."""
    objects = curves.matches.objects_per_class
    numbers = np.argsort(-objects, kind="stable")[: min(MOST_CLASS_CURVES, np.count_nonzero(objects))]
    parts = [np.zeros((2, 0))]
    for number in numbers.tolist():
        progress(0)
        parts += [staircase(curves.of_class(number), _POINTS_OF_ALL_CLASSES // len(numbers)), np.full((2, 1), np.nan)]
    return np.concatenate(parts, axis=1)


def _costs(errors: Errors, _: Progress) -> Costs:
    return Costs(errors.costs, errors.matches.threshold, errors.matches.protocol.name)


def _class_order(errors: Errors, _: Progress) -> np.ndarray:
    return confused_first(errors.confusion().counts)


class Analysis:
    def __init__(self, workspace: Workspace, arrived: Callable[[], object]) -> None:
        self.workspace = workspace
        self.chosen_class: int | None = None
        """Whose curve is shown; None for all classes ranked together."""
        compute, later = workspace.compute, Priority.LATER
        self.reports = Derived(compute, self._evaluate, arrived)
        self._errors = Derived(compute, lambda matches, _: Errors(matches), arrived, reports=True)
        self._costs = Derived(compute, _costs, arrived, later, reports=True)
        self._orders = Derived(compute, _class_order, arrived, reports=True)
        self._outlines = Derived(compute, _class_outlines, arrived, reports=True)
        # Twenty rounds of NMS would hold up the sliders' metrics, so they take their turn among the photos instead.
        self.sweeps = Derived(workspace.network, sweep_nms, arrived, later, let_finish=False, reports=True)
        self._iou_curves = Derived(workspace.network, iou_curves, arrived, later, reports=True)
        self._held_until = 0.0
        self._swept: tuple[object, CandidatePool] | None = None

    @property
    def subject(self) -> object:
        """No answer outlives the detector or the labels that it is about."""
        workspace, metrics = self.workspace, self.workspace.metrics
        return workspace.runner, workspace.dataset, metrics and metrics.matches.labels.class_names

    def await_first_frame(self) -> None:
        """Work that started now would double the time that the page takes to appear."""
        self._held_until = time.monotonic() + _FIRST_FRAME

    def _rest(self, matches: Matches | None = None) -> float:
        return max(rest_for(matches) if matches else 0, self._held_until - time.monotonic())

    def curve(self, metrics: Metrics) -> Curve:
        return metrics.curves.overall if self.chosen_class is None else metrics.curves.of_class(self.chosen_class)

    def report(self, metrics: Metrics) -> Report | None:
        """At the protocol's own IoUs, so that the match IoU leaves it alone."""
        matches, (protocol, _, cap) = metrics.matches, self.workspace.scoring
        inputs = matches.labels, matches.results, protocol, cap
        report = self.reports.ask(*inputs, subject=self.subject, rest=self._rest(matches))
        return report if report and report.protocol == matches.protocol.name else None

    def _evaluate(self, labels: Labels, results: Results, protocol: str, cap: int | None, _: Progress) -> Report:
        latest = self.workspace.metrics
        return evaluate(labels, results, protocol, None, cap, after=latest.matches if latest else None)

    def errors(self, metrics: Metrics) -> Errors | None:
        return self._errors.ask(metrics.matches, subject=self.subject, rest=self._rest(metrics.matches))

    def costs(self, errors: Errors) -> Costs | None:
        return self._costs.ask(errors, subject=self.subject, rest=self._rest(errors.matches))

    def confused_first(self, errors: Errors) -> np.ndarray | None:
        """An order of the classes that holds still while the confidence moves."""
        return self._orders.ask(errors, subject=self.subject)

    def class_outlines(self, metrics: Metrics) -> np.ndarray | None:
        return self._outlines.ask(metrics.curves, subject=self.subject, rest=self._rest(metrics.matches))

    def iou_curves(self, metrics: Metrics) -> np.ndarray | None:
        """By COCO's rules, whichever protocol is chosen."""
        matches = metrics.matches
        inputs = matches.labels, matches.results, self.workspace.cap
        return self._iou_curves.ask(*inputs, subject=self.subject, rest=self._rest(matches))

    def sweep(self) -> Sweep | None:
        """During a run it is redone only as the photos multiply, which keeps its cost a small share of the run's."""
        workspace, dataset_run, subject = self.workspace, self.workspace.dataset_run, self.subject
        if (pool := dataset_run.pool) is None:
            return None
        if dataset_run.remaining and not dataset_run.paused and self._swept and self._swept[0] == subject:
            pool = self._swept[1] if len(pool.summaries) < _SWEEP_GROWTH * len(self._swept[1].summaries) else pool
        self._swept = subject, pool
        settings = replace(workspace.settings, nms_iou=0)
        return self.sweeps.ask(pool, settings, workspace.scoring, subject=subject, rest=self._rest())
