"""What a miss's trail and a detection's lineage are made of."""

from dataclasses import dataclass

import numpy as np

from detviz.pipeline.fate import Fate, Outcome


@dataclass(frozen=True, eq=False)
class Line:
    """One step, and the candidate that tells most about it."""

    title: str
    stage: str
    """The stage whose view shows it."""
    text: str
    count: int | None = None
    """How many boxes still cover the object."""
    source: int | None = None
    label: int | None = None
    box: np.ndarray | None = None
    lost: bool = False
    """Whether the cause lies here."""


def apart(value: float, limit: float) -> str:
    """Two decimals, or as many more as it takes not to read like the limit or like zero."""
    for decimals in range(2, 7):
        text = f"{value:.{decimals}f}"
        if float(text) == value or (float(text) != round(limit, decimals) and float(text) != 0):
            return text
    return f"{value:.0e}" if abs(value) < 1e-6 else text


def plain(limit: float) -> str:
    """A threshold as it was typed, with at least two decimals."""
    return f"{limit:.2f}" if round(limit, 2) == limit else f"{limit:.4g}"


def size_text(box: np.ndarray) -> str:
    return f"{box[2] - box[0]:.0f}×{box[3] - box[1]:.0f}"


def fate_text(fate: Fate, suppressor: str = "a better box") -> str:
    """Continues a sentence whose subject is the box."""
    match fate.outcome:
        case Outcome.BELOW_FLOOR:
            return f"falls under the floor of {plain(fate.limit)}"
        case Outcome.OUTSIDE_TOP_K:
            return f"ranks {fate.rank_text}, where the best {fate.limit:,.0f} go on"
        case Outcome.OUTSCORED:
            return f"loses to another class at {apart(fate.limit, fate.value)}, and only a box's best class goes on"
        case Outcome.TOO_SMALL:
            return f"is {fate.value:.3g} px across, under the least of {fate.limit:.3g}"
        case Outcome.LEFT_TO_TILE:
            return f"is dropped in the merge, for tile {fate.value:,.0f} has a better view"
        case Outcome.SUPPRESSED:
            return f"is suppressed by {suppressor} (IoU {apart(fate.value, fate.limit)}, limit {plain(fate.limit)})"
        case Outcome.DECAYED:
            return f"is lowered under the floor of {plain(fate.limit)} by {suppressor}"
        case Outcome.OVER_LIMIT:
            return f"ranks {fate.value:,.0f}, and the first {fate.limit:,.0f} are kept"
        case Outcome.KEPT:
            return f"is kept, at rank {fate.value:,.0f}"
