"""Users' text on its way to a terminal."""

import sys
from collections.abc import Iterable

import typer


def printable(text: str) -> str:
    """A name from a file must not steer the terminal, nor stop the output where it cannot be encoded."""
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = (sys.stdout and sys.stdout.encoding) or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {printable(note)}", err=True)
