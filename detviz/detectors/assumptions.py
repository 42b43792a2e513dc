"""What a model's file does not record, and the small file beside it that does. Imports no torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec

from detviz.datasets.files import write_atomically
from detviz.detectors.catalogue import NORM_EPS, OCTAVES, TORCHVISION, StockFamily
from detviz.errors import InputError

FORMAT_VERSION = 1
BACKGROUND = "background"
_LARGEST_INPUT = 8192
_WORDS = {
    "min_size": "input {} px",
    "max_size": "at most {} px",
    "anchor_sizes": "anchors {}",
    "aspect_ratios": "aspect ratios {}",
    "image_mean": "pixel mean {}",
    "image_std": "pixel deviation {}",
    "norm_eps": "batch-norm eps {}",
    "norm_groups": "{} groups in any group norm",
}


class FieldInfo(NamedTuple):
    title: str
    tip: str
    choices: tuple[str, ...] = ()
    """Empty for a field of numbers."""


@dataclass(frozen=True)
class Assumed(ABC):
    """What was taken for granted about a model's file. Its fields are those of the file that corrects it."""

    about: ClassVar[str]
    """What the user is asked to do."""
    fields: ClassVar[dict[str, FieldInfo]]
    """Those of choices or numbers, in the order in which they are asked."""

    def __post_init__(self) -> None:
        for name, info in self.fields.items():
            if info.choices and (value := getattr(self, name)) not in info.choices:
                raise InputError(f"{name} is {value!r}, but must be one of {', '.join(info.choices)}")

    @property
    def values(self) -> dict[str, object]:
        """The fields that bear on this model."""
        return asdict(self)

    @property
    def stored(self) -> dict[str, object]:
        """The fields that `save` writes."""
        return asdict(self)

    @property
    @abstractmethod
    def summary(self) -> str:
        """Every assumption, as part of a sentence."""

    def save(self, checkpoint: Path) -> Path:
        """Write the file beside a checkpoint, which every later load reads. One that cannot be read is kept."""
        self.corrected_beside(checkpoint)
        path, fields = path_beside(checkpoint), {"format": FORMAT_VERSION, **self.stored}
        lines = (
            msgspec.json.format(msgspec.json.encode({key: value}), indent=0)[1:-1] for key, value in fields.items()
        )
        write_atomically(path, b"{\n  " + b",\n  ".join(lines) + b"\n}\n")
        return path

    def corrected_beside(self, checkpoint: Path) -> Self:
        """These assumptions, with whichever of them the file beside a checkpoint sets."""
        path = path_beside(checkpoint)
        if not path.exists():
            return self
        try:
            return self._corrected(msgspec.json.decode(path.read_text("utf-8-sig"), type=dict))
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InputError(f"{path}: {error}") from error

    def _corrected(self, fields: dict[str, Any]) -> Self:
        if (version := fields.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(
                f"format {version!r} is a mistake or needs a later release: this one reads {FORMAT_VERSION}"
            )
        if unknown := fields.keys() - (asdict(self).keys() - {"asked"}):
            raise InputError(f"{min(unknown)!r} is not one of its fields: {', '.join(self.stored)}")
        return msgspec.convert(asdict(self._before(fields)) | fields, type(self))

    def _before(self, fields: dict[str, Any]) -> Self:
        """What the fields of a file are laid over."""
        return self


@dataclass(frozen=True)
class Assumptions(Assumed):
    """About a torchvision checkpoint."""

    builder: str
    """The torchvision function that made the model. It also sets the thresholds' defaults."""
    class_names: tuple[str, ...] = ()
    """In label order, without the background. With none, the classes go by their numbers."""
    background: bool = True
    """Whether label 0 is the background, so that the first class is label 1."""
    anchor_sizes: tuple[tuple[float, ...], ...] = tuple((size,) for size in OCTAVES)
    """For each pyramid level, finest first."""
    aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    """Height over width, on every level."""
    min_size: int = 800
    """The shorter side is resized to this, unless the longer would pass `max_size`."""
    max_size: int = 1333
    image_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    image_std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    norm_eps: float = NORM_EPS
    """Batch norm's. It is 0 in a model that began as one of three COCO files: see the catalogue."""
    norm_groups: int = 32
    """Group norm's, in the heads of FCOS and of some RetinaNets."""

    about: ClassVar = "A checkpoint does not record these. Make them what they were in training."
    fields: ClassVar = {
        "anchor_sizes": FieldInfo(
            "Anchor sizes", "For each pyramid level, finest first: commas within a level, semicolons between"
        ),
        "aspect_ratios": FieldInfo("Aspect ratios", "Height over width, the same on every level"),
        "min_size": FieldInfo(
            "Shorter side", "torchvision's min_size: photos are resized so that their shorter side is this long"
        ),
        "max_size": FieldInfo("Longer side, at most", "torchvision's max_size: unless the longer side would pass this"),
        "image_mean": FieldInfo("Pixel mean", "Red, green and blue, from 0 to 1"),
        "image_std": FieldInfo("Pixel deviation", "Red, green and blue"),
        "norm_eps": FieldInfo(
            "Batch-norm eps", "torchvision sets it to 0 when it loads some COCO weights: the help on models names them"
        ),
        "norm_groups": FieldInfo("Group-norm groups", "Of any group norm in the head"),
    }

    def __post_init__(self) -> None:
        if self.builder not in TORCHVISION:
            raise InputError(f"builder is {self.builder!r}, but must be one of {', '.join(TORCHVISION)}")
        lists = [("anchor_sizes", sizes) for sizes in self.anchor_sizes or [()]]
        for name, numbers in [*lists, ("aspect_ratios", self.aspect_ratios), ("image_std", self.image_std)]:
            if not numbers or not all(0 < number < math.inf for number in numbers):
                raise InputError(f"{name} needs numbers above 0, not {list(numbers)}")
        for name in ("min_size", "max_size"):
            if not 32 <= getattr(self, name) <= _LARGEST_INPUT:
                raise InputError(f"{name} must be between 32 and {_LARGEST_INPUT}, not {getattr(self, name)}")
        if not 0 <= self.norm_eps < 1:
            raise InputError(f"norm_eps must be from 0 to below 1, not {self.norm_eps}")
        if self.norm_groups < 1:
            raise InputError(f"norm_groups must be 1 or more, not {self.norm_groups}")

    @classmethod
    def usual(cls, builder: str) -> Self:
        """A builder's own defaults."""
        return cls(builder, **TORCHVISION[builder].usual) if builder in TORCHVISION else cls(builder)

    @property
    def family(self) -> StockFamily:
        return TORCHVISION[self.builder].family

    @property
    def builder_choices(self) -> tuple[str, ...]:
        """The builders whose checkpoints look the same as this one's."""
        return tuple(name for name, entry in TORCHVISION.items() if entry.shapes == TORCHVISION[self.builder].shapes)

    @property
    def values(self) -> dict[str, object]:
        """The fields that bear on this builder's family."""
        return {name: getattr(self, name) for name in ("builder", "class_names", "background", *self.family.assumed)}

    @property
    def summary(self) -> str:
        names = f"{len(self.class_names)} named classes" if self.class_names else "unnamed classes"
        numbers = (words.format(written(getattr(self, name))) for name, words in _WORDS.items() if name in self.values)
        return (
            f"{self.builder}, {names}, label 0 {'is' if self.background else 'is not'} the background, "
            f"{', '.join(numbers)}, and the builder's defaults for all else, such as the thresholds"
        )

    def with_builder(self, builder: str) -> Self:
        """Change the builder, and with it the input size."""
        usual = self.usual(builder)
        return replace(self, builder=builder, min_size=usual.min_size, max_size=usual.max_size)

    def _before(self, fields: dict[str, Any]) -> Self:
        return self.with_builder(str(fields.get("builder", self.builder)))


class Contradiction(InputError):
    """A checkpoint's shapes rule out an assumption. Ask the user to correct `field`, and load it again."""

    def __init__(self, checkpoint: Path, assumptions: Assumed, field: str, reason: str) -> None:
        super().__init__(f'{checkpoint}: {reason}. Set "{field}" in {path_beside(checkpoint)}')
        self.checkpoint = checkpoint
        self.assumptions = assumptions
        self.field = field
        self.reason = reason


def written(value: object) -> str:
    """A number, or numbers with commas within a level and semicolons between levels."""
    if isinstance(value, tuple):
        return ("; " if isinstance(value[0], tuple) else ", ").join(map(written, value))
    return f"{value:.10g}"


def path_beside(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.detviz.json")


def split_background(names: Sequence[str]) -> tuple[bool, tuple[str, ...]]:
    """Whether a list starts with a usual name for the background, and the list without it."""
    found = bool(names) and names[0].strip("_ ").lower() in (BACKGROUND, "bg")
    return found, tuple(names[found:])


def label_names(class_names: Sequence[str], background: bool, count: int) -> tuple[str, ...]:
    """Names by label number."""
    numbered = (f"class {label}" for label in range(background, count))
    return (BACKGROUND,) * background + tuple(class_names or numbered)
