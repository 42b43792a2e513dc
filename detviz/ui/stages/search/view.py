"""Selective search: its merges one by one, and the regions that they give."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QWidget

from detviz.ops.boxes import iou
from detviz.ops.selective_search import COLOUR_SPACES, SAME_BOX_IOU, SCALES, SMALLEST_SIDE, Hierarchy, Search
from detviz.pipeline.detections import Detections
from detviz.pipeline.memo import remember_last
from detviz.pipeline.proposals import SearchProposer
from detviz.ui import theme
from detviz.ui.stages import formulas
from detviz.ui.stages.proposals.view import ProposalListView
from detviz.ui.stages.search.patchwork import Patchwork
from detviz.ui.stages.search.similarity import PAIR, SimilarityPanel, similarity_formula
from detviz.ui.widgets.canvas import Scene
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.layout import column
from detviz.ui.widgets.pictures import argb_view
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.prose import Markup, box_text, heading, join, link, note, paragraph, table
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.workspace import Workspace

_REGION = theme.CANDIDATE.named("region")
_EARLIER = theme.SUPPRESSED.named("earlier boxes")
_NEW = theme.SELECTED.named("the merge's box")
_SHAPE = len(COLOUR_SPACES), len(SCALES), 2


class _MergeScene(Scene):
    def __init__(self, view: "SearchView") -> None:
        self.view = view

    def click(self, point: np.ndarray, shift: bool) -> None:
        self.view.go_to_next_merge_at(point)

    @remember_last
    def _patchwork(self, hierarchy: Hierarchy) -> Patchwork:
        photo = self.view.workspace.photo
        assert photo is not None and photo.pixels is not None
        return Patchwork(hierarchy, photo.pixels)

    @remember_last
    def _words(self, hierarchy: Hierarchy, step: int) -> np.ndarray:
        return self._patchwork(hierarchy).words(step, PAIR)

    def draw(self, sketch: Sketch) -> None:
        view, hierarchy, step = self.view, self.view.hierarchy, self.view.step
        count = len(hierarchy.colours)
        left = count - step
        sketch.captions.title = f"{left + 1:,} regions become {left:,}" if step else f"{count:,} segments"
        sketch.picture(argb_view(self._words(hierarchy, step)), np.array([0, 0, *view.search.photo]), smooth=True)
        if step:
            for ink in PAIR:
                sketch.captions.mention(ink, dot=True)
            sketch.boxes(view.boxes[count + step - 1], _NEW.named(""))


class SearchView(ProposalListView):
    about = (
        "Selective search cuts the photo into patches of even colour, then merges the two most alike neighbours "
        "again and again. The box round every patch, small or merged, is a region: nothing here is learned."
    )
    has_textbook = True
    hint = "Space plays the merges · click a patch for its next merge, or a box for its region"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.mode = self.add_choice("Show", "One run of merges, or the regions of all 18", ["Merges", "All regions"])
        self.runs = (
            self.add_choice("Colour space", "The search runs in each of these", COLOUR_SPACES),
            self.add_choice("Scale k", "A larger k starts from larger segments", [str(scale) for scale in SCALES]),
            self.add_choice("Measures", "Without colour, merges cross an object's parts", ["All four", "No colour"]),
        )
        self.add_settings("proposals")
        self.player, self.similarity = Player(120), SimilarityPanel()
        self.player.stepped.connect(self.touched)
        self.mode.chosen.connect(self.player.pause)
        assert self.panel is not None
        self.panels = QStackedWidget()
        self.panels.addWidget(column(self.player, (self.similarity, 1), spacing=4))
        self.panels.addWidget(self.panel)
        self.panel = self.panels
        self.scenes = (_MergeScene(self), self)

    @property
    def search(self) -> Search:
        head = self.trace.region_head
        assert head and isinstance(head.proposer, SearchProposer)
        return head.proposer.search

    @property
    def _run(self) -> int:
        return int(np.ravel_multi_index([choice.index for choice in self.runs], _SHAPE))

    @property
    def hierarchy(self) -> Hierarchy:
        return self.search.hierarchies[self._run]

    @property
    def shows_merges(self) -> bool:
        return self.mode.index == 0

    @property
    def step(self) -> int:
        """How many merges are made, the one on show included."""
        return min(self.player.step, len(self.hierarchy.merges.pairs)) if self.shows_merges else 0

    @property
    def boxes(self) -> np.ndarray:
        """The hierarchy's so far: its segments', and then one for each merge."""
        return self.search.to_photo(self.hierarchy.merges.boxes[: len(self.hierarchy.colours) + self.step])

    def drawn(self) -> Detections:
        if not self.shows_merges:
            return self.nms.kept
        boxes = self.boxes
        regions = self.search.region_of[self.search.starts[self._run] :][: len(boxes)]
        is_shown = (regions >= 0) & (np.arange(len(boxes)) >= (len(self.hierarchy.colours) if self.step else 0))
        return Detections.unscored(boxes[is_shown], regions[is_shown])

    def go_to_next_merge_at(self, point: np.ndarray) -> None:
        numbers, merges = self.hierarchy.numbers, self.hierarchy.merges
        x, y = np.floor(point * numbers.shape[::-1] / self.search.photo).astype(int)
        if 0 <= y < numbers.shape[0] and 0 <= x < numbers.shape[1]:
            later = np.flatnonzero((merges.pairs == merges.owners(self.step)[numbers[y, x]]).any(axis=1))
            self.mode.show_index(0)
            self.player.go(int(later[0]) + 1 if len(later) else 0)
            self.touched.emit()

    def follow(self) -> None:
        """Go to the merge that gave the selected region."""
        source = self.selection.source
        run, number = (self._run, 0) if source is None else self.search.origin(source)
        for choice, index in zip(self.runs, np.unravel_index(run, _SHAPE), strict=True):
            choice.show_index(int(index))
        count = len(self.hierarchy.colours)
        self.player.pause()
        self.player.show_step(max(0, number - count + 1), count - 1)

    def refresh(self) -> None:
        self.panels.setCurrentIndex(self.mode.index)
        self.player.show_step(self.player.step, len(self.hierarchy.merges.pairs))
        if self.shows_merges:
            self.similarity.show_merge(self.hierarchy, self.step)
        else:
            super().refresh()

    def draw(self, sketch: Sketch) -> None:
        boxes, source = self.drawn().boxes, self.selection.source
        if not self.shows_merges:
            sketch.captions.title = f"{len(boxes):,} regions"
        else:
            sketch.captions.title = "Each merge gives a box" if self.step else "Each segment gives a box"
        sketch.boxes(boxes, _EARLIER if self.step else _REGION, 1, 0.25 if self.step else 0.5)
        self.draw_objects(sketch)
        if (row := self.box_at(boxes, self.pointer)) is not None:
            sketch.tagged(boxes[row], box_text(boxes[row]), _REGION.named(""))
        if self.step:
            sketch.boxes(self.boxes[-1], _NEW)
        elif source is not None:
            sketch.boxes(self.search.boxes[source], theme.SELECTED.named("selected region"))

    def caption(self) -> str:
        count = len(self.hierarchy.colours)
        if not self.shows_merges:
            return f"{len(self.search.hierarchies)} runs of merges give {len(self.search.picked):,} distinct regions."
        if not self.step:
            return f"Selective search starts from {count:,} segments of even colour. The box round each is a region."
        return (
            f"Selective search starts from {count:,} segments of even colour, and merges the most alike neighbours. "
            f"Merge {self.step:,} of {count - 1:,} joins A and B. Their box is a region."
        )

    def key_controls(self) -> Sequence[QWidget | str]:
        return [self.player, self.mode] if self.shows_merges else [self._bound["max_proposals"], self.mode]

    def formula(self) -> Formula | None:
        return similarity_formula(self.search, self.hierarchy, self.step) if self.step else None

    def describe(self) -> Markup:
        search, kept = self.search, len(self.nms.kept)
        ending = "all" if kept == len(search.picked) else f"the first {kept:,}"
        funnel = paragraph(
            f"{len(search.hierarchies)} runs › {search.starts[-1]:,} boxes › {len(search.picked):,} distinct regions › "
            f"{ending} kept"
        )
        if self.step:
            return join(self._describe_merge(), funnel)
        order = note(
            "Regions have no score. Those of the last merges come first."
            + " The textbook shuffles them a little." * self.textbook
        )
        return join(
            funnel, "" if self.selection.source is None else self._describe_region(self.selection.source), order
        )

    def _describe_merge(self) -> Markup:
        search, hierarchy, step = self.search, self.hierarchy, self.step
        number = search.starts[self._run] + len(hierarchy.colours) + step - 1
        if (region := int(search.region_of[number])) < 0:
            outcome = paragraph(f"Its box is under {SMALLEST_SIDE} px across, and makes no region.")
        elif search.picked[region] == number:
            outcome = self._describe_region(region)
        else:
            same = link(f"/{region}", f"region {region + 1:,}")
            outcome = paragraph("Its box adds nothing: ", same, f" overlaps it by more than {SAME_BOX_IOU}.")
        return join(
            heading(f"Merge {step:,}: the most alike neighbours"),
            outcome,
            note("Size lets small regions merge first. Fill favours a pair that leaves little of its box empty."),
        )

    def _describe_region(self, source: int) -> Markup:
        region, fate = self.search.boxes[source], self.replay.proposal_fate(source)
        assert fate is not None
        rows = [("Box", box_text(region))]
        if objects := self.workspace.objects:
            overlaps = iou(objects.boxes, region)
            nearest = f", with a labelled {objects.names[overlaps.argmax()]}" if overlaps.max() > 0 else ""
            rows.append(("Best IoU", f"{overlaps.max():.2f}{nearest}"))
        following = self.model.stages[self.model.stages.index("proposals") + 1]
        return join(
            heading(f"Region {source + 1:,} · ", link(f"{following}/{source}", "see it cut out")),
            table(rows),
            formulas.fate_line(fate, self.nms, labelled=False),
        )
