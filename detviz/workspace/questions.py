"""What the user is asked where dropped files do not tell how to open them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detviz.datasets.changes import counterparts
from detviz.datasets.marks import sheet_of
from detviz.datasets.notes import counted, listed
from detviz.datasets.photo_names import distinct_endings
from detviz.datasets.reading import Alternative, Ambiguous
from detviz.datasets.tables import Labels, Results
from detviz.errors import InputError
from detviz.ops.boxes import iou_matrix
from detviz.workspace.open_dataset import Photo
from detviz.workspace.request import DetectionsFile, Request

_MOST_BOXES = 8  # that a preview shows clearly
_MOST_ANSWERS = 4


@dataclass(frozen=True, eq=False)
class Preview:
    photo: Photo
    boxes: np.ndarray
    names: list[str]
    objects: np.ndarray | None
    """The labelled boxes, where `boxes` are detections."""
    shared: np.ndarray | None = None
    """Where two sources label the photo: the boxes that both have. `boxes` are then the others."""


@dataclass(frozen=True, eq=False)
class Answer:
    title: str
    request: Request | None
    """Open it to give this answer. None where the files cannot be read this way, and `detail` says why."""
    detail: str = ""
    preview: Preview | None = None


@dataclass(frozen=True, eq=False)
class Question:
    title: str
    text: str
    problem: str
    """For where nobody is there to ask."""
    declined: str
    answers: list[Answer]
    chosen: int | None = None
    """The answer that holds meanwhile."""

    def __str__(self) -> str:
        return self.problem


def ask_how_to_read(
    error: Ambiguous,
    subject: str,
    read: Callable[[Alternative], tuple[Labels, Results | None]],
    answer: Callable[[Alternative], Request],
) -> Question:
    """Read the files in each possible way, and draw them all on the same photo where they have it."""
    answers, shown = [], error.photo
    for choice in [*error.choices[:-1][: _MOST_ANSWERS - 1], error.choices[-1]]:
        try:
            labels, results = read(choice)
        except Ambiguous:
            answers.append(Answer(choice.title, answer(choice), "Another question follows."))
            continue
        except InputError as fault:
            answers.append(Answer(choice.title, None, str(fault)))
            continue
        image, photo = _clearest_photo(labels, (labels if results is None else results).image_index, shown)
        shown = shown or photo.entry.path
        preview = (
            _differences(photo, labels, error.samples) if error.samples else _preview(image, photo, labels, results)
        )
        answers.append(Answer(choice.title, answer(choice), _matched(preview), preview))
    cause = error.cause if error.samples else f"{error.path.name if error.path else 'The detections'}: {error.cause}"
    advice = "Choose the one to work with." if error.samples else "Choose the one that fits the objects."
    text = f"{cause} {advice}"
    declined = f"{error.path}: its {subject} were not opened. Drop them again to choose how to read them."
    return Question(error.question, text, str(error), declined, answers)


def ask_which_detections(files: Sequence[DetectionsFile], shown: DetectionsFile | None) -> Question:
    titles = titles_of(files)
    answers = [Answer(title, file.request) for title, file in zip(titles, files, strict=True)]
    chosen = next((number for number, file in enumerate(files) if shown and file.path == shown.path), None)
    text = f"These files hold {len(files)} sets of detections. Labels › Detections switches between them later."
    problem = f"There are several sets of detections: {listed(titles)}."
    return Question("Which detections?", text, problem, f"{problem} Choose one in the Labels menu.", answers, chosen)


def titles_of(files: Sequence[DetectionsFile]) -> list[str]:
    return distinct_endings([file.path for file in files])


def _clearest_photo(labels: Labels, image_index: np.ndarray, wanted: Path | None) -> tuple[int, Photo]:
    """The one that is wanted if it has boxes. Else one that is there, with several boxes but no crowd of them."""
    counts = np.bincount(image_index, minlength=len(labels.images))
    present = np.array([image.path is not None for image in labels.images])
    is_other = np.arange(len(counts)) != labels.image_of.get(wanted, -1)
    for image in np.lexsort((np.abs(counts - _MOST_BOXES // 2), ~present, is_other, counts == 0))[:3].tolist():
        try:
            return image, Photo.read(labels.images[image])
        except InputError:  # reported when the labels open
            continue
    return image, Photo.blank(labels.images[image])


def _preview(image: int, photo: Photo, labels: Labels, results: Results | None) -> Preview:
    if results is None:
        rows = labels.rows_of(image)[:_MOST_BOXES]
        return Preview(photo, labels.boxes[rows], [labels.class_names[n] for n in labels.classes[rows]], None)
    found = results.take(results.rows_of(image))
    found = found.take(np.argsort(-found.scores, kind="stable")[:_MOST_BOXES])
    names = [f"{labels.class_names[n]} {score:.2f}" for n, score in zip(found.classes, found.scores, strict=True)]
    return Preview(photo, found.boxes, names, labels.boxes[labels.rows_of(image)])


def _differences(photo: Photo, own: Labels, samples: Sequence[Labels]) -> Preview:
    """Each table holds the one photo."""
    found = [counterparts(sheet_of(own, 0), sheet_of(sample, 0)) for sample in samples]
    is_shared = np.array([all(marks) for marks in zip(*found, strict=True)], bool)
    names = [own.class_names[number] for number in own.classes[~is_shared]]
    return Preview(photo, own.boxes[~is_shared], names, None, own.boxes[is_shared])


def _matched(preview: Preview) -> str:
    entry = preview.photo.entry
    if preview.shared is not None:
        total, own = len(preview.boxes) + len(preview.shared), len(preview.boxes)
        return f"{counted(total, 'box')} on {entry.name}" + (f", of which {own:,} only here." if own else ".")
    text = f"{counted(len(preview.boxes), 'box')} on {entry.name}{'' if entry.path else ', whose photo is absent'}."
    if preview.objects is not None and len(preview.objects) and len(preview.boxes):
        text += (
            f" Mean IoU with the nearest label: {iou_matrix(preview.boxes, preview.objects).max(axis=1).mean():.2f}."
        )
    return text
