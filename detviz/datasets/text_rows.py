"""Text files with one box on each line and one file for each photo: YOLO's, and plain rows in pixels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detviz.datasets.files import MAX_COORDINATE, parse_number, read_text, tolerating
from detviz.datasets.names import MAX_CLASSES, ClassList, key_point_fields
from detviz.datasets.notes import counted
from detviz.errors import InputError

# "yolo" puts a detection's score last, as Ultralytics does; "score-yolo" puts it before the box.
BOX_FORMATS = ("xyxy", "xywh", "yolo", "score-yolo")

_LARGEST_FRACTION = 1.5  # a little over 1: tools let boxes hang over the edge
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FEWEST_POSES, _MOST_POSES_TESTED = 5, 1000


class AmbiguousBoxFormat(InputError):
    """The rows can be read in several ways. Load again with one of `candidates` as `box_format`."""

    def __init__(self, path: Path, candidates: Sequence[str]) -> None:
        options = " or ".join(f"--box-format {candidate}" for candidate in candidates)
        super().__init__(f"{path}: the numbers do not tell how the boxes are written. Give {options}.")
        self.path = path
        self.candidates = tuple(candidates)


@dataclass(frozen=True)
class Rows:
    """Parsed lines, before their box format is known."""

    source: Path
    files: list[Path]
    file_index: np.ndarray
    lines: np.ndarray
    words: list[str]  # the class column
    numbers: np.ndarray  # N×4, or N×5 with a score
    notes: tuple[str, ...]

    def place(self, row: int | np.integer) -> str:
        return f"{self.files[self.file_index[row]]}, line {self.lines[row]}"

    def require(self, valid: np.ndarray, cause: str) -> None:
        if not valid.all():
            raise InputError(f"{self.place(np.argmin(valid))}: {cause}")

    @property
    def in_fractions(self) -> bool:
        if not self.words:
            return False
        # The second largest number of a row, because the largest may be a score of any size.
        return bool(np.median(np.sort(np.abs(self.numbers), axis=1)[:, 3]) <= _LARGEST_FRACTION)

    def class_numbers(self) -> np.ndarray | None:
        """None where the classes are named rather than numbered."""
        distinct = set(self.words)
        if not all(_NUMBER.fullmatch(word) for word in distinct):
            return None
        values = {word: float(word) for word in distinct}
        numbers = np.array([values[word] for word in self.words])
        valid = (numbers >= 0) & (numbers < MAX_CLASSES) & (numbers == np.floor(numbers))
        self.require(valid, f"the class must be a name or a whole number from 0 to {MAX_CLASSES - 1:,}.")
        return numbers.astype(np.intp)


def split_row(line: str) -> tuple[str, list[str]]:
    """The class, which may hold spaces, and the fields after it."""
    fields = line.split()
    if len(fields) < 5 or fields[0].endswith((",", ";")):
        fields = [field.strip() for field in re.split(";" if ";" in line else ",", line) if field.strip()] or fields
        fields = fields if len(fields) > 1 else line.split()
    words = 1
    if not _NUMBER.fullmatch(fields[0]):
        while words < len(fields) - 4 and not _NUMBER.fullmatch(fields[words]):
            words += 1
    return " ".join(fields[:words]).strip('"'), fields[words:]


def is_row(line: str) -> bool:
    fields = split_row(line)[1]
    return len(fields) >= 4 and all(_NUMBER.fullmatch(field) for field in fields)


def content_lines(text: str) -> list[tuple[int, str]]:
    stripped = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, line) for number, line in stripped if line and not line.startswith("#")]


def read_rows(
    files: list[Path], source: Path, scored: bool, classes: ClassList | None, problems: list[InputError] | None = None
) -> Rows:
    width = 5 if scored else 4
    kept: list[Path] = []
    lines, words, counts, blocks = list[int](), list[str](), list[int](), [np.empty((0, width))]
    key_fields = key_point_fields(files[0].parent, classes) if files else 0
    outline_lengths, first_outlines = Counter[int](), list[list[str]]()
    for file in files:
        with tolerating(problems):
            rows = [(number, *split_row(line)) for number, line in content_lines(read_text(file))]
            for _, _, fields in rows if key_fields else ():
                if len(fields) == width + key_fields:
                    del fields[4 : 4 + key_fields]
            blocks.append(_numbers(rows, file, width))
            kept.append(file)
            counts.append(len(rows))
            lines += [number for number, _, _ in rows]
            words += [word for _, word, _ in rows]
            outlines = [fields[: len(fields) - scored] for _, _, fields in rows if len(fields) > width]
            outline_lengths.update(map(len, outlines))
            first_outlines += outlines[: _MOST_POSES_TESTED - len(first_outlines)]
    if len(outline_lengths) == 1 and _look_like_poses(first_outlines):
        raise InputError(
            f"{source}: its rows look like boxes with key points, which would be misread as polygons. "
            "State their kpt_shape in the dataset's data.yaml."
        )
    return Rows(
        source,
        kept,
        np.repeat(np.arange(len(kept)), np.array(counts, np.intp)),
        np.array(lines),
        words,
        np.concatenate(blocks),
        (f"Took the upright box around {counted(outline_lengths.total(), 'polygon')}.",) if outline_lengths else (),
    )


def _look_like_poses(outlines: list[list[str]]) -> bool:
    """Whether, in rows of one length, the first four numbers are a box that holds the points after them."""
    if len(outlines) < _FEWEST_POSES or len(outlines[0]) <= 8:
        return False
    pairs = np.array(outlines, np.float64).reshape(-1, len(outlines[0]) // 2, 2)
    centres, sizes, points = pairs[:, :1], pairs[:, 1:2], pairs[:, 2:]
    is_held = (np.abs(points - centres) <= 0.6 * sizes) | (points == 0)
    # A polygon's second corner lies beside its first, so the "box" of one is about as large as it is far out.
    is_own_size = np.abs(sizes - centres).max(axis=(1, 2)) > 0.25 * np.ptp(points, axis=1).max(axis=1)
    return bool(is_held.all(axis=(1, 2)).mean() >= 0.9 and is_own_size.mean() >= 0.5)


def _numbers(rows: list[tuple[int, str, list[str]]], file: Path, width: int) -> np.ndarray:
    try:
        block = np.array([fields for _, _, fields in rows], np.float64).reshape(len(rows), width)
        if (np.abs(block) <= MAX_COORDINATE).all():
            return block
    except ValueError:
        pass  # polygons, or a fault to be placed: go line by line
    return np.array([_row_numbers(fields, f"{file}, line {number}", width) for number, _, fields in rows])


def _row_numbers(fields: list[str], place: str, width: int) -> list[float]:
    numbers = [parse_number(field, place, f"value {count}") for count, field in enumerate(fields, 2)]
    if len(numbers) == width:
        return numbers
    score = numbers[-1:] if width == 5 else []
    outline = numbers[: len(numbers) - len(score)]
    if len(outline) < 6 or len(outline) % 2 or max(map(abs, outline)) > _LARGEST_FRACTION:
        wanted = "a score and the box's four" if width == 5 else "the box's four"
        hint = {4: " Are these labels rather than detections?", 5: " Are these detections rather than labels?"}
        raise InputError(
            f"{place}: {counted(len(numbers), 'number')} after the class, where {wanted} belong."
            + hint.get(len(numbers), "")
        )
    x1, y1, x2, y2 = min(outline[0::2]), min(outline[1::2]), max(outline[0::2]), max(outline[1::2])
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *score]


def _corners(numbers: np.ndarray, box_format: str) -> np.ndarray:
    first, second = numbers[:, :2], numbers[:, 2:]
    if box_format == "xyxy":
        return numbers.copy()
    if box_format == "xywh":
        return np.hstack([first, first + second])
    return np.hstack([first - second / 2, first + second / 2])


def _reversed(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def _overhanging(fractions: np.ndarray, margin: float) -> np.ndarray:
    return np.abs(fractions - 0.5).max(axis=1) > 0.5 + margin


def check_box_format(box_format: str | None) -> None:
    if box_format is not None and box_format not in BOX_FORMATS:
        raise InputError(f"Unknown box format {box_format!r}. Choose from {', '.join(BOX_FORMATS)}.")


def pixel_boxes(rows: Rows, sizes: np.ndarray, box_format: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """`xyxy` boxes from four numbers in pixels, and a note if their format was inferred.

    `sizes` is N×2, the photo of each row, with 0 where unknown.
    """
    notes: tuple[str, ...] = ()
    if box_format not in ("xyxy", "xywh") and rows.words:
        sized = sizes.all(axis=1)
        as_xywh = _corners(rows.numbers, "xywh")
        # A stray box is a fault to report; only a good share of them rules a format out.
        xyxy_fits = _reversed(rows.numbers).mean() <= 0.05
        xywh_fits = not sized.any() or _overhanging(as_xywh[sized] / np.tile(sizes[sized], 2), 0.1).mean() <= 0.15
        if xyxy_fits == xywh_fits:
            raise AmbiguousBoxFormat(rows.source, ("xyxy", "xywh"))
        box_format = "xyxy" if xyxy_fits else "xywh"
        reason = "as xywh they would leave the photos" if xyxy_fits else "as xyxy their corners would be reversed"
        notes = (f"Read the boxes of {rows.source.name} as {box_format}: {reason}.",)
    boxes = _corners(rows.numbers, box_format or "xyxy")
    rows.require(~_reversed(boxes), f"as {box_format}, the box has a negative size. Is --box-format right?")
    return boxes, notes


def fraction_boxes(rows: Rows) -> np.ndarray:
    """`xyxy` fractions of the photo from YOLO's centre and size."""
    rows.require((np.abs(rows.numbers) <= _LARGEST_FRACTION).all(axis=1), "YOLO boxes are fractions, from 0 to 1.")
    boxes = _corners(rows.numbers, "yolo")
    rows.require(~_reversed(boxes), "the box has a negative size.")
    outside = _overhanging(boxes, 0.1)
    if outside.sum() > max(2, len(boxes) / 4):
        rows.require(~outside, "like many others, this box leaves the photo. Fractions must be YOLO's centre and size.")
    return boxes


