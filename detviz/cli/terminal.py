"""Users' text on its way to a terminal."""

import sys
from collections.abc import Iterable, Sequence

import typer


def printable(text: str) -> str:
    """A name from a file must not steer the terminal, nor stop the output where it cannot be encoded."""
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = (sys.stdout and sys.stdout.encoding) or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {printable(note)}", err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is names, and the others are set to the right."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = Column(headings[0], overflow="fold"), *(Column(each, justify="right") for each in headings[1:])
    table = Table(*columns, box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
