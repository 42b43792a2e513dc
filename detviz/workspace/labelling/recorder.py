"""Putting changed labels into the journal and on the screen, for an edit and for a save alike."""

from collections.abc import Iterable

from detviz.datasets.classes import is_placeholder
from detviz.datasets.formats.coco_document import json_name
from detviz.datasets.marks import Mark, Sheet, without
from detviz.datasets.tables import ImageEntry
from detviz.errors import InputError
from detviz.workspace.labelling.host import EditorHost
from detviz.workspace.labelling.journal import Journal, Record, Records
from detviz.workspace.open_dataset import Dataset, Draft
from detviz.workspace.revising import revise_dataset

_AT_RISK = "Your edits are not safe from a crash until you save them (Ctrl+S)."


class Recorder:
    def __init__(self, workspace: EditorHost) -> None:
        self.journal = Journal()
        self._workspace = workspace

    def _model_classes(self) -> tuple[str, ...]:
        model = self._workspace.model
        names = model.class_names[model.first_label :] if model else ()
        return tuple(dict.fromkeys(name for name in names if not is_placeholder(name)))

    def show(self, dataset: Dataset) -> None:
        """A file's detections on a photo or of a class that the labels lacked were skipped, and count now."""
        before = self._workspace.dataset
        self._workspace.set_dataset(dataset)
        if dataset.detections_file and _extent(dataset) != _extent(before):
            revise_dataset(self._workspace, "detections", Dataset.with_detections_again)

    def record(self, entry: ImageEntry, draft: Draft, before: Sheet | None, after: Sheet | None) -> Records:
        """Hand an edit to the journal, which writes it at the next `settle`."""
        assert entry.path
        # With the detector's whole class list, a dog that it sees on a photo of cats counts as a false alarm.
        labels, file = self._workspace.dataset.labels, entry.label_file
        record = Record(
            json_name(str(entry.path)),
            draft.size,
            without(before, after),
            without(after, before),
            self._model_classes() if labels is None or labels.source is None else (),
            saved=tuple(Mark(mark.name, mark.box, mark.difficult, mark.crowd) for mark in draft.saved or ()),
            label_file=json_name(file.path.name) if file and not file.is_implied else None,
            turned=entry.turned if file else None,
            fingerprint=draft.fingerprint,
        )
        return self.journal.add(entry.path, record)

    def settle(self, outdated: Iterable[str]) -> None:
        """Write the journal's new records, and drop these."""
        problem, was_at_risk = "", any(notice.startswith(_AT_RISK) for notice in self._workspace.notices)
        try:
            self.journal.flush()
        except InputError as error:
            problem = f"They cannot be kept in {error}"
        self.journal.forget(outdated)
        self._workspace.files.submit("journal", lambda _: self.journal.sync(), lambda _: None)
        if self.journal.unwritten:
            self._workspace.notify(f"{_AT_RISK} {problem}")
        elif was_at_risk:
            self._workspace.withdraw(lambda notice: notice.startswith(_AT_RISK))


def _extent(dataset: Dataset) -> tuple[int, tuple[str, ...]] | None:
    return None if dataset.labels is None else (len(dataset.labels.images), dataset.labels.class_names)
