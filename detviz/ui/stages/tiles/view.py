"""The tiles of a large photo, one pass at a time."""

from collections.abc import Callable

import numpy as np

from detviz.datasets.notes import counted
from detviz.ops.boxes import centres, contains, sizes
from detviz.pipeline.detections import Detections
from detviz.pipeline.listed import Tiling
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

TILE = theme.POSITIVE.named("tile")
WHOLE = theme.CANDIDATE.named("box")
CUT = theme.IGNORED.named("cut by an edge")
_MOST_BARS = 60


class TiledView(StageView):
    """What the views of a tiled run share."""

    @property
    def tiling(self) -> Tiling:
        assert self.trace.tiling is not None
        return self.trace.tiling

    @property
    def found(self) -> Detections:
        """Every pass's boxes before the merge, as far as they pass the floor."""
        assert self.trace.listed is not None
        found = self.trace.listed.found
        return found[: np.count_nonzero(found.scores > self.replay.settings.score_floor)]

    def name(self, source: int) -> str:
        assert self.trace.listed is not None
        found = self.trace.listed.found
        return f"{self.model.class_names[found.labels[source]]} {found.scores[source]:.2f}"

    def draw_tiles(self, sketch: Sketch) -> None:
        sketch.boxes(self.tiling.windows[: self.tiling.tile_count], TILE, 1.5)


class CloseUp(Scene):
    """A second canvas, which frames a part of the photo by itself."""

    dim = 0.2

    def __init__(self, frame: Callable[[], np.ndarray | None], paint: Callable[[Sketch], None]) -> None:
        self._frame, self._paint = frame, paint

    def bounds(self) -> np.ndarray | None:
        return self._frame()

    def draw(self, sketch: Sketch) -> None:
        self._paint(sketch)


class TilesView(TiledView):
    dim = 0.3
    about = (
        "Resized whole, a large photo loses its small objects, so the detector runs on overlapping tiles. "
        "One more pass over the whole photo finds the objects that no tile holds."
    )
    hint = "Click a tile to see its boxes, and a bar to select one · Space plays the passes"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.add_input_controls()
        self.add_setting("score_floor")
        self.player, self.title, self.bars = Player(), live_label("heading"), Bars(name_width=76, column_width=170)
        self.player.stepped.connect(self.touched)
        self.bars.picked.connect(lambda place: workspace.select_source(int(self.rows[place])))
        self.panel = column(self.player, self.title, (self.bars, 1), spacing=3)
        self.scenes = (self, CloseUp(lambda: self.window, self._draw_pass))

    @property
    def number(self) -> int:
        """Of the pass on show."""
        return min(self.player.step, len(self.tiling.windows) - 1)

    @property
    def window(self) -> np.ndarray:
        return self.tiling.windows[self.number]

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.tiling.passes[: len(self.found)] == self.number)

    def follow(self) -> None:
        source = self.selection.source
        self.player.pause()
        self.player.show_step(0 if source is None else int(self.tiling.passes[source]), len(self.tiling.windows) - 1)

    def click(self, point: np.ndarray, shift: bool) -> None:
        tiles = self.tiling.windows[: self.tiling.tile_count]
        if contains(tiles, point).any():
            self.player.go(int(np.abs(centres(tiles) - point).sum(axis=1).argmin()))

    def refresh(self) -> None:
        self.player.show_step(self.player.step, len(self.tiling.windows) - 1)
        found, cut, rows = self.found, self.tiling.mending.cut, self.rows
        self.title.setText(self.caption())
        bars = [
            Bar(
                self.model.class_names[found.labels[row]],
                float(found.scores[row]),
                f"{found.scores[row]:.2f}",
                theme.SELECTED if row == self.selection.source else CUT if cut[row].any() else WHOLE,
            )
            for row in rows[:_MOST_BARS]
        ]
        self.bars.show_bars(bars, *self.model.score_range)

    def caption(self) -> str:
        rows, name = self.rows, self.tiling.name(self.number).capitalize()
        cut = np.count_nonzero(self.tiling.mending.cut[rows].any(axis=1))
        return f"{name} gives {counted(len(rows), 'box')}, {cut:,} of them cut by an edge"

    def draw(self, sketch: Sketch) -> None:
        self.draw_tiles(sketch)
        sketch.tagged(
            self.window, self.tiling.name(self.number), TILE, 2.5, fill=0.2 * (self.number < self.tiling.tile_count)
        )
        if (box := self.workspace.selected_box()) is not None:
            sketch.boxes(box, theme.SELECTED)

    def _draw_pass(self, sketch: Sketch) -> None:
        rows, boxes, source = self.rows, self.found.boxes, self.selection.source
        is_cut = self.tiling.mending.cut[rows].any(axis=1)
        sketch.boxes(self.window, TILE.named(""), 2.5)
        sketch.boxes(boxes[rows[~is_cut]], WHOLE, 1, 0.7)
        sketch.boxes(boxes[rows[is_cut]], CUT, 1, 0.9)
        if source is not None and source in rows:
            sketch.tagged(boxes[source], self.name(source), theme.SELECTED.named(""))

    def describe(self) -> Markup:
        tiling, source = self.tiling, self.selection.source
        first, whole = tiling.transforms[0], tiling.transforms[-1]
        rows = [
            ("Photo", "{:,}×{:,}".format(*self.trace.transform.photo)),
            ("Tiles", "{:,} of {}×{}".format(tiling.tile_count, *sizes(tiling.windows[0]))),
        ]
        if tiling.tile_count > 1:
            rows.append(("Overlap", f"{(tiling.windows[0, 2:] - tiling.windows[1, :2]).min():,} px"))
        if self.model.input_size:
            scales = (each.resized[0] / each.photo[0] for each in (first, whole))
            rows.append(("Scale", "{:.2f} in a tile, {:.2f} for the whole photo".format(*scales)))
        rows.append(("Time", f"{sum(self.trace.timings.values()):,.2f} s"))
        if source is None:
            return table(rows)
        return join(
            table(rows),
            heading(self.name(source), " ", link("merge", "· see the merge")),
            note(f"{box_text(self.trace.priors.input_boxes[source])}, from {tiling.name(tiling.passes[source])}"),
            paragraph(f"It {tiling.ending(source)}."),
        )
