"""The glossary in the window: terms marked in a lesson's text, and their meanings on hover."""

import re
from html import escape

from PySide6.QtCore import QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QTextDocument
from PySide6.QtWidgets import QLabel, QTextBrowser, QToolTip, QWidget

from detviz.ui import theme
from detviz.ui.widgets.prose import Markup, heading, join, note, paragraph, strong
from detviz.workspace.lessons.words import GLOSSARY, Term, phrase, said

_BOLD = re.compile(r"\*\*(.+?)\*\*")
_INSIDE_A_KOREAN_WORD = re.compile(r"(?<=[가-힣])(?=[가-힣(])|(?<=[0-9A-Za-z)%])(?=[가-힣])|(?<=[A-Z]-)(?=[A-Z])")
_JOINER = "\u2060"


def unbroken(text: str) -> str:
    """Qt would break a Korean line after any syllable, where readers expect it at a space. Names stay whole too."""
    return _INSIDE_A_KOREAN_WORD.sub(_JOINER, text)


def plain(text: str) -> str:
    return unbroken(GLOSSARY.with_english(_BOLD.sub(r"\1", text)))


def marked(text: str, seen: set[tuple[str, ...]]) -> Markup:
    """With **bold** set, and each term a link to its number. Those not yet `seen` are underlined, and join them."""
    pieces = [_with_terms(piece, seen) for piece in _BOLD.split(text)]
    return join(*(strong(piece) if number % 2 else piece for number, piece in enumerate(pieces)))


def _with_terms(text: str, seen: set[tuple[str, ...]]) -> Markup:
    pieces, end = list[str](), 0
    for match, term in GLOSSARY.found_in(text):
        is_new = term.en not in seen
        seen.add(term.en)
        colour = theme.colours().accent if is_new else theme.colours().text
        words = escape(unbroken(match[0] + GLOSSARY.english_beside(match, term) * is_new))
        link = f"<a href='{GLOSSARY.terms.index(term)}' style='color:{colour}; text-decoration:none'>{words}</a>"
        has_particle = "가" <= text[match.end() : match.end() + 1] <= "힣"
        pieces += [unbroken(text[end : match.start()]), Markup(link), _JOINER * has_particle]
        end = match.end()
    return join(*pieces, unbroken(text[end:]))


def meaning(term: Term, language: str) -> Markup:
    return paragraph(strong(term.title(language)), Markup("<br>"), unbroken(said(term.means, language)))


def whole_glossary(language: str) -> Markup:
    terms = sorted(GLOSSARY.terms, key=lambda term: term.title(language).casefold())
    entries = [join(heading(term.title(language)), paragraph(said(term.means, language))) for term in terms]
    return join(note(phrase("translated", language)), *entries)


class Tips(QObject):
    """Explains the term under the mouse in any label or text browser that it is told to watch."""

    language = "en"

    def watch(self, widget: QLabel | QTextBrowser) -> None:
        (widget.viewport() if isinstance(widget, QTextBrowser) else widget).installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return False
        assert isinstance(event, QHelpEvent) and isinstance(watched, QWidget)
        if term := self._term_at(watched, QPointF(event.pos())):
            QToolTip.showText(event.globalPos(), meaning(term, self.language), watched)
        return term is not None

    def _term_at(self, widget: QWidget, position: QPointF) -> Term | None:
        if isinstance(browser := widget.parent(), QTextBrowser):
            document = browser.document()
            position += QPointF(browser.horizontalScrollBar().value(), browser.verticalScrollBar().value())
        else:  # a label does not say where its words lie, so they are laid out again
            assert isinstance(widget, QLabel)
            document = QTextDocument(widget.text(), documentMargin=0, defaultFont=widget.font())
            document.setTextWidth(widget.width())
            position -= QPointF(0, max(0, widget.height() - document.size().height()) / 2)
        place = document.documentLayout().hitTest(position, Qt.HitTestAccuracy.ExactHit)
        block = document.findBlock(place)
        return GLOSSARY.at(block.text(), place - block.position()) if place >= 0 else None
