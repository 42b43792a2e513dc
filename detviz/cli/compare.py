"""`detviz compare`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detviz.cli.inputs import LABELS_HELP, ConfidenceOption, Inputs, check_map, taking_inputs
from detviz.cli.options import ForceOption
from detviz.cli.terminal import print_notes, print_table, printable
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.cli.runs import Source
    from detviz.evaluation.comparison import Comparison
    from detviz.explain.two_trails import TwoTrails

_MOST_LISTED, _MOST_IN_A_REPORT = 5, 24


@taking_inputs
def compare(
    inputs: Inputs,
    first: Annotated[str, typer.Argument(metavar="A", help="The old run: a model, or a file of detections.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The new one.")],
    labels: Annotated[Path | None, typer.Option(help=f"{LABELS_HELP} Two models can do with --images.")] = None,
    set_a: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of model A, such as input_size=640.")
    ] = None,
    set_b: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="The same for B.")] = None,
    confidence: ConfidenceOption = None,
    fail_if_drop: Annotated[
        float | None, typer.Option(metavar="MAP", help="Exit with 1 if B's mAP is lower by more than this (0 to 1).")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write it as a web page.")] = None,
    force: ForceOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what changed between two runs, and whether it is more than noise."""
    from detviz.cli.runs import open_runs
    from detviz.datasets.files import check_writable
    from detviz.datasets.outputs import Output, check_output
    from detviz.evaluation import comparison
    from detviz.evaluation.scoring import Scoring
    from detviz.explain.two_trails import trails_of
    from detviz.reporting.pages import write_comparison

    check_map("--fail-if-drop", fail_if_drop)
    sources = [_source(first, set_a or []), _source(second, set_b or [])]
    if labels is None:
        if fail_if_drop is not None or report:
            raise InputError(f"{'--report' if report else '--fail-if-drop'} needs --labels.")
        if not inputs.images or any(isinstance(s, Path) for s, _ in sources):
            raise InputError("Give --labels. Without them, two models can only be set against each other on --images.")
        _compare_unlabelled(sources, inputs, confidence, as_json)
        return
    if report:
        check_output(report, Output.REPORT, [labels, Path(first), Path(second)], force)
        check_writable(report)
    truth, runs = open_runs(inputs.labels(labels), sources, inputs, confidence)
    rules, confidences = inputs.rules(truth.usual_protocol), (runs[0].confidence, runs[1].confidence)
    changed = comparison.compare(truth, runs[0].results, runs[1].results, *rules.arguments, confidences)
    runs = [run._replace(results=results) for run, results in zip(runs, changed.runs, strict=True)]
    print_notes(notes := list(dict.fromkeys([*changed.notes, *(n for each in changed.reports for n in each.notes)])))
    explained = changed.lost_rows[: _MOST_IN_A_REPORT if report else 0 if as_json else _MOST_LISTED].tolist()
    trails = trails_of(changed.labels, runs, explained, Scoring(*rules.matching))
    if report:
        write_comparison(report, changed, [run.name for run in runs], trails, force)
    if as_json:
        typer.echo(json.dumps(_as_object(changed) | {"names": [run.name for run in runs], "notes": notes}))
    else:
        _print(changed, [run.name for run in runs], trails)
    if fail_if_drop is not None and -changed.change > fail_if_drop + 1e-12:
        typer.echo(f"Failed: the mAP dropped by {-changed.change:.4f}, more than {fail_if_drop:g}.", err=True)
        raise typer.Exit(1)


def _source(name: str, settings: list[str]) -> "Source":
    from detviz.datasets.formats.index import SUFFIXES

    path, changes = Path(name), {}
    for text in settings:
        setting, _, value = text.partition("=")
        if not value:
            raise InputError(f"A setting is written NAME=VALUE, such as nms_iou=0.6, not {text!r}.")
        changes[setting.strip().replace("-", "_")] = value.strip()
    # A Transformers model is a folder too.
    is_file = not (path / "config.json").is_file() if path.is_dir() else path.suffix.lower() in SUFFIXES
    return path if is_file else name, changes


