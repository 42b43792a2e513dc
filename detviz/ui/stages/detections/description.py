"""The inspector's words for a detection, and for an object's explanation and remedies."""

from collections import Counter

import numpy as np

from detviz.datasets.notes import counted
from detviz.evaluation.errors import BACKGROUND_IOU
from detviz.evaluation.matching import FALSE_ALARM, HIT
from detviz.explain.causes import Cause
from detviz.explain.lineage import Lineage
from detviz.explain.remedies import Remedy
from detviz.ops.boxes import iou
from detviz.ui import theme
from detviz.ui.widgets.formula import Formula, Term, frac, words
from detviz.ui.widgets.match_drawing import detection_ink
from detviz.ui.widgets.prose import Markup, box_text, heading, inked, join, link, muted, note, paragraph, table
from detviz.workspace.causes.explainer import Explainer
from detviz.workspace.photo_matching import MatchedDetections, Objects, class_mapping
from detviz.workspace.workspace import Workspace

_MOST_VICTIMS, _MOST_CLASSES = 12, 3
_NO_REMEDY = "No single setting was found to bring it back. Check its box and class, then train on more like it."
_OTHER_WORDS = (
    "No single setting was found to bring it back. Try other words for it, "
    "and match them to its class on the Dataset page (D), under Mapping."
)


def _doubt(explainer: Explainer, box: np.ndarray, is_object: bool) -> Markup:
    text = explainer.doubt(box, is_object)
    return paragraph(inked(theme.SELECTED, text), muted(" Audit (I) offers a fix.")) if text else Markup()


def _under_another_class(matched: MatchedDetections, objects: Objects, row: int, protocol: str, least: float) -> str:
    pad = np.array([0, 0, 1, 1]) * (protocol != "coco")
    overlaps = iou(objects.boxes + pad, matched.found.boxes[row] + pad) * (objects.labels != matched.found.labels[row])
    if (overlaps * ~objects.table.crowd).max(initial=0) < least:
        return ""
    best = int((overlaps * ~objects.table.crowd).argmax())
    return f"the wrong class. It is on a labelled {objects.names[best]}, IoU {overlaps[best]:.2f}."


def describe_detection(explainer: Explainer, matched: MatchedDetections, row: int) -> Markup:
    workspace = explainer.workspace
    objects, nearest, box, limit = workspace.objects, matched.object[row], matched.found.boxes[row], workspace.match_iou
    text = join(heading(matched.name(row)), note(box_text(box)))
    if row >= matched.shown(workspace.confidence):
        text = join(text, paragraph("It is under the confidence, so it is neither drawn nor counted."))
    if objects is None:
        return text
    if matched.outcome[row] == HIT:
        reason = f"IoU {matched.iou[row]:.2f} with a labelled {objects.names[nearest]} reaches {limit:.2f}."
    elif matched.outcome[row] != FALSE_ALARM:
        reason = _why_unmatched(workspace, matched, row) if nearest < 0 else "it lies on a crowd or a difficult object."
    elif matched.iou[row] < BACKGROUND_IOU and (
        wrong := _under_another_class(matched, objects, row, workspace.protocol, limit)
    ):
        reason = wrong
    elif nearest < 0 or matched.iou[row] <= 0:
        reason = "it touches no labelled object of its class."
    elif matched.iou[row] >= limit and matched.taken_by[nearest] >= 0:
        reason = f"a duplicate. {matched.name(matched.taken_by[nearest])} took that object first."
    else:
        reason = f"its best IoU, {matched.iou[row]:.2f}, is under {limit:.2f}."
    ink = detection_ink(matched, objects, row)
    doubt = _doubt(explainer, box, False) if matched.outcome[row] == FALSE_ALARM else ""
    return join(text, paragraph(inked(ink, ink.name.capitalize()), ": ", reason), doubt)


