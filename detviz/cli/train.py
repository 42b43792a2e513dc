"""`detviz train`."""

from pathlib import Path
from typing import Annotated

import typer

from detviz.cli.options import BoxFormatOption, ClassesOption, DeviceOption, LabelPixelsOption, PreferOption
from detviz.cli.terminal import print_notes


def train(
    family: Annotated[
        str,
        typer.Argument(
            help="faster-rcnn, retinanet, fcos, fast-rcnn or rcnn. Several, with commas, or 'all' share one backbone."
        ),
    ],
    labels: Annotated[Path, typer.Option(help="A label file or folder, or a dataset's root.")],
    out: Annotated[Path, typer.Option(help="The weights file to write; a folder for several families.")],
    images: Annotated[Path | None, typer.Option(help="The photos' folder, if it is not beside the labels.")] = None,
    split: Annotated[
        str | None, typer.Option(help="The split to learn from, or all.", show_default="the dataset's training split")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Passes over the photos.", show_default="12, and at least 300 steps")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Canvases in each step.")] = 8,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Fixes every random choice.")] = 0,
    start: Annotated[
        str, typer.Option(help="Weights to start from: bundled, imagenet (a download), or an earlier run's --out.")
    ] = "bundled",
    resume: Annotated[bool, typer.Option("--resume", help="Continue the unfinished run of this command.")] = False,
    box_format: BoxFormatOption = None,
    classes: ClassesOption = None,
    label_pixels: LabelPixelsOption = None,
    prefer: PreferOption = None,
    device: DeviceOption = None,
) -> None:
    """Train a detector on a labelled dataset."""
    from rich import progress as bars
    from rich.console import Console

    from detviz.datasets.load import load_labels
    from detviz.datasets.splits import training_split
    from detviz.training import recipe

    families = recipe.parse_families(family)
    dataset = load_labels(labels, images, box_format, classes, label_pixels=label_pixels, prefer=prefer or ())
    dataset = training_split(dataset, split)
    print_notes(dataset.notes)
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    display = bars.Progress(
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        "{task.fields[note]}",
        console=console,
    )
    tasks: dict[str, bars.TaskID] = {}

    def report(task: str, done: int, total: int, note: str) -> None:
        if task not in tasks:
            tasks[task] = display.add_task(task, total=total, completed=done, note=note)
        display.update(tasks[task], completed=done, note=note)
        if not console.is_terminal and done * 20 // total > (done - 1) * 20 // total:  # a log cannot show a live bar
            console.print(f"{task} {done}/{total} {note}")

    with display:
        paths = recipe.train(
            families,
            dataset,
            out,
            epochs=epochs,
            batch_size=batch_size,
            seed=seed,
            start=start,
            resume=resume,
            device=device,
            progress=report,
        )
    for path in paths:
        typer.echo(path)
