"""Going through the suspect labels one at a time."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detviz.datasets.changes import row_of
from detviz.datasets.marks import Mark, corners
from detviz.errors import InputError
from detviz.evaluation.curves import Curves
from detviz.evaluation.matching import match
from detviz.explain.audit import LIKELY, Suspect, mended
from detviz.explain.findings import Findings
from detviz.pipeline.head import Progress
from detviz.workspace.auditing.live_findings import LiveFindings
from detviz.workspace.derived import Derived
from detviz.workspace.events import Change
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace


class Decision(NamedTuple):
    suspect: Suspect
    is_accepted: bool
    edits_before: int = 0
    """How long its photo's history was, which taking it back returns to."""


def _identity(suspect: Suspect) -> Hashable:
    """The same after other labels have been edited, which renumbers the rows."""
    return suspect.entry.key, suspect.kind, suspect.name, tuple(round(side) for side in suspect.box)


def _if_mended(findings: Findings, suspects: list[Suspect], _: Progress) -> float:
    matches = findings.matches
    return Curves(
        match(mended(matches.labels, suspects), matches.results, *findings.rules.matching, after=matches)
    ).mean_ap


class AuditQueue:
    """A view calls `update` before it reads the rest."""

    def __init__(self, workspace: Workspace, changed: Callable[[], object]) -> None:
        self.findings = LiveFindings(workspace, changed)
        self.suspects: list[Suspect] = []
        self.place = 0
        self.answers: list[Decision] = []
        self.shows_unlikely = False
        self.unlikely = 0
        """How many more there are, with a lower score."""
        self.map_before: float | None = None
        """Before the first fix that was accepted."""
        self._workspace, self._changed = workspace, changed
        self._if_mended: Derived[float] = Derived(workspace.compute, _if_mended, changed)
        self._measured_by: object = None
        self._listed: object = None
        self._to_undo: Decision | None = None
        self._being_edited: Decision | None = None

    @property
    def current(self) -> Suspect | None:
        return self.suspects[self.place] if self.suspects else None

    @property
    def is_on_show(self) -> bool:
        """Whether the current suspect's photo is the one that edits go to."""
        photo = self._workspace.photo
        return bool(self.current and photo and photo.key == self.current.entry.key)

    @property
    def can_accept(self) -> bool:
        return self.is_on_show and self.suspects[self.place].kind != "leak" and self._workspace.editor.photo is not None

    @property
    def map_if_mended(self) -> float | None:
        return self._if_mended.value if any(each.kind != "leak" for each in self.suspects) else None

    def update(self, change: Change) -> None:
        workspace, found = self._workspace, self.findings.with_suspects()
        setup, dataset = workspace.setup, workspace.dataset
        measured_by = (
            setup.upstream,
            setup.settings,
            setup.scoring,
            setup.filter,
            dataset.detections_file,
            dataset.photos,
        )
        if measured_by != self._measured_by:
            self._measured_by, self.map_before = measured_by, None
        self._follow_edits()
        if self._listed != (listed := (found, len(self.answers), self.shows_unlikely)):
            self._listed = listed
            self._list(found.suspects if found else [])
        if found and self.findings.is_fresh:
            self._if_mended.ask(found, [each for each in self.suspects if each.score >= LIKELY])
        if Change.PHOTO in change and not self.is_on_show and workspace.current and self._to_undo is None:
            # The user has picked another photo from the list, whose suspects come next if it has any.
            self.place = next(
                (n for n, each in enumerate(self.suspects) if each.entry.key == workspace.current.key), self.place
            )
        self._show()

    def _edits_of(self, suspect: Suspect) -> int:
        draft = self._workspace.dataset.drafts.get(suspect.entry.path or Path())
        return len(draft.past) if draft else 0

    def _follow_edits(self) -> None:
        workspace, edited, self._being_edited = self._workspace, self._being_edited, None
        if edited and self._edits_of(edited.suspect) > edited.edits_before:
            self.answers.append(edited)
        self.answers = [each for each in self.answers if each.suspect.entry.key in workspace.dataset.index_of]
        if (undone := self._to_undo) and undone.suspect.entry.key not in workspace.dataset.index_of:
            self._to_undo = None
        elif undone and workspace.photo and workspace.photo.key == undone.suspect.entry.key:
            self._to_undo = None
            for _ in range(self._edits_of(undone.suspect) - undone.edits_before):
                workspace.editor.undo()

    def _list(self, found: list[Suspect]) -> None:
        """Those that were answered leave at once, before the audit has caught up."""
        stays = _identity(self.current) if self.current and self.place else None
        answered = {_identity(each.suspect) for each in self.answers}
        waiting = [each for each in self.findings.undismissed(found) if _identity(each) not in answered]
        waiting = [each for each in waiting if each.entry.key in self._workspace.dataset.index_of]
        self.suspects = [each for each in waiting if self.shows_unlikely or each.score >= LIKELY]
        self.unlikely = sum(each.score < LIKELY for each in waiting)
        places = (place for place, each in enumerate(self.suspects) if _identity(each) == stays)
        self.place = next(places, max(min(self.place, len(self.suspects) - 1), 0))

    def _show(self) -> None:
        wanted = self._to_undo.suspect if self._to_undo else self.current
        workspace, key = self._workspace, wanted and wanted.entry.key
        if key in workspace.dataset.index_of and not (workspace.current and workspace.current.key == key):
            workspace.go_to(workspace.dataset.index_of[key])

    def go(self, place: int) -> None:
        if 0 <= place < len(self.suspects):
            self.place = place
            self._show()
            self._changed()

    def _row(self, suspect: Suspect) -> int | None:
        """Of its label, among the photo's as they are now."""
        sheet = tuple(mark.but(difficult=False, crowd=False) for mark in self._workspace.editor.sheet)
        return None if suspect.object < 0 else row_of(Mark(suspect.name, corners(np.array(suspect.box))), sheet)

    def accept(self) -> None:
        if not (suspect := self.current) or not self.can_accept:
            return
        editor, row = self._workspace.editor, self._row(suspect)
        if row is None and suspect.kind != "missing":  # it was edited since the audit
            return
        decision = self._before_fixing(suspect)
        self._workspace.select(Selection(truth=row))
        if suspect.fix is None:
            editor.delete()
        elif suspect.kind == "missing":
            editor.add(suspect.fix[0], np.array(suspect.fix[1]), model_labelled=True)
        else:
            fix = {"name": suspect.fix[0]} if suspect.kind == "class" else {"box": corners(np.array(suspect.fix[1]))}
            editor.change(**fix, model_labelled=True)
        self._answered(decision)

    def _before_fixing(self, suspect: Suspect) -> Decision:
        if self.map_before is None and (metrics := self._workspace.metrics):
            self.map_before = metrics.curves.mean_ap
        return Decision(suspect, True, self._edits_of(suspect))

    def select_label(self) -> None:
        """For the Label view to edit."""
        if (suspect := self.current) and self.is_on_show and (index := self._workspace.index) is not None:
            row, self._being_edited = self._row(suspect), self._before_fixing(suspect)
            self._workspace.go_to(index, np.array(suspect.box) if row is None else None, row)

    def dismiss(self) -> None:
        if (suspect := self.current) and self.is_on_show:
            self._note(suspect, True)
            self._answered(Decision(suspect, False))

    def take_back(self) -> None:
        if self.answers and self._to_undo is None:
            suspect, was_accepted, _ = decision = self.answers.pop()
            if was_accepted:
                self._to_undo = decision
            else:
                self._note(suspect, False)
            self.suspects.insert(self.place, suspect)
            self._changed()

    def _answered(self, answer: Decision) -> None:
        self.answers.append(answer)
        del self.suspects[self.place]  # now, as the next key may come before the next frame
        self.place = max(min(self.place, len(self.suspects) - 1), 0)
        self._changed()

    def _note(self, suspect: Suspect, holds: bool) -> None:
        try:
            self.findings.dismissals.note(suspect, holds)
        except InputError as error:
            self._workspace.notify(f"Dismissals will not be remembered. {error}")
