"""One view as a slide: its title, a caption, one large figure, the formula and the control that matters."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager

from PySide6.QtCore import QCoreApplication, QEvent, QObject, QPoint, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLayout,
    QSizePolicy,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from detviz.ui import theme
from detviz.ui.widgets.borrowing import Loan
from detviz.ui.widgets.canvas import Canvas
from detviz.ui.widgets.changed_settings import changed_texts
from detviz.ui.widgets.exhibit import Exhibit
from detviz.ui.widgets.formula import Formula
from detviz.ui.widgets.formula_view import FormulaView
from detviz.ui.widgets.layout import column, configured, fill, live_label, plain_label, row, tool_button
from detviz.ui.widgets.pictures import blank_image
from detviz.ui.widgets.player import Player
from detviz.ui.widgets.plots import drawn_afresh, thicker_lines
from detviz.ui.widgets.textbook_switch import TextbookSwitch
from detviz.ui.widgets.thresholds import Thresholds
from detviz.workspace.workspace import Workspace

SIZE = QSize(960, 540)
"""Every slide is laid out at this size, and then enlarged to its screen or its file."""
PARTS = {"words": "Title and explanation", "formula": "Formula", "aside": "Second figure"}
"""Those that can be left off."""
_SIDE_WIDTH, _BAND_HEIGHT = 340, 140
_LAYOUT_DEPTH = 5
_WRAPPED = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignTop


def _height_for(formula: Formula) -> int:
    """Under a wide figure, where two lines lie side by side."""
    if len(formula.lines) > 2:
        return _BAND_HEIGHT
    return 46 + 22 * (bool(formula.title) + bool(formula.note) + any(r"\frac" in line for line in formula.lines))


class _Caption(QWidget):
    """Keeps its height, so that the figure holds still while the words change. A long one gets smaller type."""

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self.setFixedHeight(41)

    def show_text(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self.setAccessibleName(text)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        room = QRectF(self.rect())
        fonts = (theme.font(size) for size in range(16, 10, -1))
        fitting = (each for each in fonts if QFontMetricsF(each).boundingRect(room, _WRAPPED, self.text).height() <= 41)
        with QPainter(self) as painter:
            painter.setFont(next(fitting, theme.font(10)))
            painter.setPen(QColor(theme.colours().text))
            painter.drawText(room, _WRAPPED, self.text)


class Slide(QWidget):
    left = Signal()
    """Its close button was clicked."""

    def __init__(self, workspace: Workspace, thresholds: Thresholds) -> None:
        super().__init__()
        # Lists that drop down stay windows of their own, so that they still work once their widget is back home.
        self.setWindowFlag(Qt.WindowType.BypassGraphicsProxyWidget)
        self.setProperty("role", "panel")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self._workspace, self._thresholds = workspace, thresholds
        self._loans: list[Loan] = []
        self._sharp = ExitStack()
        self._light: Callable[[str], object] | None = None
        self.title, self.source, self.caption = plain_label(role="headline"), live_label("muted"), _Caption()
        self.source.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.textbook = configured(TextbookSwitch(workspace, named=False), minimumWidth=150)
        self.formula = FormulaView(workspace.compute, type_size=24, text_size=13)
        self.formula.lit.connect(lambda name: self._light and self._light(name))
        close = tool_button("close", "Back to the window (Esc)", self.left.emit)
        self._header = column(row(self.title, (self.source, 1), self.textbook, close, spacing=12), self.caption)
        self._header.setContentsMargins(18, 12, 14, 6)

        self._figure, self._side, self._body, self._footer = QWidget(), QWidget(), QWidget(), QWidget()
        self._figures, self._asides = QVBoxLayout(self._figure), QVBoxLayout(self._side)
        self._halves, self._controls = QHBoxLayout(self._body), QHBoxLayout(self._footer)
        self._figures.setContentsMargins(0, 0, 0, 0)
        self._asides.setContentsMargins(14, 8, 14, 8)
        self._asides.setSpacing(12)
        self._asides.addWidget(self.formula, 1)
        self._halves.setContentsMargins(0, 0, 0, 0)
        self._halves.setSpacing(0)
        self._halves.addWidget(self._figure, 1)
        self._halves.addWidget(self._side)
        self._controls.setContentsMargins(18, 6, 14, 6)
        self._controls.setSpacing(30)
        self._body.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        fill(self, column(self._header, (self._body, 1), self._footer, spacing=0))
        if layout := self.layout():
            layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)  # what it borrows never changes its size

    def show_exhibit(self, exhibit: Exhibit, left_off: Collection[str] = ()) -> None:
        """`left_off` names some of PARTS."""
        controls = [getattr(self._thresholds, each) if isinstance(each, str) else each for each in exhibit.controls]
        aside = None if "aside" in left_off else exhibit.aside
        wanted: list[tuple[QWidget, QBoxLayout]] = [
            (exhibit.figure, self._figures),
            *([(aside, self._asides)] if aside else []),
        ]
        wanted += [(control, self._controls) for control in controls]
        if [widget for widget, _ in wanted] != [loan.widget for loan in self._loans]:
            self._borrow(wanted)
            reaches_edge = exhibit.is_wide or isinstance(exhibit.figure, Canvas) or exhibit.figure.findChild(Canvas)
            self._figures.setContentsMargins(0 if reaches_edge else 18, 0, 0, 0)
        formula = None if "formula" in left_off else exhibit.formula
        self._light = exhibit.light
        self.title.setText(exhibit.title)
        self.caption.show_text(exhibit.caption)
        self.source.setText(" · ".join(filter(None, [exhibit.source, *changed_texts(self._workspace)])))
        self.formula.show_formula(formula)
        self.textbook.refresh()
        for part, is_shown in (
            (self._header, "words" not in left_off),
            (self.caption, bool(exhibit.caption)),
            (self.textbook, exhibit.has_textbook),
            (self.formula, formula is not None),
            (self._side, bool(formula or aside)),
            (self._footer, bool(controls)),
        ):
            if part.isHidden() == is_shown:
                part.setVisible(is_shown)
        self._controls.setContentsMargins(18, 6, 14 if len(controls) > 1 else _SIDE_WIDTH + 14, 6)
        self._arrange(exhibit.is_wide, _BAND_HEIGHT if aside or formula is None else _height_for(formula))

    def clear(self) -> None:
        self._borrow([])
        self._light = None

    def _borrow(self, wanted: list[tuple[QWidget, QBoxLayout]]) -> None:
        """Those at the start that stay are not moved: the figure may be in the middle of a drag."""
        self._sharp.close()
        staying = 0
        while staying < min(len(wanted), len(self._loans)) and wanted[staying][0] is self._loans[staying].widget:
            staying += 1
        while len(self._loans) > staying:
            self._loans.pop().end()
        self._loans += [Loan(widget, layout, 1) for widget, layout in wanted[staying:]]
        self._sharp.enter_context(drawn_afresh(self))
        for combo in self.findChildren(QComboBox):
            combo.view().window().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """On a slide Qt always drops a list downwards, even off the screen."""
        if event.type() == QEvent.Type.Show and isinstance(watched, QWidget):
            watched.move(watched.x(), min(watched.y(), watched.screen().geometry().bottom() - watched.height()))
        return False

    def _arrange(self, is_wide: bool, band: int) -> None:
        across, down = QBoxLayout.Direction.LeftToRight, QBoxLayout.Direction.TopToBottom
        self._halves.setDirection(down if is_wide else across)
        self._asides.setDirection(across if is_wide else down)
        self._side.setMinimumSize(*((0, band) if is_wide else (_SIDE_WIDTH, 0)))
        self._side.setMaximumSize(*((1 << 16, band) if is_wide else (_SIDE_WIDTH, 1 << 16)))

    @contextmanager
    def as_figure(self) -> Iterator[None]:
        """At 16:9, and with nothing on it that is only there to be clicked."""
        kinds = (QAbstractButton, QComboBox, QTabBar, Player, TextbookSwitch)
        clickable = [each for each in self.findChildren(QWidget) if isinstance(each, kinds)]
        hidden, size = [each for each in (*clickable, self._footer) if each.isVisible()], self.size()
        for each in hidden:
            each.hide()
        self.formula.finish()
        self.resize(SIZE)
        self.lay_out()
        try:
            yield
        finally:
            for each in hidden:
                each.show()
            self.resize(size)

    def lay_out(self) -> None:
        for _ in range(_LAYOUT_DEPTH):
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)

    def picture(self, width: int) -> QImage:
        with self.as_figure(), thicker_lines(self, width / SIZE.width()):
            image = blank_image(width, width * SIZE.height() // SIZE.width(), 1, opaque=True)
            with QPainter(image) as painter:
                painter.scale(width / SIZE.width(), width / SIZE.width())
                self.render(painter, QPoint())
        return image
