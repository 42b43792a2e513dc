"""`detviz report`."""

from pathlib import Path
from typing import Annotated

import typer

from detviz.cli.inputs import (
    ConfidenceOption,
    DetectionsOption,
    Inputs,
    LabelsOption,
    ModelInsteadOption,
    check_one_source,
    taking_inputs,
)
from detviz.cli.options import ForceOption
from detviz.cli.terminal import printable


@taking_inputs
def report(
    inputs: Inputs,
    labels: LabelsOption,
    out: Annotated[Path, typer.Option(metavar="OUT.html", help="The web page to write.")],
    detections: DetectionsOption = None,
    model: ModelInsteadOption = None,
    confidence: ConfidenceOption = None,
    quick: Annotated[bool, typer.Option("--quick", help="Do not run the model again at other input sizes.")] = False,
    force: ForceOption = False,
) -> None:
    """Write what to do next, with the evidence, as one self-contained web page."""
    from detviz.cli.runs import open_runs, showing_progress
    from detviz.datasets.files import check_writable
    from detviz.datasets.outputs import Output, check_output
    from detviz.explain.findings import Findings
    from detviz.reporting.pages import write_report

    check_one_source(detections, model, inputs)
    check_output(out, Output.REPORT, [labels, detections or Path(str(model))], force)
    check_writable(out)
    truth, (run,) = open_runs(whole := inputs.labels(labels), [(detections or str(model), {})], inputs, confidence)
    findings = Findings(truth, run, inputs.rules(truth.usual_protocol), whole_labels=whole)
    _ = findings.report  # labels without objects stop here, before the slow parts
    with showing_progress("Reading the photos") as progress:
        findings = findings.with_photos_read(progress)
    with showing_progress("Trying other input sizes") as progress:
        findings = findings if quick else findings.with_reruns(progress)
    write_report(out, findings, force)
    typer.echo(f"mAP {findings.report.mean_ap:.4f} ({findings.rules})")
    for number, action in enumerate(findings.actions, 1):
        typer.echo(f"{number}. {printable(action.title)}\n   {printable(f'{action.evidence} {action.cost}')}")
    typer.echo(f"Wrote {printable(str(out))}", err=True)