def describe_misses(workspace: Workspace, matched: MatchedDetections, causes: np.ndarray | None) -> Markup:
    """By cause and class: a way to every miss, however small or hidden. Each click goes to a group's next."""
    objects, missed = workspace.objects, np.flatnonzero(matched.missed(workspace.confidence))
    if objects is None or not len(missed):
        return Markup()
    causes = np.full(len(objects), Cause.WAITING) if causes is None else np.maximum(causes, Cause.WAITING)
    names, truth, rows = np.array(objects.names, object), workspace.selection.truth, []

    def way_to(members: np.ndarray, text: str) -> Markup:
        place = int(np.searchsorted(members, truth)) if truth is not None and truth in members else -1
        return link(
            f"object/{members[(place + 1) % len(members)]}", inked(theme.SELECTED, text) if place >= 0 else text
        )

    for cause, count in Counter(causes[missed].tolist()).most_common():
        members = missed[causes[missed] == cause]
        classes = Counter(names[members]).most_common()
        pieces = [
            way_to(members[names[members] == name], name + f" ×{n}" * (n > 1)) for name, n in classes[:_MOST_CLASSES]
        ]
        listed = [part for piece in pieces for part in (", ", piece)][1:] + [", …"] * (len(classes) > _MOST_CLASSES)
        rows.append((f"{count:,}", join(way_to(members, Cause(cause).title(workspace.model)), muted(": ", *listed))))
    return join(heading("Why missed"), table(rows))


def precision_and_recall(matched: MatchedDetections, workspace: Workspace) -> Formula | None:
    """On this photo, at the confidence."""
    if not (objects := workspace.objects):
        return None
    shown, missed = matched.shown(workspace.confidence), objects.boxes[matched.missed(workspace.confidence)]
    hits, alarms = (matched.found.boxes[:shown][matched.outcome[:shown] == kind] for kind in (HIT, FALSE_ALARM))
    tp = Term("true positives: the hits", theme.HIT, hits)
    fp = Term("false positives: the false alarms", theme.FALSE_ALARM, alarms)
    fn = Term("false negatives: the misses", theme.MISS, missed)
    lines = []
    for name, wrong, letters, count in (("precision", fp, "FP", len(alarms)), ("recall", fn, "FN", len(missed))):
        symbols = frac(tp(words("TP")), f"{tp(words('TP'))} + {wrong(words(letters))}")
        result = f" = {len(hits) / (len(hits) + count):.2f}" if len(hits) + count else ""
        lines.append(f"{words(name)} = {symbols} = {frac(tp(len(hits)), f'{tp(len(hits))} + {wrong(count)}')}{result}")
    return Formula(lines, [tp, fp, fn], "On this photo")


def _why_unmatched(workspace: Workspace, matched: MatchedDetections, row: int) -> str:
    label, model = matched.found.labels[row], workspace.model
    if model and class_mapping(workspace.dataset, model).targets[label] < 0:
        return f"the labels have no class for {matched.names[label]}."
    return "it lies past COCO's cap on the boxes of one photo and class."


def describe_victims(lineage: Lineage) -> Markup:
    victims = lineage.victims
    if not len(victims):
        return Markup()
    columns = (victims.sources, victims.labels, victims.scores, lineage.victim_overlaps)
    listed = [
        join(link(f"nms/{source}/{label}", f"{score:.2f}"), muted(f"\u00a0({overlap:.2f})\u00a0\u00a0 "))
        for source, label, score, overlap in np.rec.fromarrays(columns)[:_MOST_VICTIMS].tolist()
    ]
    more = muted(f"and {len(victims) - _MOST_VICTIMS:,} more") if len(victims) > _MOST_VICTIMS else ""
    return join(
        heading(f"It suppressed {counted(len(victims), 'box')} ", muted("· score (IoU)")), paragraph(*listed, more)
    )


