"""`detviz detect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detviz.cli.model import load_model
from detviz.cli.options import (
    DeviceOption,
    ForceOption,
    InputSizeOption,
    ModelOption,
    NmsOption,
    PromptOption,
    TileOption,
)
from detviz.detectors import catalogue
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.detectors.base import Detector
    from detviz.pipeline.detections import Detections


def detect_images(
    paths: Sequence[Path], detector: "Detector", input_size: int | None = None, **settings: Any
) -> tuple[tuple[str, ...], list["Detections"]]:
    """The model's class names by label number, and its detections on each photo. A setting of None is its own."""
    from rich.console import Console
    from rich.progress import track

    photos = track(paths, "Detecting", console=Console(stderr=True), transient=True)
    given = {name: value for name, value in settings.items() if value is not None}
    return detector.info.class_names, [detector.trace(path, input_size).replay(**given).detections for path in photos]


def detect(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos, folders or a dataset's root.")],
    out: Annotated[Path, typer.Option(help="The COCO file to write.")],
    model: ModelOption = catalogue.DEFAULT,
    score_floor: Annotated[float | None, typer.Option(help="Drop lower scores. By default, the model's own.")] = None,
    nms_iou: Annotated[float | None, typer.Option(min=0, max=1, help="By default, the model's own.")] = None,
    input_size: InputSizeOption = None,
    nms: NmsOption = None,
    tile: TileOption = None,
    prompt: PromptOption = None,
    device: DeviceOption = None,
    force: ForceOption = False,
) -> None:
    """Run a detector over photos, and write its detections as COCO JSON."""
    from detviz.datasets.coco_writer import save_detections
    from detviz.datasets.files import check_writable
    from detviz.datasets.images import find_images, read_header
    from detviz.datasets.outputs import Output, check_output
    from detviz.detectors.model_files import model_files

    photos = find_images(paths)
    if not photos:
        raise InputError(f"{', '.join(map(str, paths))}: found no photos.")
    for photo in photos:  # so that a bad file stops the run at its start, and not hours in
        read_header(photo)
    check_output(out, Output.DETECTIONS, [*photos, *model_files(model)], force)
    check_writable(out)
    detector = load_model(model, device, prompt=prompt, tile=tile)
    class_names, found = detect_images(photos, detector, input_size, score_floor=score_floor, nms_iou=nms_iou, nms=nms)
    check_output(out, Output.DETECTIONS, force=force)  # a file may have arrived during the run
    save_detections(out, photos, class_names, found)
    typer.echo(f"Wrote {sum(map(len, found)):,} detections on {len(photos):,} photos to {out}", err=True)
