"""How a box of any size becomes a fixed grid of features."""

import numpy as np
from PySide6.QtCore import QRectF

from detviz.ops.boxes import contains, sizes
from detviz.ops.roi import Aligned, pyramid_level, roi_align, roi_pool
from detviz.pipeline.level import Level
from detviz.pipeline.memo import remember_last
from detviz.pipeline.region_head import Pooling
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.stages.roi.loupe import Loupe
from detviz.ui.stages.roi.scenes import AlignScene, Cut, PoolScene
from detviz.ui.widgets.camera import Camera
from detviz.ui.widgets.canvas import box_between
from detviz.ui.widgets.controls import Slider
from detviz.ui.widgets.layout import row
from detviz.ui.widgets.pictures import heat_image
from detviz.ui.widgets.plots import Tile, Tiles
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, strong, table
from detviz.workspace.workspace import Workspace


def _telling_sample(aligned: Aligned) -> tuple[int, int]:
    """A bright one that lies well between its four cells."""
    brightness = (aligned.samples - aligned.samples.min()) / (np.ptp(aligned.samples) or 1)
    betweenness = np.outer(aligned.y.weights.prod(axis=1), aligned.x.weights.prod(axis=1))
    return divmod(int((brightness + 4 * betweenness).argmax()), aligned.samples.shape[1])


