"""Opening the window, from the command line, a script or IPython."""

import os
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detviz.datasets.outputs import Output, check_output
from detviz.errors import InputError
from detviz.pipeline.architecture import STAGES
from detviz.ui.preflight import check_qt

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from detviz.ui.shell.window import Window

AnyPath = str | PathLike[str]
_open_windows: list["Window"] = []


def show(
    paths: AnyPath | Iterable[AnyPath] = (),
    detector: Any = None,
    labels: AnyPath | None = None,
    detections: AnyPath | None = None,
    stage: str | None = None,
    screenshot: AnyPath | None = None,
    device: str | None = None,
    force: bool = False,
    prompt: str | None = None,
    present: bool = False,
    lesson: str | None = None,
    lang: str | None = None,
) -> "Window":
    """Open the window on photos, folders or a dataset; with none, on the sample photos.

    `detector` is a loaded detector or anything that `load_detector` takes. A script waits here until the window
    closes. IPython, and a program that runs Qt's event loop itself, get the window back at once. With `force`, a
    `screenshot` may replace a file that is not an earlier one. `prompt` is for a detector that takes words.
    `present` opens on the view as a slide. `lesson` is `NAME[:STEP]`, and `lang` the language of the lessons.
    """
    if prompt is not None and detector is None:
        raise InputError("A prompt needs a model that takes words, and `detviz models` lists one.")
    if stage not in (None, *STAGES):
        raise InputError(f"{stage}: no such stage. The stages are {', '.join(STAGES)}.")
    named = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if any(path.suffix.lower() == ".detviz" for path in named) and (
        detector or labels or detections or stage or lesson
    ):
        raise InputError("A workspace brings its own model, labels, detections and stage. Open it by itself.")
    if lesson and stage:
        raise InputError("A lesson chooses its own stages. Give a lesson or a stage.")
    if screenshot is not None:
        check_output(Path(screenshot), Output.SCREENSHOT, named, force)
    application = _application(check_qt(may_be_offscreen=screenshot is not None))

    from shiboken6 import isValid

    from detviz.ui.lessons.language import chosen_language
    from detviz.ui.lessons.toys.index import check_toys
    from detviz.ui.shell.actions import build_window
    from detviz.ui.shell.preloading import preload
    from detviz.ui.shell.screenshot import save_when_drawn
    from detviz.workspace.lessons.lesson import find_lesson
    from detviz.workspace.opening import Request

    language, found = lang and chosen_language(lang), find_lesson(lesson) if lesson else None
    if found:
        check_toys(found[0])
    window = build_window(device, remember=screenshot is None)
    if language:
        window.teacher.set_language(language)
    window.start(
        Request(named, Path(labels) if labels else None, Path(detections) if detections else None),
        detector,
        stage,
        prompt,
    )
    if found:
        window.teacher.start(*found, own_model=detector)
    window.present(present, full_screen=screenshot is None)
    window.show()
    if screenshot is not None:
        save_when_drawn(window, Path(screenshot), stage, force)
        return window
    preload(window)
    if _hand_loop_to_ipython() or application.thread().loopLevel():
        _open_windows[:] = [*(other for other in _open_windows if isValid(other) and other.isVisible()), window]
    else:
        previous, sys.excepthook = sys.excepthook, window.report_exception
        try:
            application.exec()
        finally:
            sys.excepthook = previous
    return window


def _application(arguments: list[str]) -> "QApplication":
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    if isinstance(running := QApplication.instance(), QApplication):
        return running

    def exit_before_abort(kind: QtMsgType, _: object, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(
                "detviz: Qt could not open a window. Check that the display can be reached.",
                file=sys.stderr,
                flush=True,
            )
            os._exit(2)
        print(message, file=sys.stderr)

    qInstallMessageHandler(exit_before_abort)
    application = QApplication(["detviz", *arguments])
    qInstallMessageHandler(None)
    application.setStyle("Fusion")
    return application


def _hand_loop_to_ipython() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and not str(shell.active_eventloop).startswith("qt"):
        shell.enable_gui("qt")
    return shell is not None