def _as_object(changed: "Comparison") -> dict[str, Any]:
    from detviz.evaluation.rows import as_records

    def known(interval: tuple[float, float]) -> tuple[float, float] | None:
        return interval if interval[0] <= interval[1] else None  # JSON has no NaN

    return {
        "mAP": changed.mean_ap,
        "interval": known(changed.interval),
        "verdict": changed.verdict,
        "protocol": changed.rules.protocol.name,
        "thresholds": changed.rules.thresholds.tolist(),
        "confidence": changed.confidences,
        "per_class": {name: each.ap for name, each in changed.per_class.items()},
        "per_class_interval": {name: known(each.interval) for name, each in changed.per_class.items()},
        **{name: as_records(getattr(changed, name)) for name in ("lost", "gained", "new_false_positives")},
    }


def _print(changed: "Comparison", names: list[str], trails: dict[int, "TwoTrails"]) -> None:
    from detviz.datasets.notes import counted

    labels = changed.labels
    rows = [
        (name, f"{each.objects:,}", *(f"{ap:.4f}" for ap in each.ap), f"{each.change:+.4f}", each.verdict)
        for name, each in changed.per_class.items()
    ]
    print_table(("Class", "Objects", "AP of A", "AP of B", "Change", ""), rows)
    for row in changed.lost_rows[:_MOST_LISTED].tolist():
        box = ", ".join(f"{side:.0f}" for side in labels.boxes[row])
        place = f"{labels.images[labels.image_index[row]].name}: {labels.class_names[labels.classes[row]]} at ({box})"
        typer.echo(f"Lost: {printable(place)}\n    {printable(str(trails[row]))}")
    lines = [
        "",
        *(f"{side}: {name}" for side, name in zip("AB", names, strict=True)),
        f"At confidence {' and '.join(f'{each:g}' for each in dict.fromkeys(changed.confidences))}: "
        f"{counted(len(changed.lost_rows), 'object')} lost and {len(changed.gained_rows):,} gained; "
        f"{counted(len(changed.new_false_rows), 'new false alarm')}, and {len(changed.gone_false_rows):,} gone.",
        f"mAP {changed.mean_ap[0]:.4f} to {changed.mean_ap[1]:.4f} ({changed.rules}); "
        f"95% interval of the change {changed.interval.low:+.4f} to {changed.interval.high:+.4f}",
        changed.verdict,
    ]
    typer.echo("\n".join(map(printable, lines)))


def _compare_unlabelled(sources: list["Source"], inputs: Inputs, confidence: float | None, as_json: bool) -> None:
    from detviz.cli.runs import load_models, names_of, showing_progress
    from detviz.datasets.images import find_images
    from detviz.datasets.notes import counted
    from detviz.explain.parting import first_parting

    if not (photos := find_images(inputs.images or [])):
        raise InputError(f"{inputs.images}: found no photos.")
    first, second = filter(None, load_models(sources, inputs, None))
    least, partings = min(each.detector.info.confidence for each in (first, second)), {}
    with showing_progress("Comparing") as progress:
        for number, photo in enumerate(photos):
            progress(number / len(photos))
            replays = first.replay(photo), second.replay(photo)
            if parting := first_parting(*replays, least=least if confidence is None else confidence):
                partings[photo] = parting
    steps = Counter(each.step for each in partings.values())
    if as_json:
        differences = [{"image": str(photo), **each._asdict()} for photo, each in partings.items()]
        typer.echo(json.dumps({"names": names_of(sources), "photos": len(photos), "differences": differences}))
        return
    for photo, parting in list(partings.items())[:_MOST_LISTED]:
        typer.echo(printable(f"{photo.name}: {parting}"))
    typer.echo(f"The detections differ on {len(partings):,} of {counted(len(photos), 'photo')}.")
    for step, count in steps.most_common():
        typer.echo(f"{count:>8,}  first at {printable(step)}")
