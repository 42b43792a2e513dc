"""One description of what the window shows. Workspace files, bookmarks and the steps of lessons all use it."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from detviz.workspace.tuning import StoredTuning, Tuning

Coordinate = Annotated[float, Meta(ge=-1e9, le=1e9)]
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Number = Annotated[int, Meta(ge=0, le=2**31)]
Setting = bool | Coordinate | str
"""Of one control: a switch's state, a slider's value or a player's step, or the text of an option."""
Move = Callable[[str], str]
"""Gives a path in another form."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Opening(Part, frozen=True):
    """Some files that were opened together, and the answers on how to read them."""

    paths: tuple[str, ...] = ()
    labels: str | None = None
    detections: str | None = None
    reading: dict[str, Any] = {}
    """Fields of a `Reading`, but for the next two."""
    classes: str | tuple[str, ...] | None = None
    """A names file, or the names."""
    prefer: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        named = (*self.paths, self.labels, self.detections, self.classes)
        return [each for each in named if isinstance(each, str)]

    def moved(self, move: Move) -> Self:
        return replace(
            self,
            paths=tuple(map(move, self.paths)),
            labels=self.labels and move(self.labels),
            detections=self.detections and move(self.detections),
            classes=move(self.classes) if isinstance(self.classes, str) else self.classes,
            prefer=tuple(map(move, self.prefer)),
        )


class Data(Part, frozen=True):
    openings: tuple[Opening, ...] = ()
    closed: tuple[str, ...] = ()
    """Photos that those bring, and that were closed again."""
    class_mapping: dict[str, str | None] = {}
    photos: Number | None = None
    labels: str = ""
    detections: str = ""
    """These three tell whether the data is still the same: a count and two digests."""

    def moved(self, move: Move) -> Self:
        openings = tuple(each.moved(move) for each in self.openings)
        return replace(self, openings=openings, closed=tuple(map(move, self.closed)))


class Selected(Part, frozen=True):
    box: Box | None = None
    """Where it lies. This finds the object again where the numbers no longer do."""
    source: Number | None = None
    label: Number | None = None
    truth: Number | None = None
    drawn: Box | None = None


class View(Part, frozen=True):
    """Whatever is None stays as it is."""

    data: Data | None = None
    photo: str | None = None
    model: str | None = None
    """A name that `--model` knows."""
    weights: str | None = None
    """A checkpoint or a model's folder, in place of a name."""
    shows_file: bool = False
    """Whether the data's detections are shown, in place of a detector's."""
    prompt: str | None = None
    tuning: Tuning | None = None
    textbook: bool | None = None
    place: str | None = None
    """A stage or a page."""
    controls: dict[str, Setting] = {}
    """The place's own, by the names that they have in the window. The others are at their defaults."""
    selection: Selected | None = None
    zoom: Box | None = None
    """The part of the photo in view. None fits all of it."""
    digests: dict[str, str] = {}
    """Of the `photo` and the `weights`."""

    def __post_init__(self) -> None:
        if self.tuning:
            StoredTuning(self.tuning).check()

    def moved(self, move: Move) -> Self:
        """With every path in another form."""
        return replace(
            self,
            data=self.data and self.data.moved(move),
            photo=self.photo and move(self.photo),
            weights=self.weights and move(self.weights),
        )
