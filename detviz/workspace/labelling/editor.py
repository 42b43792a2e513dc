"""Editing the current photo's labels. Every edit reaches the journal before it reaches the screen."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from detviz.datasets.classes import match_classes
from detviz.datasets.marks import Mark, Sheet, corners, same, without
from detviz.datasets.write_back import document_of
from detviz.evaluation.matching import HIT
from detviz.ops.boxes import iou
from detviz.workspace.labelling.host import EditorHost
from detviz.workspace.labelling.recorder import Recorder
from detviz.workspace.labelling.saving import Saver
from detviz.workspace.open_dataset import Draft
from detviz.workspace.photo_matching import class_mapping

_FLAGS = frozenset({"difficult", "crowd"})


class Editor(Recorder):
    def __init__(self, workspace: EditorHost) -> None:
        super().__init__(workspace)
        self.saver = Saver(workspace, self)

    @property
    def photo(self) -> Path | None:
        """The photo that edits go to; None while there is none to see."""
        photo = self._workspace.photo
        return photo.entry.path if photo else None

    @property
    def draft(self) -> Draft | None:
        workspace, photo = self._workspace, self.photo
        if photo is None or workspace.photo is None:
            return None
        if photo in workspace.dataset.drafts:
            return workspace.dataset.drafts[photo]
        sheet = workspace.dataset.sheet(photo)
        return Draft(workspace.photo.size, workspace.photo.fingerprint, sheet, sheet)

    @property
    def sheet(self) -> Sheet:
        photo = self._workspace.photo
        return (photo and self._workspace.dataset.sheet(photo.key)) or ()

    @property
    def selected(self) -> Mark | None:
        row, sheet = self._workspace.selection.truth, self.sheet
        return sheet[row] if row is not None and row < len(sheet) else None

    @property
    def flags(self) -> frozenset[str]:
        """Which of `difficult` and `crowd` the photo's label file can hold."""
        document = document_of(self._workspace.dataset.label_file(self.photo)) if self.photo else None
        return document.flags if document else _FLAGS

    def class_names(self) -> list[str]:
        """The labels' classes, and then the detector's others."""
        labels = self._workspace.dataset.labels
        known, offered = () if labels is None else labels.class_names, self._model_classes()
        new = match_classes(offered, known).targets < 0
        return [*known, *(name for name, is_new in zip(offered, new, strict=True) if is_new)]

    # Edits

    def add(self, name: str, box: np.ndarray, model_labelled: bool = False) -> None:
        sheet = self.sheet
        self._edit((*sheet, Mark(self._spelled(name), corners(box), model_labelled=model_labelled)), len(sheet))

    def change(self, **changes: object) -> None:
        """Set fields of the selected mark."""
        row, sheet = self._workspace.selection.truth, self.sheet
        if "name" in changes:
            changes["name"] = self._spelled(str(changes["name"]))
        if row is not None and row < len(sheet) and (_FLAGS - self.flags).isdisjoint(changes):
            self._edit((*sheet[:row], sheet[row].changed(**changes), *sheet[row + 1 :]), row)

    def delete(self) -> None:
        row, sheet = self._workspace.selection.truth, self.sheet
        if row is not None and row < len(sheet):
            self._edit(sheet[:row] + sheet[row + 1 :])

    def clear(self) -> None:
        """Say that the photo holds no objects."""
        self._edit(())

    def revert(self) -> None:
        if draft := self.draft:
            self._edit(draft.saved)

    def undo(self) -> None:
        if (draft := self.draft) and draft.past:
            self._go(draft, draft.past[-1], draft.past[:-1], (draft.sheet, *draft.future))

    def redo(self) -> None:
        if (draft := self.draft) and draft.future:
            self._go(draft, draft.future[0], (*draft.past, draft.sheet), draft.future[1:])

    # Detections as labels

    def selected_detection(self) -> int | None:
        """Its row among the matched detections, unless it has a label already."""
        matched, selection = self._workspace.matched, self._workspace.selection
        if matched is None or selection.source is None or selection.truth is not None or selection.drawn is not None:
            return None
        row = matched.found.row_of(selection.source, selection.label)
        return None if row is None or matched.outcome[row] == HIT else row

    def acceptable(self) -> list[int]:
        """The shown detections that no label of their class covers yet."""
        workspace = self._workspace
        matched, objects = workspace.matched, workspace.objects
        if matched is None or self.photo is None:
            return []
        rows = np.arange(matched.shown(workspace.confidence))
        if objects:
            overlaps = iou(matched.found.boxes[rows], objects.boxes[matched.object[rows]])
            covered = (matched.object[rows] >= 0) & (np.maximum(overlaps, matched.iou[rows]) >= workspace.match_iou)
            rows = rows[~covered & (matched.outcome[rows] != HIT)]
        return rows.tolist()

    def accept_selected(self) -> None:
        if (row := self.selected_detection()) is not None:
            self._accept([row])

    def accept_shown(self) -> None:
        self._accept(self.acceptable())

    def _accept(self, rows: Iterable[int]) -> None:
        workspace, sheet = self._workspace, self.sheet
        if (matched := workspace.matched) is None:
            return
        names = class_mapping(workspace.dataset, workspace.model).by_name() if workspace.model else {}
        marks = tuple(
            Mark(names.get(name) or name, corners(matched.found.boxes[row]), model_labelled=True)
            for row in rows
            for name in [matched.names[matched.found.labels[row]]]
        )
        marks = without(marks, sheet)
        if len(marks) == 1 and (row := self._mislabelled(marks[0])) is not None:
            renamed = sheet[row].changed(name=marks[0].name, model_labelled=True)
            self._edit((*sheet[:row], renamed, *sheet[row + 1 :]), row)
        elif marks:
            self._edit(sheet + marks, len(sheet) if len(marks) == 1 else None)

    def _mislabelled(self, mark: Mark) -> int | None:
        """The label of another class that a detection lies on, unless the detector finds that one too."""
        workspace, objects, matched = self._workspace, self._workspace.objects, self._workspace.matched
        if not objects or matched is None:
            return None
        is_found = (matched.taken_by >= 0) & (matched.taken_by < matched.shown(workspace.confidence))
        is_other = np.array(objects.names) != mark.name
        overlaps = np.where(is_other & ~is_found & ~objects.table.crowd, iou(objects.boxes, np.array(mark.box)), 0)
        return int(overlaps.argmax()) if overlaps.max() >= workspace.match_iou else None

    def _spelled(self, name: str) -> str:
        """As the labels or the detector spell it, if they know the class."""
        name, known = " ".join(name.split()), self.class_names()
        number = match_classes([name], known).targets[0]
        return name if number < 0 else known[number]

    def _edit(self, sheet: Sheet | None, selected: int | None = None) -> None:
        if (draft := self.draft) and not same(sheet, draft.sheet):
            self._go(draft, sheet, (*draft.past, draft.sheet), (), selected)

    def _go(
        self,
        draft: Draft,
        sheet: Sheet | None,
        past: tuple[Sheet | None, ...],
        future: tuple[Sheet | None, ...],
        selected: int | None = None,
    ) -> None:
        workspace, photo, before = self._workspace, self.photo, self._workspace.dataset
        assert photo is not None
        if sheet is None and draft.saved is not None:  # a photo that a file lists cannot become unlabelled again
            sheet = ()
        fresh = self.record(before.entry(photo), draft, draft.sheet, sheet)
        records, (record,), is_saved = draft.records | fresh, fresh.values(), same(sheet, draft.saved)
        self.settle(records if is_saved else ())
        draft = replace(draft, sheet=sheet, past=past, future=future, records={} if is_saved else records)
        if selected is None and len(record.added) == 1 and sheet:
            selected = sheet.index(record.added[0])
        self.show(before.with_drafts({photo: draft}, record.classes))
        workspace.select(replace(workspace.selection, truth=selected, drawn=None))
