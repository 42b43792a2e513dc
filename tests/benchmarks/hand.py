"""Works the real window as a hand would, and times its answers."""

import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication, QCheckBox, QTabBar

from detviz.process import tune_for_window
from detviz.ui.shell.actions import build_window
from detviz.ui.shell.preloading import preload
from detviz.ui.widgets.canvas import Canvas
from detviz.ui.widgets.controls import Choice, Menu, Slider
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.steps import Steps

MOVES = 40
# These run the network, load a detector or change which other controls there are.
SKIPPED = ("Input size", "Tiles", "On the right", "Protocol")
MOST_MENU_ITEMS = 4
SLOW, LOOP_TIMES = 1.25, []


def new_window():
    application = QApplication.instance() or QApplication([])
    application.setStyle("Fusion")
    tune_for_window()  # as the command does
    window = build_window("cpu", remember=False)
    window.scratch = tempfile.TemporaryDirectory()
    window.workspace.editor.journal.folder = Path(window.scratch.name)
    window.resize(1600, 1000)
    window.show()
    preloading = preload(window)
    while preloading.isActive():
        settle(window)
        time.sleep(0.002)
    return window


def settle(window):
    while True:
        QApplication.processEvents()
        if window.settled() and not window.pacer.owes_paint:
            return
        time.sleep(0.002)


def shown(window, kind):
    return [
        widget
        for widget in window.findChildren(kind)
        if widget.isVisible() and widget.isEnabled() and getattr(widget, "name", "") not in SKIPPED
    ]


def paint(window):
    window.flush()
    QApplication.processEvents()
    while window.pacer.owes_paint:
        QApplication.processEvents()


def frame_times(window, move):
    """Milliseconds from when each move is due, 60 times a second, to its painted frame.

    The window runs on between moves, so whatever it is still busy with when one is due counts against that move.
    """
    times, due = [], time.perf_counter()
    for share in np.sin(np.linspace(0, np.pi, MOVES)):
        move(float(share))
        paint(window)
        painted = time.perf_counter()
        times.append(1000 * (painted - due))
        due = max(due + 1 / 60, painted)
        while (spare := due - time.perf_counter()) > 0:
            time.sleep(min(spare, 0.001))
            if time.perf_counter() < due:
                QApplication.processEvents()
    settle(window)
    return times


def loop_time():
    """Of a fixed loop. On a shared machine it nearly doubles for seconds or minutes at a time."""
    start = time.perf_counter()
    sum(number * number for number in range(100_000))
    LOOP_TIMES.append(time.perf_counter() - start)
    return LOOP_TIMES[-1]


class Drags:
    """Each view's and each drag's 95th percentile, and whether the machine was at full speed round the drag."""

    def __init__(self, window, aim=16):
        self.window, self.aim = window, aim
        self.frames, self.drags = defaultdict(list), []

    def drag(self, name, times):
        """`times` makes the drag, and gives its milliseconds."""
        before, frames, after = loop_time(), times(), loop_time()
        self.frames[name.split(" › ")[0].split(":")[0]] += frames
        self.drags.append((np.percentile(frames, 95), name, max(before, after)))

    def try_sliders(self, view, skipped=()):
        """Each one is dragged over the middle of its range and back."""
        for row in shown(self.window, Slider) + shown(self.window, Player):
            if (name := getattr(row, "name", "Step")) not in skipped:
                box = getattr(row, "box", row.slider)
                before = box.value()
                self.drag(f"{view}: {name}", partial(frame_times, self.window, partial(_slide, row.slider)))
                box.setValue(before)
                settle(self.window)

    def try_mouse(self, view):
        for canvas in shown(self.window, Canvas)[:1]:
            for move in (_hover, _pan, _zoom):
                self.drag(f"{view}: {move.__name__[1:]}", partial(frame_times, self.window, partial(move, canvas)))
                QApplication.sendEvent(canvas, QEvent(QEvent.Type.Leave))
                canvas.camera.look_at(None)

    def try_boxes(self, view):
        """Clicks across the photo, and the drawing of a box, which is taken back where it made a label."""
        workspace = self.window.workspace
        for canvas in shown(self.window, Canvas)[:1]:
            selection = workspace.selection
            self.drag(f"{view}: click", partial(frame_times, self.window, partial(_click, canvas)))
            _send(canvas, QEvent.Type.MouseButtonPress, 0, Qt.LeftButton, Qt.ShiftModifier)
            self.drag(f"{view}: draw", partial(frame_times, self.window, partial(_draw, canvas)))
            _send(canvas, QEvent.Type.MouseButtonRelease, 0, Qt.LeftButton, Qt.ShiftModifier)
            workspace.editor.undo()
            workspace.select(selection)
            canvas.camera.look_at(None)
            QApplication.sendEvent(canvas, QEvent(QEvent.Type.Leave))

    def row(self, title):
        every_frame = np.concatenate(list(self.frames.values()))
        metrics = [
            "median {:.1f} ms, 95th percentile {:.1f} ms".format(*np.percentile(every_frame, [50, 95])),
            "slowest view {:.1f} ms ({})".format(*max((np.percentile(self.frames[v], 95), v) for v in self.frames)),
        ]
        at_full_speed = [drag for drag in self.drags if drag[2] < SLOW * min(LOOP_TIMES)]
        for kind, drags in (("drags", self.drags), ("at full speed", at_full_speed)):
            if drags:
                over, (slowest, name, _) = sum(drag[0] > self.aim for drag in drags), max(drags)
                metrics.append(f"{over} of {len(drags)} {kind} over, slowest {slowest:.1f} ms ({name})")
        return title, "; ".join(metrics), f"{self.aim} ms"


