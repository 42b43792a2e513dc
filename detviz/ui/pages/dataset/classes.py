"""The sortable table of classes."""

from dataclasses import replace
from itertools import count

import numpy as np
from PySide6.QtCore import QModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QHeaderView, QSplitter, QTableView

from detviz.evaluation.class_table import COCO_AP, ClassTable, class_boxes, outcomes_in
from detviz.evaluation.metrics import Metrics
from detviz.evaluation.report import Report
from detviz.pipeline.memo import remember_last
from detviz.ui import theme
from detviz.ui.pages.dataset.boxes import Boxes
from detviz.ui.pages.dataset.tab import Tab, points
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.formula import Formula, frac, words
from detviz.ui.widgets.layout import column, fill
from detviz.ui.widgets.prose import measure_name
from detviz.workspace.dataset.analysis import Analysis

_TIPS = {
    "class": "Click a heading to sort by it",
    "AP": "The area under the class's curve, at the match IoU",
    COCO_AP: "COCO's AP: the mean over the IoUs from 0.50 to 0.95",
    "objects": "Labelled objects that count",
    "hits": "Detections that reach the confidence and took an object",
    "false alarms": "Detections that reach the confidence and took none",
    "misses": "Objects without a hit at this confidence",
    "precision": "hits / (hits + false alarms)",
    "recall": "hits / objects",
    "F1": "The harmonic mean of precision and recall",
}
_LEFT = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignLeft
_RIGHT = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight
_WIDTHS = {"AP": 132, "false alarms": 92, COCO_AP: 76, "precision": 74, "objects": 64, "misses": 62}


class _Table(QTableView):
    """Draws straight from the arrays. The model is an empty grid, which Qt lays out without calling Python."""

    def __init__(self, tab: "ClassesTab") -> None:
        super().__init__(showGrid=False)
        self.tab = tab

    def paintEvent(self, event: QPaintEvent) -> None:
        tab, colours, height = self.tab, theme.colours(), self.verticalHeader().defaultSectionSize()
        first = max(0, self.rowAt(0))
        numbers, top = (
            tab.order[first : first + self.viewport().height() // height + 2],
            self.rowViewportPosition(first),
        )
        plain, muted = QColor(colours.text), QColor(colours.muted)
        with QPainter(self.viewport()) as painter:
            painter.setFont(theme.font())
            for place, heading in enumerate(tab.headings):
                left, width = self.columnViewportPosition(place), self.columnWidth(place)
                for y, number in zip(count(top, height), numbers):
                    if number == tab.picked[0]:
                        shade = colours.border if heading == tab.picked[1] else colours.raised
                        painter.fillRect(left, y, width, height, QColor(shade))
                    text = tab.text(number, heading)
                    if not place:
                        text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, width - 12)
                    elif heading == "AP" and text[0].isdigit():
                        for share, colour in ((1, colours.border), (float(text) / 100, colours.accent)):
                            painter.fillRect(
                                QRectF(left + 12, y + 7, (width - 68) * share, height - 14), QColor(colour)
                            )
                    painter.setPen(muted if text in ("0", "–", "left out") else plain)
                    painter.drawText(left + 6, y, width - 12, height, (_RIGHT if place else _LEFT).value, text)