class RoiView(StageView):
    about = (
        "A proposal of any size is cut from the feature map into a fixed grid of bins. "
        "RoIAlign interpolates between cells; RoIPool rounds to whole ones."
    )
    hint = "Click a sample point · drag the box or its corners · Shift+drag draws a box of your own"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        pooling = self.pooling
        self.method: str = pooling.method
        self.cut: Cut | None = None
        self.sample = (0, 0)
        self._framed: np.ndarray | None = None
        self._grabbed: tuple[np.ndarray, np.ndarray] | None = None
        self._dragging = False
        self._bin_counts = sorted({2, 7, 14, pooling.bins})
        self._sample_counts = sorted({0, 1, 2, 3, 4, max(0, pooling.samples)})
        self.bins = self.add_choice(
            "Bins",
            f"The output's size. The model uses {pooling.bins}×{pooling.bins}",
            [f"{count}×{count}" for count in self._bin_counts],
            self._bin_counts.index(pooling.bins),
        )
        usual = max(0, pooling.samples) if pooling.method == "align" else 2
        self.samples = self.add_choice(
            "Samples a bin",
            "RoIAlign's points in each bin. Auto takes about one for each cell",
            [f"{count}²" if count else "Auto" for count in self._sample_counts],
            self._sample_counts.index(usual),
        )
        self.maximum = self.add_choice(
            "Combine by", "torchvision takes the mean of a bin's samples, the textbook their maximum", ["Mean", "Max"]
        )
        self.channel = self.add_slider(
            Slider(
                "Channel",
                "Every channel is cut alike. This opens on the box's strongest",
                0,
                len(self.trace.levels[0].features) - 1,
                0,
                0,
            )
        )
        self.aligned = self.add_switch("Aligned", "Shift RoIAlign's box by half a cell. torchvision's detectors do not")
        self.even_bins = self.add_switch(
            "Textbook pool", "RoIPool's bins without overlap. torchvision rounds each outwards"
        )
        self.zoomed = self.add_switch("Zoom to box", "ImageTransform the box, or the whole photo", True)
        self.controls[-3:] = [row(*self.controls[-3:], None, spacing=10)]
        self.camera = Camera(self)
        self.scenes = (AlignScene(self), PoolScene(self))
        self.loupe, self.outputs = Loupe(), Tiles()
        self.panel = row((self.loupe, 1), (self.outputs, 3), spacing=0)
        self.outputs.picked.connect(self._pick_bin)

    @property
    def pooling(self) -> Pooling:
        assert self.trace.pooling is not None
        return self.trace.pooling

    def _level_of(self, box: np.ndarray) -> tuple[Level, float]:
        place = int(self.pooling.choose(self.trace.transform.to_input(box)))
        return self.trace.levels[self.pooling.levels[place]], self.pooling.scales[place]

    @remember_last
    def _channel(self, level: Level, channel: int) -> np.ndarray:
        return np.ascontiguousarray(level.features[channel])

    def bounds(self) -> np.ndarray | None:
        return self._framed if self.zoomed.isChecked() else None

    def follow(self) -> None:
        box = self.workspace.selected_region()
        if box is None or self._dragging:
            return
        level, scale = self._level_of(box)
        self._framed = box + self.trace.transform.lengths_to_photo(np.array([-1.2, -1.2, 1.2, 1.8]) / scale)
        assert self.camera is not None
        self.camera.look_at(None)
        if self.selection.drawn is None:
            cut = roi_align(level.features, self.trace.transform.to_input(box) * scale, 2, 3)
            self.channel.show_value(int(cut.samples.mean(axis=(1, 2)).argmax()))
            self.cut = None

    def grab(self, point: np.ndarray, shift: bool) -> bool:
        box, self._grabbed = self.workspace.selected_region(), None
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

    def _pick_bin(self, tile: int, x: float, y: float) -> None:
        if self.cut is not None:
            self.sample = (int(y) * self.cut.aligned.y.per_bin, int(x) * self.cut.aligned.x.per_bin)
            self.touched.emit()

    def refresh(self) -> None:
        box, before = self.workspace.selected_region(), self.cut
        if box is None:
            self.cut = None
            self.outputs.show_tiles([])
            self.loupe.show_sample(None, self.sample)
            return
        level, scale = self._level_of(box)
        values = self._channel(level, int(self.channel.value))
        cell_box, bins = self.trace.transform.to_input(box) * scale, self._bin_counts[self.bins.index]
        samples = self._sample_counts[self.samples.index]
        aligned = roi_align(values, cell_box, bins, samples, self.aligned.isChecked(), self.maximum.index == 1)
        pooled = roi_pool(values, cell_box, bins, self.even_bins.isChecked())
        self.cut = Cut(self.trace.transform, scale, box, values, aligned, pooled)
        if before is None or before.aligned.samples.shape != aligned.samples.shape:
            self.sample = _telling_sample(aligned)
        self.loupe.show_sample(self.cut, self.sample)
        difference, (bin_row, bin_column) = np.abs(aligned.output - pooled.output), self._bin(self.cut)
        outline = QRectF(bin_column, bin_row, 1, 1)
        low, high = self.cut.span
        self.outputs.show_tiles(
            [
                Tile(
                    heat_image(output, start, start + high - low),
                    f"{name}\nthis bin: {output[bin_row, bin_column]:.3f}",
                    theme.SELECTED,
                    outline=outline,
                )
                for name, output, start in (
                    ("RoIAlign's output", aligned.output, low),
                    ("RoIPool's output", pooled.output, low),
                    ("Their difference", difference, 0),
                )
            ]
        )

    def _bin(self, cut: Cut) -> tuple[int, int]:
        return self.sample[0] // cut.aligned.y.per_bin, self.sample[1] // cut.aligned.x.per_bin

    def describe(self) -> Markup:
        if (cut := self.cut) is None:
            return paragraph("Drag a box on the photo.")
        return join(self._describe_sample(cut), self._describe_rounding(cut), self._describe_level(cut))

    def _describe_sample(self, cut: Cut) -> Markup:
        (sample_row, sample_column), (bin_row, bin_column) = self.sample, self._bin(cut)
        x, y = cut.aligned.x, cut.aligned.y
        rows: list[tuple[object, ...]] = [
            (
                f"Cell ({cx}, {cy})",
                f"{wx:.2f}·{wy:.2f} = {wx * wy:.2f}",
                f"× {cut.values[cy, cx]:.3f}",
                f"= {wx * wy * cut.values[cy, cx]:.3f}",
            )
            for cx, cy, wx, wy in cut.neighbours(sample_row, sample_column)
        ]
        rows.append(("Sum", "", "", strong(f"= {cut.aligned.samples[self.sample]:.3f}")))
        in_bin = cut.aligned.samples[bin_row * y.per_bin :, bin_column * x.per_bin :][: y.per_bin, : x.per_bin]
        return join(
            heading(f"Sample at ({x.points[sample_column]:.2f}, {y.points[sample_row]:.2f}): weight × value"),
            table(rows),
            note(
                f"Its bin's {in_bin.size} samples: mean {in_bin.mean():.3f} (torchvision), "
                f"maximum {in_bin.max():.3f} (textbook)."
            ),
        )

    def _describe_rounding(self, cut: Cut) -> Markup:
        widths = ", ".join(map(str, np.diff(cut.pooled.x).ravel()))
        rows = [
            ("Box in cells", ", ".join(f"{value:.2f}" for value in cut.cell_box)),
            ("Rounded", ", ".join(map(str, cut.pooled.rounded))),
            ("Bin widths", f"{widths}; exact: {sizes(cut.cell_box)[0] / len(cut.pooled.x):.2f}"),
        ]
        return join(heading("RoIPool errs twice"), table(rows))

    def _describe_level(self, cut: Cut) -> Markup:
        pooling, input_box = self.pooling, self.trace.transform.to_input(cut.box)
        if len(pooling.levels) == 1:
            return Markup()
        wanted, (width, height) = (
            pyramid_level(input_box, pooling.canonical_size, pooling.canonical_level),
            sizes(input_box),
        )
        size = f"√({width:.0f}·{height:.0f}) / {pooling.canonical_size:g}"
        formula = f"⌊{pooling.canonical_level} + log₂({size})⌋ = ⌊{wanted:.2f}⌋"
        first, last = (self.trace.levels[pooling.levels[end]].name for end in (0, -1))
        return join(
            heading(f"Cut from {self._level_of(cut.box)[0].name}"),
            paragraph(f"{formula}, kept within {first} to {last}."),
        )
