"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

ModelOption = Annotated[str, typer.Option("--model", help="A name (see `detviz models`), a file or a folder.")]
PromptOption = Annotated[
    str | None, typer.Option(metavar='"A, B"', help="What to look for, with a model that takes words.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace the output even if detviz did not write it for this purpose.")
]
LanguageOption = Annotated[
    str | None, typer.Option("--lang", help="The language of the lessons: en or ko. By default, the system's.")
]
DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, a GPU where there is one.")
]

# How to read labels. A command that needs one of these answers asks for it by name.
BoxFormatOption = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT",
        help="How a file writes a box, where it does not tell: xyxy, xywh, cxcywh, yxyx, one of these but cxcywh "
        "with -fractions, yolo, score-yolo or yolo-track.",
    ),
]
ClassesOption = Annotated[Path | None, typer.Option(help="Class names, one a line, for files that only number them.")]
LabelPixelsOption = Annotated[
    Literal["upright", "stored"] | None,
    typer.Option(help="Whether the labels were drawn after the photos' EXIF rotation, or before it."),
]
PreferOption = Annotated[
    list[Path] | None, typer.Option(help="The file or folder that wins where two label one photo differently.")
]
FirstClassIdOption = Annotated[int | None, typer.Option(help="The number that the detections give to the first class.")]
AsIsOption = Annotated[
    bool, typer.Option("--as-is", help="Score the files as they are, even if another reading scores far higher.")
]

# How to run a model.
InputSizeOption = Annotated[
    int | None, typer.Option(min=32, max=4096, help="The size that photos are resized to. By default, the model's own.")
]
NmsOption = Annotated[
    Literal["greedy", "agnostic", "soft", "none"] | None,
    typer.Option(help="Within each class, across classes, Soft-NMS, or none. By default, the model's own."),
]
TileOption = Annotated[
    int | None, typer.Option(min=32, metavar="N", help="Run large photos in overlapping tiles of N pixels.")
]
