"""The format of a lesson: TOML that holds words, names of live numbers, and views. It holds no code."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from detviz.datasets.files import absolute, read_text
from detviz.errors import InputError
from detviz.workspace.lessons.facts import FACTS
from detviz.workspace.lessons.filling import names_in
from detviz.workspace.lessons.words import FOLDER, Text
from detviz.workspace.tuning import Tuning
from detviz.workspace.views.places import resolved
from detviz.workspace.views.view import Part, View

SUFFIX = ".toml"
YOURS = "yours"
"""As a view's model: whichever detector the user has brought."""
TOY = "toy."
_MOST_BYTES = 1 << 20


class Question(Part, frozen=True):
    text: Text
    options: Annotated[tuple[Text, ...], Meta(min_length=2, max_length=6)]
    answer: int | str
    """The right option, counted from 1; or a fact, which picks the option after as many `limits` as it reaches."""
    why: Text | tuple[Text, ...]
    """One explanation, or one for each option that may turn out right."""
    limits: tuple[float, ...] = (0.5,)
    then: View | None = None
    """What to show once it is answered."""

    def __post_init__(self) -> None:
        count = len(self.options)
        if isinstance(self.answer, int) and not 1 <= self.answer <= count:
            raise ValueError(f"the answer must be from 1 to {count}")
        if isinstance(self.answer, str) and [len(self.limits), *self.limits] != [count - 1, *sorted(self.limits)]:
            raise ValueError(f"{count} options need {count - 1} rising limits")
        if isinstance(self.why, tuple) and len(self.why) != count:
            raise ValueError("`why` must be one text, or one for each option")


class Step(Part, frozen=True):
    title: Text
    text: Text = ""
    do: Text = ""
    toy: str | None = None
    boxes: dict[str, str] | None = None
    """Facts that are boxes or points, by their tags, to draw on the photo in place of a view."""
    view: View = View()
    plots: bool = True
    """Whether the plots under the photo are shown."""
    offer: tuple[str, ...] = ()
    """Controls to put beside the text."""
    needs: tuple[str, ...] = ()
    """Facts that the detector and the photos must have, or the view is not shown."""
    ask: Question | None = None

    def texts(self) -> Iterator[Text]:
        yield from (self.text, self.do)
        if ask := self.ask:
            yield from (ask.text, *ask.options, *(ask.why if isinstance(ask.why, tuple) else [ask.why]))

    def facts(self) -> set[str]:
        """The names of all that it quotes."""
        templates = [each for text in self.texts() for each in ([text] if isinstance(text, str) else text.values())]
        answer = [self.ask.answer] if self.ask and isinstance(self.ask.answer, str) else []
        quoted = (name for template in templates for name in names_in(template))
        return {*quoted, *answer, *self.needs, *(self.boxes or {}).values()}

    def __post_init__(self) -> None:
        if unknown := [name for name in self.facts() if name not in FACTS and not (self.toy and name.startswith(TOY))]:
            raise ValueError(f"there is no fact called {min(unknown)}")
        if others := [name for name in (self.boxes or {}).values() if not _is_place(name)]:
            raise ValueError(f"{others[0]} is neither a box nor a point")
        if self.ask and _is_place(str(self.ask.answer)):
            raise ValueError(f"{self.ask.answer} is not a number")


def _is_place(fact: str) -> bool:
    return fact.endswith(("box", "point"))


class Lesson(Part, frozen=True):
    detviz_lesson: Literal[1]
    title: Text
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=200)]
    about: Text = ""
    needs: Text = ""
    """What to say where its detector is not there."""
    view: View = View()
    """What every step's view starts from. Its data and photo open once, at the start."""
    name: str = ""

    def view_of(self, step: Step, is_answered: bool = False) -> View:
        """Settings that no view names are at their defaults, so that the words hold whatever came before."""
        view = _over(View(tuning=Tuning(), textbook=False), replace(self.view, data=None, photo=None))
        view = _over(view, step.view)
        return _over(view, step.ask.then) if is_answered and step.ask and step.ask.then else view


def _over(below: View, above: View) -> View:
    usual = asdict(View())
    if above.model or above.weights:
        below = replace(below, model=None, weights=None)
    if above.place:
        below = replace(below, controls={})
    return replace(below, **{name: value for name, value in asdict(above).items() if value != usual[name]})


def read_lesson(path: Path) -> Lesson:
    text, move = read_text(path, _MOST_BYTES), partial(resolved, folder=absolute(path).parent)

    def moved(step: Step) -> Step:
        ask = step.ask and replace(step.ask, then=step.ask.then and step.ask.then.moved(move))
        return replace(step, view=step.view.moved(move), ask=ask)

    try:
        lesson = msgspec.toml.decode(text, type=Lesson)
        steps = tuple(map(moved, lesson.steps))
    except (msgspec.DecodeError, ValueError, RecursionError, InputError) as error:
        raise InputError(f"{path}: is not a lesson that detviz can read ({error}).") from error
    return replace(lesson, view=lesson.view.moved(move), steps=steps, name=str(absolute(path)))


@cache
def course() -> dict[str, Lesson]:
    """The bundled lessons in order. A file's name is its place, a hyphen and the lesson's name."""
    files = {file.stem.partition("-")[2]: file for file in sorted(FOLDER.glob(f"*{SUFFIX}"))}
    return {name: replace(read_lesson(file), name=name) for name, file in files.items()}


def find_lesson(wanted: str) -> tuple[Lesson, int | None]:
    """From `NAME[:STEP]`, where the name may be a file's. The step that it returns counts from 0."""
    name, colon, number = wanted.rpartition(":")
    if not (colon and number.isdecimal()):
        name, number = wanted, ""
    if name not in course() and not name.lower().endswith(SUFFIX):
        raise InputError(f"{name}: no such lesson. The lessons are {', '.join(course())}.")
    lesson = course().get(name) or read_lesson(Path(name))
    if number and not 1 <= int(number) <= len(lesson.steps):
        raise InputError(f"{wanted}: this lesson has steps 1 to {len(lesson.steps)}.")
    return lesson, int(number) - 1 if number else None
