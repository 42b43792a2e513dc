"""How a box of any size becomes a fixed grid of features."""

from dataclasses import replace

import numpy as np
from PySide6.QtWidgets import QWidget

from detviz.ops.boxes import centres, contains, sizes
from detviz.ops.roi import roi_align
from detviz.pipeline.level import Level
from detviz.pipeline.memo import remember_last
from detviz.pipeline.region_head import Pooling
from detviz.ui.stages.base import StageView
from detviz.ui.stages.roi import words
from detviz.ui.stages.roi.cut import Cut, CutStep
from detviz.ui.stages.roi.figures import Outputs, Weights
from detviz.ui.stages.roi.scenes import AlignScene, Cells, PoolScene
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import box_between
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.diagram import Diagram
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, table
from detviz.ui.widgets.steps import Steps
from detviz.workspace.workspace import Workspace

_NAMES = ("Project", "Snap | split", "Split | sample", "Max | interpolate", "Weights", "Outputs")
_METHODS = {"pool": "RoIPool", "align": "RoIAlign"}
_FEW_BINS = 2
_FEW_CELLS = 6.2  # along a side: each cell has room for its number, and seven columns do not halve evenly


class RoiView(StageView):
    about = (
        "A region of any size is cut from the feature map into a fixed grid of bins. "
        "RoIPool rounds to whole cells; RoIAlign interpolates between them."
    )
    hint = "Space plays the steps · click a sample or a bin · drag the box or its edges · Shift+drag draws your own"
    has_textbook = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        pooling = self.pooling
        self.cut: Cut | None = None
        self.cells: Cells | None = None
        self.sample = (0, 0)
        """(row, column) among all of RoIAlign's samples. Its bin is the chosen one."""
        self._place, self._span = 0, (0.0, 1.0)
        self._framed: np.ndarray | None = None
        self._grabbed: tuple[np.ndarray, np.ndarray] | None = None
        self._dragging = False
        self.player = Steps(_NAMES)
        self.player.stepped.connect(self.touched)
        tip = "Few bins on few cells, which can be followed by hand; or the cut that the model makes"
        self.setting = self.add_choice("Setting", tip, ["By hand", "The model's"])
        self.setting.chosen.connect(self._take_setting)
        self._bin_counts = sorted({_FEW_BINS, 3, 7, 14, pooling.bins})
        self.bins = self.add_choice("Bins", "The output's size", [f"{count}×{count}" for count in self._bin_counts])
        self.bins.show_index(self._bin_counts.index(_FEW_BINS))
        self._sample_counts = sorted({0, 1, 2, 3, 4, self._usual_samples})
        self.samples = self.add_choice(
            "Samples a bin",
            "RoIAlign's points in each bin. Auto takes about one for each cell",
            [f"{count}²" if count else "Auto" for count in self._sample_counts],
            self._sample_counts.index(2),
        )
        tip, channels = "Every channel is cut alike. This opens on the box's strongest", len(self._level.features)
        self.channel = self.add_slider(Slider("Channel", tip, 0, channels - 1, 0, 0))
        tip = "RoIAlign's aligned=True, which torchvision's detectors do not use"
        self.aligned = self.add_switch("Shift RoIAlign by half a cell", tip)
        self.camera = Camera(self)
        self.scenes = (PoolScene(self), AlignScene(self))
        self.figure = self.large = Diagram(760, 290)
        self.outputs = Diagram()
        self.panel = column(self.player, (self.outputs, 1))

    @property
    def pooling(self) -> Pooling:
        assert self.trace.pooling is not None
        return self.trace.pooling

    @property
    def step(self) -> CutStep:
        return CutStep(self.player.step)

    @property
    def by_hand(self) -> bool:
        return self.setting.index == 0

    @property
    def _usual_samples(self) -> int:
        return max(0, self.pooling.samples) if self.pooling.method == "align" else 2

    @property
    def _level(self) -> Level:
        return self.trace.levels[self.pooling.levels[self._place]]

    def _models_place(self, box: np.ndarray) -> int:
        return int(self.pooling.choose(self.trace.transform.to_input(box)))

    def _box(self) -> np.ndarray | None:
        """By hand, a region that has too many cells even on the coarsest map gives way to its middle."""
        box = self.workspace.selected_region()
        if box is None or not self.by_hand or self.selection.drawn is not None:
            return box
        most = self.trace.transform.lengths_to_photo(np.full(2, _FEW_CELLS / self.pooling.scales[-1]))
        half = np.minimum(sizes(box), most) / 2
        return box if (sizes(box) <= most).all() else np.concatenate([centres(box) - half, centres(box) + half])

    def is_models_cut(self, method: str) -> bool:
        cut, pooling, region = self.cut, self.pooling, self.workspace.selected_region()
        if cut is None or region is None or method != pooling.method or cut.textbook:
            return False
        is_sampled_alike = method == "pool" or (cut.samples == self._usual_samples and not cut.is_shifted)
        is_placed_alike = self._place == self._models_place(region) and np.array_equal(cut.box, region)
        return cut.bins == pooling.bins and is_sampled_alike and is_placed_alike

    def title_of(self, method: str) -> str:
        remark = " · what this model does" if self.is_models_cut(method) else " · textbook" if self.textbook else ""
        return _METHODS[method] + remark

    @remember_last
    def _channel(self, level: Level, channel: int) -> np.ndarray:
        return np.ascontiguousarray(level.features[channel])

    def bounds(self) -> np.ndarray | None:
        return self._framed

    def _take_setting(self) -> None:
        self.bins.show_index(self._bin_counts.index(_FEW_BINS if self.by_hand else self.pooling.bins))
        self.samples.show_index(self._sample_counts.index(2 if self.by_hand else self._usual_samples))
        self.aligned.setChecked(False)
        self.follow()
        self.touched.emit()

    def follow(self) -> None:
        if (box := self._box()) is None or self._dragging:
            return
        transform, scales = self.trace.transform, self.pooling.scales
        self._place = self._models_place(box)
        if self.by_hand:
            longest = sizes(transform.to_input(box)).max()
            self._place = next(
                (at for at, scale in enumerate(scales) if longest * scale <= _FEW_CELLS), len(scales) - 1
            )
        cell_box = transform.to_input(box) * scales[self._place]
        margin = 0.5 + sizes(cell_box).max() * np.array([0.1, 0.1, 0.07, 0.05])
        self._framed = transform.to_photo((cell_box.round() + margin * np.array([-1, -1, 1, 1])) / scales[self._place])
        assert self.camera is not None
        self.camera.look_at(None)
        if self.selection.drawn is None:
            self.channel.show_value(
                int(roi_align(self._level.features, cell_box, 2, 3).output.sum(axis=(1, 2)).argmax())
            )
            self.cut = None

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        box, self._grabbed = self._box(), None
        if box is not None and not shift:
            reach = max(self.scenes[0].reach, self.scenes[1].reach)
            if not contains(box + np.array([-1, -1, 1, 1]) * reach, point):
                return False
            edges = np.abs(box - np.tile(point, 2)) <= reach
            self._grabbed = box, edges if edges.any() else ~edges
        return True

    def drag(self, start: np.ndarray, point: np.ndarray, finished: bool) -> None:
        self._dragging = not finished
        if self._grabbed is not None:
            box, edges = self._grabbed
            start, point = np.split(box + edges * np.tile(point - start, 2), 2)
        self.workspace.select_drawn(box_between(start, point))
        if finished:
            self.follow()
            self.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        if self.cut is not None:
            distances = np.linalg.norm(self.cut.sample_points() - point, axis=-1)
            self.sample = divmod(int(distances.argmin()), distances.shape[1])
            self.touched.emit()

    def pick_bin(self, row: int, column: int) -> None:
        if self.cut is not None:
            self.sample = (row * self.cut.aligned.y.per_bin, column * self.cut.aligned.x.per_bin)
            self.touched.emit()

    def refresh(self) -> None:
        box, before, step = self._box(), self.cut, self.step
        self.shows = "figure" if step >= CutStep.WEIGHTS and box is not None else "photo"
        self.presents_panel = step is not CutStep.OUTPUTS
        if box is None:
            self.cut = self.cells = None
            self.outputs.display(None)
            return
        transform, scale, channel = self.trace.transform, self.pooling.scales[self._place], int(self.channel.value)
        values, counts = (
            self._channel(self._level, channel),
            (self._bin_counts[self.bins.index], self._sample_counts[self.samples.index]),
        )
        cut = self.cut = Cut(transform, scale, box, values, *counts, self.aligned.isChecked(), self.textbook)
        if before is None or before.aligned.samples.shape != cut.aligned.samples.shape:
            self.sample = cut.telling_sample()
        if not self._dragging:
            x1, y1, x2, y2 = cut.window
            near = values[y1:y2, x1:x2]
            self._span = float(near.min()), float(near.max())
        self.cells = Cells(
            self._level, channel, values, transform, scale, self._span, cut.window, step is CutStep.PROJECT
        )
        outputs = Outputs(cut, self._span, cut.bin_of(self.sample), step >= CutStep.VALUES, False, self.pick_bin)
        self.outputs.display(None if step is CutStep.OUTPUTS else outputs)
        if step is CutStep.OUTPUTS:
            self.large.display(replace(outputs, compared=True))
        elif step is CutStep.WEIGHTS:
            point = float(cut.aligned.x.points[self.sample[1]]), float(cut.aligned.y.points[self.sample[0]])
            self.large.display(Weights(tuple(cut.neighbours(*self.sample)), point))

    def key_controls(self) -> list[QWidget | str]:
        return [self.player, self.setting]

    def caption(self) -> str:
        if (cut := self.cut) is None or (region := self.workspace.selected_region()) is None:
            return "Shift+drag a box on the photo."
        return words.caption(self.step, cut, self.pooling.bins, not np.array_equal(cut.box, region))

    def formula(self) -> Formula | None:
        if (cut := self.cut) is None:
            return None
        formula = words.formula(self.step, cut, self.sample, self._span)
        region = self.workspace.selected_region()
        if self.step is CutStep.PROJECT and region is not None and self._place > self._models_place(region):
            own = self.trace.levels[self.pooling.levels[self._models_place(region)]].name
            return replace(formula, note=f"The model cuts from {own}. {self._level.name} has fewer cells to read.")
        if self.step is CutStep.PROJECT and not self.by_hand and len(self.pooling.levels) > 1:
            first, last = (self.trace.levels[self.pooling.levels[end]].name for end in (0, -1))
            line = words.level_line(self.pooling, self.trace.transform.to_input(cut.box))
            return replace(formula, lines=[line, *formula.lines], note=f"The level is kept within {first} to {last}.")
        return formula

    def describe(self) -> Markup:
        if (cut := self.cut) is None or (region := self.workspace.selected_region()) is None:
            return paragraph(self.caption())
        pooling = self.pooling
        own_level = self.trace.levels[pooling.levels[self._models_place(region)]].name
        rows = [
            ("On show", f"{cut.bins}×{cut.bins} bins from {self._level.name}"),
            ("The model", f"{_METHODS[pooling.method]}, {pooling.bins}×{pooling.bins} bins from {own_level}"),
            ("Box in cells", ", ".join(f"{value:.2f}" for value in cut.cell_box)),
        ]
        shrunk = (
            ""
            if np.array_equal(cut.box, region)
            else note("This is the region's middle, so that its cells can be read.")
        )
        return join(paragraph(self.caption()), heading("This cut"), table(rows), shrunk)
