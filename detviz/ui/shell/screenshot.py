"""`--screenshot`: save the window once its results are drawn."""

import sys
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer

from detviz.datasets.files import write_atomically
from detviz.datasets.outputs import Output, check_output
from detviz.errors import InputError
from detviz.ui.shell.window import Window
from detviz.ui.widgets.pictures import marked_picture


def save_when_drawn(window: Window, out: Path, stage: str | None, force: bool = False) -> None:
    workspace, loop = window.workspace, QEventLoop()
    timer = QTimer(interval=30)
    timer.timeout.connect(lambda: loop.quit() if window.settled() else None)
    timer.start()
    for _ in range(2):  # the first paint asks for thumbnails
        loop.exec()
        window.repaint()
    timer.stop()
    try:
        if window.failures or workspace.obstacle:
            raise InputError("\n".join([*window.failures, workspace.obstacle]).strip())
        if stage and stage not in window.stages:
            raise InputError(f"{stage}: this detector has no such stage. It has {', '.join(window.stages)}.")
        for notice in workspace.notices:
            print(notice, file=sys.stderr)
        window.status.poll()
        if not (content := marked_picture(window.grab().toImage(), Output.SCREENSHOT.marker, out.suffix[1:])):
            raise InputError(f"{out}: cannot be written. Check that it ends in .png.")
        check_output(out, Output.SCREENSHOT, window.exporter.open_files(), force)
        write_atomically(out, content)
    finally:
        window.close()
