"""Folding the window's panels away, and the size of its text."""

from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from detviz.ui.pages.explorer.page import Explorer
from detviz.ui.shell.status import StatusBar
from detviz.workspace.preferences import Preferences

TEXT_SCALES = (1.0, 1.25, 1.5)
_SIDEBAR_WIDTH = 340


class Panel(NamedTuple):
    title: str
    icon: str
    key: str


PANELS = {
    "photos": Panel("Photo list", "panel-left", "Ctrl+1"),
    "dock": Panel("Plots below", "panel-bottom", "Ctrl+2"),
    "sidebar": Panel("Sidebar", "panel-right", "Ctrl+3"),
}


class Panels:
    def __init__(
        self, preferences: Preferences, status: StatusBar, photos: QWidget, explorer: Explorer, sidebar: QWidget
    ) -> None:
        self._preferences, self._photos, self._explorer, self._sidebar = preferences, photos, explorer, sidebar
        self._are_aside, self._has_plots = False, True
        self.buttons = {
            name: status.add_button(panel.icon, f"{panel.title} ({panel.key})", partial(self.toggle, name))
            for name, panel in PANELS.items()
        }
        self._show()
        self.set_text_scale(preferences.text_scale)

    def is_shown(self, name: str) -> bool:
        return name not in self._preferences.collapsed

    def toggle(self, name: str) -> None:
        self._preferences.collapsed = sorted({*self._preferences.collapsed} ^ {name})
        self._show()

    def toggle_all(self) -> None:
        """Leave the figure alone in the window, or bring everything back."""
        self._preferences.collapsed = sorted(PANELS) if any(map(self.is_shown, PANELS)) else []
        self._show()

    def make_room(self, for_a_lesson: bool, has_plots: bool = True) -> None:
        """A lesson's text takes the place of the photo list and the sidebar."""
        self._are_aside, self._has_plots = for_a_lesson, has_plots
        self._show()

    def set_text_scale(self, scale: float) -> None:
        self._preferences.text_scale = scale
        self._sidebar.setFixedWidth(round(_SIDEBAR_WIDTH * scale))
        self._explorer.set_text_scale(scale)

    def _show(self) -> None:
        for name, button in self.buttons.items():
            button.setCheckable(True)
            button.setChecked(self.is_shown(name))
        self._photos.setHidden(self._are_aside or not self.is_shown("photos"))
        self._sidebar.setHidden(self._are_aside or not self.is_shown("sidebar"))
        self._explorer.is_dock_wanted = self._has_plots if self._are_aside else self.is_shown("dock")
        self._explorer.touch()
