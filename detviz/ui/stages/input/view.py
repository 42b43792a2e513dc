"""The photo as the network gets it."""

import numpy as np
from PySide6.QtGui import QImage

from detviz.pipeline.memo import remember_last
from detviz.pipeline.trace import Trace
from detviz.ui import theme
from detviz.ui.stages.base import StageView
from detviz.ui.widgets.formula import Formula, Term, frac, words, worked
from detviz.ui.widgets.layout import column, plain_label
from detviz.ui.widgets.pictures import rgb_image
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, join, note, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace


class InputView(StageView):
    about = (
        "The network never sees your photo, but this resized, normalised and padded copy. "
        "An object that shrinks to a few pixels here is already lost."
    )
    hint = "Zoom in to see the pixels that the network gets"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        if self.trace.listed:
            self.about = "The function gets the photo as it is. How it resizes it, if at all, is out of detviz's sight."
            self.hint = ""
        self.add_input_controls()
        self.timings = Bars()
        self.timing_title = plain_label(role="heading")
        self.presents_panel = False
        self.panel = column(self.timing_title, (self.timings, 1))

    def bounds(self) -> np.ndarray:
        return self.trace.transform.to_photo(np.array([0, 0, *self.trace.transform.padded]))

    def refresh(self) -> None:
        timings = self.trace.timings
        self.timing_title.setText(f"Measured time on this photo: {1000 * sum(timings.values()):,.0f} ms")
        self.timings.show_bars(
            [Bar(name, time, f"{1000 * time:,.1f} ms", theme.CANDIDATE) for name, time in timings.items()]
        )

    def draw(self, sketch: Sketch) -> None:
        transform = self.trace.transform
        sketch.picture(
            self._image(self.trace), self.bounds(), smooth=sketch.scale * transform.photo[0] < 3 * transform.resized[0]
        )
        if transform.padded != transform.resized:
            sketch.boxes(self.bounds(), theme.SUPPRESSED.named("with padding", dashed=True), 1)
        if self.trace.listed:
            return
        sketch.boxes(np.array([0, 0, *transform.photo]), theme.CANDIDATE.named("resized photo"), 1)
        if (box := self.workspace.selected_box()) is not None:
            x1, y1, x2, y2 = transform.to_input(box)
            sketch.tagged(box, f"{x2 - x1:.0f}×{y2 - y1:.0f} input px", theme.SELECTED)

    def formula(self) -> Formula | None:
        if self.trace.listed:
            return None
        transform, box = self.trace.transform, self.workspace.selected_box()
        photo = Term("the photo's size", theme.CANDIDATE, np.array([0, 0, *transform.photo]))
        selected = Term("the selected box", theme.SELECTED, box)
        lines = []
        for axis, name in enumerate(("width", "height")):
            old, new = transform.photo[axis], transform.resized[axis]
            if box is None:
                lines.append(f"{words(name)}: {frac(new, photo(old))} = {new / old:.3f}")
            else:
                size, result = worked(
                    lambda size, scale=new / old: size * scale, box[axis + 2] - box[axis], places=0, least=0
                )
                lines.append(rf"{words(name)} = {selected(size)} \cdot {frac(new, photo(old))} = {selected(result)}")
        title = "The photo's scale" if box is None else "The selected box, in input pixels"
        return Formula(lines, [photo, selected], title)

    def describe(self) -> Markup:
        transform = self.trace.transform
        if self.trace.listed:
            return table([("Photo", "{:,}×{:,}".format(*transform.photo))])
        (width, height), (new_width, new_height), (full_width, full_height) = (
            transform.photo,
            transform.resized,
            transform.padded,
        )
        left, top = transform.offset
        before = f"{left} px left, {top} px above, " * any(transform.offset)
        scale = f"{new_width / width:.3f}"
        if abs(new_height - height * new_width / width) > 2 + height / width:  # more than rounding would make it
            scale += f" across and {new_height / height:.3f} down"
        rows = [
            ("Photo", f"{width:,}×{height:,}"),
            ("Resized", f"{new_width}×{new_height}, a scale of {scale}"),
            (
                "Padding",
                before + f"{full_width - new_width - left} px right, {full_height - new_height - top} px below",
            ),
            ("Tensor", f"3×{full_height}×{full_width}"),
        ]
        if self.pointer is not None:
            x, y = np.floor(transform.to_input(self.pointer)).astype(int)
            if 0 <= x < full_width and 0 <= y < full_height:
                rows.append((f"Pixel ({x}, {y})", "RGB " + ", ".join(map(str, self.trace.input_pixels[y, x]))))
        padding = note(f"Padding lets every stride divide the size. It is {transform.fill}.")
        return join(heading("Sizes"), table(rows), padding if transform.padded != transform.resized else "")

    @remember_last
    def _image(self, trace: Trace) -> QImage:
        return rgb_image(trace.input_pixels)
