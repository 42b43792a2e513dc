"""Saving the open photos' edits: back into their label files, or into a new one."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from detviz.datasets.changes import changes_between, counterparts, merged
from detviz.datasets.export import export_dataset
from detviz.datasets.files import absolute
from detviz.datasets.marks import Mark, Sheet, same
from detviz.datasets.new_labels import write_new
from detviz.datasets.subprocess_io import write_in_subprocess
from detviz.datasets.tables import ImageEntry, LabelFile
from detviz.datasets.write_back import Answers, Edits, Saved, SaveResult, document_of, is_same_box, write_back
from detviz.workspace.labelling.backups import Backups, Version
from detviz.workspace.labelling.consent import Consent, home_of
from detviz.workspace.labelling.host import EditorHost
from detviz.workspace.labelling.journal import edits_in
from detviz.workspace.labelling.moves import renamed_folder
from detviz.workspace.labelling.recorder import Recorder
from detviz.workspace.labelling.restoring import RESTORED
from detviz.workspace.open_dataset import Dataset, Draft, Origin
from detviz.workspace.request import Request

Done = Callable[[SaveResult], object]
_NOT_SAVED = "Some edits were not saved."
_BYTES_PER_BOX = 150
_MOST_VERSIONS = 15


class Saver:
    def __init__(self, workspace: EditorHost, recorder: Recorder) -> None:
        self._workspace, self._recorder, self._consent = workspace, recorder, Consent()
        self._chosen: tuple[Path, set[Path]] | None = None

    def unsaved(self, in_place: bool) -> list[Path]:
        """The photos with unsaved edits that can go back into their label files, or those whose edits cannot."""
        dataset = self._workspace.dataset
        return [photo for photo in dataset.unsaved if bool(document_of(dataset.label_file(photo))) == in_place]

    def unasked(self) -> list[LabelFile]:
        """The files that a save would change, of datasets that the user has yet to allow it for."""
        files = dict.fromkeys(filter(None, map(self._workspace.dataset.label_file, self.unsaved(in_place=True))))
        allowed = {home for home in set(map(home_of, files)) if self._consent.covers(home)}
        return [file for file in files if home_of(file) not in allowed]

    def allow(self) -> None:
        """For all the label files that were opened together with those, so that a dataset is asked about once."""
        dataset = self._workspace.dataset
        origins = {dataset.origins.get(photo) for photo in self.unsaved(in_place=True)}
        images = () if dataset.labels is None else dataset.labels.images
        self._consent.give(
            home_of(each.label_file) for each in images if each.label_file and dataset.origins.get(each.key) in origins
        )

    @property
    def chosen_file(self) -> Path | None:
        """The new file that the user picked, while its photos are open and the others lie in their folders."""
        dataset = self._workspace.dataset
        if self._chosen is None or any(dataset.label_file(photo) for photo in self.unsaved(in_place=False)):
            return None
        path, folders = self._chosen
        is_open = any(file.path == path for file in dataset.label_files())
        return path if is_open and {photo.parent for photo in self.unsaved(in_place=False)} <= folders else None

    def save(self, done: Done | None = None, answers: Answers | None = None) -> None:
        """Write the edits back into their label files."""
        self._follow_renaming()
        edits, backups = list(self._edits(self.unsaved(in_place=True)).values()), Backups()
        files = {each.image.label_file.path for each in edits if each.image.label_file}
        self._write(partial(write_back, edits, answers or {}, backups.write), backups, files, 0, done)

    def save_new(self, path: Path, done: Done | None = None, answers: Answers | None = None) -> None:
        """Write the other edits into a COCO file, together with all the labels of the files that they were made to."""
        self._follow_renaming()
        dataset, path, photos, backups = (
            self._workspace.dataset,
            absolute(path),
            self.unsaved(in_place=False),
            Backups(),
        )
        if dataset.labels is None or not photos:
            return
        homes = {home_of(file) for photo in photos if (file := dataset.label_file(photo))}
        wanted = {dataset.image_of[photo] for photo in photos}
        wanted |= {
            n for n, each in enumerate(dataset.labels.images) if each.label_file and home_of(each.label_file) in homes
        }
        labels = dataset.labels.subset(sorted(wanted))
        work = partial(write_new, path, labels, dataset.sheets, self._edits(photos), answers or {}, backups.write)

        def saved(outcome: SaveResult) -> None:
            if outcome.saved:
                self._consent.give([path])
                earlier = self._chosen[1] if self._chosen and self._chosen[0] == path else set()
                self._chosen = path, earlier | {photo.parent for photo in photos}
            if done:
                done(outcome)

        self._write(work, backups, {path}, len(labels), saved)

    def export(self, format: str, folder: Path, done: Callable[[], object] | None = None) -> None:
        """A copy of all the open labels, edits included, with their photos."""
        self._follow_renaming()
        workspace, labels, folder = self._workspace, self._workspace.dataset.labels, absolute(folder)
        if labels is not None:
            work = partial(export_dataset, labels, workspace.dataset.sheets, format, folder)

            def exported(notes: list[str]) -> None:
                workspace.notify(*notes)
                if done:
                    done()

            workspace.files.write(
                folder, lambda: write_in_subprocess(work, folder, len(labels)), exported, f"Writing {folder.name}"
            )

    def versions(self) -> list[Version]:
        """The newest earlier versions of the open label files."""
        files = {file.path for file in self._workspace.dataset.label_files() if document_of(file)}
        return list(islice(Backups().versions(files), _MOST_VERSIONS))

    def put_back(self, version: Version, done: Callable[[], object]) -> None:
        """The labels are to be read again once it is done."""
        path = next(iter(version.copies))
        self._workspace.files.write(
            path, lambda: Backups().put_back(version), lambda _: done(), f"Restoring {path.name}"
        )

    def _follow_renaming(self) -> None:
        workspace = self._workspace
        for photo in {photo.parent: photo for photo in workspace.dataset.unsaved}.values():
            if photo in workspace.dataset.drafts and (
                move := renamed_folder(photo, workspace.dataset.drafts[photo].fingerprint)
            ):
                index, dataset = workspace.index, workspace.dataset.moved(*move)
                workspace.set_dataset(dataset, None if index is None else dataset.photos[index].key)
                workspace.notify(
                    f"The folder {move[0].name} has been renamed {move[1].name}, and detviz has followed it."
                )

    def _edits(self, photos: Iterable[Path]) -> dict[Hashable, Edits]:
        dataset, journal = self._workspace.dataset, self._recorder.journal
        drafts = {photo: dataset.drafts[photo] for photo in photos}
        return {
            photo: Edits(dataset.entry(photo), *edits_in(journal.unsettled(draft.records), draft.saved))
            for photo, draft in drafts.items()
        }

    def _write(
        self, work: Callable[[], SaveResult], backups: Backups, files: set[Path], boxes: int, done: Done | None
    ) -> None:
        workspace, dataset = self._workspace, self._workspace.dataset
        if not files:
            return
        first = min(files)

        def write() -> SaveResult:
            size = 0
            for file in files:
                with suppress(OSError):  # the writing itself says what is wrong with a file
                    size = max(size, file.stat().st_size)
            self._recorder.journal.prune()
            with backups.locked():
                return write_in_subprocess(work, first, max(boxes, size // _BYTES_PER_BOX))

        def failed(*messages: object) -> None:
            workspace.notify(
                f"{_NOT_SAVED} {' '.join(map(str, messages))} They are still here, and Labels › Export writes a copy."
            )

        def finish(outcome: SaveResult) -> None:
            self._take(dataset, outcome.saved)
            if outcome.problems:
                failed(*outcome.problems[:3])
            if done:
                done(outcome)

        workspace.withdraw(lambda notice: notice.startswith(_NOT_SAVED))
        workspace.files.write(first, write, finish, f"Saving {first.name if len(files) == 1 else 'the labels'}", failed)

    def _take(self, written: Dataset, saved: Sequence[Saved]) -> None:
        """Bring the open photos up to date with their files, and with them their edits and histories."""
        dataset, recorder = self._workspace.dataset, self._recorder
        drafts, entries, settled = {}, dict[Path, ImageEntry](), list[str]()
        for each in saved:
            photo = each.image.path
            then = written.drafts.get(photo) if photo else None
            settled += then.records if then else ()
            # Labels that were dropped during the save are not the ones that it wrote.
            if (
                photo is None
                or photo not in dataset.image_of
                or dataset.origins.get(photo) is not written.origins.get(photo)
            ):
                continue
            if each.image.label_file != dataset.label_file(photo):
                entries[photo] = replace(each.image, id=dataset.entry(photo).id)
            if then and (now := dataset.drafts.get(photo)):
                settled += now.records
                draft = drafts[photo] = _rebased(now, then.sheet or (), each)
                if draft.unsaved:
                    drafts[photo] = replace(draft, records=recorder.record(each.image, draft, draft.saved, draft.sheet))
        if entries:
            file = next(filter(None, (entry.label_file for entry in entries.values())))
            dataset = dataset.with_entries(entries, Origin(Request([file.path])))
        names = {mark.name for each in saved for mark in each.sheet}
        recorder.settle(settled)
        if drafts:
            recorder.show(replace(dataset, typed_classes=dataset.typed_classes - names).with_drafts(drafts))
        if not self._workspace.dataset.unsaved:
            self._workspace.withdraw(lambda notice: notice.startswith(RESTORED))


def _rebased(draft: Draft, written: Sheet, saved: Saved) -> Draft:
    """The draft on the file as it is now. Undoing then takes back only the user's own edits."""
    assert saved.image.label_file
    format, retired = saved.image.label_file.format, {each.mark.identity: each for each in saved.retired}

    def with_record(mark: Mark) -> Mark:
        if (own := retired.get(mark.identity)) is None:
            return mark
        if mark.record is None or is_same_box(mark, own.mark):
            return mark.but(record=(format, own.before, own.after))
        return mark.but(record=(*mark.record[:2], own.after)) if mark.record[2] == own.before else mark

    fresh = tuple(
        mark
        if known is None
        else mark.but(
            was=known.identity, model_labelled=mark.model_labelled or known.model_labelled, record=known.record
        )
        for mark, known in zip(saved.sheet, counterparts(saved.sheet, written), strict=True)
    )

    def on_the_file(sheet: Sheet | None) -> Sheet:
        changes = changes_between(written, tuple(map(with_record, sheet or ())))
        return fresh if same(sheet, written) else merged(written, changes, fresh)

    past, future = (tuple(map(on_the_file, sheets)) for sheets in (draft.past, draft.future))
    return replace(draft, saved=fresh, sheet=on_the_file(draft.sheet), past=past, future=future, records={})
