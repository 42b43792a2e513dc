"""Every miss by its cause, and recall stage by stage."""

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.detectors.assumptions import Assumptions
from detviz.explain.breakdown import CauseBreakdown
from detviz.explain.causes import Cause, possible_causes
from detviz.explain.lines import apart
from detviz.ui import theme
from detviz.ui.pages.causes.gallery import ObjectGallery
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, live_label, plain_label, row, rule
from detviz.ui.widgets.match_drawing import SPACE
from detviz.ui.widgets.plots import Bar, Bars
from detviz.ui.widgets.prose import Markup, heading, inked, join, note, paragraph, strong
from detviz.workspace.workspace import Workspace

_BAR_HEIGHT = 19
_OUTSCORED = (
    "A box covers it and scores its class above the floor, but another class higher. Only the best class goes on.",
    "The classifier mixes these classes up: see the confusion matrix, and train on more of both.",
)
_MEANINGS = {
    Cause.TOO_SMALL: (
        "After resizing, it is too small for the smallest anchor, cell or region, and no box reaches it.",
        "Raise the input size, run large photos in tiles, or train with smaller anchors.",
    ),
    Cause.NOT_COVERED: (
        "Nothing that the detector starts from overlaps it enough, and regression brings nothing onto it.",
        "Look at its shape: such objects are often very thin, or blend with their surroundings.",
    ),
    Cause.TOP_K: (
        "A box covers it, but ranks too low to be among those that go on.",
        "Keep more proposals or raise the top-k. A very low score needs training instead.",
    ),
    Cause.PROPOSAL_NMS: (
        "Every proposal that covers it overlaps a better-scoring one that does not.",
        "Raise the RPN NMS IoU.",
    ),
    Cause.REGRESSION: (
        "An anchor, point or proposal covers it, but every box that is regressed from one ends too far off.",
        "No threshold mends this. Check the label's box, then train on more such objects.",
    ),
    Cause.TILE_MERGE: (
        "A box covers it, but the merge moves that box, or drops it for a tile that does not find the object.",
        "Try another size of tile, so that the edges fall elsewhere.",
    ),
    Cause.BACKGROUND: (
        "A final box covers it, but the score of its class stays under the floor.",
        "The classifier does not know it: train on more such objects.",
    ),
    Cause.NO_BOX: (
        "The file holds no box of its class that overlaps it enough, at any score.",
        "A file holds final boxes only. Run a detector to see the stages before them.",
    ),
    Cause.WRONG_CLASS: (
        "A box covers it and reaches the confidence, but as another class.",
        "See the confusion matrix on the Dataset page, and check the label.",
    ),
    Cause.CONFIDENCE: (
        "A box of its class covers it, with a score between the floor and the confidence.",
        "A lower confidence would find them, and let in false alarms. Advice (O) measures which confidence is best.",
    ),
    Cause.SUPPRESSED: (
        "A confident box of its class covers it, and NMS removes that box for overlapping a better one.",
        "Raise the NMS IoU, or use Soft-NMS. This is common where objects stand close.",
    ),
    Cause.DETECTION_LIMIT: (
        "A confident box of its class survives NMS, but ranks past the number of boxes that are kept or counted.",
        "Keep more detections, or raise COCO's cap.",
    ),
    Cause.TAKEN: (
        "A confident box covers it and a neighbour of its class alike. It is matched once, to the neighbour.",
        "One box spans two objects, or one object is labelled twice.",
    ),
}


