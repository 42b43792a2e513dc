"""The feature pyramid as a diagram of one photo's maps."""

import operator
from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QImage

from detviz.ops.boxes import contains, sizes
from detviz.pipeline.level import Level
from detviz.ui import theme
from detviz.ui.stages.pyramid.board import carry
from detviz.ui.stages.pyramid.layout import DiagramLayout, MapKind
from detviz.ui.widgets.formula import Formula, Term, bracketed, words, worked
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.prose import Markup, heading, join, note, strong, table
from detviz.ui.widgets.sketch import Sketch


@dataclass(frozen=True, eq=False)
class MapTile:
    level: int
    step: MapKind
    place: np.ndarray
    values: np.ndarray
    image: QImage


class PyramidDiagram:
    """With a channel, the maps show that one; without, the root mean square of all. Backbone stages always do."""

    def __init__(self, layout: DiagramLayout, channel: int | None) -> None:
        self.layout, self.channel = layout, channel
        self.trace, self.parts, self.board = layout.trace, layout.parts, layout.board
        self.tiles: dict[tuple[int, MapKind], MapTile] = {}
        compute = [self._seen(merge.merged) for merge in self.parts.merges]
        for index, merge in enumerate(self.parts.merges):
            self._add(index, MapKind.STAGE, merge.stage.strength)
            maps = {MapKind.LATERAL: self._seen(merge.lateral), MapKind.SUM: compute[index]}
            if merge.coarser:
                maps[MapKind.UPSAMPLED] = merge.upsample(compute[index + 1])
            # One channel's three maps share a scale, so that the sum can be seen to be one.
            span = (min(map(np.min, maps.values())), max(map(np.max, maps.values()))) if channel is not None else None
            for step, values in maps.items():
                self._add(index, step, values, span)
        for index, level in enumerate(self.trace.levels):
            self._add(index, MapKind.OUTPUT, self._seen(level))

    def _seen(self, level: Level) -> np.ndarray:
        return level.strength if self.channel is None else np.ascontiguousarray(level.features[self.channel])

    def _add(self, level: int, step: MapKind, values: np.ndarray, span: tuple[float, float] | None = None) -> None:
        image = heat_image(values, *(span or (values.min(), values.max())))
        self.tiles[level, step] = MapTile(level, step, self.layout.places[level, step], values, image)

    def spot_at(self, point: np.ndarray) -> tuple[int | None, np.ndarray] | None:
        """The level of the map under a point, or None on the photo itself, and the spot in input pixels."""
        if contains(self.board.photo, point):
            return None, self.trace.transform.to_input(point)
        on_board = self.board.to_board(point)
        for tile in self.tiles.values():
            if contains(tile.place, on_board):
                return tile.level, carry(on_board, tile.place, self.trace.levels[tile.level].input_extent)
        return None

    def cell(self, level: int, spot: np.ndarray) -> tuple[int, int]:
        """(row, column)"""
        maps = self.trace.levels[level]
        row, column = np.clip((spot // maps.stride)[::-1], 0, np.subtract(maps.shape, 1)).astype(int).tolist()
        return row, column

    def draw(self, sketch: Sketch, level: int, spot: np.ndarray) -> None:
        tiles = list(self.tiles.values())
        places = self.board.to_photo(np.array([tile.place for tile in tiles]))
        for tile, place in zip(tiles, places, strict=True):
            sketch.picture(tile.image, place)
        cells = [self.cell(each, spot)[::-1] for each in range(len(self.trace.levels))]
        sides = sizes(places) / [tile.values.shape[::-1] for tile in tiles]
        corners = places[:, :2] + sides * [cells[tile.level] for tile in tiles]
        sketch.boxes(np.hstack([corners, corners + sides]), theme.CANDIDATE.named("one spot's cell in every map"), 1.5)
        sketch.dots(self.trace.transform.to_photo(spot), theme.CANDIDATE.named(""), 5)
        framed = places[[tile.level == level for tile in tiles]]
        sketch.boxes(framed, theme.SELECTED.named(f"the making of {self.trace.levels[level].name}"), 1.5)

    def formula(self, level: int, spot: np.ndarray) -> Formula | None:
        if level >= len(self.parts.merges) or (coarser := (merge := self.parts.merges[level]).coarser) is None:
            return None
        row, column = self.cell(level, spot)
        channel = int(np.abs(merge.merged.features[:, row, column]).argmax()) if self.channel is None else self.channel
        values = merge.lateral.features[channel, row, column], merge.upsample(coarser.features[channel])[row, column]
        first, second, total = worked(operator.add, *values, least=3)
        names = {
            MapKind.LATERAL: f"lateral: a 1×1 convolution of {merge.stage.name}",
            MapKind.UPSAMPLED: "the coarser level's sum, at twice its size",
            MapKind.SUM: f"their sum, of which a 3×3 convolution makes {merge.merged.name}",
        }
        lateral, upsampled, summed = terms = [
            Term(name, None, self.board.to_photo(self.layout.places[level, kind])) for kind, name in names.items()
        ]
        lines = [
            f"{summed(words('sum'))} = {lateral(words('lateral'))} + {upsampled(words('upsampled'))}",
            f"= {lateral(first)} + {upsampled(bracketed(second))} = {summed(total)}",
        ]
        return Formula(lines, terms, f"{merge.merged.name}, cell ({column}, {row}), channel {channel}")

    def describe(self, level: int, spot: np.ndarray) -> Markup:
        maps, (row, column), count = self.trace.levels[level], self.cell(level, spot), len(self.parts.merges)
        title = heading(f"{maps.name}, stride {max(maps.stride)}, cell ({column}, {row})")
        if level >= count:
            from_stage = level == count and self.parts.extras_from_stage
            origin = self.parts.merges[-1].stage.name if from_stage else self.trace.levels[level - 1].name
            step = f" ({self.parts.extra_step})" * bool(self.parts.extra_step)
            value = [
                ("RMS" if self.channel is None else f"Channel {self.channel}", f"{self._seen(maps)[row, column]:.3f}")
            ]
            return join(
                title, table(value), note(f"An extra level: it is made of {origin}{step}, with no lateral map.")
            )
        merge = self.parts.merges[level]
        lateral, merged = merge.lateral.features[:, row, column], merge.merged.features[:, row, column]
        channel = int(np.abs(merged).argmax()) if self.channel is None else self.channel
        rows: list[tuple[str, object]] = [
            (merge.stage.name, f"{merge.stage.channels} channels, RMS {merge.stage.strength[row, column]:.3f}"),
            ("Channel", f"{channel}" + ", the sum's strongest here" * (self.channel is None)),
            ("Lateral", f"{lateral[channel]:.3f}"),
        ]
        if merge.coarser:
            above = merge.upsample(merge.coarser.features[channel])[row, column]
            rows.append(("Upsampled", f"{above:.3f}, from {merge.coarser.name}'s sum"))
            rows.append(("Sum", strong(f"{merged[channel]:.3f}")))
        else:
            rows.append(("Sum", join(strong(f"{merged[channel]:.3f}"), ", as nothing is above it")))
        rows.append((maps.name, f"{maps.features[channel, row, column]:.3f} after the 3×3"))
        scales = "Brighter is stronger, each map on its own scale. Root mean squares do not add: choose a channel."
        if self.channel is not None:
            scales = "A row's lateral, upsampled and sum maps share one scale. Backbone stages show all channels."
        return join(title, table(rows), note(scales))
