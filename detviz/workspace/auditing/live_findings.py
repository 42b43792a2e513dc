"""The findings about the workspace's run, kept up to date in the background while a view asks for them."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from detviz.datasets.miniatures import Miniatures, read_miniatures
from detviz.datasets.tables import ImageEntry, Labels
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.protocols import Rules
from detviz.explain.advice import input_actions
from detviz.explain.audit import Suspect
from detviz.explain.findings import Findings
from detviz.explain.pool import Postprocessed
from detviz.explain.runs import INPUT_SETTINGS, ModelRun, Run
from detviz.explain.trial import Recommendation
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.workspace.auditing.dismissals import Dismissals
from detviz.workspace.dataset.analysis import rest_for
from detviz.workspace.derived import Derived
from detviz.workspace.jobs import Priority
from detviz.workspace.workspace import Workspace

_RERUN = "other input sizes"
_REST = 0.15


class LiveFindings:
    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self._workspace, self._changed, compute = workspace, changed, workspace.compute
        self._known: Miniatures = {}
        self._miniatures: Derived[None] = Derived(
            workspace.files, self._read, changed, Priority.LATER, let_finish=False
        )
        self._suspects: Derived[Findings] = Derived(compute, self._audit, changed, reports=True)
        self._advice: Derived[Findings] = Derived(compute, self._advise, changed, Priority.LATER, reports=True)
        self._reruns: tuple[Hashable, tuple[Recommendation, ...]] | None = None

    @cached_property
    def dismissals(self) -> Dismissals:
        return Dismissals()

    def _read(self, paths: tuple[Path | None, ...], progress: Progress) -> None:
        read_miniatures(paths, progress, self._known)

    def _audit(
        self, metrics: Metrics, made: Postprocessed | None, name: str, whole: Labels | None, progress: Progress
    ) -> Findings:
        """With the `whole` labels, all their photos have been read."""
        labels = metrics.matches.labels
        findings = Findings(labels, Run(name, metrics.matches.results, 0, None, made), Rules.of(*metrics.scoring))
        if whole is not None:
            findings = replace(findings, miniatures=self._known, whole_labels=whole)
        _ = findings.suspects
        return findings

    def with_suspects(self, reads_photos: bool = True) -> Findings | None:
        """Findings whose suspects are ready, for the labels as they were a moment ago."""
        workspace, subject = self._workspace, (self._workspace.runner, self._workspace.dataset.detections_file)
        if (metrics := workspace.metrics) is None or (labels := workspace.dataset.labels) is None:
            self._suspects.forget()
            return None
        if reads_photos:
            self._miniatures.ask(self._paths(labels.images))
        made, rest = workspace.dataset_run.postprocessed, rest_for(metrics.matches) or workspace.until_rest
        whole = labels if reads_photos and self._miniatures.fresh else None
        return self._suspects.ask(metrics, made, self._name, whole, subject=subject, rest=rest)

    @property
    def is_fresh(self) -> bool:
        return self._suspects.fresh and not self._miniatures.busy and not self._workspace.dataset_run.is_evaluating

    def _advise(
        self, audited: Findings, confidence: float, reruns: tuple[Recommendation, ...], progress: Progress
    ) -> Findings:
        findings = replace(audited, run=audited.run._replace(confidence=confidence), rerun_actions=reruns)
        vars(findings)["suspects"] = self.undismissed(audited.suspects)
        _ = findings.actions, findings.slices, findings.reliability, findings.report
        return findings

    def with_advice(self) -> Findings | None:
        audited = self.with_suspects()
        if audited is None or not audited.matches.counted.any():
            self._advice.forget()
            return None
        reruns = self._reruns[1] if self._reruns and self.has_rerun else ()
        return self._advice.ask(audited, self._workspace.confidence, reruns, subject=self._workspace.runner, rest=_REST)

    @property
    def is_advice_fresh(self) -> bool:
        return self.is_fresh and self._advice.fresh

    def undismissed(self, suspects: list[Suspect]) -> list[Suspect]:
        return [each for each in suspects if not self.dismissals.covers(each)]

    # Running the network again

    @property
    def has_rerun(self) -> bool:
        return self._reruns is not None and self._reruns[0] == self._workspace.setup

    @property
    def is_rerunning(self) -> bool:
        return self._workspace.network.has(_RERUN)

    def rerun(self, findings: Findings) -> None:
        workspace, setup, made = self._workspace, self._workspace.setup, findings.run.made
        assert setup.runner and made
        inputs = {name: value for name in INPUT_SETTINGS if (value := getattr(setup, name))}
        run = ModelRun(setup.runner.detector, setup.settings, inputs)

        def take(actions: list[Recommendation]) -> None:
            self._reruns = setup, tuple(actions)
            self._changed()

        work = partial(input_actions, findings.trial, made, run)
        workspace.network.submit(_RERUN, work, take, "Trying other input sizes", Priority.LATER)
        self._changed()

    @property
    def _name(self) -> str:
        model, file = self._workspace.model, self._workspace.dataset.detections_file
        return model.title if model else file.path.name if file else ""

    @remember_last
    def _paths(self, images: tuple[ImageEntry, ...]) -> tuple[Path | None, ...]:
        return tuple(image.path for image in images)
