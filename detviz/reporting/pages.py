"""Filling the templates in resources/report. A page holds no absolute path, runs no script and fetches nothing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from detviz.datasets.files import PathLike
from detviz.datasets.notes import counted
from detviz.datasets.outputs import Output, write_output
from detviz.datasets.tables import Labels, Results
from detviz.evaluation.bootstrap import FEWEST_OBJECTS
from detviz.evaluation.comparison import Comparison, points_between
from detviz.evaluation.curves import Curves
from detviz.evaluation.errors import KINDS, Errors
from detviz.explain.advice import TOO_FEW_PHOTOS
from detviz.explain.audit import FLATTERS, LIKELY, TITLES, Suspect, doubt_about
from detviz.explain.findings import Findings
from detviz.explain.mistakes import box_caption, place_text
from detviz.explain.two_trails import TwoTrails
from detviz.paths import RESOURCES
from detviz.reporting.pictures import ReportCrop, curve_plot, polyline

_IN_A_GALLERY, _IN_A_ROW = 24, 6
_SLICES_WITH_CROPS, _MOST_LISTED = 3, 5000
_ABSOLUTE_FOLDERS = re.compile(r"(?<![^\s(\"'“=])(?:[A-Za-z]:)?[\\/]+(?:[^\\/\s]+[\\/]+)+")


def write_report(path: PathLike, findings: Findings, force: bool = False) -> None:
    """Write what `advise` found as one web page."""
    labels, run, matches = findings.labels, findings.run, findings.matches
    curves, errors, causes = Curves(matches), Errors(matches), run.causes(matches)
    suspects = [each for each in findings.suspects if each.score >= LIKELY]
    of_object, of_detection = doubt_about(suspects)
    missed = np.flatnonzero(matches.missed(run.confidence)).tolist()
    by_cause = dict[str, list[int]]()
    for row in sorted(missed, key=lambda row: -labels.areas[row]):  # large ones show best in a crop
        by_cause.setdefault(causes[row], []).append(row)

    def misses(rows: Iterable[int]) -> list[ReportCrop]:
        return [_crop(labels, labels, row, "miss", f"{causes[row]}. {of_object.get(row, '')}") for row in rows]

    def false_alarms(kind: str) -> list[ReportCrop]:
        rows = errors.rows(kind, run.confidence)
        return [
            ReportCrop(
                labels.images[run.results.image_index[row]],
                box_caption(matches, row, about),
                [("label", labels.boxes[about])] * (about >= 0) + [("false", run.results.boxes[row])],
                f"{place_text(matches, row, about)} {of_detection.get(row, '')}",
            )
            for row, about in zip(*(side[:_IN_A_ROW].tolist() for side in rows), strict=True)
        ]

    counts, reliability = matches.class_counts(run.confidence), findings.reliability
    classes = [
        (name, findings.report.per_class[name], *(int(column[number]) for column in counts))
        for number, name in enumerate(labels.class_names)
        if name in findings.report.per_class
    ]
    _write(
        Path(path),
        "report.html",
        labels,
        [run.results],
        force,
        findings=findings,
        notes=[*labels.notes, *run.results.notes, *findings.report.notes],
        point=curves.overall.at(run.confidence),
        curve=curve_plot(curves.overall, run.confidence),
        calibration=polyline(reliability.scores.clip(0, 1), reliability.precision),
        untried="" if findings.trial.halves else TOO_FEW_PHOTOS,
        classes=sorted(classes, key=lambda row: (row[2] + row[4] < FEWEST_OBJECTS, row[1])),
        class_thresholds=findings.class_confidences,
        slices=[
            (each, misses(each.missed[:_IN_A_ROW].tolist()) if number < _SLICES_WITH_CROPS else [])
            for number, each in enumerate(findings.slices)
        ],
        causes=[
            (title, len(rows), misses(rows[:_IN_A_ROW]))
            for title, rows in sorted(by_cause.items(), key=lambda pair: -len(pair[1]))
        ],
        every_miss=misses(missed[:_MOST_LISTED]),
        errors=[
            (kind, KINDS[kind], count, false_alarms(kind))
            for kind, count in errors.counts(run.confidence).items()
            if count and kind != "missed"
        ],
        suspects=[_suspect_crop(each) for each in suspects[:_IN_A_GALLERY]],
        suspect_count=len(suspects),
        flatters=FLATTERS,
    )


def write_comparison(
    path: Path, changed: Comparison, names: Sequence[str], trails: Mapping[int, TwoTrails], force: bool = False
) -> None:
    """`trails` explain some of the lost objects, by their rows."""
    labels, new = changed.labels, changed.runs[1]
    _write(
        path,
        "comparison.html",
        labels,
        changed.runs,
        force,
        changed=changed,
        names=names,
        notes=[*labels.notes, *changed.notes],
        curves=[
            curve_plot(Curves(each).overall, c) for each, c in zip(changed.matches, changed.confidences, strict=True)
        ],
        classes=list(changed.per_class.items()),
        lost=[
            _crop(labels, labels, row, "miss", str(trails.get(row, ""))) for row in changed.lost_rows[:_IN_A_GALLERY]
        ],
        gained=[_crop(labels, labels, row, "hit") for row in changed.gained_rows[:_IN_A_GALLERY]],
        new_false=[_crop(labels, new, row, "false") for row in changed.new_false_rows[:_IN_A_GALLERY]],
    )


def _crop(labels: Labels, table: Labels | Results, row: int, style: str, text: str = "") -> ReportCrop:
    score = f" {table.scores[row]:.2f}" if isinstance(table, Results) else ""
    image, name = labels.images[table.image_index[row]], labels.class_names[table.classes[row]]
    return ReportCrop(image, name + score, [(style, table.boxes[row])], text)


def _suspect_crop(suspect: Suspect) -> ReportCrop:
    boxes = [("label", suspect.box)] * (suspect.kind != "missing") + ([("fix", suspect.fix[1])] if suspect.fix else [])
    return ReportCrop(suspect.entry, suspect.caption, boxes, f"{TITLES[suspect.kind]}. {suspect.text}")


def _write(path: Path, template: str, labels: Labels, runs: Sequence[Results], force: bool, **values: Any) -> None:
    known = [
        labels.source,
        *(run.source for run in runs),
        *(image.path for image in labels.images[:1]),
        Path.home() / "-",
    ]
    # Longest first. Unlike the pattern, these are also found where a folder's name has a space.
    folders = sorted({str(up) for each in known if each for up in each.parents[:-1]}, key=len, reverse=True)
    known_folders = re.compile("|".join(rf"{re.escape(folder)}[\\/]" for folder in folders) or "(?!)")

    def public(value: object) -> object:
        is_text = isinstance(value, str) and not isinstance(value, Markup) and ("/" in value or "\\" in value)
        return _ABSOLUTE_FOLDERS.sub("", known_folders.sub("", str(value))) if is_text else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESOURCES / "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=public,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "to": points_between,
        "points": lambda share: f"{100 * share:.1f}",
        "change": lambda share: f"{100 * share:+.1f}".replace("-", "−"),
    }
    page = environment.get_template(template).render(labels=labels, fewest_objects=FEWEST_OBJECTS, **values)
    write_output(path, Output.REPORT, page.encode(errors="replace"), force)
