"""Colours: the window's, which follow the system's light or dark, and the inks, which each mean one thing."""

from functools import cache
from string import Template
from typing import Literal, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QWidget

from detviz.paths import RESOURCES


class Ink(NamedTuple):
    """A colour and what the legend calls it."""

    name: str
    colour: str
    dashed: bool = False

    def named(self, name: str, dashed: bool | None = None) -> "Ink":
        return Ink(name, self.colour, self.dashed if dashed is None else dashed)

    def tint(self, opacity: float = 1.0) -> QColor:
        """For drawing on a photo."""
        colour = QColor(self.colour)
        colour.setAlphaF(opacity)
        return colour

    def on_panel(self) -> QColor:
        """For text and plots: the same hue, dark enough to read on a light panel."""
        return QColor(_ON_LIGHT.get(self.colour, self.colour) if colours() is LIGHT else self.colour)


# Okabe and Ito's hues, lightened to stand out on photos. Labelled objects are also dashed, so hue is never alone.
TRUTH = Ink("labelled object", "#ffffff", dashed=True)
HIT = Ink("hit", "#19d3a2")
FALSE_ALARM = Ink("false alarm", "#ff7038")
MISS = Ink("miss", "#f58bd8", dashed=True)
SUPPRESSED = Ink("suppressed", "#aab0bd")
SELECTED = Ink("selected", "#ffe14d")
CANDIDATE = Ink("candidate", "#5cbcf6")
POSITIVE = Ink("positive", "#c3a6ff")
NEGATIVE = Ink("negative", "#4a6fe3")
IGNORED = Ink("ignored", "#c9a877")
_ON_LIGHT = {
    TRUTH.colour: "#3c414c",
    HIT.colour: "#058a66",
    FALSE_ALARM.colour: "#d1480a",
    MISS.colour: "#c2369a",
    SUPPRESSED.colour: "#828a9b",
    SELECTED.colour: "#c79a00",
    CANDIDATE.colour: "#1583c9",
    POSITIVE.colour: "#a260f0",
    NEGATIVE.colour: "#1f358f",
    IGNORED.colour: "#91703c",
}
Name = Literal["system", "light", "dark"]


class Colours(NamedTuple):
    backdrop: str
    panel: str
    raised: str
    border: str
    text: str
    muted: str
    accent: str
    on_accent: str


DARK = Colours("#101216", "#191c22", "#262a33", "#30353f", "#e7e9ee", "#9ba3b4", "#8aa9ff", "#10131a")
LIGHT = Colours("#e4e6eb", "#fbfbfd", "#eceef3", "#d3d7df", "#1b1e25", "#5b6373", "#3559d6", "#ffffff")
_current = DARK


def colours() -> Colours:
    return _current


def choose(name: Name) -> None:
    global _current
    system_is_light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
    _current = LIGHT if name == "light" or (name == "system" and system_is_light) else DARK


def counterpart(colour: QColor) -> QColor:
    """What a colour of either scheme is in the current one."""

    def all_of(scheme: Colours) -> list[str]:
        return [*scheme, *(_ON_LIGHT.values() if scheme is LIGHT else _ON_LIGHT)]

    other = LIGHT if colours() is DARK else DARK
    changed = QColor(dict(zip(all_of(other), all_of(colours()), strict=True)).get(colour.name(), colour.name()))
    changed.setAlpha(colour.alpha())
    return changed


@cache
def font(size: int = 12, bold: bool = False) -> QFont:
    chosen = QGuiApplication.font()
    chosen.setFamilies(["Inter", *chosen.families()])
    chosen.setPixelSize(size)
    chosen.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return chosen


@cache
def _load_fonts() -> None:
    """Bundled, so that every text has the width that the layout was made for."""
    for file in (RESOURCES / "fonts").glob("*.otf"):
        QFontDatabase.addApplicationFont(str(file))


def apply(window: QWidget) -> None:
    _load_fonts()
    scheme, role = colours(), QPalette.ColorRole
    palette = QPalette(QColor(scheme.raised), QColor(scheme.panel))
    for colour, roles in {
        scheme.panel: (role.Base, role.ToolTipBase),
        scheme.raised: (role.AlternateBase,),
        scheme.text: (role.Text, role.WindowText, role.ButtonText, role.ToolTipText),
        scheme.muted: (role.PlaceholderText,),
        scheme.accent: (role.Highlight, role.Link, role.Accent),
        scheme.on_accent: (role.HighlightedText,),
    }.items():
        for each in roles:
            palette.setColor(each, QColor(colour))
    QGuiApplication.setPalette(palette)
    sheet = Template((RESOURCES / "style.qss").read_text(encoding="utf-8"))
    window.setFont(font())
    window.setStyleSheet(sheet.substitute(scheme._asdict(), icons=(RESOURCES / "icons").as_posix()))
