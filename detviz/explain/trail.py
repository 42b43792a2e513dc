"""Why one object was found or missed: its cause, a sentence with the numbers, and its trail through the stages."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detviz.evaluation.confidence import limits_of
from detviz.explain.case import Case
from detviz.explain.causes import DECIDING, Cause
from detviz.explain.coverage import Coverage, LabelledBoxes, follow
from detviz.explain.covering import RIVAL, rule_of, touching
from detviz.explain.early_trail import EarlyTrail
from detviz.explain.lines import Line, apart, fate_text, plain
from detviz.ops.boxes import iou
from detviz.pipeline.head import Progress
from detviz.pipeline.postprocess import State
from detviz.pipeline.steps import NMS

_OBJECTS_AT_ONCE = 8
_LOST_AT = {
    Cause.TOP_K: "Scores",
    Cause.BACKGROUND: "Scores",
    Cause.NO_BOX: "Scores",
    Cause.WRONG_CLASS: "Scores",
    Cause.CONFIDENCE: "Confidence",
    Cause.SUPPRESSED: "NMS",
    Cause.DETECTION_LIMIT: "Detections",
    Cause.TAKEN: "Detections",
}


@dataclass(frozen=True, eq=False)
class Explanation:
    name: str
    box: np.ndarray
    cause: Cause
    title: str
    text: str
    lines: tuple[Line, ...]
    culprit: tuple[np.ndarray, str] | None
    """The box that suppressed it or the neighbour that took its box, and what to call that."""

    @property
    def key_line(self) -> Line | None:
        """Where it was lost, or else the last that has a candidate."""
        lines = [line for line in self.lines if line.source is not None]
        return next((line for line in lines if line.lost), lines[-1] if lines else None)


def earlier_causes(case: Case, progress: Progress) -> np.ndarray:
    """For `Endings.causes`: where each object was lost, if no box of its class that covers it was ever scored."""
    labels, replay = case.matches.labels, case.replay
    causes, rows = np.full(len(labels), Cause.NO_BOX, np.int8), np.flatnonzero(~case.endings.scored)
    for start in range(0, len(rows), _OBJECTS_AT_ONCE) if replay else ():
        assert replay is not None
        progress(start / len(rows))
        part = rows[start : start + _OBJECTS_AT_ONCE]
        coverage = Coverage.of(replay, LabelledBoxes.of(labels, case.mapping, part))
        causes[part] = coverage.causes(replay.trace.model, *rule_of(case.matches), replay.settings.score_floor)
    return causes


class Trail:
    """One object of a case, at one confidence."""

    def __init__(self, case: Case, index: int, confidence: float) -> None:
        self.case, self.index, labels = case, index, case.matches.labels
        self.confidence = float(limits_of(confidence, labels.class_names, labels.classes[index]))
        self.box, self.name = labels.boxes[index], labels.class_names[labels.classes[index]]
        self.pad, self.least = rule_of(case.matches)
        self.early: EarlyTrail | None = None
        earlier = Cause.NO_BOX
        if replay := case.replay:
            seen = follow(replay, self.box, case.wanted(index))
            self.early = EarlyTrail(replay, self.box, seen, self.pad, self.least)
            coverage = Coverage.of(replay, LabelledBoxes.of(labels, case.mapping, np.array([index])), [seen])
            earlier = Cause(coverage.causes(replay.trace.model, self.pad, self.least, replay.settings.score_floor)[0])
        self.cause = Cause(case.endings.causes(confidence, earlier)[index])
        rows, overlaps = touching(self.box, case.candidates.boxes)
        self._overlaps = np.zeros(len(case.candidates))
        self._overlaps[rows] = overlaps[:, self.pad]
        self._scores = case.candidates.scores.astype(np.float64)
        self._of_class = case.classes == labels.classes[index]

    def explanation(self) -> Explanation:
        lines = self.early.lines(self.cause) if self.early else []
        is_early = any(line.lost for line in lines)
        if self.cause is not Cause.UNKNOWN_CLASS:
            lost_at = None if is_early else _LOST_AT.get(self.cause)
            lines += [replace(line, lost=line.title == lost_at) for line in self._late_lines()]
        elif self.early:
            lines.pop()
        text = self.early.sentence(self.cause) if self.early and is_early else self._sentence()
        title = self.cause.title(self.case.model)
        return Explanation(
            self.name, self.box, self.cause, title, text + self._near_miss(), tuple(lines), self._culprit()
        )

    @cached_property
    def _decisive(self) -> int | None:
        """The candidate that settled the cause."""
        endings, taken_by = self.case.endings, self.case.matches.taken_by[self.index]
        if self.cause is Cause.FOUND:
            return int(endings.offered[taken_by])
        for column, cause in DECIDING:
            if cause is self.cause and endings.scores[self.index, column] >= self.confidence:
                return int(endings.rows[self.index, column])
        return self._best(self._covering)

    @property
    def _covering(self) -> np.ndarray:
        return self._of_class & (self._overlaps >= self.least)

    def _best(self, among: np.ndarray) -> int | None:
        return int(np.where(among, self._scores, -np.inf).argmax()) if among.any() else None

    def _score(self, row: int, final: bool = False) -> str:
        return apart((self.case.final_scores if final else self._scores)[row], self.confidence)

    def _called(self, row: int, final: bool = False) -> str:
        return f"{self.case.label_name(row)} at {self._score(row, final)}"

    def _iou(self, row: int) -> str:
        return apart(self._overlaps[row], self.least)

    def _line(self, title: str, stage: str, among: np.ndarray, text: str, row: int | None) -> Line:
        line = Line(title, stage if self.case.replay else "detections", text, int(np.count_nonzero(among)))
        if row is None:
            return line
        found = self.case.candidates
        return replace(line, source=int(found.sources[row]), label=int(found.labels[row]), box=found.boxes[row])

    def _late_lines(self) -> list[Line]:
        case, covering, confidence = self.case, self._covering, plain(self.confidence)
        survivors = covering & (case.states != State.SUPPRESSED)
        confident = survivors & (case.final_scores >= self.confidence)
        kept = confident & (case.states == State.KEPT)
        lines, row = [self._scores_line()], self._best(survivors)
        has_nms = case.replay is not None and any(step.info is NMS for step in case.replay.steps)
        if has_nms:
            at_nms = self._decisive if self.cause is Cause.SUPPRESSED else self._best(covering) if row is None else row
            lines.append(self._line("NMS", "nms", survivors, self._nms_text(at_nms), at_nms))
        text, row = "nothing is left", self._decisive if self.cause is Cause.CONFIDENCE else row
        if row is not None:
            score = self._score(row, final=self.cause is not Cause.CONFIDENCE)
            text = f"{score} {'reaches' if confident.any() else 'is under'} {confidence}"
        lines.append(self._line("Confidence", "scores", confident, text, row))
        text, row = "nothing is left", self._best(kept)
        if self.cause in (Cause.FOUND, Cause.TAKEN, Cause.DETECTION_LIMIT):
            row = self._decisive
        if row is not None:
            text = f"{self._score(row, final=True)} {self._ending(row)}"
        stage = "detections" if kept.any() else "nms" if has_nms else "scores"
        return [*lines, self._line("Detections", stage, kept, text, row)]

    def _scores_line(self) -> Line:
        covering, rival = self._covering, int(self.case.endings.rows[self.index, RIVAL])
        row, unscored = self._best(covering), self._unscored()
        if row is not None:
            text = f"{self._called(row)}, IoU {self._iou(row)}"
        else:
            text = unscored.text if unscored else "nothing is left" if self.early else f"no {self.name} covers it"
        if rival >= 0 and (row is None or self._scores[rival] > self._scores[row]):
            text = f"{self._called(rival)}; {text}" if row is not None or unscored else f"only {self._called(rival)}"
        if self.cause is Cause.WRONG_CLASS:
            row = rival
        elif row is None and unscored:
            return replace(unscored, text=text)
        return self._line("Scores", "scores", covering, text, row)

    def _unscored(self) -> Line | None:
        """The best final box of its class that covers it, where that never became a candidate."""
        early = self.early
        if early is None or self._covering.any() or not len(rows := early.covering(early.final)):
            return None
        seen, row = early.seen[-1], rows[0]
        source, label = int(seen.sources[row]), int(seen.labels[row])
        score = apart(seen.scores(early.replay, rows[:1])[0], early.replay.settings.score_floor)
        text = f"{self.name} at {score} {fate_text(early.replay.fate(source, label))}"
        return Line("Scores", "scores", text, 0, source, label, seen.boxes[row])

    def _nms_text(self, row: int | None) -> str:
        if row is None or self.case.replay is None:
            return "nothing is left"
        if (rival := self.case.replay.nms.main_rival(row)) is None:
            return f"{self._score(row)} survives, at IoU {self._iou(row)} with it"
        return f"{self._score(row)} {self._suppression(row, rival, self._score(rival, final=True))}"

    def _suppression(self, row: int, rival: int, rival_name: str) -> str:
        """What NMS did to a box, to follow its name."""
        assert self.case.replay is not None
        nms = self.case.replay.nms
        if nms.decay is None:
            return fate_text(nms.fate(row), rival_name)
        overlap = iou(*nms.candidates.nms_boxes[[row, rival]])
        return f"is lowered to {self._score(row, final=True)}, most of all by {rival_name} (IoU {overlap:.2f})"

    def _result(self, row: int) -> int:
        """A final box's row in the matches."""
        return int(np.flatnonzero(self.case.endings.offered == row)[0])

    def _matched_object(self, row: int) -> int:
        """The object that a final box was set against; -1 past COCO's cap."""
        return int(self.case.matches.object[self._result(row)])

    def _ending(self, row: int) -> str:
        """What the limit and the matcher did to a covering box that survived NMS."""
        case = self.case
        if case.replay and case.states[row] == State.OVER_LIMIT:
            return fate_text(case.replay.nms.fate(row))
        if (other := self._matched_object(row)) < 0:
            return "lies past COCO's cap on the boxes of one photo and class"
        if other == self.index:
            return (
                f"is a hit, at IoU {self._iou(row)}" if self.cause is Cause.FOUND else "lies on it, and is not counted"
            )
        overlap = case.matches.iou[self._result(row)]
        kind = "another" if case.matches.counted[other] else "an ignored"
        return f"goes to {kind} {self.name} (IoU {overlap:.2f}, with this one {self._iou(row)})"

    def _sentence(self) -> str:
        case, row, confidence = self.case, self._decisive, plain(self.confidence)
        match self.cause:
            case Cause.UNKNOWN_CLASS:
                rival = case.endings.rows[self.index, RIVAL]
                seen = f" Its best box there is {self._called(rival)}." if rival >= 0 else ""
                return f"The detector has no class for {self.name}, so this is no miss.{seen}"
            case Cause.IGNORED:
                kind = "a crowd region" if case.matches.labels.crowd[self.index] else "marked difficult"
                return f"It is {kind}, so it counts neither as found nor as missed."
            case Cause.NO_BOX:
                return (
                    f"No {self.name} in the file overlaps it by {plain(self.least)}. "
                    "A file holds final boxes only: run a detector to see the stages before them."
                )
            case Cause.BACKGROUND | Cause.TOP_K:
                return self._unscored_sentence()
        assert row is not None
        opening = f"Found as {self._called(row, final=self.cause not in (Cause.CONFIDENCE, Cause.SUPPRESSED))}"
        match self.cause:
            case Cause.FOUND:
                return f"{opening}, with IoU {self._iou(row)}."
            case Cause.WRONG_CLASS:
                own = self._best(self._covering)
                instead = "" if own is None else f" As {self.name} it scores {self._score(own)}, under {confidence}."
                return f"{opening} (IoU {self._iou(row)}), not as {self.name}.{instead}"
            case Cause.CONFIDENCE:
                also = " NMS removes that box as well." * bool(case.states[row] == State.SUPPRESSED)
                return f"{opening} (IoU {self._iou(row)}), under the confidence of {confidence}.{also}"
            case Cause.SUPPRESSED:
                assert case.replay is not None
                by = case.replay.nms.main_rival(row)
                assert by is not None
                text = self._suppression(row, by, f"the {self._called(by, final=True)}")
                return f"{opening}, then {text.removeprefix('is ')}."
        return f"{opening}, but that box {self._ending(row)}."

    def _unscored_sentence(self) -> str:
        line, early = self._unscored(), self.early
        assert line is not None and early is not None
        seen, rows = early.seen[-1], early.covering(early.final)
        text = f"A box covers it (IoU {apart(seen.overlaps[rows[0], self.pad], self.least)}), but {line.text}."
        if (queries := early.replay.trace.queries) and (
            nothing := queries.no_object(seen.sources[rows[0]])
        ) is not None:
            text += f" “No object” gets {apart(nothing, 1)}."
        elif early.replay.trace.model.first_label and not early.replay.trace.listed:
            text += f" Background gets {apart(early.replay.scores(seen.sources[rows[0]])[0], 1)}."
        return text

    def _near_miss(self) -> str:
        """The detection of its class that the user sees on it, and wonders about."""
        if not self.cause.is_miss or self.cause in (Cause.TAKEN, Cause.DETECTION_LIMIT):
            return ""
        shown = self._of_class & (self.case.final_scores >= self.confidence) & (self.case.states == State.KEPT)
        overlaps = np.where(shown, self._overlaps, 0)
        if not self.least / 2 <= overlaps.max(initial=0) < self.least:
            return ""
        row = int(overlaps.argmax())
        replay = self.case.replay if self.cause is Cause.SUPPRESSED else None
        is_rival = replay and self._decisive is not None and replay.nms.main_rival(self._decisive) == row
        which = "That box" if is_rival else f"The {self._called(row, final=True)}"
        return f" {which} overlaps the object by only {self._iou(row)}."

    def _culprit(self) -> tuple[np.ndarray, str] | None:
        case, row = self.case, self._decisive
        if row is not None and self.cause is Cause.TAKEN:
            return case.matches.labels.boxes[self._matched_object(row)], "the neighbour"
        if row is not None and self.cause is Cause.SUPPRESSED and case.replay:
            by = case.replay.nms.main_rival(row)
            assert by is not None
            return case.candidates.boxes[by], f"suppressor {self._score(by, final=True)}"
        if self.cause is Cause.PROPOSAL_NMS and (early := self.early) and (proposals := early.replay.proposals):
            before = (early.lost_at(self.cause) or 1) - 1
            source = early.seen[before].sources[early.covering(before)[0]]
            by = int(proposals.suppressor[proposals.candidates.row_of(source)])
            return proposals.candidates.boxes[by], f"suppressor {proposals.candidates.scores[by]:.2f}"
        return None
