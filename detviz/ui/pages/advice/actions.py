"""The ranked actions, a card for each."""

from collections.abc import Callable
from itertools import zip_longest

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QScrollArea, QWidget

from detviz.evaluation.comparison import points_between
from detviz.evaluation.confidence import ClassConfidences
from detviz.explain.advice import TOO_FEW_PHOTOS
from detviz.explain.findings import Findings
from detviz.explain.trial import Recommendation
from detviz.ui import theme
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.prose import inked, muted

_MOST_CARDS = 8
_METHOD = "Each setting is chosen on one half of the photos and measured on the other. The gains do not add up."


class _Card(QWidget):
    def __init__(self, take: Callable[[Recommendation], object], export: Callable[[], object]) -> None:
        super().__init__()
        self.action: Recommendation | None = None
        self.gain, self.measure = plain_label(role="headline"), plain_label(role="muted")
        self.gain.setTextFormat(Qt.TextFormat.RichText)
        self.title, self.evidence = plain_label(role="title", wrap=True), plain_label(wrap=True)
        self.cost = plain_label(role="muted", wrap=True)
        self.button = push_button("", "", lambda: self.action and take(self.action))
        self.export = push_button("Export…", "Write the confidences as JSON, for your own code", export)
        figure = column(self.gain, self.measure, None, spacing=0)
        figure.setFixedWidth(96)
        texts = column(self.title, self.evidence, self.cost, None, spacing=2)
        buttons = column(self.button, self.export, None, spacing=4)
        buttons.setFixedWidth(112)
        fill(self, column(row(figure, (texts, 1), buttons, spacing=12), rule(), spacing=10))

    def show_action(self, action: Recommendation | None, is_fresh: bool) -> None:
        self.action = action
        self.setVisible(action is not None)
        if action is None:
            return
        gain = "≈" * (action.interval is None) + points_between(action.before, action.after)
        self.gain.setText(inked(theme.HIT, gain) if action.is_clear else muted(gain))
        self.measure.setText(action.metric)
        self.title.setText(action.title)
        self.evidence.setText(action.evidence)
        self.cost.setText(action.cost)
        self.button.setText("Open the audit" if action.kind == "labels" else "Apply")
        self.button.setVisible(bool(action.changes) or action.kind == "labels")
        self.button.setDefault(action.is_clear)  # only what is known to help looks inviting
        self.button.setEnabled(is_fresh)
        self.export.setVisible(isinstance(action.changes.get("confidence"), ClassConfidences))


class ActionsTab(QScrollArea):
    about = "The changes that would help most, each with its measured gain and what it costs."
    hint = "Apply sets the window's own thresholds; a click on a changed setting resets it"
    taken = Signal(object)
    export_wanted = Signal()
    rerun_wanted = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.cards = [_Card(self.taken.emit, self.export_wanted.emit) for _ in range(_MOST_CARDS)]
        self.remark = plain_label(role="muted", wrap=True)
        tip = "Run the detector again on up to 400 of the photos"
        self.rerun = push_button("Try other input sizes", tip, self.rerun_wanted.emit)
        self.setWidget(
            configured(
                column(*self.cards, row((self.remark, 1), self.rerun), None, margin=14, spacing=10), role="panel"
            )
        )

    def refresh(self, findings: Findings, is_fresh: bool, has_rerun: bool, is_rerunning: bool) -> None:
        for card, action in zip_longest(self.cards, findings.actions[:_MOST_CARDS]):
            card.show_action(action, is_fresh)
        remarks = ["Nothing that was tried is better than the present settings."] * (
            not findings.actions and bool(findings.trial.halves)
        )
        remarks += ["No other input size is better."] * (has_rerun and not findings.rerun_actions)
        self.remark.setText(" ".join([*remarks, _METHOD if findings.trial.halves else TOO_FEW_PHOTOS]))
        self.rerun.setVisible(bool(findings.run.made and findings.trial.halves) and not has_rerun)
        self.rerun.setEnabled(is_fresh and not is_rerunning)
