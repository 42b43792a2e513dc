"""The formulas of the Losses stage: the sum of the terms, and one example's loss in each kind of term."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from detviz.ops.assignment import IGNORED
from detviz.ops.boxes import iou
from detviz.ops.coding import sigmoid, softmax
from detviz.ops.losses import (
    OVERLAP_LOSSES,
    OverlapLoss,
    distribution_loss,
    logistic,
    overlap_penalty,
    smooth_l1,
    two_bins,
)
from detviz.pipeline import losses
from detviz.pipeline.focal import FocalParameters
from detviz.pipeline.transform import ImageTransform
from detviz.ui import theme
from detviz.ui.stages.losses.description import PENALTIES, kind_name
from detviz.ui.widgets.formula import Formula, Term, bracketed, words, worked

_SURE = 1e-9  # keeps a probability off 0 and 1, where its logarithm could not be printed


class Answer(NamedTuple):
    """Of a positive example's own class, or the class that costs a negative most."""

    label: int
    is_there: bool
    p: float
    """Given to the right answer."""


def main_answer(term: losses.LossTerm, row: int) -> Answer:
    is_there = bool(term.wanted[row] >= 0)
    label = int(term.wanted[row] if is_there else term.predicted[row].argmax())
    return Answer(label, is_there, _chance(float(term.predicted[row, label]) * (1 if is_there else -1)))


def _chance(logit: float) -> float:
    return float(np.clip(sigmoid(np.array(logit, np.float64)), _SURE, 1 - _SURE))


def _places(value: float) -> int:
    """Three decimals, or enough for two digits."""
    return int(np.clip(1 - np.floor(np.log10(max(value, 1e-30))), 3, 6))


def total(titles: Sequence[str], totals: Sequence[float]) -> Formula:
    parts, result = [f"{each:.3f}" for each in totals], f"{sum(round(each, 3) for each in totals):.3f}"
    return Formula(
        [f"L = {' + '.join(parts)} = {result}"], title=" + ".join(titles), note="Training lowers this one sum."
    )


def focal(answer: Answer, params: FocalParameters, source: Term, title: str) -> Formula:
    gamma, weight = params.gamma, params.weights[not answer.is_there]
    p, plain = worked(lambda p: -math.log(p), answer.p, places=_places(-math.log(answer.p)))
    places = _places(weight * (1 - answer.p) ** gamma * float(plain))
    result = f"{weight * (1 - float(p)) ** gamma * float(plain):.{places}f}"
    symbol, factor = (
        ("", "")
        if params.alpha is None
        else (r"\alpha " if answer.is_there else r"(1 - \alpha)", rf"{weight:.2f} \cdot ")
    )
    lines = [
        rf"{words('CE')} = -\log {source('p')} = -\log {source(p)} = {plain}",
        rf"{words('FL')} = {symbol}(1 - {source('p')})^\gamma \cdot {words('CE')}",
        rf"= {factor}(1 - {source(p)})^{{{gamma:.1f}}} \cdot {plain} = {result}",
    ]
    return Formula(lines, [source], title)


