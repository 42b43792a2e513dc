"""Feature maps as heat over the photo."""

import numpy as np

from detviz.pipeline.level import Level
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.plots import Tile, Tiles
from detviz.ui.widgets.prose import Markup, heading, join, note, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_STRENGTH, _MAXIMUM, _CHANNEL = range(3)


class FeaturesView(StageView):
    about = (
        "The backbone turns pixels into grids of cells, each a vector that describes its surroundings. "
        "Everything after this stage sees these numbers and never the photo."
    )
    hint = "Hover to read a cell · click it to see its strongest channel"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        levels, blocks = self.trace.levels, self.model.architecture.blocks
        if any("neck" in block.name.lower() for block in blocks if block.stage == "features"):
            self.about = (
                "The backbone turns pixels into grids of cells, and the neck mixes coarse grids with fine ones. "
                "These are the neck's maps: the head sees them, and never the photo."
            )
        self.level = self.add_choice("Level", "Which feature map to show", [level.name for level in levels])
        if len(levels) == 1:
            self.level.hide()
        self.mode = self.add_choice(
            "Show",
            "All channels as their root mean square or their maximum, or a single one",
            ["RMS", "Max", "Channel"],
        )
        self.channel = self.add_slider(Slider("Channel", "Which channel to show", 0, len(levels[0].features) - 1, 0, 0))
        self.channel.moved.connect(lambda: self.mode.show_index(_CHANNEL))
        self.opacity = self.add_slider(Slider("Opacity", "How much of the photo the map hides", 0, 1, 0.7))
        self.panel = self.tiles = Tiles()
        self.tiles.picked.connect(self._pick_level)

    @property
    def _level(self) -> Level:
        return self.trace.levels[self.level.index]

    @property
    def _receptive_field(self) -> int | None:
        return self.trace.pooling.receptive_field if self.trace.pooling else None

    @remember_last
    def _maps(self, trace: Trace, mode: int, channel: int) -> list[np.ndarray]:
        if mode == _CHANNEL:
            return [
                np.ascontiguousarray(level.features[min(channel, len(level.features) - 1)]) for level in trace.levels
            ]
        return [level.strength if mode == _STRENGTH else level.features.max(axis=0) for level in trace.levels]

    @property
    def _shown(self) -> list[np.ndarray]:
        return self._maps(self.trace, self.mode.index, int(self.channel.value))

    def _cell(self, point: np.ndarray | None) -> tuple[int, int] | None:
        """(column, row) under a point."""
        if point is None:
            return None
        column, row = np.round(self._level.to_cells(self.trace.transform.to_input(point))).astype(int).tolist()
        return (column, row) if 0 <= row < self._level.shape[0] and 0 <= column < self._level.shape[1] else None

    def _probed(self) -> tuple[int, int] | None:
        box = self.workspace.selected_box()
        return self._cell(self.pointer) or self._cell(None if box is None else (box[:2] + box[2:]) / 2)

    def _region_in_cells(self) -> np.ndarray | None:
        region = self.workspace.selected_region() if self._receptive_field else None
        return None if region is None else self._level.to_cells(self.trace.transform.to_input(region))

    def _pick_level(self, index: int) -> None:
        self.level.show_index(index)
        self.touched.emit()

    def bounds(self) -> np.ndarray | None:
        """With room round the photo for a receptive field, which is about as large."""
        size = np.array(self.trace.transform.photo)
        return np.concatenate([-0.15 * size, 1.15 * size]) if self._receptive_field else None

    def click(self, point: np.ndarray, shift: bool) -> None:
        if cell := self._cell(point):
            self.channel.show_value(int(self._level.features[:, cell[1], cell[0]].argmax()))
            self.mode.show_index(_CHANNEL)
            self.touched.emit()

    def refresh(self) -> None:
        self.channel.set_range(0, len(self._level.features) - 1, 0)
        self.tiles.show_tiles(
            [
                Tile(
                    heat_image(values, values.min(), values.max()),
                    f"{level.name} · stride {max(level.stride):.4g}\n{'×'.join(map(str, level.features.shape))}",
                    theme.SELECTED if level is self._level else None,
                )
                for level, values in zip(self.trace.levels, self._shown, strict=True)
            ]
        )

    def draw(self, sketch: Sketch) -> None:
        level, to_photo = self._level, self.trace.transform.to_photo
        name = ("RMS", "maximum", f"channel {self.channel.value:.0f}")[self.mode.index]
        half = np.array([-0.5, -0.5, 0.5, 0.5])
        stride = np.tile(level.stride, 2)
        # A cell is drawn round the centre of its receptive field.
        sketch.heat(self._shown[self.level.index], to_photo(level.centred_extent), name, opacity=self.opacity.value)
        if (cells := self._region_in_cells()) is not None:
            x1, y1, x2, y2 = np.round(cells) + half
            (left, top), (right, bottom) = to_photo(level.to_input(np.array([[x1, y1], [x2, y2]])))
            xs, ys = np.linspace(left, right, int(x2 - x1) + 1), np.linspace(top, bottom, int(y2 - y1) + 1)
            sketch.grid(xs, ys, theme.SELECTED.named("its cells"), 1, 0.4)
            sketch.tagged(to_photo(level.to_input(cells)), "region", theme.SELECTED.named("region"))
        if cell := self._probed():
            centre = level.to_input(np.tile(cell, 2))
            box = to_photo(centre + half * stride)
            sketch.tagged(box, f"{self._shown[self.level.index][cell[1], cell[0]]:.2f}", theme.CANDIDATE.named("cell"))
            if field := self._receptive_field:
                seen = to_photo(centre + half * field)
                sketch.boxes(seen, theme.CANDIDATE.named("receptive field", dashed=True))

    def describe(self) -> Markup:
        level = self._level
        channels, rows, columns = level.features.shape
        stride = (
            f"{level.stride[0]:.4g}"
            if len(set(level.stride)) == 1
            else "{:.4g} across, {:.4g} down".format(*level.stride)
        )
        text = join(
            heading(level.name),
            table(
                [("Shape", f"{channels} channels × {rows} rows × {columns} columns"), ("Stride", f"{stride} input px")]
            ),
        )
        if cell := self._probed():
            vector = level.features[:, cell[1], cell[0]]
            strongest = [(f"Channel {channel}", f"{vector[channel]:.3f}") for channel in np.argsort(-vector)[:3]]
            text = join(text, heading(f"Cell {cell}: strongest channels"), table(strongest))
            if field := self._receptive_field:
                x, y = level.to_input(np.array(cell))
                text = join(
                    text, note(f"Projected back, it sees up to {field}×{field} input px centred on ({x:g}, {y:g}).")
                )
        if (cells := self._region_in_cells()) is not None:
            corners = "({:.1f}, {:.1f}) to ({:.1f}, {:.1f})".format
            rows_ = [("Input px", corners(*level.to_input(cells))), (f"÷ {stride} = cells", corners(*cells))]
            text = join(text, heading("The region, projected onto the map"), table(rows_))
        return text
