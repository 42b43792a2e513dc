"""`detviz explain`."""

import json
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from detviz.cli.model import load_model
from detviz.cli.options import (
    AsIsOption,
    BoxFormatOption,
    ClassesOption,
    DeviceOption,
    FirstClassIdOption,
    InputSizeOption,
    LabelPixelsOption,
    NmsOption,
    PreferOption,
    PromptOption,
    TileOption,
)
from detviz.cli.terminal import print_notes, printable
from detviz.detectors import catalogue
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.reading import Reading
    from detviz.datasets.tables import Labels, Results
    from detviz.detectors.base import Detector
    from detviz.evaluation.scoring import Scoring
    from detviz.explain.case import Case
    from detviz.explain.causes import Cause
    from detviz.explain.remedies import Retrace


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
    model: Annotated[
        str | None, typer.Option(help=f"A name or a model's file. By default, {catalogue.DEFAULT}.")
    ] = None,
    detections: Annotated[Path | None, typer.Option(help="Explain a file of detections in place of a model.")] = None,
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
    first_class_id: FirstClassIdOption = None,
    as_is: AsIsOption = False,
    input_size: InputSizeOption = None,
    nms: NmsOption = None,
    tile: TileOption = None,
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
    if detections and (model or prompt):
        raise InputError("Give either --detections or --model.")
    if detections and (input_size or nms or tile):
        raise InputError("--input-size, --nms and --tile are for a model. A file of detections is explained as it is.")
    reading = Reading(
        box_format,
        classes=classes,
        label_pixels=label_pixels,
        prefer=preferred,
        first_class_id=first_class_id,
        as_is=as_is,
    )
    truth = _open(path, labels, reading, needs_photos=detections is None)

    from detviz.datasets.detections import read_detections
    from detviz.datasets.splits import one_split
    from detviz.evaluation.scoring import Scoring

    scoring = Scoring(protocol or truth.usual_protocol, iou, None)
    if detections:
        confidence = 0.5 if confidence is None else confidence
        truth, results = one_split(known := truth, read_detections(absolute(detections), truth, reading))
        print_notes([*truth.notes[len(known.notes) :], *results.notes])
        case_of = partial(_case_of_file, results, scoring)
    else:
        detector = load_model(model or catalogue.DEFAULT, device, truth, prompt, tile)
        confidence = detector.info.confidence if confidence is None else confidence
        if not detector.info.scores_are_margins and not 0 <= confidence <= 1:
            raise InputError(f"--confidence must be between 0 and 1 for {detector.info.title}, not {confidence:g}.")
        truth = truth.subset([number for number, image in enumerate(truth.images) if image.path])
        case_of = partial(_case_of_model, detector, input_size, nms or detector.info.defaults.nms, scoring)
    rows = _explain_all(truth, case_of, confidence, input_size)
    if as_json:
        typer.echo(json.dumps([_as_object(row) for row in rows]))
    else:
        _print(rows, f"confidence {confidence:g}, {scoring.protocol} matching at IoU {iou:g}")


def _open(path: Path, labels: Path | None, reading: "Reading", needs_photos: bool) -> "Labels":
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
    absent *= needs_photos
    if absent == len(dataset.labels.images):
        raise InputError(f"{path}: found none of the photos that its labels name.")
    print_notes([*dataset.labels.notes, *[f"Left out {absent:,} labelled photos that were not found."] * bool(absent)])
    return dataset.labels


def _case_of_file(
    results: "Results", scoring: "Scoring", objects: "Labels", image: int
) -> "tuple[Case, Retrace | None]":
    from detviz.explain.case import Case

    return Case.of_file(objects, results.subset([image]), scoring), None


def _case_of_model(
    detector: "Detector", input_size: int | None, nms: str, scoring: "Scoring", objects: "Labels", _: int
) -> "tuple[Case, Retrace | None]":
    from detviz.datasets.classes import match_classes
    from detviz.explain.case import Case

    photo, mapping = Path(objects.images[0].path or ""), match_classes(detector.info.class_names, objects.class_names)
    replay = detector.trace(photo, input_size).replay(nms=nms)
    return Case(objects, mapping, scoring, replay), cache(partial(detector.trace, photo))


def _explain_all(
    labels: "Labels",
    case_of: "Callable[[Labels, int], tuple[Case, Retrace | None]]",
    confidence: float,
    input_size: int | None,
) -> list[_Row]:
    from rich.console import Console
    from rich.progress import track

    from detviz.datasets.tables import Results
    from detviz.evaluation.matching import match
    from detviz.explain.audit import doubt_about, suspect_labels
    from detviz.explain.remedies import find_remedies
    from detviz.explain.trail import Trail

    rows, found, lacking = dict[int, _Row](), [], tuple[int, ...]()
    for image, entry in enumerate(track(labels.images, "Explaining", console=Console(stderr=True), transient=True)):
        if not len(objects := labels.subset([image])):
            continue
        case, retrace = case_of(objects, image)
        own = case.matches.results
        found.append((image, own.boxes, own.scores, own.classes))
        lacking = own.lacking_classes
        for index, row in enumerate(labels.rows_of(image).tolist()):
            trail = Trail(case, index, confidence)
            explanation = trail.explanation()
            remedies = "; or ".join(remedy.advice for remedy in find_remedies(trail, None, retrace, input_size))
            text = explanation.text + f" To find it, {remedies}." * bool(remedies)
            rows[row] = _Row(entry.name, trail.name, trail.box.tolist(), explanation.cause, explanation.title, text)
    # Only the whole run shows how far the detector can be believed against a label.
    results = Results.stack(found, lacking_classes=lacking)
    for row, doubt in doubt_about(suspect_labels(match(labels, results, labels.usual_protocol)))[0].items():
        if rows[row].cause.is_miss:
            rows[row] = rows[row]._replace(text=f"{rows[row].text} {doubt}")
    return list(rows.values())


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
