"""The explanation of the selected object or drawn box, and its remedies, worked out in the background."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakMethod

import numpy as np

from detviz.datasets.tables import ImageEntry, Labels, Results
from detviz.evaluation.scoring import Scoring
from detviz.explain.audit import doubt_about
from detviz.explain.case import Case, likeliest_label, unchanged
from detviz.explain.causes import Endings
from detviz.explain.remedies import Remedy, find_remedies
from detviz.explain.trail import Explanation, Trail, earlier_causes
from detviz.ops.boxes import iou
from detviz.pipeline.head import Progress
from detviz.pipeline.trace import Replay, Trace
from detviz.workspace.auditing.live_findings import LiveFindings
from detviz.workspace.causes.pricing import Pricing
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.jobs import Priority
from detviz.workspace.open_dataset import Dataset, Photo
from detviz.workspace.photo_matching import MatchedDetections, class_mapping
from detviz.workspace.runner import Runner
from detviz.workspace.workspace import Workspace

_REST = 0.1  # seconds for which the hand must rest before remedies are sought


class Subject(NamedTuple):
    """What is being explained. An explanation stays on show while thresholds move, but never outlives this."""

    photo: Photo
    dataset: Dataset
    trace: Trace | None
    truth: int | None
    drawn: tuple[float, ...] | None
    label: int | None
    """The class chosen for a drawn box; None for the likeliest."""

    def is_like(self, other: "Subject") -> bool:
        """Equal but for where the drawn box lies."""
        return self._replace(drawn=None) == other._replace(drawn=None)


@dataclass(frozen=True, eq=False)
class Finding:
    subject: Subject
    trail: Trail
    explanation: Explanation


def _drawn_object(subject: Subject, replay: Replay | None, matched: MatchedDetections) -> Labels:
    box, found, label = np.array(subject.drawn), matched.found, subject.label
    if label is None and replay:
        label = likeliest_label(replay, box)
    elif label is None:
        label = int(found.labels[iou(found.boxes, box).argmax()]) if len(found) else 0
    return Labels(
        images=(ImageEntry(""),),
        class_names=matched.names,
        image_index=np.zeros(1),
        boxes=box,
        classes=np.array([label]),
    )


def _case(subject: Subject, replay: Replay | None, matched: MatchedDetections, scoring: Scoring) -> Case:
    dataset, is_drawn = subject.dataset, subject.drawn is not None
    if is_drawn:
        objects = _drawn_object(subject, replay, matched)
    else:
        assert dataset.labels is not None
        objects = dataset.labels.subset([dataset.image_of[subject.photo.key]])
    if replay:
        mapping = unchanged(matched.names) if is_drawn else class_mapping(dataset, replay.trace.model)
        return Case(objects, mapping, scoring, replay)
    assert dataset.results is not None
    found = matched.found
    results = Results(
        image_index=np.zeros(len(found)),
        boxes=found.boxes,
        scores=found.scores,
        classes=found.labels,
        lacking_classes=dataset.results.lacking_classes,
    )
    return Case.of_file(objects, results, scoring)


def _find(
    subject: Subject,
    replay: Replay | None,
    matched: MatchedDetections,
    scoring: Scoring,
    confidence: float,
    _: Progress,
) -> Finding:
    trail = Trail(_case(subject, replay, matched, scoring), subject.truth or 0, confidence)
    return Finding(subject, trail, trail.explanation())


def _all_endings(
    subject: Subject, replay: Replay | None, matched: MatchedDetections, scoring: Scoring, progress: Progress
) -> tuple[Endings, np.ndarray]:
    case = _case(subject, replay, matched, scoring)
    return case.endings, earlier_causes(case, progress)


def _remedy(finding: Finding, runner: Runner | None, input_size: int | None, progress: Progress) -> list[Remedy]:
    photo = finding.subject.photo

    def retrace(input_size: int | None, *, tile: int | None = None) -> Trace:
        assert runner is not None
        return (runner.tiled(tile) if tile else runner).trace(photo.entry, input_size, progress, photo, keep=False)

    return find_remedies(finding.trail, progress, retrace, input_size)


class Explainer:
    """A view calls `update` before it reads the rest, and again whenever `landed` is called."""

    def __init__(self, workspace: Workspace, landed: Callable[[], object]) -> None:
        self.workspace = workspace
        self.subject: Subject | None = None
        self.drawn_label: int | None = None
        self.pricing = Pricing(workspace, landed)
        self._finding: Derived[Finding] = Derived(workspace.compute, _find, landed, Priority.FIRST)
        self._remedies: Derived[list[Remedy]] = Derived(workspace.network, _remedy, landed, Priority.NOW, False)
        self._endings = Derived(workspace.compute, _all_endings, landed)
        self._audit = LiveFindings(workspace, landed)
        self._followed: Subject | None = None
        changed = WeakMethod(self._changed)  # the workspace outlives every view
        workspace.subscribe(lambda change: (method := changed()) and method(change))

    @property
    def finding(self) -> Finding | None:
        return self._finding.value

    @property
    def remedies(self) -> list[Remedy] | None:
        """None until they have been checked at the present thresholds."""
        return self._remedies.value if self._finding.fresh and self._remedies.fresh else None

    @property
    def problem(self) -> str:
        return self._finding.problem or self._remedies.problem

    def doubt(self, box: np.ndarray, is_object: bool) -> str:
        """What the audit holds against the label of a miss or a false alarm on the current photo, if anything."""
        findings, photo = self._audit.with_suspects(reads_photos=False), self.workspace.photo
        if findings is None or photo is None or (image := findings.labels.image_of.get(photo.key)) is None:
            return ""
        own = self._audit.undismissed([each for each in findings.suspects if each.photo == image])
        table = findings.labels if is_object else findings.run.results
        doubts = doubt_about(own)[0 if is_object else 1]
        return next((text for row, text in doubts.items() if np.allclose(table.boxes[row], box, atol=0.01)), "")

    def update(self, at_rest: bool = True) -> None:
        """Remedies wait while a box is still being dragged."""
        workspace, subject = self.workspace, self._subject()
        # The last finding stays on show while the same box is dragged further.
        if not (subject and self.subject and subject.is_like(self.subject)):
            self._finding.forget()
            self._followed = None
        self.subject, replay, settled = subject, workspace.replay, None
        if subject and (replay is None or replay.complete):
            self._finding.ask(subject, replay, workspace.matched, workspace.scoring, workspace.confidence)
            settled = self.finding if self._finding.fresh and at_rest else None
        if settled:
            self._follow(settled)
        if settled and settled.explanation.cause.is_miss:
            self._remedies.ask(settled, workspace.runner, workspace.input_size, rest=_REST)
        else:
            self._remedies.forget()
        self.pricing.update(self.remedies or [])

    def causes(self) -> np.ndarray | None:
        """The Cause of each of the photo's objects, once that is known. It lags a drag, but for the confidence's."""
        workspace, replay, matched = self.workspace, self.workspace.replay, self.workspace.matched
        if workspace.photo is None or matched is None or not workspace.objects or (replay and not replay.complete):
            return None
        subject = Subject(workspace.photo, workspace.dataset, workspace.trace, None, None, None)
        known = self._endings.ask(subject, replay, matched, workspace.scoring, subject=subject, rest=_REST)
        return known and known[0].causes(workspace.confidence, known[1])

    def select(self, source: int, label: int | None) -> None:
        """A candidate, for the stages to show. The object stays selected, so its explanation is there on return."""
        replay = self.workspace.replay
        if replay and label is None:
            label = self._wanted_label(replay) if replay.trace.head.is_scored(source) else None
        self.workspace.select(replace(self.workspace.selection, source=source, label=label))

    def apply(self, remedy: Remedy) -> None:
        if remedy.setting == "confidence":
            self.workspace.set_confidence(remedy.value)
        elif remedy.setting == "input_size":
            self.workspace.set_input_size(int(remedy.value))
        elif remedy.setting == "tile":
            self.workspace.set_tile(remedy.value)
        else:
            self.workspace.change(**{remedy.setting: remedy.value})

    def _changed(self, change: Change) -> None:
        """Work on one photo or detector must not hold up the next, whose view may never call `update`."""
        if change & (Change.PHOTO | Change.MODEL):
            self.forget()

    def forget(self) -> None:
        self.subject = self._followed = None
        self._finding.forget()
        self._endings.forget()
        self._remedies.forget()
        self.pricing.forget()

    def _wanted_label(self, replay: Replay) -> int | None:
        wanted = self.finding.trail.case.wanted(self.finding.trail.index) if self.finding else np.zeros(0)
        return next((int(label) for label in wanted if label >= replay.trace.model.first_label), None)

    def _subject(self) -> Subject | None:
        workspace, selection, matched = self.workspace, self.workspace.selection, self.workspace.matched
        if selection.truth is None and selection.drawn is None:
            return None
        if workspace.photo is None or matched is None or not matched.names:
            return None
        trace = workspace.trace
        if selection.drawn is None:
            return Subject(workspace.photo, workspace.dataset, trace, selection.truth, None, None)
        return Subject(
            workspace.photo, workspace.dataset, trace, None, tuple(selection.drawn.tolist()), self.drawn_label
        )

    def _follow(self, finding: Finding) -> None:
        """Once for each subject, so that every stage opens on the candidate that matters."""
        if finding.subject != self._followed:
            self._followed = finding.subject
            if (line := finding.explanation.key_line) and line.source is not None:
                self.select(line.source, line.label)
