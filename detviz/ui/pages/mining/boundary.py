"""One round of mining on a plane: the examples, the boundary before the round, and the one after."""

import numpy as np

from detviz.ops.projection import between_svms
from detviz.ui import theme
from detviz.ui.widgets.svm_plane import Cloud, SvmPlane
from detviz.workspace.experiments.mining_rounds import MiningResult

_MOST_UNUSED = 1200


def boundary_of(outcome: MiningResult, number: int) -> SvmPlane:
    """The plane is that of two rounds' SVMs, so both boundaries are exact. Round 0 borrows round 1's."""
    rounds, start = outcome.rounds, max(0, number - 1)
    places, line = between_svms(rounds[start].margins, rounds[min(start + 1, len(rounds) - 1)].margins)
    is_unused, added = outcome.is_negative.copy(), rounds[number].svm.added
    earlier = np.concatenate([added[:0], *(each.svm.added for each in rounds[:number])])
    is_unused[added] = is_unused[earlier] = False
    unused = places[is_unused]
    clouds = (
        Cloud(unused[:: len(unused) // _MOST_UNUSED + 1], theme.SUPPRESSED.named("unused"), 3, 0.45),
        Cloud(places[earlier], theme.NEGATIVE),
        Cloud(places[outcome.is_positive], theme.POSITIVE),
        Cloud(places[added], theme.FALSE_ALARM.named("added") if number else theme.NEGATIVE, 8, 1),
    )
    name, axis = outcome.labels.class_names[outcome.recipe.class_number], f"the margin under round {start}'s SVM"
    return SvmPlane(clouds, name, axis, tuple(line.tolist()), "before") if number else SvmPlane(clouds, name, axis)
