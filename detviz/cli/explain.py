"""`detviz explain`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from detviz.cli.model import load_model
from detviz.cli.options import (
    BoxFormatOption,
    ClassesOption,
    DeviceOption,
    LabelPixelsOption,
    ModelOption,
    PreferOption,
    PromptOption,
)
from detviz.cli.terminal import print_notes, printable
from detviz.detectors import catalogue
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.reading import Reading
    from detviz.detectors.base import Detector
    from detviz.evaluation.scoring import Scoring
    from detviz.explain.causes import Cause
    from detviz.workspace.open_dataset import Dataset


class _Row(NamedTuple):
    """One labelled box. It holds no array, since a slice of one would keep the photo's results in memory."""

    image: str
    name: str
    box: list[float]
    cause: "Cause"
    title: str
    text: str


def explain(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A photo, a folder or a dataset's root.")],
    labels: Annotated[Path | None, typer.Option(help="The photos' labels, if they are not beside them.")] = None,
    model: ModelOption = catalogue.DEFAULT,
    confidence: Annotated[float | None, typer.Option(help="The operating point. By default, the model's own.")] = None,
    protocol: Annotated[
        Literal["coco", "voc", "voc07"] | None,
        typer.Option(help="Whose rules to match by. By default voc for VOC labels, and otherwise coco."),
    ] = None,
    iou: Annotated[float, typer.Option(help="The overlap that makes a hit.")] = 0.5,
    box_format: BoxFormatOption = None,
    classes: ClassesOption = None,
    label_pixels: LabelPixelsOption = None,
    prefer: PreferOption = None,
    prompt: PromptOption = None,
    device: DeviceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list, one object for each labelled box.")] = False,
) -> None:
    """Say why each labelled object was missed, and which setting would bring it back."""
    import math

    from detviz.datasets.files import absolute
    from detviz.datasets.reading import Reading
    from detviz.evaluation.protocols import check_settings

    check_settings(protocol or "coco", iou, None)
    if confidence is not None and math.isnan(confidence):
        raise InputError("--confidence must be a number.")
    preferred = tuple(map(absolute, prefer or ()))
    dataset = _open(path, labels, Reading(box_format, classes=classes, label_pixels=label_pixels, prefer=preferred))
    assert dataset.labels is not None

    from detviz.evaluation.scoring import Scoring

    detector = load_model(model, device, dataset.labels, prompt)
    confidence = detector.info.confidence if confidence is None else confidence
    if not detector.info.scores_are_margins and not 0 <= confidence <= 1:
        raise InputError(f"--confidence must be between 0 and 1 for {detector.info.title}, not {confidence:g}.")
    scoring = Scoring(protocol or dataset.labels.usual_protocol, iou, None)
    rows = list(_explain_all(dataset, detector, scoring, confidence))
    if as_json:
        typer.echo(json.dumps([_as_object(row) for row in rows]))
    else:
        _print(rows, f"confidence {confidence:g}, {scoring.protocol} matching at IoU {iou:g}")


def _open(path: Path, labels: Path | None, reading: "Reading") -> "Dataset":
    """As the window would, but whatever it would skip is an error here."""
    from detviz.workspace.open_dataset import Dataset
    from detviz.workspace.opening import Request, open_into

    for each in (path, labels):
        if each is not None and not each.exists():
            raise InputError(f"{each}: No such file or directory.")
    opened = open_into(Dataset(), Request([path], labels, reading=reading), lambda _: None)
    if opened.question or opened.problems:
        raise InputError(str(opened.question or opened.problems[0]))
    dataset = opened.dataset
    if dataset.labels is None:
        raise InputError(f"{path}: found no labels for it. Give them with --labels.")
    absent = sum(entry.path is None for entry in dataset.labels.images)
    if absent == len(dataset.labels.images):
        raise InputError(f"{path}: found none of the photos that its labels name.")
    print_notes([*dataset.labels.notes, *[f"Left out {absent:,} labelled photos that were not found."] * bool(absent)])
    return dataset


def _explain_all(dataset: "Dataset", detector: "Detector", scoring: "Scoring", confidence: float) -> Iterator[_Row]:
    from functools import cache, partial

    from rich.console import Console
    from rich.progress import track

    from detviz.datasets.classes import match_classes
    from detviz.explain.case import Case
    from detviz.explain.remedies import find_remedies
    from detviz.explain.trail import Trail

    assert dataset.labels is not None
    mapping = match_classes(detector.info.class_names, dataset.labels.class_names)
    for image, entry in enumerate(
        track(dataset.labels.images, "Explaining", console=Console(stderr=True), transient=True)
    ):
        if entry.path is None or not len(objects := dataset.labels.subset([image])):
            continue
        case = Case(objects, mapping, scoring, detector.trace(entry.path).replay())
        retrace = cache(partial(detector.trace, entry.path))
        for index in range(len(objects)):
            trail = Trail(case, index, confidence)
            explanation = trail.explanation()
            remedies = "; or ".join(remedy.advice for remedy in find_remedies(trail, retrace=retrace))
            text = explanation.text + f" To find it, {remedies}." * bool(remedies)
            yield _Row(entry.name, trail.name, trail.box.tolist(), explanation.cause, explanation.title, text)


def _as_object(row: _Row) -> dict[str, Any]:
    found = row.cause.slug == "found"
    cause = None if found else row.cause.slug
    return {"image": row.image, "class": row.name, "box": row.box, "found": found, "cause": cause, "text": row.text}


def _print(rows: list[_Row], rules: str) -> None:
    misses = [row for row in rows if row.cause.is_miss]
    for row in misses:
        box = ", ".join(f"{side:.0f}" for side in row.box)
        typer.echo(printable(f"{row.image}: {row.name} at ({box}): {row.title}"))
        typer.echo(f"    {printable(row.text)}")
    titles = Counter(row.title for row in sorted(rows, key=lambda row: row.cause))
    typer.echo("\n" * bool(misses) + f"{len(misses):,} of {len(rows):,} labelled objects missed ({rules})")
    for title, count in titles.items():
        typer.echo(f"{count:>8,}  {title}")
