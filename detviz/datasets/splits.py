"""Which photos are for training and which are held out, as the dataset itself says."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from detviz.datasets.data_yaml import DataYaml, Split, listed_photos, read_data_yaml
from detviz.datasets.files import list_folder, tolerating
from detviz.datasets.names import USUAL_YAMLS, dataset_folders, file_of, is_yaml, names_files_in
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import stem_of
from detviz.datasets.photos import LABEL_FOLDERS, PHOTO_FOLDERS
from detviz.datasets.split_names import ALL, is_split_name, role_of, split_named_in
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError


def with_splits_by_name(labels: Labels, root: Path | None, is_per_photo: bool) -> Labels:
    """For one source that states no splits: those that the names of its file and folders tell."""

    @cache
    def of_folder(folder: Path) -> str | None:
        below = folder.relative_to(root).parts[::-1] if root and folder.is_relative_to(root) else ()
        own = folder.parts[:-3:-1] if folder.name.lower() in (*PHOTO_FOLDERS, *LABEL_FOLDERS) else folder.parts[-1:]
        # Above the folder that was opened, a name such as my-test-data is no split.
        exact = next((part.lower() for part in (*own, *below) if is_split_name(part)), None)
        return exact or next(filter(None, map(split_named_in, below)), None)

    if labels.splits or not labels.images or (file := labels.images[0].label_file) is None:
        return labels
    of_files = None if file.is_copy else of_folder(file.path.parent)
    is_own_name = is_per_photo or (len(labels.images) == 1 and stem_of(labels.images[0].name) == file.path.stem)
    of_name = of_files if is_per_photo else None if is_own_name else split_named_in(file.path.stem)
    if of_name and not file.is_copy:
        return replace(labels, splits={of_name: np.arange(len(labels.images))})
    members: dict[str, list[int]] = {}
    for number, image in enumerate(labels.images):
        folder = image.path.parent if image.path else "/" in image.name and Path(image.name).parent
        if name := (folder and of_folder(folder)) or of_name or of_files:
            members.setdefault(name, []).append(number)
    return replace(labels, splits={name: np.array(images) for name, images in members.items()})


def governing_datasets(labels: Labels, opened: Sequence[DataYaml]) -> tuple[list[DataYaml], str]:
    """The data.yaml files and lists that state the splits of YOLO labels, and any doubt about them."""
    files = {
        (file.path.parent, file_of(file.classes))
        for image in labels.images
        if (file := image.label_file) and file.format == "YOLO"
    }
    datasets, doubt = {dataset.path: dataset for dataset in opened}, ""
    for path in sorted({names for _, names in files if names and is_yaml(names)} - datasets.keys()):
        datasets[path] = own = read_data_yaml(path, [])
        others = [] if path.stem.lower() in USUAL_YAMLS else [f for f in names_files_in(path.parent) if is_yaml(f)]
        if differing := [
            other.name for other in others if other != path and read_data_yaml(other, []).splits != own.splits
        ]:
            doubt = f"{path.name} and {listed(differing)} split it differently"
            datasets[path] = replace(own, splits={})
    if doubt or any(dataset.splits for dataset in datasets.values()):
        return list(datasets.values()), doubt
    # Darknet, CVAT and Ultralytics' autosplit leave lists such as train.txt.
    homes = dict.fromkeys(
        home for folder, _ in sorted(files, key=str) for home in (*dataset_folders(folder), folder.parent)
    )
    return [*datasets.values(), *filter(None, map(_lists_in, homes))], doubt


def _lists_in(folder: Path) -> DataYaml | None:
    splits: dict[str, Split] = {}
    with tolerating([]):
        for file in list_folder(folder)[0]:
            stem = file.stem.lower().removeprefix("autosplit_")
            if file.suffix.lower() == ".txt" and is_split_name(stem) and (photos := listed_photos(file)):
                splits.setdefault(stem, Split()).photos += photos
    return DataYaml(folder, splits, [], []) if splits else None


def with_stated_splits(labels: Labels, datasets: Iterable[DataYaml]) -> Labels:
    """What a dataset states outranks the names of its folders, which count only for splits that it leaves out."""
    stated: dict[str, set[int]] = {}
    absent = [(n, file.path) for n, image in enumerate(labels.images) if not image.path and (file := image.label_file)]
    for dataset in datasets:
        for name, split in dataset.splits.items():
            members = {labels.image_of[photo] for photo in split.photos if photo in labels.image_of}
            files, folders = set(split.label_files), set(split.label_folders)
            members |= {number for number, file in absent if file in files or not folders.isdisjoint(file.parents)}
            if members:
                stated.setdefault(name, set()).update(members)
    if not stated:
        return labels
    taken, roles = list(set().union(*stated.values())), set(map(role_of, stated))
    others = {name: np.setdiff1d(images, taken) for name, images in labels.splits.items() if role_of(name) not in roles}
    splits = {name: np.array(sorted(members)) for name, members in stated.items()}
    return replace(labels, splits=splits | {name: images for name, images in others.items() if len(images)})


def one_split(labels: Labels, results: Results) -> tuple[Labels, Results]:
    """Only the split that holds every detection, if one does: it is not to blame for the others' objects."""
    split = labels.split_holding(results.image_index)
    if split and len(members := labels.split_images(split)) < len(labels.images):
        share = f"{len(members):,} of {len(labels.images):,} images"
        note = f"Scored only the split {split}, where all the detections lie: {share}."
        return labels.split(split).noting(note), results.subset(members)
    return labels, results


def training_split(labels: Labels, split: str | None) -> Labels:
    """The named split. By default the dataset's training split, so that its others stay fit for scoring."""
    if split is not None:
        part = labels.split(split)
        return part.noting(f"Training on the split {split}: {len(part.images):,} of {len(labels.images):,} photos.")
    if labels.split_doubt:
        raise InputError(f"{labels.source}: {labels.split_doubt}. Give the one that applies as --labels.")
    by_role: dict[str | None, list[str]] = {}
    for name in labels.splits:
        by_role.setdefault(role_of(name), []).append(name)
    # With no test split, val is all that is held out.
    uses_val = "trainval" in by_role and ("test" in by_role or "train" not in by_role)
    names = by_role.get("trainval" if uses_val else "train", [])
    if not names:
        return _without_a_training_split(labels)
    held_out = [*by_role.get("test", []), *([] if uses_val else by_role.get("val", []))]
    members = np.unique(np.concatenate([labels.splits[name] for name in names]))
    kept = np.setdiff1d(members, np.concatenate([members[:0], *(labels.splits[name] for name in held_out)]))
    notes = []
    if not len(kept):
        kept = members
        notes.append(f"The dataset holds nothing out: {listed(held_out)} has all the training photos.")
    elif len(kept) < len(members):
        notes.append(f"Left out {counted(len(members) - len(kept), 'photo')} that {listed(held_out)} has too.")
    share = f"{len(kept):,} of {len(labels.images):,} photos"
    return labels.subset(kept).noting(f"Training on the split {listed(names)}: {share}.", *notes)


def _without_a_training_split(labels: Labels) -> Labels:
    named = {role_of(part) for part in labels.source.parts[-2:]} if labels.source else set()
    is_one_whole = len(labels.splits) == 1 and len(next(iter(labels.splits.values()))) == len(labels.images)
    # Whoever names valid/labels or instances_val.json has asked for it.
    if not labels.splits or (is_one_whole and role_of(next(iter(labels.splits))) in named):
        return labels
    raise InputError(
        f"{labels.source}: has no training split, only {listed(labels.splits)}, which may be held out for scoring. "
        f"Name the one to learn from with --split, or give --split {ALL}."
    )
