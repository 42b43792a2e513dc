"""Making the journal's edits again, on photos that have just been opened."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from detviz.datasets.changes import merged
from detviz.datasets.files import tolerating
from detviz.datasets.images import image_size
from detviz.datasets.notes import counted, listed
from detviz.errors import InputError
from detviz.workspace.labelling.journal import Journal, Records, edits_in, in_order
from detviz.workspace.labelling.moves import fingerprint_of
from detviz.workspace.open_dataset import Dataset, Draft

RESTORED = "Restored unsaved edits"


def restore(
    dataset: Dataset,
    photos: Sequence[Path],
    earlier: Mapping[Path, Draft],
    journal: Journal,
    problems: list[InputError],
) -> tuple[Dataset, list[str]]:
    """`earlier` are the drafts that the photos had before their labels were replaced. Also gives the notes to show."""
    found = journal.read(photos, problems)
    drafts, classes, waiting = {}, dict[str, None](), dict[str, list[str]]()
    for photo in photos if found or earlier else ():
        records = found.get(photo, {}) | journal.unsettled(earlier[photo].records if photo in earlier else {})
        if records and (wanted := _labels_wanted(dataset, photo, records)):
            waiting.setdefault(wanted, []).append(photo.name)
        elif records:
            with tolerating(problems):
                draft = _draft(dataset, photo, records)
                file = dataset.label_file(photo)
                if draft.unsaved:
                    drafts[photo] = draft
                    classes |= dict.fromkeys(name for record in in_order(records) for name in record.classes)
                elif file and all(record.label_file == file.path.name for record in draft.records.values()):
                    journal.forget(draft.records)  # they were saved, just before a crash
    notes = [f"Unsaved edits to {listed(names)} wait for {wanted}." for wanted, names in waiting.items()]
    # A photo whose edits have followed it is no longer where it was.
    taken = {name for draft in drafts.values() for name in draft.records}
    if left := {photo for photo, draft in dataset.drafts.items() if not taken.isdisjoint(draft.records)}:
        dataset = dataset.without(left)
    if not drafts:
        return dataset, notes
    note = (
        f"{RESTORED} to the labels of {counted(len(drafts), 'photo')}: {listed(photo.name for photo in drafts)}. "
        "The Labels menu saves or discards them."
    )
    return dataset.with_drafts(drafts, list(classes)), [note, *notes]


def _labels_wanted(dataset: Dataset, photo: Path, records: Records) -> str | None:
    """What to open, if the edits were made to labels that the photo is not open with."""
    record = in_order(records)[0]
    if dataset.labels is None or photo not in dataset.image_of:
        return f"the labels that they were made to, in {record.label_file}" if record.label_file else None
    if record.turned not in (None, dataset.labels.images[dataset.image_of[photo]].turned):
        return f"the labels to be read on the {'upright' if record.turned == 1 else 'stored'} pixels (Labels menu)"
    return None


def _draft(dataset: Dataset, photo: Path, records: Records) -> Draft:
    size, saved = image_size(photo), dataset.sheet(photo)
    fitting = {name: record for name, record in records.items() if record.size == size}
    if not fitting:
        width, height = next(iter(records.values())).size
        raise InputError(f"{photo}: unsaved edits were not restored, as they were made when it was {width}×{height}.")
    sheet = merged(*edits_in(fitting, saved), saved or ())
    # Deletions alone do not make a photo without labels into one without objects.
    is_void = saved is None and not sheet and all(record.removed for record in fitting.values())
    return Draft(size, fingerprint_of(photo), saved, None if is_void else sheet, past=(saved,), records=fitting)
