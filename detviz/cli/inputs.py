"""The options for labels and protocol that eval, compare, audit and report share, and opening what they name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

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
from detviz.errors import InputError

if TYPE_CHECKING:
    from detviz.datasets.reading import Reading
    from detviz.datasets.tables import Labels, Results
    from detviz.evaluation.protocols import Rules

LABELS_HELP = "A label file, a folder of them, a data.yaml or a dataset's root."
LabelsOption = Annotated[Path, typer.Option(help=LABELS_HELP)]
DetectionsOption = Annotated[Path | None, typer.Option(help="A file of detections, or a folder of them.")]
ModelInsteadOption = Annotated[str | None, typer.Option(help="Run this model in place of reading detections.")]
ConfidenceOption = Annotated[
    float | None, typer.Option(help="The operating point. By default the model's own, and 0.5 for a file.")
]


@dataclass(frozen=True)
class Inputs:
    images: Annotated[Path | None, typer.Option(help="The photos, if they are not in the usual places.")] = None
    protocol: Annotated[
        Literal["coco", "voc", "voc07"] | None,
        typer.Option(help="Whose rules to score by. By default coco; outside eval, voc for VOC labels."),
    ] = None
    iou: Annotated[float | None, typer.Option(help="Match at this one IoU. By default, the protocol's.")] = None
    split: Annotated[str | None, typer.Option(help="Score only this split of the dataset, such as val.")] = None
    max_detections: Annotated[
        int | None, typer.Option(help="The cap for each image and class. COCO's is 100; VOC has none.")
    ] = None
    box_format: BoxFormatOption = None
    detection_box_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The detections' own, if --box-format is for the labels.")
    ] = None
    classes: ClassesOption = None
    first_class_id: FirstClassIdOption = None
    image_ids: Annotated[
        Literal["labels", "names", "from-0", "from-1"] | None,
        typer.Option(help="Whether an image_id is the labels' id, the number in a photo's name, or a count."),
    ] = None
    label_pixels: LabelPixelsOption = None
    detection_pixels: Annotated[
        Literal["upright", "stored"] | None, typer.Option(help="The same for the detections.")
    ] = None
    prefer: PreferOption = None
    as_is: AsIsOption = False
    input_size: InputSizeOption = None
    nms: NmsOption = None
    tile: TileOption = None
    prompt: PromptOption = None
    device: DeviceOption = None

    @property
    def reading(self) -> "Reading":
        from detviz.datasets.files import absolute
        from detviz.datasets.reading import Reading

        own = {field.name: getattr(self, field.name) for field in fields(Reading) if hasattr(self, field.name)}
        own["prefer"] = tuple(map(absolute, self.prefer or ()))
        return Reading(**own)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that were given for running a model."""
        return {name: value for name in ("tile", "input_size", "nms") if (value := getattr(self, name))}

    def require_model(self) -> None:
        """Call where no model is run."""
        if self.settings:
            option = next(iter(self.settings)).replace("_", "-")
            raise InputError(f"--{option} is for a model. A file of detections is scored as it is.")

    def rules(self, usual_protocol: str = "coco") -> "Rules":
        from detviz.evaluation.protocols import Rules

        return Rules.of(self.protocol or usual_protocol, self.iou, self.max_detections)

    def labels(self, path: Path) -> "Labels":
        """All of them. `chosen` gives the split that was asked for."""
        from detviz.datasets.files import absolute
        from detviz.datasets.label_files import read_labels
        from detviz.datasets.photos import given_photos

        self.rules()  # a bad option should not wait for a large file
        return read_labels(absolute(path), given_photos(self.images), self.reading)

    def chosen(self, whole: "Labels") -> "Labels":
        if self.split is None:
            return whole
        part = whole.split(self.split)
        return part.noting(f"Scored only the split {self.split}: {len(part.images):,} of {len(whole.images):,} images.")

    def detections(self, path: Path, whole: "Labels") -> "Results":
        """Numbered like the chosen split. They are read against all the labels, to notice if they are of another."""
        from detviz.datasets.detections import read_detections
        from detviz.datasets.files import absolute

        results = read_detections(absolute(path), whole, self.reading)
        return results if self.split is None else results.subset(whole.split_images(self.split))


def taking_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Turns the command's `inputs` parameter into an option for each of its fields."""
    shared = inspect.signature(Inputs).parameters

    @wraps(command)
    def run(**options: Any) -> None:
        command(inputs=Inputs(**{name: options.pop(name) for name in shared}), **options)

    own = [each for name, each in inspect.signature(command).parameters.items() if name != "inputs"]
    every = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in every}
    return run


def check_one_source(detections: Path | None, model: str | None, inputs: Inputs) -> None:
    if (detections is None) == (model is None):
        raise InputError("Give either --detections or --model.")
    if inputs.prompt is not None and model is None:
        raise InputError("--prompt is for a --model that takes words.")
    if model is None:
        inputs.require_model()


def check_map(option: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        raise InputError(f"{option} is a mAP from 0 to 1, such as 0.02 for two points, not {value:g}.")


def with_photos(labels: "Labels") -> tuple["Labels", list[int]]:
    """The images that a model can be run on, and their numbers. A bad photo stops the run at its start."""
    from detviz.datasets.images import read_header
    from detviz.datasets.notes import counted

    found = [number for number, image in enumerate(labels.images) if image.path and read_header(image.path)]
    if not found:
        raise InputError(f"{labels.source}: found none of its photos. Give their folder with --images.")
    if absent := len(labels.images) - len(found):
        labels = labels.subset(found).noting(f"Left out {counted(absent, 'labelled photo')} not found.")
    return labels, found
