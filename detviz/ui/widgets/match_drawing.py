"""A photo's hits, false alarms and misses, drawn the same way wherever they appear."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from detviz.datasets.notes import counted
from detviz.evaluation.matching import FALSE_ALARM, HIT, IGNORED
from detviz.explain.lines import apart
from detviz.ui import theme
from detviz.ui.theme import Ink
from detviz.ui.widgets.plots import Bar
from detviz.ui.widgets.prose import Markup, inked, paragraph
from detviz.ui.widgets.sketch import Sketch
from detviz.workspace.photo_matching import MatchedDetections, Objects

SPACE = "\u00a0" * 4
"""Between metrics on one line. Rich text collapses any other run of spaces."""
_MOST_BARS = 60
_MOST_TAGGED = 12  # boxes in view. More tags than that would bury their objects
_INKS = {HIT: theme.HIT, FALSE_ALARM: theme.FALSE_ALARM, IGNORED: theme.IGNORED.named("not counted")}
_UNJUDGED = theme.CANDIDATE.named("detection")


class Layers(NamedTuple):
    hits: bool = True
    false_alarms: bool = True
    misses: bool = True
    objects: bool = True
    """The labelled objects that are no misses."""


ALL_LAYERS = Layers()


def detection_ink(matched: MatchedDetections, objects: Objects | None, row: int) -> Ink:
    return _UNJUDGED if objects is None else _INKS[matched.outcome[row]]


def score_bars(
    matched: MatchedDetections, objects: Objects | None, confidence: float, rows: Sequence[int]
) -> list[Bar]:
    """For the first of these detections. Those under the confidence are grey."""
    shown, bars = matched.shown(confidence), []
    for row in rows[:_MOST_BARS]:
        ink = detection_ink(matched, objects, row) if row < shown else theme.SUPPRESSED
        score = float(matched.found.scores[row])
        bars.append(Bar(matched.names[matched.found.labels[row]], score, apart(score, confidence), ink))
    return bars


def drawn_boxes(
    matched: MatchedDetections | None, objects: Objects | None, confidence: float
) -> tuple[np.ndarray, int]:
    """The shown detections' boxes and then the objects', and how many are detections."""
    found = matched.found.boxes[: matched.shown(confidence)] if matched else np.zeros((0, 4))
    return np.concatenate([found, objects.boxes]) if objects else found, len(found)


def rows_in_layers(
    matched: MatchedDetections, objects: Objects | None, confidence: float, layers: Layers
) -> np.ndarray:
    """Per row of `drawn_boxes`, whether its layer is on. Without labels there are no layers."""
    outcomes = matched.outcome[: matched.shown(confidence)]
    if objects is None:
        return np.ones(len(outcomes), bool)
    found = np.where(outcomes == FALSE_ALARM, layers.false_alarms, layers.hits)
    return np.concatenate([found, np.where(matched.missed(confidence), layers.misses, layers.objects)[: len(objects)]])


def draw_matches(
    sketch: Sketch,
    matched: MatchedDetections,
    objects: Objects | None,
    confidence: float,
    named_first: Collection[int | None] = (),
    faded: bool = False,
    layers: Layers = ALL_LAYERS,
) -> dict[int, str]:
    """Returns the tags by row of `drawn_boxes`. Where it is `faded` or crowded, only those in `named_first` get one."""
    boxes, shown = drawn_boxes(matched, objects, confidence)
    missed, is_on = matched.missed(confidence), rows_in_layers(matched, objects, confidence, layers)
    outcomes = matched.outcome[:shown]
    # Where tags compete for room, the errors get it.
    false = outcomes == FALSE_ALARM
    tagged = np.concatenate([shown + np.flatnonzero(missed), np.flatnonzero(false), np.flatnonzero(~false)])
    tagged = tagged[is_on[tagged]]
    is_crowded = len(sketch.rows_to_tag(boxes[tagged])) > _MOST_TAGGED
    width, opacity = (1.5, 0.45) if faded else (1.5 if is_crowded else 2.0, 1.0)
    if objects and layers.objects:
        ignored = theme.IGNORED.named("ignored object", dashed=True)
        sketch.boxes(objects.boxes[matched.counted & ~missed], theme.TRUTH, 1.5, opacity)
        sketch.boxes(objects.boxes[~matched.counted], ignored, 1.5, opacity)
    if objects and layers.misses:
        sketch.boxes(objects.boxes[missed], theme.MISS, width, opacity)
    for outcome in _INKS:
        if len(rows := np.flatnonzero((outcomes == outcome) & is_on[:shown])):
            sketch.boxes(boxes[rows], detection_ink(matched, objects, rows[0]), width, opacity)
    if is_crowded and not faded:
        sketch.captions.title = " · ".join(filter(None, [sketch.captions.title, "Hover or zoom in for tags"]))
    order = np.array([row for row in named_first if row is not None and row < len(boxes)], np.intp)
    order = order if faded or is_crowded else np.concatenate([order, tagged])
    tags = {}
    for row in dict.fromkeys(order[sketch.rows_to_tag(boxes[order])].tolist()):
        if row < shown:
            tags[row], ink = matched.name(row), detection_ink(matched, objects, row)
        else:
            assert objects is not None
            name = objects.names[row - shown]
            tags[row], ink = (f"missed {name}", theme.MISS) if missed[row - shown] else (name, theme.TRUTH)
        sketch.label(boxes[row], tags[row], ink, row in named_first)
    return tags


def describe_counts(matched: MatchedDetections, objects: Objects | None, confidence: float) -> Markup:
    outcomes = matched.outcome[: matched.shown(confidence)]
    if objects is None:
        return paragraph(f"{counted(len(outcomes), 'detection')}, and no labels to judge by.")
    return paragraph(
        inked(theme.HIT, f"✓ hits {np.count_nonzero(outcomes == HIT):,}"),
        SPACE,
        inked(theme.FALSE_ALARM, f"✕ false alarms {np.count_nonzero(outcomes == FALSE_ALARM):,}"),
        SPACE,
        inked(theme.MISS, f"○ misses {np.count_nonzero(matched.missed(confidence)):,}"),
    )
