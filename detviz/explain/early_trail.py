"""An object's trail from the input to the final boxes, before their scores are held against anything."""

from dataclasses import dataclass

import numpy as np

from detviz.datasets.notes import counted
from detviz.explain.causes import Cause
from detviz.explain.coverage import NearbyBoxes
from detviz.explain.lines import Line, apart, fate_text, plain, size_text
from detviz.ops.boxes import centres
from detviz.pipeline.priors import PriorKind
from detviz.pipeline.steps import StepInfo, StepKind
from detviz.pipeline.trace import Replay


@dataclass(frozen=True, eq=False)
class EarlyTrail:
    """A `step` is a place among `replay.box_steps`, and a `row` one among the boxes that are `seen` at that step."""

    replay: Replay
    box: np.ndarray
    seen: list[NearbyBoxes]
    pad: int
    least: float
    """The match IoU."""

    @property
    def final(self) -> int:
        """The step that gives the final boxes."""
        return len(self.seen) - 1

    @property
    def _prior(self) -> PriorKind:
        return self.replay.trace.model.prior

    def info(self, step: int) -> StepInfo:
        return self.replay.steps[step].info

    def covering(self, step: int) -> np.ndarray:
        """The rows that cover the object, in the order in which the detector would favour them."""
        seen, dense = self.seen[step], self.replay.trace.dense
        rows = np.flatnonzero(seen.overlaps[:, self.pad] >= self.least)
        if step == self.final:
            merit = seen.scores(self.replay, rows)
        elif dense is not None and (step or self._prior is PriorKind.POINT):
            merit = dense.best_keys[seen.sources[rows]]
        else:
            merit = seen.overlaps[rows, self.pad]
        return rows[np.argsort(-merit, kind="stable")]

    def witness(self, step: int) -> int | None:
        """The best row that covers the object, or else the nearest."""
        if len(rows := self.covering(step)):
            return int(rows[0])
        overlaps = self.seen[step].overlaps[:, self.pad]
        return int(overlaps.argmax()) if len(overlaps) else None

    def lost_at(self, cause: Cause) -> int | None:
        """The step after the last that covers the object, if that is among these."""
        if cause in (Cause.TOO_SMALL, Cause.NOT_COVERED):
            return 0
        if cause not in (Cause.TOP_K, Cause.PROPOSAL_NMS, Cause.REGRESSION, Cause.TILE_MERGE):
            return None
        last = max(step for step in range(len(self.seen)) if len(self.covering(step)))
        return last + 1 if last < self.final else None

    def lines(self, cause: Cause) -> list[Line]:
        transform, is_too_small = self.replay.trace.transform, cause is Cause.TOO_SMALL
        scale, lost_at = transform.resized[0] / transform.photo[0], None if is_too_small else self.lost_at(cause)
        text = f"{size_text(transform.to_input(self.box))} px after resizing by {scale:.2f}"
        if self._prior is PriorKind.CANDIDATE:  # what is done to the photo is out of sight
            text = f"{size_text(self.box)} px on the photo"
        first = Line("Input", "input", text, box=self.box, lost=is_too_small)
        return [first, *(self._line(step, step == lost_at) for step in range(len(self.seen)))]

    def _line(self, step: int, lost: bool) -> Line:
        info, shown, row, count = self.info(step), step, self.witness(step), len(self.covering(step))
        if lost and step:
            # The candidate to look at is the one that was lost.
            shown, row = step - 1, int(self.covering(step - 1)[0])
            text = f"the best {self._loss(step, int(self.seen[shown].sources[row]))}"
        elif row is None:
            text = "none lies inside it" if info.stage == "points" else "none touches it"
            return Line(info.title, info.stage, text, 0, lost=lost)
        else:
            text = self._standing(step, row, count)
        seen = self.seen[shown]
        label = int(seen.labels[row]) if shown == self.final else None
        return Line(info.title, info.stage, text, count, int(seen.sources[row]), label, seen.boxes[row], lost)

    def _iou(self, step: int, row: int) -> str:
        return apart(self.seen[step].overlaps[row, self.pad], self.least)

    def _best_iou(self, *steps: int) -> str:
        return apart(max(self.seen[step].overlaps[:, self.pad].max(initial=0) for step in steps), self.least)

    def _standing(self, step: int, row: int, count: int) -> str:
        trace, kind, source = self.replay.trace, self.info(step).kind, int(self.seen[step].sources[row])
        if kind is StepKind.PRIORS and (grid := trace.grid):
            level = grid.levels[grid.cell(source).level].name
            if self._prior is PriorKind.POINT:
                x, y = centres(self.seen[step].boxes[row])
                return f"inside it; the best is on {level} at ({x:.0f}, {y:.0f})"
            return f"best IoU {self._iou(step, row)}: {size_text(grid.input_boxes[source])} on {level}"
        if not count:
            return f"the nearest has IoU {self._iou(step, row)}"
        if trace.dense is None or step == self.final:
            return f"best IoU {self._best_iou(step)}"
        text = f"objectness {self._objectness(source)} at IoU {self._iou(step, row)}"
        if kind is StepKind.TOP_K:
            return f"{text}, rank {trace.dense.rank(source, 0):,} on its level"
        if kind is StepKind.LIMIT and (fate := self.replay.proposal_fate(source)):
            return f"{text}, rank {fate.value:,.0f} of {fate.limit:,.0f}"
        return text

    def _objectness(self, source: int) -> str:
        dense = self.replay.trace.dense
        assert dense is not None
        return apart(float(dense.class_scores(dense.best_keys[source])), self.replay.settings.proposal_floor)

    def _loss(self, step: int, source: int) -> str:
        """What a step did to a source that covered the object until then."""
        if tiling := self.replay.trace.tiling:
            return tiling.ending(source)
        if self.info(step).kind is StepKind.REGRESSION:
            seen = self.seen[step]
            after = seen.overlaps[seen.sources == source, self.pad].max(initial=0)
            verb = "gives a box at" if self._prior is PriorKind.POINT else "is moved to"
            return f"{verb} IoU {apart(after, self.least)}"
        fate, proposals = self.replay.proposal_fate(source), self.replay.proposals
        assert fate is not None and proposals is not None
        return fate_text(fate, "" if fate.by is None else f"one at {apart(proposals.candidates.scores[fate.by], 1)}")

    def sentence(self, cause: Cause) -> str:
        """For a cause that `lost_at` places."""
        if not (step := self.lost_at(cause)):
            return self._uncovered(cause)
        rows, noun = self.covering(step - 1), self.info(step - 1).noun
        source, overlap = int(self.seen[step - 1].sources[rows[0]]), self._iou(step - 1, int(rows[0]))
        opening = f"{counted(len(rows), noun)} {'covers' if len(rows) == 1 else 'cover'} it"
        if cause is Cause.REGRESSION:
            opening += "" if self._prior is PriorKind.POINT else f" (IoU {overlap})"
            nearest, needed = self._best_iou(step), plain(self.least)
            return f"{opening}, but after regression the best IoU is {nearest}, and a hit needs {needed}."
        merit = f"objectness {self._objectness(source)}" if self.replay.trace.dense else f"IoU {overlap}"
        return f"{opening}. {'It' if len(rows) == 1 else 'The best'} ({merit}) {self._loss(step, source)}."

    def _uncovered(self, cause: Cause) -> str:
        trace, has_points, noun = self.replay.trace, self._prior is PriorKind.POINT, self._prior.noun
        size = f"{size_text(trace.transform.to_input(self.box))} px"
        nearest = self._best_iou(*range(has_points, len(self.seen)))
        ending = f"No box at any stage gets past IoU {nearest}, and a hit needs {plain(self.least)}."
        if cause is Cause.TOO_SMALL:
            side = f"{np.sqrt(trace.priors.smallest_area):.0f} px"
            smallest = f"the points lie {side} apart" if has_points else f"the smallest {noun} is {side} across"
            return f"After resizing it is {size}, and {smallest}. {ending}"
        if self._prior is PriorKind.CANDIDATE:
            return f"It is {size}. No box of its class gets past IoU {nearest}, and a hit needs {plain(self.least)}."
        if has_points:
            return f"It is {size} after resizing, and lies between the points. {ending}"
        return f"It is {size} after resizing, and its best {noun} has IoU {self._best_iou(0)}. {ending}"