def example(
    term: losses.LossTerm, row: int, transform: ImageTransform, class_names: Sequence[str], textbook: bool
) -> Formula | None:
    """None for an example that is ignored, and for a kind that has no short formula."""
    noun, reference = term.examples.noun, term.examples.input_boxes[row]
    if term.examples.assignment[row] == IGNORED:
        return None
    source = Term(f"what this {noun} predicts", theme.SELECTED, transform.to_photo(reference))
    title, predicted, wanted = f"One {noun}'s {kind_name(term, textbook)}", term.predicted[row], term.wanted[row]
    if term.kind == "focal":
        params = textbook_params(term) if textbook else term.focal_params
        answer = main_answer(term, row)
        return focal(
            answer, params, source, f"{title}, for “{'' if answer.is_there else 'not '}{class_names[answer.label]}”"
        )
    if term.kind == "softmax":
        chance = max(float(softmax(predicted.astype(np.float64))[wanted]), _SURE)
        p, result = worked(lambda p: -math.log(p), chance, places=_places(-math.log(chance)))
        line = rf"-\log {source('p')} = -\log {source(p)} = {result}"
        return Formula([line], [source], title, f"p is what the softmax gives the right class, {class_names[wanted]}.")
    if term.kind == "soft_logistic" and term.weights is not None:
        targets = (np.arange(len(predicted)) == wanted) * term.weights[row]
        label = int(logistic(predicted, targets).argmax())
        return _logistic(_chance(predicted[label]), targets[label], source, f"{title}, for {class_names[label]}")
    if term.kind == "logistic":
        return _logistic(_chance(predicted), float(wanted), source, title)
    if term.kind == "dfl" and term.side_logits is not None:
        side = int(distribution_loss(term.side_logits[row], wanted).argmax())
        return _two_bins(softmax(term.side_logits[row, side]), wanted[side], source, f"{title}, for {'LTRB'[side]}")
    errors = predicted - wanted
    if textbook and term.textbook == "l2":
        *parts, result = worked(lambda *each: sum(error**2 for error in each), *errors)
        squares = " + ".join(f"{bracketed(part)}^2" for part in parts)
        return Formula(
            [rf"\sum ({source('t')} - t^*)^2", f"= {squares} = {result}"], [source], title, "t* is what training wants."
        )
    if term.kind in OVERLAP_LOSSES and term.coder:
        boxes = term.coder.decode(predicted, reference), term.coder.decode(wanted, reference)
        penalty = overlap_penalty(cast(OverlapLoss, term.kind), *boxes)
        overlap, extra, result = worked(lambda a, b: 1 - a + b, iou(*boxes), penalty, least=3)
        shared = Term(
            "the overlap of its box and the labelled one", theme.CANDIDATE, transform.to_photo(np.stack(boxes))
        )
        lines = [
            f"1 - {shared(words('IoU'))} + {words(PENALTIES[term.kind].lower())}",
            f"= 1 - {shared(overlap)} + {extra} = {result}",
        ]
        return Formula(lines, [shared], title)
    if term.kind not in ("l1", "smooth_l1"):
        return None
    *parts, result = worked(lambda *each: sum(each), *smooth_l1(errors, term.beta), least=3)
    symbols = rf"\sum {words('smooth')}({source('t')} - t^*)" if term.beta else rf"\sum |{source('t')} - t^*|"
    remark = f" smooth(e) is |e| − β/2, or e²/2β under β = {term.beta:.2g}." if term.beta else ""
    return Formula(
        [symbols, f"= {' + '.join(parts)} = {result}"], [source], title, f"t* is what training wants.{remark}"
    )


def _logistic(chance: float, target: float, source: Term, title: str) -> Formula:
    def loss(t: float, p: float) -> float:
        return -t * math.log(p) - (1 - t) * math.log(1 - p)

    t, p, result = worked(loss, target, chance, places=_places(loss(target, chance)))
    numbers = rf"-{t} \log {source(p)} - (1 - {t}) \log(1 - {source(p)})"
    if target in (0, 1):
        numbers = rf"-\log {source(p)}" if target else rf"-\log(1 - {source(p)})"
    lines = [rf"-t \log {source('p')} - (1 - t) \log(1 - {source('p')})", f"= {numbers} = {result}"]
    return Formula(lines, [source], title, f"Training wants t = {target:.2g}.")


def _two_bins(chances: np.ndarray, distance: np.ndarray, source: Term, title: str) -> Formula:
    shares = two_bins(distance, len(chances))
    bins = np.flatnonzero(shares)
    operands = [each for pair in zip(shares[bins], np.maximum(chances[bins], _SURE), strict=True) for each in pair]
    *shown, result = worked(lambda *n: -sum(w * math.log(p) for w, p in zip(n[::2], n[1::2], strict=True)), *operands)
    numbers = " ".join(rf"- {share} \log {source(p)}" for share, p in zip(shown[::2], shown[1::2], strict=True))
    note = f"The wanted distance, {distance:.2f}, is shared between the bins on either side of it."
    return Formula([rf"-\sum w_i \log {source('p_i')}", f"= {numbers} = {result}"], [source], title, note)


def textbook_params(term: losses.LossTerm) -> FocalParameters:
    return FocalParameters(0.0 if term.textbook == "logistic" else term.focal_params.gamma, None)


def term_total(term: losses.LossTerm, textbook: bool) -> float:
    if textbook and term.histogram:
        return float(term.histogram.losses(textbook_params(term)).sum())
    if textbook and term.textbook == "l2":
        return float(np.sum((term.predicted - term.wanted) ** 2) / term.divisor)
    return term.total
