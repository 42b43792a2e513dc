"""Imports the views that have yet to be shown, one module at a time, so that no first visit waits for them all."""

import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QGuiApplication

_PACKAGES = ("detviz.explain", "detviz.workspace", "detviz.ui")  # the lowest first, so that each step is small


def _modules() -> Iterator[str]:
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if module.name not in sys.modules:
                yield module.name


def preload(parent: QObject) -> None:
    """On the window's thread, since PySide makes its classes on first use."""
    timer, waiting = QTimer(parent, interval=15), _modules()

    def step() -> None:
        if QGuiApplication.mouseButtons():
            return
        if name := next(waiting, None):
            import_module(name)
        else:
            timer.stop()

    timer.timeout.connect(step)
    timer.start()
