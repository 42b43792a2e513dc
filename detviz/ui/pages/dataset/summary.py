"""The dataset page's side panel: the protocol, the headline metrics, and what they leave out."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from detviz.datasets.notes import counted
from detviz.datasets.outputs import Output, check_output
from detviz.evaluation.class_table import cap_for_all
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.protocols import COCO_MAX_DETECTIONS, PROTOCOLS
from detviz.evaluation.report import Report
from detviz.ui.pages.dataset.tab import points
from detviz.ui.widgets.changed_settings import ChangedSettings
from detviz.ui.widgets.controls import Choice, Slider
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, plain_label, push_button, row, rule
from detviz.ui.widgets.prose import (
    Markup,
    heading,
    join,
    link,
    measure_name,
    muted,
    note,
    number_text,
    paragraph,
    strong,
    table,
)
from detviz.ui.widgets.save_dialog import ask_where_to_save
from detviz.workspace.dataset.analysis import Analysis
from detviz.workspace.dataset.metrics_csv import write_metrics

_RULES = {
    "coco": "AP is the mean precision at 101 recalls. Crowd regions are ignored.",
    "voc": "AP is the whole area under the curve. Objects marked difficult are ignored.",
    "voc07": "AP is the mean precision at 11 recalls. Objects marked difficult are ignored.",
}
_PROTOCOL_TIP = "\n".join(f"{name.upper()}: {rules}" for name, rules in _RULES.items())
_HARDEST = 6
_CAP_TIP = "COCO counts only this many detections of one class on one photo, best first"


class SummaryPanel(QWidget):
    mapping_wanted = Signal()

    def __init__(self, analysis: Analysis) -> None:
        super().__init__()
        self.analysis = analysis
        self.workspace = workspace = analysis.workspace
        self.about = configured(plain_label(role="muted", wrap=True), alignment=Qt.AlignmentFlag.AlignTop)
        self.protocol = Choice("Protocol", _PROTOCOL_TIP, [name.upper() for name in PROTOCOLS])
        self.protocol.chosen.connect(lambda index: workspace.set_protocol(list(PROTOCOLS)[index], workspace.cap))
        self.cap = Slider("Cap per class", _CAP_TIP, 1, 10_000, COCO_MAX_DETECTIONS, 0, logarithmic=True)
        self.cap.moved.connect(lambda cap: workspace.set_protocol(workspace.protocol, int(cap)))
        self.export = push_button("Export CSV…", "Save every figure of this page as one table", self._ask_where)
        self.changed, self.inspector = ChangedSettings(workspace, most_lines=4), Inspector()
        self.inspector.followed.connect(self._follow)
        title = row(plain_label("Dataset", "title"), None, self.export)
        fill(self, column(title, self.about, self.protocol, self.cap, rule(), self.changed, (self.inspector, 1)))

    def refresh(self, about: str) -> None:
        workspace, metrics = self.workspace, self.workspace.metrics
        self.about.setText(about)
        self.changed.refresh()
        self.protocol.show_index(list(PROTOCOLS).index(workspace.protocol))
        self.cap.setVisible(workspace.protocol == "coco")
        self.cap.show_value(workspace.cap or COCO_MAX_DETECTIONS)
        self.export.setEnabled(metrics is not None and metrics.curves.mean_ap >= 0)
        self.inspector.present(self._describe(metrics) if metrics else Markup())

    def save_csv(self, out: Path) -> None:
        workspace, dataset_run = self.workspace, self.workspace.dataset_run
        if (metrics := dataset_run.metrics) is None:
            return
        confidence, cap, model = workspace.confidence, workspace.scoring.cap, workspace.model
        settings: dict[str, object] = {"detections": model.title if model else str(metrics.matches.results.source)}
        if model:
            settings |= asdict(workspace.settings) | {"input_size": workspace.input_size or model.input_size}
        if model and model.tile:
            settings["tile"] = model.tile
        if workspace.runner:
            settings["computed in"] = workspace.runner.detector.precision
        settings["state"] = "stale" if dataset_run.stale else "unfinished" if dataset_run.remaining else "complete"
        workspace.files.write(
            out,
            lambda: write_metrics(out, metrics, confidence, cap, settings),
            lambda _: workspace.notify(f"Wrote {out}"),
            f"Writing {out.name}",
        )

    def _ask_where(self) -> None:
        check = partial(check_output, output=Output.METRICS)
        ask_where_to_save(self, "Export the figures", {"CSV table": "csv"}, Path("figures.csv"), self.save_csv, check)

    def _follow(self, target: str) -> None:
        if target == "mapping":
            self.mapping_wanted.emit()
        elif metrics := self.workspace.metrics:
            self.workspace.set_protocol(self.workspace.protocol, cap_for_all(metrics.matches))

    def _describe(self, metrics: Metrics) -> Markup:
        matches, dataset_run, report = metrics.matches, self.workspace.dataset_run, self.analysis.report(metrics)
        photos = counted(len(matches.labels.images), "photo")
        if dataset_run.remaining and not dataset_run.stale:
            photos = f"{len(matches.labels.images):,} of {counted(dataset_run.total, 'photo')} so far"
        state = strong("Stale. ") if dataset_run.stale else ""
        headline = partial(_headline, matches.protocol.name)
        return join(
            headline(metrics.curves.mean_ap, f"at match IoU {number_text(matches.threshold)}"),
            "" if matches.protocol.is_voc else headline(report.mean_ap if report else -1, "over IoU 0.50 to 0.95"),
            note(state, f"{photos} · {counted(metrics.curves.overall.objects, 'object')}"),
            self._scope(metrics),
            self._notes(report, matches.notes) if report else self._problem(),
            _twelve(report) if report and report.stats else "",
            _hardest(metrics) if matches.protocol.is_voc else "",
            note(_RULES[matches.protocol.name]),
        )

    def _scope(self, metrics: Metrics) -> Markup:
        """Why open photos are not among the metrics."""
        dataset = self.workspace.dataset
        on_opening = () if dataset.labels is None else dataset.labels.notes
        notes = [text for text in metrics.matches.labels.notes if text not in on_opening]
        if unlabelled := len(dataset.photos) - len(dataset.image_of):
            notes.append(f"Left out {counted(unlabelled, 'photo')} without labels.")
        return join(*map(note, notes))

    def _notes(self, report: Report, of_the_cap: tuple[str, ...]) -> Markup:
        lines = []
        for text in report.notes:
            if text in of_the_cap:
                lines.append(paragraph(text.partition(" Raise it")[0], " ", link("cap", "Raise it to count them all")))
            elif report.left_out and report.left_out[0] in text and "lacks" in text:
                lines.append(paragraph(text, " ", link("mapping", "See the mapping")))
            else:
                lines.append(note(text))
        return join(*lines)

    def _problem(self) -> Markup:
        problem = self.analysis.reports.problem.rpartition(": ")[2]  # without the label file's path
        if not problem:
            return Markup()
        return paragraph(problem[0].upper(), problem[1:], " ", link("mapping", "See the mapping"))


def _headline(protocol: str, mean_ap: float, where: str) -> Markup:
    figure = Markup(f"<span style='font-size:19px; font-weight:600'>{measure_name(protocol)} {points(mean_ap)}</span>")
    return paragraph(figure, "\u00a0\u00a0", muted(where))


def _twelve(report: Report) -> Markup:
    metrics = [(name, points(stat)) for name, stat in zip(report.stat_names, report.stats or (), strict=True)]
    rows = [
        (*left, muted("\u00a0" * 6, name), value) for left, (name, value) in zip(metrics, metrics[6:], strict=False)
    ]
    return join(heading("COCO's twelve figures"), table(rows))


def _hardest(metrics: Metrics) -> Markup:
    aps, names = metrics.curves.class_aps, metrics.matches.labels.class_names
    rows = [(names[n], points(aps[n])) for n in np.argsort(aps, kind="stable")[:_HARDEST] if aps[n] >= 0]
    measure = measure_name(metrics.matches.protocol.name, "AP")
    return join(heading("The classes of lowest ", measure), table(rows)) if len(rows) > 1 else Markup()
