"""Prepares the views that have yet to be shown, in small steps, so that no first visit stops the window."""

import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication

from detviz.ui.pages.index import PLACES
from detviz.ui.shell.window import Window

_PACKAGES = ("detviz.explain", "detviz.workspace", "detviz.ui")  # the lowest first, so that each step is small
_DONE = object()


def _steps(window: Window) -> Iterator[object]:
    workspace = window.workspace
    while not (workspace.idle or workspace.replay):  # the first detections go first
        yield None
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if module.name not in sys.modules:
                yield import_module(module.name)
    for place in PLACES:
        if page := window.page_of(place):
            yield None
            yield from page.prepare()


def preload(window: Window) -> QTimer:
    """On the window's thread, since PySide makes its classes on first use. The timer stops when all is done."""
    timer, steps = QTimer(window, interval=15), _steps(window)

    def step() -> None:
        if not window.isVisible() or (not QGuiApplication.mouseButtons() and next(steps, _DONE) is _DONE):
            timer.stop()

    timer.timeout.connect(step)
    timer.start()
    return timer
