"""The entries of menus."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    text: str
    keys: str
    run: Callable[[], object]
    checked: Callable[[], bool] | None = None
    """Asked whenever its menu opens."""


@dataclass(frozen=True)
class Submenu:
    text: str
    actions: Callable[[], list[Action]]
    """Asked whenever it opens."""
