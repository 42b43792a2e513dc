"""The feature pyramid: how its levels are made, what belongs to each, and what it replaced."""

from collections.abc import Callable

import numpy as np
from PySide6.QtWidgets import QStackedWidget

from detviz.detectors.capabilities import HasPyramid
from detviz.ops.boxes import centres
from detviz.pipeline.head import Progress
from detviz.pipeline.memo import remember_last
from detviz.pipeline.pyramid import Copy, Dissection, home_levels
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.pyramid import layout as pyramid_layout
from detviz.ui.stages.pyramid import levels as belonging
from detviz.ui.stages.pyramid import rivals as pyramid_rivals
from detviz.ui.stages.pyramid.diagram import PyramidDiagram
from detviz.ui.stages.pyramid.layout import DiagramLayout, MapKind
from detviz.ui.stages.pyramid.levels import ANCHORS, OBJECTS, REGIONS, Members
from detviz.ui.stages.pyramid.rivals import Rivals
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.layout import column, live_label
from detviz.ui.widgets.plots import Bar, Bars, Tile, Tiles
from detviz.ui.widgets.prose import Markup, join, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.derived import Value
from detviz.workspace.open_dataset import Photo
from detviz.workspace.photo_matching import Objects
from detviz.workspace.selection import Selection
from detviz.workspace.workspace import Workspace

_DIAGRAM, _LEVELS, _RIVALS = range(3)
_HINTS = (
    "Hover a map to follow one spot through them all · click it for its strongest channel · the wheel zooms",
    "Hover a box for its level's formula · click to select it",
    "Click an object on the photo to see it in all three",
)


def _on_pixels(work: Callable[..., Value]) -> Callable[[Trace, Photo, Progress], Value]:
    """A photo can be an input of derived state, where an array cannot be compared."""
    return lambda trace, photo, progress: work(trace, photo.pixels, progress)


