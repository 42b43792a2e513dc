"""The backbone's maps as heat over the photo, what one of their cells sees, and a region's place on them."""

from dataclasses import replace
from enum import IntEnum

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.detectors.capabilities import HasBackbone
from detviz.ops.boxes import centres
from detviz.pipeline.head import Progress
from detviz.pipeline.layers import Backbone, Layer
from detviz.pipeline.level import Level
from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.features.charts import FieldGrowth, MapCard, MapSheet
from detviz.ui.stages.features.fields import draw_field, field_at, field_formula
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula, Term, frac, worked
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.open_dataset import Photo
from detviz.workspace.workspace import Workspace

_STRENGTH, _MAXIMUM, _CHANNEL = range(3)
_HALF = np.array([-0.5, -0.5, 0.5, 0.5])
_OPENING_STRIDE = 8
_CELL = theme.CANDIDATE.named("cell")


class Mode(IntEnum):
    MAPS, FIELD, PROJECTION = range(3)


def _backbone(detector: HasBackbone, trace: Trace, photo: Photo, progress: Progress) -> Backbone:
    """Its cells are placed as the trace's own are, so that none shifts from one view to the next."""
    assert photo.pixels is not None
    backbone = detector.backbone(trace, photo.pixels, progress)
    stages = tuple(replace(stage, centre=trace.levels[0].centre) for stage in backbone.stages)
    for stage in stages:
        stage.strength  # noqa: B018 (worked out on this thread, not the window's)
    return replace(backbone, stages=stages)


def _is_same(stage: Level, level: Level) -> bool:
    is_alike = stage.features.shape == level.features.shape
    return stage.name == level.name or (is_alike and np.array_equal(stage.features[:, 0, 0], level.features[:, 0, 0]))


