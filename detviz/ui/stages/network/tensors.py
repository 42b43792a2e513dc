"""What each block gave on this photo: its picture, with the selection in it, and its shape."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QImage

from detviz.detectors.base import Detector
from detviz.detectors.capabilities import HasBackbone
from detviz.ops.boxes import centres
from detviz.ops.roi import roi_align, roi_pool
from detviz.pipeline.head import Progress
from detviz.pipeline.level import Level
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.queries import Attention, Sampling
from detviz.pipeline.trace import Replay, Trace
from detviz.ui import theme
from detviz.ui.stages.network.roles import Node, Role
from detviz.ui.stages.network.thumbnail import Share, Sheet, Thumbnail, ThumbnailMark
from detviz.ui.widgets.pictures import heat_image, rgb_image
from detviz.workspace.open_dataset import Photo

_LETTER = re.compile(r"(?<![A-Za-z])(?:[AKRNCHWSD]|bins)(?![A-Za-z])")
_MOST_BOXES, _MOST_DOTS, _MOST_BARS, _MOST_MAPS = 60, 700, 5, 6
_DIM = 0.5
_SQUARE = np.array([0.0, 0, 1, 1])


class Map(NamedTuple):
    name: str
    channels: int
    strength: np.ndarray


class BlockOutput(NamedTuple):
    thumbnail: Thumbnail
    shape: str
    picture: str = ""
    """What the thumbnail shows, in a sentence."""


def backbone_maps(detector: Detector, trace: Trace, photo: Photo, progress: Progress) -> tuple[Map, ...]:
    """A trace keeps only the maps that the head reads, so those before a neck take another pass."""
    if not isinstance(detector, HasBackbone) or photo.pixels is None:
        return ()
    stages, read = detector.backbone(trace, photo.pixels, progress).stages, {level.shape for level in trace.levels}
    passed_on = [stage for stage in stages if stage.shape in read] or stages
    return tuple(Map(stage.name, len(stage.features), stage.strength) for stage in passed_on)


def crop_and_features(trace: Trace, source: int, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    assert trace.warping and trace.region_head
    box = trace.region_head.proposer.input_boxes(np.array([source]))
    return trace.warping.crops(box)[0], trace.warping.features(box, progress)[0]


def levels_of(node: Node, nodes: list[Node], trace: Trace) -> tuple[Level, ...]:
    """Those of the trace's levels that a block made. A backbone's own are named C, as in the papers."""
    makers = [each for each in nodes if each.role in (Role.BACKBONE, Role.NECK) and not each.block.per_region]
    early = tuple(level for level in trace.levels if level.name.startswith("C")) if len(makers) > 1 else ()
    if makers and node is makers[-1]:
        return tuple(level for level in trace.levels if level not in early)
    return early if node.role is Role.BACKBONE else ()


@dataclass(frozen=True, eq=False)
class Tensors:
    """Of one trace and one selection. Only `proposals`, `nms` and `detections` follow the thresholds."""

    trace: Trace
    photo: QImage
    source: int | None
    label: int | None
    scores: np.ndarray | None
    """The source's, once the head has scored it."""

    def input(self, node: Node) -> BlockOutput:
        transform, marks = self.trace.transform, self._selected(self._box)
        if node.role is Role.PHOTO:
            return self._output(
                node, self._sheet(marks, 0), "The photo as it is.", H=transform.photo[1], W=transform.photo[0]
            )
        sheet = Sheet(rgb_image(self.trace.input_pixels), self._padded, marks)
        return self._output(node, sheet, "The network's input.", H=transform.padded[1], W=transform.padded[0])

    def tiles(self, node: Node) -> BlockOutput:
        """The tiles, or what the detector gives on the selection's."""
        listed, tiling = self.trace.listed, self.trace.tiling
        assert listed and tiling
        own = 0 if self.source is None else int(tiling.passes[self.source])
        if node.later:
            marks = (
                ThumbnailMark(tiling.windows[: tiling.tile_count], theme.POSITIVE, 1),
                *self._selected(tiling.windows[own]),
            )
            return self._output(node, self._sheet(marks, 0.2), "The tiles.", tiling.name(own), N=tiling.tile_count)
        boxes = listed.found.boxes[tiling.passes == own][:_MOST_BOXES]
        marks = (ThumbnailMark(tiling.windows[own], theme.POSITIVE, 1), ThumbnailMark(boxes, theme.CANDIDATE, 0.8, 0.6))
        return self._output(node, self._sheet(marks), "The best boxes of one pass.", N=len(tiling.windows))

    def candidates(self, node: Node, replay: Replay) -> BlockOutput:
        """Of a head that gives finished boxes only."""
        found = replay.nms.candidates
        marks = (ThumbnailMark(found.boxes[: 2 * _MOST_BOXES], theme.CANDIDATE, 0.8, 0.6), *self._selected(self._box))
        return self._output(node, self._sheet(marks), "The best boxes above the floor.", N=len(found))

    def maps(self, levels: tuple[Level, ...], others: tuple[Map, ...] | None) -> BlockOutput:
        """`others` stand in where the trace has no levels of this block. None while they are on their way."""
        picture = "Each cell's root mean square over the channels."
        maps = [Map(level.name, len(level.features), level.strength) for level in levels] or others
        if len(levels) == 1 and np.allclose(strength := levels[0].strength, strength[0, 0], rtol=1e-3):
            features, picture = (
                levels[0].features,
                "All cells' vectors have one length, so this is the channel that varies most.",
            )
            maps = [Map(levels[0].name, len(features), features[features.var(axis=(1, 2)).argmax()])]
        if not maps:
            return BlockOutput(Thumbnail(blank="" if maps is None else "not recorded"), "feature maps")
        home = self._level if levels and self._level in levels else None
        sheets = tuple(
            Sheet(_heat(each.strength), self._padded, marks, is_map=True, name=each.name * (len(maps) > 1))
            for each in maps[:_MOST_MAPS]
            for marks in [self._selected(self._box) if home is None or home.name == each.name else ()]
        )
        first, last = ("{:,}×{}×{}".format(each.channels, *each.strength.shape) for each in (maps[0], maps[-1]))
        shape = f"{len(maps)} maps, {first} to {last}" if len(maps) > 1 else f"{first} map"
        tag = f"read from {home.name}" if home and len(maps) > 1 else ""
        return BlockOutput(Thumbnail(sheets, tag=tag), shape, picture)

    def priors(self, node: Node) -> BlockOutput:
        if (grid := self.trace.grid) is None or (dense := self.trace.dense) is None:
            return self._output(node, self._sheet(), "")
        to_photo, source = self.trace.transform.to_photo, self.source or 0
        cell = grid.cell(source)
        own, level = to_photo(grid.input_boxes[source]), grid.levels[cell.level]
        if self.trace.region_head:
            objectness = dense.class_scores(grid.as_map(dense.best_keys, cell.level).max(axis=2))
            sheet = self._sheet(self._selected(own), heat=(objectness, level))
            tag = f"objectness {dense.class_scores(dense.best_keys[source]):.2f}"
            return self._output(node, sheet, f"The best objectness at each cell of {level.name}.", tag)
        places = centres(to_photo(grid.input_boxes[grid.span(cell.level)][:: grid.per_cell[cell.level]]))
        marks = [ThumbnailMark(places, theme.CANDIDATE, 2.2)] if len(places) <= _MOST_DOTS else []
        if grid.kind is PriorKind.ANCHOR:
            fellows = grid.input_boxes[source - cell.slot :][: grid.per_cell[cell.level]]
            marks += [ThumbnailMark(to_photo(fellows), theme.CANDIDATE, 1, 0.8), *self._selected(own)]
        else:
            marks.append(ThumbnailMark(centres(own), theme.SELECTED, 7))
        picture = f"The cells of {level.name}, with the selection's {grid.kind.noun}."
        return self._output(node, self._sheet(tuple(marks)), picture, f"{level.name} ({cell.column}, {cell.row})")

    def queries(self, node: Node) -> BlockOutput:
        queries, source, to_photo = self.trace.queries, self.source or 0, self.trace.transform.to_photo
        sheet, picture = self._sheet(self._selected(self._box)), "The selected query's box."
        if queries and node.later and (starts := queries.input_starts) is not None:
            marks = (
                ThumbnailMark(to_photo(starts[:_MOST_BOXES]), theme.CANDIDATE, 1, 0.6),
                *self._selected(to_photo(starts[source])),
            )
            sheet, picture = self._sheet(marks), "Where the first queries start."
        elif queries and isinstance(looks := queries.looks, Attention):
            weights = looks.weights(source)
            sheet = self._sheet(sheet.marks, heat=(weights / (weights.max() or 1), looks.level))
            picture = "Where the selected query attends in the last layer."
        elif queries and isinstance(looks := queries.looks, Sampling):
            sheet = self._sheet((ThumbnailMark(to_photo(looks.samples(source)[0]), theme.CANDIDATE, 3), *sheet.marks))
            picture = "The points that the selected query reads in the last layer."
        width = len(self.trace.levels[-1].features) if self.trace.levels else "D"
        return self._output(node, sheet, picture, f"query {source}", D=width)

    def prompt(self, node: Node) -> BlockOutput:
        if not ((phrases := self.trace.phrases) and (grid := self.trace.grid)):
            return self._output(node, self._sheet(), "")
        label = self.label or 0
        matches = grid.as_map(phrases.similarities[:, label], 0)[..., 0]
        sheet = self._sheet(heat=((matches - matches.min()) / (np.ptp(matches) or 1), grid.levels[0]))
        tag = f"“{self.trace.model.class_names[label]}”"
        return self._output(node, sheet, "Each patch's similarity to the selection's phrase.", tag)

    def pooled(self, node: Node) -> BlockOutput:
        pooling, head = self.trace.pooling, self.trace.region_head
        if pooling is None or head is None or self.source is None or (level := self._level) is None:
            return self._output(node, None, "")
        scale = pooling.scales[pooling.levels.index(self.trace.levels.index(level))]
        box = head.proposer.input_boxes(np.array([self.source]))[0] * scale
        if pooling.method == "align":
            cut = roi_align(level.features, box, pooling.bins, pooling.samples).output
        else:
            cut = roi_pool(level.features, box, pooling.bins).output
        sheet = Sheet(_heat(np.sqrt(np.square(cut).mean(axis=0))), _SQUARE, is_map=True)
        picture = "The selected region's bins, each as its root mean square over the channels."
        return self._output(
            node, sheet, picture, f"from {level.name}" * (len(pooling.levels) > 1), C=len(cut), bins=pooling.bins
        )

    def warped(self, node: Node, found: tuple[np.ndarray, np.ndarray] | None) -> BlockOutput:
        """The crop, or the vector that the network makes of it."""
        size = self.trace.warping.crop_size if self.trace.warping else "S"
        if found is None:
            return self._output(node, None, "", S=size)
        crop, vector = found
        if node.role is Role.CUT:
            return self._output(node, Sheet(rgb_image(crop), _SQUARE), "The selected region's crop.", S=size)
        columns = max(count for count in range(1, int(len(vector) ** 0.5 * 1.5) + 1) if len(vector) % count == 0)
        cells = vector.reshape(-1, columns)
        sheet = Sheet(_heat(cells), np.array([0.0, 0, *cells.shape[::-1]]), is_map=True)
        return self._output(node, sheet, "The selected region's feature vector, folded into rows.", D=len(vector))

    def head(self, node: Node) -> BlockOutput:
        trace, names, label = self.trace, self.trace.model.class_names, self.label
        if self.scores is None or label is None or self.source is None:
            return self._output(node, None, "")
        if (grid := trace.grid) and (dense := trace.dense) and not trace.region_head:
            level = grid.cell(self.source).level
            heat = dense.class_scores(grid.as_map(dense.keys[:, label], level).max(axis=2))
            sheet = self._sheet(self._selected(self._box), heat=(heat / (heat.max() or 1), grid.levels[level]))
            picture = f"The score for {names[label]} at each cell of {grid.levels[level].name}."
            return self._output(node, sheet, picture, f"{names[label]} {self.scores[label]:.2f}")
        best = [each for each in np.argsort(-self.scores)[:_MOST_BARS].tolist() if each != label]
        low, high = trace.model.score_range
        lengths = np.clip((self.scores - low) / (high - low), 0, 1).tolist()
        bars = (
            Share(names[each], lengths[each], f"{self.scores[each]:z.2f}", each == label) for each in (label, *best)
        )
        output = self._output(node, None, "The selection's best classes.")
        return output._replace(thumbnail=Thumbnail(bars=tuple(bars)[:_MOST_BARS]))

    def proposals(self, node: Node, replay: Replay) -> BlockOutput:
        if replay.proposals is None or (head := self.trace.region_head) is None:
            return self._output(node, None, "")
        kept, tag = replay.proposals.kept, ""
        marks: tuple[ThumbnailMark, ...] = (ThumbnailMark(kept.boxes[:_MOST_BOXES], theme.CANDIDATE, 0.8, 0.6),)
        if self.source is not None:
            marks += self._selected(head.regions(np.array([self.source]))[0])
            tag = "not proposed" if (row := kept.row_of(self.source)) is None else f"number {row + 1:,}"
        picture = f"The first {min(len(kept), _MOST_BOXES)} regions."
        return self._output(node, self._sheet(marks), picture, tag, R=len(kept))

    def nms(self, node: Node, replay: Replay) -> BlockOutput:
        candidates, kept = replay.nms.candidates, replay.detections
        marks = (
            ThumbnailMark(candidates.boxes[: 2 * _MOST_BOXES], theme.SUPPRESSED, 0.8, 0.5),
            ThumbnailMark(kept.boxes[:10], theme.CANDIDATE, 1),
        )
        tag = ""
        if self.source is not None and candidates.row_of(self.source, self.label) is not None:
            tag = "dropped" if kept.row_of(self.source, self.label) is None else "kept"
        sheet = self._sheet((*marks, *self._selected(self._box if tag else None)))
        output = self._output(
            node, sheet, "The best candidates in grey, and the best that stay in blue.", tag, N=len(kept)
        )
        return output._replace(shape=f"{output.shape}, of {len(candidates):,}")

    def detections(self, node: Node, replay: Replay, confidence: float) -> BlockOutput:
        found, tag = replay.detections, ""
        shown = found.reaching(confidence)
        marks: tuple[ThumbnailMark, ...] = (ThumbnailMark(found.boxes[: min(shown, 5 * _MOST_BOXES)], theme.CANDIDATE),)
        if self.source is not None and (row := found.row_of(self.source, self.label)) is not None:
            name = self.trace.model.class_names[found.labels[row]]
            tag = f"{name} {found.scores[row]:.2f}" if row < shown else "under the confidence"
            marks += self._selected(found.boxes[row] if row < shown else None)
        return self._output(node, self._sheet(marks, 0.1), "The boxes that reach the confidence.", tag, N=shown)

    @cached_property
    def _box(self) -> np.ndarray | None:
        if self.source is None or self.label is None or self.scores is None:
            return None
        return self.trace.head.boxes(np.array([self.source]), np.array([self.label]))[0]

    @cached_property
    def _level(self) -> Level | None:
        """The one that the head reads for the selection."""
        trace, source = self.trace, self.source
        if source is not None and (pooling := trace.pooling) and (head := trace.region_head):
            return trace.levels[pooling.levels[pooling.choose(head.proposer.input_boxes(np.array([source])))[0]]]
        return trace.grid.levels[trace.grid.cell(source).level] if source is not None and trace.grid else None

    @property
    def _padded(self) -> np.ndarray:
        return self.trace.transform.to_photo(np.array([0, 0, *self.trace.transform.padded]))

    def _selected(self, shape: np.ndarray | None) -> tuple[ThumbnailMark, ...]:
        return () if shape is None or self.source is None else (ThumbnailMark(shape, theme.SELECTED, 1.8),)

    def _sheet(
        self, marks: tuple[ThumbnailMark, ...] = (), dim: float = _DIM, heat: tuple[np.ndarray, Level] | None = None
    ) -> Sheet:
        """The photo. `heat` is a level's map of values from 0 to 1."""
        transform = self.trace.transform
        over = (heat_image(heat[0], 0, 1, 0.72), transform.to_photo(heat[1].centred_extent)) if heat else None
        return Sheet(self.photo, np.array([0.0, 0, *transform.photo]), marks, 0 if heat else dim, over)

    def _output(self, node: Node, sheet: Sheet | None, picture: str, tag: str = "", **sizes: int | str) -> BlockOutput:
        sizes = {"A": len(self.trace.priors), "K": len(self.trace.model.class_names)} | sizes

        def size(letter: re.Match[str]) -> str:
            value = sizes.get(letter[0], letter[0])
            return value if isinstance(value, str) else f"{value:,}"

        thumbnail = Thumbnail((sheet,) if sheet else (), tag=tag * (self.source is not None))
        return BlockOutput(thumbnail, _LETTER.sub(size, node.block.output), picture)


def _heat(values: np.ndarray) -> QImage:
    """A few very strong cells would leave all the others black."""
    low, high = np.quantile(values, [0, 0.995]).tolist()
    return heat_image(values, low, high)
