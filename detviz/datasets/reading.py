"""How to read files that do not say it themselves, and the questions that are asked where nothing settles it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from detviz.datasets.box_formats import BOX_FORMATS
from detviz.datasets.files import PathLike
from detviz.errors import InputError

ClassList = PathLike | Sequence[str]
Pixels = Literal["upright", "stored"]
ImageIds = Literal["labels", "names", "from-0", "from-1"]

_ALLOWED = {
    "box_format": BOX_FORMATS,
    "label_box_format": BOX_FORMATS,
    "detection_box_format": BOX_FORMATS,
    "label_pixels": get_args(Pixels),
    "detection_pixels": get_args(Pixels),
    "image_ids": get_args(ImageIds),
}


@dataclass(frozen=True)
class Reading:
    """The user's answers. None leaves a matter to the files. The command line's options have the fields' names."""

    box_format: str | None = None  # of labels and detections alike, unless one of the next two says otherwise
    label_box_format: str | None = None
    detection_box_format: str | None = None
    classes: ClassList | None = None
    label_pixels: Pixels | None = None  # whether the boxes were drawn after or before the photos' EXIF turn
    detection_pixels: Pixels | None = None
    prefer: tuple[Path, ...] = ()  # the sources that win where several label one photo
    first_class_id: int | None = None  # the number that the detections give to the first class
    image_ids: ImageIds | None = None  # an image_id is the labels' id, the number in a name, or a count
    split: str | None = None  # the one that the detections are of
    as_is: bool = False  # ask nothing about detections that fit the labels badly
    class_of_number: Mapping[Any, str] | None = None  # a numbering that was settled before

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            if (value := getattr(self, name)) is not None and value not in allowed:
                what = "box format" if allowed is BOX_FORMATS else name
                raise InputError(f"Unknown {what} {value!r}. Choose from {', '.join(allowed)}.")


class Alternative(NamedTuple):
    """One answer to a question."""

    title: str
    changes: Mapping[str, Any]  # to the fields of a Reading; or `labels`, the path of other labels to open
    options: str  # the same on the command line

    @classmethod
    def of(cls, title: str, **changes: Any) -> "Alternative":
        words = [
            [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)] for name, value in changes.items()
        ]
        return cls(title, changes, " ".join(f'"{word}"' if " " in word else word for pair in words for word in pair))

    def applied(self, reading: Reading) -> Reading:
        changes = {name: value for name, value in self.changes.items() if name != "labels"}
        if "prefer" in changes:
            changes["prefer"] = (*reading.prefer, changes["prefer"])
        return replace(reading, **changes)


class Ambiguous(InputError):
    """The files can be read in several ways. Read them again with one of `choices` applied."""

    def __init__(self, path: Path | None, question: str, cause: str, choices: Sequence[Alternative]) -> None:
        answers = ", or ".join(f"{each.options} ({each.title[:1].lower()}{each.title[1:]})" for each in choices)
        super().__init__(f"{path or 'The detections'}: {cause} Give {answers}.")
        self.path, self.question, self.cause, self.choices = path, question, cause, tuple(choices)
        self.photo: Path | None = None
        """One on which the answers differ."""
        self.samples: Sequence[Any] = ()
        """For each choice, that photo's labels, where they are at hand."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Ambiguous, (self.path, self.question, self.cause, self.choices)


def ask_box_format(
    path: Path | None, subject: Literal["label", "detection"], cause: str, formats: Sequence[str], shared: bool = True
) -> Ambiguous:
    """`shared` is whether `--box-format`, which serves labels and detections alike, is free to give the answer."""
    option = "--box-format" if shared else f"--{subject}-box-format"
    choices = [
        Alternative(BOX_FORMATS[name].title, {f"{subject}_box_format": name}, f"{option} {name}") for name in formats
    ]
    return Ambiguous(path, f"How are the {subject}s written?", cause, choices)
