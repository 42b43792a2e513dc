"""Where the pyramid's diagram puts each map: a row for each level and a column for each step, joined by wires."""

from enum import IntEnum

import numpy as np

from detviz.ops.boxes import centres
from detviz.pipeline.pyramid import Dissection
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform
from detviz.ui.stages.pyramid.board import HEIGHT, WIDTH, Board, box_at, fit_into
from detviz.ui.widgets.sketch import Sketch

_COLUMN, _GAP, _TITLES, _CAPTION = WIDTH / 6, 24, 30, 24


class MapKind(IntEnum):
    STAGE = 1
    LATERAL = 2
    UPSAMPLED = 3
    SUM = 4
    OUTPUT = 5


_TITLE = {
    MapKind.STAGE: ("Backbone stage", "each halves the last"),
    MapKind.LATERAL: ("Lateral", "1×1 convolution"),
    MapKind.UPSAMPLED: ("Upsampled", "the sum above, enlarged"),
    MapKind.SUM: ("Sum", "cell by cell"),
    MapKind.OUTPUT: ("Level", "3×3 convolution"),
}


def _room(column: int, row: int, rows: int) -> np.ndarray:
    """Rows count upwards from the finest level, whose middle is the same however many there are."""
    pitch = (HEIGHT - _TITLES - 42) / max(rows - 0.5, 3)
    height = min(pitch - _CAPTION, 64)
    middle = HEIGHT - _TITLES - 52 - row * pitch
    return box_at(column * _COLUMN + _GAP / 2, middle - height / 2, _COLUMN - _GAP, height)


def board_for(transform: ImageTransform) -> Board:
    return Board(transform.photo, fit_into(transform.photo, _room(0, 0, 1)))


class DiagramLayout:
    def __init__(self, trace: Trace, parts: Dissection) -> None:
        self.trace, self.parts, self.board = trace, parts, board_for(trace.transform)
        self.places: dict[tuple[int, MapKind], np.ndarray] = {}
        self._captions: list[str] = []
        for index, merge in enumerate(parts.merges):
            stage = merge.stage
            self._add(index, MapKind.STAGE, f"{stage.name} · ", (stage.channels, *stage.strength.shape))
            for step in (MapKind.LATERAL, MapKind.SUM, *[MapKind.UPSAMPLED] * bool(merge.coarser)):
                self._add(index, step, "", merge.merged.features.shape)
        for index, level in enumerate(trace.levels):
            self._add(index, MapKind.OUTPUT, f"{level.name} · ", level.features.shape)

    def _add(self, level: int, step: MapKind, name: str, shape: tuple[int, ...]) -> None:
        count = len(self.parts.merges)
        extra = max(0, level - count)  # these run leftwards along the top row
        room = _room(step - extra, level - extra, count + (len(self.trace.levels) > count))
        self.places[level, step] = fit_into(self.trace.transform.padded, room)
        self._captions.append(name + "×".join(map(str, shape)))

    def draw(self, sketch: Sketch) -> None:
        board = self.board
        for step, (title, detail) in _TITLE.items():
            board.write(sketch, box_at(step * _COLUMN, HEIGHT - _TITLES, _COLUMN, 15), title, bold=True)
            board.write(sketch, box_at(step * _COLUMN, HEIGHT - 15, _COLUMN, 15), detail)
        board.caption(sketch, board.photo_place, "3×{1}×{0}".format(*self.trace.transform.padded))
        board.write(sketch, box_at(0, HEIGHT - _TITLES, _COLUMN, 15), "Photo", bold=True)
        self._draw_wires(sketch)
        for place, caption in zip(self.places.values(), self._captions, strict=True):
            board.caption(sketch, place, caption)

    def _draw_wires(self, sketch: Sketch) -> None:
        board, count = self.board, len(self.parts.merges)
        place = self.places

        def across(start: np.ndarray, end: np.ndarray, sign: str = "") -> None:
            left, right, y = min(start[2], end[2]) + 4, max(start[0], end[0]) - 4, centres(start)[1]
            if sign:
                board.write(sketch, np.array([left, y, right, y]), sign, bold=True)
            else:
                board.wire(sketch, *[(left, y), (right, y)][:: 1 if start[0] < end[0] else -1])

        def up(start: np.ndarray, end: np.ndarray, side: int = 0) -> None:
            """Round the caption between them, by the left side (0) or the right (2)."""
            near, far = start[side] + 2 * (side - 1), centres(start)[0] + (_COLUMN / 2 - 2) * (side - 1)
            low, high = start[1] + 9, end[3] - 9
            board.wire(sketch, (near, low), (far, low), (far, high), (near, high))

        across(board.photo_place, place[0, MapKind.STAGE])
        for level in range(count):
            across(place[level, MapKind.STAGE], place[level, MapKind.LATERAL])
            across(place[level, MapKind.SUM], place[level, MapKind.OUTPUT])
            if (upsampled := place.get((level, MapKind.UPSAMPLED))) is None:
                across(place[level, MapKind.LATERAL], place[level, MapKind.SUM])
                continue
            across(place[level, MapKind.LATERAL], upsampled, "+")
            across(upsampled, place[level, MapKind.SUM], "=")
            up(place[level, MapKind.STAGE], place[level + 1, MapKind.STAGE])
            above, between = place[level + 1, MapKind.SUM], MapKind.SUM * _COLUMN
            high, low = above[3] - 9, upsampled[1] + 9
            board.wire(sketch, (above[0] - 2, high), (between, high), (between, low), (upsampled[2] + 2, low))
        for level in range(count, len(self.trace.levels)):
            made, stage = place[level, MapKind.OUTPUT], place[count - 1, MapKind.STAGE]
            if level > count:
                across(place[level - 1, MapKind.OUTPUT], made)
            elif self.parts.extras_from_stage:
                (x, _), (end, _), y = centres(stage), centres(made), stage[1] - 5
                board.wire(sketch, (x, stage[1]), (x, y), (end, y), (end, y - 5))
            else:
                up(place[level - 1, MapKind.OUTPUT], made, 2)
        if count < len(self.trace.levels) and self.parts.extra_step:
            room = place[len(self.trace.levels) - 1, MapKind.OUTPUT] - [_COLUMN, 0, _COLUMN, 0]
            board.write(sketch, room, f"Extra levels:\n{self.parts.extra_step}")
