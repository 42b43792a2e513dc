"""Where the cards lie, and the way that each wire takes between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF
from PySide6.QtGui import QPainterPath

from detviz.ui.stages.network.roles import Node

TITLE_HEIGHT, TEXT_HEIGHT, PADDING = 24, 39, 8
_SIDE, _GAP, _HEADING, _GUTTER, _TIME_HEIGHT = 26, 24, 27, 30, 20
_LOOP_TOP, _LOOP_BOTTOM, _FOOT = 22, 13, 8
_PICTURE_SHAPE, _WIDEST, _NARROWEST = 0.74, 1.9, 170
_CORNER = 8


class NetworkLayout(NamedTuple):
    cards: list[QRectF]
    loop: QRectF | None
    """Round the blocks that run once a region."""
    heading: QPointF
    times: QRectF


def lay_out(nodes: Sequence[Node], size: QSizeF) -> NetworkLayout:
    rows = [[node for node in nodes if node.row == row] for row in sorted({node.row for node in nodes})]
    width, frame = size.width() - 2 * _SIDE, TITLE_HEIGHT + TEXT_HEIGHT
    has_loop = any(node.block.per_region for node in nodes)
    gutter, below = _GUTTER + (_LOOP_TOP - 6.0) * has_loop, 16 + 10 * has_loop
    room = size.height() - _HEADING - gutter * (len(rows) - 1) - below - _TIME_HEIGHT - _FOOT - frame * len(rows)
    widths = [(width - _GAP * (len(row) - 1)) / len(row) for row in rows]
    pictures = [_PICTURE_SHAPE * min(each, 1.5 * min(widths)) for each in widths]
    if room < sum(pictures):  # the wide cards give way first
        least = min(*pictures, room / len(rows))
        pictures = [max(20, least if each == min(pictures) else room - least) for each in pictures]
    slack = max(0, room - sum(pictures))
    gutter, top = gutter + slack / 4, _HEADING + slack * 3 / 8
    heading, cards = QPointF(0, top - 26), []
    for row, widest, picture in zip(rows, widths, pictures, strict=True):
        card = min(widest, max(_WIDEST * picture, _NARROWEST))
        gap = min((width - card * len(row)) / max(1, len(row) - 1), 3 * _GAP)
        left = _SIDE + (width - card * len(row) - gap * (len(row) - 1)) / 2
        cards += [
            QRectF(round(left + i * (card + gap)), round(top), round(card), round(frame + picture))
            for i in range(len(row))
        ]
        top += frame + picture + gutter
    heading.setX(cards[0].left())
    loop = None
    for node, rectangle in zip(nodes, cards, strict=True):
        if node.block.per_region:
            loop = (loop or rectangle).united(rectangle)
    times = QRectF(_SIDE, size.height() - _TIME_HEIGHT - _FOOT, width, _TIME_HEIGHT)
    return NetworkLayout(cards, loop.adjusted(-8, -_LOOP_TOP, 8, _LOOP_BOTTOM) if loop else None, heading, times)


def wire(start: QRectF, end: QRectF, are_neighbours: bool) -> QPainterPath:
    """Out at the right and in at the left: straight, over the cards between, or back along the gutter."""
    out, into = QPointF(start.right(), _port(start)), QPointF(end.left(), _port(end))
    after, before = out.x() + 8, into.x() - 16
    if are_neighbours:
        return _rounded([out, into])
    across = start.top() - 6 if end.top() < start.bottom() else start.bottom() + 15
    corners = [(after, out.y()), (after, across), (before, across), (before, into.y())]
    return _rounded([out, *(QPointF(*corner) for corner in corners), into])


def picture_room(card: QRectF) -> QRectF:
    return card.adjusted(PADDING, TITLE_HEIGHT, -PADDING, -TEXT_HEIGHT)


def _port(card: QRectF) -> float:
    return round(picture_room(card).center().y())


def _rounded(points: list[QPointF]) -> QPainterPath:
    path = QPainterPath(points[0])
    for (before, corner), (_, after) in pairwise(pairwise(points)):
        sides = QLineF(corner, before), QLineF(corner, after)
        first, last = (side.pointAt(min(0.5, _CORNER / (side.length() or 1))) for side in sides)
        path.lineTo(first)
        path.quadTo(corner, last)
    path.lineTo(points[-1])
    return path