class MissesTab(QWidget):
    about = (
        "Each missed object has one cause: the stage at which the last box that covers it is lost. "
        "Recall by stage shows the same from the other side, as the share of objects still covered."
    )
    hint = "Click a bar for its objects · Click a crop for its trail and remedy"
    touched = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.picked: Cause | str | None = None
        """A cause, or a stage of the recall chart. None follows the commonest cause."""
        self._causes: list[Cause] = []
        self._stages: list[str] = []
        self.causes_title, self.recall_title = live_label("heading"), live_label("heading")
        self.causes = configured(Bars(name_width=176), toolTip="Click a cause for its objects")
        self.recall = configured(Bars(name_width=76), toolTip="Click a stage for the objects that it leaves uncovered")
        for bars in (self.causes, self.recall):
            bars.setCursor(Qt.CursorShape.PointingHandCursor)
        self.causes.picked.connect(lambda index: self._pick(self._causes[index]))
        self.recall.picked.connect(lambda index: self._pick(self._stages[index]))
        self.remark = plain_label(role="muted", wrap=True)
        self.objects, self.side = ObjectGallery(workspace), Inspector()
        charts = row(
            (column(self.causes_title, self.causes, None), 5),
            (column(self.recall_title, self.recall, self.remark, None), 4),
            spacing=20,
        )
        fill(self, column(charts, rule(), (self.objects, 1), margin=12))

    def _pick(self, picked: Cause | str) -> None:
        self.picked = picked
        self.touched.emit()

    def refresh(self, breakdown: CauseBreakdown, chosen_class: int | None) -> None:
        confidence, model, among = self.workspace.confidence, breakdown.model, breakdown.of_class(chosen_class)
        causes, covered = breakdown.causes(confidence), breakdown.covered(confidence)
        counts, measured = np.bincount(causes[among], minlength=len(Cause)), among & breakdown.counted
        self._causes, self._stages = possible_causes(model, self.workspace.settings), list(covered)
        picked = self.picked
        if picked is None or picked not in (*self._causes, *self._stages):
            picked = max(self._causes, key=lambda cause: counts[cause])
        missed, total = int(counts[self._causes].sum()), int(np.count_nonzero(measured))

        bars = [
            Bar(
                cause.title(model),
                counts[cause],
                f"{counts[cause]:,}",
                theme.SELECTED if cause is picked else theme.MISS,
            )
            for cause in self._causes
        ]
        self._show(self.causes, bars, None)
        self.causes_title.setText(
            f"Why {counted(missed, 'object')} {'is' if missed == 1 else 'are'} missed, in pipeline order"
        )
        bars = []
        for stage, covers in covered.items():
            share = np.count_nonzero(covers & measured) / max(1, total)
            ink = theme.SELECTED if stage == picked else theme.HIT if stage == "Final" else theme.CANDIDATE
            bars.append(Bar(stage, share, f"{share:.1%}", ink))
        self._show(self.recall, bars, 1)
        self.recall_title.setText(f"Recall stage by stage, at IoU {breakdown.metrics.matches.threshold:.2f}")
        self.remark.setText(
            "The share of objects that some box covers. From Scored on, it must be of the object's class and above "
            "the floor; Final counts hits at the confidence. Regression can raise it from one stage to the next."
            if model
            else "The share of objects that some box of their class covers, and the share hit at the confidence."
        )

        if isinstance(picked, Cause):
            listed, title = among & (causes == picked), picked.title(model)
            keeps_best = picked is Cause.TOP_K and model is not None and "multi_label" in model.parameters
            finding, advice = _OUTSCORED if keeps_best else _MEANINGS[picked]
            meaning = join(heading(title), paragraph(finding), note(advice))
        else:
            listed, title, meaning = measured & ~covered[picked], f"Not covered at “{picked}”", Markup()
        rows = breakdown.best_first.compress(listed.take(breakdown.best_first))
        scores = breakdown.endings.best_scores[rows]
        title = f"{title}: {counted(len(rows), 'object')}"
        title += ", with the best score of a box of their class that covers them" * bool(np.isfinite(scores).any())
        self.objects.show_objects(
            title, breakdown, rows, lambda place: apart(scores[place], confidence).replace("nan", "")
        )
        self.side.present(join(_totals(counts, missed), self._doubt() if missed > total / 2 else "", meaning))

    def _doubt(self) -> Markup:
        """A checkpoint that is run at a size it was not trained at looks just like a bad detector."""
        assumed = self.workspace.runner.detector.assumptions if self.workspace.runner else None
        if (
            not isinstance(assumed, Assumptions)
            or "min_size" not in assumed.values
            or assumed.min_size != assumed.usual(assumed.builder).min_size
        ):
            return Markup()
        return join(
            heading(f"Was it trained at {assumed.min_size} px?"),
            paragraph("That input size is the builder's default. If not, correct it in Model › Assumptions."),
        )

    @staticmethod
    def _show(chart: Bars, bars: list[Bar], high: float | None) -> None:
        chart.setFixedHeight(_BAR_HEIGHT * len(bars))
        chart.show_bars(bars, high=high)


def _totals(counts: np.ndarray, missed: int) -> Markup:
    aside = {
        Cause.IGNORED: "Not counted, as crowds or difficult",
        Cause.UNKNOWN_CLASS: "Not counted, as the detector lacks their class",
        Cause.WAITING: "Missed, and waiting for their photo to be run again",
    }
    found = inked(theme.HIT, "✓ found ", strong(f"{counts[Cause.FOUND]:,}"))
    return join(
        paragraph(found, SPACE, inked(theme.MISS, "○ missed ", strong(f"{missed:,}"))),
        *(note(f"{text}: {counts[cause]:,}") for cause, text in aside.items() if counts[cause]),
    )
