"""The merge of the tiles' boxes, one cut box at a time."""

import numpy as np

from detviz.ops.boxes import iou, sizes
from detviz.ops.tiles import AGREEMENT, NONE
from detviz.ui import theme
from detviz.ui.stages.tiles.view import CUT, TILE, WHOLE, CloseUp, TiledView
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_PARTNER = theme.CANDIDATE.named("the other pass's box")
_MERGED = theme.SELECTED.named("completed")
_SAME_OBJECT = 0.2  # of a sliver's area, for drawing the box that stands in its place


class MergeView(TiledView):
    dim = 0.3
    about = (
        "A box on a tile's inner edge shows only part of its object. It is dropped if another tile sees that spot "
        "whole, and otherwise completed from a box that goes on past the edge. NMS then removes the copies."
    )
    hint = "Space plays the cut boxes, best first · click one to go to it"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.add_setting("score_floor")
        self.player, self.bars = Player(1200), Bars(name_width=130, column_width=400)
        self.player.stepped.connect(self.touched)
        self.panel = column(self.player, (self.bars, 1), spacing=4)
        self.scenes = (self, CloseUp(self._frame, self._draw_step))

    @property
    def cut_rows(self) -> np.ndarray:
        """With the whole photo's boxes that are left to a tile."""
        mending, count = self.tiling.mending, len(self.found)
        return np.flatnonzero(mending.cut[:count].any(axis=1) | (mending.held_by[:count] != NONE))

    @property
    def source(self) -> int | None:
        """The cut box of the step on show."""
        rows = self.cut_rows
        return int(rows[self.player.step - 1]) if 0 < self.player.step <= len(rows) else None

    def follow(self) -> None:
        rows = self.cut_rows
        places = np.flatnonzero(rows == self.selection.source)
        if not len(places):  # then the first that is completed, which shows the most
            places = np.flatnonzero((self.tiling.mending.partners[rows] != NONE).any(axis=1))
        self.player.pause()
        self.player.show_step(int(places[0]) + 1 if len(places) else 1, len(rows))

    def click(self, point: np.ndarray, shift: bool) -> None:
        rows = self.cut_rows
        if (place := self.box_at(self.found.boxes[rows], point)) is not None:
            self.workspace.select_source(int(rows[place]))

    def refresh(self) -> None:
        rows, mending = self.cut_rows, self.tiling.mending
        self.player.show_step(self.player.step, len(rows))
        dropped = np.count_nonzero(mending.held_by[rows] != NONE)
        completed = np.count_nonzero((mending.partners[rows] != NONE).any(axis=1))
        counts = (
            ("go straight on", len(self.found) - len(rows), WHOLE),
            ("left to another tile", dropped, theme.SUPPRESSED),
            ("cut, and completed", completed, _MERGED),
            ("cut, and left as it is", len(rows) - dropped - completed, CUT),
        )
        self.bars.show_bars([Bar(name, int(count), f"{count:,}", ink) for name, count, ink in counts])

    def _frame(self) -> np.ndarray | None:
        if (source := self.source) is None:
            return None
        box = self.tiling.mending.boxes[source]
        return box + np.array([-1, -1, 1, 1]) * max(0.3 * sizes(box).max(), 0.15 * (self.model.tile or 0))

    def draw(self, sketch: Sketch) -> None:
        rows, mending, done = self.cut_rows, self.tiling.mending, self.player.step
        self.draw_tiles(sketch)
        sketch.boxes(self.found.boxes[rows[done:]], CUT, 1, 0.8)
        sketch.boxes(mending.boxes[rows[:done][mending.held_by[rows[:done]] == NONE]], WHOLE.named("merged"), 1, 0.8)
        if (source := self.source) is not None:
            sketch.boxes(mending.boxes[source], theme.SELECTED.named(""), 2.5)

    def _stand_in(self, source: int, tile: int) -> int | None:
        """The holding tile's best box of the same class on a dropped one."""
        found = self.found
        rows = np.flatnonzero((self.tiling.passes[: len(found)] == tile) & (found.labels == found.labels[source]))
        rows = rows[iou(found.boxes[rows], found.boxes[source]) > _SAME_OBJECT]
        return int(rows[0]) if len(rows) else None

    def _draw_step(self, sketch: Sketch) -> None:
        if (source := self.source) is None:
            self.draw_tiles(sketch)
            return
        tiling, boxes = self.tiling, self.trace.priors.input_boxes
        own, holder, others = tiling.passes[source], int(tiling.mending.held_by[source]), tiling.partners(source)
        edge = own if own < tiling.tile_count else holder
        sketch.boxes(tiling.windows[edge], TILE.named(f"edge of {tiling.name(edge)}", dashed=True), 2)
        sketch.tagged(boxes[source], tiling.name(own) + " · dropped" * (holder != NONE), CUT.named(""), fill=0.25)
        if others:
            sketch.ring(tiling.mending.boxes[source], _MERGED)
        elif holder != NONE and (stand_in := self._stand_in(source, holder)) is not None:
            others = [stand_in]
        for other in others:
            sketch.tagged(boxes[other], tiling.name(tiling.passes[other]), _PARTNER.named(""))

    def caption(self) -> str:
        if (source := self.source) is None:
            return f"{len(self.cut_rows):,} of {len(self.found):,} boxes need a decision."
        tiling = self.tiling
        return f"The {self.name(source)} from {tiling.name(tiling.passes[source])} {tiling.ending(source)}."

    def describe(self) -> Markup:
        if (source := self.source) is None:
            return paragraph(self.caption())
        tiling, boxes = self.tiling, self.trace.priors.input_boxes
        rows = [
            (tiling.name(tiling.passes[row]).capitalize(), link(f"input/{row}", self.name(row)), box_text(boxes[row]))
            for row in (source, *tiling.partners(source))
        ]
        rule = Markup()
        if len(rows) > 1:
            rows.append(("Completed", join(self.name(source)), box_text(tiling.mending.boxes[source])))
            rule = note(
                f"Two boxes are one object if they share a class, and their IoU is above {AGREEMENT} where both passes "
                "could see. Only the cut sides move, and the score stays."
            )
        return join(heading(f"Step {self.player.step:,}"), paragraph(self.caption()), table(rows), rule)
