import re
import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from detviz.ui.shell.actions import build_window
from detviz.ui.widgets.controls import Slider
from detviz.workspace.opening import Request

LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
SHIFT, NO_KEY = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.NoModifier


class User:
    """Works the real window through its events, and waits for it to settle."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.workspace = qtbot, window, window.workspace

    @property
    def view(self):
        return self.window.explorer.view

    @property
    def canvas(self):
        return self.window.explorer.canvases[0]

    @property
    def inspector(self):
        return self.window.explorer.inspector.toPlainText()

    @property
    def formula(self):
        """Its LaTeX, without the marks round its terms."""
        return re.sub("\x02[^\x03]*\x03|\x04", "", " ".join(self.window.explorer.formula.lines))

    def settle(self):
        for _ in range(2):  # painting may ask for more work
            self.qtbot.waitUntil(lambda: self.window.settled() and not self.window.pacer.owes_paint, timeout=120_000)
            self.window.repaint()

    def legend(self):
        self.canvas.repaint()
        return set(self.canvas.captions.legend)

    def tags(self):
        self.canvas.repaint()
        return [text for _, text in self.canvas.captions.placed]

    def go(self, name):
        """To a stage or a place."""
        QTest.mouseClick(self.window.strip.chips.get(name) or self.window.places[name], LEFT)
        self.settle()
        return self.view if self.window.page is self.window.explorer else self.window.page

    def command(self, text):
        self.window.commands[text].trigger()
        self.settle()

    def drop(self, *paths, settle=True):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        for kind in (QDragEnterEvent, QDropEvent):
            QApplication.sendEvent(self.window, kind(QPointF(400, 300), Qt.DropAction.CopyAction, mime, LEFT, NO_KEY))
        if settle:
            self.settle()

    def slider(self, name):
        (slider,) = [each for each in self.window.findChildren(Slider) if each.name == name and each.isVisible()]
        return slider

    def slide(self, name, *shares):
        """Drags a slider's handle to shares of its length, and yields at each with the button still down."""
        bar = self.slider(name).slider

        def at(share):
            return QPointF(6 + share * (bar.width() - 12), bar.height() / 2)

        self.mouse(bar, QEvent.Type.MouseButtonPress, at(bar.value() / bar.maximum()), LEFT, LEFT)
        for share in shares:
            self.mouse(bar, QEvent.Type.MouseMove, at(share), NO_BUTTON, LEFT)
            self.settle()
            yield
        self.mouse(bar, QEvent.Type.MouseButtonRelease, at(shares[-1]), LEFT, NO_BUTTON)

    def enter(self, name, value):
        self.slider(name).box.setValue(value)
        self.settle()

    def pick(self, choice, index):
        QTest.mouseClick(choice.group.button(index), LEFT)
        self.settle()

    def mouse(self, widget, kind, position, button, buttons, shift=False):
        keys = SHIFT if shift else NO_KEY
        QApplication.sendEvent(widget, QMouseEvent(kind, position, widget.mapToGlobal(position), button, buttons, keys))

    def hover(self, point):
        self.mouse(self.canvas, QEvent.Type.MouseMove, self.canvas.to_screen(np.array(point)), NO_BUTTON, NO_BUTTON)
        self.settle()

    def click(self, point, shift=False):
        self.drag(point, point, shift)

    def drag(self, start, end, shift=False):
        """Between two points of the photo."""
        start, end = self.canvas.to_screen(np.array(start)), self.canvas.to_screen(np.array(end))
        self.mouse(self.canvas, QEvent.Type.MouseButtonPress, start, LEFT, LEFT, shift)
        self.mouse(self.canvas, QEvent.Type.MouseMove, end, NO_BUTTON, LEFT, shift)
        self.mouse(self.canvas, QEvent.Type.MouseButtonRelease, end, LEFT, NO_BUTTON, shift)
        self.settle()


@pytest.fixture
def launch(qtbot, detector_named):
    """Opens a window on some paths (by default the samples) with a detector or a bundled name, and gives its User."""
    windows = []

    def launch(*paths, model="faster-rcnn", remember=False, **request):
        windows.append(window := build_window("cpu", remember=remember))
        qtbot.addWidget(window)
        window.start(Request(paths, **request), detector_named(model) if isinstance(model, str) else model)
        window.show()
        user = User(qtbot, window)
        user.settle()
        return user

    yield launch
    for window in windows:
        window.close()
    assert not [thread.name for thread in threading.enumerate() if thread.name.startswith("detviz")]