class ClassesTab(Tab):
    about = (
        "Each class has its own AP, and weighs the same in mAP however rare it is. "
        "The other columns count the boxes that reach the confidence."
    )
    hint = "Click a heading to sort · Click a cell for its boxes · Click a crop to open its photo"

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.table: ClassTable | None = None
        self.names: tuple[str, ...] = ()
        self.headings: list[str] = []
        self.order: list[int] = []
        self.sorted_by, self.descending = "AP", False
        self.picked = (-1, "class")
        self.grid, self.view, self.boxes = QStandardItemModel(self), _Table(self), Boxes(self)
        self.view.setModel(self.grid)
        self.view.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.view.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.view.setTabKeyNavigation(False)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(22)
        self.view.horizontalHeader().sectionClicked.connect(self._sort)
        self.view.clicked.connect(self._pick)
        self.view.selectionModel().currentChanged.connect(self._move)
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        for part in (self.view, self.boxes):
            splitter.addWidget(column(part, margin=8))
        splitter.setSizes([280, 305])
        fill(self, splitter)

    def text(self, number: int, heading: str) -> str:
        assert self.table is not None
        if heading == "class":
            return self.names[number]
        if self.table.left_out[number] and heading != "objects":
            return "left out" if heading == "AP" else "–"
        value = self.table.columns[heading].item(number)
        if heading in ("AP", COCO_AP):
            return points(value)
        return f"{value:,}" if isinstance(value, int) else f"{value:.3f}" if value >= 0 else "–"

    def exhibit(self, whole: Exhibit) -> Exhibit:
        aps = self.table.columns["AP"][self.order] if self.table else np.zeros(0)
        if not len(aps := aps[aps >= 0]):
            return whole
        terms = [points(ap) for ap in aps]
        listed = " + ".join(terms if len(terms) <= 5 else [*terms[:3], r"\ldots", terms[-1]])
        line = f"{words('mAP')} = {frac(listed, len(terms))} = {points(aps.mean())}"
        return replace(whole, formula=Formula([line], title="The mean of the classes' APs"))

    def forget(self) -> None:
        self.picked = (-1, "class")

    def refresh(self, metrics: Metrics) -> None:
        matches, confidence = metrics.matches, self.workspace.confidence
        table = self.table = self._table(metrics, confidence, self.analysis.report(metrics))
        self.names, self.headings = matches.labels.class_names, ["class", *table.columns]
        if self.sorted_by not in self.headings:
            self.sorted_by = "AP"
        if self.sorted_by == "class":
            self.order = sorted(table.numbers.tolist(), key=lambda n: self.names[n].casefold(), reverse=self.descending)
        else:  # NaN sorts last either way
            keys = table.columns[self.sorted_by][table.numbers] * (-1 if self.descending else 1)
            self.order = table.numbers[np.argsort(keys, kind="stable")].tolist()
        self._show_headings(tuple(self.headings), self.sorted_by, self.descending, matches.protocol.name)
        self.grid.setRowCount(len(self.order))
        self.view.viewport().update()
        if not self.order:
            self.boxes.clear("There are neither objects nor detections")
            return
        if self.picked[0] not in self.order:
            self.picked = self.order[0], "class"
        number, heading = self.picked
        outcomes, reach = outcomes_in(heading), -np.inf if heading in ("AP", COCO_AP) else confidence
        title = "objects that the model cannot name" if table.left_out[number] else ", ".join(outcomes)
        self.boxes.show_rows(
            f"{self.names[number]}: {title}", matches, class_boxes(matches, number, outcomes, reach), reach
        )

    @remember_last
    def _table(self, metrics: Metrics, confidence: float, report: Report | None) -> ClassTable:
        return ClassTable.of(metrics, confidence, report)

    @remember_last
    def _show_headings(self, headings: tuple[str, ...], sorted_by: str, descending: bool, protocol: str) -> None:
        header = self.view.horizontalHeader()
        self.grid.setColumnCount(len(headings))
        for place, heading in enumerate(headings):
            title = measure_name(protocol, heading) if heading == "AP" else heading
            item = QStandardItem(title + (" ▾" if descending else " ▴") * (heading == sorted_by))
            item.setToolTip(_TIPS[heading])
            item.setTextAlignment(_RIGHT if place else _LEFT)
            self.grid.setHorizontalHeaderItem(place, item)
            header.resizeSection(place, _WIDTHS.get(heading, 56))
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def _sort(self, place: int) -> None:
        heading = self.headings[place]
        self.descending = not self.descending if heading == self.sorted_by else heading != "class"
        self.sorted_by = heading
        self.view.scrollToTop()
        self.touched.emit()

    def _move(self, current: QModelIndex, previous: QModelIndex) -> None:
        """Qt also moves the current cell by itself, when the table takes the focus or loses rows."""
        if previous.isValid() and self.view.hasFocus() and self.grid.rowCount() == len(self.order):
            self._pick(current)

    def _pick(self, index: QModelIndex) -> None:
        if index.isValid() and index.row() < len(self.order) and index.column() < len(self.headings):
            self.picked = self.order[index.row()], self.headings[index.column()]
            self.analysis.chosen_class = self.picked[0]
            self.touched.emit()
