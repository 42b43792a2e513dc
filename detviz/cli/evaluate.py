"""`detviz eval`."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detviz.cli.detect import detect_images
from detviz.cli.inputs import (
    DetectionsOption,
    Inputs,
    LabelsOption,
    ModelInsteadOption,
    check_map,
    check_one_source,
    taking_inputs,
    with_photos,
)
from detviz.cli.model import assumed_values, assumption_notes, load_model
from detviz.cli.terminal import print_notes, print_table
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.tables import Labels, Results
    from detviz.detectors.base import Detector
    from detviz.evaluation.report import Report


@taking_inputs
def evaluate(
    inputs: Inputs,
    labels: LabelsOption,
    detections: DetectionsOption = None,
    model: ModelInsteadOption = None,
    confidence: Annotated[
        float | None, typer.Option(help="Also give precision, recall and the kinds of error at this operating point.")
    ] = None,
    fail_under: Annotated[
        float | None, typer.Option(metavar="MAP", help="Exit with 1 if the mAP is lower than this (0 to 1).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score detections, or a model, against labels."""
    from detviz.datasets.splits import one_split

    check_one_source(detections, model, inputs)
    check_map("--fail-under", fail_under)
    if confidence is not None and not abs(confidence) < float("inf"):
        raise InputError("--confidence must be a number.")
    whole, rules, detector = inputs.labels(labels), inputs.rules(), None
    truth = inputs.chosen(whole)
    if detections is not None:
        results = inputs.detections(detections, whole)
    else:
        truth, _ = with_photos(truth)
        detector = load_model(str(model), inputs.device, truth, inputs.prompt, inputs.tile)
        results = _run_model(truth, detector, inputs)
    if len(truth.splits) > 1 and truth.split_holding(results.image_index) is None:
        truth = truth.noting(f"Scored the splits {', '.join(truth.splits)} together. Choose one with --split.")
    if detector is None:
        truth, results = one_split(truth, results)
    else:  # a model that finds nothing on one split has still been run on it
        truth = replace(truth, splits={})

    from detviz.evaluation import report  # Numba is slow to import, and bad input should not wait for it

    figures = report.evaluate(truth, results, *rules.arguments)
    # The window scores VOC labels by VOC's rules, so its figure is given too.
    wants_voc = (
        not rules.protocol.is_voc and truth.usual_protocol == "voc" and not (truth.difficult | truth.crowd).all()
    )
    voc = report.evaluate(truth, results, "voc", *rules.arguments[1:]) if wants_voc else None
    point = {} if confidence is None else _operating_point(figures, confidence)
    notes = [*truth.notes, *results.notes, *figures.notes]
    print_notes(notes)
    if as_json:
        shown = _as_object(figures) | point | ({"voc": _as_object(voc)} if voc else {})
        if detector and (assumed := assumed_values(detector)):
            shown["assumptions"], notes = assumed, [*assumption_notes(detector, str(model)), *notes]
        typer.echo(json.dumps(shown | {"notes": notes}))
    else:
        _print_tables(figures, truth, results, point)
        for each in filter(None, (voc, figures)):
            typer.echo(f"mAP {each.mean_ap:.4f} ({each.rules})")
    if fail_under is not None and figures.mean_ap < fail_under:
        typer.echo(f"Failed: the mAP of {figures.mean_ap:.4f} is under {fail_under:g}.", err=True)
        raise typer.Exit(1)


def _as_object(report: "Report") -> dict[str, object]:
    wanted = ("per_class", "stats", "protocol", "thresholds", "left_out")
    return {"mAP": report.mean_ap} | {name: value for name in wanted if (value := getattr(report, name)) is not None}


def _operating_point(report: "Report", confidence: float) -> dict[str, Any]:
    from detviz.evaluation.curves import Curves
    from detviz.evaluation.errors import Errors

    point = Curves(report.matches).overall.at(confidence)
    shares = {"confidence": confidence, "precision": point.precision, "recall": point.recall, "f1": point.f1}
    counts = {"true_positives": point.hits, "false_positives": point.false_alarms, "false_negatives": point.misses}
    return shares | counts | {"errors": Errors(report.matches).counts(confidence)}


def _run_model(labels: "Labels", detector: "Detector", inputs: Inputs) -> "Results":
    """Through the very table that `detect` writes, so that the two ways give one result."""
    from detviz.datasets.coco_writer import as_if_saved
    from detviz.datasets.detections import match_detections

    photos = [image.path for image in labels.images if image.path]
    found = detect_images(photos, detector, inputs.input_size, nms=inputs.nms)
    return match_detections(as_if_saved(photos, *found), labels, replace(inputs.reading, split=None))


def _print_tables(report: "Report", labels: "Labels", results: "Results", point: dict[str, Any]) -> None:
    import numpy as np

    from detviz.evaluation.errors import KINDS

    ignored = labels.crowd | (labels.difficult & report.rules.protocol.is_voc)
    counts = (
        np.bincount(each, minlength=len(labels.class_names)) for each in (labels.classes[~ignored], results.classes)
    )
    classes = [each for each in zip(labels.class_names, *counts, strict=True) if each[0] in report.per_class]
    rows = [(name, f"{objects:,}", f"{found:,}", f"{report.per_class[name]:.4f}") for name, objects, found in classes]
    print_table(("Class", "Objects", "Detections", "AP"), rows)
    if report.stats:
        stats = zip(report.stat_names, report.stats, strict=True)
        print_table(("Figure", "Value"), [(name, f"{value:.4f}" if value >= 0 else "none") for name, value in stats])
    if point:
        print_table(("Error", "Count"), [(f"{kind}: {KINDS[kind]}", f"{n:,}") for kind, n in point["errors"].items()])
        typer.echo(
            "At confidence {confidence:g} and IoU {iou:g}: precision {precision:.4f}, recall {recall:.4f}, F1 {f1:.4f} "
            "(TP {true_positives:,}, FP {false_positives:,}, FN {false_negatives:,})".format(
                iou=report.thresholds[0], **point
            )
        )
