"""Selective search: the over-segmentation, and the regions that are merged from it."""

import numpy as np
from PySide6.QtGui import QImage

from detviz.ops.boxes import area, iou
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.proposals import SearchProposer
from detviz.pipeline.segments import Segmentation, size_bands
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.proposals.view import ProposalListView
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.pictures import argb_view, rgb_image
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.latest import Latest
from detviz.workspace.workspace import Workspace

_BANDS = 40
_REGION = theme.CANDIDATE.named("region")
_SEGMENT = theme.POSITIVE.named("segment")
_SHADOW = np.uint32(150 << 24)


class _SegmentScene(Scene):
    def __init__(self, view: "SearchView") -> None:
        self.view = view
        self.pointer: np.ndarray | None = None

    def hover(self, point: np.ndarray | None) -> None:
        self.pointer = point
        self.view.touched.emit()

    def click(self, point: np.ndarray, shift: bool) -> None:
        segmentation, regions = self.view.segmentation.value, self.view.nms.kept
        if segmentation is not None and len(regions) and (segment := segmentation.at(point)) is not None:
            row = iou(regions.boxes, segmentation.boxes[segment]).argmax()
            self.view.workspace.select_source(int(regions.sources[row]))

    @remember_last
    def _picture(self, segmentation: Segmentation) -> QImage:
        return rgb_image(segmentation.picture)

    @remember_last
    def _shadow(self, segmentation: Segmentation, region: tuple[float, ...]) -> np.ndarray:
        return (~segmentation.inside(np.array(region)) * _SHADOW)[segmentation.numbers]

    def draw(self, sketch: Sketch) -> None:
        if (segmentation := self.view.segmentation.value) is None:
            sketch.captions.title = "Segmenting…"
            return
        whole, region = np.array([0, 0, *self.view.trace.transform.photo]), self.view.region
        sketch.captions.title = f"{len(segmentation):,} segments, in their mean colours"
        sketch.picture(self._picture(segmentation), whole, smooth=True)
        if region is not None:
            if self.view.spotlight.isChecked():
                sketch.picture(argb_view(self._shadow(segmentation, tuple(region))), whole)
            sketch.boxes(region, theme.SELECTED.named("selected region"))
        if self.pointer is not None and (segment := segmentation.at(self.pointer)) is not None:
            sketch.tagged(segmentation.boxes[segment], f"segment {segment + 1:,}", _SEGMENT, 1.5)


class SearchView(ProposalListView):
    about = (
        "Selective search cuts the photo into patches of even colour, then merges the most alike neighbours "
        "again and again. The box round every patch, small or merged, is a region: nothing here is learned."
    )
    hint = "Click a region · click a segment for the region that fits it best · play to go from small to large"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.add_settings("proposals")
        self.every_size = self.add_switch("All sizes at once", "Draw every region, not one band of sizes")
        self.spotlight = self.add_switch(
            "Darken the segments outside the region", "Leave lit only those that lie wholly inside it"
        )
        self.segmentation = latest = Latest[Segmentation](workspace.compute, self.touched.emit)
        self.destroyed.connect(lambda: latest.forget())
        self.player = Player(250)
        self.player.setToolTip("Bands of regions, from the smallest to the largest")
        self.player.stepped.connect(self._step)
        assert self.panel is not None
        self.panel = column(self.player, (self.panel, 1), spacing=4)
        self.scenes = (_SegmentScene(self), self)

    @property
    def proposer(self) -> SearchProposer:
        head = self.trace.region_head
        assert head and isinstance(head.proposer, SearchProposer)
        return head.proposer

    @property
    def region(self) -> np.ndarray | None:
        return None if self.selection.source is None else self.proposer.boxes[self.selection.source]

    @remember_last
    def _bands(self, kept: Detections) -> list[Detections]:
        return [kept[rows] for rows in size_bands(kept.boxes, _BANDS)]

    def drawn(self) -> Detections:
        return self.nms.kept if self.every_size.isChecked() else self._bands(self.nms.kept)[self.player.step]

    def _step(self) -> None:
        self.every_size.setChecked(False)
        self.touched.emit()

    def follow(self) -> None:
        bands, source = self._bands(self.nms.kept), self.selection.source
        self.player.pause()
        step = next((step for step, band in enumerate(bands) if source in band.sources), 0)
        self.player.show_step(step, len(bands) - 1)

    def refresh(self) -> None:
        super().refresh()
        self.player.show_step(self.player.step, len(self._bands(self.nms.kept)) - 1)
        photo, proposer = self.workspace.photo, self.proposer
        assert photo is not None and photo.pixels is not None
        pixels = photo.pixels
        self.segmentation.ask(proposer, None, lambda _: Segmentation.of(proposer.segment(), pixels))

    def draw(self, sketch: Sketch) -> None:
        boxes = self.drawn().boxes
        if len(boxes):
            sides = np.sqrt(area(boxes))
            sketch.captions.title = f"{len(boxes):,} regions, √area {sides.min():.0f} to {sides.max():.0f} px"
        sketch.boxes(boxes, _REGION, 1, 0.3 if self.every_size.isChecked() else 0.8)
        self.draw_objects(sketch)
        if (row := self.box_at(boxes, self.pointer)) is not None:
            sketch.tagged(boxes[row], box_text(boxes[row]), _REGION)
        if self.region is not None:
            sketch.boxes(self.region, theme.SELECTED.named("selected region"))

    def describe(self) -> Markup:
        nms, segmentation, source = self.nms, self.segmentation.value, self.selection.source
        start = "" if segmentation is None else f"{len(segmentation):,} segments › "
        kept = "all" if len(nms.kept) == len(nms.candidates) else f"the largest {len(nms.kept):,}"
        text = paragraph(f"{start}{len(nms.candidates):,} regions › {kept} kept")
        if source is None or (fate := self.replay.proposal_fate(source)) is None:
            return text
        region = self.proposer.boxes[source]
        rows = [("Box", box_text(region))]
        if segmentation is not None:
            rows.append(("Holds", f"{np.count_nonzero(segmentation.inside(region)):,} whole segments"))
        if objects := self.workspace.objects:
            overlaps = iou(objects.boxes, region)
            nearest = f", with a labelled {objects.names[overlaps.argmax()]}" if overlaps.max() > 0 else ""
            rows.append(("Best IoU", f"{overlaps.max():.2f}{nearest}"))
        following = self.model.stages[self.model.stages.index("proposals") + 1]
        return join(
            text,
            heading(f"Region {source + 1:,} · ", link(following, "see it cut out")),
            table(rows),
            formulas.fate_line(fate, nms, labelled=False),
            note(
                "Regions have no score. The textbook ranks them by the order of their merges, with some chance; "
                "here they go by area, so that every run agrees. The search also starts from coarser segments "
                "and from a second colour space: the finest start is shown."
            ),
        )
