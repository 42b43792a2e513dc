"""`detviz eval`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from detviz.cli.detect import detect_images
from detviz.cli.model import assumed_values, assumption_notes, load_model
from detviz.cli.options import (
    BoxFormatOption,
    ClassesOption,
    DeviceOption,
    LabelPixelsOption,
    PreferOption,
    PromptOption,
)
from detviz.cli.terminal import print_notes, printable
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.reading import Reading
    from detviz.datasets.tables import Labels, Results
    from detviz.detectors.base import Detector
    from detviz.evaluation.report import Report


def evaluate(
    labels: Annotated[Path, typer.Option(help="A label file, a folder of them, a data.yaml or a dataset's root.")],
    detections: Annotated[Path | None, typer.Option(help="A file of detections, or a folder of them.")] = None,
    model: Annotated[str | None, typer.Option(help="Run this model in place of reading detections.")] = None,
    images: Annotated[Path | None, typer.Option(help="The photos, if they are not in the usual places.")] = None,
    protocol: Annotated[Literal["coco", "voc", "voc07"], typer.Option(help="Whose rules to score by.")] = "coco",
    iou: Annotated[float | None, typer.Option(help="Match at this one IoU. By default, the protocol's.")] = None,
    split: Annotated[str | None, typer.Option(help="Score only this split of the dataset, such as val.")] = None,
    max_detections: Annotated[
        int | None, typer.Option(help="The cap for each image and class. COCO's is 100; VOC has none.")
    ] = None,
    box_format: BoxFormatOption = None,
    detection_box_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The detections' own, if --box-format is for the labels.")
    ] = None,
    classes: ClassesOption = None,
    first_class_id: Annotated[
        int | None, typer.Option(help="The number that the detections give to the first class.")
    ] = None,
    image_ids: Annotated[
        Literal["labels", "names", "from-0", "from-1"] | None,
        typer.Option(help="Whether an image_id is the labels' id, the number in a photo's name, or a count."),
    ] = None,
    label_pixels: LabelPixelsOption = None,
    detection_pixels: Annotated[
        Literal["upright", "stored"] | None, typer.Option(help="The same for the detections.")
    ] = None,
    prefer: PreferOption = None,
    as_is: Annotated[
        bool, typer.Option("--as-is", help="Score the files as they are, even if another reading scores far higher.")
    ] = False,
    prompt: PromptOption = None,
    device: DeviceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score detections, or a model, against labels."""
    from detviz.datasets.detections import read_detections
    from detviz.datasets.files import absolute
    from detviz.datasets.label_files import read_labels
    from detviz.datasets.photos import given_photos
    from detviz.datasets.reading import Reading
    from detviz.datasets.splits import one_split
    from detviz.evaluation.protocols import check_settings

    if (detections is None) == (model is None):
        raise InputError("Give either --detections or --model.")
    if prompt is not None and model is None:
        raise InputError("--prompt is for a --model that takes words.")
    check_settings(protocol, iou, max_detections)
    reading = Reading(
        box_format,
        detection_box_format=detection_box_format,
        classes=classes,
        label_pixels=label_pixels,
        detection_pixels=detection_pixels,
        prefer=tuple(map(absolute, prefer or ())),
        first_class_id=first_class_id,
        image_ids=image_ids,
        split=split,
        as_is=as_is,
    )
    whole, detector = read_labels(absolute(labels), given_photos(images), reading), None
    truth = whole if split is None else whole.split(split)
    if split is not None:
        truth = truth.noting(f"Scored only the split {split}: {len(truth.images):,} of {len(whole.images):,} images.")
    if detections is not None:
        # Against all the labels, to notice if they are of another split than the one that was named.
        results = read_detections(absolute(detections), whole, reading)
        results = results if split is None else results.subset(whole.split_images(split))
    else:
        truth = _with_photos(truth)
        detector = load_model(str(model), device, truth, prompt)
        results = _run_model(truth, detector, reading)
    if len(truth.splits) > 1 and truth.split_holding(results.image_index) is None:
        truth = truth.noting(f"Scored the splits {', '.join(truth.splits)} together. Choose one with --split.")
    if detector is None:
        truth, results = one_split(truth, results)
    else:  # a model that finds nothing on one split has still been run on it
        truth = replace(truth, splits={})

    from detviz.evaluation import report  # Numba is slow to import, and bad input should not wait for it

    figures = report.evaluate(truth, results, protocol, iou, max_detections)
    # The window scores VOC labels by VOC's rules, so its figure is given too.
    wants_voc = protocol == "coco" and truth.usual_protocol == "voc" and not (truth.difficult | truth.crowd).all()
    voc = report.evaluate(truth, results, "voc", iou, max_detections) if wants_voc else None
    notes = [*truth.notes, *results.notes, *figures.notes]
    print_notes(notes)
    if as_json:
        shown = _as_object(figures) | ({"voc": _as_object(voc)} if voc else {})
        if detector and (assumed := assumed_values(detector)):
            shown["assumptions"], notes = assumed, [*assumption_notes(detector, str(model)), *notes]
        typer.echo(json.dumps(shown | {"notes": notes}))
    else:
        _print_tables(figures, truth, results)
        for each in filter(None, (voc, figures)):
            ious = " to ".join(f"{iou:g}" for iou in sorted({each.thresholds[0], each.thresholds[-1]}))
            typer.echo(f"mAP {each.mean_ap:.4f} ({each.protocol}, IoU {ious})")


def _as_object(report: "Report") -> dict[str, object]:
    fields = asdict(report)
    wanted = ("per_class", "stats", "protocol", "thresholds", "left_out")
    return {"mAP": report.mean_ap} | {name: fields[name] for name in wanted if fields[name] is not None}


def _with_photos(labels: "Labels") -> "Labels":
    """The images that a model can be run on. Each is checked, so that a bad file stops the run at its start."""
    from detviz.datasets.images import read_header
    from detviz.datasets.notes import counted

    found = [number for number, image in enumerate(labels.images) if image.path and read_header(image.path)]
    if not found:
        raise InputError(f"{labels.source}: found none of its photos. Give their folder with --images.")
    absent = len(labels.images) - len(found)
    return labels.subset(found).noting(f"Left out {counted(absent, 'labelled photo')} not found.") if absent else labels


def _run_model(labels: "Labels", detector: "Detector", reading: "Reading") -> "Results":
    """Through the very table that `detect` writes, so that the two ways give one result."""
    from detviz.datasets.coco_writer import as_if_saved
    from detviz.datasets.detections import match_detections

    photos = [image.path for image in labels.images if image.path]
    return match_detections(as_if_saved(photos, *detect_images(photos, detector)), labels, replace(reading, split=None))


def _print_tables(report: "Report", labels: "Labels", results: "Results") -> None:
    import numpy as np
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    def table(first: str, *numbers: str) -> Table:
        return Table(Column(first, overflow="fold"), *(Column(n, justify="right") for n in numbers), box=SIMPLE_HEAD)

    console = Console(markup=False, emoji=False, highlight=False)
    by_class = table("Class", "Objects", "Detections", "AP")
    counts = (np.bincount(rows.classes, minlength=len(labels.class_names)) for rows in (labels, results))
    for name, objects, found in zip(labels.class_names, *counts, strict=True):
        if name in report.per_class:
            by_class.add_row(printable(name), f"{objects:,}", f"{found:,}", f"{report.per_class[name]:.4f}")
    console.print(by_class)
    if report.stats:
        summary = table("Figure", "Value")
        for name, value in zip(report.stat_names, report.stats, strict=True):
            summary.add_row(name, f"{value:.4f}" if value >= 0 else "none")
        console.print(summary)
