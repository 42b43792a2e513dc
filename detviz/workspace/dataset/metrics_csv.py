"""A dataset's metrics as one table for a spreadsheet."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from detviz.datasets.outputs import Output, write_output
from detviz.evaluation.class_table import ClassTable
from detviz.evaluation.errors import Errors
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.report import evaluate

Line = tuple[str, str, str, object]
_BACKGROUND = "(background)"


def as_text(name: str) -> str:
    """Spreadsheets take `=A1` for a formula and `007` for a number, but leave alone what follows an apostrophe."""
    plain = not name or name == _BACKGROUND or (name[0].isalpha() and name.lower() not in ("true", "false"))
    return name if plain else f"'{name}"


def write_metrics(
    out: Path, metrics: Metrics, confidence: float, cap: int | None = None, settings: dict[str, object] | None = None
) -> None:
    """`settings` are whatever else produced the metrics, such as the detector's name."""
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("section", "name", "figure", "value"))
    for line in _lines(metrics, confidence, cap, settings or {}):
        if not (isinstance(line[-1], float) and np.isnan(line[-1])):
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in line)
    write_output(
        out, Output.METRICS, content.getvalue().encode("utf-8-sig", "replace")
    )  # Excel knows UTF-8 by the mark


def _lines(metrics: Metrics, confidence: float, cap: int | None, settings: dict[str, object]) -> Iterator[Line]:
    matches, point = metrics.matches, metrics.curves.overall.at(confidence)
    names, protocol = matches.labels.class_names, matches.protocol.name
    report = evaluate(matches.labels, matches.results, protocol, max_detections=cap)
    used = {"protocol": protocol, "match IoU": matches.threshold, "confidence": confidence}
    if cap is not None:
        used["cap per class"] = cap
    for name, value in (settings | used | {"photos": len(matches.labels.images)}).items():
        yield "setting", "", name, value
    yield from (("note", "", "", note) for note in report.notes)
    yield "overall", "", "mAP at the match IoU", metrics.curves.mean_ap
    for name in ("objects", "hits", "false alarms", "misses", "precision", "recall", "F1"):
        yield "overall", "", name, getattr(point, name.lower().replace(" ", "_"))
    for name, stat in zip(report.stat_names, report.stats or (), strict=True):
        yield "coco", "", name, stat if stat >= 0 else np.nan

    table = ClassTable.of(metrics, confidence, report)
    for number in table.numbers.tolist():
        for name, column in table.columns.items():
            if name == "objects" or not table.left_out[number]:
                yield "class", names[number], name, column[number].item()

    errors = Errors(matches)
    for kind, count in errors.counts(confidence).items():
        yield "error", kind, "count", count
        yield "error", kind, "mAP cost", errors.costs[kind]
    counts, sides = errors.confusion(confidence).counts, (*names, _BACKGROUND)
    for true, predicted in np.argwhere(counts).tolist():
        yield "confusion", sides[true], sides[predicted], int(counts[true, predicted])
