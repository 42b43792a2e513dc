"""The inspector's text. Every piece escapes what it is given, unless that is already `Markup`."""

from collections.abc import Iterable
from html import escape

import numpy as np

from detviz.ui import theme
from detviz.ui.theme import Ink


class Markup(str):
    """HTML that is safe to show as it stands."""


def join(*pieces: object) -> Markup:
    return Markup("".join(piece if isinstance(piece, Markup) else escape(str(piece)) for piece in pieces))


def tooltip(text: str) -> Markup:
    """Qt guesses whether a tooltip is HTML, so users' text is always made so."""
    return Markup(f"<div style='white-space:pre'>{escape(text)}</div>")


def heading(*pieces: object) -> Markup:
    return Markup(f"<p style='margin:9px 0 3px 0; font-weight:600'>{join(*pieces)}</p>")


def paragraph(*pieces: object) -> Markup:
    return Markup(f"<p style='margin:3px 0'>{join(*pieces)}</p>")


def note(*pieces: object) -> Markup:
    return paragraph(muted(*pieces))


def muted(*pieces: object) -> Markup:
    return Markup(f"<span style='color:{theme.colours().muted}'>{join(*pieces)}</span>")


def strong(*pieces: object) -> Markup:
    return Markup(f"<span style='font-weight:600'>{join(*pieces)}</span>")


def inked(ink: Ink, *pieces: object) -> Markup:
    return Markup(f"<span style='color:{ink.on_panel().name()}'>{join(*pieces)}</span>")


def link(target: str, *pieces: object) -> Markup:
    style = f"color:{theme.colours().accent}; text-decoration:none"
    return Markup(f"<a href='go:{escape(target)}' style='{style}'>{join(*pieces)}</a>")


def table(rows: Iterable[Iterable[object]]) -> Markup:
    """The first column names the row, and is muted."""
    lines = []
    for name, *values in rows:
        cells = "".join(f"<td style='padding:1px 0 1px 8px'>{join(value)}</td>" for value in values)
        lines.append(f"<tr><td style='padding:1px 0; white-space:pre'>{muted(name)}</td>{cells}</tr>")
    return Markup(f"<table cellspacing='0'>{''.join(lines)}</table>")


def box_text(box: np.ndarray) -> str:
    x1, y1, x2, y2 = box
    return f"{x2 - x1:.0f}×{y2 - y1:.0f} at ({x1:.0f}, {y1:.0f})"


def number_text(value: float, places: int = 2) -> str:
    """With `places` decimals, or as many more, up to four, as the value has."""
    places = next((more for more in range(places, 4) if abs(round(value, more) - value) < 1e-9), max(places, 4))
    return f"{value:.{places}f}"


def measure_name(protocol: str, measure: str = "mAP") -> str:
    """The same boxes have another AP under another protocol, so none is shown without it."""
    return f"{protocol.upper()} {measure}"


def short_count(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"
