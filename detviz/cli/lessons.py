"""`detviz lessons`."""

import json
from typing import Annotated

import typer

from detviz.cli.options import LanguageOption


def lessons(
    as_json: Annotated[bool, typer.Option("--json", help="Print each one's name, title and number of steps.")] = False,
    lang: LanguageOption = None,
) -> None:
    """List the lessons that --lesson opens."""
    from detviz.ui.lessons.language import chosen_language
    from detviz.workspace.lessons.lesson import course
    from detviz.workspace.lessons.words import said

    language = chosen_language(lang)
    rows = [(name, said(each.title, language), len(each.steps)) for name, each in course().items()]
    if as_json:
        print(json.dumps([{"name": name, "title": title, "steps": steps} for name, title, steps in rows], indent=2))
        return
    for name, title, steps in rows:
        print(f"{name:<13}{steps:>2} steps  {title}")
    print("\nOpen one with `detviz --lesson NAME`, and add a photo of your own to learn on that.")
