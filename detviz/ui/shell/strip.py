"""The stage strip: the detector's stages in order, each with how much it passes on."""

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QHBoxLayout, QWidget

from detviz.ui import theme
from detviz.ui.stages.index import title_of

_ARROW = 12


class Chip(QAbstractButton):
    def __init__(self, title: str, last: bool) -> None:
        super().__init__()
        self.setText(title)
        self.setCheckable(True)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.count = ""
        self._arrow = 0 if last else _ARROW

    def sizeHint(self) -> QSize:
        return QSize(max(56, QFontMetrics(theme.font(12, True)).horizontalAdvance(self.text()) + 18) + self._arrow, 40)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint() - QSize(12, 0)

    def nextCheckState(self) -> None:
        """The strip decides which chip is on."""

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, plate = theme.colours(), QRectF(0, 0, self.width() - self._arrow, self.height())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.isChecked() or self.underMouse() or self.hasFocus():
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(colours.accent if self.isChecked() else colours.raised))
                painter.drawRoundedRect(plate, 7, 7)
            painter.setFont(theme.font(12, True))
            painter.setPen(QColor(colours.on_accent if self.isChecked() else colours.text))
            painter.drawText(plate.adjusted(0, 0, 0, -15), Qt.AlignmentFlag.AlignCenter, self.text())
            painter.setFont(theme.font(11 if len(self.count) <= 8 else 9))
            painter.setPen(QColor(colours.on_accent if self.isChecked() else colours.muted))
            painter.drawText(plate.adjusted(0, 16, 0, 0), Qt.AlignmentFlag.AlignCenter, self.count or "·")
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(plate.right(), 0, self._arrow, self.height()), Qt.AlignmentFlag.AlignCenter, "›")


class Strip(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.chips: dict[str, Chip] = {}
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(0)

    def set_stages(self, stages: tuple[str, ...]) -> None:
        if stages == tuple(self.chips):
            return
        for chip in self.chips.values():
            chip.hide()
            chip.deleteLater()
        self.chips = {stage: Chip(title_of(stage), stage == stages[-1]) for stage in stages}
        for number, (stage, chip) in enumerate(self.chips.items()):
            chip.setToolTip(f"{title_of(stage)}, with how much it passes on" + f" ({number})" * (number < 10))
            chip.clicked.connect(lambda _=False, stage=stage: self.chosen.emit(stage))
            self._row.addWidget(chip)

    def show_state(self, current: str | None, counts: dict[str, str]) -> None:
        for stage, chip in self.chips.items():
            chip.setChecked(stage == current)
            if chip.count != counts[stage]:
                chip.count = counts[stage]
                chip.update()