def split_scores(
    rows: Rows, box_format: str | None, agreement: Callable[[np.ndarray], float]
) -> tuple[Rows, np.ndarray]:
    """Take the score out of five numbers, where it stands first or last.

    `agreement` says how well some `xyxy` fractions overlap the labels. It decides when both readings are boxes.
    """
    first, last = rows.numbers[:, 0], rows.numbers[:, 4]
    if not rows.in_fractions:
        score_last = bool(len(last)) and np.abs(last).max() <= 1 < np.abs(first).max()
    elif box_format == "score-yolo":
        score_last = False
    else:
        readings = _corners(rows.numbers[:, :4], "yolo"), _corners(rows.numbers[:, 1:], "yolo")
        last_misfit, first_misfit = ((_overhanging(boxes, 0.05) | _reversed(boxes)).mean() for boxes in readings)
        last_overlap, first_overlap = map(agreement, readings)
        if abs(last_overlap - first_overlap) > 0.25:
            score_last = last_overlap > first_overlap
        elif abs(last_misfit - first_misfit) > 0.1:
            score_last = last_misfit < first_misfit
        elif box_format == "yolo":
            score_last = True
        else:
            raise AmbiguousBoxFormat(rows.source, ("yolo", "score-yolo"))
        if not score_last:
            note = f"Read the rows of {rows.source.name} as class, score, box: with the score last they do not fit."
            rows = replace(rows, notes=(*rows.notes, note))
    return replace(
        rows, numbers=rows.numbers[:, :4] if score_last else rows.numbers[:, 1:]
    ), last if score_last else first
