"""`detviz audit`."""

import json
from collections import Counter
from typing import Annotated

import typer

from detviz.cli.inputs import (
    DetectionsOption,
    Inputs,
    LabelsOption,
    ModelInsteadOption,
    check_one_source,
    taking_inputs,
)
from detviz.cli.terminal import printable

_MOST_LISTED = 50


@taking_inputs
def audit(
    inputs: Inputs,
    labels: LabelsOption,
    detections: DetectionsOption = None,
    model: ModelInsteadOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of all suspects, the likeliest first.")] = False,
) -> None:
    """List the labels that look wrong, and the photos that lie in two splits."""
    from detviz.cli.runs import open_runs, showing_progress
    from detviz.datasets.notes import counted
    from detviz.evaluation.matching import match
    from detviz.evaluation.report import evaluate
    from detviz.explain.audit import FLATTERS, LIKELY, TITLES, mended, ranked, suspect_labels, suspect_photos

    check_one_source(detections, model, inputs)
    whole = inputs.labels(labels)
    truth, (run,) = open_runs(whole, [(detections or str(model), {})], inputs, None)
    with showing_progress("Looking for photos in two splits") as progress:
        leaks = list(suspect_photos(whole, progress))  # of all the splits, whichever one is scored
    suspects = ranked([*suspect_labels(match(truth, run.results, truth.usual_protocol)), *leaks])
    if as_json:
        wanted = "image", "kind", "box", "score", "text"
        typer.echo(json.dumps([{name: getattr(each, name) for name in wanted} for each in suspects]))
        return
    likely = [each for each in suspects if each.score >= LIKELY]
    for each in likely[:_MOST_LISTED]:
        box = ", ".join(f"{side:.0f}" for side in each.box)
        typer.echo(printable(f"{each.score:.2f}  {each.image} at ({box}): {TITLES[each.kind]}. {each.text}"))
    more = f" The first {_MOST_LISTED} are above; --json gives all." * (len(likely) > _MOST_LISTED)
    typer.echo("\n" * bool(likely) + f"{counted(len(likely), 'suspect')} among {counted(len(truth), 'label')}.{more}")
    for kind, count in Counter(each.kind for each in likely).most_common():
        typer.echo(f"{count:>8,}  {TITLES[kind]}")
    if any(each.kind != "leak" for each in likely) and (~(truth.difficult | truth.crowd)).any():
        rules = inputs.rules(truth.usual_protocol)
        before, after = (
            evaluate(each, run.results, *rules.arguments).mean_ap for each in (truth, mended(truth, likely))
        )
        typer.echo(f"mAP {before:.4f}, and {after:.4f} if every fix is right ({rules}). {FLATTERS}")
        typer.echo("To go through them, open the same files in the window and choose Audit.")