class FeaturesView(StageView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        others = [block.name for block in self.model.architecture.blocks[1:] if not block.inputs and block.lap]
        self.about = (
            "The backbone turns pixels into grids of cells, each a vector that describes its surroundings. "
            + (
                f"{others[0]} still works on the photo, but the head sees only these numbers."
                if self.trace.pooling and others
                else "The later stages see only such numbers, and never the photo."
            )
        )
        self._has_layers, self._is_projected = isinstance(self.detector, HasBackbone), bool(self._pooled_field)
        tip = "The maps; what one cell sees, layer by layer; or the selected region's place on the map"
        self.mode = self.add_choice("Show", tip, ["Maps", "Field", "Region"][: 2 + self._is_projected])
        self.level = self.add_menu("Map", "Which feature map to show", [])
        tip = "All channels as their root mean square or their maximum, or a single one"
        self.values = self.add_choice("Values", tip, ["RMS", "Max", "Channel"])
        self.channel = self.add_slider(Slider("Channel", "Which channel to show", 0, 1, 0, 0))
        self.channel.moved.connect(lambda: self.values.show_index(_CHANNEL))
        self.opacity = self.add_slider(Slider("Opacity", "How much of the photo the map hides", 0, 1, 0.7))
        self.player, self.chart = Player(450), Diagram()
        """The player's step is a layer's number."""
        self.player.stepped.connect(self.touched)
        self.panel = column(self.player, (self.chart, 1), spacing=2)
        self.spot: np.ndarray | None = None
        """The point of the photo whose field is shown; None for the selection's centre."""
        self.backbone: Backbone | None = None
        self.maps: tuple[Level, ...] = ()
        self._names: list[str] = []
        self._layer_count = 0
        self._recording = self.derive(workspace.network, _backbone)

    @property
    def hint(self) -> str:  # type: ignore[override]
        if self.mode.index == Mode.FIELD:
            return "Space plays the layers · click the photo to move the cell · the wheel zooms"
        return "Hover to read a cell · click it to see its strongest channel"

    @property
    def _pooled_field(self) -> int | None:
        return self.trace.pooling.receptive_field if self.trace.pooling else None

    @property
    def map(self) -> Level | None:
        if self.mode.index == Mode.PROJECTION:
            return self.trace.levels[0]
        return self.maps[self.level.index] if self.maps else None

    @property
    def layer(self) -> Layer | None:
        """While the field is on show."""
        layers = self.backbone.layers if self.backbone and self.mode.index == Mode.FIELD else ()
        return layers[self.player.step] if layers else None

    @property
    def _input_spot(self) -> np.ndarray:
        box = self.workspace.selected_box()
        usual = np.divide(self.trace.transform.photo, 2) if box is None else centres(box)
        return self.trace.transform.to_input(usual if self.spot is None else self.spot)

    def _list_maps(self) -> tuple[Level, ...]:
        """The backbone's stages, and then any maps made of them that have no stage of their own in the strip."""
        own = self.trace.levels
        if self.backbone is None or not self.backbone.stages:
            return () if self._has_layers and not (self._recording.fresh or self.backbone) else own
        if "pyramid" in self.model.stages:
            return self.backbone.stages
        return (*(stage for stage in self.backbone.stages if not any(_is_same(stage, level) for level in own)), *own)

    @remember_last
    def _values(self, level: Level, kind: int, channel: int) -> np.ndarray:
        if kind == _CHANNEL:
            return np.ascontiguousarray(level.features[channel])
        return level.strength if kind == _STRENGTH else level.features.max(axis=0)

    @remember_last
    def _cards(self, maps: tuple[Level, ...]) -> tuple[MapCard, ...]:
        images = (heat_image(level.strength, level.strength.min(), level.strength.max()) for level in maps)
        return tuple(
            MapCard(level.name, level.features.shape, image) for level, image in zip(maps, images, strict=True)
        )

    def _probed(self, level: Level) -> tuple[int, int]:
        """(column, row) under the pointer, or else at the selection's centre."""
        point = self._input_spot if self.pointer is None else self.trace.transform.to_input(self.pointer)
        column, row = np.clip(np.round(level.to_cells(point)), 0, np.array(level.shape[::-1]) - 1).astype(int).tolist()
        return column, row

    def _region_in_cells(self) -> np.ndarray | None:
        region = self.workspace.selected_region() if self.mode.index == Mode.PROJECTION else None
        return None if region is None else self.trace.levels[0].to_cells(self.trace.transform.to_input(region))

    def show_map(self, index: int) -> None:
        self.level.show_index(index)
        self.touched.emit()

    def bounds(self) -> np.ndarray | None:
        """With room round the photo for a receptive field, which may be as large."""
        size = np.array(self.trace.transform.photo)
        return None if self.mode.index == Mode.MAPS else np.concatenate([-0.08 * size, 1.08 * size])

    def follow(self) -> None:
        self.spot = None

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.pointer = point
        if self.mode.index == Mode.FIELD:
            self.spot = point
        elif level := self.map:
            column, row = self._probed(level)
            self.channel.show_value(int(level.features[:, row, column].argmax()))
            self.values.show_index(_CHANNEL)
        self.touched.emit()

    def refresh(self) -> None:
        trace, mode = self.trace, Mode(self.mode.index)
        if self._has_layers:
            self.backbone = self._recording.ask(self.detector, trace, self.workspace.photo, subject=trace)
        self.maps = self._list_maps()
        if self.maps and (names := [level.name for level in self.maps]) != self._names:
            self._names = names
            self.level.combo.clear()
            self.level.combo.addItems([f"{level.name}, stride {max(level.stride):.4g}" for level in self.maps])
            self.level.show_index(int(np.argmin([abs(max(level.stride) - _OPENING_STRIDE) for level in self.maps])))
        layers = self.backbone.layers if self.backbone else ()
        if layers and len(layers) != self._layer_count:
            self._layer_count, half = len(layers), min(trace.transform.resized) / 2
            self.player.show_step(max(0, sum(layer.gives.size <= half for layer in layers) - 1), len(layers) - 1)
        has_field = self._has_layers and (bool(layers) or not self._recording.fresh)
        self.mode.group.button(Mode.FIELD).setVisible(has_field)
        self.mode.setVisible(has_field or self._is_projected)
        self.player.setVisible(mode is Mode.FIELD)
        self.level.setVisible(mode is Mode.MAPS)
        for control in (self.values, self.channel, self.opacity):
            control.setVisible(mode is not Mode.FIELD)
        if level := self.map:
            self.channel.set_range(0, len(level.features) - 1, 0)
        self.presents_panel = mode is not Mode.PROJECTION
        if self.layer:
            sizes, strides = zip(*(layer.gives[:2] for layer in layers), strict=True)
            self.chart.display(FieldGrowth(sizes, strides, self.player.step, self.player.go))
        else:
            chosen = self.maps.index(level) if level in self.maps else -1
            self.chart.display(MapSheet(self._cards(self.maps), chosen, self.show_map) if self.maps else None)

    def draw(self, sketch: Sketch) -> None:
        transform = self.trace.transform
        if layer := self.layer:
            draw_field(sketch, layer, field_at(layer, self._input_spot), transform)
            return
        if (level := self.map) is None:
            return
        to_photo, values = transform.to_photo, self._values(level, self.values.index, int(self.channel.value))
        name = ("RMS", "maximum", f"channel {self.channel.value:.0f}")[self.values.index]
        with clipped(sketch, np.array([0, 0, *transform.photo])):
            sketch.heat(values, to_photo(level.centred_extent), name, opacity=self.opacity.value)
        if (cells := self._region_in_cells()) is not None:
            x1, y1, x2, y2 = rounded = np.round(cells) + _HALF
            left, top, right, bottom = to_photo(level.to_input(rounded))
            xs, ys = np.linspace(left, right, int(x2 - x1) + 1), np.linspace(top, bottom, int(y2 - y1) + 1)
            sketch.grid(xs, ys, theme.Ink("its cells", "#ffffff"), 1, 0.45)
            sketch.boxes(to_photo(level.to_input(cells)), theme.SELECTED.named("region"))
        column, row = cell = self._probed(level)
        sketch.tagged(to_photo(level.to_input(np.tile(cell, 2) + _HALF)), f"{values[row, column]:.2f}", _CELL)
        if cells is not None and (side := self._pooled_field):
            seen = to_photo(level.to_input(np.tile(cell, 2)) + _HALF * side)
            sketch.boxes(seen, _CELL.named("its receptive field", dashed=True))

    def key_controls(self) -> list[QWidget | str]:
        other = {Mode.MAPS: self.level, Mode.FIELD: self.player}.get(Mode(self.mode.index))
        return [self.mode, *filter(None, [other])]

    def caption(self) -> str:
        if layer := self.layer:
            read = "pixels" if layer.reads.size == 1 else f"cells, each of which sees {layer.reads.size} px"
            return (
                f"A cell's receptive field is the part of the input that affects it. This layer reads {layer.kernel}×"
                f"{layer.kernel} {read}, so its own cells see {layer.gives.size} px across."
            )
        if self.mode.index == Mode.PROJECTION:
            return (
                "The backbone runs once, and each region is projected onto its map. A cell stands for the centre of "
                "its receptive field, so dividing by the stride turns pixels into cells."
            )
        if self.backbone is None or not self.backbone.stages:
            return self.about
        following = " The pyramid is made of these next." * ("pyramid" in self.model.stages)
        if "pyramid" not in self.model.stages:
            names = [level.name for level in self.trace.levels]
            following = f" The detector goes on with {names[0]}" + f" to {names[-1]}" * (len(names) > 1) + "."
        return (
            "Each stage of the backbone halves the rows and columns. Early cells respond to edges; late ones have more "
            f"channels, and see whole objects.{following}"
        )

    def formula(self) -> Formula | None:
        transform = self.trace.transform
        if layer := self.layer:
            return field_formula(layer, field_at(layer, self._input_spot), transform)
        if (level := self.map) is None:
            return None
        if (cells := self._region_in_cells()) is not None:
            region, lines = Term("the region's corners", theme.SELECTED, transform.to_photo(level.to_input(cells))), []
            for name, value, stride in zip(
                ("x_1", "y_1", "x_2", "y_2"), level.to_input(cells), level.stride * 2, strict=True
            ):
                pixels, result = worked(lambda x, stride=stride: x / stride, value, places=1, least=0)
                lines.append(f"{region(name)} = {pixels} / {stride:g} = {region(result)}")
            return Formula(lines, [region], "From input pixels to cells")
        box = transform.to_photo(level.to_input(np.tile(self._probed(level), 2) + _HALF))
        s, lines = Term("the stride: input pixels from one cell to the next", theme.CANDIDATE, box), []
        for name, length, stride, count in zip("WH", transform.padded, level.stride, level.shape[::-1], strict=True):
            sign = "=" if abs(length / stride - count) < 1e-6 else r"\approx"
            lines.append(f"{name} = {frac(length, s(f'{stride:.4g}'))} {sign} {count}")
        return Formula(
            lines,
            [s],
            f"{level.name}: the input's size over the stride",
            f"Each cell holds {len(level.features)} numbers.",
        )

    def describe(self) -> Markup:
        if self.layer and self.backbone:
            remark = (
                "Only layers that widen the field are listed. Pixels near its centre count for far more than its rim."
            )
            if self.backbone.mixes_globally:
                remark += " This backbone also has parts that pool or attend over the whole input, which are left out."
            return join(paragraph(self.caption()), note(remark))
        problem = note(self._recording.problem) if self._recording.problem else ""
        if (level := self.map) is None:
            return note("Running the backbone again, to look inside it…")
        (column, row), (channels, rows, columns) = self._probed(level), level.features.shape
        facts = [("Shape", f"{channels} channels × {rows} rows × {columns} columns")]
        fields = dict(zip(self.backbone.stages, self.backbone.fields, strict=True)) if self.backbone else {}
        if side := fields[level].size if level in fields else self._pooled_field:
            facts.append(("A cell sees", f"up to {side}×{side} input px"))
        vector = level.features[:, row, column]
        strongest = [(f"Channel {channel}", f"{vector[channel]:.3f}") for channel in np.argsort(-vector)[:3]]
        cell = heading(f"Cell {column, row}: strongest channels")
        return join(problem, heading(level.name), table(facts), cell, table(strongest))
