"""The manual's pages and the sheet of shortcuts, shown in the app."""

from collections.abc import Iterable

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QKeySequence, QTextBlockFormat, QTextCursor, QTextDocument
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from detviz.paths import DOCS
from detviz.ui.lessons.glossary import whole_glossary
from detviz.ui.widgets.layout import configured, fill
from detviz.ui.widgets.prose import heading, join, table

_OUTSIDE_THE_MENUS = (
    ("0 to 9", "Go to a stage"),
    ("Space", "Play or pause a player"),
    (", and .", "Step a player back and on"),
    ("Home, End", "A player's first and last step"),
    ("Tab, ↑ and ↓", "Reach any control, and move it"),
    ("Wheel, drag", "Zoom and pan the photo"),
)


def _reader(parent: QWidget, title: str, width: int) -> QTextBrowser:
    dialog = configured(QDialog(parent), windowTitle=title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    browser = configured(QTextBrowser(openExternalLinks=True), styleSheet="font-size: 13px")
    browser.document().setDocumentMargin(18)
    fill(dialog, browser)
    dialog.resize(width, 640)
    dialog.show()
    return browser


def show_page(parent: QWidget, name: str) -> None:
    browser = _reader(parent, "detviz manual", 760)
    browser.sourceChanged.connect(lambda: _space_out(browser.document()))
    browser.setSource(QUrl.fromLocalFile(DOCS / f"{name}.md"))


def _space_out(document: QTextDocument) -> None:
    """Qt lays Markdown out with next to no room between paragraphs, and takes no style sheet for it."""
    cursor, block = QTextCursor(document), document.begin()
    cursor.beginEditBlock()
    while block.isValid():
        cursor.setPosition(block.position())
        style = block.blockFormat()
        if not (cursor.currentTable() or style.nonBreakableLines()):
            style.setTopMargin(22 if style.headingLevel() > 1 else 3 if block.textList() else 10)
            style.setBottomMargin(3 if block.textList() else 10)
            style.setLineHeight(125, QTextBlockFormat.LineHeightTypes.ProportionalHeight.value)
            cursor.setBlockFormat(style)
        block = block.next()
    cursor.endEditBlock()


def show_glossary(parent: QWidget, language: str) -> None:
    _reader(parent, "Glossary", 560).setHtml(whole_glossary(language))


def show_shortcuts(parent: QWidget, actions: Iterable[QAction]) -> None:
    rows = [
        (keys, action.text())
        for action in actions
        if (keys := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
    ]
    _reader(parent, "Shortcuts", 460).setHtml(join(heading("Shortcuts"), table([*_OUTSIDE_THE_MENUS, *rows])))
