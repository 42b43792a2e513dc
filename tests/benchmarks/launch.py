"""From the command to a usable window and to first detections, and the longest stall until all is loaded."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise

RUNS = 5


def launch():
    """Runs as the program that is timed, so it imports nothing ahead of the command itself."""
    from detviz.cli.app import main
    from detviz.ui import launch

    make_application, beats, marks = launch._application, [], {}

    def beat(application):
        beats.append(time.time())
        window = next(each for each in application.topLevelWidgets() if hasattr(each, "workspace"))
        if window.windowHandle().isExposed():
            marks.setdefault("shown", beats[-1])
        if window.workspace.replay and window.drawn():
            marks.setdefault("detected", beats[-1])
        if "detected" in marks and window.settled() and beats[-1] > marks["detected"] + 2:
            stalls = [end - start for start, end in pairwise(beats) if start >= marks["shown"]]
            print(json.dumps([marks["shown"], marks["detected"], max(stalls)]))
            window.close()

    def watched_application(arguments):
        from PySide6.QtCore import Qt, QTimer

        application = make_application(arguments)
        timer = QTimer(application, interval=4, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: beat(application))
        timer.start()
        return application

    launch._application = watched_application
    main([])


def timed_launch(**environment):
    with tempfile.TemporaryDirectory() as home:
        folders = {f"XDG_{kind}_HOME": home for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
        start = time.time()
        printed = subprocess.check_output([sys.executable, __file__], env=os.environ | folders | environment)
    shown, detected, stall = json.loads(printed.splitlines()[0])
    return shown - start, detected - start, 1000 * stall


def measure():
    shown, detected, stalls = map(sorted, zip(*(timed_launch() for _ in range(RUNS)), strict=True))
    with tempfile.TemporaryDirectory() as empty:
        cold = timed_launch(NUMBA_CACHE_DIR=empty)
    return [
        ("Launch to a usable window", f"{shown[RUNS // 2]:.2f} s", "1 s"),
        ("Launch to first detections", f"{detected[RUNS // 2]:.2f} s", "5 s"),
        (f"Longest stall in {RUNS} launches", f"{stalls[-1]:.0f} ms", "50 ms"),
        ("While Numba compiles: window, detections, longest stall", "{:.2f} s, {:.1f} s, {:.0f} ms".format(*cold), ""),
    ]


if __name__ == "__main__":
    launch()