class PyramidView(StageView):
    about = (
        "Each coarse map is enlarged and added to the next finer one. "
        "So every level holds deep features, and can look after objects of one size."
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        trace, self.camera = self.trace, Camera(self)
        tip = "How the levels are made, which boxes belong to each, or the two older answers to scale"
        self.mode = self.add_choice("Show", tip, ["Diagram", "Levels", "Alternatives"])
        self.mode.chosen.connect(self._fit)
        tip = "The root mean square of all channels, or a single one, in which the sum can be seen to add up"
        self.maps = self.add_choice("Maps", tip, ["RMS", "Channel"])
        last = len(trace.levels[0].features) - 1
        self.channel = self.add_slider(Slider("Channel", "Which channel the maps show", 0, last, 0, 0))
        self.channel.moved.connect(lambda: self.maps.show_index(1))
        kinds = [
            "Objects",
            self.model.prior.plural.capitalize(),
            *["RoIs"] * bool(trace.pooling),
        ]
        self.kind = self.add_choice("Boxes", "What to sort into levels", kinds)
        self.level = self.add_choice("Level", "Show one level's only", [*(each.name for each in trace.levels), "All"])
        self.level.show_index(len(trace.levels))
        self.tiles, self.bars, self.title = Tiles(), Bars(name_width=150, column_width=400), live_label("heading")
        self.bars.picked.connect(self._pick_level)
        self._plots = QStackedWidget()
        for plot in (self.tiles, self.bars):
            self._plots.addWidget(plot)
        self.panel = column(self.title, (self._plots, 1))
        self.diagram: PyramidDiagram | None = None
        self.rivals: Rivals | None = None
        self._pinned: tuple[int, np.ndarray] | None = None
        self._framed = workspace.photo
        detector = self.detector
        assert isinstance(detector, HasPyramid)
        self._dissecting = self.derive(workspace.network, _on_pixels(detector.dissect))
        self._enlarging = self.derive(workspace.network, _on_pixels(detector.image_pyramid))

    @property
    def _mode(self) -> int:
        """Without a pyramid to take apart there are still levels."""
        return _LEVELS if self._dissecting.problem else self.mode.index

    @property
    def dim(self) -> float:  # type: ignore[override]
        return 0.35 if self._mode == _LEVELS else 0.0

    def bounds(self) -> np.ndarray | None:
        if self._mode == _LEVELS or self.workspace.trace is None:
            return None
        return (pyramid_layout if self._mode == _DIAGRAM else pyramid_rivals).board_for(self.trace.transform).bounds

    def _fit(self) -> None:
        assert self.camera is not None
        self.camera.look_at(None)

    def _pick_level(self, index: int) -> None:
        if self._mode == _LEVELS:
            self.level.show_index(len(self.trace.levels) if index == self.level.index else index)
            self.touched.emit()

    def follow(self) -> None:
        self._pinned = None
        if self._framed is not self.workspace.photo:
            self._framed = self.workspace.photo
            self._fit()

    @remember_last
    def _layout(self, trace: Trace, parts: Dissection) -> DiagramLayout:
        return DiagramLayout(trace, parts)

    @remember_last
    def _diagram(self, trace: Trace, parts: Dissection, channel: int | None) -> PyramidDiagram:
        return PyramidDiagram(self._layout(trace, parts), channel)

    @remember_last
    def _rivals(self, trace: Trace, parts: Dissection, copies: tuple[Copy, ...] | None) -> Rivals:
        return Rivals(trace, parts, copies)

    @remember_last
    def _members(self, replay: Replay, kind: int, confidence: float) -> Members:
        return belonging.members(replay, kind, confidence)

    @remember_last
    def _labelled_members(self, trace: Trace, objects: Objects) -> Members:
        return belonging.labelled_members(trace, objects)

    @property
    def members(self) -> Members:
        kind = self.kind.index if self._mode == _LEVELS else OBJECTS
        if kind == OBJECTS and (objects := self.workspace.objects):
            return self._labelled_members(self.trace, objects)
        return self._members(self.replay, kind, self.workspace.confidence if kind == OBJECTS else 0)

    def _shown_rows(self) -> np.ndarray:
        every = self._mode != _LEVELS or self.level.index == len(self.trace.levels)
        return np.flatnonzero((self.members.levels == self.level.index) | every)

    def _member_at(self, point: np.ndarray | None) -> int | None:
        rows = self._shown_rows()
        row = self.box_at(self.members.boxes[rows], point)
        return None if row is None else int(rows[row])

    def _subject(self) -> np.ndarray:
        """The selected object in input pixels; failing that, the whole photo."""
        box = self.workspace.selected_box()
        return self.trace.transform.to_input(np.array([0, 0, *self.trace.transform.photo]) if box is None else box)

    def _home(self) -> int:
        return int(home_levels(self.trace, self._subject()[None])[0])

    def _spot(self, diagram: PyramidDiagram) -> tuple[int, np.ndarray]:
        """The level and the place that the diagram follows. It opens on the finest level, whose row is complete."""
        level, spot = self._pinned or (0, centres(self._subject()))
        if self.pointer is not None and (hovered := diagram.spot_at(self.pointer)):
            return level if hovered[0] is None else hovered[0], hovered[1]
        return level, spot

    def click(self, point: np.ndarray, shift: bool) -> None:
        if self.diagram:
            self.pointer = point
            if self.diagram.spot_at(point):
                level, spot = self._pinned = self._spot(self.diagram)
                row, column_ = self.diagram.cell(level, spot)
                self.channel.show_value(int(self.trace.levels[level].features[:, row, column_].argmax()))
                self.maps.show_index(1)
                self.touched.emit()
        elif self._mode != _DIAGRAM and (row_ := self._member_at(point)) is not None:
            if self.members.sources is None:
                self.workspace.select(Selection(self.selection.source, self.selection.label, truth=row_))
            else:
                self.workspace.select_source(int(self.members.sources[row_]))

    def refresh(self) -> None:
        trace, photo = self.trace, self.workspace.photo
        parts = None if self.mode.index == _LEVELS else self._dissecting.ask(trace, photo, subject=trace)
        mode, channel = self._mode, int(self.channel.value) if self.maps.index else None
        self.hint, self.is_wide, self.presents_panel = _HINTS[mode], mode != _LEVELS, mode == _LEVELS
        for control, shown in zip(self.controls[1:], (_DIAGRAM, _DIAGRAM, _LEVELS, _LEVELS), strict=True):
            control.setVisible(mode == shown)
        self.diagram = self._diagram(trace, parts, channel) if parts and mode == _DIAGRAM else None
        self.rivals = None
        self._plots.setCurrentWidget(self.tiles if mode == _DIAGRAM else self.bars)
        if mode == _DIAGRAM:
            self._show_row()
        elif mode == _LEVELS:
            self._show_counts()
        else:
            if parts:
                self.rivals = self._rivals(trace, parts, self._enlarging.ask(trace, photo, subject=trace))
            self.title.setText("The time that each takes to make its maps of this photo")
            self.bars.show_bars(self.rivals.costs() if self.rivals else [])

    def _show_row(self) -> None:
        self.title.clear()
        self.tiles.show_tiles([])
        if self.diagram:
            level = self._spot(self.diagram)[0]
            maps = [self.diagram.tiles.get((level, step)) for step in (MapKind.LATERAL, MapKind.UPSAMPLED, MapKind.SUM)]
            maps = [each for each in maps if each] or [self.diagram.tiles[level, MapKind.OUTPUT]]
            tiles = [Tile(each.image, f"{each.step.name.capitalize()}\n{_span(each.values)}") for each in maps if each]
            self.tiles.show_tiles(tiles)
            shown = "all channels" if self.diagram.channel is None else f"channel {self.diagram.channel}"
            self.title.setText(f"The making of {self.trace.levels[level].name}, {shown}")

    def _show_counts(self) -> None:
        trace, bars = self.trace, []
        for index, count in enumerate(np.bincount(self.members.levels, minlength=len(trace.levels))):
            name = f"{trace.levels[index].name}  {belonging.level_rule(trace, index, self.kind.index)}"
            bars.append(
                Bar(name, count, f"{count:,}", theme.SELECTED if index == self.level.index else theme.CANDIDATE)
            )
        self.bars.show_bars(bars)
        self.title.setText(f"The {self.members.noun} by level, with sizes in input pixels")

    def _focus(self) -> tuple[np.ndarray, int | None]:
        """The input box and the source to explain: the hovered member's, or else the selection's."""
        members, row, source = self.members, self._member_at(self.pointer), self.selection.source
        if row is not None:
            source = None if members.sources is None else int(members.sources[row])
        if self.kind.index == OBJECTS or source is None:
            if row is None:
                return self._subject(), source if self.selection.truth is None else None
            return self.trace.transform.to_input(members.boxes[row]), source
        assert self.trace.dense is not None
        return self.trace.dense.input_boxes(np.array([source]))[0], source

    def scenery(self) -> Callable[[Sketch], None] | None:
        return self.diagram.layout.draw if self.diagram else None

    def draw(self, sketch: Sketch) -> None:
        if self.diagram:
            self.diagram.draw(sketch, *self._spot(self.diagram))
        elif self.rivals:
            sketch.boxes(self.members.boxes, self._ink(), 1)
            sketch.boxes(self.trace.transform.to_photo(self._subject()), theme.SELECTED.named("the object"))
            self.rivals.draw(sketch, self._subject(), self._home())
        elif self._mode == _LEVELS:
            self._draw_members(sketch)

    def _ink(self) -> theme.Ink:
        return theme.TRUTH if self.members.sources is None else theme.CANDIDATE.named(self.members.noun)

    def _draw_members(self, sketch: Sketch) -> None:
        trace, members, rows, kind = self.trace, self.members, self._shown_rows(), self.kind.index
        assert trace.dense is not None
        sketch.boxes(members.boxes[rows], self._ink(), 1.5 if kind == OBJECTS else 1, 1 if len(rows) < 40 else 0.45)
        for row in rows[:30] if members.names else ():
            sketch.label(
                members.boxes[row], f"{members.names[row]} → {trace.levels[members.levels[row]].name}", self._ink()
            )
        box, source = self._focus()
        if kind == ANCHORS and source is not None:
            box, level = trace.dense.grid.input_boxes[source], trace.dense.grid.cell(source).level
        else:
            level = int(home_levels(trace, box[None])[0])
        sketch.tagged(trace.transform.to_photo(box), trace.levels[level].name, theme.SELECTED)

    def caption(self) -> str:
        if self._mode == _LEVELS:
            has_ranges = self.dense.grid.ranges is not None
            return (
                "Each level looks after one range of sizes: small objects go to the fine maps, "
                "and large ones to the coarse." + " Reach is a point's largest distance to a side." * has_ranges
            )
        if self._mode == _RIVALS:
            return (
                "Running the network on enlarged copies is slow, and the backbone's own fine maps are shallow. "
                "The feature pyramid is both deep and fast."
            )
        return self.about

    def formula(self) -> Formula | None:
        if self.diagram:
            return self.diagram.formula(*self._spot(self.diagram))
        return belonging.level_formula(self.trace, self._focus()[0]) if self._mode == _LEVELS else None

    def describe(self) -> Markup:
        trace = self.trace
        if self.diagram:
            return self.diagram.describe(*self._spot(self.diagram))
        if self.rivals:
            return join(paragraph(self._enlarging.problem) if self._enlarging.problem else "", self.rivals.describe())
        if self._mode != _LEVELS:
            return paragraph("Running the backbone again, to keep the maps inside the pyramid…")
        box, source = self._focus()
        title = {OBJECTS: "This object", REGIONS: "This RoI"}.get(self.kind.index, "The box that it predicts")
        parts = [
            belonging.describe_box(trace, title, box),
            "" if source is None else belonging.describe_source(trace, source),
        ]
        return join(
            paragraph(self._dissecting.problem) if self.mode.index != _LEVELS else "",
            "" if len(self.members.levels) else paragraph(f"There are no {self.members.noun} on this photo to sort."),
            *(parts[::-1] if self.kind.index == ANCHORS else parts),
        )


def _span(values: np.ndarray) -> str:
    return f"{values.min():.2f} to {values.max():.2f}"
