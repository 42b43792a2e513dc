"""What became of one box."""

from dataclasses import dataclass
from enum import Enum


class Outcome(Enum):
    BELOW_FLOOR = "below the floor"
    OUTSIDE_TOP_K = "outside the top-k"
    OUTSCORED = "outscored by another class"
    TOO_SMALL = "too small"
    LEFT_TO_TILE = "left to a tile"
    SUPPRESSED = "suppressed"
    DECAYED = "decayed to the floor"
    OVER_LIMIT = "over the limit"
    KEPT = "kept"


@dataclass(frozen=True)
class Fate:
    """What became of a box: the `value` that was held against a `limit`, and the row of the box that suppressed it."""

    outcome: Outcome
    value: float
    limit: float
    by: int | None = None
    or_worse: bool = False
    """Whether `value` is only the best rank that the box could have."""
    among: str = "on its level"
    """Where a top-k ranked it."""

    @property
    def rank_text(self) -> str:
        return f"{self.value:,.0f}" + " or worse" * self.or_worse + f" {self.among}"

    def __str__(self) -> str:
        match self.outcome:
            case Outcome.BELOW_FLOOR:
                return f"dropped: its score {self.value:.3f} is under the floor of {self.limit:.3g}"
            case Outcome.OUTSIDE_TOP_K:
                return f"dropped: it ranks {self.rank_text}, and the best {self.limit:,.0f} go on"
            case Outcome.OUTSCORED:
                return f"dropped: only the best class here goes on, and that one scores {self.limit:.3f}"
            case Outcome.TOO_SMALL:
                return f"dropped: clipped to the photo, it is {self.value:.3g} px across (least {self.limit:.3g})"
            case Outcome.LEFT_TO_TILE:
                return f"dropped in the merge: tile {self.value:,.0f} has a better view of that spot"
            case Outcome.SUPPRESSED:
                return f"suppressed by box {(self.by or 0) + 1} at IoU {self.value:.2f} (limit {self.limit:.2f})"
            case Outcome.DECAYED:
                by = (self.by or 0) + 1
                return f"dropped: box {by} lowers its score to {self.value:.3f}, under the floor of {self.limit:.3g}"
            case Outcome.OVER_LIMIT:
                return f"cut: it ranks {self.value:,.0f}, and the best {self.limit:,.0f} are kept"
            case Outcome.KEPT:
                return f"kept, at rank {self.value:,.0f}"
