"""Which labelled class each of the detector's classes stands for."""

import numpy as np
from PySide6.QtCore import QAbstractItemModel, Qt, QTimer
from PySide6.QtWidgets import (
    QComboBox,
    QHeaderView,
    QPushButton,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from detviz.datasets.notes import counted
from detviz.evaluation.metrics import Metrics
from detviz.pipeline.memo import remember_last
from detviz.pipeline.model import ModelInfo
from detviz.ui import theme
from detviz.ui.pages.dataset.tab import Tab
from detviz.ui.widgets.gallery import Index
from detviz.ui.widgets.icons import icon
from detviz.ui.widgets.inspector import Inspector
from detviz.ui.widgets.layout import column, configured, fill, row
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, table
from detviz.workspace.dataset.analysis import Analysis
from detviz.workspace.dataset.class_map import Corrections, Targets, targets_of
from detviz.workspace.open_dataset import Dataset

_NONE = "– none –"
_MOST_LISTED = 100


class _Chooser(QStyledItemDelegate):
    def __init__(self, tab: "MappingTab") -> None:
        super().__init__(tab)
        self.tab = tab

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        source, choices = list(self.tab.targets)[index.row()], [None, *sorted(self.tab.names, key=str.casefold)]
        menu = QComboBox(parent, maxVisibleItems=20)
        menu.addItems([_NONE if name is None else name for name in choices])
        menu.setCurrentIndex(choices.index(self.tab.targets[source]))
        menu.activated.connect(lambda place: self.tab.corrections.send(source, choices[place]))
        menu.activated.connect(lambda: self.closeEditor.emit(menu))
        QTimer.singleShot(0, menu, menu.showPopup)
        return menu

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        """The editor was made with its choice."""

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        """The table follows the workspace, once that has taken the choice."""


class MappingTab(Tab):
    about = (
        "The detector's classes are matched with the labels' by name, whatever their case, spacing or id. "
        "Correct a match here, and every figure follows."
    )
    hint = "Click a labelled class to choose another"

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.corrections = Corrections(self.workspace)
        self.targets: Targets = {}
        self.names: tuple[str, ...] = ()
        self.view, self.inspector = QTableWidget(0, 3), Inspector()
        self.view.setHorizontalHeaderLabels(["detected as", "counts as the labelled", "matched by"])
        self.view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(25)
        self.view.setItemDelegateForColumn(1, _Chooser(self))
        self.view.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.view.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        configured(
            self.view, showGrid=False, tabKeyNavigation=False, toolTip="Click a row to choose its labelled class"
        )
        for signal in (self.view.clicked, self.view.activated):
            signal.connect(lambda index: self.view.edit(index.siblingAtColumn(1)))
        self.reset = configured(QPushButton("Match by name again"), toolTip="Drop all your corrections")
        self.reset.clicked.connect(self.corrections.clear)
        side = column((self.inspector, 1), self.reset, spacing=10)
        side.setFixedWidth(260)
        fill(self, row((self.view, 1), side, margin=12, spacing=16))

    def refresh(self, metrics: Metrics) -> None:
        self._show(self.workspace.dataset, self.workspace.model, theme.colours())

    @remember_last
    def _show(self, dataset: Dataset, model: ModelInfo | None, _: theme.Colours) -> None:
        self.targets, self.names = (
            targets_of(self.workspace),
            () if dataset.labels is None else dataset.labels.class_names,
        )
        self.view.reset()  # closes any editor
        self.view.setRowCount(len(self.targets))
        arrow = icon("chevron-down")
        for place, (source, target) in enumerate(self.targets.items()):
            if source in dataset.class_overrides and dataset.class_overrides[source] == target:
                reason = "your choice"
            else:
                reason = "" if target is None else "name" if source == target else "spelling or synonym"
            self.view.setItem(place, 0, QTableWidgetItem(source))
            self.view.setItem(place, 1, QTableWidgetItem(arrow, _NONE if target is None else target))
            self.view.setItem(place, 2, QTableWidgetItem(reason))
        self.reset.setEnabled(bool(dataset.class_overrides))
        self.inspector.present(self._describe(dataset, model))

    def _describe(self, dataset: Dataset, model: ModelInfo | None) -> Markup:
        if dataset.labels is None:
            return Markup()
        objects, reached = np.bincount(dataset.labels.classes, minlength=len(self.names)), set(self.targets.values())
        labelled = zip(self.names, objects.tolist(), strict=True)
        lacking = [(name, counted(count, "object")) for name, count in labelled if count and name not in reached]
        if not lacking:
            text = join(heading("Every labelled class is matched"), paragraph("All of them count in mAP."))
        elif model or (dataset.results is not None and dataset.results.lacking_classes):
            title = f"The model lacks {counted(len(lacking), 'labelled class')}"
            text = join(heading(title), paragraph("They are left out of its mAP."))
        else:
            title = f"No detections for {counted(len(lacking), 'labelled class')}"
            text = join(heading(title), paragraph("The file does not list its model's classes, so they score 0."))
        more = note(f"and {len(lacking) - _MOST_LISTED:,} more") if len(lacking) > _MOST_LISTED else ""
        unmatched = sum(target is None for target in self.targets.values())
        ignored = join(
            heading(f"The labels lack {counted(unmatched, 'detected class')}"),
            paragraph("Such boxes are neither hits nor false alarms."),
        )
        return join(ignored if unmatched else "", text, table(lacking[:_MOST_LISTED]), more)
