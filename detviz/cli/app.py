"""The `detviz` command. Without the name of a subcommand, it opens the window."""

import errno
import glob
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from detviz import process
from detviz.cli.audit import audit
from detviz.cli.choices import with_choices
from detviz.cli.compare import compare
from detviz.cli.detect import detect
from detviz.cli.evaluate import evaluate
from detviz.cli.explain import explain
from detviz.cli.lessons import lessons
from detviz.cli.models import models
from detviz.cli.options import DeviceOption, ForceOption, LanguageOption, PromptOption
from detviz.cli.report import report
from detviz.cli.terminal import printable
from detviz.cli.train import train
from detviz.errors import InputError, Occupied
from detviz.pipeline.architecture import STAGES

app = typer.Typer(
    help="A debugger for object detectors. `detviz [PATH...]` is short for `detviz show [PATH...]`.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def show(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Photos, folders or a dataset's root.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="A name (see `detviz models`), a file or a folder.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The photos' labels, if they are not beside them.")] = None,
    detections: Annotated[Path | None, typer.Option(help="A file of detections to show in place of a model's.")] = None,
    stage: Annotated[str | None, typer.Option(help=f"The stage to open on: {', '.join(STAGES)}.")] = None,
    screenshot: Annotated[Path | None, typer.Option(help="Save the window once results are drawn, then exit.")] = None,
    prompt: PromptOption = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    present: Annotated[bool, typer.Option("--present", help="Open on the view as a slide, in full screen.")] = False,
    lesson: Annotated[str | None, typer.Option(help="NAME[:STEP] from `detviz lessons`, or a lesson's file.")] = None,
    lang: LanguageOption = None,
) -> None:
    """Open the window."""
    from detviz.ui import launch

    for path in (*(paths or ()), labels, detections):
        if path is not None and not path.exists():
            raise InputError(f"{path}: No such file or directory.")
    process.tune_for_window()
    with process.making_lasting_objects():
        launch.check_qt(may_be_offscreen=screenshot is not None)
        import_module("detviz.ui.shell.actions")
        import_module("detviz.ui.stages.detections.view")
    launch.show(paths or (), model, labels, detections, stage, screenshot, device, force, prompt, present, lesson, lang)


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise InputError(f"{option.opts[0]} takes one value, but was given {times} times.")
        return super().parse_args(ctx, args)


COMMANDS: dict[str, Callable[..., None]] = {
    "show": show,
    "detect": detect,
    "eval": evaluate,
    "explain": explain,
    "compare": compare,
    "audit": audit,
    "report": report,
    "train": train,
    "models": models,
    "lessons": lessons,
}
for _name, _command in COMMANDS.items():
    app.command(_name, cls=_Command)(with_choices(_command))


def expanded(argument: str) -> list[str]:
    """With `~` and `*.jpg` spelt out, which the shells of Windows leave to the program."""
    argument = os.path.expanduser(argument)  # noqa: PTH111 (a Path would also tidy text that is no path)
    return sorted(glob.glob(argument.replace("[", "[[]"))) or [argument] if "*" in argument else [argument]  # noqa: PTH207


def main(arguments: Sequence[str] | None = None) -> None:
    process.tune_for_torch()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if sys.platform == "win32":
        arguments = [path for argument in arguments for path in expanded(argument)]
    if not arguments or (arguments[0] not in (*COMMANDS, "--help") and arguments != ["--version"]):
        arguments.insert(0, "show")
    try:
        with _writing_standard_output():
            if arguments == ["--version"]:
                print(f"detviz {import_module('importlib.metadata').version('detviz')}")
            else:
                process.tune_for_photos()
                app(arguments, prog_name="detviz")
    except InputError as error:
        can_force = isinstance(error, Occupied) and arguments[0] in ("show", "detect", "compare", "report")
        _refuse(f"{str(error).removesuffix('.')}, or add --force to replace it." if can_force else str(error))
    except OSError as error:  # even asking whether a path exists can fail
        if error.filename is None:
            raise
        _refuse(f"{error.filename}: {error.strerror}.")


@contextmanager
def _writing_standard_output() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, ends the command quietly, and a full disk with a message."""
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        if error.filename or error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF):
            raise
        with suppress(OSError):
            sys.stdout.close()  # or Python would try what is left in its buffer again on the way out
        if error.errno == errno.EPIPE:
            sys.exit(1)
        raise InputError(f"The output cannot be written: {error.strerror}.") from error


def _refuse(message: str) -> NoReturn:
    print("detviz:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    sys.exit(2)
