"""Options that take one of a few words. Typer reads a `Literal` itself only from 0.19, which is above our floor."""

from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer


def with_choices(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a parser to each option that is annotated `Literal[...] | None`."""
    for hint in get_type_hints(command, include_extras=True).values():
        for option in getattr(hint, "__metadata__", ()):
            for kind in get_args(hint.__origin__):
                if get_origin(kind) is Literal:
                    option.parser, option.metavar = _parser(get_args(kind)), f"[{'|'.join(get_args(kind))}]"
    return command


def _parser(words: tuple[str, ...]) -> Callable[[str], Any]:
    def choice(value: str) -> str:
        if value not in words:
            raise typer.BadParameter(f"{value!r} is not one of {', '.join(map(repr, words))}.")
        return value

    return choice
