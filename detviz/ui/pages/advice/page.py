"""The advice page: what to do next, and the evidence for it."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTabBar

from detviz.datasets.notes import counted
from detviz.datasets.outputs import Output, check_output
from detviz.explain.findings import Findings
from detviz.explain.trial import Recommendation
from detviz.reporting.confidences import write_confidences
from detviz.ui.labelling.messages import say
from detviz.ui.pages.advice.actions import ActionsTab
from detviz.ui.pages.advice.scores import ScoresTab
from detviz.ui.pages.advice.slices import SlicesTab
from detviz.ui.pages.base import Page
from detviz.ui.pages.waiting import why_no_metrics
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.prose import Markup, heading, join, measure_name, note, strong, table
from detviz.ui.widgets.save_dialog import ask_where_to_save
from detviz.workspace.auditing.live_findings import LiveFindings
from detviz.workspace.dataset.class_map import no_common_class
from detviz.workspace.events import Change
from detviz.workspace.workspace import Workspace


class AdvicePage(Page):
    manual = "advice"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.live = LiveFindings(workspace, self.touched.emit)
        self.findings: Findings | None = None
        self.actions_tab, self.slices, self.scores = ActionsTab(), SlicesTab(workspace), ScoresTab()
        self.tabs: dict[str, ActionsTab | SlicesTab | ScoresTab] = {
            "What to do": self.actions_tab,
            "Weak spots": self.slices,
            "Scores": self.scores,
        }
        self.bar, self._stack, self.progress = (
            QTabBar(drawBase=False, expanding=False),
            QStackedWidget(),
            plain_label(role="muted"),
        )
        self.empty = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignCenter, margin=60)
        self._stack.addWidget(self.empty)
        for name, tab in self.tabs.items():
            self.bar.setTabToolTip(self.bar.addTab(name), f"<p>{tab.about}</p>Ctrl+Tab goes to the next")
            self._stack.addWidget(tab)
        self.bar.currentChanged.connect(lambda: self.touched.emit())
        self.tab_bar = self.bar
        self.slices.touched.connect(self.touched)
        self.slices.gallery.opened.connect(lambda crop: self.open_photo(crop.entry.key, None, crop.truth))
        self.actions_tab.taken.connect(self._take)
        self.actions_tab.export_wanted.connect(self._ask_for_confidences)
        self.actions_tab.rerun_wanted.connect(lambda: self.findings and self.live.rerun(self.findings))
        top = row(self.bar, None, self.progress)
        top.setContentsMargins(4, 0, 12, 0)
        fill(self, configured(column(top, rule(), (self._stack, 1), spacing=0), role="panel"))

        self.about, self.inspector, self.changed = (
            plain_label(role="muted", wrap=True),
            Inspector(),
            ChangedSettings(workspace),
        )
        self.report = push_button("Export the report…", "All of this as one web page", self.ask_for_report)
        self.export = push_button("Export confidences…", "Each class's, as JSON", self._ask_for_confidences)
        self.sidebar = column(
            plain_label("Advice", "title"),
            self.about,
            rule(),
            self.changed,
            (self.inspector, 1),
            row(self.report, self.export),
        )
        self._report_to: Path | None = None

    def _take(self, action: Recommendation) -> None:
        workspace, changes = self.workspace, dict(action.changes)
        if action.kind == "labels":
            self.place_wanted.emit("audit")
        elif "confidence" in changes:
            workspace.set_confidence(changes["confidence"])
        elif "tile" in changes:
            workspace.set_tile(changes["tile"])
        elif "input_size" in changes:
            workspace.set_input_size(changes["input_size"])
        else:
            workspace.change(**changes)

    def ask_for_report(self) -> None:
        def chosen(out: Path) -> None:
            self._report_to = out
            self.touched.emit()

        check = partial(check_output, output=Output.REPORT)
        ask_where_to_save(self.window(), "Export the report", {"Web page": "html"}, Path("report"), chosen, check)

    def _write_report(self, out: Path, findings: Findings) -> None:
        from detviz.reporting.pages import write_report

        self.workspace.files.write(
            out, partial(write_report, out, findings), partial(self._wrote, out), f"Writing {out.name}"
        )

    def _ask_for_confidences(self) -> None:
        def chosen(out: Path) -> None:
            self.workspace.files.write(
                out, partial(write_confidences, out, own), partial(self._wrote, out), f"Writing {out.name}"
            )

        own, check = (
            self.findings.class_confidences if self.findings else {},
            partial(check_output, output=Output.THRESHOLDS),
        )
        ask_where_to_save(self.window(), "Export the confidences", {"JSON": "json"}, Path("confidences"), chosen, check)

    def _wrote(self, out: Path, _: object) -> None:
        say(self.window(), f"Wrote {out}")

    def follow(self, change: Change) -> None:
        live, run = self.live, self.workspace.dataset_run
        findings = self.findings = live.with_advice()
        tab, is_fresh = list(self.tabs.values())[self.bar.currentIndex()], live.is_advice_fresh and not run.stale
        self._stack.setCurrentWidget(tab if findings else self.empty)
        self.about.setText(tab.about)
        self.hint = tab.hint if findings else ""
        self.report.setEnabled(findings is not None)
        self.export.setVisible(bool(findings and findings.class_confidences))
        self.changed.refresh()
        self.inspector.present(self._describe())
        waiting = f"{counted(run.remaining, 'photo')} to go" if run.remaining else "" if is_fresh else "Measuring…"
        self.progress.setText(waiting if findings else "")
        if findings is None:
            self.empty.setText(self._why_empty())
            return
        if isinstance(tab, ActionsTab):
            tab.refresh(findings, is_fresh, live.has_rerun, live.is_rerunning)
        else:
            tab.refresh(findings)
        if self._report_to and is_fresh and (run.paused or not run.remaining):
            self._write_report(self._report_to, findings)
            self._report_to = None

    def _why_empty(self) -> str:
        if (metrics := self.workspace.metrics) is None:
            return why_no_metrics(self.workspace, "Advice needs labels.")
        return (
            "Measuring…"
            if metrics.matches.counted.any()
            else no_common_class(self.workspace) or "There are no objects to find."
        )

    def _describe(self) -> Markup:
        if (metrics := self.workspace.metrics) is None or not metrics.matches.counted.any():
            return Markup()
        point, matches = metrics.curves.overall.at(self.workspace.confidence), metrics.matches
        figures = {
            f"{measure_name(matches.protocol.name)} at IoU {matches.threshold:.2f}": 100 * metrics.curves.mean_ap
        }
        figures |= {"F1": 100 * point.f1, "Precision": 100 * point.precision, "Recall": 100 * point.recall}
        return join(
            heading(f"Now, on all {counted(len(matches.labels.images), 'photo')}"),
            table((name, strong(f"{value:.1f}")) for name, value in figures.items()),
            note(f"{self._report_to.name} will be written once all photos are in.") if self._report_to else "",
        )
