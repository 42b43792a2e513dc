"""What the window says about itself: notices at the top, and work in progress at the bottom."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QPlainTextEdit, QProgressBar, QStatusBar, QToolButton, QWidget

from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.layout import configured, live_label, plain_label, row, tool_button
from detviz.workspace.workspace import Workspace

_MOST_LINES = 4


class Notices(QWidget):
    """Files that could not be read, and whatever was skipped or assumed. It never blocks the window."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(visible=False)
        self.workspace = workspace
        self.setProperty("role", "banner")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.text = configured(QPlainTextEdit(readOnly=True), styleSheet="background: transparent; border: none")
        self.text.document().documentLayout().documentSizeChanged.connect(self._fit)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 2, 8, 2)
        layout.addWidget(self.text, 1)
        layout.addWidget(tool_button("close", "Dismiss", self.dismiss))

    def refresh(self) -> None:
        self.text.setPlainText("\n".join(self.workspace.notices))
        self.setVisible(bool(self.workspace.notices))
        self._fit()

    def dismiss(self) -> None:
        self.workspace.withdraw(lambda _: True)

    def _fit(self) -> None:
        lines = min(_MOST_LINES, max(1, int(self.text.document().size().height())))
        self.text.setFixedHeight(lines * self.text.fontMetrics().lineSpacing() + 12)


class StatusBar(QStatusBar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(sizeGripEnabled=False)
        self.workspace = workspace
        self.hint, self.activity = live_label("muted"), plain_label()
        self.hint.setIndent(6)
        self.activity.setMaximumWidth(460)
        self.progress = configured(QProgressBar(textVisible=False), maximumWidth=120)
        self.stop = tool_button("stop", "Stop (Esc)", workspace.cancel)
        self.setFixedHeight(26)
        self.changed = ChangedSettings(workspace, most_lines=1)
        """For views without the curve, which has its own."""
        # A message hides the row, so that neither can be shown again over it.
        self.addWidget(row((self.hint, 3), (self.changed, 2)), 1)
        for widget in (self.activity, self.progress, self.stop):
            self.addPermanentWidget(widget)
        # Polled, so that workers need not know of the window and short jobs never flash up.
        timer = QTimer(self, interval=120)
        timer.timeout.connect(self.poll)
        timer.start()
        self.poll()

    def add_button(self, icon: str, tip: str, clicked: Callable[[], object]) -> QToolButton:
        self.addPermanentWidget(button := tool_button(icon, tip, clicked))
        return button

    def poll(self) -> None:
        job, dataset_run = self.workspace.activity, self.workspace.dataset_run
        if job:
            title, share = job.title, job.share
        elif dataset_run.remaining:
            done = dataset_run.total - dataset_run.remaining
            state = "Paused (F5 resumes)" if dataset_run.paused else "Working through the photos"
            title = f"{state}: {done:,} of {dataset_run.total:,}"
            share = done / dataset_run.total
        else:
            title, share = "", None
        self.activity.setText(title)
        self.progress.setRange(0, 0 if share is None else 1000)
        self.progress.setValue(int(1000 * (share or 0)))
        self.progress.setVisible(bool(title))
        self.stop.setVisible(bool(title) and not (dataset_run.paused and job is None))
