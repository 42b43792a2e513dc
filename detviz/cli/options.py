"""Options that several commands share."""

from typing import Annotated

import typer

ModelOption = Annotated[str, typer.Option("--model", help="A name from `detviz models`, or a checkpoint file.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace the output even if detviz did not write it for this purpose.")
]
DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, a GPU where there is one.")
]
