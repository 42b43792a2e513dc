"""A hierarchy's regions after any number of merges, as a picture."""

import numpy as np
from PySide6.QtGui import QColor

from detviz.ops.selective_search import Hierarchy, working_copy
from detviz.ui.theme import Ink
from detviz.ui.widgets.pictures import premultiplied

_BORDER_CONTRAST = 70
_TINT, _DIM = 0.8, 0.6


class Patchwork:
    """Each pixel names its segment, or the pair of segments that it parts, so that a step costs one look-up."""

    def __init__(self, hierarchy: Hierarchy, pixels: np.ndarray) -> None:
        self.hierarchy, numbers, count = hierarchy, hierarchy.numbers.astype(np.intp), len(hierarchy.colours)
        channels = working_copy(pixels).reshape(-1, 3).T
        self._sums = np.stack([np.bincount(numbers.ravel(), channel) for channel in channels], axis=1)
        own = numbers.repeat(2, axis=0).repeat(2, axis=1)  # doubled, for borders half a pixel wide
        other = own.copy()
        other[1:] = own[:-1]
        np.copyto(other[:, 1:], own[:, :-1], where=own[:, 1:] != own[:, :-1])
        on_border = own != other
        pairs, entries = np.unique(own[on_border] * count + other[on_border], return_inverse=True)
        self._own, self._other = (np.concatenate([np.arange(count), side]) for side in np.divmod(pairs, count))
        own[on_border] = count + entries
        self._entries = own

    def words(self, step: int, inks: tuple[Ink, Ink]) -> np.ndarray:
        """2H×2W ARGB: the regions in their mean colours as merge `step` finds them, with its pair in `inks`."""
        merges = self.hierarchy.merges
        owners = merges.owners(max(0, step - 1))
        sums = np.stack([np.bincount(owners, channel, len(merges.sizes)) for channel in self._sums.T], axis=1)
        colours = sums / merges.sizes[:, None]
        if step:
            pair, tints = merges.pairs[step - 1], np.array([QColor(ink.colour).getRgb() for ink in inks])[:, :3]
            tinted = (1 - _TINT) * colours[pair] + _TINT * tints
            colours *= _DIM
            colours[pair] = tinted
        palette = colours[owners[self._own]]
        shift = np.where(palette.mean(axis=1) < 110, _BORDER_CONTRAST, -_BORDER_CONTRAST)
        palette += (shift * (owners[self._own] != owners[self._other]))[:, None]
        return premultiplied(palette.clip(0, 255).round(), 1.0).take(self._entries, mode="clip")