def describe_explanation(explainer: Explainer) -> Markup:
    if (finding := explainer.finding) is None:
        return note(explainer.problem or "Following its candidates through the stages…")
    explanation, cause = finding.explanation, finding.explanation.cause
    is_drawn = finding.subject.drawn is not None
    ink = theme.HIT if cause is Cause.FOUND else theme.MISS if cause.is_miss else theme.IGNORED
    subject = (
        f"Your box as {explanation.name}"
        if is_drawn
        else f"{'Missed' if cause.is_miss else 'Labelled'} {explanation.name}"
    )
    return join(
        heading(
            subject, " ", Markup("<span style='font-weight:400'>"), muted(box_text(explanation.box)), Markup("</span>")
        ),
        Markup(f"<p style='margin:2px 0; font-size:15px; font-weight:600'>{inked(ink, explanation.title)}</p>"),
        paragraph(explanation.text),
        _doubt(explainer, explanation.box, True) if cause.is_miss and not is_drawn else "",
        _describe_remedies(explainer) if cause.is_miss else "",
        note("Shift+drag another box for their IoU.") if is_drawn and not cause.is_miss else "",
    )


def _describe_remedies(explainer: Explainer) -> Markup:
    if (remedies := explainer.remedies) is None:
        return join(heading("Remedy"), note(explainer.problem or "Trying the settings…"))
    if not remedies:
        text = _NO_REMEDY if explainer.workspace.model else "No confidence brings it back."
        if (replay := explainer.workspace.replay) and replay.trace.phrases:
            text = _OTHER_WORDS
        return join(heading("Remedy"), note(text))
    title = "Remedy" if len(remedies) == 1 else "Remedies"
    cards = (
        _card(index, remedy, _cost(explainer, remedy), _pays(explainer, remedy))
        for index, remedy in enumerate(remedies)
    )
    return join(heading(title, ", checked by replay" if explainer.workspace.model else ""), *cards)


def _cost(explainer: Explainer, remedy: Remedy) -> Markup:
    workspace = explainer.workspace
    total = workspace.dataset_run.total if workspace.model else len(workspace.dataset.image_of)
    if not total:
        change = counted(abs(remedy.added_boxes), "fewer box" if remedy.added_boxes < 0 else "more box")
        return muted(f"{change} on this photo. Counting false alarms needs labels.")
    if (price := explainer.pricing.prices.get(remedy)) is None:
        return muted("Stopped before its cost was counted." if workspace.dataset_run.paused else "Counting its cost…")
    alarms = f"{abs(price.false_alarms):,} {'fewer' if price.false_alarms < 0 else 'new'} false alarm"
    photos = counted(total, "photo") if price.photos >= total else f"{price.photos:,} of {total:,} photos so far"
    hits = counted(abs(price.hits), "fewer hit" if price.hits < 0 else "more hit") if price.hits else "as many hits"
    return join(
        inked(theme.FALSE_ALARM if price.false_alarms > 0 else theme.HIT, alarms, "s" * (abs(price.false_alarms) != 1)),
        muted(f", {hits} in {photos}"),
    )


def _pays(explainer: Explainer, remedy: Remedy) -> bool:
    """Only a remedy that is known to bring at least as many hits as false alarms looks inviting."""
    price = explainer.pricing.prices.get(remedy)
    return price is not None and price.hits >= price.false_alarms


def _card(index: int, remedy: Remedy, cost: Markup, pays: bool) -> Markup:
    colours, advice = theme.colours(), remedy.advice
    ink, plate = (colours.on_accent, colours.accent) if pays else (colours.text, colours.border)
    style = f"color:{ink}; text-decoration:none; font-weight:600"
    # Only text takes a click, so blank lines spread the link over its cell.
    blank = "&nbsp;" * 15
    button = f"<a href='go:apply/{index}' style='{style}'>{blank}<br>&nbsp;&nbsp;Apply&nbsp;&nbsp;<br>{blank}</a>"
    return Markup(
        f"<table width='100%' cellspacing='0' bgcolor='{colours.raised}' style='margin:3px 0'><tr>"
        f"<td style='padding:6px'>{join(advice[0].upper(), advice[1:])}<br>{cost}</td>"
        f"<td width='52' align='center' valign='middle' bgcolor='{plate}'>{button}</td></tr></table>"
    )
