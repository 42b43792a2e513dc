"""One object in the feature pyramid, in the backbone's own stages and in an image pyramid, with the cost of each."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QImage

from detviz.ops.boxes import centres, intersection, sizes
from detviz.pipeline.pyramid import Copy, Dissection
from detviz.pipeline.trace import Trace
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.stages.pyramid.board import HEIGHT, WIDTH, Board, box_at, carry, fit_into
from detviz.ui.widgets.clipping import clipped
from detviz.ui.widgets.pictures import heat_image, rgb_image
from detviz.ui.widgets.plots import Bar
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, strong
from detviz.ui.widgets.sketch import Sketch

_PHOTO, _NAMES, _TOP, _COPIES = 250, 112, 18, 116
_PITCH = (HEIGHT - _TOP) / 3
_WAYS = ("Image pyramid", "Backbone stages", "Feature pyramid")
_OUTCOMES = ("deep at every size,\nbut slow", "fast, but the fine\nmaps are shallow", "deep at every size,\nand fast")


@dataclass(frozen=True, eq=False)
class _Map:
    name: str
    image: QImage | None = None
    input_extent: np.ndarray | None = None


def _map(name: str, strength: np.ndarray, input_extent: np.ndarray) -> _Map:
    return _Map(name, heat_image(strength, strength.min(), strength.max()), input_extent)


def board_for(transform: ImageTransform) -> Board:
    return Board(
        transform.photo, fit_into(transform.photo, box_at(0, _COPIES + 46, _PHOTO - 12, HEIGHT - _COPIES - 66))
    )


class Rivals:
    """A row for each way to handle scale, and a column for each stride. `copies` is None until they have been run."""

    def __init__(self, trace: Trace, parts: Dissection, copies: tuple[Copy, ...] | None) -> None:
        self.trace, self.parts, self.copies, self.board = trace, parts, copies, board_for(trace.transform)
        self.levels = trace.levels[: len(parts.merges)]
        resized = [_Map("running…")] * len(self.levels)
        for index, copy in enumerate(copies or ()):
            if copy.stage:
                name = f"{copy.stage.name} of the photo ×{copy.scale:g}"
                resized[index] = _map(name, copy.stage.strength, box_at(0, 0, *copy.extent))
            else:
                resized[index] = _Map("×{:g}: {}×{}\nis too large to run".format(copy.scale, *copy.size))
        stages = [_map(each.stage.name, each.stage.strength, each.merged.input_extent) for each in parts.merges]
        self.rows = (resized, stages, [_map(level.name, level.strength, level.input_extent) for level in self.levels])
        x1, y1, x2, y2 = trace.transform.to_input(box_at(0, 0, *trace.transform.photo)).round().astype(int)
        self._image = rgb_image(trace.input_pixels[y1:y2, x1:x2])

    def costs(self) -> list[Bar]:
        """Copies that were not run make the image pyramid's a lower bound."""
        backbone, copies = self.parts.backbone_seconds, self.copies or ()
        seconds = (sum(copy.seconds for copy in set(copies)), backbone, backbone + self.parts.pyramid_seconds)
        texts = [f"{1000 * each:,.0f} ms, ×{each / backbone:.1f}" for each in seconds]
        texts[0] = ("over " * any(copy.stage is None for copy in copies) + texts[0]) if copies else "running…"
        inks = (theme.SUPPRESSED, theme.SUPPRESSED, theme.CANDIDATE)
        return [Bar(*parts) for parts in zip(_WAYS, seconds, texts, inks, strict=True)]

    def draw(self, sketch: Sketch, input_box: np.ndarray, home: int) -> None:
        board, width = self.board, (WIDTH - _PHOTO - _NAMES) / len(self.levels)
        half = np.maximum(0.65 * sizes(input_box), max(self.levels[-1].stride))
        window = np.concatenate([centres(input_box) - half, centres(input_box) + half])
        window = intersection(window, box_at(0, 0, *self.trace.transform.resized))
        if not sizes(window).all():
            window = box_at(0, 0, *self.trace.transform.resized)
        self._draw_copies(sketch, input_box)
        costs = self.costs()
        for column, level in enumerate(self.levels):
            cells = "{:.0f}×{:.0f} cells".format(*sizes(input_box) / level.stride)
            room = box_at(_PHOTO + _NAMES + column * width, 0, width, _TOP - 4)
            board.write(
                sketch, room, f"Stride {max(level.stride)}: {cells}" if width > 120 else cells, bold=column == home
            )
        for index, (way, matched, maps) in enumerate(zip(_WAYS, _OUTCOMES, self.rows, strict=True)):
            top = _TOP + index * _PITCH
            board.write(sketch, box_at(_PHOTO, top + 24, _NAMES, 16), way, bold=True)
            board.write(sketch, box_at(_PHOTO, top + 42, _NAMES, 30), matched)
            board.write(sketch, box_at(_PHOTO, top + 74, _NAMES, 16), costs[index].text, bold=True)
            for column, each in enumerate(maps):
                room = box_at(_PHOTO + _NAMES + column * width + 4, top, width - 8, _PITCH - 21)
                if each.image is None or each.input_extent is None:
                    board.write(sketch, room, each.name)
                    continue
                tile = fit_into(sizes(window), room)
                place = board.to_photo(tile)
                with clipped(sketch, place):
                    sketch.picture(each.image, carry(each.input_extent, window, place))
                    sketch.boxes(carry(input_box, window, place), theme.SELECTED.named("the object"), 1.5)
                board.caption(sketch, tile, each.name)

    def _draw_copies(self, sketch: Sketch, input_box: np.ndarray) -> None:
        """The image pyramid's images, to scale, in the order of its row of maps."""
        board, size = self.board, np.array(self.trace.transform.resized)
        scales = sorted({max(self.levels[-1].stride) / max(level.stride) for level in self.levels}, reverse=True)
        unit = min((_PHOTO - 6 - 6 * len(scales)) / (sum(scales) * size[0]), (_COPIES - _TOP) / (scales[0] * size[1]))
        board.write(sketch, box_at(0, 0, _PHOTO - 12, _TOP - 4), "The image pyramid's images", bold=True)
        x = 0.0
        for scale in scales:
            width, height = size * scale * unit
            place = board.to_photo(tile := box_at(x, _COPIES - height, width, height))
            sketch.picture(self._image, place, smooth=True)
            sketch.boxes(carry(input_box, box_at(0, 0, *size), place), theme.SELECTED.named(""), 1)
            board.caption(sketch, tile, f"×{scale:g}")
            x += width + 6

    def describe(self) -> Markup:
        merges, last = self.parts.merges, self.parts.merges[-1].stage.name
        channels = ", ".join(str(merge.stage.channels) for merge in merges)
        pixels = sum({(max(self.levels[-1].stride) / max(level.stride)) ** 2 for level in self.levels})
        return join(
            heading("Three ways to see every size"),
            paragraph(
                strong("Image pyramid: "),
                f"the photo is enlarged until {last} has as many cells on the object, and the backbone runs on each "
                f"copy. That is {pixels:g} times the pixels.",
            ),
            paragraph(
                strong("Backbone stages: "),
                f"one pass, but {merges[0].stage.name} has been through few layers and sees edges more than objects. "
                f"The stages have {channels} channels, so they cannot share a head.",
            ),
            paragraph(strong("Feature pyramid: "), f"the same pass, with {last} handed down to the fine maps."),
            note("Maps show the root mean square of their channels. The times were measured just now, on this photo."),
        )