def _slide(bar, share):
    bar.setValue(int(bar.maximum() * (0.15 + 0.65 * share)))


def _send(canvas, kind, share, button=Qt.NoButton, keys=Qt.NoModifier):
    spot = QPointF(canvas.width() * (0.2 + 0.6 * share), canvas.height() * (0.3 + 0.3 * share))
    QApplication.sendEvent(canvas, QMouseEvent(kind, spot, spot, button, button, keys))


def _hover(canvas, share):
    _send(canvas, QEvent.Type.MouseMove, share)


def _click(canvas, share):
    for kind in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonRelease):
        _send(canvas, kind, share, Qt.LeftButton)


def _draw(canvas, share):
    _send(canvas, QEvent.Type.MouseMove, share, Qt.LeftButton, Qt.ShiftModifier)


def _pan(canvas, share):
    canvas.camera.look_at(canvas.whole() + 100 * share)


def _zoom(canvas, share):
    corner = np.tile(canvas.whole()[:2], 2)
    canvas.camera.look_at(corner + (canvas.whole() - corner) * (1 - 0.8 * share) + 100 * share)


def _options(control):
    """The control's other states, each with its name and what sets it; and what sets it back."""
    if isinstance(control, QCheckBox):
        return [(f"{control.text()} {'off' if control.isChecked() else 'on'}", control.click)], control.click
    if isinstance(control, QTabBar):
        names, index, choose = map(control.tabText, range(control.count())), 0, control.setCurrentIndex
    elif isinstance(control, Menu):
        names, index = map(control.combo.itemText, range(min(MOST_MENU_ITEMS, control.combo.count()))), control.index

        def choose(number):
            control.show_index(number)
            control.chosen.emit(number)
    elif isinstance(control, Steps):
        names, index, choose = control.names, control.step, control.go
    else:
        offered = [button for button in control.group.buttons() if button.isVisible()]  # hidden ones come last
        names, index = [f"{control.name} {button.text()}" for button in offered], control.index

        def choose(number):
            control.group.button(number).click()

    others = [(name, lambda number=number: choose(number)) for number, name in enumerate(names) if number != index]
    return others, lambda: choose(index)


def modes(window, name, met=()):
    """Puts the view in each state that one of its controls offers, and in those of the controls that this reveals."""
    settle(window)
    yield name
    controls = [
        each for kind in (QTabBar, Choice, Steps, Menu, QCheckBox) for each in shown(window, kind) if each not in met
    ]
    for control in controls:
        others, restore = _options(control)
        for title, choose in others:
            choose()
            yield from modes(window, f"{name} › {title}", (*met, *controls))
        restore()
        settle(window)


@contextmanager
def longest_stall(rows, work):
    beats = [time.perf_counter()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: beats.append(time.perf_counter()))
    timer.start()
    yield
    timer.stop()
    gaps = 1000 * np.diff([*beats, time.perf_counter()])
    figure = f"{gaps.max():.0f} ms; {np.count_nonzero(gaps > 50)} over 50 ms"
    rows.append((f"Longest stall: {work} ({beats[-1] - beats[0]:.1f} s)", figure, "50 ms"))
