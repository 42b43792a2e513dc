"""When the window catches up with what has changed, and when it paints."""

from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, QElapsedTimer, QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QWidget

_FRAME_MS = 20  # a little over the time between two moves
_LONG_MS = 15
_LAYOUT_DEPTH = 4  # each pass carries a change of size one layout further out


class Pacer(QObject):
    """Calls `catch_up` once for each batch of changes."""

    def __init__(self, window: QWidget, catch_up: Callable[[], None]) -> None:
        super().__init__(window)
        self._catch_up = catch_up
        self._due = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._due.timeout.connect(self.flush)
        self._breather = QTimer(self, singleShot=True, interval=1)
        self._breather.timeout.connect(lambda: QCoreApplication.postEvent(window, QEvent(QEvent.Type.UpdateRequest)))
        self._since_flush = QElapsedTimer()
        self._unpainted_ms = 0
        self.owes_paint = False

    @property
    def is_behind(self) -> bool:
        return self._due.isActive()

    def ask(self) -> None:
        self._due.start(0)

    def stop(self) -> None:
        self._due.stop()

    def flush(self) -> None:
        self._since_flush.start()
        self._due.stop()
        self._catch_up()
        self._unpainted_ms += self._since_flush.elapsed()

    def deliver_in_drag(self, call: Callable[[], None]) -> None:
        """What a worker brings waits for the next move's frame, which a frame of its own would delay."""
        was_urgent = self.is_behind and not self._due.interval()
        call()
        if self.is_behind and not was_urgent:
            self._due.start(max(0, _FRAME_MS - self._since_flush.elapsed()))

    def prepare_paint(self) -> bool:
        """False after a long flush, such as a view's first: input is answered before the paint is tried again."""
        if self.is_behind:
            self.flush()  # so that no frame mixes what has changed with what has yet to follow
            for _ in range(_LAYOUT_DEPTH):
                QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self.owes_paint, self._unpainted_ms = self._unpainted_ms > _LONG_MS and not self.owes_paint, 0
        if self.owes_paint:
            self._breather.start()
        return not self.owes_paint
