"""What any head gives for one source, in one form, and the formula that makes a score of it."""

import math
from dataclasses import dataclass

import numpy as np

from detviz.ops.coding import BoxCoder, CornerCoder, DeltaCoder, DistanceCoder, FractionCoder, softmax
from detviz.pipeline.queries import QueryOutput
from detviz.pipeline.trace import Replay
from detviz.ui import theme
from detviz.ui.stages.scores.way import MOST_CLASSES, ClassRow
from detviz.ui.widgets.formula import Formula, Term, bracketed, frac, sqrt, words, worked

_OFFSET_NAMES = {
    DeltaCoder: ("x", "y", "w", "h"),
    DistanceCoder: ("L", "T", "R", "B"),
    FractionCoder: ("x", "y", "w", "h"),
    CornerCoder: ("x1", "y1", "x2", "y2"),
}


@dataclass(frozen=True, eq=False)
class Outputs:
    names: tuple[str, ...]
    raw: np.ndarray
    raw_name: str
    squashing: str
    """ "Softmax", "Sigmoid", or nothing where the raw outputs are the scores."""
    scores: np.ndarray
    """Before any centerness or objectness."""
    offsets: np.ndarray
    coder: BoxCoder
    reference: np.ndarray
    """The box that the offsets refer to, in input pixels."""
    centerness: float | None = None
    objectness: float | None = None

    @classmethod
    def of(cls, replay: Replay, source: int, label: int) -> "Outputs":
        trace, names, sources = replay.trace, replay.trace.model.class_names, np.array([source])
        if head := trace.region_head:
            raw, offsets = head.outputs.logits(sources)[0], head.outputs.offsets(sources, np.array([label]))[0]
            kind = ("SVM margins", "", raw) if head.gives_margins else ("Logits", "Softmax", softmax(raw))
            return cls(
                names, raw, kind[0], kind[1], kind[2], offsets, head.coder, head.proposer.input_boxes(sources)[0]
            )
        dense = trace.dense
        assert dense is not None
        raw, kind = dense.logits[source], ("Logits", "Sigmoid", dense.class_scores(dense.keys[source]))
        if isinstance(dense, QueryOutput) and dense.no_object_logits is not None:
            names, raw = (*names, "no object"), dense.all_logits[source]
        if dense.uses_softmax or len(raw) > dense.logits.shape[1]:
            kind = "Logits", "Softmax", softmax(raw)
        elif dense.gives_scores:
            kind = "Class scores", "", raw
        is_weighed = dense.centerness_logits is not None
        centerness = (float(dense.centerness(source)) if replay.settings.use_centerness else 1) if is_weighed else None
        objectness = None if dense.objectness is None else float(dense.objectness[source])
        box = dense.offsets[source], dense.coder, dense.priors.input_boxes[source]
        return cls(names, raw, kind[0], kind[1], kind[2], *box, centerness, objectness)

    def rows(self, chosen: int) -> tuple[ClassRow, ...]:
        """The best few classes, and always the chosen one."""
        best = np.argsort(-self.raw, kind="stable")[:MOST_CLASSES].tolist()
        labels = best if chosen in best else [*best[:-1], chosen]
        return tuple(
            ClassRow(each, self.names[each], float(self.raw[each]), float(self.scores[each])) for each in labels
        )

    @property
    def named_offsets(self) -> tuple[tuple[str, float], ...]:
        names = next((names for kind, names in _OFFSET_NAMES.items() if isinstance(self.coder, kind)), "1234")
        return tuple(zip(names, self.offsets.tolist(), strict=True))

    def formula(self, label: int, textbook: bool) -> Formula:
        own, raw = Term("this class's output", theme.SELECTED), self.raw.astype(np.float64)
        title, z, note = f"The score for {self.names[label]}", raw[label], ""
        if self.squashing == "Softmax":
            logit, whole, result = worked(lambda z, whole: np.exp(z) / whole, z, np.exp(raw).sum())
            power, powers = (own("e^{z}"), own(f"e^{{{logit}}}")), (r"\Sigma_j e^{z_j}", whole)
            lines = [f"p = {frac(power[0], powers[0])} = {frac(power[1], powers[1])} = {result}"]
            note = "The classes compete: their scores add up to 1."
        elif self.squashing:
            minus, result = worked(lambda minus: 1 / (1 + np.exp(minus)), -z)
            lines = [f"p = {frac(1, '1 + ' + own('e^{-z}'))} = {frac(1, '1 + ' + own(f'e^{{{minus}}}'))} = {result}"]
            note = "Each class has its own sigmoid, so their scores need not add up to 1."
        elif self.objectness is not None:
            first, second, result = worked(lambda a, b: a * b, self.objectness, z)
            lines = [rf"{words('objectness')} \cdot {own('p')} = {first} \cdot {own(second)} = {result}"]
        elif self.raw_name == "SVM margins":
            lines = [rf"w^T \phi(P) + b = {own(f'{z:z.2f}')}"]
            note = "φ(P) is the region's features. Above 0 says yes, and training asks for more than 1."
        else:
            lines = [f"p = {own(f'{z:.3f}')}"]
        if self.centerness is not None:
            root, inside = (float, str) if textbook else (math.sqrt, sqrt)
            p, c, result = worked(lambda p, c: root(p * c), self.scores[label], self.centerness, least=3)
            symbols, numbers = inside(rf"p \cdot {words('centerness')}"), inside(rf"{p} \cdot {bracketed(c)}")
            lines.append(f"{symbols} = {numbers} = {result}")
            note = "With centerness it gives the confidence, by which boxes are ranked" + (
                ", as the textbook has it." if textbook else "."
            )
        return Formula(lines, [own], title, note)
